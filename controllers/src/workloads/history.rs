//! The templates that a StatefulSet or a DaemonSet has had, each kept as a ControllerRevision.
//!
//! A revision's data is a patch that puts its template back, which is all that `kubectl rollout undo` needs. A template
//! that returns gets no second revision: its old one is given the next number.

use std::collections::BTreeSet;

use kicksled_model::api::{Conditions, ControllerRevision, ObjectMeta, PodTemplateSpec, Resource};
use kicksled_model::conform;
use kicksled_model::schema::Schema;
use kicksled_model::views::PartialObjectMetadata;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Draft;
use super::child::Child;
use super::counts::{count, length};
use super::draft::MAX_BATCH;
use crate::Entry;
use crate::framework::writes::{delete, edit};

pub(super) const REVISIONS: &str = ControllerRevision::COLLECTION;

/// On a Pod, says which revision it was made from.
pub(super) const REVISION_LABEL: &str = "controller-revision-hash";

pub(super) struct Revision<'a> {
    pub entry: &'a Entry,
    pub template: Value,
    number: i64,
}

pub(super) struct History<'a> {
    /// The one with the workload's template.
    pub latest: Revision<'a>,
    /// Oldest first.
    pub earlier: Vec<Revision<'a>>,
}

impl<'a> Revision<'a> {
    pub(super) fn new(entry: &'a Entry) -> Self {
        let ControllerRevision { data, revision, .. } = Resource::read(&entry.value);
        let mut template = data.pointer("/spec/template").cloned().unwrap_or_default();
        // The data has no schema, so it may hold anything. Fitting it to one also drops the patch's directive.
        let schema = Schema::builtin("v1", "PodTemplate").and_then(|holder| holder.field("template"));
        let fits = schema.is_some_and(|schema| conform(schema, &mut template).is_ok());
        Self { entry, template: if fits { template } else { Value::Null }, number: revision }
    }

    pub(super) fn name(&self) -> &'a str {
        self.entry.key.name()
    }
}

impl<'a> Draft<'a> {
    /// `None` until the workload's template is its latest revision. `hash_label` is where the kind keeps the hash.
    pub(super) fn history(
        &mut self,
        hash_label: &str,
        collisions: &mut Option<i32>,
        conditions: &mut Conditions,
    ) -> Option<History<'a>> {
        let owned = self.adopt_and_release(REVISIONS, &mut |_| true)?;
        let mut earlier: Vec<_> = owned.into_iter().map(Revision::new).collect();
        earlier.sort_by_key(|revision| revision.number);
        let highest = earlier.last().map_or(0, |revision| revision.number);
        let position = earlier.iter().rposition(|revision| revision.template == self.workload.shared.template);
        match position.map(|position| earlier.remove(position)) {
            Some(latest) if latest.number == highest || highest == i64::MAX => {
                return Some(History { latest, earlier });
            }
            _ if self.workload.is_deleting() => {}
            Some(restored) => self.write(edit(restored.entry, |it: &mut ControllerRevision| it.revision = highest + 1)),
            None => {
                if let Err(why) = self.record(hash_label, collisions, highest.saturating_add(1)) {
                    self.report_creation(conditions, Err(why));
                }
            }
        }
        None
    }

    fn record(&mut self, hash_label: &str, collisions: &mut Option<i32>, revision: i64) -> Result<(), String> {
        let workload = self.workload;
        let Some((hash, name)) = workload.hash_and_name(REVISIONS, collisions) else { return Ok(()) };
        let mut template = workload.shared.template.clone();
        let mut labels = PodTemplateSpec::deserialize(&template).unwrap_or_default().metadata.labels;
        labels.insert(hash_label.into(), hash);
        template["$patch"] = "replace".into();
        let mut child = Child::<ControllerRevision>::new(json!({"data": {"spec": {"template": template}}}));
        // The annotations hold the cause of the change.
        let annotations = workload.entry.value.view::<PartialObjectMetadata>().metadata.annotations;
        let owner_references = vec![workload.reference()];
        child.metadata = ObjectMeta { name, labels, annotations, owner_references, ..ObjectMeta::default() };
        child.revision = revision;
        let write = workload.creation(&child);
        self.dry_run_selected(&write).map(|_| self.write(write))
    }

    /// Deletes the oldest revisions beyond `revisionHistoryLimit`. Those in use, by name or by hash, do not count.
    pub(super) fn truncate_history(&mut self, history: &History, in_use: &BTreeSet<&str>) {
        let is_in_use = |revision: &Revision| {
            let hash = revision.entry.value.label(REVISION_LABEL);
            in_use.contains(revision.name()) || hash.is_some_and(|hash| in_use.contains(hash))
        };
        let unused = history.earlier.iter().filter(|it| !is_in_use(it) && !it.entry.value.is_deleting());
        let surplus = count(unused.clone()).saturating_sub(self.workload.shared.revision_history_limit);
        for revision in unused.take(length(surplus).min(MAX_BATCH)) {
            self.write(delete(revision.entry));
        }
    }
}

//! The templates that a StatefulSet or a DaemonSet has had, each kept as a ControllerRevision.
//!
//! A revision's data is a patch that puts its template back, which is all that `kubectl rollout undo` needs. A template
//! that returns gets no second revision: its old one is given the next number.

use std::collections::BTreeSet;

use kicksled_model::conform;
use kicksled_model::schema::Schema;
use serde_json::{Value, json};

use super::Draft;
use super::draft::BATCH;
use super::fields::{count, length, number};
use crate::Entry;
use crate::machinery::writes::{delete, update};

pub(super) const REVISIONS: &str = "controllerrevisions.apps";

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
    fn new(entry: &'a Entry) -> Self {
        let tree: Value = entry.value.view();
        let mut holder = json!({"template": tree["data"]["spec"]["template"]});
        // The data has no schema, so it may hold anything. Fitting it to one also drops the patch's directive.
        let fits = Schema::builtin("v1", "PodTemplate").is_some_and(|schema| conform(schema, &mut holder).is_ok());
        Self {
            entry,
            template: if fits { holder["template"].take() } else { Value::Null },
            number: number(&tree["revision"]),
        }
    }

    pub(super) fn name(&self) -> &'a str {
        self.entry.key.name()
    }
}

impl<'a> Draft<'a> {
    /// `None` until the workload's template is its latest revision. `hash_label` is where the kind keeps the hash.
    pub(super) fn history(&mut self, hash_label: &str) -> Option<History<'a>> {
        let mut earlier: Vec<_> = self.adopt_and_release(REVISIONS, |_| true)?.into_iter().map(Revision::new).collect();
        earlier.sort_by_key(|revision| revision.number);
        let highest = earlier.last().map_or(0, |revision| revision.number);
        let place = earlier.iter().rposition(|revision| revision.template == self.workload.spec["template"]);
        match place.map(|place| earlier.remove(place)) {
            Some(latest) if latest.number == highest || highest == i64::MAX => {
                return Some(History { latest, earlier });
            }
            _ if self.workload.is_deleting() => {}
            Some(back) => self.write(update(back.entry, |revision| revision["revision"] = (highest + 1).into())),
            None => self.record(hash_label, highest.saturating_add(1)),
        }
        None
    }

    fn record(&mut self, hash_label: &str, revision: i64) {
        let workload = self.workload;
        let hash = workload.template_hash();
        let name = workload.child_name(&hash, 253);
        if workload.cluster.get(&workload.neighbour(REVISIONS, &name)).is_some() {
            return self.count_collision();
        }
        let mut template = workload.spec["template"].clone();
        let mut labels = template["metadata"]["labels"].clone();
        (labels[hash_label], template["$patch"]) = (hash.into(), "replace".into());
        // The annotations hold the cause of the change.
        let (annotations, owner) = (&workload.metadata["annotations"], workload.reference());
        let child = json!({
            "metadata": {"name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner]},
            "data": {"spec": {"template": template}},
            "revision": revision,
        });
        match self.rehearse_selected(REVISIONS, child) {
            Ok((write, _)) => self.write(write),
            Err(why) => self.report_creation(Err(why)),
        }
    }

    /// Deletes the oldest revisions beyond `revisionHistoryLimit`. Those in use, by name or by hash, do not count.
    pub(super) fn forget_oldest(&mut self, history: &History, in_use: &BTreeSet<&str>) {
        let is_in_use = |revision: &Revision| {
            let hash = revision.entry.value.label(REVISION_LABEL);
            in_use.contains(revision.name()) || hash.is_some_and(|hash| in_use.contains(hash))
        };
        let unused = history.earlier.iter().filter(|it| !is_in_use(it) && !it.entry.value.is_deleting());
        let surplus = count(unused.clone()).saturating_sub(number(&self.workload.spec["revisionHistoryLimit"]));
        for revision in unused.take(length(surplus).min(BATCH)) {
            self.write(delete(revision.entry));
        }
    }
}

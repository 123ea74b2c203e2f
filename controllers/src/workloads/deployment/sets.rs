//! A Deployment's ReplicaSets. A plan edits copies of them, and those that end up different are written.
//!
//! Their annotations are the Deployment's only memory: the order of its revisions, and the size that it had when each
//! was last scaled.

use kicksled_model::api::{Deployment, Json, ReplicaSet, Resource};
use kicksled_model::well_known::LAST_APPLIED;
use serde_json::{Value, json};

use super::{Rollout, strategy};
use crate::Entry;
use crate::framework::writes::{delete, edit_metadata, put};
use crate::workloads::child::Child;
use crate::workloads::counts::{clamp32, count, length};
use crate::workloads::draft::MAX_BATCH;
use crate::workloads::workload::SharedSpec;
use crate::workloads::{Draft, Workload};

const HASH_LABEL: &str = "pod-template-hash";
const REVISION: &str = "deployment.kubernetes.io/revision";
/// The numbers that a ReplicaSet had before an undo gave it a new one.
const EARLIER_REVISIONS: &str = "deployment.kubernetes.io/revision-history";
const MAX_EARLIER_REVISIONS: usize = 200;
pub(super) const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub(super) const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";

pub(super) struct Set<'a> {
    /// `None` if this plan creates it.
    pub entry: Option<&'a Entry>,
    /// As it is stored, and as this plan has edited it.
    stored: ReplicaSet,
    pub object: ReplicaSet,
}

impl Set<'_> {
    pub(super) fn name(&self) -> &str {
        &self.object.metadata.name
    }

    pub(super) fn size(&self) -> i64 {
        self.object.spec.replicas.unwrap_or(0).into()
    }

    pub(super) fn available(&self) -> i64 {
        self.object.status.available_replicas.into()
    }

    /// The number in an annotation.
    pub(super) fn annotated_number(&self, annotation: &str) -> Option<i64> {
        self.object.metadata.annotations.get(annotation)?.parse().ok()
    }

    pub(super) fn resize(&mut self, size: i64, deployment: &Deployment) {
        self.object.spec.replicas = Some(clamp32(size));
        let annotations = &mut self.object.metadata.annotations;
        annotations.insert(DESIRED_REPLICAS.into(), strategy::replicas(deployment).to_string());
        annotations.insert(MAX_REPLICAS.into(), strategy::max_replicas(deployment).to_string());
    }

    /// Makes it the newest revision, with the Deployment's annotations. `kubernetes.io/change-cause` is among those.
    fn promote(&mut self, deployment: &Deployment, revision: i64) {
        let had = self.annotated_number(REVISION);
        let annotations = &mut self.object.metadata.annotations;
        for (name, value) in &deployment.metadata.annotations {
            if ![LAST_APPLIED, REVISION, EARLIER_REVISIONS, DESIRED_REPLICAS, MAX_REPLICAS].contains(&&**name) {
                annotations.insert(name.clone(), value.clone());
            }
        }
        if had < Some(revision) {
            annotations.insert(REVISION.into(), revision.to_string());
            if let Some(had) = had {
                let list = format!("{},{had}", annotations.remove(EARLIER_REVISIONS).unwrap_or_default());
                let earlier: Vec<_> = list.split(',').filter(|number| !number.is_empty()).collect();
                let latest = &earlier[earlier.len().saturating_sub(MAX_EARLIER_REVISIONS)..];
                annotations.insert(EARLIER_REVISIONS.into(), latest.join(","));
            }
        }
        self.object.spec.min_ready_seconds = deployment.spec.min_ready_seconds;
    }

    fn is_empty(&self) -> bool {
        let ReplicaSet { metadata, status, .. } = &self.object;
        status.observed_generation >= metadata.generation && self.size() == 0 && status.replicas == 0
    }
}

impl<'a, 'plan> Rollout<'a, 'plan> {
    /// `None` if some ReplicaSets must first be adopted or released.
    pub(super) fn read(deployment: &'plan mut Deployment, draft: &'plan mut Draft<'a>) -> Option<Self> {
        let entries = draft.adopt_and_release(ReplicaSet::COLLECTION, &mut |_| true)?;
        let stored = entries.into_iter().map(|entry| (Some(entry), ReplicaSet::read(&entry.value)));
        let mut old: Vec<_> = stored.map(|(entry, stored)| Set { entry, object: stored.clone(), stored }).collect();
        old.sort_by_cached_key(|set| (set.object.metadata.creation_timestamp, set.annotated_number(REVISION)));
        let wanted = with_blank_hash(draft.workload.shared.template.clone());
        // Comparing the specs first spares reading the JSON of all but the likely one.
        let new = old.iter().position(|set| {
            set.object.spec.template.spec == deployment.spec.template.spec
                && set.entry.is_some_and(|entry| with_blank_hash(SharedSpec::of(entry).template) == wanted)
        });
        Some(Self { deployment, draft, new: new.map(|position| old.remove(position)), old })
    }

    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = &Set<'a>> {
        self.old.iter().chain(&self.new)
    }

    pub(super) fn total(&self, of: impl Fn(&Set<'a>) -> i64) -> i64 {
        self.all().map(of).sum()
    }

    pub(super) fn promote_new(&mut self) {
        let latest = self.old.iter().filter_map(|set| set.annotated_number(REVISION)).fold(0, i64::max);
        let Some(new) = &mut self.new else { return };
        new.promote(self.deployment, latest.saturating_add(1));
        if let Some(revision) = new.object.metadata.annotations.get(REVISION) {
            self.deployment.metadata.annotations.insert(REVISION.into(), revision.clone());
        }
    }

    /// Adds an empty ReplicaSet for the Deployment's template, unless there is one. `None` if that cannot be done.
    pub(super) fn ensure_new(&mut self) -> Option<()> {
        if self.new.is_some() {
            return Some(());
        }
        let (workload, collisions) = (self.draft.workload, &mut self.deployment.status.collision_count);
        let (hash, name) = workload.hash_and_name(ReplicaSet::COLLECTION, collisions)?;
        let mut set = new_replica_set(workload);
        set.spec.replicas = Some(0);
        // The hash in the selector keeps it from counting the Pods of the others.
        set.spec.selector.match_labels.insert(HASH_LABEL.into(), hash.clone());
        set.spec.template.metadata.labels.insert(HASH_LABEL.into(), hash);
        set.metadata.name = name.clone();
        set.metadata.labels = set.spec.template.metadata.labels.clone();
        set.metadata.owner_references = vec![workload.reference()];
        if let Err(why) = self.draft.dry_run_selected(&workload.creation(&set)) {
            self.draft.warn("ReplicaSetCreateError", &why);
            self.set_progressing("False", "ReplicaSetCreateError", &why);
            return None;
        }
        self.note_progress("NewReplicaSetCreated", &format!("ReplicaSet {name} was created"));
        self.new = Some(Set { entry: None, stored: ReplicaSet::default(), object: ReplicaSet::clone(&set) });
        self.promote_new();
        Some(())
    }

    /// Deletes the empty ones that are beyond `revisionHistoryLimit`.
    pub(super) fn truncate_history(&mut self) {
        let entries = self.old.iter().filter_map(|set| Some((set, set.entry.filter(|it| !it.value.is_deleting())?)));
        let mut old: Vec<_> = entries.collect();
        old.sort_by_key(|(set, _)| set.annotated_number(REVISION));
        let surplus = length(count(&old) - self.draft.workload.shared.revision_history_limit);
        for (_, entry) in old.into_iter().take(surplus).filter(|(set, _)| set.is_empty()).take(MAX_BATCH) {
            self.draft.write(delete(entry));
        }
    }

    pub(super) fn save(self) {
        let draft = self.draft;
        for set in self.new.into_iter().chain(self.old).filter(|set| set.object != set.stored) {
            let (from, to) = (set.stored.spec.replicas.unwrap_or(0).into(), set.size());
            let direction = if to > from { "up" } else { "down" };
            let message = format!("Scaled {direction} replica set {} from {from} to {to}", set.name());
            let write = match set.entry {
                Some(entry) => put(&entry.key, set.entry, |tree| set.object.write_changes(&set.stored, tree)),
                None => {
                    let mut child = new_replica_set(draft.workload);
                    *child = set.object;
                    draft.workload.creation(&child)
                }
            };
            if from == to { draft.write(write) } else { draft.write_with_event(write, "ScalingReplicaSet", &message) }
        }
    }
}

fn new_replica_set(deployment: &Workload) -> Child<ReplicaSet> {
    let SharedSpec { selector, template, .. } = &deployment.shared;
    Child::new(json!({"spec": {"selector": selector, "template": template}}))
}

/// Templates are compared as JSON, since even setting a field to its empty value starts a rollout upstream.
fn with_blank_hash(mut template: Value) -> Value {
    edit_metadata(&mut template, |metadata| drop(metadata.labels.insert(HASH_LABEL.into(), String::new())));
    template
}

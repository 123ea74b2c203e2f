//! A Deployment's ReplicaSets. A plan edits copies of them, and those that end up different are written.
//!
//! Their annotations are the Deployment's only memory: the order of its revisions, and the size that it had when each
//! was last scaled.

use kicksled_model::json::text;
use kicksled_model::well_known::LAST_APPLIED;
use serde_json::{Value, json};

use super::{progress, strategy};
use crate::Entry;
use crate::machinery::writes::{delete, update};
use crate::workloads::draft::BATCH;
use crate::workloads::fields::{count, length, moment, number};
use crate::workloads::replica_set::REPLICA_SET;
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
    pub tree: Value,
}

pub(super) struct Sets<'a> {
    /// The one with the Deployment's template.
    pub new: Option<Set<'a>>,
    /// Oldest first.
    pub old: Vec<Set<'a>>,
}

impl Set<'_> {
    pub(super) fn name(&self) -> &str {
        text(&self.tree["metadata"]["name"])
    }

    pub(super) fn size(&self) -> i64 {
        number(&self.tree["spec"]["replicas"])
    }

    pub(super) fn reported(&self, field: &str) -> i64 {
        number(&self.tree["status"][field])
    }

    pub(super) fn available(&self) -> i64 {
        self.reported("availableReplicas")
    }

    /// The number in an annotation.
    pub(super) fn noted(&self, annotation: &str) -> Option<i64> {
        text(&self.tree["metadata"]["annotations"][annotation]).parse().ok()
    }

    pub(super) fn resize(&mut self, size: i64, deployment: &Workload) {
        self.tree["spec"]["replicas"] = size.clamp(0, i32::MAX.into()).into();
        let annotations = &mut self.tree["metadata"]["annotations"];
        annotations[DESIRED_REPLICAS] = deployment.replicas().to_string().into();
        annotations[MAX_REPLICAS] = strategy::most_replicas(deployment).to_string().into();
    }

    /// Makes it the newest revision, with the Deployment's annotations. `kubernetes.io/change-cause` is among those.
    fn promote(&mut self, deployment: &Workload, revision: i64) {
        let had = self.noted(REVISION);
        let annotations = &mut self.tree["metadata"]["annotations"];
        for (name, value) in deployment.metadata["annotations"].as_object().into_iter().flatten() {
            if ![LAST_APPLIED, REVISION, EARLIER_REVISIONS, DESIRED_REPLICAS, MAX_REPLICAS].contains(&&**name) {
                annotations[name] = value.clone();
            }
        }
        if had < Some(revision) {
            annotations[REVISION] = revision.to_string().into();
            if let Some(had) = had {
                let list = format!("{},{had}", text(&annotations[EARLIER_REVISIONS]));
                let earlier: Vec<_> = list.split(',').filter(|number| !number.is_empty()).collect();
                let latest = &earlier[earlier.len().saturating_sub(MAX_EARLIER_REVISIONS)..];
                annotations[EARLIER_REVISIONS] = latest.join(",").into();
            }
        }
        if self.tree["spec"]["minReadySeconds"] != deployment.spec["minReadySeconds"] {
            self.tree["spec"]["minReadySeconds"] = deployment.spec["minReadySeconds"].clone();
        }
    }

    fn is_empty(&self) -> bool {
        let is_reported = self.reported("observedGeneration") >= number(&self.tree["metadata"]["generation"]);
        is_reported && self.size() == 0 && self.reported("replicas") == 0
    }
}

impl<'a> Sets<'a> {
    pub(super) fn new(deployment: &Workload, entries: Vec<&'a Entry>) -> Self {
        let mut old: Vec<_> = entries.into_iter().map(|it| Set { entry: Some(it), tree: it.value.view() }).collect();
        old.sort_by_cached_key(|set| (moment(&set.tree["metadata"]["creationTimestamp"]), set.noted(REVISION)));
        let wanted = with_hash(&deployment.spec["template"], "");
        let new = old.iter().position(|set| with_hash(&set.tree["spec"]["template"], "") == wanted);
        Self { new: new.map(|place| old.remove(place)), old }
    }

    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = &Set<'a>> {
        self.old.iter().chain(&self.new)
    }

    pub(super) fn total(&self, of: impl Fn(&Set<'a>) -> i64) -> i64 {
        self.all().map(of).sum()
    }

    pub(super) fn promote_new(&mut self, deployment: &Workload, draft: &mut Draft) {
        let revision = self.next_revision();
        let Some(new) = &mut self.new else { return };
        new.promote(deployment, revision);
        draft.annotations[REVISION] = new.tree["metadata"]["annotations"][REVISION].clone();
    }

    /// Adds an empty ReplicaSet for the Deployment's template, unless there is one. `None` if that cannot be done.
    pub(super) fn ensure_new(&mut self, deployment: &Workload, draft: &mut Draft) -> Option<()> {
        if self.new.is_some() {
            return Some(());
        }
        // The hash in the selector keeps it from counting the Pods of the others.
        let hash = deployment.template_hash();
        let (name, template) = (deployment.child_name(&hash, 253), with_hash(&deployment.spec["template"], &hash));
        if deployment.cluster.get(&deployment.neighbour(REPLICA_SET.collection, &name)).is_some() {
            draft.count_collision();
            return None;
        }
        let mut selector = deployment.spec["selector"].clone();
        selector["matchLabels"][HASH_LABEL] = hash.into();
        let tree = json!({
            "metadata": {"name": name, "labels": template["metadata"]["labels"], "ownerReferences": [deployment.reference()]},
            "spec": {"replicas": 0, "selector": selector, "template": template},
        });
        if let Err(why) = draft.rehearse_selected(REPLICA_SET.collection, tree.clone()) {
            progress::note_refusal(&why, draft);
            return None;
        }
        progress::note_creation(&name, draft);
        self.new = Some(Set { entry: None, tree });
        self.promote_new(deployment, draft);
        Some(())
    }

    /// Deletes the empty ones that are beyond `revisionHistoryLimit`.
    pub(super) fn forget_oldest(&self, deployment: &Workload, draft: &mut Draft) {
        let entries = self.old.iter().filter_map(|set| Some((set, set.entry.filter(|it| !it.value.is_deleting())?)));
        let mut old: Vec<_> = entries.collect();
        old.sort_by_key(|(set, _)| set.noted(REVISION));
        let surplus = length(count(&old) - number(&deployment.spec["revisionHistoryLimit"]));
        for (_, entry) in old.into_iter().take(surplus).filter(|(set, _)| set.is_empty()).take(BATCH) {
            draft.write(delete(entry));
        }
    }

    pub(super) fn save(self, draft: &mut Draft) {
        for set in self.new.into_iter().chain(self.old) {
            let stored = set.entry.map(|entry| entry.value.view::<Value>()).unwrap_or_default();
            if set.tree == stored {
                continue;
            }
            let (from, to) = (number(&stored["spec"]["replicas"]), set.size());
            let direction = if to > from { "up" } else { "down" };
            let message = format!("Scaled {direction} replica set {} from {from} to {to}", set.name());
            let write = match set.entry {
                Some(entry) => update(entry, |object| *object = set.tree),
                None => draft.creation(REPLICA_SET.collection, set.tree),
            };
            if from == to { draft.write(write) } else { draft.write_with_event(write, "ScalingReplicaSet", &message) }
        }
    }

    fn next_revision(&self) -> i64 {
        self.old.iter().filter_map(|set| set.noted(REVISION)).fold(0, i64::max).saturating_add(1)
    }
}

fn with_hash(template: &Value, hash: &str) -> Value {
    let mut template = template.clone();
    template["metadata"]["labels"][HASH_LABEL] = hash.into();
    template
}

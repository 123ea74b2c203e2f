//! What a workload knows its children by. A webhook may change anything else in a new one, such as its containers.

use kicksled_model::api::Pod;
use kicksled_model::selector::LabelSelector;

use super::Kind;
use super::history::{REVISION_LABEL, REVISIONS, Revision};
use super::owned_pod::OwnedPod;
use super::replica_set::REPLICA_SET;
use super::workload::SharedSpec;
use crate::Entry;
use crate::framework::references::controller;

/// A Job keeps its Pods' indexes and failure counts in annotations with this prefix, and holds them by a finalizer.
const JOB_PREFIX: &str = "batch.kubernetes.io/";

impl Kind {
    /// What has been changed, if the workload would release, delete or overlook the child that was admitted.
    pub(super) fn harmful_mutation(&self, workload: &Entry, asked: &Entry, admitted: &Entry) -> Option<String> {
        let collection = asked.key.collection();
        let selector = LabelSelector::of(&workload.value);
        let selects = |child: &Entry| selector.as_ref().is_some_and(|it| it.matches(|key| child.value.label(key)));
        if !self.children.contains(&collection) {
            None
        } else if controller(admitted).is_some_and(|owner| owner.uid != workload.value.uid()) {
            Some("the owner".to_owned())
        } else if selects(asked) && !selects(admitted) {
            Some("the selected labels".to_owned())
        } else if (collection == REPLICA_SET.collection
            && SharedSpec::of(asked).template != SharedSpec::of(admitted).template)
            || (collection == REVISIONS && Revision::new(asked).template != Revision::new(admitted).template)
        {
            Some("the Pod template".to_owned())
        } else if collection == Pod::COLLECTION {
            lost_metadata(&OwnedPod::new(asked), &OwnedPod::new(admitted))
        } else {
            None
        }
    }
}

fn lost_metadata(asked: &OwnedPod, admitted: &OwnedPod) -> Option<String> {
    let revision = asked.entry.value.label(REVISION_LABEL);
    if revision.is_some() && revision != admitted.entry.value.label(REVISION_LABEL) {
        return Some(format!("the label {REVISION_LABEL}"));
    }
    let (asked, admitted) = (asked.metadata(), admitted.metadata());
    let annotations = asked.annotations.iter().filter(|(name, value)| admitted.annotations.get(*name) != Some(value));
    let finalizers = asked.finalizers.iter().filter(|name| !admitted.finalizers.contains(name));
    let mut lost = annotations.map(|(name, _)| ("annotation", name)).chain(finalizers.map(|name| ("finalizer", name)));
    lost.find(|(_, name)| name.starts_with(JOB_PREFIX)).map(|(what, name)| format!("the {what} {name}"))
}

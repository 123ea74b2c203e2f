//! Which objects are a workload's: those that its selector selects, and that name it as their controller.
//!
//! Where only one of the two holds, the reference follows the selector. An object that has no controller is adopted,
//! and one whose labels no longer match is released. So relabelling a Pod takes it out of service without deleting it.

use kicksled_apiserver::registry::selected;
use kicksled_model::api::ObjectMeta;
use kicksled_model::index;
use kicksled_store::Prefix;

use super::job::{JOB, track};
use super::{Draft, Workload};
use crate::Entry;
use crate::framework::references::controller;
use crate::framework::writes::edit_owners_or_finalizers;

impl<'a> Workload<'a> {
    /// The objects in a collection that name `owner` as their controller, whatever their labels.
    pub(super) fn children_of(&self, owner: &Entry, collection: &str) -> Vec<&'a Entry> {
        let uid = owner.value.uid();
        let owned = self.cluster.with(&Prefix::scope(collection, owner.key.scope()), &index::owned_by(uid));
        owned.map(|child| &**child).filter(|child| controller(child).is_some_and(|it| it.uid == uid)).collect()
    }
}

impl<'a> Draft<'a> {
    /// The workload's children in a collection; or `None` if some must first be adopted or released.
    pub(super) fn adopt_and_release(
        &mut self,
        collection: &str,
        may_adopt: &mut dyn FnMut(&Entry) -> bool,
    ) -> Option<Vec<&'a Entry>> {
        let workload = self.workload;
        let children = workload.children_of(workload.entry, collection);
        let Some(selector) = workload.selector.as_ref().filter(|_| !workload.is_deleting()) else {
            return Some(children);
        };
        let release = |child: &mut ObjectMeta| child.owner_references.retain(|it| it.uid != workload.entry.value.uid());
        let adopt = |orphan: &mut ObjectMeta| {
            release(orphan);
            orphan.owner_references.push(workload.reference());
            if workload.kind.collection == JOB.collection {
                track(orphan);
            }
        };
        let unselected = children.iter().filter(|child| !workload.selects(&child.value));
        let candidates = selected(workload.cluster, &Prefix::scope(collection, workload.entry.key.scope()), selector);
        let orphans =
            candidates.iter().filter(|it| controller(it).is_none() && !it.value.is_deleting() && may_adopt(it));
        let releases = unselected.map(|child| edit_owners_or_finalizers(child, release));
        self.write_first(releases.chain(orphans.map(|orphan| edit_owners_or_finalizers(orphan, adopt))))?;
        Some(children)
    }
}

//! Which objects are a workload's: those that its selector selects, and that name it as their controller.
//!
//! Where only one of the two holds, the reference follows the selector. An object that has no controller is adopted,
//! and one whose labels no longer match is released. So relabelling a Pod takes it out of service without deleting it.

use kicksled_apiserver::registry::selected;
use kicksled_model::index;
use kicksled_model::json::items;
use kicksled_store::Prefix;
use serde_json::Value;

use super::{Draft, Workload};
use crate::Entry;
use crate::machinery::references::controller;
use crate::machinery::writes::update;

impl<'a> Workload<'a> {
    /// Those in a collection that name it as their controller, whatever their labels.
    pub(super) fn children(&self, collection: &str) -> Vec<&'a Entry> {
        self.children_of(self.entry, collection)
    }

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
        may_adopt: impl FnMut(&Entry) -> bool,
    ) -> Option<Vec<&'a Entry>> {
        self.adopt_and_release_with(collection, may_adopt, |_| {})
    }

    /// The same, with an edit to each that is adopted.
    pub(super) fn adopt_and_release_with(
        &mut self,
        collection: &str,
        mut may_adopt: impl FnMut(&Entry) -> bool,
        welcome: impl Fn(&mut Value),
    ) -> Option<Vec<&'a Entry>> {
        let workload = self.workload;
        let children = workload.children(collection);
        let Some(selector) = workload.selector.as_ref().filter(|_| !workload.is_deleting()) else {
            return Some(children);
        };
        let uid = workload.entry.value.uid();
        let strays = children.iter().filter(|child| !workload.selects(&child.value));
        let releases = strays.map(|child| update(child, |object| set_owner(object, |it| it["uid"] == uid, None)));

        let candidates = selected(workload.cluster, &Prefix::scope(collection, workload.entry.key.scope()), selector);
        let orphans =
            candidates.iter().filter(|it| controller(it).is_none() && !it.value.is_deleting() && may_adopt(it));
        let adoptions = orphans.map(|orphan| {
            update(orphan, |object| {
                set_owner(object, |it| it["uid"] == uid, Some(workload.reference()));
                welcome(object);
            })
        });
        self.first(releases.chain(adoptions))?;
        Some(children)
    }
}

/// Drops some of an object's owners, and perhaps adds one.
pub(super) fn set_owner(object: &mut Value, is_dropped: impl Fn(&Value) -> bool, added: Option<Value>) {
    let references = &mut object["metadata"]["ownerReferences"];
    *references = items(references).filter(|reference| !is_dropped(reference)).cloned().chain(added).collect();
}

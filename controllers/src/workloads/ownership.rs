//! Which objects are a workload's: those that its selector selects, and that name it as their controller.
//!
//! Where only one of the two holds, the reference follows the selector. An object that has no controller is adopted,
//! and one whose labels no longer match is released. So relabelling a Pod takes it out of service without deleting it.

use kicksled_apiserver::registry::selected;
use kicksled_model::api::{ObjectMeta, Resource};
use kicksled_model::index;
use kicksled_store::Prefix;

use super::{Draft, Workload};
use crate::Entry;
use crate::framework::references::controller;
use crate::framework::writes::edit;

impl<'a, T> Workload<'a, T> {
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

impl<'a, T: Resource> Draft<'a, T> {
    /// The workload's children of one kind; or `None` if some must first be adopted or released.
    pub(super) fn adopt_and_release<C: Resource>(
        &mut self,
        may_adopt: impl FnMut(&Entry) -> bool,
    ) -> Option<Vec<&'a Entry>> {
        self.adopt_and_release_with::<C>(may_adopt, |_| {})
    }

    /// The same, with an edit to each that is adopted.
    pub(super) fn adopt_and_release_with<C: Resource>(
        &mut self,
        mut may_adopt: impl FnMut(&Entry) -> bool,
        on_adoption: impl Fn(&mut ObjectMeta),
    ) -> Option<Vec<&'a Entry>> {
        let (workload, collection) = (self.workload, C::COLLECTION);
        let children = workload.children(collection);
        let Some(selector) = workload.selector.as_ref().filter(|_| !workload.is_deleting()) else {
            return Some(children);
        };
        let uid = workload.entry.value.uid();
        let release = |child: &mut C| child.metadata_mut().owner_references.retain(|owner| owner.uid != uid);
        let releases =
            children.iter().filter(|child| !workload.selects(&child.value)).map(|child| edit(child, release));

        let candidates = selected(workload.cluster, &Prefix::scope(collection, workload.entry.key.scope()), selector);
        let orphans =
            candidates.iter().filter(|it| controller(it).is_none() && !it.value.is_deleting() && may_adopt(it));
        let adoptions = orphans.map(|orphan| {
            edit(orphan, |orphan| {
                release(orphan);
                orphan.metadata_mut().owner_references.push(workload.reference());
                on_adoption(orphan.metadata_mut());
            })
        });
        self.write_first(releases.chain(adoptions))?;
        Some(children)
    }
}

//! The garbage collector: an object goes when all of its owners have gone.
//!
//! Upstream keeps a graph of every object, and asks the API again before it believes it. Here the snapshot is that
//! graph: a reference leads up to an owner, and the index leads down. Each object looks after itself. As a dependent,
//! it follows what has become of its owners. As a deleted owner, it drops its finalizer once its dependents have
//! done so.
//!
//! | The owner is deleted | Its finalizer | A dependent | The owner goes |
//! |---|---|---|---|
//! | in the background | none | is deleted | at once |
//! | in the foreground | `foregroundDeletion` | is deleted | after those with `blockOwnerDeletion` |
//! | leaving orphans | `orphan` | drops its reference | once none refers to it |
//!
//! A dependent that has another owner left is never deleted, and only drops the reference. One with a reference that
//! [cannot be resolved](super::owners) is left as it is, except that it can be orphaned.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kicksled_apiserver::Catalog;
use kicksled_apiserver::registry::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER, Write};
use kicksled_model::api::OwnerReference;
use kicksled_model::index;
use kicksled_model::views::{Definition, PartialObjectMetadata};
use kicksled_model::well_known::CONTROLLER_MANAGER;
use kicksled_store::{Guard, Key, Prefix};
use serde_json::{Value, json};

use super::AggregatedObjects;
use super::owners::OwnerStatus::{self, Gone, Orphaning, Present, Unresolvable, Waiting};
use super::owners::{Owners, dependent_terms, finalizing};
use crate::framework::events::Event;
use crate::framework::writes::{delete_propagating, edit_owners_or_finalizers, patch_metadata, remove_finalizer};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

pub(crate) struct GarbageCollector {
    pub catalog: Catalog,
    pub aggregated: AggregatedObjects,
}

impl Controller for GarbageCollector {
    fn name(&self) -> &'static str {
        "garbagecollector"
    }

    fn watches(&self) -> Watches {
        Watches::default().map_all(affected_by).listed_at_start().when(|old, new| {
            new.key.collection() == Definition::COLLECTION
                || old.value.owners() != new.value.owners()
                || OwnerStatus::of(old) != OwnerStatus::of(new)
        })
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let owners = Owners::new(&self.catalog, cluster);
        let Some(entry) = cluster.get(key).filter(|entry| owners.is_collectable(entry)) else { return Plan::nothing() };
        let references = entry.value.owners();
        let write = self.write_for(cluster, entry, &|_| false);

        let misplaced = references.iter().find(|reference| {
            matches!(owners.status(entry, reference), Gone | Unresolvable)
                && !entry.value.is_deleting()
                && owners.is_in_another_namespace(entry, reference)
        });
        let warning = misplaced.and_then(|OwnerReference { api_version, kind, name, uid, .. }| {
            let (namespace, source) = (key.scope(), "garbage-collector-controller");
            let owner = format!("[{api_version}/{kind}, namespace: {namespace}, name: {name}, uid: {uid}]");
            let message = &format!("ownerRef {owner} does not exist in namespace {namespace:?}");
            let event = Event { r#type: "Warning", reason: "OwnerRefInvalidNamespace", message, source };
            event.once_about(&self.catalog, cluster, entry, now)
        });
        Plan::of(warning.into_iter().chain(write)).managed_by(CONTROLLER_MANAGER)
    }
}

impl GarbageCollector {
    /// `is_aggregated` tells which objects have been added to the snapshot from extension API servers.
    pub(super) fn write_for(
        &self,
        cluster: &Snapshot,
        entry: &Entry,
        is_aggregated: &dyn Fn(&Entry) -> bool,
    ) -> Option<Write> {
        let owners = Owners::new(&self.catalog, cluster);
        let status = |reference| match owners.status(entry, reference) {
            Unresolvable => self.aggregated.owner_status(entry, reference).unwrap_or(Unresolvable),
            status => status,
        };
        let statuses = Vec::from_iter(entry.value.owners().iter().map(status));
        let has_dependents = || referring_to(cluster, entry).next().is_some() || self.aggregated.depend_on(entry);
        follow_owners(cluster, &owners, entry, &statuses, has_dependents).or_else(|| {
            let write = finish_deletion(cluster, entry, |it| is_aggregated(it) || owners.is_collectable(it));
            write.filter(|_| !self.aggregated.hold_up(cluster, entry))
        })
    }
}

/// `statuses` has one for each of the dependent's references.
fn follow_owners(
    cluster: &Snapshot,
    owners: &Owners,
    entry: &Entry,
    statuses: &[OwnerStatus],
    has_dependents: impl Fn() -> bool,
) -> Option<Write> {
    let is_left_alone = entry.value.is_deleting() || statuses.contains(&Unresolvable);
    let is_dropped = |status: &OwnerStatus| *status == Orphaning || (*status != Present && !is_left_alone);
    if !statuses.iter().any(is_dropped) {
        return None;
    }
    let write = if statuses.iter().all(|status| matches!(status, Waiting | Gone)) {
        let is_awaited = statuses.contains(&Waiting) && has_dependents();
        let policy = if is_awaited { "Foreground" } else { own_policy(entry) };
        delete_propagating(entry, policy)
    } else {
        let mut statuses = statuses.iter();
        edit_owners_or_finalizers(entry, |it| it.owner_references.retain(|_| !statuses.next().is_some_and(is_dropped)))
    };
    let keys = entry.value.owners().iter().filter_map(|reference| owners.key(entry, reference));
    Some(keys.fold(write, |write, owner| write.guarded(Guard::as_seen(cluster, &owner))))
}

fn finish_deletion(cluster: &Snapshot, entry: &Entry, is_collectable: impl Fn(&Entry) -> bool) -> Option<Write> {
    let (finalizer, holds_up): (_, fn(&OwnerReference) -> bool) = match OwnerStatus::of(entry) {
        Orphaning => (ORPHAN_FINALIZER, |_| true),
        Waiting => (FOREGROUND_FINALIZER, |reference| reference.block_owner_deletion),
        Present | Gone | Unresolvable => return None,
    };
    let is_held_up = referring_to(cluster, entry).any(|dependent| {
        let mut references = dependent.value.owners().iter();
        references.any(|it| it.uid == entry.value.uid() && holds_up(it)) && is_collectable(dependent)
    });
    if is_held_up {
        return waits_for_itself(cluster, entry).then(|| unblock_owners(entry));
    }
    // Otherwise a dependent that is created just now would be deleted, though it should be orphaned.
    let mut write = remove_finalizer(entry, finalizer);
    let has_none = Guard::NothingWith(Prefix::everything(), index::owned_by(entry.value.uid()));
    write.guards.extend(has_none.holds(cluster).then_some(has_none));
    Some(write)
}

/// Edits the JSON, since upstream stores `false`, and a typed write would leave the field out.
fn unblock_owners(entry: &Entry) -> Write {
    let mut references = entry.value.view::<Value>()["metadata"]["ownerReferences"].take();
    let flags = references.as_array_mut().into_iter().flatten().filter_map(|it| it.get_mut("blockOwnerDeletion"));
    flags.for_each(|blocks| *blocks = false.into());
    patch_metadata(entry, json!({"ownerReferences": references}))
}

/// Whether it is in a cycle of owners, each of which waits for the next to go.
fn waits_for_itself(cluster: &Snapshot, entry: &Entry) -> bool {
    let (mut seen, mut unvisited) = (BTreeSet::new(), vec![entry]);
    while let Some(dependent) = unvisited.pop() {
        let blocking = dependent.value.owners().iter().filter(|reference| reference.block_owner_deletion);
        let owners = blocking.filter_map(|reference| finalizing(cluster, reference));
        unvisited.extend(owners.filter(|owner| OwnerStatus::of(owner) == Waiting && seen.insert(&owner.key)));
    }
    seen.contains(&entry.key)
}

/// Whatever names this uid as an owner, rightly or not.
fn referring_to<'a>(cluster: &'a Snapshot, owner: &Entry) -> impl Iterator<Item = &'a Entry> + use<'a> {
    cluster.with(&Prefix::everything(), &index::owned_by(owner.value.uid())).map(|entry| &**entry)
}

/// An object may carry a finalizer in advance, to say how it should go. Its kind's default does not count here.
fn own_policy(entry: &Entry) -> &'static str {
    let finalizers = entry.value.view::<PartialObjectMetadata>().metadata.finalizers;
    let asked = finalizers.iter().find_map(|finalizer| match &**finalizer {
        ORPHAN_FINALIZER => Some("Orphan"),
        FOREGROUND_FINALIZER => Some("Foreground"),
        _ => None,
    });
    asked.unwrap_or("Background")
}

/// The object itself, the owners that wait for it, and the dependents whose owner it is or defines.
fn affected_by(cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
    let (object, mut keys) = (&entry.value, Vec::new());
    keys.extend((!object.owners().is_empty() || object.is_deleting()).then(|| entry.key.clone()));
    let owners = object.owners().iter().filter_map(|reference| finalizing(cluster, reference));
    keys.extend(owners.map(|owner| owner.key.clone()));
    let current = cluster.get(&entry.key).filter(|current| current.value.uid() == object.uid());
    if current.is_none_or(|current| OwnerStatus::of(current) != Present) {
        keys.extend(referring_to(cluster, entry).map(|dependent| dependent.key.clone()));
    }
    if entry.key.collection() == Definition::COLLECTION {
        for term in dependent_terms(&object.view()) {
            keys.extend(cluster.with(&Prefix::everything(), &term).map(|dependent| dependent.key.clone()));
        }
    }
    keys
}

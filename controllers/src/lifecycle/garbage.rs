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
//! A dependent that has another owner left is never deleted, and only drops the reference.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use kicksled_apiserver::Catalog;
use kicksled_apiserver::registry::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER, Write};
use kicksled_model::views::{Definition, PartialObjectMetadata, View};
use kicksled_model::{Object, Owner, index};
use kicksled_store::{Change, Guard, Key, Prefix};

use crate::machinery::writes::{delete_propagating, remove_finalizer, update_metadata};
use crate::{Controller, Entry, Plan, Snapshot};

pub(crate) struct GarbageCollector {
    pub catalog: Catalog,
}

/// What an owner means for its dependents.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    /// It is there, or there is no telling.
    Present,
    Orphaning,
    /// It is being deleted in the foreground.
    Waiting,
    Gone,
}

impl Standing {
    pub(crate) fn of(owner: &Entry) -> Self {
        let is_held_by = |finalizer| owner.value.is_deleting() && owner.has_term(&index::held_by(finalizer));
        if is_held_by(ORPHAN_FINALIZER) {
            Self::Orphaning
        } else if is_held_by(FOREGROUND_FINALIZER) {
            Self::Waiting
        } else {
            Self::Present
        }
    }
}

impl Controller for GarbageCollector {
    fn name(&self) -> &'static str {
        "garbagecollector"
    }

    fn concerns(&self, cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
        let (object, mut keys) = (&entry.value, Vec::new());
        keys.extend((!object.owners().is_empty() || object.is_deleting()).then(|| entry.key.clone()));
        let owners = object.owners().iter().filter_map(|reference| self.owner(cluster, entry, reference));
        keys.extend(owners.filter(|owner| owner.value.is_deleting()).map(|owner| owner.key.clone()));
        let current = cluster.get(&entry.key).filter(|current| current.value.uid() == object.uid());
        if current.is_none_or(|current| Standing::of(current) != Standing::Present) {
            keys.extend(referring_to(cluster, entry).map(|dependent| dependent.key.clone()));
        }
        if entry.key.collection() == Definition::COLLECTION {
            let term = index::owned_by_kind(&object.view::<Definition>().spec.names.kind);
            keys.extend(cluster.with(&Prefix::everything(), &term).map(|dependent| dependent.key.clone()));
        }
        keys
    }

    fn notices(&self, before: &Entry, after: &Entry) -> bool {
        after.key.collection() == Definition::COLLECTION
            || before.value.owners() != after.value.owners()
            || Standing::of(before) != Standing::of(after)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        // A definition that was forced out leaves objects which nobody can write.
        let Some(entry) =
            cluster.get(key).filter(|_| self.catalog.at(cluster).by_collection(key.collection()).is_some())
        else {
            return Plan::nothing();
        };
        Plan::of(self.follow_owners(cluster, entry).or_else(|| self.finish_deletion(cluster, entry)))
    }
}

impl GarbageCollector {
    fn follow_owners(&self, cluster: &Snapshot, entry: &Entry) -> Option<Write> {
        use Standing::{Gone, Orphaning, Present, Waiting};
        let references = entry.value.owners();
        let standings: Vec<_> = references.iter().map(|reference| self.standing(cluster, entry, reference)).collect();
        let is_deleting = entry.value.is_deleting();
        let is_dropped = |standing: &Standing| *standing == Orphaning || (*standing != Present && !is_deleting);
        if !standings.iter().any(is_dropped) {
            return None;
        }
        let write = if standings.iter().all(|standing| matches!(standing, Waiting | Gone)) {
            let is_awaited = standings.contains(&Waiting) && referring_to(cluster, entry).next().is_some();
            let policy = if is_awaited { "Foreground" } else { own_policy(entry) };
            delete_propagating(entry, policy)
        } else {
            let mut standings = standings.iter();
            update_metadata(entry, "ownerReferences", |all| all.retain(|_| !standings.next().is_some_and(is_dropped)))
        };
        let owners = references.iter().filter_map(|reference| self.place(cluster, entry, reference));
        Some(owners.fold(write, |write, owner| write.guarded(Guard::as_seen(cluster, &owner))))
    }

    fn finish_deletion(&self, cluster: &Snapshot, entry: &Entry) -> Option<Write> {
        let (finalizer, holds_up): (_, fn(&Owner) -> bool) = match Standing::of(entry) {
            Standing::Orphaning => (ORPHAN_FINALIZER, |_| true),
            Standing::Waiting => (FOREGROUND_FINALIZER, |reference| reference.block_owner_deletion),
            Standing::Present | Standing::Gone => return None,
        };
        let is_held_up = referring_to(cluster, entry).any(|dependent| {
            let references = dependent.value.owners().iter().filter(|reference| holds_up(reference));
            references.filter_map(|reference| self.owner(cluster, dependent, reference)).any(|it| it.key == entry.key)
        });
        if is_held_up {
            return self.waits_for_itself(cluster, entry).then(|| unblock_owners(entry));
        }
        // Otherwise a dependent that is created just now would be deleted, though it should be orphaned.
        let mut write = remove_finalizer(entry, finalizer);
        let has_none = Guard::NothingWith(Prefix::everything(), index::owned_by(entry.value.uid()));
        write.guards.extend(has_none.holds(cluster).then_some(has_none));
        Some(write)
    }

    /// Whether it is in a circle of owners, each of which waits for the next to go.
    fn waits_for_itself(&self, cluster: &Snapshot, entry: &Entry) -> bool {
        let (mut seen, mut unvisited) = (BTreeSet::new(), vec![entry]);
        while let Some(dependent) = unvisited.pop() {
            let blocking = dependent.value.owners().iter().filter(|reference| reference.block_owner_deletion);
            let owners = blocking.filter_map(|reference| self.owner(cluster, dependent, reference));
            unvisited
                .extend(owners.filter(|owner| Standing::of(owner) == Standing::Waiting && seen.insert(&owner.key)));
        }
        seen.contains(&entry.key)
    }

    fn standing(&self, cluster: &Snapshot, dependent: &Entry, reference: &Owner) -> Standing {
        let is_undefined = || self.catalog.at(cluster).by_type(&reference.api_version, &reference.kind).is_none();
        let is_its_removal = |change: &Arc<Change<Object>>| {
            change.after.is_none() && change.versions().any(|gone| gone.value.uid() == reference.uid)
        };
        match self.owner(cluster, dependent, reference) {
            Some(owner) => Standing::of(owner),
            None if self.place(cluster, dependent, reference).is_some() => Standing::Gone,
            // Its definition may have gone right after it.
            None if is_undefined() && cluster.history().rev().any(is_its_removal) => Standing::Gone,
            None => Standing::Present,
        }
    }

    fn owner<'a>(&self, cluster: &'a Snapshot, dependent: &Entry, reference: &Owner) -> Option<&'a Entry> {
        let found = cluster.get(&self.place(cluster, dependent, reference)?)?;
        (found.value.uid() == reference.uid).then_some(found)
    }

    /// Where the owner would be. There is no telling if its kind is not stored here, or if it needs a namespace and
    /// the dependent has none.
    fn place(&self, cluster: &Snapshot, dependent: &Entry, reference: &Owner) -> Option<Key> {
        let (kind, namespace) =
            (self.catalog.at(cluster).by_type(&reference.api_version, &reference.kind)?, dependent.key.scope());
        let is_known = kind.resource.verbs.contains(&"delete") && !(kind.resource.namespaced && namespace.is_empty());
        is_known.then(|| kind.key(namespace, &reference.name))
    }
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

fn unblock_owners(entry: &Entry) -> Write {
    update_metadata(entry, "ownerReferences", |all| {
        all.iter_mut().for_each(|it| it["blockOwnerDeletion"] = false.into())
    })
}

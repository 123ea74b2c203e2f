//! What an owner reference leads to, as upstream resolves it.
//!
//! | The reference | Its owner counts as |
//! |---|---|
//! | has the UID of an object that is being deleted with `orphan`, whatever else it says | orphaning |
//! | names a version or a kind that is not served | unresolvable |
//! | names an aggregated kind | unresolvable, unless [its server has been asked](super::aggregated) |
//! | names a namespaced kind, though the dependent has no namespace | unresolvable |
//! | finds nothing under its name in the dependent's namespace, or an object with another UID | gone |

use std::sync::Arc;

use kicksled_apiserver::registry::{FOREGROUND_FINALIZER, NAMESPACES, ORPHAN_FINALIZER};
use kicksled_apiserver::{Catalog, Extension, Kind};
use kicksled_model::api::OwnerReference;
use kicksled_model::index;
use kicksled_model::views::Definition;
use kicksled_store::{Key, Prefix};

use crate::framework::events::EVENTS;
use crate::{Entry, Snapshot};

/// Objects are not indexed by UID, so a misplaced owner is looked for one namespace at a time. That happens for every
/// dependent that is collected, and only a warning depends on it.
const MAX_NAMESPACES_SEARCHED: usize = 256;

/// What an owner means for its dependents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OwnerStatus {
    Present,
    Orphaning,
    /// It is being deleted in the foreground.
    Waiting,
    Gone,
    Unresolvable,
}

impl OwnerStatus {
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

/// Resolves references in one snapshot.
pub(super) struct Owners<'a> {
    catalog: Catalog,
    cluster: &'a Snapshot,
}

impl<'a> Owners<'a> {
    pub(super) fn new(catalog: &Catalog, cluster: &'a Snapshot) -> Self {
        Self { catalog: catalog.at(cluster), cluster }
    }

    pub(super) fn status(&self, dependent: &Entry, reference: &OwnerReference) -> OwnerStatus {
        if finalizing(self.cluster, reference).is_some_and(|owner| OwnerStatus::of(owner) == OwnerStatus::Orphaning) {
            return OwnerStatus::Orphaning;
        }
        let Some(key) = self.key(dependent, reference) else { return OwnerStatus::Unresolvable };
        self.get(&key, reference).map_or(OwnerStatus::Gone, OwnerStatus::of)
    }

    /// Where the owner would be, unless the reference is unresolvable.
    pub(super) fn key(&self, dependent: &Entry, reference: &OwnerReference) -> Option<Key> {
        let (kind, namespace) = (self.kind(reference)?, dependent.key.scope());
        (!(kind.resource.namespaced && namespace.is_empty())).then(|| kind.key(namespace, &reference.name))
    }

    /// Whether the owner exists, but in a namespace that the dependent is not in.
    pub(super) fn is_in_another_namespace(&self, dependent: &Entry, reference: &OwnerReference) -> bool {
        let Some(kind) = self.kind(reference).filter(|kind| kind.resource.namespaced) else { return false };
        let namespaces = self.cluster.under(&Prefix::collection(NAMESPACES)).take(MAX_NAMESPACES_SEARCHED);
        let mut others = namespaces.map(|it| it.key.name()).filter(|name| *name != dependent.key.scope());
        others.any(|namespace| self.get(&kind.key(namespace, &reference.name), reference).is_some())
    }

    /// A definition that was forced out leaves objects which nobody can write, and upstream's collector ignores Events.
    pub(super) fn is_collectable(&self, entry: &Entry) -> bool {
        entry.key.collection() != EVENTS && self.catalog.by_collection(entry.key.collection()).is_some()
    }

    fn get(&self, key: &Key, reference: &OwnerReference) -> Option<&'a Entry> {
        self.cluster.get(key).map(|found| &**found).filter(|found| found.value.uid() == reference.uid)
    }

    /// Upstream also knows each kind in lower case.
    fn kind(&self, OwnerReference { api_version, kind, .. }: &OwnerReference) -> Option<Arc<Kind>> {
        let in_lower_case = || {
            let is_it = |it: &Arc<Kind>| {
                it.resource.kind.eq_ignore_ascii_case(kind) && it.resource.api_version() == *api_version
            };
            (*kind == kind.to_ascii_lowercase()).then(|| self.catalog.kinds().find(is_it))?
        };
        self.catalog
            .by_type(api_version, kind)
            .or_else(in_lower_case)
            .filter(|it| it.resource.verbs.contains(&"delete"))
            .filter(|it| Extension::serving(self.cluster, &it.resource.group, &it.resource.version).is_none())
    }
}

/// The object with the reference's UID, if it has been deleted and waits for a finalizer.
pub(super) fn finalizing<'a>(cluster: &'a Snapshot, reference: &OwnerReference) -> Option<&'a Entry> {
    cluster.with(&Prefix::everything(), &index::finalizing(&reference.uid)).next().map(|owner| &**owner)
}

/// The index terms of the objects whose owners are of a definition's kind, one for each version that is served.
pub(super) fn dependent_terms(definition: &Definition) -> Vec<String> {
    let (group, kind) = (&definition.spec.group, &definition.status.accepted_names.kind);
    let served = definition.spec.versions.iter().filter(|version| version.served);
    served.map(|version| index::owned_by_kind(&format!("{group}/{}", version.name), kind)).collect()
}

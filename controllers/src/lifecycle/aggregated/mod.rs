//! Namespace deletion and garbage collection, for the objects that extension API servers keep.
//!
//! Those objects are not in the snapshot, and plans do no I/O. So the [`Aggregator`] asks the servers, deletes and patches
//! what is theirs, and posts what it has found as [`AggregatedObjects`]. That is one more input to the plans of the
//! namespace controller and the garbage collector, which still make every write to the store.
//!
//! Each pass lists the objects afresh. As elsewhere, a change is only a hint to look again.

mod driver;
mod garbage;
mod namespaces;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use kicksled_apiserver::Extension;
use kicksled_model::api::OwnerReference;
use kicksled_store::lock;

pub use self::driver::Aggregator;
use super::OwnerStatus;
use crate::{Entry, Snapshot};

/// Clones share what has been posted.
#[derive(Clone, Default)]
pub struct AggregatedObjects {
    /// By the uid of a deleted Namespace.
    namespaces: Arc<Mutex<BTreeMap<String, Contents>>>,
    ownership: Arc<Mutex<Ownership>>,
}

/// What the servers still have in a deleted namespace.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Contents {
    /// The APIServices that this covers.
    asked: Vec<Extension>,
    /// Why a server's kinds are not known.
    pub undiscovered: Vec<String>,
    pub failures: Vec<String>,
    /// For each object that is left, its resource.
    pub resources: Vec<String>,
    pub finalizers: Vec<String>,
}

#[derive(Clone, Default)]
struct Ownership {
    /// The aggregated owners that could be checked.
    owners: BTreeMap<OwnerId, OwnerStatus>,
    /// The uids that aggregated objects name as their owners.
    with_dependents: BTreeSet<String>,
    /// The uid and the status of each deleted object that waits for no aggregated dependent, by a list that began after its deletion.
    released: BTreeSet<(String, OwnerStatus)>,
}

/// The dependent's namespace, and all that a reference says of its owner.
type OwnerId = [String; 5];

fn owner_id(dependent: &Entry, OwnerReference { api_version, kind, name, uid, .. }: &OwnerReference) -> OwnerId {
    [dependent.key.scope(), api_version, kind, name, uid].map(str::to_owned)
}

fn release_of(owner: &Entry) -> (String, OwnerStatus) {
    (owner.value.uid().to_owned(), OwnerStatus::of(owner))
}

impl AggregatedObjects {
    /// `None` until every server has been asked.
    pub(super) fn contents(&self, cluster: &Snapshot, namespace: &Entry) -> Option<Contents> {
        let extensions = Vec::from_iter(Extension::all(cluster));
        if extensions.is_empty() {
            return Some(Contents::default());
        }
        lock(&self.namespaces).get(namespace.value.uid()).filter(|contents| contents.asked == extensions).cloned()
    }

    /// `None` if the owner is not of an aggregated kind, or could not be checked.
    pub(super) fn owner_status(&self, dependent: &Entry, reference: &OwnerReference) -> Option<OwnerStatus> {
        lock(&self.ownership).owners.get(&owner_id(dependent, reference)).copied()
    }

    pub(super) fn depend_on(&self, owner: &Entry) -> bool {
        lock(&self.ownership).with_dependents.contains(owner.value.uid())
    }

    /// Whether a deleted owner must keep its finalizer, because it has aggregated dependents or may have.
    pub(super) fn hold_up(&self, cluster: &Snapshot, owner: &Entry) -> bool {
        Extension::all(cluster).next().is_some() && !lock(&self.ownership).released.contains(&release_of(owner))
    }
}

impl Contents {
    pub(super) fn is_empty(&self) -> bool {
        self.undiscovered.is_empty() && self.failures.is_empty() && self.resources.is_empty()
    }
}

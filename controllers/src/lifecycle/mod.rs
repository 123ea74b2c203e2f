//! The controllers that make objects come and go with others, whatever they are for.
//!
//! A new namespace gets its [defaults](namespace_defaults). An object goes with its [owners](garbage), its [namespace] or its
//! kind's [definition](definitions), and an Event goes [with time](event_expiry). The objects of extension API servers
//! [take part](aggregated) too.

mod aggregated;
mod definitions;
mod event_expiry;
mod garbage;
mod namespace;
mod namespace_defaults;
mod owners;

use kicksled_store::Key;

use crate::Snapshot;
pub use aggregated::{AggregatedObjects, Aggregator};
pub use definitions::Definitions;
pub(crate) use event_expiry::EventExpiry;
pub(crate) use garbage::GarbageCollector;
pub(crate) use namespace::Namespaces;
pub(crate) use namespace_defaults::{DefaultServiceAccounts, RootCaPublisher};
pub(crate) use owners::OwnerStatus;

/// Each deletion leads to another plan, so a large namespace or collection is emptied in steps that hold up no other
/// writer.
const MAX_DELETES: usize = 1000;

/// The key, if its object has been deleted and is still there.
fn if_deleting(cluster: &Snapshot, key: Key) -> Vec<Key> {
    Vec::from_iter(cluster.get(&key).is_some_and(|found| found.value.is_deleting()).then_some(key))
}

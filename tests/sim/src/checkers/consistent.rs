//! A read, a list with all its pages, and a controller's plan each see the whole cluster at one revision.

use std::sync::Arc;

use kicksled_model::Object;
use kicksled_store::{Change, Entry, Key, Prefix, Revision, Snapshot};

use super::ledger::Ledger;
use super::{Checked, Guarantee::Consistent};
use crate::clients::Query;

pub(crate) fn list(ledger: &Ledger, query: &Query, revision: Revision, items: &[Arc<Entry<Object>>]) -> Checked {
    let wanted = ledger.state(revision).iter().filter(|(key, version)| query.wants(ledger, key, **version));
    let found = items.iter().map(|entry| (&entry.key, &entry.revision));
    Consistent.expects(format_args!("a list at revision {revision}"), wanted.collect::<Vec<_>>(), found.collect())
}

/// What a controller is about to plan from, however much has been written since it was taken.
pub(crate) fn snapshot(ledger: &Ledger, snapshot: &Snapshot<Object>) -> Checked {
    let revision = snapshot.revision();
    let found = snapshot.under(&Prefix::everything()).map(|entry| (&entry.key, &entry.revision));
    Consistent
        .requires(found.eq(ledger.state(revision)), format_args!("a plan's snapshot is not the state at {revision}"))
}

/// A plan about a Service's endpoints may land only while the Service is as the plan saw it. Otherwise a stale
/// "it is gone" could delete what belongs to its successor, and the next plan would hide that this had happened.
pub(crate) fn landed(ledger: &Ledger, planned_at: Revision, change: &Change<Object>) -> Checked {
    if !change.origin.writer.starts_with("endpoint") {
        return Ok(());
    }
    let of_slice = change.versions().find_map(|version| version.value.label("kubernetes.io/service-name"));
    let service = Key::new("services", change.key.scope(), of_slice.unwrap_or(change.key.name()));
    let (seen, real) = (ledger.state(planned_at).get(&service), ledger.state(change.revision).get(&service));
    Consistent.expects(format_args!("the version of {service} under a write to {}", change.key), seen, real)
}

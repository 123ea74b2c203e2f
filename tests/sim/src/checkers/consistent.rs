//! A read, a list with all its pages, and a controller's plan each see the whole cluster at one revision.

use std::sync::Arc;

use kicksled_model::Object;
use kicksled_store::{Change, Entry, Key, Prefix, Revision, Snapshot};

use super::reference_log::ReferenceLog;
use super::{Checked, Guarantee::Consistent};
use crate::clients::Query;

pub(crate) fn list(log: &ReferenceLog, query: &Query, revision: Revision, items: &[Arc<Entry<Object>>]) -> Checked {
    let wanted = log.state(revision).iter().filter(|(key, version)| query.wants(log, key, **version));
    let found = items.iter().map(|entry| (&entry.key, &entry.revision));
    Consistent.expects(format_args!("a list at revision {revision}"), wanted.collect::<Vec<_>>(), found.collect())
}

/// What a controller is about to plan from, however much has been written since it was taken.
pub(crate) fn snapshot(log: &ReferenceLog, snapshot: &Snapshot<Object>) -> Checked {
    let revision = snapshot.revision();
    let found = snapshot.under(&Prefix::everything()).map(|entry| (&entry.key, &entry.revision));
    Consistent.requires(found.eq(log.state(revision)), format_args!("a plan's snapshot is not the state at {revision}"))
}

/// A plan about a Service's endpoints may land only while the Service is as the plan saw it. Otherwise a stale
/// "it is gone" could delete what belongs to its successor, and the next plan would hide that this had happened.
pub(crate) fn landed(log: &ReferenceLog, planned_at: Revision, change: &Change<Object>) -> Checked {
    if !change.origin.writer.starts_with("endpoint") {
        return Ok(());
    }
    let of_slice = change.versions().find_map(|version| version.value.label("kubernetes.io/service-name"));
    let service = Key::new("services", change.key.scope(), of_slice.unwrap_or(change.key.name()));
    let (seen, real) = (log.state(planned_at).get(&service), log.state(change.revision).get(&service));
    Consistent.expects(format_args!("the version of {service} under a write to {}", change.key), seen, real)
}

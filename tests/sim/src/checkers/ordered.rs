//! Each change, a delete too, has a revision of its own, higher than all before it, across kinds and restarts.

use kicksled_model::Object;
use kicksled_store::disk::Record;
use kicksled_store::{Revision, Snapshot};

use super::reference_log::ReferenceLog;
use super::{Checked, Guarantee::Ordered};

pub(crate) fn record(reference_log: &ReferenceLog, record: &Record) -> Checked {
    Ordered.expects(
        format_args!("the revision of a change to {}", record.key),
        reference_log.head().0 + 1,
        record.revision.0,
    )
}

/// `told` is the newest revision that was shown before the restart.
pub(crate) fn restart(told: Revision, snapshot: &Snapshot<Object>) -> Checked {
    let head = snapshot.revision();
    Ordered.requires(head >= told, format_args!("a restart took the revision from {told} back to {head}"))
}

/// An event must carry the revision of its own change.
pub(crate) fn event(change: Revision, carried: Revision) -> Checked {
    Ordered.expects(format_args!("the revision in a watch event"), change, carried)
}

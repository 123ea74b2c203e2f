//! Each change, a delete too, has a revision of its own, higher than all before it, across kinds and restarts.

use kicksled_model::Object;
use kicksled_store::disk::Record;
use kicksled_store::{Revision, Snapshot};

use super::reference_log::ReferenceLog;
use super::{Checked, Guarantee::Ordered};

pub(crate) fn record(log: &ReferenceLog, record: &Record) -> Checked {
    Ordered.expects(format_args!("the revision of a change to {}", record.key), log.head().0 + 1, record.revision.0)
}

/// `shown` is the newest revision that was shown before the restart.
pub(crate) fn restart(shown: Revision, snapshot: &Snapshot<Object>) -> Checked {
    let head = snapshot.revision();
    Ordered.requires(head >= shown, format_args!("a restart took the revision from {shown} back to {head}"))
}

/// An event must carry the revision of its own change.
pub(crate) fn event(change: Revision, carried: Revision) -> Checked {
    Ordered.expects(format_args!("the revision in a watch event"), change, carried)
}

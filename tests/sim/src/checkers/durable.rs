//! A write is on disk before anyone hears of it.

use kicksled_model::Object;
use kicksled_store::{Outcome, Prefix, Snapshot};

use super::reference_log::ReferenceLog;
use super::{Checked, Guarantee::Durable};

/// After a batch: neither the snapshot nor an answer may be ahead of the disk.
pub(crate) fn shown(log: &ReferenceLog, snapshot: &Snapshot<Object>, outcomes: &[Outcome<Object>]) -> Checked {
    let (shown, stored) = (snapshot.revision(), log.head());
    Durable.requires(shown <= stored, format_args!("revision {shown} is shown, but the disk ends at {stored}"))?;
    outcomes.iter().flatten().try_for_each(|change| {
        let stored = log.line(change.revision).map(|line| (&line.record.key, line.record.value.as_deref()));
        let answered = (&change.key, change.after.as_ref().map(|after| after.value.as_ref()));
        let revision = change.revision;
        Durable.requires(stored == Some(answered), format_args!("revision {revision} was answered, but is not on disk"))
    })
}

/// After a restart: everything is there, the history's previous values too.
pub(crate) fn recovered(log: &ReferenceLog, snapshot: &Snapshot<Object>) -> Checked {
    let oldest = snapshot.at(snapshot.compacted()).map_err(|error| Durable.broken(error.to_string()))?;
    for (revision, snapshot) in [(log.head(), snapshot), (oldest.revision(), &oldest)] {
        let stored = |revision| log.line(revision).and_then(|line| line.record.value.as_deref());
        let wanted = log.state(revision).iter().map(|(key, revision)| (key, *revision, stored(*revision)));
        let found =
            snapshot.under(&Prefix::everything()).map(|entry| (&entry.key, entry.revision, Some(entry.value.as_ref())));
        Durable.requires(wanted.eq(found), format_args!("a restart has changed the state at revision {revision}"))?;
    }
    Ok(())
}

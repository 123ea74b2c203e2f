//! A settled cluster writes nothing, and planning it again plans nothing.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kicksled_controllers::Controller;
use kicksled_model::Object;
use kicksled_store::{Activity, Prefix, Snapshot};

use super::reference_log::ReferenceLog;
use super::{Checked, Guarantee::Quiet};

/// Plans every key that any object maps to. Even a write that the registry would find to change nothing counts.
pub(crate) fn check(controller: &dyn Controller, cluster: &Snapshot<Object>, now: Timestamp) -> Checked {
    let watches = controller.watches();
    let keys = cluster.under(&Prefix::everything()).flat_map(|entry| watches.keys_for(cluster, entry));
    for key in keys.chain(watches.initial_keys().iter().cloned()).collect::<BTreeSet<_>>() {
        let plan = controller.plan(cluster, &key, now).within_open_namespaces(cluster);
        let name = controller.name();
        Quiet.requires(plan.writes.is_empty(), format_args!("{name} still plans for {key}: {plan:?}"))?;
    }
    Ok(())
}

/// The cluster would not settle at all.
pub(crate) fn never(log: &ReferenceLog, activities: impl Iterator<Item = (&'static str, Activity)>) -> Checked {
    let busy: Vec<_> = activities.filter(|(_, activity)| *activity != Activity::Idle).collect();
    let last = log.line(log.head()).map(|line| (&line.record.origin.writer, &line.record.key));
    Err(Quiet.broken(format!("the cluster never settles; the last write was {last:?}, and not idle are {busy:?}")))
}

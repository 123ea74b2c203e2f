//! Replacing a DaemonSet's old Pods, on a few nodes at a time.
//!
//! With `maxUnavailable` the old Pod is deleted first, and the empty node then gets a new one like any other. With
//! `maxSurge` the new one is started beside it, and the old one goes when that is available. An old Pod that is not
//! available has nothing to lose, and never waits its turn.

use std::collections::BTreeMap;

use kicksled_model::api::DaemonSet;

use super::{Changes, Daemon, NodeState};
use crate::workloads::counts::{Round, int_or_percent, length};

pub(super) enum Bounds {
    /// Only the user deletes old Pods.
    OnDelete,
    Unavailable(i64),
    Surge(i64),
}

impl Bounds {
    pub(super) fn of(set: &DaemonSet, nodes: i64) -> Self {
        let strategy = &set.spec.update_strategy;
        let bound = |field| int_or_percent(field, nodes, Round::Up);
        match bound(&strategy.rolling_update.max_surge) {
            _ if strategy.r#type != "RollingUpdate" => Self::OnDelete,
            0 => Self::Unavailable(bound(&strategy.rolling_update.max_unavailable).max(1)),
            surge => Self::Surge(surge),
        }
    }

    pub(super) fn is_surging(&self) -> bool {
        matches!(self, Self::Surge(_))
    }

    pub(super) fn roll<'a>(&self, nodes: &'a BTreeMap<String, NodeState<'a>>, changes: &mut Changes<'a>) {
        let (Self::Unavailable(mut allowed) | Self::Surge(mut allowed)) = *self else { return };
        let mut waiting = Vec::new();
        for (node, state) in nodes.iter().filter(|(_, state)| state.should_start) {
            let find =
                |is_updated| state.daemons.iter().find(|it| it.is_updated == is_updated && !it.pod.is_deleting());
            match (find(false), find(true)) {
                (Some(old), None) if old.is_available => waiting.push((node, old)),
                (Some(old), None) => {
                    self.replace(node, old, changes);
                    allowed -= i64::from(!self.is_surging());
                }
                (Some(old), Some(new)) if new.is_available || !old.pod.is_ready => changes.delete.push(old.pod.entry),
                (Some(_), Some(_)) => allowed -= 1,
                (None, new) => allowed -= i64::from(!self.is_surging() && !new.is_some_and(|new| new.is_available)),
            }
        }
        waiting.into_iter().take(length(allowed)).for_each(|(node, old)| self.replace(node, old, changes));
    }

    fn replace<'a>(&self, node: &'a str, old: &Daemon<'a>, changes: &mut Changes<'a>) {
        if self.is_surging() { changes.start_on.push(node) } else { changes.delete.push(old.pod.entry) }
    }
}

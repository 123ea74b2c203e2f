//! A change of `replicas`, which is no step of a rollout and happens even during a pause.
//!
//! In the middle of a rollout it is shared among the ReplicaSets in proportion to their sizes. Giving it all to the new
//! one would risk more on a template that has not yet proved itself.

use std::cmp::Reverse;

use kicksled_model::api::Deployment;

use super::sets::{DESIRED_REPLICAS, MAX_REPLICAS, Set};
use super::{Rollout, strategy};

impl Rollout<'_, '_> {
    /// Whether a ReplicaSet was last sized for another number of replicas.
    pub(super) fn needs_scaling(&self) -> bool {
        let mut sized_for =
            self.all().filter(|it| it.size() > 0).filter_map(|it| it.annotated_number(DESIRED_REPLICAS));
        sized_for.any(|replicas| replicas != strategy::replicas(self.deployment))
    }

    pub(super) fn scale(&mut self) {
        let (deployment, replicas) = (&*self.deployment, strategy::replicas(self.deployment));
        let is_done = |new: &Set| {
            [new.size(), new.available(), new.annotated_number(DESIRED_REPLICAS).unwrap_or(-1)] == [replicas; 3]
        };
        if self.new.as_ref().is_some_and(is_done) {
            return self.old.iter_mut().filter(|set| set.size() > 0).for_each(|set| set.resize(0, deployment));
        }
        let (mut active, mut idle): (Vec<_>, Vec<_>) =
            self.old.iter_mut().chain(&mut self.new).partition(|it| it.size() > 0);
        match &mut active[..] {
            [] => idle.pop().into_iter().for_each(|latest| latest.resize(replicas, deployment)),
            [only] => only.resize(replicas, deployment),
            several if strategy::is_rolling(deployment) => scale_proportionally(deployment, several),
            several => several.iter_mut().for_each(|set| set.resize(set.size(), deployment)),
        }
    }
}

/// The ReplicaSets come oldest first.
fn scale_proportionally(deployment: &Deployment, sets: &mut [&mut Set]) {
    let allowed = if strategy::replicas(deployment) == 0 { 0 } else { strategy::max_replicas(deployment) };
    let total: i64 = sets.iter().map(|set| set.size()).sum();
    let mut left = allowed - total;
    let is_growing = left > 0;
    // Among equals, the newer grows first and the older shrinks first.
    if is_growing {
        sets.reverse();
    }
    sets.sort_by_key(|set| Reverse(set.size()));

    let mut sizes = Vec::new();
    for set in sets.iter() {
        let was_allowed = set.annotated_number(MAX_REPLICAS).filter(|most| *most > 0).unwrap_or(total);
        let fair = (set.size() as f64 * allowed as f64 / was_allowed as f64).round() as i64 - set.size();
        let change = match left {
            0 => 0,
            _ if is_growing => fair.min(left),
            _ => fair.max(left).min(i32::MAX.into()),
        };
        sizes.push(set.size() + change);
        left -= change;
    }
    // What rounding has left over goes to the largest.
    for (set, size) in sets.iter_mut().zip(sizes) {
        set.resize(size + std::mem::take(&mut left), deployment);
    }
}

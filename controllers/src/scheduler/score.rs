//! Which of the nodes that a Pod fits on is the best. Each preference gives a score from 0 to 1, with upstream's weight.

use super::filter::Incoming;
use super::resources::NodeInfo;
use super::state::State;
use super::{affinity, spread};

/// Of nodes with the same score, it is the one with the fewest Pods, and then the first.
pub(super) fn best<'a>(state: &mut State<'a>, pod: &Incoming<'a>, feasible: &[usize]) -> Option<usize> {
    if feasible.len() < 2 {
        return feasible.first().copied();
    }
    let (spread, weights) = (spread::scores(state, pod, feasible), affinity::preferences(state, pod.entry, &pod.terms));
    let each =
        |value: &dyn Fn(&NodeInfo) -> i64| Vec::from_iter(feasible.iter().map(|node| value(&state.nodes[*node])));
    let preferences = [
        (3.0, normalize(each(&|node| -pod.needs.taints_to_avoid(&node.spec)))),
        (2.0, normalize(each(&|node| pod.needs.preference_for(node.entry)))),
        (2.0, normalize(each(&|node| weights.of(node)))),
        (2.0, spread),
        (0.01, each(&|node| percent_left(node, pod)).into_iter().map(|percent| percent as f64).collect()),
    ];
    let ranked = feasible.iter().enumerate().map(|(place, node)| {
        let score: f64 = preferences.iter().map(|(weight, scores)| weight * scores[place]).sum();
        (score, state.nodes[*node].pods, *node)
    });
    ranked.min_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1))).map(|(.., node)| node)
}

/// The lowest value becomes 0, and the highest 1.
fn normalize(values: Vec<i64>) -> Vec<f64> {
    let [lowest, highest] = [values.iter().min(), values.iter().max()].map(|it| it.copied().unwrap_or(0));
    values.iter().map(|value| (value - lowest) as f64 / (highest - lowest).max(1) as f64).collect()
}

/// How much of the node's CPU and memory would be free with the Pod on it.
fn percent_left(node: &NodeInfo, pod: &Incoming) -> i64 {
    let left = ["cpu", "memory"].map(|resource| {
        let own = node.uses(pod.entry.value.pod()).find(|(name, _)| *name == resource).map_or(0, |(_, it)| it);
        let usage = node.usage(resource);
        (usage.allocatable - usage.requested - own).max(0) as f64 / usage.allocatable.max(1) as f64
    });
    ((left[0] + left[1]) * 50.0).round() as i64
}

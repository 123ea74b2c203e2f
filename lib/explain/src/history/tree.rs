//! The tree of a [trace](super::trace): each change or move of the proxy's hangs under the last of its causes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use kicksled_apiserver::Catalog;
use kicksled_proxy::ProxyEvent;
use kicksled_store::Revision;

use super::{Line, Trace, TraceStep};
use crate::{Change, Name};

const MAX_STEPS: usize = 300;

/// The write is the first node, and each of the others comes after its parent.
pub(super) struct Tree<'a> {
    nodes: Vec<TreeNode<'a>>,
    /// Where each change is among the nodes.
    places: BTreeMap<Revision, usize>,
}

struct TreeNode<'a> {
    parent: usize,
    time: SystemTime,
    what: TreeEntry<'a>,
}

pub(super) enum TreeEntry<'a> {
    Change(&'a Change),
    ProxyEvent(&'a ProxyEvent),
}

impl<'a> Tree<'a> {
    pub(super) fn of(root: &'a Change) -> Self {
        let node = TreeNode { parent: 0, time: root.time, what: TreeEntry::Change(root) };
        Self { nodes: vec![node], places: [(root.revision, 0)].into() }
    }

    pub(super) fn last_revision(&self) -> Option<Revision> {
        self.places.keys().next_back().copied()
    }

    pub(super) fn into_trace(self, catalog: &Catalog, origins: Vec<Line>, waiting: Vec<String>) -> Trace {
        let total_micros = self.nodes.iter().map(|node| micros(self.nodes[0].time, node.time)).max().unwrap_or(0);
        let steps = self.steps(catalog);
        Trace { origins, more_steps: self.nodes.len() - steps.len(), steps, total_micros, waiting }
    }

    /// Does nothing unless one of the causes belongs to the tree.
    pub(super) fn add(&mut self, causes: &[Revision], what: TreeEntry<'a>) {
        let Some(&parent) = causes.iter().filter_map(|cause| self.places.get(cause)).max() else { return };
        let time = match what {
            TreeEntry::Change(change) => {
                self.places.insert(change.revision, self.nodes.len());
                change.time
            }
            TreeEntry::ProxyEvent(event) => event.time,
        };
        self.nodes.push(TreeNode { parent, time, what });
    }

    /// Chooses the nodes to show. The paths to the proxy's events come first, since a reader is looking for those.
    fn shown(&self) -> BTreeSet<usize> {
        let is_event = |place: &usize| matches!(self.nodes[*place].what, TreeEntry::ProxyEvent(_));
        let (mut shown, all) = (BTreeSet::from([0]), 0..self.nodes.len());
        for mut place in all.clone().rev().filter(is_event).chain(all) {
            if shown.len() >= MAX_STEPS {
                break;
            }
            while shown.insert(place) {
                place = self.nodes[place].parent;
            }
        }
        shown
    }

    /// The nodes that are shown, depth first, and siblings in the order of time.
    fn steps(&self, catalog: &Catalog) -> Vec<TraceStep> {
        let mut children: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for place in self.shown().into_iter().skip(1) {
            children.entry(self.nodes[place].parent).or_default().push(place);
        }
        let (mut steps, mut waiting) = (Vec::new(), vec![(0, 0)]);
        while let Some((place, depth)) = waiting.pop() {
            let mut own = children.remove(&place).unwrap_or_default();
            own.sort_by_key(|&child| self.nodes[child].time);
            waiting.extend(own.into_iter().rev().map(|child| (child, depth + 1)));

            let TreeNode { parent, time, what } = &self.nodes[place];
            let micros = micros(self.nodes[*parent].time, *time);
            let step = TraceStep { depth, micros, is_later: false, change: None, service: None, moves: Vec::new() };
            steps.push(match what {
                TreeEntry::Change(change) => TraceStep {
                    is_later: depth > 0 && change.origin.causes.is_empty(),
                    change: Some(Line::of(catalog, change, false)),
                    ..step
                },
                TreeEntry::ProxyEvent(event) => {
                    TraceStep { service: Some(Name::of(catalog, &event.service)), moves: event.moves.clone(), ..step }
                }
            });
        }
        steps
    }
}

/// Zero if the clock was set back.
fn micros(from: SystemTime, to: SystemTime) -> u64 {
    to.duration_since(from).map_or(0, |time| time.as_micros().try_into().unwrap_or(u64::MAX))
}

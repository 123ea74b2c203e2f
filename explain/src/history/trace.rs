//! What a write caused.
//!
//! Each change names the changes that its writer was reacting to, and so does each move of the proxy's sockets. So
//! one pass over the later log finds all that followed. Something with several causes is shown once, under the last of
//! them, since that is the one that it had to wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use kicksled_apiserver::{ApiError, Catalog};
use kicksled_model::views::{Pod, View};
use kicksled_proxy::Deed;
use kicksled_store::{Key, Revision};
use serde::{Deserialize, Serialize};

use super::Line;
use crate::{Change, Explainer, Name, Snapshot, name};

const MOST_STEPS: usize = 300;
const MOST_ORIGINS: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    /// The chain of causes that led to the write, oldest first.
    pub origins: Vec<Line>,
    /// The write and what followed, each after its cause.
    pub steps: Vec<TraceStep>,
    /// How many more there were.
    pub more_steps: usize,
    /// From the write to the last thing that it caused.
    pub total_micros: u64,
    /// The subscribers that have yet to act on some of it, being paused, failing or busy.
    pub waiting: Vec<String>,
}

/// A change, or else a move of the proxy's.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceStep {
    pub depth: usize,
    /// Since its cause.
    pub micros: u64,
    /// Whether a timer or a process set it off, and it only continues its object's last change.
    pub is_later: bool,
    pub change: Option<Line>,
    pub service: Option<Name>,
    pub moves: Vec<String>,
}

impl Explainer {
    /// `subject` is a revision, or an object as kubectl names it.
    pub(crate) fn trace(&self, subject: &str, namespace: &str) -> Result<Trace, ApiError> {
        let (cluster, catalog) = (self.api.store.snapshot(), &self.api.catalog());
        let subscribers = BTreeSet::from_iter(self.api.store.standings().into_iter().map(|standing| standing.name));
        let is_controllers = |change: &Change| subscribers.contains(&*change.origin.writer);
        let root = match subject.trim_start_matches('#').parse() {
            Ok(number) => at(&cluster, Revision(number))?,
            Err(_) => {
                let (kind, name) = name::parse(catalog, subject)?;
                let lacks_name = || ApiError::bad_request(format!("give a revision, or a name as in {subject}/NAME"));
                let key = kind.key(namespace, name.ok_or_else(lacks_name)?);
                last_write(&cluster, &key, is_controllers).ok_or_else(|| {
                    let why =
                        if cluster.get(&key).is_some() { "is older than the history" } else { "is not in the log" };
                    ApiError::new(404, "NotFound", format!("{} {why}", Name::of(catalog, &key)))
                })?
            }
        };

        let (mut tree, deeds) = (Tree::of(root), self.bulletin.deeds());
        for change in cluster.changes_after(root.revision)?.filter(|change| is_controllers(change)) {
            tree.add(&causes_of(change), change.time, Some(change.revision), Happening::Change(change));
        }
        deeds.iter().for_each(|deed| tree.add(&deed.causes, deed.time, None, Happening::Deed(deed)));

        // Of several causes, the object's owner explains it best.
        let origin_of = |change: &&Change| {
            let causes = if is_controllers(change) { causes_of(change) } else { Vec::new() };
            let owns = |cause: &Change| {
                cause.versions().any(|it| {
                    change.versions().flat_map(|own| own.value.owners()).any(|owner| owner.uid == it.value.uid())
                })
            };
            causes.iter().filter_map(|&cause| cluster.change(cause)).max_by_key(|it| owns(it)).map(|it| &**it)
        };
        let origins = std::iter::successors(origin_of(&root), origin_of).take(MOST_ORIGINS);
        let mut origins = Vec::from_iter(origins.map(|change| Line::of(catalog, change, false)));
        origins.reverse();

        let last = tree.places.last_key_value().map_or(root.revision, |(revision, _)| *revision);
        let behind = self
            .subscribers()
            .into_iter()
            .filter(|it| it.state == "failing" || (it.state != "idle" && it.position < last.0));
        let steps = tree.steps(catalog);
        Ok(Trace {
            origins,
            more_steps: tree.nodes.len() - steps.len(),
            total_micros: tree.nodes.iter().map(|node| micros(root.time, node.time)).max().unwrap_or(0),
            waiting: behind.map(|subscriber| subscriber.name).collect(),
            steps,
        })
    }
}

/// What a controller's change follows from: its recorded causes, or else its object's last change. So too for a Pod
/// whose last change is among them, since one plan may bind a hundred Pods, and each because it was created.
fn causes_of(change: &Change) -> Vec<Revision> {
    let causes = &change.origin.causes;
    let is_pod = change.key.collection() == Pod::COLLECTION;
    let own = change.before.as_ref().map(|old| old.revision);
    let own = own.filter(|own| causes.first().is_none_or(|first| is_pod && first <= own));
    own.map_or_else(|| causes.clone(), |own| vec![own])
}

/// The change that made a revision.
pub(crate) fn at(cluster: &Snapshot, revision: Revision) -> Result<&Change, ApiError> {
    cluster.change(revision).map(|change| &**change).ok_or_else(|| {
        let (first, last) = (cluster.compacted().0 + 1, cluster.revision());
        ApiError::new(404, "NotFound", format!("revision {revision} is not in the log, which has {first} to {last}"))
    })
}

/// An object's last change by a client or, for one that only controllers write, its creation or its oldest change.
fn last_write<'a>(cluster: &'a Snapshot, key: &Key, is_controllers: impl Fn(&Change) -> bool) -> Option<&'a Change> {
    let own = || cluster.history().map(|change| &**change).filter(|change| change.key == *key);
    own().rev().find(|change| !is_controllers(change) || change.before.is_none()).or_else(|| own().next())
}

/// The write is the first node, and each of the others comes after its parent.
struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    /// Where each change is among the nodes.
    places: BTreeMap<Revision, usize>,
}

struct Node<'a> {
    parent: usize,
    time: SystemTime,
    what: Happening<'a>,
}

enum Happening<'a> {
    Change(&'a Change),
    Deed(&'a Deed),
}

impl<'a> Tree<'a> {
    fn of(root: &'a Change) -> Self {
        let node = Node { parent: 0, time: root.time, what: Happening::Change(root) };
        Self { nodes: vec![node], places: [(root.revision, 0)].into() }
    }

    /// Does nothing unless one of the causes belongs to the tree.
    fn add(&mut self, causes: &[Revision], time: SystemTime, own: Option<Revision>, what: Happening<'a>) {
        let Some(&parent) = causes.iter().filter_map(|cause| self.places.get(cause)).max() else { return };
        self.places.extend(own.map(|revision| (revision, self.nodes.len())));
        self.nodes.push(Node { parent, time, what });
    }

    /// The nodes that there is room for. The ways to the proxy's moves go first, since that is where a reader is headed.
    fn shown(&self) -> BTreeSet<usize> {
        let is_deed = |place: &usize| matches!(self.nodes[*place].what, Happening::Deed(_));
        let (mut shown, all) = (BTreeSet::from([0]), 0..self.nodes.len());
        for mut place in all.clone().rev().filter(is_deed).chain(all) {
            if shown.len() >= MOST_STEPS {
                break;
            }
            while shown.insert(place) {
                place = self.nodes[place].parent;
            }
        }
        shown
    }

    fn steps(&self, catalog: &Catalog) -> Vec<TraceStep> {
        let mut children: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        self.shown()
            .into_iter()
            .skip(1)
            .for_each(|place| children.entry(self.nodes[place].parent).or_default().push(place));
        let (mut steps, mut waiting) = (Vec::new(), vec![(0, 0)]);
        while let Some((place, depth)) = waiting.pop() {
            let mut own = children.remove(&place).unwrap_or_default();
            own.sort_by_key(|&child| self.nodes[child].time);
            waiting.extend(own.into_iter().rev().map(|child| (child, depth + 1)));

            let Node { parent, time, what } = &self.nodes[place];
            let micros = micros(self.nodes[*parent].time, *time);
            let step = TraceStep { depth, micros, is_later: false, change: None, service: None, moves: Vec::new() };
            steps.push(match what {
                Happening::Change(change) => TraceStep {
                    is_later: depth > 0 && change.origin.causes.is_empty(),
                    change: Some(Line::of(catalog, change, false)),
                    ..step
                },
                Happening::Deed(deed) => {
                    TraceStep { service: Some(Name::of(catalog, &deed.service)), moves: deed.moves.clone(), ..step }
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

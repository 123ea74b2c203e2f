//! What a write caused.
//!
//! Each change names the changes that its writer was reacting to, and so does each move of the proxy's sockets. So
//! one pass over the later log finds all that followed. Something with several causes is shown once, under the last of
//! them, since that is the one that it had to wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use kicksled_apiserver::ApiError;
use kicksled_store::{Key, Revision};
use serde::{Deserialize, Serialize};

use super::Line;
use crate::{Change, Explainer, Name, Snapshot, name};

const MOST_STEPS: usize = 1000;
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
        let (cluster, catalog) = (self.api.store.snapshot(), self.api.registry.catalog());
        let subscribers = BTreeSet::from_iter(self.api.store.standings().into_iter().map(|standing| standing.name));
        let is_controllers = |change: &Change| subscribers.contains(&*change.origin.writer);
        let root = match subject.parse() {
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

        let mut tree = Tree::of(root);
        let step =
            || TraceStep { depth: 0, micros: 0, is_later: false, change: None, service: None, moves: Vec::new() };
        for change in cluster.changes_after(root.revision)? {
            let is_later = change.origin.causes.is_empty() && is_controllers(change);
            let last_change = Vec::from_iter(change.before.iter().map(|old| old.revision));
            let causes = if is_later { &last_change } else { &change.origin.causes };
            tree.add(causes, change.time, Some(change.revision), || TraceStep {
                is_later,
                change: Some(Line::of(catalog, change, false)),
                ..step()
            });
        }
        for deed in self.bulletin.deeds() {
            let service = || Some(Name::of(catalog, &deed.service));
            tree.add(&deed.causes, deed.time, None, || TraceStep { service: service(), moves: deed.moves, ..step() });
        }

        let cause_of = |change: &&Change| cluster.change(*change.origin.causes.iter().max()?).map(|cause| &**cause);
        let origins = std::iter::successors(cause_of(&root), cause_of).take(MOST_ORIGINS);
        let mut origins = Vec::from_iter(origins.map(|change| Line::of(catalog, change, false)));
        origins.reverse();
        Ok(Trace {
            origins,
            more_steps: tree.omitted,
            total_micros: micros(root.time, tree.end),
            steps: tree.flatten(root.revision, TraceStep { change: Some(Line::of(catalog, root, false)), ..step() }),
        })
    }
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

struct Tree {
    /// Each change that belongs to it, whether or not it is shown.
    times: BTreeMap<Revision, SystemTime>,
    children: BTreeMap<Revision, Vec<(SystemTime, TraceStep)>>,
    shown: usize,
    omitted: usize,
    end: SystemTime,
}

impl Tree {
    fn of(root: &Change) -> Self {
        let times = [(root.revision, root.time)].into();
        Self { times, children: BTreeMap::new(), shown: 1, omitted: 0, end: root.time }
    }

    /// Does nothing unless one of the causes belongs to the tree.
    fn add(&mut self, causes: &[Revision], time: SystemTime, own: Option<Revision>, step: impl FnOnce() -> TraceStep) {
        let Some((&parent, &since)) = causes.iter().filter_map(|cause| self.times.get_key_value(cause)).max() else {
            return;
        };
        self.times.extend(own.map(|revision| (revision, time)));
        self.end = self.end.max(time);
        // The proxy's moves come last, and are what the reader is waiting for, so only changes use up the room.
        let is_parent_shown = self.shown < MOST_STEPS || self.children.contains_key(&parent);
        if is_parent_shown && (own.is_none() || self.shown < MOST_STEPS) {
            self.shown += usize::from(own.is_some());
            self.children.extend(own.map(|revision| (revision, Vec::new())));
            self.children.entry(parent).or_default().push((time, TraceStep { micros: micros(since, time), ..step() }));
        } else {
            self.omitted += 1;
        }
    }

    fn flatten(mut self, root: Revision, first: TraceStep) -> Vec<TraceStep> {
        let (mut steps, mut waiting) = (Vec::new(), vec![(Some(root), first)]);
        while let Some((revision, step)) = waiting.pop() {
            let mut children = revision.and_then(|revision| self.children.remove(&revision)).unwrap_or_default();
            children.sort_by_key(|(time, _)| *time);
            waiting.extend(children.into_iter().rev().map(|(_, child)| {
                let revision = child.change.as_ref().map(|line| Revision(line.revision));
                (revision, TraceStep { depth: step.depth + 1, ..child })
            }));
            steps.push(step);
        }
        steps
    }
}

/// Zero if the clock was set back.
fn micros(from: SystemTime, to: SystemTime) -> u64 {
    to.duration_since(from).map_or(0, |time| time.as_micros().try_into().unwrap_or(u64::MAX))
}

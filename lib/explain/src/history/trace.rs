//! What a write caused.
//!
//! Each change names the changes that its writer was reacting to, and so does each move of the proxy's sockets. So
//! one pass over the later log finds all that followed. Something with several causes is shown once, under the last of
//! them, since that is the one that it had to wait for.

use std::collections::BTreeSet;

use kicksled_apiserver::{ApiError, StatusReason};
use kicksled_model::api::Pod;
use kicksled_store::{Key, Revision};
use serde::{Deserialize, Serialize};

use super::tree::{Tree, TreeEntry};
use super::{Line, change_at};
use crate::stepping::SubscriberState;
use crate::{Change, Explainer, Name, Snapshot, name};

const MAX_ORIGINS: usize = 20;

/// One write, with what led to it and what came of it.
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

/// A step is either a change in the log or an event of the proxy's.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceStep {
    pub depth: usize,
    /// The time since its cause.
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
        let subscribers = BTreeSet::from_iter(self.api.store.subscriber_statuses().into_iter().map(|it| it.name));
        let is_controllers = |change: &Change| subscribers.contains(&*change.origin.writer);
        let root = match subject.trim_start_matches('#').parse() {
            Ok(number) => change_at(&cluster, Revision(number))?,
            Err(_) => {
                let (kind, name) = name::parse(catalog, subject)?;
                let lacks_name = || ApiError::bad_request(format!("give a revision, or a name as in {subject}/NAME"));
                let key = kind.key(namespace, name.ok_or_else(lacks_name)?);
                last_write(&cluster, &key, is_controllers).ok_or_else(|| {
                    let exists = cluster.get(&key).is_some();
                    let why = if exists { "is older than the history" } else { "is not in the log" };
                    ApiError::new(StatusReason::NotFound, format!("{} {why}", Name::of(catalog, &key)))
                })?
            }
        };

        let (mut tree, events) = (Tree::of(root), self.proxy_status.events());
        for change in cluster.changes_after(root.revision)?.filter(|change| is_controllers(change)) {
            tree.add(&causes_of(change), TreeEntry::Change(change));
        }
        events.iter().for_each(|event| tree.add(&event.causes, TreeEntry::ProxyEvent(event)));

        let origin_of = |change: &&Change| if is_controllers(change) { main_cause(&cluster, change) } else { None };
        let origins = std::iter::successors(origin_of(&root), origin_of).take(MAX_ORIGINS);
        let mut origins = Vec::from_iter(origins.map(|change| Line::of(catalog, change, false)));
        origins.reverse();

        let last = tree.last_revision().unwrap_or(root.revision);
        let mut behind = self.subscribers();
        behind.retain(|it| match it.state {
            SubscriberState::Idle => false,
            SubscriberState::Busy | SubscriberState::Waiting => it.position < last.0,
            SubscriberState::Failing => true,
        });
        Ok(tree.into_trace(catalog, origins, behind.into_iter().map(|subscriber| subscriber.name).collect()))
    }
}

/// Of several causes, a change to the object's owner explains it best.
fn main_cause<'a>(cluster: &'a Snapshot, change: &Change) -> Option<&'a Change> {
    let owners = || change.versions().flat_map(|version| version.value.owners());
    let is_to_an_owner = |cause: &Change| cause.versions().any(|it| owners().any(|owner| owner.uid == it.value.uid()));
    let causes = causes_of(change).into_iter().filter_map(|cause| cluster.change(cause));
    causes.map(|cause| &**cause).max_by_key(|cause| is_to_an_owner(cause))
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

/// An object's last change by a client or, for one that only controllers write, its creation or its oldest change.
fn last_write<'a>(cluster: &'a Snapshot, key: &Key, is_controllers: impl Fn(&Change) -> bool) -> Option<&'a Change> {
    let own = || cluster.history().map(|change| &**change).filter(|change| change.key == *key);
    own().rev().find(|change| !is_controllers(change) || change.before.is_none()).or_else(|| own().next())
}

//! The settle barrier: knowing, without sleeping, that everything has reacted.
//!
//! Each subscriber reports how far it has read, whether it has work left, and the last revision that it wrote. To
//! settle, note the head, and wait until all are idle at or past it. If one of them wrote past it, that write may
//! concern another, so the wait starts again. Other people's writes never cause another round, so a client that renews a
//! lease for ever keeps nobody waiting.
//!
//! A subscriber is woken only for the collections that it watches. If it has read the last change to those, it counts as
//! having read everything.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};

use crate::{Bookmark, Key, PauseGate, Permit, PlannedStep, Revision, Snapshot};

/// What a subscriber is doing. A timer that has not fired is no work.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    Idle,
    #[default]
    Busy,
    /// Has work that keeps failing, for this reason.
    Failing(String),
    /// Has work that its [`PauseGate`] holds back. One that is paused with nothing to do is idle.
    Paused,
}

/// Where a subscriber is in the log.
pub struct SubscriberStatus<V> {
    pub name: &'static str,
    pub activity: Activity,
    pub read: Revision,
    pub pause_gate: PauseGate<V>,
}

/// What one subscriber has reported.
#[derive(Default)]
pub(crate) struct Progress {
    activity: Activity,
    read: Revision,
    wrote: Revision,
    hints: BTreeSet<Key>,
    /// The collections that it watches, or `None` for all.
    watched: Option<Vec<&'static str>>,
    /// The last change that it watches.
    last_watched: Revision,
    /// The first change that it watches since it last took a snapshot.
    first_unseen: Option<Revision>,
    on_change: Arc<Notify>,
}

impl Progress {
    /// How far it has read, counting the later changes up to `head` if it watches none of them.
    fn position(&self, head: Revision) -> Revision {
        if self.read >= self.last_watched { self.read.max(head) } else { self.read }
    }

    pub(crate) fn is_done_with(&self, head: Revision) -> bool {
        self.activity == Activity::Idle && self.is_at_rest_with(head)
    }

    /// Whether it has done all that it can.
    pub(crate) fn is_at_rest_with(&self, head: Revision) -> bool {
        self.activity != Activity::Busy && self.position(head) >= head && self.hints.is_empty()
    }
}

/// Every subscriber's progress, by name. It changes whenever one of them reports.
#[derive(Clone, Default)]
pub(crate) struct ProgressTracker(pub watch::Sender<BTreeMap<&'static str, Progress>>);

/// Names who kept the store from settling in time.
#[derive(Debug, thiserror::Error)]
#[error("not settled after {timeout:?}: {}", reasons.join("; "))]
pub struct Unsettled {
    timeout: Duration,
    reasons: Vec<String>,
}

impl ProgressTracker {
    pub(crate) fn join<V: Clone>(&self, name: &'static str, head: watch::Receiver<Snapshot<V>>) -> Subscriber<V> {
        let (mut joined, wake, on_change) = <(Revision, Arc<Notify>, Arc<Notify>)>::default();
        self.update(name, |progress| {
            joined = head.borrow().revision();
            *progress = Progress { last_watched: joined, on_change: on_change.clone(), ..Progress::default() };
        });
        Subscriber {
            head,
            joined,
            on_change,
            seen: joined,
            bookmark: Bookmark::until(joined, None, joined),
            pause_gate: PauseGate::new(wake.clone()),
            hints: Hints { name, tracker: self.clone(), wake },
        }
    }

    /// Calls `publish`, and wakes those who watch any of the changes. Nobody can see the one without the other.
    pub(crate) fn announce<'a>(&self, changes: impl Iterator<Item = (&'a Key, Revision)>, publish: impl FnOnce()) {
        let mut spans = BTreeMap::new();
        for (key, revision) in changes {
            spans.entry(key.collection()).or_insert((revision, revision)).1 = revision;
        }
        // This cannot make anything settled, so those who wait for that are not woken.
        self.0.send_if_modified(|all| {
            publish();
            for progress in all.values_mut() {
                for (collection, &(first, last)) in &spans {
                    if progress.watched.as_ref().is_none_or(|watched| watched.contains(collection)) {
                        progress.last_watched = progress.last_watched.max(last);
                        progress.first_unseen = Some(progress.first_unseen.map_or(first, |older| older.min(first)));
                        progress.on_change.notify_one();
                    }
                }
            }
            false
        });
    }

    pub(crate) fn status<V>(&self, name: &'static str, pause_gate: PauseGate<V>, at: Revision) -> SubscriberStatus<V> {
        let progress = &self.0.borrow()[name];
        SubscriberStatus { name, activity: progress.activity.clone(), read: progress.position(at), pause_gate }
    }

    pub(crate) async fn settled(
        &self,
        head: impl Fn() -> Revision,
        timeout: Duration,
        is_done: fn(&Progress, Revision) -> bool,
    ) -> Result<Revision, Unsettled> {
        let mut updates = self.0.subscribe();
        let mut target = head();
        let rounds = async {
            loop {
                let done = updates.wait_for(|all| all.values().all(|progress| is_done(progress, target))).await;
                if done.is_ok_and(|all| all.values().all(|progress| progress.wrote <= target)) {
                    return target;
                }
                target = head();
            }
        };
        let settled = tokio::time::timeout(timeout, rounds).await;
        settled.map_err(|_| Unsettled { timeout, reasons: self.reasons(target) })
    }

    fn reasons(&self, target: Revision) -> Vec<String> {
        let all = self.0.borrow();
        let late = all.iter().filter(|(_, progress)| !progress.is_done_with(target) || progress.wrote > target);
        late.map(|(name, progress)| match &progress.activity {
            Activity::Failing(why) => format!("{name} is failing: {why}"),
            Activity::Paused => format!("{name} is paused, with work waiting"),
            _ => format!("{name} is still at work, having read to revision {} of {target}", progress.read),
        })
        .collect()
    }

    fn update(&self, name: &'static str, change: impl FnOnce(&mut Progress)) {
        self.0.send_modify(|all| change(all.entry(name).or_default()));
    }
}

/// Follows the log, and is waited for by the settle barrier.
pub struct Subscriber<V> {
    head: watch::Receiver<Snapshot<V>>,
    joined: Revision,
    on_change: Arc<Notify>,
    /// The revision of its last snapshot.
    seen: Revision,
    bookmark: Bookmark,
    pub(crate) pause_gate: PauseGate<V>,
    hints: Hints,
}

impl<V: Clone> Subscriber<V> {
    /// The newest revision when it subscribed.
    pub fn joined(&self) -> Revision {
        self.joined
    }

    /// To be asked before each look, with nothing under way. If so, it must [offer](Self::offer) what it would do.
    pub fn is_paused(&self) -> bool {
        self.pause_gate.acknowledge(|| self.update(|progress| progress.activity = Activity::Busy))
    }

    /// Whether its last offer still stands, and no step has been asked for.
    pub fn is_offer_waiting(&self) -> bool {
        self.pause_gate.is_offer_waiting()
    }

    /// Shows what it would do next, if anything. With a permit it does that, and is busy until its next report.
    pub fn offer(&self, planned_step: Option<PlannedStep<V>>) -> Option<Permit<V>> {
        self.pause_gate.offer(planned_step).inspect(|_| self.update(|progress| progress.activity = Activity::Busy))
    }

    /// From now on, only changes to these collections wake it.
    pub fn watch_only(&self, collections: &[&'static str]) {
        self.update(|progress| progress.watched = Some(collections.to_vec()));
    }

    /// From now on, every change wakes it.
    pub fn watch_all(&self) {
        self.update(|progress| progress.watched = None);
    }

    /// The newest state. Only a later change wakes [`Self::changed`].
    pub fn snapshot(&mut self) -> Snapshot<V> {
        let mut first_unseen = None;
        let mut snapshot = self.head.borrow().clone();
        self.hints.tracker.0.send_if_modified(|all| {
            // Only while this lock is held do the head and the progress agree.
            snapshot = self.head.borrow().clone();
            first_unseen = all.get_mut(self.hints.name).and_then(|progress| progress.first_unseen.take());
            false
        });
        let start = std::mem::replace(&mut self.seen, snapshot.revision());
        self.bookmark = Bookmark::until(start, first_unseen, self.seen);
        snapshot
    }

    /// The unwatched changes that followed its last snapshot but one. It need not read them, and so need not start over
    /// if they have been compacted.
    pub fn bookmark(&self) -> Bookmark {
        self.bookmark
    }

    /// Returns once there is a watched change that its last snapshot lacks, a hint, or a pause, step or resumption.
    pub async fn changed(&mut self) {
        let has_unseen =
            || self.hints.tracker.0.borrow().get(self.hints.name).is_some_and(|it| it.first_unseen.is_some());
        while !has_unseen() {
            tokio::select! {
                () = self.on_change.notified() => {}
                () = self.hints.wake.notified() => return,
            }
        }
    }

    /// Tells the barrier what remains of all that happened through `read`.
    pub fn report(&self, read: Revision, activity: Activity) {
        self.update(|progress| (progress.read, progress.activity) = (read, activity));
    }

    /// Tells the barrier of a write of this subscriber's, which others may have to act on.
    pub fn wrote(&self, revision: Revision) {
        self.update(|progress| progress.wrote = revision.max(progress.wrote));
    }

    /// A handle by which others can give it work.
    pub fn hints(&self) -> Hints {
        self.hints.clone()
    }

    /// The keys hinted at so far. The subscriber counts as busy with them until its next report.
    pub fn take_hints(&self) -> BTreeSet<Key> {
        let mut taken = BTreeSet::new();
        self.update(|progress| {
            taken = std::mem::take(&mut progress.hints);
            if !taken.is_empty() {
                progress.activity = Activity::Busy;
            }
        });
        taken
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        self.hints.tracker.update(self.hints.name, change);
    }
}

/// A subscriber that dies must not look as if it were merely slow.
impl<V> Drop for Subscriber<V> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Hints { name, tracker, .. } = &self.hints;
            tracing::error!("{name} has crashed, and does nothing more until a restart");
            tracker.update(name, |progress| progress.activity = Activity::Failing("it has crashed".to_owned()));
        }
    }
}

/// Gives a subscriber work that the log does not show, in a way that the barrier sees at once. The default
/// reaches nobody.
#[derive(Clone, Default)]
pub struct Hints {
    name: &'static str,
    tracker: ProgressTracker,
    wake: Arc<Notify>,
}

impl Hints {
    /// Wakes the subscriber, which is not settled until it has taken the key.
    pub fn look_at(&self, key: Key) {
        self.tracker.update(self.name, |progress| _ = progress.hints.insert(key));
        self.wake.notify_one();
    }
}

//! Wakes a watcher for the changes that may concern it, and for no others. So a write costs the same however many are
//! watching other kinds, namespaces or names.
//!
//! A watcher that sleeps through other people's changes must not have to read them later, nor get an error because they
//! have left the history. So a signal also says how far nothing has concerned it, and its cursor skips to there.
//!
//! To wake a watcher costs a system call and a packet, far more than one more event in that packet. So where many watchers have
//! the same interest and changes keep coming, each is woken only as often as all of them can be served. The first change
//! after a quiet time is never delayed.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::store::lock;
use crate::{Key, Prefix, Revision, Snapshot};

/// After a wake-up, a watcher waits this long for each member of its group. So all the waking takes about a quarter of a core.
const DELAY_PER_WATCHER: Duration = Duration::from_micros(100);

/// A group whose delay would be shorter than this costs little, and is woken at once.
const MIN_DELAY: Duration = Duration::from_millis(3);
const MAX_DELAY: Duration = Duration::from_millis(100);

/// What a watcher wants to be woken for.
#[derive(Clone, Debug)]
pub enum Interest {
    /// A collection, or a scope within one.
    Under(Prefix),
    Only(Key),
}

/// Nothing that concerns a watcher has happened after the first revision, up to and including the second.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark(Revision, Revision);

impl Bookmark {
    pub(crate) fn until(start: Revision, first_of_interest: Option<Revision>, head: Revision) -> Self {
        Self(start, first_of_interest.map_or(head, |first| Revision(first.0 - 1)))
    }

    /// Where a reader may go on from, who has read as far as `position`.
    pub fn advance(self, position: Revision) -> Revision {
        if self.0 <= position { position.max(self.1) } else { position }
    }
}

/// All of a store's signals, and the snapshot that they have been told of.
pub(crate) struct Signals<V> {
    head: Snapshot<V>,
    /// By the text of their interest.
    groups: HashMap<Key, WatcherGroup>,
    count: u64,
}

/// The watchers that have one interest.
#[derive(Default)]
struct WatcherGroup {
    /// By their numbers.
    watchers: BTreeMap<u64, Watcher>,
    /// Whether any of them has no unread change.
    is_any_asleep: bool,
}

struct Watcher {
    wake: Arc<Notify>,
    /// Its first change since it last looked.
    unread: Option<Revision>,
}

impl<V: Clone> Signals<V> {
    pub(crate) fn new(head: Snapshot<V>) -> Self {
        Self { head, groups: HashMap::new(), count: 0 }
    }

    /// `changes` are all that lead to `head`, in order.
    pub(crate) fn announce<'a>(&mut self, head: Snapshot<V>, changes: impl Iterator<Item = (&'a Key, Revision)>) {
        self.head = head;
        for (key, revision) in changes {
            for text in key.prefixes_and_whole() {
                let Some(group) = self.groups.get_mut(text).filter(|group| group.is_any_asleep) else { continue };
                group.is_any_asleep = false;
                for watcher in group.watchers.values_mut().filter(|watcher| watcher.unread.is_none()) {
                    watcher.unread = Some(revision);
                    watcher.wake.notify_one();
                }
            }
        }
    }
}

/// One watcher's wake-up signal, from [`Store::signal`](crate::Store::signal).
pub struct Signal<V> {
    signals: Arc<Mutex<Signals<V>>>,
    interest: Key,
    number: u64,
    wake: Arc<Notify>,
    looked: Revision,
    delayed_until: Option<Instant>,
}

impl<V: Clone> Signal<V> {
    pub(crate) fn new(signals: Arc<Mutex<Signals<V>>>, interest: Interest) -> Self {
        let interest = match interest {
            Interest::Under(prefix) => prefix.start().clone(),
            Interest::Only(key) => key,
        };
        let (mut all, wake) = (lock(&signals), Arc::<Notify>::default());
        all.count += 1;
        let (number, looked) = (all.count, all.head.revision());
        let group = all.groups.entry(interest.clone()).or_default();
        group.watchers.insert(number, Watcher { wake: wake.clone(), unread: None });
        group.is_any_asleep = true;
        drop(all);
        Self { signals, interest, number, wake, looked, delayed_until: None }
    }

    /// The newest snapshot, and a bookmark for the unrelated changes since the last look.
    pub fn look(&mut self) -> (Snapshot<V>, Bookmark) {
        let mut all = lock(&self.signals);
        let (unread, size) = all.groups.get_mut(&self.interest).map_or((None, 0), |group| {
            group.is_any_asleep = true;
            (group.watchers.get_mut(&self.number).and_then(|own| own.unread.take()), group.watchers.len())
        });
        let head = all.head.clone();
        drop(all);

        if unread.is_some() {
            let delay = DELAY_PER_WATCHER.saturating_mul(size.try_into().unwrap_or(u32::MAX)).min(MAX_DELAY);
            self.delayed_until = (delay >= MIN_DELAY).then(|| Instant::now() + delay);
        }
        let began = std::mem::replace(&mut self.looked, head.revision());
        (head, Bookmark::until(began, unread, self.looked))
    }

    /// Returns for the first change of interest after each [look](Self::look), and perhaps once too often. If this is
    /// given up, look before waiting again.
    pub async fn changed(&self) {
        self.wake.notified().await;
        if let Some(end) = self.delayed_until.filter(|end| *end > Instant::now()) {
            sleep_until(end).await;
        }
    }
}

impl<V> Drop for Signal<V> {
    fn drop(&mut self) {
        let groups = &mut lock(&self.signals).groups;
        let own = groups.get_mut(&self.interest).map(|group| &mut group.watchers);
        if own.is_some_and(|own| own.remove(&self.number).is_some() && own.is_empty()) {
            groups.remove(&self.interest);
        }
    }
}

//! How the store's log and a Pod's containers tell the Pod's worker of news.

use std::collections::{BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Mutex;

use kicksled_controllers::pod_lifecycle::Event;
use kicksled_store::{Key, lock};
use tokio::sync::Notify;

/// What has happened since a worker last looked.
#[derive(Default)]
pub(crate) struct Inbox {
    changed: Mutex<BTreeSet<Key>>,
    events: Mutex<VecDeque<(usize, Event)>>,
    wake: Notify,
}

impl Inbox {
    /// The Pod has changed, or an object that it reads has.
    pub(crate) fn changed(&self, key: &Key) {
        lock(&self.changed).insert(key.clone());
        self.wake.notify_one();
    }

    pub(crate) fn report(&self, index: usize, event: Event) {
        self.report_later(index, event);
        self.wake.notify_one();
    }

    /// For what can wait until the next event, so that it causes no write of its own while a container starts.
    pub(crate) fn report_later(&self, index: usize, event: Event) {
        lock(&self.events).push_back((index, event));
    }

    pub(crate) fn take_changed(&self) -> BTreeSet<Key> {
        take(&mut *lock(&self.changed))
    }

    /// Completes once there is news, even if it came before the call.
    pub(crate) async fn notified(&self) {
        self.wake.notified().await;
    }

    pub(crate) fn next_event(&self) -> Option<(usize, Event)> {
        lock(&self.events).pop_front()
    }
}

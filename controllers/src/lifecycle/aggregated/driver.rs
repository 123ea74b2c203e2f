//! The task that does the I/O. Until an APIService has a Service, only a change to an APIService wakes it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, FuturesUnordered};
use kicksled_apiserver::registry::NAMESPACES;
use kicksled_apiserver::{AGGREGATOR, API_SERVICES, Api, ApiError, Check, Extension, Extensions, Occasion};
use kicksled_model::Object;
use kicksled_model::api::Pod;
use kicksled_store::{Activity, Change, Hints, Key, Prefix, Revision, Subscriber, lock};
use tokio::time::{Instant, sleep, sleep_until};

use super::garbage::{self, Listings};
use super::{AggregatedObjects, namespaces};
use crate::lifecycle::OwnerStatus;
use crate::lifecycle::namespace::has_pods;
use crate::{Entry, Snapshot};

/// After a pass that left work undone, or a watch that ended.
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// From a change in a server to the pass that it causes, so that one pass covers many changes.
const BATCH_DELAY: Duration = Duration::from_millis(100);

/// Each has a connection to a server while it is emptied.
const MAX_NAMESPACES_AT_ONCE: usize = 32;

/// Checks the extension API servers, and does their part of namespace deletion and garbage collection.
pub struct Aggregator {
    pub api: Api,
    pub extensions: Arc<Extensions>,
    pub posted: AggregatedObjects,
    /// The way to wake each of the two controllers, unless it is switched off.
    pub namespace_controller: Option<Hints>,
    pub garbage_collector: Option<Hints>,
}

/// What the last whole pass has left.
#[derive(Default)]
struct LastPass {
    checks: Vec<Arc<Check>>,
    listings: Listings,
    watches: FuturesUnordered<BoxFuture<'static, ()>>,
    /// When to make another, even if nothing changes.
    next: Option<Instant>,
}

impl LastPass {
    /// Those of the kinds that it has listed.
    fn api_versions(&self) -> BTreeSet<String> {
        self.listings.values().map(|listing| listing.kind.api_version.clone()).collect()
    }

    fn has_used(&self, checks: &[Arc<Check>]) -> bool {
        self.checks.iter().map(Arc::as_ptr).eq(checks.iter().map(Arc::as_ptr))
    }
}

impl Aggregator {
    /// Runs until the future is dropped. The subscriber's name must be [`AGGREGATOR`].
    pub async fn run(self, mut subscriber: Subscriber<Object>) -> Infallible {
        let on_change = Occasion { is_timer: false, started: subscriber.joined() };
        loop {
            subscriber.watch_only(&[API_SERVICES]);
            let cluster = subscriber.snapshot();
            if Extension::all(&cluster).next().is_some() {
                // A new subscriber watches everything.
                subscriber = self.api.store.subscribe(AGGREGATOR);
                drop(cluster);
                Box::pin(self.run_while_needed(&mut subscriber, on_change)).await;
                continue;
            }
            let activity = activity_after(&subscriber, Box::pin(self.api.check_extensions(&cluster, on_change)).await);
            subscriber.report(cluster.revision(), activity);
            drop(cluster);
            subscriber.changed().await;
        }
    }

    async fn run_while_needed(&self, subscriber: &mut Subscriber<Object>, on_change: Occasion) {
        let (mut last, mut read, mut activity) = (LastPass::default(), None, Activity::Idle);
        loop {
            // The settle barrier waits for the work that a change in the log causes.
            let cluster = subscriber.snapshot();
            let (needs_check, needs_pass) = self.work_after(read, &cluster, &last.api_versions());
            if needs_check {
                activity = activity_after(subscriber, self.api.check_extensions(&cluster, on_change).await);
            }
            let checks = self.extensions.checks();
            let Some(next_check) = checks.iter().map(|check| check.due).min() else { break };
            if needs_pass || (needs_check && !last.has_used(&checks)) {
                self.pass(&cluster, &mut last).await;
            }
            read = Some(cluster.revision());
            subscriber.report(cluster.revision(), activity.clone());
            drop(cluster);

            let api_versions = last.api_versions();
            tokio::select! {
                () = self.follow(subscriber, &mut read, &api_versions, &activity) => continue,
                Some(()) = last.watches.next() => last.next = Some(Instant::now()),
                () = sleep_until(last.next.map_or(next_check, |due| due.min(next_check))) => {}
            }

            // It does not wait for the rest, which gives way to such work. The changes that are made meanwhile are
            // read again afterwards, since the new lists may show that they matter.
            let (mut followed, mut checked) = (read, None);
            let timed = async {
                let cluster = self.api.store.snapshot();
                if next_check <= Instant::now() {
                    checked = Some(self.api.check_extensions(&cluster, Occasion { is_timer: true, ..on_change }).await);
                }
                if !last.has_used(&self.extensions.checks()) || last.next.is_some_and(|due| due <= Instant::now()) {
                    last.next = Some(Instant::now());
                    self.pass(&cluster, &mut last).await;
                }
            };
            tokio::select! {
                () = self.follow(subscriber, &mut followed, &api_versions, &activity) => {}
                () = timed => {}
            }
            activity = checked.map_or(activity, |outcome| activity_after(subscriber, outcome));
        }
        *lock(&self.posted.ownership) = Default::default();
        lock(&self.posted.namespaces).clear();
        // They may have been waiting for the last APIService.
        let cluster = self.api.store.snapshot();
        hint(&self.garbage_collector, garbage::finalizing(&cluster).map(|owner| owner.key.clone()));
    }

    /// Reads the log and reports, until it comes to a change that causes work.
    async fn follow(
        &self,
        subscriber: &mut Subscriber<Object>,
        read: &mut Option<Revision>,
        api_versions: &BTreeSet<String>,
        activity: &Activity,
    ) {
        loop {
            subscriber.changed().await;
            let cluster = subscriber.snapshot();
            if self.work_after(*read, &cluster, api_versions) != (false, false) {
                return;
            }
            *read = Some(cluster.revision());
            subscriber.report(cluster.revision(), activity.clone());
        }
    }

    /// Whether the changes after `read` call for a check, and whether for a pass.
    fn work_after(&self, read: Option<Revision>, cluster: &Snapshot, api_versions: &BTreeSet<String>) -> (bool, bool) {
        let Some(changes) = read.and_then(|read| cluster.changes_after(read).ok()) else { return (true, true) };
        let (checks, mut needs_check, mut needs_pass) = (self.extensions.checks(), false, false);
        for change in changes {
            needs_check |= change.key.collection() == API_SERVICES
                || change.versions().any(|entry| checks.iter().any(|it| it.extension.is_reached_through(entry)));
            needs_pass = needs_pass || self.needs_pass(cluster, api_versions, change);
        }
        (needs_check, needs_pass)
    }

    /// It may be dropped at any point, and `last` is then as it was.
    async fn pass(&self, cluster: &Snapshot, last: &mut LastPass) {
        let (began, checks) = (Instant::now(), self.extensions.checks());
        let (is_emptying, (listings, is_collecting)) =
            tokio::join!(self.empty_namespaces(cluster), self.collect_garbage(cluster, &checks, &last.listings));
        let next = (is_emptying || is_collecting).then(|| Instant::now() + RETRY_DELAY);
        // However busy a server is, most of the time is spent waiting.
        let watches = watch(&listings, BATCH_DELAY + 3 * began.elapsed());
        *last = LastPass { checks, listings, watches, next };
    }

    fn needs_pass(&self, cluster: &Snapshot, api_versions: &BTreeSet<String>, change: &Change<Object>) -> bool {
        let is_ready =
            |name| cluster.get(&Key::new(NAMESPACES, "", name)).is_some_and(|it| is_to_be_emptied(cluster, it));
        let empties_namespace = match change.key.collection() {
            NAMESPACES => is_ready(change.key.name()),
            Pod::COLLECTION => change.after.is_none() && is_ready(change.key.scope()),
            _ => false,
        };
        let [before, after] = [&change.before, &change.after].map(|it| it.as_deref());
        let [old_status, new_status] = [before, after].map(|it| it.map(OwnerStatus::of));
        let is_finalizing = matches!(new_status, Some(OwnerStatus::Orphaning | OwnerStatus::Waiting));
        let changes_owner =
            old_status != new_status && (is_finalizing || before.is_some_and(|it| self.posted.depend_on(it)));
        let mut references = change.versions().flat_map(|entry| entry.value.owners());
        let changes_dependent = before.map(|it| it.value.owners()) != after.map(|it| it.value.owners())
            && references.any(|it| api_versions.contains(&it.api_version));
        empties_namespace || changes_owner || changes_dependent
    }

    /// Returns whether to try again after a while.
    async fn empty_namespaces(&self, cluster: &Snapshot) -> bool {
        let mut namespaces = Vec::from_iter(cluster.under(&Prefix::collection(NAMESPACES)));
        namespaces.retain(|namespace| self.namespace_controller.is_some() && is_to_be_emptied(cluster, namespace));
        if self.is_paused("namespace") {
            return !namespaces.is_empty();
        }
        let emptying = Vec::from_iter(namespaces.iter().map(|it| namespaces::empty(&self.extensions, it.key.name())));
        let contents: Vec<_> = stream::iter(emptying).buffered(MAX_NAMESPACES_AT_ONCE).collect().await;
        let found = Vec::from_iter(namespaces.iter().map(|it| it.value.uid().to_owned()).zip(contents));
        let is_unfinished = found.iter().any(|(_, it)| !it.failures.is_empty() || !it.resources.is_empty());
        *lock(&self.posted.namespaces) = found.into_iter().collect();
        hint(&self.namespace_controller, namespaces.iter().map(|namespace| namespace.key.clone()));
        is_unfinished
    }

    /// Returns the new lists, and whether to try again after a while.
    async fn collect_garbage(&self, cluster: &Snapshot, checks: &[Arc<Check>], last: &Listings) -> (Listings, bool) {
        if self.garbage_collector.is_none() {
            return (Listings::new(), false);
        }
        let listings = garbage::list(&self.extensions, checks, last).await;
        let may_write = !self.is_paused("garbagecollector");
        let pass = garbage::collect(&self.api, &self.posted, (cluster, last), checks, &listings, may_write).await;
        hint(&self.garbage_collector, pass.affected.into_iter());
        (listings, pass.is_incomplete)
    }

    fn is_paused(&self, controller: &str) -> bool {
        self.api.store.subscriber_statuses().iter().any(|it| it.name == controller && it.pause_gate.is_on())
    }
}

/// Tells the barrier what a check has written.
fn activity_after(subscriber: &Subscriber<Object>, check: Result<Option<Revision>, ApiError>) -> Activity {
    match check {
        Ok(written) => {
            written.into_iter().for_each(|revision| subscriber.wrote(revision));
            Activity::Idle
        }
        Err(error) => Activity::Failing(format!("cannot write an APIService's status: {error}")),
    }
}

fn is_to_be_emptied(cluster: &Snapshot, namespace: &Entry) -> bool {
    namespace.value.is_deleting() && !has_pods(cluster, namespace.key.name())
}

fn hint(controller: &Option<Hints>, keys: impl Iterator<Item = Key>) {
    if let Some(hints) = controller {
        keys.for_each(|key| hints.look_at(key));
    }
}

/// For each list, a future that completes a little after it has become out of date.
fn watch(listings: &Listings, delay: Duration) -> FuturesUnordered<BoxFuture<'static, ()>> {
    let current = listings.values().filter_map(|listing| Some((listing.kind.clone(), listing.version.clone()?)));
    let watches = current.map(|(kind, version)| -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let outcome = kind.changed_after(&version).await;
            sleep(if outcome.is_ok() { delay } else { delay.max(RETRY_DELAY) }).await;
        })
    });
    watches.collect()
}

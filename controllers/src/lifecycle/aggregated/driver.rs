//! The task that does the I/O. Until an APIService has a Service, only a change to an APIService wakes it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use kicksled_apiserver::registry::NAMESPACES;
use kicksled_apiserver::{AGGREGATOR, API_SERVICES, Api, Extension, Extensions};
use kicksled_model::Object;
use kicksled_model::api::{EndpointSlice, Pod, Service};
use kicksled_store::{Activity, Change, Hints, Key, Prefix, Subscriber, lock};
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

/// Checks the extension API servers, and does their part of namespace deletion and garbage collection.
pub struct Aggregator {
    pub api: Api,
    pub extensions: Arc<Extensions>,
    pub posted: AggregatedObjects,
    /// The way to wake each of the two controllers, unless it is switched off.
    pub namespace_controller: Option<Hints>,
    pub garbage_collector: Option<Hints>,
}

impl Aggregator {
    /// Runs until the future is dropped. The subscriber's name must be [`AGGREGATOR`].
    pub async fn run(self, mut subscriber: Subscriber<Object>) -> Infallible {
        loop {
            subscriber.watch_only(&[API_SERVICES]);
            let cluster = subscriber.snapshot();
            if Extension::all(&cluster).next().is_some() {
                // A new subscriber watches everything.
                subscriber = self.api.store.subscribe(AGGREGATOR);
                drop(cluster);
                Box::pin(self.run_while_needed(&mut subscriber)).await;
                continue;
            }
            let activity = Box::pin(self.check(&subscriber, &cluster)).await;
            subscriber.report(cluster.revision(), activity);
            drop(cluster);
            subscriber.changed().await;
        }
    }

    async fn run_while_needed(&self, subscriber: &mut Subscriber<Object>) {
        let (mut listings, mut watches) = (Listings::new(), FuturesUnordered::new());
        let (mut read, mut activity) = (None, Activity::Idle);
        let (mut next_check, mut next_pass, mut is_pass_needed) = (Instant::now(), None, true);
        loop {
            let cluster = subscriber.snapshot();
            let any_change = |matters: &dyn Fn(&Change<Object>) -> bool| {
                let changes = read.and_then(|read| cluster.changes_after(read).ok());
                changes.is_none_or(|mut changes| changes.any(|change| matters(change)))
            };
            let inputs = [API_SERVICES, Service::COLLECTION, EndpointSlice::COLLECTION];
            if next_check <= Instant::now() || any_change(&|change| inputs.contains(&change.key.collection())) {
                let last = self.extensions.checks();
                activity = self.check(subscriber, &cluster).await;
                let checks = self.extensions.checks();
                let Some(due) = checks.iter().map(|check| check.due).min() else { break };
                next_check = due;
                is_pass_needed |= !last.iter().map(Arc::as_ptr).eq(checks.iter().map(Arc::as_ptr));
            }
            is_pass_needed |= next_pass.is_some_and(|due| due <= Instant::now());
            if std::mem::take(&mut is_pass_needed) || any_change(&|change| self.needs_pass(&cluster, &listings, change))
            {
                let began = Instant::now();
                let is_emptying = self.empty_namespaces(&cluster).await;
                let is_collecting = self.collect_garbage(&cluster, &mut listings).await;
                next_pass = (is_emptying || is_collecting).then(|| Instant::now() + RETRY_DELAY);
                // However busy a server is, most of the time is spent waiting.
                watches = watch(&listings, BATCH_DELAY + 3 * began.elapsed());
            }
            read = Some(cluster.revision());
            subscriber.report(cluster.revision(), activity.clone());
            drop(cluster);
            tokio::select! {
                () = subscriber.changed() => {}
                Some(()) = watches.next() => is_pass_needed = true,
                () = sleep_until(next_pass.map_or(next_check, |due| due.min(next_check))) => {}
            }
        }
        *lock(&self.posted.ownership) = Default::default();
        lock(&self.posted.namespaces).clear();
        // They may have been waiting for the last APIService.
        let cluster = self.api.store.snapshot();
        hint(&self.garbage_collector, garbage::finalizing(&cluster).map(|owner| owner.key.clone()));
    }

    async fn check(&self, subscriber: &Subscriber<Object>, cluster: &Snapshot) -> Activity {
        match self.extensions.check_all(&self.api, cluster).await {
            Ok(written) => {
                written.into_iter().for_each(|revision| subscriber.wrote(revision));
                Activity::Idle
            }
            Err(error) => Activity::Failing(format!("cannot write an APIService's status: {error}")),
        }
    }

    fn needs_pass(&self, cluster: &Snapshot, listings: &Listings, change: &Change<Object>) -> bool {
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
            && references.any(|it| listings.values().any(|listing| listing.kind.api_version == it.api_version));
        empties_namespace || changes_owner || changes_dependent
    }

    /// Returns whether to try again after a while.
    async fn empty_namespaces(&self, cluster: &Snapshot) -> bool {
        let mut namespaces = Vec::from_iter(cluster.under(&Prefix::collection(NAMESPACES)));
        namespaces.retain(|namespace| self.namespace_controller.is_some() && is_to_be_emptied(cluster, namespace));
        if self.is_paused("namespace") {
            return !namespaces.is_empty();
        }
        let mut found = Vec::new();
        for namespace in &namespaces {
            let contents = namespaces::empty(&self.extensions, namespace.key.name()).await;
            found.push((namespace.value.uid().to_owned(), contents));
        }
        let is_unfinished = found.iter().any(|(_, it)| !it.failures.is_empty() || !it.resources.is_empty());
        *lock(&self.posted.namespaces) = found.into_iter().collect();
        hint(&self.namespace_controller, namespaces.iter().map(|namespace| namespace.key.clone()));
        is_unfinished
    }

    /// Returns whether to try again after a while.
    async fn collect_garbage(&self, cluster: &Snapshot, listings: &mut Listings) -> bool {
        if self.garbage_collector.is_none() {
            return false;
        }
        *listings = garbage::list(&self.extensions, std::mem::take(listings)).await;
        let pass =
            garbage::collect(&self.api, &self.posted, cluster, listings, !self.is_paused("garbagecollector")).await;
        hint(&self.garbage_collector, pass.affected.into_iter());
        pass.is_incomplete
    }

    fn is_paused(&self, controller: &str) -> bool {
        self.api.store.subscriber_statuses().iter().any(|it| it.name == controller && it.pause_gate.is_on())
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

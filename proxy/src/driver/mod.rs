//! Moves the sockets toward the route table, and tells the settle barrier when they are there.
//!
//! Two things wake it: a change in the store, and the time to try a failed listener again. That timer exists only
//! while one is failing, so an idle proxy never runs.
//!
//! The sockets are in [`listeners`]. Their state goes to the [`proxy_status`], for those who explain the cluster, and
//! as a [`problem`] to a Service's owner.

mod listeners;
pub(crate) mod problem;
pub(crate) mod proxy_status;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use kicksled_model::Object;
use kicksled_store::{Activity, Key, Origin, PlannedStep, Revision, Subscriber};
use tokio::time::{Instant, sleep_until};

use self::listeners::Listeners;
use crate::pods::listeners::HubListeners;
use crate::routes::table::{changes_a_zone, touched_by};
use crate::traffic::Traffic;
use crate::{
    Dialer, Listener, NodeAddress, Problem, ProxyStatus, Reporter, RouteChanges, RouteTable, Routes, Snapshot,
};

const MIN_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);

/// The changes that touch each Service.
type Causes = BTreeMap<Key, Vec<Revision>>;

/// Runs until `shutdown` completes, and closes every listener and connection before it returns. Dropping the future
/// closes them too, a moment later.
pub async fn run(
    mut subscriber: Subscriber<Object>,
    nodes: Vec<NodeAddress>,
    dialer: Dialer,
    reporter: Arc<dyn Reporter>,
    proxy_status: Arc<ProxyStatus>,
    shutdown: impl Future<Output = ()>,
) {
    let (traffic, _stop_when_dropped) = Traffic::start(dialer, proxy_status.sticky.clone());
    let mut driver = Driver {
        table: RouteTable::new(nodes),
        listeners: Listeners::new(traffic.clone()),
        hub: HubListeners::new(traffic.clone()),
        reporter,
        proxy_status,
        acted: subscriber.joined(),
        seen: subscriber.joined(),
        reported: BTreeMap::new(),
        retry_at: None,
        retry_delay: MIN_RETRY_DELAY,
    };
    let mut shutdown = pin!(shutdown);
    subscriber.watch_only(&RouteTable::COLLECTIONS);
    loop {
        let is_paused = subscriber.is_paused();
        let snapshot = subscriber.snapshot();
        let bookmark = subscriber.bookmark();
        (driver.acted, driver.seen) = (bookmark.advance(driver.acted), bookmark.advance(driver.seen));
        driver.table.skip(bookmark);
        let activity = driver.follow(&snapshot, is_paused.then_some(&subscriber)).await;
        // A listener must refuse the clients that are denied from its first moment. The enforcer reports its own failures.
        traffic.dialer.set_has_partial_routes(driver.table.has_partial_routes());
        _ = traffic.dialer.enforce_policies().await;
        driver.hub.follow(&driver.table, |forwarding, protocol| driver.listeners.usable(forwarding, protocol)).await;
        subscriber.report(snapshot.revision(), activity);
        // Holding the snapshot while waiting would keep objects in memory that the store has since dropped.
        drop(snapshot);

        tokio::select! {
            () = &mut shutdown => break,
            () = subscriber.changed() => {}
            () = driver.hub.changed() => {}
            Some(()) = OptionFuture::from(driver.retry_at.map(sleep_until)) => driver.try_again(),
        }
    }
    traffic.finish().await;
}

struct Driver {
    table: RouteTable,
    listeners: Listeners,
    /// The same again, for containers.
    hub: HubListeners,
    reporter: Arc<dyn Reporter>,
    reported: BTreeMap<Key, Vec<Problem>>,
    proxy_status: Arc<ProxyStatus>,
    /// The sockets are as this revision wants them.
    acted: Revision,
    /// The same, unless it is paused.
    seen: Revision,
    /// When the failing listeners are next tried, if there are any.
    retry_at: Option<Instant>,
    retry_delay: Duration,
}

impl Driver {
    /// While it is paused, it offers its plan and needs a permit.
    async fn follow(&mut self, snapshot: &Snapshot, paused: Option<&Subscriber<Object>>) -> Activity {
        let later_changes = snapshot.changes_after(std::mem::replace(&mut self.seen, snapshot.revision()));
        let is_offer_current = paused.is_some_and(Subscriber::is_offer_waiting)
            && later_changes.is_ok_and(|mut changes| {
                changes.all(|it| touched_by(it).is_empty() && !changes_a_zone(it, self.table.nodes()))
            });
        if is_offer_current {
            return Activity::Paused;
        }
        let plan = self.table.plan(snapshot);
        let causes = if plan.is_empty() { Causes::new() } else { self.causes(snapshot) };
        let mut permitted = None;
        if let Some(subscriber) = paused {
            match subscriber.offer((!plan.is_empty()).then(|| self.planned_step(&plan, &causes))) {
                Some(permit) => permitted = Some((permit, self.planned_step(&plan, &causes))),
                None if plan.is_empty() => {}
                None => return Activity::Paused,
            }
        }
        self.acted = snapshot.revision();
        let difference = self.table.take(plan, self.acted);
        let acts = self.carry_out(difference, causes).await;
        if let Some((permit, step)) = permitted {
            permit.done(PlannedStep { acts, ..step });
        }
        Activity::Idle
    }

    fn causes(&self, snapshot: &Snapshot) -> Causes {
        let mut causes = Causes::new();
        for change in snapshot.changes_after(self.acted).into_iter().flatten() {
            for service in touched_by(change) {
                Origin::note(causes.entry(service).or_default(), change.revision);
            }
        }
        causes
    }

    fn planned_step(&self, plan: &[(Key, Routes)], causes: &Causes) -> PlannedStep<Object> {
        let moves = |(service, routes): &(Key, Routes)| {
            let now = self.proxy_status.of(service);
            now.moves_to(routes, &now.closed)
        };
        let mut all = Vec::new();
        for &cause in plan.iter().filter_map(|(service, _)| causes.get(service)).flatten() {
            Origin::note(&mut all, cause);
        }
        PlannedStep {
            subjects: plan.iter().map(|(service, _)| service.clone()).collect(),
            causes: all,
            changes: Vec::new(),
            acts: plan.iter().flat_map(moves).collect(),
        }
    }

    /// Returns a description of each change to the sockets.
    async fn carry_out(&mut self, changes: RouteChanges, causes: Causes) -> Vec<String> {
        let RouteChanges { close, open, update, services } = changes;
        if services.is_empty() {
            return Vec::new();
        }
        self.listeners.close(&close).await;
        open.iter().for_each(|&listener| self.listeners.bind(listener));
        let moves = self.reroute(update, &[&*close, &*open].concat(), services, causes);

        if self.listeners.failing().next().is_none() {
            self.retry_at = None;
        } else if open.iter().any(|listener| self.listeners.failure(listener).is_some())
            // A new failure starts the back-off again, but never puts off a try that is about to be made.
            && (self.retry_at.is_none() || self.retry_delay > MIN_RETRY_DELAY)
        {
            (self.retry_at, self.retry_delay) = (Some(Instant::now() + MIN_RETRY_DELAY), MIN_RETRY_DELAY);
        }
        moves
    }

    fn try_again(&mut self) {
        let failing: Vec<Listener> = self.listeners.failing().collect();
        failing.iter().for_each(|&listener| self.listeners.bind(listener));
        let owners = failing.iter().filter_map(|listener| self.table.route(listener));
        self.reroute(Vec::new(), &failing, owners.map(|route| route.service.clone()).collect(), Causes::new());
        self.retry_delay = MAX_RETRY_DELAY.min(self.retry_delay * 2);
        self.retry_at = self.listeners.failing().next().map(|_| Instant::now() + self.retry_delay);
    }

    /// Gives the listeners their routes, and reports each Service's problems. `toggled` may have just opened or closed.
    fn reroute(
        &mut self,
        mut stale: Vec<Listener>,
        toggled: &[Listener],
        mut services: BTreeSet<Key>,
        mut causes: Causes,
    ) -> Vec<String> {
        // A backend is skipped for just as long as a listener of ours is in its place.
        let senders: BTreeSet<&Key> = toggled.iter().flat_map(|listener| self.table.senders_to(listener)).collect();
        for sender in senders {
            stale.extend(self.table.wanted_by(sender).map(|(listener, _)| listener));
            services.insert(sender.clone());
        }
        for listener in stale.iter().chain(toggled) {
            self.hub.note(*listener);
            if let Some(route) = self.table.route(listener) {
                self.listeners.serve(*listener, route.clone());
            }
        }
        let mut moves = Vec::new();
        for service in services {
            let (now, problems) = problem::inspect(&service, &self.table, &self.listeners);
            moves.extend(self.proxy_status.post(&service, now, causes.remove(&service).unwrap_or_default()));
            if self.reported.remove(&service).unwrap_or_default() != problems {
                self.reporter.report(&service, problems.clone());
            }
            if !problems.is_empty() {
                self.reported.insert(service, problems);
            }
        }
        moves
    }
}

//! Keeps the hub's firewall equal to what the newest snapshot asks for.
//!
//! A subscriber does that after each change, so the settle barrier waits for it. Whoever is about to make something
//! reachable does it first too: the kubelet before it makes a Pod's network, and the proxy before it opens a listener.
//!
//! The firewall also refuses the clients of a `Local` Service that has no endpoint on their node. With no policy, those
//! two callers are enough to keep that up to date.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use kicksled_model::Object;
use kicksled_model::api::{EndpointSlice, Namespace, NetworkPolicy, Node, Pod, Service};
use kicksled_store::{Activity, Change, Revision, Store, Subscriber, blocking_work};

use super::{Firewall, Policies};
use crate::routes::table::changes_a_zone;
use crate::{Dialer, Listener, NodeAddress, Protocol, RouteTable, Snapshot, lock};

const NAME: &str = "network-policy";
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// While there is no policy, only the first is watched.
const WATCHED: [&str; 6] = [
    NetworkPolicy::COLLECTION,
    Pod::COLLECTION,
    Namespace::COLLECTION,
    Service::COLLECTION,
    EndpointSlice::COLLECTION,
    Node::COLLECTION,
];

/// The hub's kernel.
pub trait PacketFilter: Send + Sync {
    /// Replaces all its rules at once. If that fails, it keeps those that it had.
    fn apply(&self, firewall: Firewall) -> BoxFuture<'_, io::Result<()>>;
}

#[derive(Default)]
pub(crate) struct Enforcer {
    /// Set with the first container.
    cluster: OnceLock<(Store<Object>, Vec<NodeAddress>)>,
    /// Locked through each change, so that older rules are never applied after newer ones.
    hub: tokio::sync::Mutex<Option<Hub>>,
    /// `None` while there is no policy.
    policies: Mutex<Option<Arc<Policies>>>,
    /// As the proxy last saw its routes, so that a cluster that needs no rules keeps no second table.
    has_partial_routes: AtomicBool,
}

struct Hub {
    filter: Box<dyn PacketFilter>,
    /// What the kernel has, unless a change was interrupted.
    applied: Option<Firewall>,
    /// A revision for which those are the right rules, if any are needed.
    revision: Option<Revision>,
    /// The proxy's own table will not do, since the proxy can be paused or switched off.
    routes: Option<RouteTable>,
}

impl Dialer {
    /// From now on, enforces the policies in a new hub. It takes the place of any earlier one.
    pub async fn enforce_policies_in(
        &self,
        filter: Box<dyn PacketFilter>,
        store: &Store<Object>,
        nodes: Vec<NodeAddress>,
    ) {
        let Some(containers) = self.containers.clone() else { return };
        let hub = Hub { filter, applied: Some(Firewall::default()), revision: None, routes: None };
        *containers.enforcer.hub.lock().await = Some(hub);
        if containers.enforcer.cluster.set((store.clone(), nodes)).is_ok() {
            let subscriber = store.subscribe(NAME);
            tokio::spawn(async move { containers.enforcer.follow(subscriber).await });
        }
    }

    /// Returns once the policies hold for all that has been committed.
    pub async fn enforce_policies(&self) -> io::Result<()> {
        let Some(containers) = &self.containers else { return Ok(()) };
        let enforced = Box::pin(containers.enforcer.catch_up()).await;
        enforced.map_err(|error| io::Error::new(error.kind(), format!("cannot enforce NetworkPolicies: {error}")))
    }

    /// Takes effect with the next call of [`enforce_policies`](Self::enforce_policies).
    pub(crate) fn set_has_partial_routes(&self, has_any: bool) {
        if let Some(containers) = &self.containers {
            containers.enforcer.has_partial_routes.store(has_any, Ordering::Relaxed);
        }
    }

    /// The kernel does not see the proxy connect to a backend outside the hub, so the proxy asks here.
    pub(crate) fn policies_allow(&self, client: IpAddr, address: SocketAddr, protocol: Protocol) -> bool {
        let containers = self.containers.as_ref().filter(|it| it.enforcer.cluster.get().is_some());
        let policies = containers.and_then(|containers| lock(&containers.enforcer.policies).clone());
        policies.is_none_or(|policies| policies.denying(client, Listener { address, protocol }).is_none())
    }
}

impl Enforcer {
    async fn follow(&self, mut subscriber: Subscriber<Object>) {
        let mut watched: &[&str] = &[];
        loop {
            let (revision, wanted) = match subscriber.snapshot() {
                snapshot if has_policies(&snapshot) => (snapshot.revision(), &WATCHED[..]),
                snapshot => (snapshot.revision(), &WATCHED[..1]),
            };
            if watched != wanted {
                watched = wanted;
                subscriber.watch_only(watched);
                // A change since that snapshot may have gone unwatched.
                continue;
            }
            let failure = self.catch_up().await.err();
            let retry = failure.as_ref().map(|_| tokio::time::sleep(RETRY_INTERVAL));
            subscriber.report(revision, failure.map_or(Activity::Idle, |error| Activity::Failing(error.to_string())));
            tokio::select! {
                () = subscriber.changed() => {}
                Some(()) = OptionFuture::from(retry) => {}
            }
        }
    }

    async fn catch_up(&self) -> io::Result<()> {
        let Some((store, nodes)) = self.cluster.get() else { return Ok(()) };
        let Some(hub) = &mut *self.hub.lock().await else { return Ok(()) };
        let snapshot = store.snapshot();
        let has_policies = has_policies(&snapshot);
        let needs_rules = has_policies || self.has_partial_routes.load(Ordering::Relaxed);
        let revision = needs_rules.then(|| snapshot.revision());
        let is_unchanged = |since| snapshot.changes_after(since).is_ok_and(|mut all| !all.any(|it| matters(it, nodes)));
        let is_current = hub.revision.take().is_some_and(is_unchanged);
        if !is_current {
            let (policies, wanted) = hub.plan(&snapshot, nodes, needs_rules);
            drop(snapshot);
            *lock(&self.policies) = policies.filter(|_| has_policies).map(Arc::new);
            if hub.applied.take().as_ref() != Some(&wanted)
                && let Err(error) = hub.filter.apply(wanted.clone()).await
            {
                // A `Local` Service must not keep Pods from starting. Without its rules, the proxy resets those clients.
                return if has_policies || wanted == Firewall::default() { Err(error) } else { Ok(()) };
            }
            hub.applied = Some(wanted);
        }
        hub.revision = revision;
        Ok(())
    }
}

impl Hub {
    fn plan(&mut self, snapshot: &Snapshot, nodes: &[NodeAddress], needs_rules: bool) -> (Option<Policies>, Firewall) {
        if !needs_rules {
            self.routes = None;
            return (None, Firewall::default());
        }
        let routes = self.routes.get_or_insert_with(|| RouteTable::new(nodes.to_vec()));
        routes.step(snapshot);
        blocking_work(snapshot.size(), || {
            let policies = Policies::of(snapshot, nodes);
            let firewall =
                if has_policies(snapshot) { policies.firewall(routes) } else { policies.for_listeners(routes) };
            (Some(policies), firewall)
        })
    }
}

fn has_policies(snapshot: &Snapshot) -> bool {
    snapshot.count(NetworkPolicy::COLLECTION) > 0
}

/// Whether a change may alter the rules. Most changes to Pods and Nodes are of their status, and do not.
fn matters(change: &Change<Object>, nodes: &[NodeAddress]) -> bool {
    if change.key.collection() == Node::COLLECTION {
        return changes_a_zone(change, nodes);
    }
    if change.key.collection() != Pod::COLLECTION {
        return WATCHED.contains(&change.key.collection());
    }
    let [before, after] = [&change.before, &change.after].map(|version| {
        let pod = &version.as_ref()?.value;
        Some((pod.pod().address.filter(|_| !pod.pod().is_finished)?, &pod.pod().node, Vec::from_iter(pod.labels())))
    });
    before != after
}

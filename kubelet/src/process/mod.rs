//! Process Pods: each container is a process of the host, with the rights of whoever started the cluster.
//!
//! One task [lives](ProcessPod::live) a Pod's life: init containers in turn, then the others together, then the end of
//! the sidecars. The agent steers it through [`StopSignal`], and it posts each step for the kubelet to report.

mod action;
mod container;
pub(crate) mod environment;
mod identity;
mod probe;
mod projection;
pub(crate) mod sources;
pub(crate) mod supervised;
pub(crate) mod supervisor;
pub(crate) mod volumes;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{join, join_all};
use jiff::Timestamp;
use kicksled_controllers::{ContainerStatus, Containers, Processes};
use kicksled_model::json::items;
use kicksled_model::views::Pod;
use kicksled_store::Hints;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use self::container::Container;
pub(crate) use self::container::Place;
use crate::{Context, Entry, folders, lock};

/// The most that processes get to end in, once their Pod has gone or the cluster is stopping.
const LAST_GRACE: Duration = Duration::from_secs(3);

pub(crate) struct ProcessPod {
    context: Arc<Context>,
    board: Arc<Processes>,
    kubelet: Hints,
    /// As it was when it got its address.
    entry: Arc<Entry>,
    spec: Value,
    address: Ipv4Addr,
    orders: watch::Sender<StopSignal>,
    state: watch::Sender<Containers>,
    warning: Mutex<Option<(&'static str, String)>>,
    /// Of each container that is running.
    places: Mutex<BTreeMap<String, Place>>,
}

/// Sent again, unchanged, when something that the Pod reads may have changed.
#[derive(Default)]
struct StopSignal {
    /// Set once it is to stop.
    kill_at: Option<Instant>,
    sidecars_may_stop: bool,
    is_gone: bool,
    /// How its processes then end says nothing about the Pod, which carries on at the next start.
    is_shutting_down: bool,
}

enum Ending {
    InitFailed,
    Over,
}

impl ProcessPod {
    /// `None` unless it is a process Pod that has its address.
    pub(crate) fn new(context: &Arc<Context>, entry: &Arc<Entry>, pod: &Pod, kubelet: &Hints) -> Option<Arc<Self>> {
        let address = pod.status.pod_ip.parse().ok().filter(|_| pod.is_process())?;
        let new = Arc::new(Self {
            context: context.clone(),
            board: context.nodes.processes.clone()?,
            kubelet: kubelet.clone(),
            entry: entry.clone(),
            spec: entry.value.view::<Value>()["spec"].take(),
            address,
            orders: Default::default(),
            state: watch::Sender::new(Containers::of(entry, pod)),
            warning: Mutex::default(),
            places: Mutex::default(),
        });
        new.containers().for_each(|container| container.recover());
        Some(new)
    }

    pub(crate) fn uid(&self) -> &str {
        self.entry.value.uid()
    }

    /// Where a running container's process was started.
    pub(crate) fn place(&self, container: &str) -> Option<Place> {
        lock(&self.places).get(container).cloned()
    }

    /// Begins to stop a Pod that is deleted or finished. Any other is only told to look at its sources again.
    pub(crate) fn update(&self, entry: &Entry, pod: &Pod) {
        let granted = pod.metadata.deletion_grace_period_seconds.filter(|_| entry.value.is_deleting());
        match granted.map(seconds).or(pod.is_finished().then_some(LAST_GRACE)) {
            Some(grace) => self.stop_within(grace, |_| {}),
            None => self.orders.send_modify(|_| {}),
        }
    }

    /// For a Pod that has gone.
    pub(crate) fn dismiss(&self) {
        self.stop_within(LAST_GRACE, |orders| orders.is_gone = true);
    }

    pub(crate) fn shut_down(&self) {
        self.stop_within(LAST_GRACE.min(self.grace()), |orders| orders.is_shutting_down = true);
    }

    fn stop_within(&self, grace: Duration, also: impl FnOnce(&mut StopSignal)) {
        self.orders.send_modify(|orders| {
            let deadline = Instant::now() + grace;
            orders.kill_at = Some(orders.kill_at.map_or(deadline, |earlier| earlier.min(deadline)));
            also(orders);
        });
    }

    fn grace(&self) -> Duration {
        seconds(self.spec["terminationGracePeriodSeconds"].as_i64().unwrap_or(0))
    }

    pub(crate) async fn live(self: Arc<Self>) {
        let sidecars = join_all(self.containers().filter(Container::is_sidecar).map(Container::run_in_turn));
        let others = async {
            let ending = self.run_all_but_sidecars().await;
            self.stop_within(self.grace(), |orders| orders.sidecars_may_stop = true);
            ending
        };
        // After a failed init container, the others are shown as waiting for ever, as upstream.
        if let (_, Ending::Over) = join(sidecars, others).await {
            let (now, why) = (Timestamp::now(), "it was not running when its Pod ended");
            self.post(|state| {
                for status in state.iter_mut().filter(|status| status.exit_code().is_none()) {
                    status.exit(137, why, "Never", now);
                }
            });
        }

        let mut orders = self.orders.subscribe();
        drop(orders.wait_for(|orders| orders.is_gone || orders.is_shutting_down).await);
        self.board.forget(self.uid());
        if self.orders.borrow().is_gone {
            folders::remove(&self.folder());
        }
    }

    async fn run_all_but_sidecars(&self) -> Ending {
        for container in self.containers().filter(|container| container.is_init && !container.is_sidecar()) {
            match container.run_in_turn().await {
                Some(0) => {}
                Some(_) if self.orders.borrow().kill_at.is_none() => return Ending::InitFailed,
                _ => return Ending::Over,
            }
        }
        join_all(self.containers().filter(|container| !container.is_init).map(Container::run_in_turn)).await;
        Ending::Over
    }

    /// Init containers first, as in [`Containers::iter`].
    fn containers(&self) -> impl Iterator<Item = Container<'_>> {
        let list = |name, is_init| items(&self.spec[name]).map(move |spec| (spec, is_init));
        let all = list("initContainers", true).chain(list("containers", false)).enumerate();
        all.map(|(index, (spec, is_init))| Container { pod: self, spec, index, is_init })
    }

    fn folder(&self) -> PathBuf {
        self.context.folders.pods().join(self.uid())
    }

    fn status(&self, index: usize) -> ContainerStatus {
        self.state.borrow().iter().nth(index).cloned().unwrap_or_default()
    }

    /// Has a Warning Event written.
    fn warn(&self, reason: &'static str, message: String) {
        *lock(&self.warning) = Some((reason, message));
        self.post(|_| {});
    }

    /// Changes the containers' statuses, and has the kubelet report them.
    fn post(&self, edit: impl FnOnce(&mut Containers)) {
        self.state.send_modify(edit);
        if !self.orders.borrow().is_shutting_down {
            self.board.post(self.uid(), self.state.borrow().clone(), lock(&self.warning).clone());
            self.kubelet.look_at(self.entry.key.clone());
        }
    }
}

/// A manifest's number of seconds, which may be negative, or more than a clock can add.
fn seconds(count: i64) -> Duration {
    Duration::from_secs(count.clamp(0, i32::MAX.into()).unsigned_abs())
}

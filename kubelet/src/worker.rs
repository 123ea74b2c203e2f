//! One task for each Pod whose containers are real. It calls [`sync`] whenever something has happened or is due, and
//! posts the result for the kubelet's controller to write into the Pod's status.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kicksled_controllers::pod_lifecycle::{PodState, Runtime, active_deadline, sync};
use kicksled_controllers::sleep_until;
use kicksled_model::api::{Pod, Resource};
use kicksled_store::{Hints, Key};
use tokio_util::sync::CancellationToken;

use crate::Entry;
use crate::run::RunningPod;

/// The longest grace period, once a Pod has gone or the cluster is stopping.
const MAX_FINAL_GRACE_SECONDS: i64 = 3;
/// How long the cluster may take to stop sending a Pod traffic, before the Pod is told to stop all the same.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// For a container that could not start. What it lacks may be on this machine, of which the store tells nothing.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// For all of a Pod's volumes, so that the shortest token, of ten minutes, is replaced before half has passed.
const REFRESH_INTERVAL: Duration = Duration::from_secs(120);

/// A runtime that keeps things on this machine.
pub(crate) trait HostRuntime: Runtime {
    /// Brings the volumes that are made from these objects up to date.
    fn refresh(&mut self, changed: &BTreeSet<Key>);

    /// Frees what only running containers need, once the Pod has ended. It may be called more than once.
    fn release(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Removes all that it kept for a Pod that has gone.
    fn remove(&mut self) -> impl Future<Output = ()> + Send;
}

pub(crate) struct Worker {
    pub pod: Arc<RunningPod>,
    /// The keys of all the objects that the Pod reads.
    pub inputs: BTreeSet<Key>,
    pub controller: Hints,
    pub shutdown: CancellationToken,
}

impl Worker {
    /// Runs until the containers have ended, and either the Pod has gone or the cluster is stopping.
    pub(crate) async fn run<R: HostRuntime>(self: Arc<Self>, mut pod: Pod, mut runtime: R) {
        let RunningPod { context, entry, inbox, .. } = &*self.pod;
        let (key, uid, store, reports) = (&entry.key, entry.value.uid(), &context.api.store, &context.nodes.reports);
        let mut state = recover::<R>(&pod);
        let (mut refresh_at, mut is_running) = (Timestamp::now() + REFRESH_INTERVAL, false);
        let mut deadline = active_deadline(&pod, Timestamp::now());
        loop {
            let mut changed = inbox.take_changed();
            let current = store.snapshot().get(key).filter(|current| current.value.uid() == uid).cloned();
            if let Some(current) = current.as_ref().filter(|_| changed.contains(key)) {
                let newest = Pod::read(&current.value);
                deadline = active_deadline(&newest, Timestamp::now());
                if R::RUNS_IMAGES {
                    pod = newest;
                }
            }
            let is_shutting_down = self.shutdown.is_cancelled();
            if let Some(seconds) = grace_seconds(current.as_deref()) {
                if is_running && !state.is_stopping() {
                    drop(store.settled(DRAIN_TIMEOUT).await);
                }
                state.stop(seconds, Timestamp::now());
            }
            let now = Timestamp::now();
            if deadline.take_if(|deadline| *deadline <= now).is_some() {
                state.stop(pod.spec.termination_grace_period_seconds.unwrap_or(0), now);
            }
            if is_shutting_down {
                state.stop(pod.spec.termination_grace_period_seconds.unwrap_or(0).min(MAX_FINAL_GRACE_SECONDS), now);
            }
            if refresh_at <= now {
                (changed, refresh_at) = (self.inputs.clone(), now + REFRESH_INTERVAL);
            }
            if is_running && !changed.is_empty() {
                runtime.refresh(&changed);
            }
            let due_at = sync(&pod.spec, &mut state, &mut runtime, now);
            is_running = state.is_active();
            // How containers end at a shutdown says nothing about the Pod, which carries on at the next start.
            if !self.shutdown.is_cancelled()
                && reports.post(entry, (state.statuses().cloned().collect(), state.warnings.clone()))
            {
                self.controller.look_at(key.clone());
            }
            if !is_running && state.is_stopping() && (!is_shutting_down || current.is_none()) {
                runtime.release().await;
            }
            if !is_running && (is_shutting_down || current.is_none()) {
                if current.is_none() {
                    runtime.remove().await;
                }
                return reports.forget(uid);
            }
            let timers = [due_at, is_running.then_some(refresh_at), state.is_blocked().then(|| now + RETRY_INTERVAL)];
            let timer = timers.into_iter().flatten().chain(deadline).min();
            tokio::select! {
                () = inbox.notified() => {}
                () = self.shutdown.cancelled(), if !is_shutting_down => {}
                () = sleep_until(timer.unwrap_or(now)), if timer.is_some() => {}
            }
        }
    }
}

/// The state of a Pod that is new, or that was running when the cluster last stopped.
fn recover<R: Runtime>(pod: &Pod) -> PodState {
    let mut statuses = pod.container_statuses();
    if R::RUNS_IMAGES {
        statuses.extend_from_slice(&pod.status.ephemeral_container_statuses);
    }
    let mut state = PodState::recovered(&pod.spec, statuses, Timestamp::now());
    if R::RUNS_IMAGES {
        state.initialize_again(&pod.spec);
    }
    state
}

/// How long a Pod has to stop in. `None` unless it is deleted, finished or gone.
fn grace_seconds(pod: Option<&Entry>) -> Option<i64> {
    match pod {
        Some(pod) if !pod.value.pod().is_finished => {
            pod.value.is_deleting().then(|| Pod::read(&pod.value).metadata.deletion_grace_period_seconds.unwrap_or(0))
        }
        // Its containers may still run, as when a client has written its phase.
        Some(pod) => Some(Pod::read(&pod.value).spec.termination_grace_period_seconds.unwrap_or(0)),
        None => Some(MAX_FINAL_GRACE_SECONDS),
    }
}

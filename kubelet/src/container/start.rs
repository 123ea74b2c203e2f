//! The slow part of a container's start. The image and the sandbox are made ready side by side, and then the node
//! process runs the container's command.

use std::sync::Arc;

use kicksled_controllers::CONTAINERS_UNAVAILABLE;
use kicksled_controllers::pod_lifecycle::{CONFIG_ERROR, Created, Event};
use kicksled_images::Image;
use kicksled_model::api::{ContainerStateWaiting, ContainerUser, LinuxContainerUser, Pod};
use kicksled_sandbox::{ContainerSpec, Error, Identity, Limits, Mount, NodeProcess, signal_number};
use tokio_util::sync::CancellationToken;

use super::image::Images;
use super::sandbox::{Failure, Sandbox};
use super::spec;
use crate::pod::environment::Variables;
use crate::run::{Launcher, Pipes, Process, Run, waiting};

const CREATE_ERROR: &str = "CreateContainerError";
const LIMITS_NOT_APPLIED: &str = "The Pod's CPU and memory limits do not apply, since kicksled has no cgroup v2 of its \
    own on this machine; see `kicksled doctor`";
const MOUNTS_NOT_SHARED: &str =
    "The Pod asks for Bidirectional mountPropagation, but no other container sees its mounts";

pub(super) struct Start {
    pub pod: Pod,
    pub variables: Variables,
    pub mounts: Vec<Mount>,
    /// The Docker configuration in each of the Pod's `imagePullSecrets`.
    pub pull_secrets: Vec<Vec<u8>>,
    pub images: Arc<Images>,
    pub sandbox: Arc<Sandbox>,
    pub cancelled: CancellationToken,
}

impl Start {
    /// Reports how the start ends and, if the container runs, follows it to its exit.
    pub(super) async fn run(self, run: Run) {
        // The start is boxed, so that what it needs is freed once the container runs.
        if let Some((following, _lease)) = Box::pin(self.start(run)).await {
            following.await;
        }
    }

    /// The image must be kept for as long as the container runs, or its layers could be pruned.
    async fn start(self, run: Run) -> Option<(impl Future<Output = ()>, Image)> {
        let not_started = |waiting| run.report(Event::NotStarted(waiting));
        let (node, image) = self.prepare(&run).await.map_err(not_started).ok()?;
        let spec = spec::container(&self.pod, &run.container, &image.config, &self.variables);
        let spec = spec.map_err(|why| not_started(failed(&run, CREATE_ERROR, why))).ok()?;
        if spec.limits != Limits::default() && !node.applies_limits() {
            run.pod.inbox.report_later(run.index, Event::Notice(("LimitsNotApplied", LIMITS_NOT_APPLIED.to_owned())));
        }
        if run.container.volume_mounts.iter().any(|mount| mount.mount_propagation == "Bidirectional") {
            run.pod.inbox.report_later(run.index, Event::Notice(("MountsNotShared", MOUNTS_NOT_SHARED.to_owned())));
        }
        let created = Created {
            container_id: format!("kicksled://{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..)),
            image_id: image.repo_digest.clone().unwrap_or_else(|| image.id.clone()),
            user: None,
        };
        let (layers, mounts) = (image.layers.clone(), self.mounts.clone());
        let started = node.start_container(ContainerSpec { layers, mounts, ..spec }).await;
        match started.and_then(|(process, streams)| Ok((process, Pipes::new(streams)?))) {
            Ok((process, pipes)) => {
                let created = Created { user: Some(user_status(&process.identity)), ..created };
                let launcher =
                    Launcher::Container { process: process.clone(), variables: Arc::new(self.variables), node };
                let stop_signal = signal_number(&image.config.stop_signal);
                let (pod, index) = (run.pod.clone(), run.index);
                let following = run.follow(Process::Container { process, stop_signal }, pipes, launcher);
                pod.inbox.report(index, Event::Started(created));
                return Some((following, image));
            }
            Err(Error::Command(why)) => run.fail(Event::StartError(created, why)),
            Err(Error::Config(why)) => not_started(waiting(CONFIG_ERROR, why)),
            Err(Error::Volume(why)) => not_started(self.not_ready(&run, ("FailedMount", why))),
            Err(error) => not_started(failed(&run, CREATE_ERROR, error.to_string())),
        }
        None
    }

    /// Only the pull is ever cut short. The rest takes milliseconds, and must not be left half done.
    async fn prepare(&self, run: &Run) -> Result<(NodeProcess, Image), ContainerStateWaiting> {
        let pull = self.cancelled.child_token();
        let sandbox = async { self.sandbox.prepare(&self.pod, &self.mounts).await.inspect_err(|_| pull.cancel()) };
        let (node, image) = tokio::join!(sandbox, pull.run_until_cancelled(self.images.get(run, &self.pull_secrets)));
        let node = node.map_err(|failure| self.not_ready(run, failure))?;
        let image = image.filter(|_| !self.cancelled.is_cancelled());
        Ok((node, image.ok_or_else(|| waiting(self.pod.spec.creating_reason(), ""))??))
    }

    /// Upstream tells of a sandbox's or a volume's failure only in an Event. Here the status has the cause too.
    fn not_ready(&self, run: &Run, (reason, message): Failure) -> ContainerStateWaiting {
        if reason == CONTAINERS_UNAVAILABLE {
            return waiting(reason, message);
        }
        run.report(Event::Notice((reason, message.clone())));
        waiting(self.pod.spec.creating_reason(), message)
    }
}

/// Records the Event that goes with a failure, and returns what the container then waits for.
fn failed(run: &Run, reason: &str, message: String) -> ContainerStateWaiting {
    run.report(Event::Notice(("Failed", format!("Error: {message}"))));
    waiting(reason, message)
}

fn user_status(Identity { uid, gid, groups }: &Identity) -> ContainerUser {
    let supplemental_groups = groups.iter().copied().map(i64::from).collect();
    ContainerUser { linux: Some(LinuxContainerUser { uid: (*uid).into(), gid: (*gid).into(), supplemental_groups }) }
}

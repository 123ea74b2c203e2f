//! A Pod's sandbox: its namespaces, host ports and projected volumes. It is made for the first container that starts,
//! and again if the node process has ended.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use kicksled_controllers::{CONTAINERS_UNAVAILABLE, HUB_ADDRESS};
use kicksled_model::api::Pod;
use kicksled_sandbox::{Mount, NodeProcess, Source, VolumeFile};
use kicksled_store::lock;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use super::node::Node;
use super::{disk_limits, spec, volumes};
use crate::network;
use crate::pod::sources::Sources;
use crate::run::RunningPod;

/// The reason of an Event, and the message.
pub(super) type Failure = (&'static str, String);

pub(super) struct Sandbox {
    pod: Arc<RunningPod>,
    node: Arc<Node>,
    /// Locked through each change, so that an older version of a volume is never written after a newer one.
    created: tokio::sync::Mutex<Option<Created>>,
    /// The node process that has the sandbox, until [`is_newly_lost`](Self::is_newly_lost) has told of its end.
    watched: Mutex<Option<NodeProcess>>,
    /// What each projected volume holds, by its name.
    volumes: Mutex<BTreeMap<String, Vec<VolumeFile>>>,
}

struct Created {
    process: NodeProcess,
    host_ports: network::HostPorts,
    _measuring: Option<AbortOnDropHandle<()>>,
}

impl Sandbox {
    pub(super) fn new(pod: Arc<RunningPod>, node: Arc<Node>) -> Self {
        Self { pod, node, created: tokio::sync::Mutex::default(), watched: Mutex::default(), volumes: Mutex::default() }
    }

    fn id(&self) -> &str {
        self.pod.entry.value.uid()
    }

    pub(super) fn is_newly_lost(&self) -> bool {
        lock(&self.watched).take_if(|process| process.has_ended()).is_some()
    }

    pub(super) fn has_volume(&self, name: &str) -> bool {
        lock(&self.volumes).contains_key(name)
    }

    /// Makes all that a container with these mounts needs.
    pub(super) async fn prepare(&self, pod: &Pod, mounts: &[Mount]) -> Result<NodeProcess, Failure> {
        let mut created = self.created.lock().await;
        if let Some(lost) = created.take_if(|created| created.process.has_ended()) {
            lock(&self.volumes).clear();
            lost.host_ports.close().await;
        }
        let process = match &*created {
            Some(created) => created.process.clone(),
            None => {
                let process = self.node.process().await.map_err(|why| (CONTAINERS_UNAVAILABLE, why))?;
                let failed = |why| ("FailedCreatePodSandBox", format!("Failed to create pod sandbox: {why}"));
                let host_ports = self.create(pod, &process).await.map_err(failed)?;
                *lock(&self.watched) = Some(process.clone());
                let _measuring = disk_limits::enforce(self.pod.clone(), &pod.spec, process.clone());
                created.insert(Created { process, host_ports, _measuring }).process.clone()
            }
        };
        for mount in mounts {
            if let Source::Projected(name) = &mount.source {
                let written = self.write_volume(&process, name).await;
                written.or_else(|why| if self.has_volume(name) { Ok(()) } else { Err(("FailedMount", why)) })?;
            }
        }
        Ok(process)
    }

    async fn create(&self, pod: &Pod, process: &NodeProcess) -> Result<network::HostPorts, String> {
        let RunningPod { context, entry, address, .. } = &*self.pod;
        let node = context.nodes.of(entry).ok_or("its node has gone")?;
        let spec = spec::sandbox(pod, *address, node, HUB_ADDRESS)?;
        context.folders.pod_for_containers(self.id()).map_err(|error| format!("cannot make its folder: {error}"))?;
        context.dialer.enforce_policies().await.map_err(|error| error.to_string())?;
        // The ports come first, since a sandbox cannot be undone without losing the emptyDirs of an earlier one.
        let host_ports = network::host_ports(context, pod, *address, node.address).await?;
        match process.create_sandbox(spec).await {
            Ok(()) => Ok(host_ports),
            Err(error) => {
                host_ports.close().await;
                Err(error.to_string())
            }
        }
    }

    /// Brings those of these projected volumes up to date that a container has mounted.
    pub(super) async fn refresh(self: Arc<Self>, names: Vec<String>) {
        let created = self.created.lock().await;
        let Some(Created { process, .. }) = &*created else { return };
        for name in names.iter().filter(|name| self.has_volume(name)) {
            if let Err(why) = self.write_volume(process, name).await {
                tracing::debug!("a volume of {} stays as it was: {why}", self.pod.entry.key);
            }
        }
    }

    async fn write_volume(&self, process: &NodeProcess, name: &str) -> Result<(), String> {
        let files = {
            let cluster = self.pod.context.api.store.snapshot();
            volumes::files(&Sources::new(&self.pod.context, &cluster, &self.pod.entry), name)?
        };
        if lock(&self.volumes).get(name) != Some(&files) {
            let written = process.write_volume(self.id(), name, files.clone()).await;
            written.map_err(|error| volumes::mount_failure(name, error))?;
            lock(&self.volumes).insert(name.to_owned(), files);
        }
        Ok(())
    }

    /// With the Pod's files, which may be from before the cluster last started.
    pub(super) async fn remove(&self) {
        if let Some(Created { process, host_ports, .. }) = self.created.lock().await.take() {
            host_ports.close().await;
            lock(&self.volumes).clear();
            if let Err(error) = process.remove_sandbox(self.id()).await {
                tracing::debug!("cannot remove the sandbox of {}: {error}", self.pod.entry.key);
            }
        }
        let folders = self.pod.context.folders.clone();
        let folder = folders.pods().join(self.id());
        if folder.exists() {
            drop(spawn_blocking(move || folders.remove(&folder)).await);
        }
    }
}

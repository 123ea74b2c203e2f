//! The node process, which runs the containers of all of a cluster's nodes. It is started with the first container,
//! and again if it has ended.

use std::error::Error;
use std::mem::replace;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kicksled_controllers::containers_unavailable;
use kicksled_sandbox::{Config, Folders, NodeProcess, Status, check};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use crate::context::Context;
use crate::network;

/// However many Pods are waiting, a node process that could not start is tried no more often than this.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// What a cluster needs to run containers.
pub struct ContainerSettings {
    /// kicksled's own, which is run again as the node process.
    pub binary: PathBuf,
    pub images: kicksled_images::Store,
    /// The real folders that a `hostPath` may lead into.
    pub host_paths: Vec<PathBuf>,
}

pub(crate) struct Node {
    context: Arc<Context>,
    pub(super) settings: ContainerSettings,
    state: Mutex<State>,
}

enum State {
    Stopped,
    Running { process: NodeProcess, _network: network::Joined },
    Failed { message: String, retry_at: Instant },
}

impl Node {
    pub(crate) fn new(context: Arc<Context>, settings: ContainerSettings) -> Self {
        Self { context, settings, state: Mutex::new(State::Stopped) }
    }

    /// The error says why containers cannot run, and what the user can do.
    pub(super) async fn process(&self) -> Result<NodeProcess, String> {
        let mut state = self.state.lock().await;
        loop {
            match &*state {
                State::Running { process, .. } if !process.has_ended() => return Ok(process.clone()),
                State::Failed { message, retry_at } if Instant::now() < *retry_at => return Err(message.clone()),
                _ => {}
            }
            let has_failed_before = matches!(replace(&mut *state, State::Stopped), State::Failed { .. });
            match self.start().await {
                Ok((process, network)) => {
                    *state = State::Running { process: process.clone(), _network: network };
                    return Ok(process);
                }
                Err(error) => {
                    let message = containers_unavailable(&self.failed_check().await.unwrap_or(error.to_string()));
                    if !has_failed_before {
                        tracing::warn!("{message}");
                    }
                    *state = State::Failed { message, retry_at: Instant::now() + RETRY_INTERVAL };
                }
            }
        }
    }

    async fn start(&self) -> Result<(NodeProcess, network::Joined), Box<dyn Error + Send + Sync>> {
        let ContainerSettings { binary, images, host_paths } = &self.settings;
        let own = self.context.folders.for_node_process()?;
        let folders = Folders {
            layers: images.layers_folder()?,
            pods: own.pods,
            volumes: own.volumes,
            nodes: own.nodes,
            host_paths: host_paths.clone(),
        };
        let config = Config { binary: binary.clone(), folders, network: network::config(&self.context)? };
        let process = NodeProcess::start(config).await?;
        let network = network::join(&self.context, process.clone()).await?;
        Ok((process, network))
    }

    /// What the machine lacks, which tells the user more than the step that happened to fail.
    async fn failed_check(&self) -> Option<String> {
        let binary = self.settings.binary.clone();
        let findings = spawn_blocking(move || check(&binary)).await.ok()?;
        let failed = findings.into_iter().find(|finding| finding.status == Status::Failed)?;
        Some(format!("{}: {}", failed.subject, failed.detail))
    }

    /// Returns once nothing of it is left.
    pub(crate) async fn stop(&self) {
        let state = replace(&mut *self.state.lock().await, State::Stopped);
        if let State::Running { process, .. } = state {
            process.stop().await;
        }
    }
}

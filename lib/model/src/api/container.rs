//! A Pod's containers and volumes, and how a container's status changes.

use jiff::Timestamp;

use super::{
    ConfigMapProjection, ConfigMapVolumeSource, Container, ContainerState, ContainerStateRunning,
    ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, DownwardAPIProjection, DownwardAPIVolumeSource,
    Pod, PodSpec, SecretProjection, SecretVolumeSource, Volume, VolumeProjection,
};

impl PodSpec {
    /// The init containers, and then the main ones. Ephemeral containers are left out.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// The reason of a container that has yet to start, when nothing is wrong.
    pub fn creating_reason(&self) -> &'static str {
        if self.init_containers.is_empty() { "ContainerCreating" } else { "PodInitializing" }
    }
}

impl Pod {
    /// One for each of [`PodSpec::all_containers`]. A container that the status does not mention is waiting.
    pub fn container_statuses(&self) -> Vec<ContainerStatus> {
        let Self { spec, status, .. } = self;
        let lists =
            [(&spec.init_containers, &status.init_container_statuses), (&spec.containers, &status.container_statuses)];
        let all = lists.into_iter().flat_map(|(containers, known)| {
            containers.iter().enumerate().map(move |(index, container)| {
                known.get(index).filter(|status| status.name == container.name).cloned().unwrap_or_else(|| {
                    let mut status = ContainerStatus { name: container.name.clone(), ..ContainerStatus::default() };
                    status.wait(spec.creating_reason(), "");
                    status
                })
            })
        });
        all.collect()
    }
}

impl ContainerStatus {
    /// Whether it waits because its image could not be had.
    pub fn lacks_image(&self) -> bool {
        ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"]
            .contains(&self.waiting_for().0)
    }

    /// Whether it waits while its image is being pulled.
    pub fn is_pulling(&self) -> bool {
        !self.lacks_image() && self.waiting_for().1.get(..7).is_some_and(|word| word.eq_ignore_ascii_case("pulling"))
    }

    pub fn wait(&mut self, reason: &str, message: &str) {
        let waiting = ContainerStateWaiting { reason: reason.into(), message: message.into() };
        self.enter(ContainerState { waiting: Some(waiting), ..ContainerState::default() });
    }

    pub fn start(&mut self, now: Timestamp) {
        self.restart_count = self.restart_count.saturating_add(self.has_ended_before().into());
        let running = ContainerStateRunning { started_at: Some(now) };
        self.enter(ContainerState { running: Some(running), ..ContainerState::default() });
    }

    pub fn terminate(&mut self, exit_code: i32, message: &str, now: Timestamp) -> &mut ContainerStateTerminated {
        let started_at = Some(self.running_since().unwrap_or(now));
        self.enter(ContainerState::default());
        self.state.terminated.insert(ContainerStateTerminated {
            exit_code,
            reason: if exit_code == 0 { "Completed" } else { "Error" }.into(),
            message: message.into(),
            started_at,
            finished_at: Some(now),
            ..ContainerStateTerminated::default()
        })
    }

    fn enter(&mut self, state: ContainerState) {
        (self.state, self.ready, self.started) = (state, false, Some(false));
    }

    /// The reason and the message, which are empty unless it is waiting.
    pub fn waiting_for(&self) -> (&str, &str) {
        self.state.waiting.as_ref().map_or(("", ""), |waiting| (&waiting.reason, &waiting.message))
    }

    pub fn running_since(&self) -> Option<Timestamp> {
        self.state.running.as_ref()?.started_at
    }

    pub fn is_running(&self) -> bool {
        self.state.running.is_some()
    }

    /// `None` unless it has ended and will not be restarted.
    pub fn exit_code(&self) -> Option<i32> {
        self.state.terminated.as_ref().map(|terminated| terminated.exit_code)
    }

    /// Whether it has exited, and has been or will be restarted.
    pub fn has_ended_before(&self) -> bool {
        self.last_state.terminated.is_some()
    }

    pub fn has_ever_started(&self) -> bool {
        self.state.waiting.is_none() || self.has_ended_before()
    }
}

impl Volume {
    /// The sources and the default mode of a volume whose files are made from objects, as if it were a projected one.
    pub fn projections(&self) -> Option<(Vec<VolumeProjection>, Option<i32>)> {
        let mut only = VolumeProjection::default();
        let mode = if let Some(ConfigMapVolumeSource { name, items, optional, default_mode }) = self.config_map.clone()
        {
            only.config_map = Some(ConfigMapProjection { name, items, optional });
            default_mode
        } else if let Some(SecretVolumeSource { secret_name, items, optional, default_mode }) = self.secret.clone() {
            only.secret = Some(SecretProjection { name: secret_name, items, optional });
            default_mode
        } else if let Some(DownwardAPIVolumeSource { items, default_mode }) = self.downward_api.clone() {
            only.downward_api = Some(DownwardAPIProjection { items });
            default_mode
        } else {
            return self.projected.clone().map(|projected| (projected.sources, projected.default_mode));
        };
        Some((vec![only], mode))
    }
}

//! What is often asked of a Pod: whether it is ready or finished, and which containers and claims it uses.

use std::collections::BTreeSet;
use std::fmt;

use super::{Container, ContainerPort, Pod, write_port};

impl Pod {
    pub fn has_condition(&self, r#type: &str) -> bool {
        self.status.conditions.is_true(r#type)
    }

    pub fn is_ready(&self) -> bool {
        self.has_condition("Ready")
    }

    /// Whether each readiness gate's condition is true.
    pub fn gates_are_open(&self) -> bool {
        let met = self.status.conditions.0.iter().filter(|condition| condition.status == "True");
        let met: BTreeSet<_> = met.map(|condition| &condition.r#type).collect();
        self.spec.readiness_gates.iter().all(|gate| met.contains(&gate.condition_type))
    }

    /// Whether it has run to its end, and will not run again.
    pub fn is_finished(&self) -> bool {
        is_finished(&self.status.phase)
    }

    /// The PersistentVolumeClaims of its volumes, from when it is given a node until its grace period has been
    /// ended. As upstream, a Pod that has finished still counts.
    pub fn claims_in_use(&self) -> impl Iterator<Item = String> {
        let is_over = self.metadata.deletion_grace_period_seconds == Some(0);
        let volumes = if self.spec.node_name.is_empty() || is_over { &[][..] } else { &self.spec.volumes };
        volumes.iter().filter_map(|volume| match &volume.persistent_volume_claim {
            Some(source) => Some(source.claim_name.clone()),
            None => volume.ephemeral.as_ref().map(|_| format!("{}-{}", self.metadata.name, volume.name)),
        })
    }

    /// The containers that run for as long as the Pod does.
    pub fn serving_containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.containers.iter().chain(self.spec.init_containers.iter().filter(|container| container.is_sidecar()))
    }

    /// The serving container that declares a port or, if the Pod declares none at all, the first.
    pub fn container_at(&self, number: i32, protocol: &str) -> Option<&Container> {
        let declares_none = self.serving_containers().all(|container| container.ports.is_empty());
        let is_it = |port: &ContainerPort| port.container_port == number && port.protocol == protocol;
        self.serving_containers().find(|container| declares_none || container.ports.iter().any(is_it))
    }
}

/// As in `8080/TCP (http)`.
impl fmt::Display for ContainerPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_port(f, self.container_port, &self.protocol, &self.name)
    }
}

impl Container {
    /// Whether this init container keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        is_sidecar(&self.restart_policy)
    }
}

pub(crate) fn is_finished(phase: &str) -> bool {
    matches!(phase, "Succeeded" | "Failed")
}

pub(crate) fn is_sidecar(restart_policy: &str) -> bool {
    restart_policy == "Always"
}

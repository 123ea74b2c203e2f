//! The few fields of a Pod that are read for many Pods at once.
//!
//! A Service's plan reads all of its Pods for each change to one, and so does a ReplicaSet's. Parsing them each time
//! would be nearly all of the work, so an object [keeps](crate::Object::pod) this view once it has been read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::pod_requests::{ResourceList, peak};
use crate::api::{ContainerPort, is_finished, is_sidecar};
use crate::well_known::{CONTAINER_PODS, SIMULATED_RUNTIME, TOO_MANY_PODS};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Fields")]
pub struct PodSummary {
    /// Empty while it waits for one.
    pub node: Box<str>,
    /// Whether it asks for the default scheduler, and has no scheduling gates.
    pub is_schedulable: bool,
    pub address: Option<Ipv4Addr>,
    pub is_finished: bool,
    pub is_ready: bool,
    /// When it last became ready, or stopped being so.
    pub readiness_changed: Option<Timestamp>,
    pub hostname: Box<str>,
    pub subdomain: Box<str>,
    /// Those of the containers that run for as long as the Pod does.
    pub named_ports: Box<[ContainerPort]>,
    /// Whether one of those containers takes a port of its node.
    pub has_host_ports: bool,
    /// Whether a volume is a PersistentVolumeClaim.
    pub has_claims: bool,
    /// Whether its kubelet has reported that some container is not ready.
    pub has_unready_containers: bool,
    /// Whether it has not finished, and has the address of a Pod of containers on one of the cluster's own nodes.
    pub runs_containers: bool,
    /// Whether it is held back by the limit on those.
    pub waits_for_room: bool,
    pub priority: i32,
    /// Whether its class says so, or its containers' IDs do.
    pub is_simulated: bool,
    /// When its kubelet admitted it.
    pub start_time: Option<Timestamp>,
    /// Whether its status has a `nominatedNodeName`.
    pub is_nominated: bool,
    /// Of its Pod affinity and anti-affinity, if it has either.
    pub pod_affinity: Option<Digest>,
    /// Of what its spec asks of the scheduler, except for claims.
    pub constraints: Digest,
    /// Of the message that says why it is unschedulable.
    pub unschedulable: Option<Digest>,
    requests: Box<[(Box<str>, u64)]>,
}

/// Stands for a part of a Pod that is only compared with that of other Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(u64);

impl Digest {
    pub fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(json).map(|raw| Self::of(raw.get()))
    }
}

impl PodSummary {
    pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

    /// Whether it has a node, and has not finished.
    pub fn occupies_node(&self) -> bool {
        !self.node.is_empty() && !self.is_finished
    }

    /// The [amount](super::resource_amount) of each resource that it needs, of which the first is one of `pods`.
    pub fn requests(&self) -> impl Iterator<Item = (&str, u64)> {
        [("pods", 1)].into_iter().chain(self.requests.iter().map(|(name, amount)| (&**name, *amount)))
    }

    /// The number of a port that it declares.
    pub fn port_named(&self, name: &str, protocol: &str) -> Option<i32> {
        let found = self.named_ports.iter().find(|port| port.name == name && port.protocol == protocol);
        found.map(|port| port.container_port)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Box<str>,
    scheduler_name: String,
    scheduling_gates: Vec<IgnoredAny>,
    hostname: Box<str>,
    subdomain: Box<str>,
    containers: Option<Vec<Container>>,
    init_containers: Vec<Container>,
    volumes: Vec<Volume>,
    priority: i32,
    runtime_class_name: String,
    resources: Resources,
    overhead: ResourceList,
    affinity: Affinity,
    node_selector: Option<Digest>,
    tolerations: Option<Digest>,
    topology_spread_constraints: Option<Digest>,
    preemption_policy: Option<Digest>,
}

#[derive(Default, Deserialize, Hash)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<Digest>,
    pod_affinity: Option<Digest>,
    pod_anti_affinity: Option<Digest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    ports: Vec<ContainerPort>,
    restart_policy: String,
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    #[serde(rename = "hostIP")]
    host_ip: String,
    conditions: Vec<Condition>,
    start_time: Option<String>,
    nominated_node_name: String,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    #[serde(rename = "containerID")]
    container_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: Option<String>,
    message: Option<String>,
    last_transition_time: Option<String>,
}

impl From<Fields> for PodSummary {
    fn from(Fields { spec, status }: Fields) -> Self {
        let of_type = |wanted: &'static str| status.conditions.iter().filter(move |it| it.r#type == wanted);
        let requests = peak(
            spec.init_containers.iter().map(|it| (&it.resources.requests, is_sidecar(&it.restart_policy))),
            spec.containers.iter().flatten().map(|it| &it.resources.requests),
            &spec.resources.requests,
            &spec.overhead,
        );
        let sidecars = spec.init_containers.into_iter().filter(|container| is_sidecar(&container.restart_policy));
        let ports = spec.containers.into_iter().flatten().chain(sidecars).flat_map(|container| container.ports);
        let mut host_ports = Vec::new();
        let note_host_port = |port: &ContainerPort| {
            host_ports
                .extend((port.host_port > 0).then(|| Digest::of((port.host_port, &port.protocol, &port.host_ip))));
        };
        let named_ports = ports.inspect(note_host_port).filter(|port| !port.name.is_empty()).collect();
        let placement = (&spec.affinity, spec.node_selector, spec.tolerations, spec.topology_spread_constraints);
        let size = (&requests, &host_ports, &spec.runtime_class_name, spec.priority, spec.preemption_policy);
        let pod_affinity = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity);
        let has_simulated_id = |it: &ContainerStatus| it.container_id.starts_with(SIMULATED_RUNTIME);
        let unschedulable = of_type("PodScheduled").find(|it| it.reason.as_deref() == Some("Unschedulable"));
        let (address, is_finished) = (status.pod_ip.parse::<Ipv4Addr>().ok(), is_finished(&status.phase));
        let has_container_address =
            address.is_some_and(|it| CONTAINER_PODS.contains(&it) || status.pod_ip == status.host_ip);
        let lacks_room = |condition: &Condition| condition.reason.as_deref() == Some(TOO_MANY_PODS);
        Self {
            priority: spec.priority,
            is_simulated: spec.runtime_class_name == SIMULATED_RUNTIME
                || status.container_statuses.iter().any(has_simulated_id),
            start_time: status.start_time.as_ref().map(|time| time.parse().unwrap_or(Timestamp::MAX)),
            is_nominated: !status.nominated_node_name.is_empty(),
            pod_affinity: (pod_affinity != (None, None)).then(|| Digest::of(pod_affinity)),
            constraints: Digest::of((placement, size)),
            unschedulable: unschedulable.map(|it| Digest::of(it.message.as_deref().unwrap_or_default())),
            has_host_ports: !host_ports.is_empty(),
            requests,
            runs_containers: !is_finished && has_container_address && status.host_ip.starts_with("127."),
            waits_for_room: !is_finished && of_type("PodReadyToStartContainers").any(lacks_room),
            node: spec.node_name,
            is_schedulable: spec.scheduler_name == Self::DEFAULT_SCHEDULER && spec.scheduling_gates.is_empty(),
            address,
            is_finished,
            is_ready: of_type("Ready").any(|ready| ready.status == "True"),
            // The API takes a few times that a `Timestamp` cannot hold.
            readiness_changed: of_type("Ready").next().and_then(|it| it.last_transition_time.as_ref()?.parse().ok()),
            has_unready_containers: of_type("ContainersReady").any(|ready| ready.status != "True"),
            hostname: spec.hostname,
            subdomain: spec.subdomain,
            named_ports,
            has_claims: spec.volumes.iter().any(|it| it.persistent_volume_claim.or(it.ephemeral).is_some()),
        }
    }
}

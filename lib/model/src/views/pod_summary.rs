//! The few fields of a Pod that are read for many Pods at once.
//!
//! A Service's plan reads all of its Pods for each change to one, and so does a ReplicaSet's. Parsing them each time
//! would be nearly all of the work, so an object [keeps](crate::Object::pod) this view once it has been read.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::{ContainerPort, is_finished, is_sidecar};
use crate::well_known::{CONTAINER_PODS, TOO_MANY_PODS};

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
}

impl PodSummary {
    pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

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
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    ports: Vec<ContainerPort>,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    #[serde(rename = "hostIP")]
    host_ip: String,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: Option<String>,
    last_transition_time: Option<String>,
}

impl From<Fields> for PodSummary {
    fn from(Fields { spec, status }: Fields) -> Self {
        let of_type = |wanted: &'static str| status.conditions.iter().filter(move |it| it.r#type == wanted);
        let sidecars = spec.init_containers.into_iter().filter(|container| is_sidecar(&container.restart_policy));
        let ports = spec.containers.into_iter().flatten().chain(sidecars).flat_map(|container| container.ports);
        let mut has_host_ports = false;
        let named_ports =
            ports.inspect(|port| has_host_ports |= port.host_port > 0).filter(|port| !port.name.is_empty()).collect();
        let (address, is_finished) = (status.pod_ip.parse::<Ipv4Addr>().ok(), is_finished(&status.phase));
        let has_container_address =
            address.is_some_and(|it| CONTAINER_PODS.contains(&it) || status.pod_ip == status.host_ip);
        let lacks_room = |condition: &Condition| condition.reason.as_deref() == Some(TOO_MANY_PODS);
        Self {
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
            has_host_ports,
            has_claims: spec.volumes.iter().any(|it| it.persistent_volume_claim.or(it.ephemeral).is_some()),
        }
    }
}

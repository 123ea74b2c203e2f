//! Typed readings of stored objects, with only the fields that the controllers and the proxy use.
//!
//! A view must fit whatever the schema allows, so that reading one cannot fail: every field has a default, numbers
//! are as wide as the schema's, and addresses stay text until a method parses them.

mod definition;
mod endpoints;
mod ingress;
mod node;
mod pod;
mod pod_inputs;
mod pod_summary;
mod service;

use std::collections::BTreeMap;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::definition::{DefinedVersion, Definition, KindNames};
pub use self::endpoints::{
    Endpoint, EndpointAddress, EndpointConditions, EndpointPort, EndpointSlice, EndpointSubset, Endpoints,
};
pub use self::ingress::{Ingress, IngressBackend, IngressPath};
pub use self::node::{Node, Taint};
pub use self::pod::{Container, ContainerPort, Pod};
pub use self::pod_inputs::{Input, PodInputs};
pub use self::pod_summary::PodSummary;
pub use self::service::{Service, ServicePort, TargetPort};

/// A view of the objects of one kind.
pub trait View: DeserializeOwned {
    /// Where the store keeps the kind: its plural, and its group if it has one.
    const COLLECTION: &'static str;
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub generation: i64,
    pub deletion_grace_period_seconds: Option<i64>,
}

/// An object of any kind.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PartialObjectMetadata {
    pub metadata: Metadata,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

fn is_true(conditions: &[Condition], r#type: &str) -> bool {
    conditions.iter().any(|condition| condition.r#type == r#type && condition.status == "True")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectReference {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// Go writes an empty list as `null` where the field is never omitted.
fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

fn write_port(f: &mut fmt::Formatter<'_>, number: i32, protocol: &str, name: &str) -> fmt::Result {
    if name.is_empty() { write!(f, "{number}/{protocol}") } else { write!(f, "{number}/{protocol} ({name})") }
}

/// A port number, if it is one.
pub fn port_number(number: i32) -> Option<u16> {
    u16::try_from(number).ok().filter(|&port| port != 0)
}

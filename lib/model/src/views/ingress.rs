//! An Ingress: which Service an HTTP request should reach, by its host and its path.

use serde::Deserialize;

use super::{View, nullable};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ingress {
    pub metadata: IngressMetadata,
    pub spec: IngressSpec,
}

impl View for Ingress {
    const COLLECTION: &'static str = "ingresses.networking.k8s.io";
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressMetadata {
    /// The server writes it in one form, so the texts sort as the times do.
    pub creation_timestamp: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressSpec {
    pub default_backend: Option<IngressBackend>,
    pub rules: Vec<IngressRule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct IngressRule {
    /// Empty in a rule for any host.
    pub host: String,
    pub http: HttpRule,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct HttpRule {
    #[serde(deserialize_with = "nullable")]
    pub paths: Vec<IngressPath>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressPath {
    pub path: String,
    pub path_type: String,
    pub backend: IngressBackend,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct IngressBackend {
    service: Option<ServiceBackend>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ServiceBackend {
    name: String,
    port: ServiceBackendPort,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ServiceBackendPort {
    name: String,
    number: i32,
}

impl IngressBackend {
    /// The Service's name, and its port's name or number. `None` if the backend is some other resource.
    pub fn service(&self) -> Option<(&str, String)> {
        let ServiceBackend { name, port } = self.service.as_ref()?;
        Some((name, if port.name.is_empty() { port.number.to_string() } else { port.name.clone() }))
    }
}

//! Aggregation: an APIService hands one version of a group to an *extension API server*, such as metrics-server.
//!
//! Such a server keeps its own objects, and none of them is in the store. Requests for them are authorised here, and then
//! [passed on](transport) under the caller's name. Each server is [checked](availability) from time to time, which also
//! tells discovery what it serves. Controllers reach its objects through an [`AggregatedKind`].
//!
//! The built-in versions of groups cannot be handed over, so no APIService can lock the cluster's owner out.

mod availability;
mod kind;
mod transport;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use kicksled_model::api::EndpointSlice;
use kicksled_model::json::{self, items, text};
use kicksled_model::schema::RESOURCES;
use kicksled_model::{Object, names};
use kicksled_store::{Entry, Key, Prefix, Snapshot, lock};
use serde_json::Value;

pub use self::availability::{Check, Discovery, Occasion};
pub use self::kind::AggregatedKind;
pub use self::transport::ExtensionNetwork;
use crate::{Credentials, Destination};

/// The collection of APIServices.
pub const API_SERVICES: &str = "apiservices.apiregistration.k8s.io";

/// The writer of an APIService's status. It is a part of the API, and cannot be switched off.
pub const AGGREGATOR: &str = "aggregator";

const SERVICE_LABEL: &str = "kubernetes.io/service-name";

/// What an APIService with a Service asks for.
#[derive(Clone, PartialEq)]
pub struct Extension {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) group_priority: i64,
    pub(crate) version_priority: i64,
    service: Key,
    port: u16,
    /// As PEM. `None` if the server's certificate is not to be verified.
    authorities: Option<Vec<u8>>,
}

impl Extension {
    pub fn all(snapshot: &Snapshot<Object>) -> impl Iterator<Item = Self> {
        snapshot.under(&Prefix::collection(API_SERVICES)).filter_map(|entry| Self::of(entry))
    }

    /// The one that serves a version of a group, and why it is not available, if it is not.
    pub fn serving(snapshot: &Snapshot<Object>, group: &str, version: &str) -> Option<(Self, Option<String>)> {
        if snapshot.count(API_SERVICES) == 0 {
            return None;
        }
        let entry = snapshot.get(&Key::new(API_SERVICES, "", &format!("{version}.{group}")))?;
        let extension = Self::of(entry).filter(|it| it.version == version)?;
        let status = entry.value.view::<Value>()["status"].take();
        let problem = match items(&status["conditions"]).find(|condition| condition["type"] == "Available") {
            Some(available) => (available["status"] != "True").then(|| text(&available["message"]).to_owned()),
            None => Some("it has not been checked yet".to_owned()),
        };
        Some((extension, problem))
    }

    /// `None` if it is local, or was stored without being valid.
    fn of(entry: &Entry<Object>) -> Option<Self> {
        let spec = entry.value.view::<Value>()["spec"].take();
        let (service, [group, version]) = (spec.get("service")?, ["group", "version"].map(|it| text(&spec[it])));
        names::dns_subdomain(group).and(names::dns_1035_label(version)).ok()?;
        let extension = Self {
            group: group.to_owned(),
            version: version.to_owned(),
            group_priority: spec["groupPriorityMinimum"].as_i64().unwrap_or_default(),
            version_priority: spec["versionPriority"].as_i64().unwrap_or_default(),
            service: Key::new("services", text(&service["namespace"]), text(&service["name"])),
            port: service["port"].as_u64()?.try_into().ok()?,
            authorities: (spec["insecureSkipTLSVerify"] != true)
                .then(|| json::bytes(&spec["caBundle"]).unwrap_or_default()),
        };
        let is_builtin = RESOURCES.iter().any(|resource| resource.group == group && resource.version == version);
        (!is_builtin && extension.name() == entry.key.name()).then_some(extension)
    }

    /// That of its APIService.
    pub fn name(&self) -> String {
        format!("{}.{}", self.version, self.group)
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    /// Whether the object is its Service, or one of that Service's EndpointSlices.
    pub fn is_reached_through(&self, Entry { key, value, .. }: &Entry<Object>) -> bool {
        let is_in_scope = key.collection() == EndpointSlice::COLLECTION && key.scope() == self.service.scope();
        *key == self.service || (is_in_scope && value.label(SERVICE_LABEL) == Some(self.service.name()))
    }

    fn destination(&self) -> Destination {
        Destination::Service {
            namespace: self.service.scope().into(),
            name: self.service.name().into(),
            port: self.port,
        }
    }
}

/// The way to a cluster's extension API servers, and what is known of them.
pub struct Extensions {
    network: Arc<dyn ExtensionNetwork>,
    credentials: Credentials,
    /// By the name of the APIService.
    checks: Mutex<BTreeMap<String, Arc<Check>>>,
}

impl Extensions {
    pub fn new(network: Arc<dyn ExtensionNetwork>, credentials: Credentials) -> Arc<Self> {
        Arc::new(Self { network, credentials, checks: Mutex::default() })
    }

    /// The latest check of each server.
    pub fn checks(&self) -> Vec<Arc<Check>> {
        lock(&self.checks).values().cloned().collect()
    }

    pub(crate) fn check_of(&self, extension: &Extension) -> Option<Arc<Check>> {
        lock(&self.checks).get(&extension.name()).cloned()
    }
}

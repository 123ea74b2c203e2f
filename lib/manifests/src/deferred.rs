//! The manifests that a webhook must see. They are applied once the cluster runs, since the webhook's server may be one
//! of its Pods.

use std::net::Ipv4Addr;
use std::time::Duration;

use kicksled_apiserver::registry::Request;
use kicksled_apiserver::{Api, Catalog, Stop};
use kicksled_controllers::{CONTAINERS_UNAVAILABLE, Nodes};
use kicksled_model::Object;
use kicksled_model::api::{ContainerStatus, Pod, Resource, Service};
use kicksled_model::json::{items, text};
use kicksled_model::well_known::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use kicksled_proxy::{Dialer, gateway};
use kicksled_store::{Key, Prefix, Snapshot};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::apply::{Target, apply};
use super::{Manifest, refuse};

/// For the Pods that serve webhooks to start listening, once their images are there.
const SERVER_TIMEOUT: Duration = Duration::from_secs(30);

/// Nothing in the log says when a process begins to listen.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub struct Deferred(pub(super) Vec<Manifest>);

impl Deferred {
    /// One that fails is tried again after the others, which may bring what it needs.
    pub async fn apply(self, mut api: &Api, dialer: &Dialer, nodes: &Nodes) -> Result<(), String> {
        let (mut waiting, mut deadline) = (self.0, Instant::now() + SERVER_TIMEOUT);
        while !waiting.is_empty() {
            // A webhook that may fail would otherwise be passed over only because its server is still starting.
            servers_listen(api, dialer, nodes, &mut deadline).await;
            let (count, mut errors) = (waiting.len(), Vec::new());
            for manifest in std::mem::take(&mut waiting) {
                if let Err(why) = apply(&mut api, &manifest).await {
                    errors.push(format!("{}: {}: {why}", manifest.location, manifest.subject()));
                    waiting.push(manifest);
                }
            }
            drop(timeout_at(deadline, api.store.settled(SERVER_TIMEOUT)).await);
            if waiting.len() == count {
                // A webhook's URL may lead to a Pod too.
                let may_be_starting = errors.iter().any(|error| error.contains("connection refused"))
                    && any_pod(api, |pod| may_serve(nodes, pod));
                if !may_be_starting || Instant::now() >= deadline {
                    errors.push("webhooks are asked once the cluster runs, so the other manifests were applied".into());
                    return refuse(errors);
                }
                sleep(RETRY_INTERVAL).await;
            }
        }
        Ok(())
    }
}

impl Target for &Api {
    fn now(&self) -> (Snapshot<Object>, Catalog) {
        (self.store.snapshot(), self.catalog())
    }

    async fn write(&mut self, request: &Request) -> Result<(), Stop> {
        let answer = Api::write(self, request).await?;
        answer.warnings.iter().for_each(|warning| tracing::warn!("{}: {warning}", answer.key));
        Ok(())
    }
}

/// Waits until each Service that a webhook names, and that selects a real Pod, takes a connection. The deadline
/// moves on while an image is being pulled.
async fn servers_listen(api: &Api, dialer: &Dialer, nodes: &Nodes, deadline: &mut Instant) {
    for (service, port) in services_of_webhooks(&api.store.snapshot()) {
        while Instant::now() < *deadline && selects_a_real_pod(&api.store.snapshot(), nodes, &service) {
            let backends = gateway::backends(&api.store.snapshot(), &service, Some(&port)).unwrap_or_default();
            if let Some(&backend) = backends.iter().find(|backend| !dialer.is_stand_in(backend.ip()))
                && let Ok(Ok(_)) = timeout_at(*deadline, dialer.connect(backend, Ipv4Addr::LOCALHOST.into())).await
            {
                break;
            }
            if any_pod(api, is_pulling) {
                *deadline = Instant::now() + SERVER_TIMEOUT;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }
}

/// Each with its port.
fn services_of_webhooks(snapshot: &Snapshot<Object>) -> Vec<(Key, String)> {
    let mut services = Vec::new();
    for collection in [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS] {
        for entry in snapshot.under(&Prefix::collection(collection)) {
            let configuration: Value = entry.value.view();
            let named = items(&configuration["webhooks"]).filter_map(|hook| hook["clientConfig"].get("service"));
            services.extend(named.map(|it| {
                (Key::new(Service::COLLECTION, text(&it["namespace"]), text(&it["name"])), it["port"].to_string())
            }));
        }
    }
    services
}

fn selects_a_real_pod(snapshot: &Snapshot<Object>, nodes: &Nodes, key: &Key) -> bool {
    let Some(service) = snapshot.get(key).map(|entry| Service::read(&entry.value)) else { return false };
    kicksled_controllers::selected(snapshot, key, &service).iter().any(|pod| may_serve(nodes, &pod.value))
}

/// Whether a Pod runs a real program, or can be expected to soon.
fn may_serve(nodes: &Nodes, pod: &Object) -> bool {
    let is_stuck = |status: &ContainerStatus| status.lacks_image() || status.waiting_for().0 == CONTAINERS_UNAVAILABLE;
    let pod = Pod::read(pod);
    !pod.is_finished() && nodes.has_worker(&pod) && !pod.container_statuses().iter().any(is_stuck)
}

fn any_pod(api: &Api, holds: impl Fn(&Object) -> bool) -> bool {
    api.store.snapshot().under(&Prefix::collection(Pod::COLLECTION)).any(|pod| holds(&pod.value))
}

fn is_pulling(pod: &Object) -> bool {
    pod.pod().runs_containers && Pod::read(pod).container_statuses().iter().any(ContainerStatus::is_pulling)
}

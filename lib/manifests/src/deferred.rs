//! The manifests that a webhook must see. They are applied once the cluster runs, since the webhook's server may be one
//! of its Pods.

use std::net::Ipv4Addr;
use std::time::Duration;

use kicksled_apiserver::registry::Request;
use kicksled_apiserver::{Api, Catalog, Stop};
use kicksled_model::Object;
use kicksled_model::api::{Pod, Resource, Service};
use kicksled_model::json::{items, text};
use kicksled_model::well_known::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use kicksled_proxy::{Dialer, gateway};
use kicksled_store::{Key, Prefix, Snapshot};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::apply::{Target, apply};
use super::{Manifest, refuse};

/// For the process Pods that serve webhooks to start listening.
const SERVER_TIMEOUT: Duration = Duration::from_secs(30);

/// Nothing in the log says when a process begins to listen.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub struct Deferred(pub(super) Vec<Manifest>);

impl Deferred {
    /// One that fails is tried again after the others, which may bring what it needs.
    pub async fn apply(self, mut api: &Api, dialer: &Dialer) -> Result<(), String> {
        let (mut waiting, deadline) = (self.0, Instant::now() + SERVER_TIMEOUT);
        while !waiting.is_empty() {
            // A webhook that may fail would otherwise be passed over only because its server is still starting.
            drop(timeout_at(deadline, servers_listen(api, dialer)).await);
            let (count, mut errors) = (waiting.len(), Vec::new());
            for manifest in std::mem::take(&mut waiting) {
                if let Err(why) = apply(&mut api, &manifest).await {
                    errors.push(format!("{}: {}: {why}", manifest.location, manifest.subject()));
                    waiting.push(manifest);
                }
            }
            drop(timeout_at(deadline, api.store.settled(SERVER_TIMEOUT)).await);
            if waiting.len() == count {
                // A webhook's URL may lead to a process Pod too.
                let may_be_starting = errors.iter().any(|error| error.contains("connection refused"))
                    && api.store.snapshot().under(&Prefix::collection(Pod::COLLECTION)).any(|pod| runs(&pod.value));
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

/// Waits until each Service that a webhook names, and that selects a process Pod, takes a connection.
async fn servers_listen(api: &Api, dialer: &Dialer) {
    for (service, port) in services_of_webhooks(&api.store.snapshot()) {
        while selects_a_process(&api.store.snapshot(), &service) {
            let backends = gateway::backends(&api.store.snapshot(), &service, Some(&port)).unwrap_or_default();
            match backends.first() {
                Some(&backend) if dialer.connect(backend, Ipv4Addr::LOCALHOST.into()).await.is_ok() => break,
                _ => sleep(RETRY_INTERVAL).await,
            }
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

fn selects_a_process(snapshot: &Snapshot<Object>, key: &Key) -> bool {
    let Some(service) = snapshot.get(key).map(|entry| Service::read(&entry.value)) else { return false };
    kicksled_controllers::selected(snapshot, key, &service).iter().any(|pod| runs(&pod.value))
}

fn runs(pod: &Object) -> bool {
    !pod.pod().is_finished && Pod::read(pod).is_process()
}

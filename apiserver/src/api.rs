//! The registry on a running store: prepare, commit, and if another write came first, prepare again.

use std::sync::Arc;

use kicksled_model::Object;
use kicksled_store::Store;

use crate::registry::{Answer, Prepared, Registry, Request};
use crate::webhooks::{Network, WebhookRetries};
use crate::{ApiError, Catalog, Faults};

/// The way to write to a cluster, for clients and controllers alike. Cheap to clone.
#[derive(Clone)]
pub struct Api {
    pub registry: Arc<Registry>,
    pub store: Store<Object>,
    /// Only requests over HTTP meet them.
    pub faults: Faults,
    pub(crate) network: Option<Arc<dyn Network>>,
    /// Held while the OpenAPI v2 document is built, which takes tens of megabytes.
    pub(crate) openapi_lock: Arc<tokio::sync::Mutex<()>>,
}

impl Api {
    /// One that can call no webhook.
    pub fn new(registry: Arc<Registry>, store: Store<Object>) -> Self {
        Self { registry, store, faults: Faults::default(), network: None, openapi_lock: Arc::default() }
    }

    /// One that reaches webhooks over this network.
    pub fn calling_through(self, network: Arc<dyn Network>) -> Self {
        Self { network: Some(network), ..self }
    }

    /// The kinds that are served now.
    pub fn catalog(&self) -> Catalog {
        self.registry.catalog().at(&self.store.snapshot())
    }

    /// A lost race is never reported. Whether the request still makes sense is for the registry to say, from the newer
    /// snapshot: a patch applies again, while an update of a stale version is now a conflict.
    pub async fn write(&self, request: &Request) -> Result<Answer, ApiError> {
        let mut tries = WebhookRetries::on(self);
        loop {
            let Prepared { commit, answer } = tries.prepare(request).await?;
            let Some(commit) = commit else { return Ok(answer) };
            match self.store.commit(commit).await {
                Ok(change) => {
                    self.establish(&change.key, &request.kind).await?;
                    return Ok(Answer { revision: Some(change.revision), ..answer });
                }
                Err(refusal) if refusal.is_lost_race() => {}
                Err(refusal) => return Err(refusal.into()),
            }
        }
    }

    /// What a write would commit, once its webhooks have been heard.
    pub async fn prepare(&self, request: &Request) -> Result<Prepared, ApiError> {
        WebhookRetries::on(self).prepare(request).await
    }

    /// The refusal for an object that a collection does not have.
    pub fn not_found(&self, collection: &str, name: &str) -> ApiError {
        self.catalog().not_found(collection, name)
    }
}

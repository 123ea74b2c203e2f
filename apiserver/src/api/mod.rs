//! The registry on a running store: prepare, commit, and if another write came first, prepare again.

mod extensions;
mod webhook_retries;

use std::sync::Arc;

use jiff::Timestamp;
use kicksled_model::Object;
use kicksled_store::{Origin, Store};

pub(crate) use self::webhook_retries::WebhookRetries;
use crate::registry::{Answer, Prepared, Registry, Request, WriteResult};
use crate::webhooks::Network;
use crate::{ApiError, Catalog, DEFINITION_CONTROLLER, Extensions, Faults, StatusReason, establish};

/// The way to write to a cluster. It retries a request whose guard has failed. Cheap to clone.
#[derive(Clone)]
pub struct Api {
    pub registry: Arc<Registry>,
    pub store: Store<Object>,
    /// They affect only requests over HTTP.
    pub faults: Faults,
    pub(crate) network: Option<Arc<dyn Network>>,
    /// `None` if it cannot reach extension API servers.
    pub extensions: Option<Arc<Extensions>>,
    /// Held while the OpenAPI v2 document is built, which takes tens of megabytes.
    pub(crate) openapi_lock: Arc<tokio::sync::Mutex<()>>,
}

impl Api {
    /// An API that cannot call webhooks.
    pub fn new(registry: Arc<Registry>, store: Store<Object>) -> Self {
        Self {
            registry,
            store,
            faults: Faults::default(),
            network: None,
            extensions: None,
            openapi_lock: Arc::default(),
        }
    }

    /// Lets it call webhooks over this network.
    pub fn calling_through(self, network: Arc<dyn Network>) -> Self {
        Self { network: Some(network), ..self }
    }

    /// The kinds that are served now.
    pub fn catalog(&self) -> Catalog {
        self.registry.catalog().at(&self.store.snapshot())
    }

    /// If it writes a definition, that kind is served before anybody is told.
    pub async fn write(&self, request: &Request) -> Result<Answer, ApiError> {
        let answer = self.commit(request).await?;
        let is_written = answer.result != WriteResult::Unchanged && !request.dry_run;
        while is_written
            && let Some(write) =
                establish(self.registry.catalog(), &self.store.snapshot(), &answer.key, Timestamp::now())
        {
            match self.commit(&Request::new(request.kind.clone(), write, Origin::new(DEFINITION_CONTROLLER))).await {
                Ok(_) => break,
                Err(error) if error.reason() == StatusReason::Conflict => {}
                Err(error) => return Err(error),
            }
        }
        Ok(answer)
    }

    /// A lost race is never reported. Whether the request still makes sense is for the registry to say, from the newer
    /// snapshot: a patch applies again, while an update of a stale version is now a conflict.
    async fn commit(&self, request: &Request) -> Result<Answer, ApiError> {
        let mut retries = WebhookRetries::on(self);
        loop {
            let Prepared { transaction, answer } = retries.prepare(request).await?;
            let Some(transaction) = transaction else { return Ok(answer) };
            match self.store.commit(transaction).await {
                Err(refusal) if refusal.is_lost_race() => {}
                outcome => return Ok(Answer { revision: Some(outcome?.revision), ..answer }),
            }
        }
    }

    /// What a write would commit, once its webhooks have answered.
    pub async fn prepare(&self, request: &Request) -> Result<Prepared, ApiError> {
        WebhookRetries::on(self).prepare(request).await
    }

    /// The refusal for an object that a collection does not have.
    pub fn not_found(&self, collection: &str, name: &str) -> ApiError {
        self.catalog().not_found(collection, name)
    }
}

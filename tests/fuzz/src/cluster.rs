//! The real registry over a snapshot, with no disk, no threads and no clock.

use std::sync::Arc;

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, Answer, FieldValidation, Registry, Request, Write, decode_stored};
use kicksled_apiserver::{ApiError, Kind, Stop};
use kicksled_model::Object;
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Origin, Retention, Snapshot, Writer};
use serde_json::json;

#[derive(Clone)]
pub struct Cluster {
    pub registry: Registry,
    pub snapshot: Snapshot<Object>,
}

impl Cluster {
    pub fn with_namespaces(names: &[&str]) -> Self {
        let writer =
            Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default()).unwrap();
        let registry = Registry::new("10.96.0.0/16".parse().unwrap());
        let mut cluster = Self { registry, snapshot: writer.snapshot().clone() };
        let kind = cluster.kind("namespaces");
        for name in names {
            cluster.write(Write::new(kind.key("", ""), Action::Create(json!({"metadata": {"name": name}})))).unwrap();
        }
        cluster
    }

    pub fn kind(&self, collection: &str) -> Arc<Kind> {
        self.registry.catalog().at(&self.snapshot).by_collection(collection).unwrap()
    }

    /// Prepares a write, and commits it.
    pub fn write(&mut self, write: Write) -> Result<Answer, ApiError> {
        let mut request = Request::new(self.kind(write.key.collection()), write, Origin::new("fuzz"));
        request.field_validation = FieldValidation::Warn;
        let prepared = self
            .registry
            .prepare(&self.snapshot, &request, Timestamp::UNIX_EPOCH, &mut Rng::with_seed(1))
            .map_err(|stop| match stop {
            Stop::Denied(error) => error,
            Stop::NeedsWebhooks(_) => ApiError::bad_request("no webhook can be called while fuzzing"),
        })?;
        if let Some(transaction) = prepared.transaction {
            self.snapshot.rehearse(transaction).expect("nothing has changed since the commit was prepared");
        }
        Ok(prepared.answer)
    }
}

//! The registry on a running store: prepare, commit, and if another write came first, prepare again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use jiff::Timestamp;
use kicksled_model::Object;
use kicksled_store::{Entry, Key, Origin, Store};

use crate::registry::{Answer, Prepared, Registry, Request};
use crate::webhooks::{Network, Replies, Reply, make_call};
use crate::{ApiError, Catalog, Faults, Kind, establish};

/// An object that changes each time that its webhooks are asked would keep a request going for ever.
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(60);

/// Cheap to clone.
#[derive(Clone)]
pub struct Api {
    pub registry: Arc<Registry>,
    pub store: Store<Object>,
    /// Only requests over HTTP meet them.
    pub faults: Faults,
    network: Option<Arc<dyn Network>>,
}

/// What stays the same however often one request is prepared, so that no webhook is asked the same thing twice.
struct Tries {
    now: Timestamp,
    seed: u64,
    replies: Replies,
    began: Instant,
}

impl Api {
    /// One that can call no webhook.
    pub fn new(registry: Arc<Registry>, store: Store<Object>) -> Self {
        Self { registry, store, faults: Faults::default(), network: None }
    }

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
        let mut tries = Tries::new();
        loop {
            let Prepared { commit, answer } = self.prepare_within(&mut tries, request).await?;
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

    /// Writes that do not depend on each other, together, so that they share syncs.
    pub async fn write_all(&self, requests: &[Request]) -> Vec<Result<Answer, ApiError>> {
        let mut answers = Vec::with_capacity(requests.len());
        for some in requests.chunks(256) {
            answers.extend(join_all(some.iter().map(|request| self.write(request))).await);
        }
        answers
    }

    /// What a write would commit, once its webhooks have been heard.
    pub async fn prepare(&self, request: &Request) -> Result<Prepared, ApiError> {
        self.prepare_within(&mut Tries::new(), request).await
    }

    /// The refusal for an object that a collection does not have.
    pub fn not_found(&self, collection: &str, name: &str) -> ApiError {
        let kind = self.catalog().by_collection(collection);
        kind.map_or_else(ApiError::no_such_path, |kind| ApiError::not_found(&kind, name))
    }

    /// Puts what a client of this kind should see in the place of each entry whose stored bytes are not that.
    pub(crate) async fn serve<'a>(
        &self,
        kind: &Kind,
        entries: impl IntoIterator<Item = &'a mut Arc<Entry<Object>>>,
    ) -> Result<(), ApiError> {
        let Some(custom) = kind.as_custom() else { return Ok(()) };
        let mut others = Vec::from_iter(entries.into_iter().filter(|entry| !custom.serves_as_stored(entry)));
        for some in others.chunks_mut(500) {
            let objects = Vec::from_iter(some.iter().map(|entry| &entry.value));
            let trees = self.with_webhooks(|replies| custom.read(&objects, replies)).await?;
            for (entry, tree) in some.iter_mut().zip(trees) {
                let object = Object::in_version(tree, &kind.api_version).map_err(ApiError::internal)?;
                **entry = Arc::new(entry.with_value(object));
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Repeats something that may need webhooks, until it has their replies.
    pub(crate) async fn with_webhooks<T>(
        &self,
        attempt: impl FnMut(&Replies) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        self.until_answered(&mut Tries::new(), attempt).await
    }

    async fn prepare_within(&self, tries: &mut Tries, request: &Request) -> Result<Prepared, ApiError> {
        let Tries { now, seed, .. } = *tries;
        self.until_answered(tries, |replies| {
            self.registry.prepare_with(replies, &self.store.snapshot(), request, now, &mut Rng::with_seed(seed))
        })
        .await
    }

    async fn until_answered<T>(
        &self,
        tries: &mut Tries,
        mut attempt: impl FnMut(&Replies) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        loop {
            let calls = match attempt(&tries.replies) {
                Err(error) if error.awaits_webhooks() => error.into_calls(),
                outcome => return outcome,
            };
            if tries.began.elapsed() > WEBHOOK_PATIENCE || tries.replies.is_full() {
                let why = "its webhooks are too slow, or the object keeps changing while they are asked";
                return Err(ApiError::new(504, "Timeout", format!("Timeout: the request did not complete: {why}")));
            }
            let replies = join_all(calls.iter().map(async |call| match &self.network {
                Some(network) => make_call(&**network, call).await,
                None => Reply::Failure("this API has no network".to_owned()),
            }));
            let replies = replies.await;
            calls.into_iter().zip(replies).for_each(|(call, reply)| tries.replies.add(call, reply));
        }
    }

    /// If a definition has been written, its kind is served before anybody is told.
    async fn establish(&self, key: &Key, kind: &Arc<Kind>) -> Result<(), ApiError> {
        loop {
            let (snapshot, now) = (self.store.snapshot(), Timestamp::now());
            let Some(write) = establish(self.registry.catalog(), &snapshot, key, now) else { return Ok(()) };
            let request = Request::new(kind.clone(), write, Origin::new(crate::DEFINITION_CONTROLLER));
            let Some(commit) = self.registry.prepare(&snapshot, &request, now, &mut Rng::new())?.commit else {
                return Ok(());
            };
            match self.store.commit(commit).await {
                Err(refusal) if refusal.is_lost_race() => {}
                outcome => return Ok(outcome.map(drop)?),
            }
        }
    }
}

impl Tries {
    fn new() -> Self {
        Self { now: Timestamp::now(), seed: fastrand::u64(..), replies: Replies::default(), began: Instant::now() }
    }
}

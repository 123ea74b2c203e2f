//! Pulls an image: tries each server and credential, follows indexes to a manifest, and fetches the layers that the
//! store lacks, side by side.
//!
//! Equal pulls in one process share one result. Between processes, the locks on the name's and the layers' work
//! folders make the second wait, and then find that there is nothing to fetch.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use futures_util::future::try_join_all;
use tokio::sync::{OnceCell, Semaphore, watch};

use crate::archive::{self, MAX_ARCHIVE_BYTES};
use crate::digest::Digest;
use crate::error::invalid;
use crate::locks::{Lock, WorkFolder};
use crate::manifest::{self, Descriptor, MAX_INDEX_DEPTH, Manifest};
use crate::mirror::{Endpoint, endpoints};
use crate::reference::Version;
use crate::registry::Registry;
use crate::store::{Lease, Record};
use crate::{Credential, Error, ErrorKind, Image, MAX_PARALLEL_LAYERS, Reference, Store, credentials, http};

/// How far a pull is with the layers that the store lacked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub bytes: u64,
    pub total_bytes: u64,
    pub layers: usize,
    pub total_layers: usize,
}

/// What equal pulls share.
#[derive(Default)]
pub(crate) struct Shared {
    result: OnceCell<Result<Image, Error>>,
    progress: watch::Sender<Progress>,
}

/// The pulls that are under way. Credentials are part of the key, so that no Pod gains by another's.
pub(crate) type Pulls = Mutex<HashMap<(Reference, Vec<Credential>), Weak<Shared>>>;

impl Store {
    /// Asks the registry what the name means now, and fetches whatever of that the store lacks. The user's own
    /// credentials, from Docker's config, are tried after those given. Dropping the future cancels the pull.
    pub async fn pull(
        &self,
        reference: &Reference,
        credentials: &[Credential],
        progress: impl Fn(Progress) + Send + Sync,
    ) -> Result<Image, Error> {
        let shared = {
            let mut pulls = self.pulls.lock().unwrap_or_else(PoisonError::into_inner);
            pulls.retain(|_, shared| shared.upgrade().is_some_and(|shared| !shared.result.initialized()));
            let entry = pulls.entry((reference.clone(), credentials.to_vec())).or_default();
            let shared = entry.upgrade().unwrap_or_default();
            *entry = Arc::downgrade(&shared);
            shared
        };
        // It is boxed so that a caller who never pulls does not carry its state.
        let pull = || Box::pin(self.pull_from_any(reference, credentials, &shared.progress));
        let (mut result, mut updates) = (std::pin::pin!(shared.result.get_or_init(pull)), shared.progress.subscribe());
        let report = |updates: &mut watch::Receiver<Progress>| {
            let now = *updates.borrow_and_update();
            progress(now);
        };
        let result = loop {
            tokio::select! {
                _ = updates.changed() => report(&mut updates),
                result = &mut result => break result.clone(),
            }
        };
        // The last update may have come together with the result.
        if updates.has_changed().unwrap_or_default() {
            report(&mut updates);
        }
        result.map_err(|error| error.context(format!("failed to pull and unpack image \"{reference}\"")))
    }

    async fn pull_from_any(
        &self,
        reference: &Reference,
        credentials: &[Credential],
        progress: &watch::Sender<Progress>,
    ) -> Result<Image, Error> {
        self.blocking(|store| store.create().and_then(|()| store.remove_leftovers())).await?;
        let name = format!("name-{}", Digest::of(reference.to_string().as_bytes()).hex());
        let work = Arc::new(WorkFolder::wait_for(self, &name).await?);
        let client = self.blocking(|_| http::client()).await?;
        let pull = Pull { store: self, client, reference, work, progress };
        let mut failures = Vec::new();
        for endpoint in endpoints(&self.mirrors, reference) {
            match pull.try_endpoint(&endpoint, credentials).await {
                Err(error) if !matches!(error.kind(), ErrorKind::Store | ErrorKind::Unsupported) => {
                    let is_mirror = endpoint.origin.is_some();
                    failures.push(if is_mirror {
                        error.context(format!("the mirror {}", endpoint.host))
                    } else if failures.is_empty() {
                        error
                    } else {
                        error.context("the registry itself")
                    });
                }
                result => return result,
            }
        }
        Err(failures[0].kind().error(Vec::from_iter(failures.iter().map(Error::to_string)).join("; ")))
    }
}

struct Pull<'a> {
    store: &'a Store,
    client: reqwest::Client,
    reference: &'a Reference,
    work: Arc<WorkFolder>,
    progress: &'a watch::Sender<Progress>,
}

impl Pull<'_> {
    async fn try_endpoint(&self, endpoint: &Endpoint, given: &[Credential]) -> Result<Image, Error> {
        let mut refusal = None;
        for credential in given {
            if let Some(image) = self.try_credential(endpoint, Some(credential), &mut refusal).await? {
                return Ok(image);
            }
        }
        let saved = credentials::from_docker(&endpoint.host).await;
        // As upstream, a Pod whose Secrets are refused does not go on without any.
        let saved_credential = saved.as_ref().ok().and_then(Option::as_ref);
        for credential in saved_credential.map(Some).into_iter().chain(given.is_empty().then_some(None)) {
            if let Some(image) = self.try_credential(endpoint, credential, &mut refusal).await? {
                return Ok(image);
            }
        }
        let refusal = refusal.expect("at least one attempt was made");
        let advice = match saved {
            _ if refusal.kind() == ErrorKind::NotFound => return Err(refusal),
            Err(cause) => cause,
            Ok(None) if given.is_empty() => {
                "it may not exist, or may need imagePullSecrets or `docker login`".to_owned()
            }
            Ok(_) => "the credentials were refused, or it does not exist".to_owned(),
        };
        Err(ErrorKind::Denied.error(format!("pull access denied: {refusal} ({advice})")))
    }

    /// Gives nothing if another credential might do better, and keeps the first such `refusal`.
    async fn try_credential(
        &self,
        endpoint: &Endpoint,
        credential: Option<&Credential>,
        refusal: &mut Option<Error>,
    ) -> Result<Option<Image>, Error> {
        match async { self.fetch(&Registry::connect(&self.client, endpoint, credential).await?).await }.await {
            // Some registries hide a private repository from those who may not read it.
            Err(error) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::NotFound) => {
                refusal.get_or_insert(error);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    async fn fetch(&self, registry: &Registry<'_>) -> Result<Image, Error> {
        let (reference, work) = (self.reference.clone(), self.work.clone());
        let (repo_digest, lease) = match self.unchanged(registry).await? {
            Some((record, lease)) => (record.repo_digest, lease),
            None => {
                let (digest, config, layers) = self.resolve(registry).await?;
                let lease = self.fetch_config(registry, &config, layers.len()).await?;
                self.fetch_layers(registry, lease.file.rootfs.diff_ids.iter().zip(&layers).collect()).await?;
                (Some(reference.at(&digest).to_string()), lease)
            }
        };
        let record = Record { name: reference.to_string(), id: lease.id.clone(), repo_digest };
        let finish = move |store: &Store| {
            store.add_record(&work, &record)?;
            store.image(lease, record.repo_digest)
        };
        self.store.blocking(finish).await
    }

    /// The stored image, if the registry still gives it this name.
    async fn unchanged(&self, registry: &Registry<'_>) -> Result<Option<(Record, Lease)>, Error> {
        let reference = self.reference.clone();
        let Some(stored) = self.store.blocking(move |store| store.lease_by_name(&reference)).await? else {
            return Ok(None);
        };
        // If this fails, so does the request for the manifest, whose answer has a body that says why.
        let digest = registry.digest(&self.reference.version).await;
        let current = digest.map(|digest| self.reference.at(&digest).to_string());
        Ok((current.is_some() && current == stored.0.repo_digest).then_some(stored))
    }

    /// The digest that the name has, and the config and layers for this machine.
    async fn resolve(&self, registry: &Registry<'_>) -> Result<(Digest, Descriptor, Vec<Descriptor>), Error> {
        let (mut bytes, digest) = registry.manifest(&self.reference.version).await?;
        for _ in 0..=MAX_INDEX_DEPTH {
            let found = manifest::parse::<Manifest>("the manifest", &bytes)?;
            if let Some(config) = found.config {
                return Ok((digest, config, found.layers));
            }
            let entry = manifest::for_this_machine(&found.manifests)?;
            (bytes, _) = registry.manifest(&Version::Digest(entry.digest.clone())).await?;
        }
        Err(invalid("its indexes are nested too deeply"))
    }

    async fn fetch_config(&self, registry: &Registry<'_>, config: &Descriptor, layers: usize) -> Result<Lease, Error> {
        let id = config.digest.clone();
        let stored =
            move |store: &Store| Lock::shared(&store.folder).map_err(Error::from).and_then(|_lock| store.lease(&id));
        if let Some(lease) = self.store.blocking(stored).await? {
            return lease.file.check(layers).map(|()| lease);
        }
        manifest::check_size("the config", config.size)?;
        let work = self.work.clone();
        let add = move |store: &Store, reader: &mut dyn Read| {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes)?;
            store.add_config(&work, &bytes, layers)
        };
        self.store.download(registry, config, |_| {}, add).await
    }

    async fn fetch_layers(
        &self,
        registry: &Registry<'_>,
        mut layers: BTreeMap<&Digest, &Descriptor>,
    ) -> Result<(), Error> {
        layers.retain(|diff_id, _| !self.store.blob_path(diff_id).exists());
        if layers.values().any(|layer| layer.size > MAX_ARCHIVE_BYTES) {
            return Err(archive::too_large().context("a layer"));
        }
        let (total_bytes, total_layers) = (layers.values().map(|layer| layer.size).sum(), layers.len());
        self.progress.send_modify(|progress| *progress = Progress { total_bytes, total_layers, ..Progress::default() });
        // The largest start first, since the pull is not done before they are.
        let (mut layers, permits) = (Vec::from_iter(layers), Semaphore::new(MAX_PARALLEL_LAYERS));
        layers.sort_by_key(|(_, layer)| std::cmp::Reverse(layer.size));
        let mut fetches = Vec::new();
        for (diff_id, layer) in layers {
            fetches.push(async {
                let _permit = permits.acquire().await;
                let advance = |bytes| self.progress.send_modify(|progress| progress.bytes += bytes);
                let fetched = self.store.download_layer(registry, layer, diff_id.clone(), advance).await;
                fetched
                    .inspect(|()| self.progress.send_modify(|progress| progress.layers += 1))
                    .map_err(|error| error.context(format!("layer {}", layer.digest)))
            });
        }
        try_join_all(fetches).await.map(drop)
    }
}

//! What a request means, with no HTTP and no waiting.
//!
//! [`Registry::prepare`] turns a request and a snapshot into a commit: decode, default, admit, validate, and guard
//! the objects that it was made from. Every kind takes this one path, and so does every writer, whether a client
//! or a controller. The time and the randomness are passed in, so the same inputs give the same commit.
//!
//! Reads need even less. A [`Selection`] is a filter over a snapshot, and a [`Watch`] is that filter on a cursor.

mod admit;
mod apply;
mod body_text;
mod decode;
mod definition;
mod delete;
mod expiry;
mod list;
mod param_rights;
mod request;
mod save;
mod selectors;
mod subresources;
mod versions;
mod warnings;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use ipnet::Ipv4Net;
use jiff::Timestamp;
use kicksled_model::Object;
use kicksled_store::{Commit, Entry, Guard, Indexed, Key, Refusal, Revision, Snapshot, Transaction};
use serde_json::Value;

pub(crate) use self::body_text::BodyText;
pub(crate) use self::decode::{builtin_schema, decode_body, set_namespace};
pub use self::delete::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER};
pub(crate) use self::expiry::{EXPIRY_LEASE, record_of_expiry};
pub(crate) use self::list::not_older_than;
pub use self::list::{Page, Paging, ReadAt, Selection};
pub use self::request::{FieldValidation, Request};
pub use self::selectors::{may_select, selected};
pub(crate) use self::subresources::scale::{has_replicas, scale_of};
pub(crate) use self::warnings::{deletion_warning, deprecation};
pub use self::watch::{Event, Start, Watch};
pub use crate::admission::default_storage_class;
use crate::admission::{AdmissionFlags, Chain, Plugin, meta};
use crate::cursor::FieldError;
pub use crate::kinds::{NAMESPACES, SYSTEM_NAMESPACES};
use crate::webhooks::Replies;
use crate::write::indexed;
pub use crate::write::{Action, DeleteOptions, Preconditions, Subresource, Write};
use crate::{ApiError, Catalog, Kind, MAX_BYTES, Stop};

/// The kinds and the admission chain of one cluster. It holds no objects: each request is checked against the snapshot
/// that comes with it.
#[derive(Clone)]
pub struct Registry {
    catalog: Catalog,
    service_cidr: Ipv4Net,
    reserved_ranges: Vec<(Ipv4Net, &'static str)>,
    propagates_deletion: bool,
    pub(crate) admission: Chain,
}

/// A request that has passed every check.
#[derive(Debug)]
pub struct Prepared {
    /// The request's own write, and then those that admission has added. `None` for a dry run, and for a request that
    /// changes nothing.
    pub transaction: Option<Transaction<Object>>,
    pub answer: Answer,
}

/// What the writer is told, once the commit has landed.
#[derive(Debug)]
pub struct Answer {
    pub result: WriteResult,
    pub key: Key,
    pub object: Object,
    /// Until the commit lands, the revision that it replaces.
    pub revision: Option<Revision>,
    pub warnings: Vec<String>,
}

/// What a write does to its object. A delete that only marks it is an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteResult {
    Created,
    Updated,
    Unchanged,
    Removed,
}

impl Registry {
    /// Services get their addresses from `service_cidr`.
    pub fn new(service_cidr: Ipv4Net) -> Self {
        Self {
            catalog: Catalog::builtin(),
            service_cidr,
            reserved_ranges: Vec::new(),
            propagates_deletion: true,
            admission: Chain::new(&[]),
        }
    }

    /// Ranges that no further ServiceCIDR may give addresses from, each with whom it is for.
    pub fn reserving(self, reserved_ranges: Vec<(Ipv4Net, &'static str)>) -> Self {
        Self { reserved_ranges, ..self }
    }

    /// Upstream's `--disable-admission-plugins`. Names that are not among
    /// [`admission_plugins`](crate::admission_plugins) are ignored.
    pub fn without_admission_plugins(self, disabled: &[String]) -> Self {
        Self { admission: Chain::new(disabled), ..self }
    }

    /// Runs the admission plugins that the flags choose.
    pub fn with_admission_flags(mut self, flags: &AdmissionFlags) -> Self {
        self.admission.plugins = flags.plugins();
        self
    }

    /// Runs one more admission plugin, before the built-in ones.
    pub fn with_admission_plugin(mut self, plugin: &'static dyn Plugin) -> Self {
        self.admission.plugins.insert(0, plugin);
        self
    }

    /// Upstream's `--enable-garbage-collector`. Without it, a delete sets no finalizer for the collector to act on.
    pub fn propagating_deletion(self, propagates_deletion: bool) -> Self {
        Self { propagates_deletion, ..self }
    }

    /// The ClusterIP of the Service `kubernetes`, which is the first of the range.
    pub(crate) fn api_cluster_ip(&self) -> std::net::Ipv4Addr {
        (self.service_cidr.network().to_bits() | 1).into()
    }

    /// It has the custom kinds only [at](Catalog::at) a snapshot.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// A request that needs a webhook gets no further than [saying so](Stop::NeedsWebhooks).
    pub fn prepare(
        &self,
        snapshot: &Snapshot<Object>,
        request: &Request,
        now: Timestamp,
        random: &mut Rng,
    ) -> Result<Prepared, Stop> {
        self.prepare_with(&Replies::default(), snapshot, request, now, random)
    }

    pub(crate) fn prepare_with(
        &self,
        replies: &Replies,
        snapshot: &Snapshot<Object>,
        request: &Request,
        now: Timestamp,
        random: &mut Rng,
    ) -> Result<Prepared, Stop> {
        let mut guards = request.write.guards.clone();
        if let Some(guard) = guards.iter().find(|guard| !guard.holds(snapshot)) {
            return Err(Refusal::Guard(guard.clone()).into());
        }
        let kind = &self.as_defined(snapshot, &request.kind)?;
        guards.extend(kind.as_custom().map(|custom| Guard::as_seen(snapshot, &custom.definition().key)));
        let preparation = Preparation {
            registry: self,
            snapshot,
            replies,
            request,
            kind,
            now,
            random,
            guards,
            added: BTreeMap::new(),
            dry_run: request.dry_run,
            warnings: Vec::new(),
        };
        match (&request.write.action, request.write.subresource) {
            (_, Subresource::Scale) => preparation.scale(),
            (Action::Create(body), Subresource::None) => preparation.post(body.clone()),
            (Action::Create(body), _) => preparation.post_to_subresource(body.clone()),
            (Action::Replace(body), _) => preparation.put(body.clone()),
            (Action::Patch(patch), _) => preparation.patch(patch),
            (Action::Apply { config, force }, _) => preparation.apply(config, *force),
            (Action::Delete(options), _) => preparation.delete(options),
        }
    }
}

/// The state of one request while it is prepared against one snapshot. A retry begins a new one.
struct Preparation<'a> {
    registry: &'a Registry,
    snapshot: &'a Snapshot<Object>,
    replies: &'a Replies,
    request: &'a Request,
    kind: &'a Kind,
    now: Timestamp,
    random: &'a mut Rng,
    guards: Vec<Guard>,
    /// The writes that admission has added.
    added: BTreeMap<Key, Write>,
    dry_run: bool,
    warnings: Vec<String>,
}

impl<'a> Preparation<'a> {
    fn key(&self) -> &'a Key {
        &self.request.write.key
    }

    fn subresource(&self) -> Subresource {
        self.request.write.subresource
    }

    fn current(&self) -> Result<&'a Arc<Entry<Object>>, ApiError> {
        self.snapshot.get(self.key()).ok_or_else(|| ApiError::not_found(&self.kind.resource, self.key().name()))
    }

    /// A stored object, as the request's client would read it.
    fn read(&self, entry: &Entry<Object>) -> Result<Value, Stop> {
        let mut tree = self.kind.read(&entry.value, self.replies)?;
        tree["metadata"]["resourceVersion"] = entry.revision.to_string().into();
        Ok(tree)
    }

    fn conflict(&self, why: &str) -> ApiError {
        ApiError::conflict(&self.kind.resource, self.key().name(), why)
    }

    fn invalid(&self, error: FieldError) -> ApiError {
        ApiError::invalid(&self.kind.resource, self.key().name(), &[error])
    }

    /// Stores `tree` at `key`, unless that is what it holds already.
    fn store(self, key: Key, tree: Value) -> Result<Prepared, Stop> {
        let object = self.kind.store(tree, self.replies)?;
        let current = self.snapshot.get(&key);
        // An object that has reached the limit can still be marked as deleted.
        if object.as_ref().len() > MAX_BYTES && !matches!(self.request.write.action, Action::Delete(_)) {
            return Err(ApiError::too_large(format!("the object would be over the limit of {MAX_BYTES} bytes")).into());
        }
        let result = match current {
            None => WriteResult::Created,
            Some(current) if current.value == object => WriteResult::Unchanged,
            Some(_) => WriteResult::Updated,
        };
        self.finish(key, object, result)
    }

    /// Removes the object. `tree` is its last state, for the answer.
    fn remove(self, tree: Value) -> Result<Prepared, Stop> {
        let (key, object) = (self.key().clone(), self.kind.store(tree, self.replies)?);
        self.finish(key, object, WriteResult::Removed)
    }

    fn finish(self, key: Key, object: Object, result: WriteResult) -> Result<Prepared, Stop> {
        let Self { registry, snapshot, replies, request, mut guards, warnings, .. } = self;
        let mut writes = Vec::new();
        if result != WriteResult::Unchanged && !self.dry_run {
            let rebase = request.write.rebase.clone();
            guards.extend(rebase.is_none().then(|| Guard::as_seen(snapshot, &key)));
            let value = (result != WriteResult::Removed).then(|| indexed(&key, object.clone()));
            writes.push(Commit { key: key.clone(), value, guards, origin: request.origin.clone(), rebase });
            for write in self.added.into_values() {
                let kind = registry.catalog.at(snapshot).by_collection(write.key.collection());
                let added = Request::new(kind.ok_or_else(ApiError::no_such_path)?, write, request.origin.clone());
                let added = registry.prepare_with(replies, snapshot, &added, self.now, self.random)?;
                writes.extend(added.transaction.into_iter().flat_map(|it| it.writes));
            }
        }
        let revision = snapshot.get(&key).map(|current| current.revision);
        let transaction = (!writes.is_empty()).then_some(Transaction { writes });
        Ok(Prepared { transaction, answer: Answer { result, key, object, revision, warnings } })
    }
}

/// How the store reads an object back from disk.
pub fn decode_stored(key: &Key, bytes: Bytes) -> Result<Indexed<Object>, String> {
    Object::from_stored(bytes).map(|object| indexed(key, object)).map_err(|error| error.to_string())
}

//! What a plugin is told of a request, and how it reads and writes the cluster.

use std::collections::BTreeMap;

use fastrand::Rng;
use kicksled_model::Object;
use kicksled_store::{Entry, Guard, Key, Prefix, Snapshot};
use serde_json::Value;

use super::fields::meta;
use super::mutating_webhook::Reinvocation;
use super::validating_admission_policy::Policies;
use super::webhook::Hooks;
use crate::kinds::NAMESPACES;
use crate::webhooks::Replies;
use crate::write::Write;
use crate::{ApiError, Catalog, Kind, Stop, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    Delete,
    /// A request that leads into a Pod or a Service, such as `exec`.
    Connect,
}

impl Operation {
    /// As a webhook's rules and reviews name it.
    pub(super) fn name(self) -> &'static str {
        ["CREATE", "UPDATE", "DELETE", "CONNECT"][self as usize]
    }
}

/// A request, apart from its object.
pub struct Attributes<'a> {
    pub kind: &'a Kind,
    /// The name may be empty for a create, which takes it from the object.
    pub key: &'a Key,
    /// Empty for the object itself.
    pub subresource: &'a str,
    pub operation: Operation,
    /// The stored object for an update or a delete, and otherwise null.
    pub old: &'a Value,
    /// `None` for the cluster itself, whose controller is then named by `writer`.
    pub(crate) user: Option<&'a User>,
    pub writer: &'a str,
    pub dry_run: bool,
    /// False if the cluster has no webhooks or admission policies, or none may see this request.
    pub has_webhooks: bool,
    /// Such as its `CreateOptions`. Only webhooks need them, so they are built on demand.
    pub options: &'a (dyn Fn() -> Value + Sync),
}

impl Attributes<'_> {
    /// Whether it does this to an object of the collection, and not to a subresource.
    pub fn is(&self, operation: Operation, collection: &str) -> bool {
        self.operation == operation && self.subresource.is_empty() && self.kind.collection() == collection
    }

    /// Whether it creates or updates an object of the collection, and not a subresource.
    pub fn saves(&self, collection: &str) -> bool {
        self.is(Operation::Create, collection) || self.is(Operation::Update, collection)
    }

    pub fn forbid(&self, object: &Value, why: &str) -> Stop {
        ApiError::forbidden(&self.kind.resource, meta(object, "name"), why).into()
    }
}

/// What [`get`](Self::get) and [`list`](Self::list) return is guarded: if it has changed by the time of the commit, the
/// request is prepared again.
pub struct Context<'a> {
    pub(super) catalog: &'a Catalog,
    /// For the reads that decide only who is asked or allowed: RBAC, and which webhooks match. As upstream, a change to
    /// those applies to the requests that come after it, so writes do not lose races with it.
    pub(super) unguarded: &'a Snapshot<Object>,
    pub(super) hooks: &'a Hooks,
    pub(super) policies: &'a Policies,
    pub(super) replies: &'a Replies,
    pub(super) random: &'a mut Rng,
    pub(super) reinvocation: Reinvocation,
    pub(crate) guards: Vec<Guard>,
    pub(crate) writes: BTreeMap<Key, Write>,
    pub warnings: Vec<String>,
}

impl<'a> Context<'a> {
    pub fn get(&mut self, key: &Key) -> Option<&'a Entry<Object>> {
        self.guards.push(Guard::as_seen(self.unguarded, key));
        self.unguarded.get(key).map(|entry| &**entry)
    }

    /// Any write to the collection breaks the guard, so this is for those that are small and seldom change.
    pub fn list(&mut self, collection: &str) -> Vec<Value> {
        self.list_under(Prefix::collection(collection))
    }

    /// The same for any run of keys, such as those of one namespace.
    pub fn list_under(&mut self, prefix: Prefix) -> Vec<Value> {
        let objects = self.unguarded.under(&prefix).map(|entry| entry.value.view()).collect();
        self.guards.push(Guard::all_unchanged(self.unguarded, prefix));
        objects
    }

    /// The request's namespace, which must exist. `None` if an earlier plugin is creating it.
    pub(super) fn namespace(&mut self, request: &Attributes<'_>) -> Result<Option<&'a Object>, Stop> {
        let key = Key::new(NAMESPACES, "", request.key.scope());
        match self.get(&key) {
            None if !self.writes.contains_key(&key) => Err(self.catalog.not_found(NAMESPACES, key.name()).into()),
            found => Ok(found.map(|entry| &entry.value)),
        }
    }

    /// Adds a write of another object to the request's transaction, in place of any earlier one with its key. It passes
    /// the plugins too, but no webhook. If it is refused, so is the request.
    pub fn write(&mut self, write: Write) {
        self.writes.insert(write.key.clone(), write.without_webhooks());
    }
}

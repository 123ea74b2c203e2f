//! A write, as a client, a controller or an admission plugin asks for it.

use std::sync::Arc;

use kicksled_model::patch::Patch;
use kicksled_model::{Object, index};
use kicksled_store::{Guard, Indexed, Key, Rebase, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What should happen to one object.
#[derive(Clone, Debug)]
pub struct Write {
    /// A create may leave the name empty, to take it from the body. Or it may choose what `generateName` comes to.
    pub key: Key,
    pub subresource: Subresource,
    pub action: Action,
    /// What else the writer relied on. If one no longer holds, the write is refused as a conflict.
    pub guards: Vec<Guard>,
    /// Who comes to own the fields that it sets, if not the request's writer.
    pub manager: Option<&'static str>,
    pub(crate) skips_webhooks: bool,
    pub(crate) rebase: Option<Rebase<Object>>,
}

impl Write {
    pub fn new(key: Key, action: Action) -> Self {
        Self {
            key,
            subresource: Subresource::None,
            action,
            guards: Vec::new(),
            manager: None,
            skips_webhooks: false,
            rebase: None,
        }
    }

    /// Addresses it to a subresource.
    pub fn to(self, subresource: Subresource) -> Self {
        Self { subresource, ..self }
    }

    /// No admission webhook is called for it.
    pub fn without_webhooks(self) -> Self {
        Self { skips_webhooks: true, ..self }
    }

    /// It does not lose races for its object. What is stored is what `edit` makes of the version that the commit finds,
    /// with no further checks. If `edit` returns `None`, the writer decides again.
    pub fn rebased(self, edit: impl Fn(&Snapshot<Object>, &mut Value) -> Option<()> + Send + Sync + 'static) -> Self {
        let key = self.key.clone();
        let rebase = move |snapshot: &Snapshot<Object>| {
            let mut tree = snapshot.get(&key)?.value.view();
            edit(snapshot, &mut tree)?;
            Some(indexed(&key, Object::from_tree(tree).ok()?))
        };
        Self { rebase: Some(Rebase(Arc::new(rebase))), ..self }
    }

    /// Adds to its [`guards`](Self::guards).
    pub fn guarded(mut self, guard: Guard) -> Self {
        self.guards.push(guard);
        self
    }
}

/// The verb of a write, with its body.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    Create(Value),
    Replace(Value),
    Patch(Patch),
    /// Server-side apply, by the manager that the request names as its writer.
    Apply {
        config: Value,
        force: bool,
    },
    Delete(DeleteOptions),
}

/// Upstream's options of the same name, but for `dryRun`, which is the request's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteOptions {
    pub grace_period_seconds: Option<i64>,
    pub preconditions: Option<Preconditions>,
    pub propagation_policy: Option<String>,
    pub orphan_dependents: Option<bool>,
    /// The reason and the message of a `DisruptionTarget` condition that a Pod gets with its deletion. No client can
    /// give this.
    #[serde(skip)]
    pub disruption: Option<(String, String)>,
}

/// What the object must still have, or its delete is a conflict.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preconditions {
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

/// What a write is addressed to: the object, or one of its subresources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subresource {
    /// The object itself, apart from its status.
    None,
    Status,
    /// A workload's count of replicas.
    Scale,
    /// A Pod's node, which is set once.
    Binding,
    /// A Pod's deletion.
    Eviction,
    /// A Pod's debugging containers.
    EphemeralContainers,
    /// A Pod's CPU and memory.
    Resize,
    /// A Namespace's `spec.finalizers`.
    Finalize,
    /// Whether a CertificateSigningRequest is approved.
    Approval,
}

/// An object as the store keeps it.
pub(crate) fn indexed(key: &Key, object: Object) -> Indexed<Object> {
    let (terms, unique_keys) = index::terms_and_unique_keys(key.collection(), &object);
    let shared = |texts: Vec<String>| texts.into_iter().map(Arc::from).collect();
    let amounts = Vec::from_iter(index::amounts(key.collection(), &object).into_iter().map(|(sum, n)| (sum.into(), n)));
    Indexed { value: object, terms: shared(terms), unique_keys: shared(unique_keys), amounts }
}

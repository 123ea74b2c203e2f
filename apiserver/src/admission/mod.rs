//! Admission: the plugins that may change or refuse a request after it has been authorised.
//!
//! A kind's strategy sees only the object. A plugin also sees who is asking, and uses other objects through its
//! [`Context`]. Every plugin mutates, then the object is validated, and then every plugin validates.
//!
//! To add a plugin, implement [`Plugin`] in a module of its own, and name it in `PLUGINS`.

mod certificate_approval;
mod certificate_signing;
mod certificate_subject_restriction;
mod context;
mod default_ingress_class;
mod default_storage_class;
mod default_toleration_seconds;
mod fields;
mod mutating_webhook;
mod namespace_lifecycle;
mod persistent_volume_claim_resize;
mod priority;
mod runtime_class;
mod service_account;
mod storage_object_in_use_protection;
mod validating_webhook;
mod webhook;

use std::sync::Arc;

use fastrand::Rng;
use kicksled_model::Object;
use kicksled_model::well_known::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use kicksled_store::Snapshot;
use serde_json::Value;

pub use self::context::{Attributes, Context, Operation};
pub use self::default_storage_class::default_storage_class;
pub(crate) use self::fields::meta;
pub(crate) use self::webhook::allows_webhooks;
use self::webhook::{Hook, Hooks};
use crate::webhooks::Replies;
pub use crate::webhooks::Stop;
use crate::{Catalog, Kind};

/// The plugins under upstream's names, in the order in which they run.
static PLUGINS: &[(&str, &dyn Plugin)] = &[
    ("NamespaceLifecycle", &namespace_lifecycle::NamespaceLifecycle),
    ("DefaultTolerationSeconds", &default_toleration_seconds::DefaultTolerationSeconds),
    ("ServiceAccount", &service_account::ServiceAccount),
    ("Priority", &priority::Priority),
    ("DefaultStorageClass", &default_storage_class::DefaultStorageClass),
    ("StorageObjectInUseProtection", &storage_object_in_use_protection::StorageObjectInUseProtection),
    ("PersistentVolumeClaimResize", &persistent_volume_claim_resize::PersistentVolumeClaimResize),
    ("RuntimeClass", &runtime_class::RuntimeClass),
    ("CertificateApproval", &certificate_approval::CertificateApproval),
    ("CertificateSigning", &certificate_signing::CertificateSigning),
    ("CertificateSubjectRestriction", &certificate_subject_restriction::CertificateSubjectRestriction),
    ("DefaultIngressClass", &default_ingress_class::DefaultIngressClass),
    ("MutatingAdmissionWebhook", &mutating_webhook::MutatingAdmissionWebhook),
    ("ValidatingAdmissionWebhook", &validating_webhook::ValidatingAdmissionWebhook),
];

/// The names of the admission plugins, as `--disable-admission-plugins` takes them.
pub fn admission_plugins() -> impl Iterator<Item = &'static str> {
    PLUGINS.iter().map(|(name, _)| *name)
}

/// The object is the request's body: null for a delete, and the options for a `CONNECT`.
pub trait Plugin: Sync {
    /// Whether the plugin wants to see the request. Every write asks this, so it must be cheap.
    fn handles(&self, request: &Attributes<'_>) -> bool;

    /// It may be called again with its own result, and must then change nothing. Nulls that it leaves are pruned.
    fn mutate(&self, _: &Attributes<'_>, _: &mut Value, _: &mut Context<'_>) -> Result<(), Stop> {
        Ok(())
    }

    fn validate(&self, _: &Attributes<'_>, _: &Value, _: &mut Context<'_>) -> Result<(), Stop> {
        Ok(())
    }
}

/// The plugins that a cluster has enabled.
#[derive(Clone)]
pub(crate) struct Chain {
    pub plugins: Vec<&'static dyn Plugin>,
    hooks: Arc<Hooks>,
}

impl Chain {
    pub(crate) fn new(disabled: &[String]) -> Self {
        let enabled = PLUGINS.iter().filter(|(name, _)| !disabled.iter().any(|other| other == name));
        Self { plugins: enabled.map(|(_, plugin)| *plugin).collect(), hooks: Arc::new(Hooks::by(Hook::all_of)) }
    }

    pub(crate) fn context<'a>(
        &'a self,
        catalog: &'a Catalog,
        snapshot: &'a Snapshot<Object>,
        replies: &'a Replies,
        random: &'a mut Rng,
    ) -> Context<'a> {
        let ((guards, writes, warnings, reinvocation), hooks) = (Default::default(), &self.hooks);
        Context { catalog, unguarded: snapshot, hooks, replies, random, guards, writes, warnings, reinvocation }
    }

    pub(crate) fn handles(&self, request: &Attributes<'_>) -> bool {
        self.plugins.iter().any(|plugin| plugin.handles(request))
    }

    /// If a webhook changes the object, every plugin runs once more: an injected container needs its token too.
    /// Says whether that happened.
    pub(crate) fn mutate(
        &self,
        request: &Attributes<'_>,
        object: &mut Value,
        cx: &mut Context<'_>,
    ) -> Result<bool, Stop> {
        for _round in 0..2 {
            let mut plugins = self.plugins.iter().filter(|plugin| plugin.handles(request));
            plugins.try_for_each(|plugin| plugin.mutate(request, object, cx))?;
            if !cx.reinvocation.is_needed {
                break;
            }
        }
        Ok(cx.reinvocation.is_needed)
    }

    pub(crate) fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let mut plugins = self.plugins.iter().filter(|plugin| plugin.handles(request));
        plugins.try_for_each(|plugin| plugin.validate(request, object, cx))
    }

    /// Whether any webhook's rules name the deletion of one of these kinds.
    pub(crate) fn has_delete_webhooks(&self, snapshot: &Snapshot<Object>, kinds: &[Arc<Kind>]) -> bool {
        let configured = |collection| webhook::configured(&self.hooks, snapshot, collection);
        let mut all = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].into_iter().flat_map(configured);
        all.any(|hook| kinds.iter().any(|kind| hook.names(Operation::Delete, &kind.resource, "")))
    }
}

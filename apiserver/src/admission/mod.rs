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
mod flags;
mod limit_ranger;
mod mutating_webhook;
mod namespace_lifecycle;
mod optional;
mod persistent_volume_claim_resize;
mod pod_resize_validator;
mod pod_security;
mod priority;
mod resource_list;
mod resource_quota;
mod runtime_class;
mod service_account;
mod storage_object_in_use_protection;
mod taint_nodes_by_condition;
mod validating_admission_policy;
mod validating_webhook;
mod webhook;

use std::sync::Arc;

use fastrand::Rng;
use kicksled_model::Object;
use kicksled_model::well_known::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use kicksled_store::Snapshot;
use serde_json::Value;

use self::Support::{NoEffect, Off, On, Unsupported};
pub use self::context::{Attributes, Context, Operation};
pub use self::default_storage_class::default_storage_class;
pub(crate) use self::fields::{CONTAINER_LISTS, meta};
pub use self::flags::AdmissionFlags;
pub use self::resource_list::{ResourceList, excess, sum};
pub use self::resource_quota::Usage;
use self::validating_admission_policy::Policies;
pub use self::validating_admission_policy::expression_warnings;
pub(crate) use self::webhook::allows_webhooks;
use self::webhook::{Hook, Hooks};
pub use crate::kinds::ADMISSION_POLICIES;
pub use crate::resource_names::counted_collection;
use crate::resource_names::is_extended;
use crate::webhooks::Replies;
pub use crate::webhooks::Stop;
use crate::{Catalog, Kind};

enum Support {
    /// It runs unless it is disabled.
    On(&'static dyn Plugin),
    /// It runs if it is enabled.
    Off(&'static dyn Plugin),
    /// It does nothing upstream either, with the default feature gates.
    NoEffect,
    Unsupported,
}

/// Under upstream's names, in the order in which they run.
static PLUGINS: &[(&str, Support)] = &[
    ("AlwaysAdmit", NoEffect),
    ("NamespaceAutoProvision", Off(&optional::NamespaceAutoProvision)),
    ("NamespaceLifecycle", On(&namespace_lifecycle::NamespaceLifecycle)),
    ("NamespaceExists", Off(&optional::NamespaceExists)),
    ("LimitPodHardAntiAffinityTopology", Off(&optional::LimitPodHardAntiAffinityTopology)),
    ("LimitRanger", On(&limit_ranger::LimitRanger)),
    ("ServiceAccount", On(&service_account::ServiceAccount)),
    ("NodeRestriction", Unsupported),
    ("TaintNodesByCondition", On(&taint_nodes_by_condition::TaintNodesByCondition)),
    ("AlwaysPullImages", Off(&optional::AlwaysPullImages)),
    ("ImagePolicyWebhook", Unsupported),
    ("PodSecurity", On(&pod_security::PodSecurity)),
    ("PodNodeSelector", Off(&optional::PodNodeSelector)),
    ("Priority", On(&priority::Priority)),
    ("DefaultTolerationSeconds", On(&default_toleration_seconds::DefaultTolerationSeconds)),
    ("PodTolerationRestriction", Unsupported),
    ("EventRateLimit", Unsupported),
    ("ExtendedResourceToleration", Off(&optional::ExtendedResourceToleration)),
    ("DefaultStorageClass", On(&default_storage_class::DefaultStorageClass)),
    ("StorageObjectInUseProtection", On(&storage_object_in_use_protection::StorageObjectInUseProtection)),
    ("OwnerReferencesPermissionEnforcement", Off(&optional::OwnerReferencesPermissionEnforcement)),
    ("PersistentVolumeClaimResize", On(&persistent_volume_claim_resize::PersistentVolumeClaimResize)),
    ("RuntimeClass", On(&runtime_class::RuntimeClass)),
    ("CertificateApproval", On(&certificate_approval::CertificateApproval)),
    ("CertificateSigning", On(&certificate_signing::CertificateSigning)),
    ("ClusterTrustBundleAttest", NoEffect),
    ("CertificateSubjectRestriction", On(&certificate_subject_restriction::CertificateSubjectRestriction)),
    ("DefaultIngressClass", On(&default_ingress_class::DefaultIngressClass)),
    ("DenyServiceExternalIPs", Off(&optional::DenyServiceExternalIps)),
    ("PodTopologyLabels", NoEffect),
    ("PodResizeValidator", On(&pod_resize_validator::PodResizeValidator)),
    ("MutatingAdmissionPolicy", NoEffect),
    ("MutatingAdmissionWebhook", On(&mutating_webhook::MutatingAdmissionWebhook)),
    ("ValidatingAdmissionPolicy", On(&validating_admission_policy::ValidatingAdmissionPolicy)),
    ("ValidatingAdmissionWebhook", On(&validating_webhook::ValidatingAdmissionWebhook)),
    ("ResourceQuota", On(&resource_quota::ResourceQuota)),
    ("AlwaysDeny", Unsupported),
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
    policies: Arc<Policies>,
}

impl Chain {
    pub(crate) fn new(disabled: &[String]) -> Self {
        Self {
            plugins: AdmissionFlags::without(disabled).plugins(),
            hooks: Arc::new(Hooks::by(Hook::all_of)),
            policies: Arc::default(),
        }
    }

    pub(crate) fn context<'a>(
        &'a self,
        catalog: &'a Catalog,
        snapshot: &'a Snapshot<Object>,
        replies: &'a Replies,
        random: &'a mut Rng,
    ) -> Context<'a> {
        let ((guards, writes, warnings, reinvocation), hooks) = (Default::default(), &self.hooks);
        Context {
            catalog,
            unguarded: snapshot,
            hooks,
            policies: &self.policies,
            replies,
            random,
            guards,
            writes,
            warnings,
            reinvocation,
        }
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

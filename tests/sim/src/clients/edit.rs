//! What the simulated clients write. An edit is only a few numbers, and becomes a request when its step is taken, so it
//! still makes sense once a history has been shrunk.

use fastrand::Rng;
use kicksled_apiserver::Catalog;
use kicksled_apiserver::registry::{Action, DeleteOptions, NAMESPACES, Subresource, Write};
use kicksled_model::Object;
use kicksled_model::api::ServiceCIDR;
use kicksled_model::patch::Patch;
use kicksled_model::well_known::CLUSTER_ROLES;
use kicksled_store::{Guard, Key, Prefix, Snapshot};
use serde_json::{Value, json};

use super::manifests::{labels, manifest};
use super::{
    ACCOUNTS, CONFIG_MAPS, CRDS, CSRS, ENDPOINTS, Favourites, GPU, Kind, LIMITED_NAMESPACE, NODES, OTHER_NAMESPACE,
    PODS, QUOTAS, RANGES, SECRETS, SERVICES, SLICES, WIDGET_VERSION, WIDGETS, limits, pick,
};

/// Where an edit needs an object that exists, `nth` picks one of those that do.
#[derive(Clone, Copy, Debug)]
pub enum Edit {
    /// Creates or replaces. `variety` seeds the rest of the manifest.
    Put { kind: Kind, name: u8, variety: u16 },
    /// The same for an object that competes for quotas and GPUs.
    Compete { kind: Kind, variety: u16 },
    /// Writes a Node's status, as a device plugin and a kubelet would.
    NodeStatus { nth: u8, gpus: u8, ready: bool },
    /// Writes a Pod's status, as a kubelet would.
    PodStatus { nth: u8, ip: u8, ready: bool, finished: bool },
    /// Gives a Pod other labels.
    Relabel { nth: u8, variety: u16 },
    /// Renames a Service's ports, or gives them other numbers.
    ChangePorts { nth: u8, rename: bool },
    /// Empties an EndpointSlice behind its controller's back.
    Tamper { nth: u8 },
    /// Deletes an object. `policy` is the `propagationPolicy`.
    Delete { kind: Kind, nth: u8, force: bool, policy: Option<&'static str> },
    /// Gives an object one more owner, which may be itself, or in another namespace.
    Own { dependent: (Kind, u8), owner: (Kind, u8), blocks: bool },
    /// Creates a Secret that a Widget owns, as its operator would.
    Operate { widget: u8 },
    /// Approves a CertificateSigningRequest.
    Approve { nth: u8 },
    /// Removes an object's finalizers.
    Release { kind: Kind, nth: u8 },
}

impl Edit {
    pub(crate) fn random(random: &mut Rng, favourites: Favourites) -> Self {
        let (nth, variety) = (random.u8(..), random.u16(..));
        let policy = pick(random, &[None, None, None, Some("Background"), Some("Foreground"), Some("Orphan")]);
        let put = |kind, name| Self::Put { kind, name, variety };
        let delete = |kind| Self::Delete { kind, nth, force: false, policy };
        match random.u8(..196) {
            0..18 => put(SERVICES, random.u8(..4)),
            18..34 => put(PODS, random.u8(..8)),
            34..40 => put(ENDPOINTS, random.u8(..4)),
            40..45 => put(pick(random, &[NODES, NODES, NAMESPACES]), random.u8(..2)),
            45..64 => {
                Self::PodStatus { nth, ip: random.u8(1..5), ready: random.u8(..4) > 0, finished: random.u8(..20) == 0 }
            }
            64..69 => Self::Relabel { nth, variety },
            69..75 => Self::ChangePorts { nth, rename: random.bool() },
            75..77 => Self::Tamper { nth },
            77..92 => {
                Self::Delete { kind: pick(random, &[SERVICES, PODS, PODS]), nth, force: random.u8(..4) > 0, policy }
            }
            92..97 => delete(pick(random, &[ENDPOINTS, ENDPOINTS, SLICES, SLICES, NODES, NAMESPACES])),
            97..100 => Self::Release { kind: pick(random, &[SERVICES, PODS, WIDGETS]), nth },
            100..106 => put(pick(random, &favourites), 0),
            106..108 => delete(pick(random, &favourites)),
            108..111 => put(CRDS, 0),
            111..119 => put(WIDGETS, random.u8(..4)),
            119..122 => delete(pick(random, &[CRDS, CRDS, WIDGETS])),
            122..127 => Self::Operate { widget: nth },
            127..131 => Self::Own {
                dependent: (pick(random, &[SERVICES, PODS, WIDGETS]), nth),
                owner: (WIDGETS, random.u8(..)),
                blocks: random.bool(),
            },
            131..135 => put(pick(random, &[CLUSTER_ROLES, CLUSTER_ROLES, CSRS]), random.u8(..3)),
            135..137 => delete(pick(random, &[CLUSTER_ROLES, CSRS])),
            137 => Self::Approve { nth },
            138 => put(CONFIG_MAPS, 0),
            139 => delete(CONFIG_MAPS),
            140..168 => Self::Compete { kind: pick(random, &limits::COMPETING), variety },
            168..178 => Self::NodeStatus { nth, gpus: random.u8(..4), ready: random.u8(..6) > 0 },
            178..184 => put(pick(random, &[ACCOUNTS, SECRETS, RANGES]), 0),
            184..188 => delete(pick(random, &[ACCOUNTS, SECRETS, RANGES, QUOTAS])),
            _ => Self::Own {
                dependent: (pick(random, &[SERVICES, SERVICES, PODS, PODS, PODS, WIDGETS]), nth),
                owner: (pick(random, &[SERVICES, SERVICES, PODS, PODS, ENDPOINTS, NODES]), random.u8(..)),
                blocks: random.bool(),
            },
        }
    }

    /// The request, if there is anything to make it of.
    pub(crate) fn write(self, catalog: &Catalog, cluster: &Snapshot<Object>) -> Option<Write> {
        let existing = |kind: Kind, nth: u8| {
            let all = Vec::from_iter(cluster.under(&Prefix::collection(kind)).filter(|entry| may_edit(&entry.key)));
            all.get(usize::from(nth).checked_rem(all.len())?).copied()
        };
        let patch =
            |kind, nth, patch| Some(Write::new(existing(kind, nth)?.key.clone(), Action::Patch(Patch::Merge(patch))));
        let put = |(key, manifest): (Key, Value)| {
            let action = if cluster.get(&key).is_some() { Action::Replace } else { Action::Create };
            Some(Write::new(key, action(manifest)))
        };
        match self {
            Self::Put { kind, name, variety } => put(manifest(kind, name, &mut Rng::with_seed(variety.into()))),
            Self::Compete { kind, variety } => put(limits::manifest(kind, &mut Rng::with_seed(variety.into()))),
            Self::NodeStatus { nth, gpus, ready } => {
                let mut status = json!({"capacity": {GPU: gpus}, "allocatable": {GPU: gpus}});
                // The cluster's own nodes report the rest themselves.
                if existing(NODES, nth)?.key.name().starts_with("node-") {
                    status["allocatable"]["pods"] = 100.into();
                    status["conditions"] = json!([{"type": "Ready", "status": if ready { "True" } else { "False" }}]);
                }
                patch(NODES, nth, json!({"status": status})).map(|write| write.to(Subresource::Status))
            }
            Self::PodStatus { nth, ip, ready, finished } => {
                // A Pod that came back to life would take its GPUs again, and nothing could refuse that.
                let finished = finished || existing(PODS, nth)?.key.scope() == LIMITED_NAMESPACE;
                let (ip, phase) = (format!("127.0.9.{ip}"), if finished { "Succeeded" } else { "Running" });
                let conditions = json!([{"type": "Ready", "status": if ready { "True" } else { "False" }}]);
                let status = json!({"phase": phase, "podIP": ip, "podIPs": [{"ip": ip}], "conditions": conditions});
                patch(PODS, nth, json!({"status": status})).map(|write| write.to(Subresource::Status))
            }
            Self::Relabel { nth, variety } => {
                let mut labels = labels(&mut Rng::with_seed(variety.into()));
                // An absent tier becomes an explicit null, which is how a merge patch removes one.
                labels["tier"] = labels["tier"].take();
                patch(PODS, nth, json!({"metadata": {"labels": labels}}))
            }
            Self::ChangePorts { nth, rename } => {
                let mut ports = existing(SERVICES, nth)?.value.view::<Value>()["spec"]["ports"].take();
                for port in ports.as_array_mut()? {
                    match (rename, port["name"].as_str()?) {
                        (true, name) => port["name"] = name.chars().rev().collect::<String>().into(),
                        (false, _) => port["port"] = (port["port"].as_i64()? ^ 1).into(),
                    }
                }
                patch(SERVICES, nth, json!({"spec": {"ports": ports}}))
            }
            Self::Tamper { nth } => patch(SLICES, nth, json!({"endpoints": []})),
            Self::Delete { kind, nth, force, policy } => {
                let (grace_period_seconds, propagation_policy) = (force.then_some(0), policy.map(str::to_owned));
                let options = DeleteOptions { grace_period_seconds, propagation_policy, ..DeleteOptions::default() };
                Some(Write::new(existing(kind, nth)?.key.clone(), Action::Delete(options)))
            }
            Self::Own { dependent: (kind, nth), owner: (owner_kind, owner), blocks } => {
                let owner = existing(owner_kind, owner)?;
                let r#type = catalog.at(cluster).by_collection(owner_kind)?;
                let reference = json!({
                    "apiVersion": r#type.resource.api_version(), "kind": r#type.resource.kind, "name": owner.key.name(),
                    "uid": owner.value.uid(), "blockOwnerDeletion": blocks,
                });
                // A custom kind takes no strategic merge patch.
                let dependent = existing(kind, nth)?;
                let mut all = dependent.value.view::<Value>()["metadata"]["ownerReferences"].take();
                let others = all.as_array_mut().into_iter().flatten().filter(|it| it["uid"] != reference["uid"]);
                let references = Vec::from_iter(others.map(Value::take).chain([reference.clone()]));
                let write = patch(kind, nth, json!({"metadata": {"ownerReferences": references}}))?;
                Some(write.guarded(Guard::unchanged(dependent)))
            }
            Self::Operate { widget } => {
                let widget = existing(WIDGETS, widget)?;
                let (name, uid) = (widget.key.name(), widget.value.uid());
                let owner = json!({"apiVersion": WIDGET_VERSION, "kind": "Widget", "name": name, "uid": uid});
                let secret = json!({"metadata": {"name": name, "ownerReferences": [owner]}});
                Some(Write::new(widget.key.in_collection("secrets"), Action::Create(secret)))
            }
            Self::Approve { nth } => {
                let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
                patch(CSRS, nth, approval).map(|write| write.to(Subresource::Approval))
            }
            Self::Release { kind, nth } => patch(kind, nth, json!({"metadata": {"finalizers": null}})),
        }
    }
}

/// Without the other namespaces and the default range, little could happen in the rest of a history.
fn may_edit(key: &Key) -> bool {
    match key.collection() {
        NAMESPACES => key.name() == OTHER_NAMESPACE,
        RANGES => key.name() != ServiceCIDR::DEFAULT,
        _ => true,
    }
}

//! The rights that a write needs for what it says, beyond those for its verb.
//!
//! Whoever may write roles or bindings could otherwise give themselves everything. So they may hand out only what they
//! hold already, unless they have the verb `escalate` or `bind` on that role. Likewise a certificate is approved and
//! signed only by those who may do that for its signer.

use kicksled_model::json::text;
use kicksled_model::well_known::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES};
use serde_json::Value;

use super::{Action, Attempt, Subresource, meta};
use crate::access::{Attributes, Rights, Rule, TooIntricate, role_of};
use crate::{ApiError, StatusReason};

/// A refusal names so many of the rights that are lacking.
const MAX_NAMED: usize = 5;

const RBAC: &str = "rbac.authorization.k8s.io";

impl Attempt<'_> {
    pub(super) fn check_rights(&self, new: &Value, old: Option<&Value>) -> Result<(), ApiError> {
        let Some(user) = self.request.user.as_ref().filter(|user| !user.is_master()) else { return Ok(()) };
        let (rights, resource) = (Rights { snapshot: self.snapshot, user }, &self.kind.resource);
        let (namespace, name) = (self.key().scope(), meta(new, "name"));
        if old.is_none() && !matches!(self.request.write.action, Action::Create(_)) {
            rights.require(&Attributes::new("create", &resource.group, &resource.plural, namespace, name))?;
        }

        let wanted = match self.kind.collection() {
            "certificatesigningrequests.certificates.k8s.io" => return self.check_signer(rights, new, old),
            _ if old.is_some_and(|old| is_only_tidied(new, old)) => return Ok(()),
            ROLES | CLUSTER_ROLES => {
                // The name is the path's, so a create cannot be allowed by name.
                let escalate = Attributes::new("escalate", RBAC, &resource.plural, namespace, self.key().name());
                if rights.reason_for(&escalate).is_some() {
                    return Ok(());
                }
                // A role that gathers others could come to hold anything.
                let gathers = [new].into_iter().chain(old).any(|role| !role["aggregationRule"].is_null());
                if gathers { Rule::everything().into() } else { Rule::all_of(new) }
            }
            ROLE_BINDINGS | CLUSTER_ROLE_BINDINGS => {
                let key = role_of(new, namespace);
                let plural = if key.collection() == ROLES { "roles" } else { "clusterroles" };
                if rights.reason_for(&Attributes::new("bind", RBAC, plural, namespace, key.name())).is_some() {
                    return Ok(());
                }
                let Some(role) = self.snapshot.get(&key) else {
                    let why =
                        format!("{} {:?} not found; create the role before its binding", key.collection(), key.name());
                    return Err(ApiError::new(StatusReason::NotFound, why));
                };
                Rule::all_of(&role.value.view())
            }
            _ => return Ok(()),
        };
        let why = match rights.lacking(&wanted, namespace) {
            Ok(gaps) if gaps.is_empty() => return Ok(()),
            Ok(gaps) => {
                let named = Vec::from_iter(gaps.iter().take(MAX_NAMED).map(as_rule)).join("\n");
                let phrase = "is attempting to grant RBAC permissions not currently held";
                format!("user {:?} (groups=[{}]) {phrase}:\n{named}", user.name, quoted(&user.groups))
            }
            Err(TooIntricate) => {
                "its rules are too many to compare with the user's own; split the role, or have the verb escalate or bind".into()
            }
        };
        Err(ApiError::forbidden(self.kind, name, &why))
    }

    fn check_signer(&self, rights: Rights<'_>, new: &Value, old: Option<&Value>) -> Result<(), ApiError> {
        let verb = match self.subresource() {
            Subresource::Approval => "approve",
            Subresource::Status if old.is_some_and(|old| old["status"] != new["status"]) => "sign",
            _ => return Ok(()),
        };
        let signer = text(&old.unwrap_or(new)["spec"]["signerName"]);
        let may = |name: &str| rights.require(&Attributes::new(verb, "certificates.k8s.io", "signers", "", name));
        may(&format!("{}/*", signer.split('/').next().unwrap_or_default())).or_else(|_| may(signer))
    }
}

/// A right that is lacking, in the form of upstream's refusal.
fn as_rule(gap: &Attributes) -> String {
    let Attributes { verb, group, name, .. } = gap;
    if let Some(path) = &gap.path {
        return format!("{{NonResourceURLs:[{path:?}], Verbs:[{verb:?}]}}");
    }
    let names = if name.is_empty() { String::new() } else { format!("ResourceNames:[{name:?}], ") };
    format!("{{APIGroups:[{group:?}], Resources:[{:?}], {names}Verbs:[{verb:?}]}}", gap.full_resource())
}

fn quoted(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| format!("{word:?}"))).join(" ")
}

/// Whether only owners and finalizers differ, which a garbage collector must be able to edit without holding the rights.
fn is_only_tidied(new: &Value, old: &Value) -> bool {
    let rest = |object: &Value| {
        let mut object = object.clone();
        for field in ["ownerReferences", "finalizers", "managedFields", "resourceVersion"] {
            object["metadata"][field] = Value::Null;
        }
        object
    };
    rest(new) == rest(old)
}

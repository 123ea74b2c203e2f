//! An owner reference can get an object deleted, or keep its owner from going. This plugin asks for the rights that it
//! would take to do that directly. OpenShift enables it, so operators are often tested with it.

use kicksled_model::json::{items, text};
use serde_json::Value;

use crate::access::{self, Rights};
use crate::admission::{Attributes, Context, Operation, Plugin, Stop};

pub(in crate::admission) struct OwnerReferencesPermissionEnforcement;

impl Plugin for OwnerReferencesPermissionEnforcement {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        // A write to a Pod's status cannot change its references.
        let is_pod_status = request.subresource == "status" && request.kind.collection() == "pods";
        matches!(request.operation, Operation::Create | Operation::Update) && !is_pod_status
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let [new, old] = [object, request.old].map(|it| &it["metadata"]["ownerReferences"]);
        let Some(user) = request.user.filter(|_| new != old) else { return Ok(()) };
        let may = |verb, [group, plural, subresource]: [&str; 3], namespace, name| {
            let asked = access::Attributes::new(verb, group, plural, namespace, name);
            let asked = access::Attributes { subresource: subresource.to_owned(), ..asked };
            Rights { snapshot: cx.unguarded, user }.require(&asked).is_ok()
        };
        let (resource, namespace) = (&request.kind.resource, request.key.scope());
        let own = [&*resource.group, &*resource.plural, request.subresource];
        if request.operation == Operation::Update && !may("delete", own, namespace, request.key.name()) {
            return Err(request.forbid(object, "cannot set an ownerRef on a resource you can't delete"));
        }
        if may("update", ["*", "*", "finalizers"], "", "") {
            return Ok(());
        }
        let blocks = |reference: &&Value| reference["blockOwnerDeletion"] == true;
        let is_new = |reference: &&Value| !items(old).filter(blocks).any(|old| old["uid"] == reference["uid"]);
        for reference in items(new).filter(blocks).filter(is_new) {
            let [api_version, kind, name] = ["apiVersion", "kind", "name"].map(|field| text(&reference[field]));
            let Some(owner) = cx.catalog.at(cx.unguarded).by_type(api_version, kind) else {
                let why = format!("cannot find RESTMapping for APIVersion {api_version} Kind {kind}");
                return Err(
                    request.forbid(object, &format!("cannot set blockOwnerDeletion in this case because {why}"))
                );
            };
            let scope = if owner.resource.namespaced { namespace } else { "" };
            if !may("update", [&owner.resource.group, &owner.resource.plural, "finalizers"], scope, name) {
                let why = "if an ownerReference refers to a resource you can't set finalizers on";
                return Err(request.forbid(object, &format!("cannot set blockOwnerDeletion {why}")));
            }
        }
        Ok(())
    }
}

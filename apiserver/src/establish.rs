//! Grants a definition the names that it asks for, where no other kind of its group has them.
//!
//! Upstream leaves this to controllers, so clients poll until a new kind is served. Here the status write is a
//! function of the snapshot, and the API server commits it before it answers the client that wrote the definition.

use jiff::Timestamp;
use kicksled_model::views::{Definition, KindNames};
use kicksled_model::{Object, conditions};
use kicksled_store::{Guard, Key, Prefix, Snapshot};
use serde_json::{Value, json};

use crate::Catalog;
use crate::custom::is_servable;
use crate::kinds::API_APPROVAL;
use crate::write::{Action, Subresource, Write};

/// The write that brings a definition's status up to date, if `key` is a definition and it needs one.
pub fn establish(catalog: &Catalog, snapshot: &Snapshot<Object>, key: &Key, now: Timestamp) -> Option<Write> {
    let entry =
        snapshot.get(key).filter(|entry| key.collection() == Definition::COLLECTION && !entry.value.is_deleting())?;
    let definition: Definition = entry.value.view();
    let mut request = NameRequest { snapshot, key, guards: vec![Guard::unchanged(entry)], conflict: None };
    let mut names = definition.status.accepted_names.clone();
    if catalog.is_builtin(key.name()) {
        request.conflict = Some(("PluralConflict", format!("{} are built in", key.name())));
    } else if !definition.is_established() && has_leftovers_of_another_scope(snapshot, key, &definition) {
        let why = "objects of an earlier definition are left, with the other scope; define it as it was, and delete it";
        request.conflict = Some(("ScopeConflict", why.to_owned()));
    } else if !is_servable(&definition, &definition.spec.names) {
        request.conflict =
            Some(("InvalidDefinition", "its names or its versions are not valid; apply it anew".to_owned()));
    } else {
        request.all(&definition.spec.group, &definition.spec.names, &mut names);
    }

    let mut object: Value = entry.value.view();
    let (found, status) = (object["status"].clone(), &mut object["status"]);
    if names != definition.status.accepted_names {
        status["acceptedNames"] = json!(names);
    }
    let is_accepted = request.conflict.is_none();
    let (reason, message) =
        request.conflict.unwrap_or(("NoConflicts", "no other kind has any of its names".to_owned()));
    conditions::set(status, "NamesAccepted", is_accepted, Some((reason, &message)), now);
    // A kind that is served stays so under the names that it has, whatever becomes of a request for others.
    if !definition.is_established() {
        let why =
            if is_accepted { ("InitialNamesAccepted", "it is served") } else { ("NotAccepted", "it lacks a name") };
        conditions::set(status, "Established", is_accepted, Some(why), now);
    }
    if let Some(approval) = definition.metadata.annotations.get(API_APPROVAL) {
        let is_approved = !approval.starts_with("unapproved");
        let reason = if is_approved { "ApprovedAnnotation" } else { "UnapprovedAnnotation" };
        conditions::set(status, "KubernetesAPIApprovalPolicyConformant", is_approved, Some((reason, approval)), now);
    }
    (*status != found).then(|| {
        object["metadata"]["resourceVersion"] = entry.revision.to_string().into();
        let write = Write::new(key.clone(), Action::Replace(object)).to(Subresource::Status).without_webhooks();
        Write { guards: request.guards, manager: Some("kube-apiserver"), ..write }
    })
}

/// A definition whose finalizer was taken off by hand leaves its objects behind, and its successor finds them.
fn has_leftovers_of_another_scope(snapshot: &Snapshot<Object>, key: &Key, definition: &Definition) -> bool {
    let leftover = snapshot.under(&Prefix::collection(key.name())).next();
    leftover.is_some_and(|entry| entry.key.scope().is_empty() == (definition.spec.scope == "Namespaced"))
}

struct NameRequest<'a> {
    snapshot: &'a Snapshot<Object>,
    key: &'a Key,
    /// That each name which is new to the definition is still free.
    guards: Vec<Guard>,
    /// A reason and a message.
    conflict: Option<(&'static str, String)>,
}

impl NameRequest<'_> {
    fn all(&mut self, group: &str, wanted: &KindNames, held: &mut KindNames) {
        let resource = |name: &String| (name.clone(), Definition::of_resource(group, name));
        let kind = |name: &String| (name.clone(), Definition::of_kind(group, name));
        if self.is_free("PluralConflict", resource(&wanted.plural)) {
            held.plural.clone_from(&wanted.plural);
        }
        if self.is_free("SingularConflict", resource(&wanted.singular)) {
            held.singular.clone_from(&wanted.singular);
        }
        if wanted.short_names.iter().all(|name| self.is_free("ShortNamesConflict", resource(name))) {
            held.short_names.clone_from(&wanted.short_names);
        }
        if self.is_free("KindConflict", kind(&wanted.kind)) {
            held.kind.clone_from(&wanted.kind);
        }
        if self.is_free("ListKindConflict", kind(&wanted.list_kind)) {
            held.list_kind.clone_from(&wanted.list_kind);
        }
        held.categories.clone_from(&wanted.categories);
    }

    fn is_free(&mut self, reason: &'static str, (name, term): (String, String)) -> bool {
        let all = Prefix::collection(Definition::COLLECTION);
        let holders = Vec::from_iter(self.snapshot.with(&all, &term).map(|holder| &holder.key));
        match holders[..] {
            [] => self.guards.push(Guard::NothingWith(all, term)),
            _ if holders.contains(&self.key) => {}
            [holder, ..] => {
                self.conflict = Some((reason, format!("{name:?} is already in use, by {}", holder.name())));
                return false;
            }
        }
        true
    }
}

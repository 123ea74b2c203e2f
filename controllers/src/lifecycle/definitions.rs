//! Manages a CustomResourceDefinition: grants it names that have come free, and once it has been
//! deleted, deletes its objects before it lets it go. The status that a new one needs is written by the API itself.
//!
//! A reference to a kind that is not served cannot be resolved, so the garbage collector would keep its dependent. The
//! collector may be behind, paused or off, and the definition does not wait for it. Instead, each reference that is left
//! to one of its deleted objects is first made to name the definition, which is of a kind that is always served. It
//! keeps its UID, which nothing has any longer. So the dependent itself shows that its owner has gone.

use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_apiserver::{Catalog, DEFINITION_CONTROLLER, establish};
use kicksled_model::views::Definition;
use kicksled_model::well_known::DEFINITION_CLEANUP;
use kicksled_model::{conditions, index};
use kicksled_store::{Guard, Key, Prefix};

use super::owners::{Owners, dependent_terms};
use super::{MAX_DELETES, if_deleting};
use crate::framework::writes::{delete, edit_owners_or_finalizers, put_status, remove_finalizer};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

/// In one plan. A running collector deletes the same objects meanwhile, so a large plan would mostly be wasted.
const MAX_REDIRECTIONS: usize = 100;

pub struct Definitions(pub Catalog);

impl Controller for Definitions {
    fn name(&self) -> &'static str {
        DEFINITION_CONTROLLER
    }

    fn switch(&self) -> Option<&'static str> {
        // It is a part of the API.
        None
    }

    fn watches(&self) -> Watches {
        Watches::of(Definition::COLLECTION)
            .map(Definition::COLLECTION, |cluster, _| {
                let waiting = cluster.with(&Prefix::collection(Definition::COLLECTION), Definition::WAITING);
                waiting.map(|other| other.key.clone()).collect()
            })
            .map_all(|cluster, object| {
                let definition = Key::new(Definition::COLLECTION, "", object.key.collection());
                if_deleting(cluster, definition)
            })
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(definition) = cluster.get(key).filter(|it| it.has_term(&index::held_by(DEFINITION_CLEANUP))) else {
            return Plan::of(establish(&self.0, cluster, key, now));
        };
        // One that never had its name must not take the built-in kind's objects with it.
        let defined: Definition = definition.value.view();
        let is_served = defined.is_established() && self.0.by_collection(key.name()).is_none();
        let objects = Prefix::collection(key.name());
        let report = |holds, why| {
            // A definition has no generated type.
            let (write, has_changed) = put_status(definition, &|tree| {
                conditions::set(&mut tree["status"], "Terminating", holds, Some(why), now)
            });
            has_changed.then_some(write)
        };
        let terms = if is_served { dependent_terms(&defined) } else { Vec::new() };
        let mut requeue_at = None;
        let writes = if is_served && cluster.count(key.name()) > 0 {
            let report = report(true, ("InstanceDeletionInProgress", "it waits for its objects to go"));
            let undeleted = cluster.under(&objects).filter(|entry| !entry.value.is_deleting()).take(MAX_DELETES);
            undeleted.map(|entry| delete(entry)).chain(report).collect()
        } else if let redirections @ [_, ..] = &self.redirect_references(cluster, key, &terms)[..] {
            // A change to a dependent does not requeue the definition, so the next plan must be asked for.
            requeue_at = Some(now);
            redirections.to_vec()
        } else if let Some(report) = report(false, ("InstanceDeletionCompleted", "its objects have gone")) {
            vec![report]
        } else {
            let mut release = remove_finalizer(definition, DEFINITION_CLEANUP);
            release.guards.extend(is_served.then_some(Guard::NothingUnder(objects)));
            let no_dependents = terms.into_iter().map(|term| Guard::NothingWith(Prefix::everything(), term));
            release.guards.extend(no_dependents.filter(|guard| guard.holds(cluster)));
            vec![release]
        };
        // An operator's webhooks are often gone before its definitions are.
        Plan { requeue_at, ..Plan::of(writes.into_iter().map(|write| write.without_webhooks())) }
    }
}

impl Definitions {
    /// For a definition whose objects have all gone. `terms` find their dependents.
    fn redirect_references(&self, cluster: &Snapshot, definition: &Key, terms: &[String]) -> Vec<Write> {
        let owners = Owners::new(&self.0, cluster);
        let redirect = |dependent: &Entry| {
            let is_ours =
                |reference| owners.key(dependent, reference).is_some_and(|it| it.collection() == definition.name());
            let ours = Vec::from_iter(dependent.value.owners().iter().map(is_ours));
            (ours.contains(&true) && owners.is_collectable(dependent)).then(|| {
                edit_owners_or_finalizers(dependent, |metadata| {
                    for (reference, _) in metadata.owner_references.iter_mut().zip(ours).filter(|(_, is_ours)| *is_ours)
                    {
                        reference.api_version = "apiextensions.k8s.io/v1".into();
                        reference.kind = "CustomResourceDefinition".into();
                        reference.name = definition.name().into();
                    }
                })
            })
        };
        // One version at a time, since a dependent may have owners in two.
        let of_version = |term: &String| {
            let dependents = cluster.with(&Prefix::everything(), term);
            Vec::from_iter(dependents.filter_map(|dependent| redirect(dependent)).take(MAX_REDIRECTIONS))
        };
        terms.iter().map(of_version).find(|writes| !writes.is_empty()).unwrap_or_default()
    }
}

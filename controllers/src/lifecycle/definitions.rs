//! Sees a CustomResourceDefinition through its life: grants it names that have come free, and once it has been
//! deleted, deletes its objects before it lets it go. The status that a new one needs is written by the API itself.

use jiff::Timestamp;
use kicksled_apiserver::{Catalog, DEFINITION_CONTROLLER, establish};
use kicksled_model::views::{Definition, View};
use kicksled_model::well_known::DEFINITION_CLEANUP;
use kicksled_model::{conditions, index};
use kicksled_store::{Guard, Key, Prefix};

use super::MOST_DELETES;
use crate::machinery::writes::{delete, remove_finalizer, update_status};
use crate::{Controller, Entry, Plan, Snapshot};

pub struct Definitions(pub Catalog);

impl Controller for Definitions {
    fn name(&self) -> &'static str {
        DEFINITION_CONTROLLER
    }

    fn starts_from(&self) -> Option<&[&str]> {
        Some(&[Definition::COLLECTION])
    }

    fn concerns(&self, cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
        let all = Prefix::collection(Definition::COLLECTION);
        if all.contains(&entry.key) {
            let waiting = cluster.with(&all, Definition::WAITING).map(|other| other.key.clone());
            return waiting.chain([entry.key.clone()]).collect();
        }
        let definition = Key::new(Definition::COLLECTION, "", entry.key.collection());
        Vec::from_iter(cluster.get(&definition).is_some_and(|found| found.value.is_deleting()).then_some(definition))
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(definition) = cluster.get(key).filter(|it| it.has_term(&index::held_by(DEFINITION_CLEANUP))) else {
            return Plan::of(establish(&self.0, cluster, key, now));
        };
        // One that never had its name must not take the built-in kind's objects with it.
        let is_served =
            definition.value.view::<Definition>().is_established() && self.0.by_collection(key.name()).is_none();
        let objects = Prefix::collection(key.name());
        let report = |holds, why| {
            update_status(definition, |status| conditions::set(status, "Terminating", holds, Some(why), now))
        };
        let writes = if is_served && cluster.count(key.name()) > 0 {
            let report = report(true, ("InstanceDeletionInProgress", "it waits for its objects to go"));
            let undeleted = cluster.under(&objects).filter(|entry| !entry.value.is_deleting()).take(MOST_DELETES);
            undeleted.map(|entry| delete(entry)).chain(report).collect()
        } else if let Some(report) = report(false, ("InstanceDeletionCompleted", "its objects have gone")) {
            vec![report]
        } else {
            let mut release = remove_finalizer(definition, DEFINITION_CLEANUP);
            release.guards.extend(is_served.then_some(Guard::NothingUnder(objects)));
            vec![release]
        };
        // An operator's webhooks are often gone before its definitions are.
        Plan::of(writes.into_iter().map(|write| write.without_webhooks()))
    }
}

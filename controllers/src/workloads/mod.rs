//! The controllers that make Pods, or make the objects that do.
//!
//! They differ only in policy. Each is a [`Kind`]: its names, and one function that edits the workload's status and
//! adds its other writes to a [`Draft`]. What they have in common is written once:
//!
//! | Module | Answers |
//! |---|---|
//! | [`workload`], [`counts`] | what it asks for |
//! | [`child`] | what a new object made from its template looks like |
//! | [`draft`] | what the plan will write |
//! | [`ownership`] | which objects are this workload's, and which it should adopt or release |
//! | [`owned_pod`] | how one of its Pods is doing |
//! | [`creation`] | whether more can be made, and if not, why |
//! | [`mutation`] | what a webhook must not change in a new child |
//! | [`history`] | which templates it has had |
//!
//! Upstream's controllers must remember what they have asked for and not yet seen, or they would ask twice. A plan
//! here always sees the writes of the last one, so it only counts what is there.

mod child;
mod counts;
mod creation;
mod cron_job;
mod daemon_set;
mod deployment;
mod disruption;
mod draft;
mod history;
mod job;
mod job_expiry;
mod mutation;
mod owned_pod;
mod ownership;
mod replica_set;
mod stateful_set;
mod workload;

use std::sync::Arc;

use jiff::Timestamp;
use kicksled_apiserver::registry::{NAMESPACES, Registry, may_select};
use kicksled_model::api::{OwnerReference, Pod, Resource, ResourceQuota};
use kicksled_store::{Key, Prefix};

use self::draft::Draft;
use self::workload::Workload;
use crate::framework::events::EVENTS;
use crate::framework::references;
use crate::{Controller, Entry, Plan, Refused, Settings, Snapshot, Watches, quota};

/// The collections of objects that decide whether a Pod is admitted.
const PREREQUISITES: [&str; 4] =
    ["serviceaccounts", "limitranges", "priorityclasses.scheduling.k8s.io", "runtimeclasses.node.k8s.io"];

struct Kind {
    /// As in `--controllers`.
    controller: &'static str,
    api_version: &'static str,
    type_name: &'static str,
    collection: &'static str,
    /// The collections in which it owns objects.
    children: &'static [&'static str],
    /// Adds what it depends on besides its children.
    also_watches: fn(Watches) -> Watches,
    /// What a child has in `ownerReferences`.
    reference: fn(&Entry) -> OwnerReference,
    /// Calls [`Draft::run`] with the kind's own function.
    plan: fn(Draft) -> Plan,
}

pub(crate) fn all(settings: &Settings) -> Vec<Arc<dyn Controller>> {
    let kinds = [
        &replica_set::REPLICA_SET,
        &replica_set::REPLICATION_CONTROLLER,
        &deployment::DEPLOYMENT,
        &stateful_set::STATEFUL_SET,
        &daemon_set::DAEMON_SET,
        &job::JOB,
        &cron_job::CRON_JOB,
        &disruption::BUDGET,
    ];
    let mut all: Vec<Arc<dyn Controller>> = vec![Arc::new(job::JobTracking), Arc::new(job_expiry::JobExpiry)];
    let manager = |kind| Manager { kind, registry: settings.registry.clone(), max_pods: settings.max_pods };
    all.extend(kinds.map(|kind| Arc::new(manager(kind)) as _));
    all
}

/// The controller of one kind.
struct Manager {
    kind: &'static Kind,
    /// For [dry runs](creation).
    registry: Registry,
    max_pods: usize,
}

impl Controller for Manager {
    fn name(&self) -> &'static str {
        self.kind.controller
    }

    fn watches(&self) -> Watches {
        let kind = self.kind;
        let prerequisites: &[&str] = if kind.children.contains(&Pod::COLLECTION) { &PREREQUISITES } else { &[] };
        let watches = Watches::of(kind.collection)
            .map_each(kind.children, |cluster, child| match references::controller(child) {
                Some(_) => Vec::from_iter(kind.controlling(child)),
                None => keys(may_select(cluster, kind.collection, child)),
            })
            // Its labels set its Pod security.
            .map(NAMESPACES, |cluster, namespace| {
                let workloads = cluster.under(&Prefix::scope(kind.collection, namespace.key.name()));
                workloads.map(|workload| workload.key.clone()).collect()
            })
            .map_each(prerequisites, |cluster, entry| kind.all_in_namespace_of(cluster, entry))
            .map(ResourceQuota::COLLECTION, |cluster, quota| kind.all_in_namespace_of(cluster, quota))
            .when(quota::may_have_more_room);
        (kind.also_watches)(watches)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        self.draft(cluster, key, None, now)
    }

    fn harmful_mutation(&self, cluster: &Snapshot, key: &Key, asked: &Entry, admitted: &Entry) -> Option<String> {
        self.kind.harmful_mutation(cluster.get(key)?, asked, admitted)
    }

    /// A child that a webhook refuses is reported like one that the registry does.
    fn report_refusal(&self, cluster: &Snapshot, key: &Key, refused: &Refused, now: Timestamp) -> Option<Plan> {
        let is_child = refused.key != *key && refused.key.collection() != EVENTS;
        let is_creation = cluster.get(&refused.key).is_none();
        (is_child && (is_creation || refused.is_mutation)).then(|| self.draft(cluster, key, Some(refused), now))
    }
}

impl Manager {
    fn draft(&self, cluster: &Snapshot, key: &Key, refused: Option<&Refused>, now: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key) else { return Plan::nothing() };
        (self.kind.plan)(Draft::new(&Workload::new(self.kind, cluster, entry, now), self, refused))
    }
}

impl Kind {
    const fn new<T: Resource>(
        controller: &'static str,
        children: &'static [&'static str],
        plan: fn(Draft) -> Plan,
    ) -> Self {
        Self {
            controller,
            api_version: T::API_VERSION,
            type_name: T::KIND,
            collection: T::COLLECTION,
            children,
            also_watches: |watches| watches,
            reference: references::controller_reference::<T>,
            plan,
        }
    }

    /// The key of the object's controller, if that is of this kind.
    fn controlling(&self, child: &Entry) -> Option<Key> {
        let owner = references::controller(child)
            .filter(|it| it.kind == self.type_name && it.api_version == self.api_version)?;
        Some(Key::new(self.collection, child.key.scope(), &owner.name))
    }

    /// The object's controller, if that is of this kind and still there.
    fn controller_of<'a>(&self, cluster: &'a Snapshot, child: &Entry) -> Option<&'a Entry> {
        let found = cluster.get(&self.controlling(child)?)?;
        (found.value.uid() == references::controller(child)?.uid).then_some(found)
    }

    /// The workloads in the object's namespace or, if it is cluster-scoped, all of them.
    fn all_in_namespace_of(&self, cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
        let prefix = match entry.key.scope() {
            "" => Prefix::collection(self.collection),
            namespace => Prefix::scope(self.collection, namespace),
        };
        cluster.under(&prefix).map(|workload| workload.key.clone()).collect()
    }
}

fn keys(entries: Vec<&Entry>) -> Vec<Key> {
    entries.into_iter().map(|entry| entry.key.clone()).collect()
}

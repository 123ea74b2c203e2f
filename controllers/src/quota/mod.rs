//! Keeps a ResourceQuota's status true: its limits are the spec's, and its usage is what the namespace's objects use.
//!
//! The admission plugin adds to the usage with each write that it admits. This controller counts what was there before
//! the quota, and gives back what is no longer used.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use kicksled_apiserver::Catalog;
use kicksled_apiserver::admission::{ResourceList, Usage, counted_collection, excess, sum};
use kicksled_apiserver::registry::{Action, Subresource, Write};
use kicksled_model::api::{Json, Lookup, Resource, ResourceQuota, ResourceQuotaSpec, ResourceQuotaStatus};
use kicksled_model::patch::Patch;
use kicksled_model::views::Definition;
use kicksled_store::{Key, Prefix, Revision};
use serde::Deserialize;
use serde_json::json;

use crate::{Controller, Entry, Plan, Snapshot, Watches};

pub(crate) struct ResourceQuotas {
    catalog: Catalog,
    /// By quota, what its last count read. This only saves parsing, and no plan depends on it.
    parsed: Mutex<BTreeMap<Key, Arc<Parsed>>>,
}

/// The usage of each version of an object.
type Parsed = HashMap<(Key, Revision), Arc<Usage>>;

impl ResourceQuotas {
    pub(crate) fn new(catalog: Catalog) -> Self {
        Self { catalog, parsed: Mutex::default() }
    }
}

impl Controller for ResourceQuotas {
    fn name(&self) -> &'static str {
        "resourcequota"
    }

    fn watches(&self) -> Watches {
        Watches::of(ResourceQuota::COLLECTION)
            .map(Definition::COLLECTION, |cluster, definition| {
                quotas_counting(cluster, &Prefix::collection(ResourceQuota::COLLECTION), definition.key.name())
            })
            .map_all(|cluster, entry| {
                quotas_counting(
                    cluster,
                    &Prefix::scope(ResourceQuota::COLLECTION, entry.key.scope()),
                    entry.key.collection(),
                )
            })
            .when_in(has_other_usage)
            .only_while_any(ResourceQuota::COLLECTION)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let lock = || self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        let parsed = lock().remove(key).unwrap_or_default();
        let Some(quota) = cluster.read::<ResourceQuota>(key).map(|it| it.object) else { return Plan::nothing() };
        let catalog = self.catalog.at(cluster);
        let is_served = |collection| catalog.by_collection(collection).is_some_and(|kind| kind.resource.namespaced);
        let names = quota.spec.hard.iter().filter(|(_, limit)| !limit.is_negative()).map(|(name, _)| name);
        let names = names.filter(|name| counted_collection(name).is_some_and(is_served));
        let tally =
            Tally { namespace: key.scope().to_owned(), spec: quota.spec.clone(), names: names.cloned().collect(), now };
        let (counted, requeue_at, parsed) = tally.count(cluster, &parsed);
        lock().insert(key.clone(), parsed.clone());
        let status = tally.status(&quota.status, counted.clone());
        if status == quota.status {
            return Plan { requeue_at, ..Plan::nothing() };
        }

        // Writes may be admitted before this lands, so it is rebased. Those that the plugin has added to the usage
        // stay in it. It has added nothing for a limit that is only now being published, so that is counted again.
        let is_new =
            tally.names.iter().any(|it| !quota.status.hard.contains_key(it) || !quota.status.used.contains_key(it));
        let patch = Patch::Json(json!([{"op": "add", "path": "/status", "value": status.to_json()}]));
        let write = Write::new(key.clone(), Action::Patch(patch));
        let write = write.to(Subresource::Status).rebased(move |cluster, tree| {
            let current = ResourceQuota::deserialize(&*tree).ok()?;
            let is_same = current.metadata.uid == quota.metadata.uid && current.status.hard == quota.status.hard;
            let used = match is_new {
                true => tally.count(cluster, &parsed).0,
                false => with_later_additions(&counted, &quota.status.used, &current.status.used)?,
            };
            tree["status"] = tally.status(&current.status, used).to_json();
            (is_same && current.spec == quota.spec).then_some(())
        });
        Plan { requeue_at, ..Plan::of([write]) }
    }
}

/// What one quota counts.
struct Tally {
    namespace: String,
    spec: ResourceQuotaSpec,
    /// Those of its resources that the cluster can count.
    names: Vec<String>,
    now: Timestamp,
}

impl Tally {
    /// The usage, when it will next fall even if nothing changes, and what the next count need not parse.
    fn count(&self, cluster: &Snapshot, known: &Parsed) -> (ResourceList, Option<Timestamp>, Arc<Parsed>) {
        let mut used = ResourceList::from_iter(self.names.iter().map(|name| (name.clone(), Default::default())));
        let (mut ends, mut parsed) = (Vec::new(), Parsed::new());
        for collection in BTreeSet::from_iter(self.names.iter().filter_map(|name| counted_collection(name))) {
            let objects = cluster.under(&Prefix::scope(collection, &self.namespace));
            let usage_of = |entry: &Entry| {
                let version = (entry.key.clone(), entry.revision);
                let usage = known.get(&version).cloned().unwrap_or_else(|| Usage::of(collection, &entry.value).into());
                parsed.extend(Usage::can_change(collection).then(|| (version, usage.clone())));
                usage
            };
            for usage in objects.map(|it| &**it).map(usage_of).filter(|it| it.is_in_scope(&self.spec)) {
                let has_ended = usage.ends_at.is_some_and(|end| end <= self.now);
                ends.extend(usage.ends_at.filter(|_| !has_ended));
                for (name, amount) in usage.amounts.iter().filter(|(name, _)| !has_ended || name.starts_with("count/"))
                {
                    used.get_mut(name).into_iter().for_each(|total| *total = sum(total, amount));
                }
            }
        }
        (used, ends.into_iter().min(), parsed.into())
    }

    /// The usage of a resource that the cluster cannot count is left to whoever has written it.
    fn status(&self, found: &ResourceQuotaStatus, counted: ResourceList) -> ResourceQuotaStatus {
        let mut used = found.used.clone();
        used.retain(|name, _| self.spec.hard.contains_key(name));
        used.extend(counted);
        // A negative limit may have been stored before quotas were validated, and would refuse everything.
        let mut hard = self.spec.hard.clone();
        hard.retain(|_, limit| !limit.is_negative());
        ResourceQuotaStatus { hard, used }
    }
}

/// `counted` was true while the status said `seen`. `None` if the status has since done anything but grow.
fn with_later_additions(counted: &ResourceList, seen: &ResourceList, current: &ResourceList) -> Option<ResourceList> {
    let add = |(name, amount): (&String, _)| {
        let (seen, current) = (seen.get(name)?, current.get(name)?);
        (current >= seen).then(|| (name.clone(), sum(amount, &excess(current, seen))))
    };
    counted.iter().map(add).collect()
}

fn quotas_counting(cluster: &Snapshot, quotas: &Prefix, collection: &str) -> Vec<Key> {
    let counts = |quota: &&Entry| {
        ResourceQuota::read(&quota.value).spec.hard.keys().any(|name| counted_collection(name) == Some(collection))
    };
    cluster.under(quotas).map(|quota| &**quota).filter(counts).map(|quota| quota.key.clone()).collect()
}

fn has_other_usage(cluster: &Snapshot, old: &Entry, new: &Entry) -> bool {
    let (collection, quotas) = (new.key.collection(), Prefix::scope(ResourceQuota::COLLECTION, new.key.scope()));
    Usage::can_change(collection)
        && !quotas_counting(cluster, &quotas, collection).is_empty()
        && Usage::of(collection, &old.value) != Usage::of(collection, &new.value)
}

/// Whether a write that the old version of a quota refused could pass the new one.
pub(crate) fn may_have_more_room(old: &Entry, new: &Entry) -> bool {
    let [old, new] = [old, new].map(|entry| ResourceQuota::read(&entry.value));
    let has_fallen = |(name, amount)| old.status.used.get(name).is_none_or(|before| amount < before);
    old.spec != new.spec || old.status.hard != new.status.hard || new.status.used.iter().any(has_fallen)
}

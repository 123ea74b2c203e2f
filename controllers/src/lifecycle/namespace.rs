//! Empties a Namespace that has been deleted, and then lets it go. Its conditions say what holds it up meanwhile.
//!
//! Its Pods go first, and all else waits until they have gone. So no Pod outlives its NetworkPolicy, or the ServiceAccount
//! and the Secrets that it needs to stop cleanly.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kicksled_apiserver::registry::{NAMESPACES, Subresource, Write};
use kicksled_apiserver::{API_SERVICES, Catalog};
use kicksled_model::api::{Conditions, Namespace, Pod, Resource};
use kicksled_model::views::PartialObjectMetadata;
use kicksled_store::{Key, Prefix};

use super::aggregated::Contents;
use super::{AggregatedObjects, MAX_DELETES, if_deleting};
use crate::framework::writes::{delete_propagating, edit, edit_status};
use crate::{Controller, Entry, Plan, Refused, Snapshot, Watches};

const CONTENT_FAILURE: &str = "NamespaceDeletionContentFailure";

pub(crate) struct Namespaces {
    pub catalog: Catalog,
    pub aggregated: AggregatedObjects,
}

impl Controller for Namespaces {
    fn name(&self) -> &'static str {
        "namespace"
    }

    fn watches(&self) -> Watches {
        Watches::default()
            .map(NAMESPACES, |cluster, namespace| if_deleting(cluster, namespace.key.clone()))
            .listed_at_start()
            .map(API_SERVICES, |cluster, _| {
                let deleted = cluster.under(&Prefix::collection(NAMESPACES)).filter(|it| it.value.is_deleting());
                deleted.map(|namespace| namespace.key.clone()).collect()
            })
            .map_all(|cluster, object| if_deleting(cluster, Key::new(NAMESPACES, "", object.key.scope())))
    }

    /// The registry creates nothing in a deleted Namespace, so once it has been seen empty, it stays so.
    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(namespace) = cluster.get(key).filter(|namespace| namespace.value.is_deleting()) else {
            return Plan::nothing();
        };
        let has_pods = has_pods(cluster, key.name());
        let mut kinds = Vec::from_iter(self.catalog.at(cluster).stored_kinds().filter(|kind| kind.resource.namespaced));
        kinds.retain(|kind| !has_pods || kind.collection() == Pod::COLLECTION);
        let contents = || kinds.iter().flat_map(|kind| cluster.under(&kind.prefix(key.name())));
        let mut undeleted = contents().filter(|entry| !entry.value.is_deleting()).take(MAX_DELETES).peekable();
        if undeleted.peek().is_some() {
            return Plan::of(undeleted.map(|entry| delete_propagating(entry, "Background")));
        }
        let aggregated =
            if has_pods { Some(Contents::default()) } else { self.aggregated.contents(cluster, namespace) };
        let Some(aggregated) = aggregated else { return Plan::nothing() };
        let remaining: Vec<&Entry> = contents().map(|entry| &**entry).collect();
        let released = if remaining.is_empty() && aggregated.is_empty() { release(namespace) } else { None };
        Plan::of(released.or_else(|| {
            edit_status(namespace, |it: &mut Namespace| report(&mut it.status.conditions, &remaining, aggregated, now))
        }))
    }

    fn report_refusal(&self, cluster: &Snapshot, key: &Key, refused: &Refused, now: Timestamp) -> Option<Plan> {
        let namespace = cluster.get(key).filter(|_| refused.key != *key)?;
        let why = format!("{} cannot be deleted: {}", refused.key, refused.why);
        Some(Plan::of(edit_status(namespace, |it: &mut Namespace| {
            it.status.conditions.set(CONTENT_FAILURE, true, Some(("ContentDeletionFailed", &why)), now);
        })))
    }
}

pub(super) fn has_pods(cluster: &Snapshot, namespace: &str) -> bool {
    cluster.under(&Prefix::scope(Pod::COLLECTION, namespace)).next().is_some()
}

/// Removes our finalizer, if it is still there.
fn release(namespace: &Entry) -> Option<Write> {
    let index = Namespace::read(&namespace.value).spec.finalizers.iter().position(|it| it == "kubernetes")?;
    Some(edit(namespace, |it: &mut Namespace| drop(it.spec.finalizers.remove(index))).to(Subresource::Finalize))
}

fn report(conditions: &mut Conditions, remaining: &[&Entry], aggregated: Contents, now: Timestamp) {
    let undiscovered = (!aggregated.undiscovered.is_empty()).then(|| {
        let (count, all) = (aggregated.undiscovered.len(), aggregated.undiscovered.join(", "));
        ("DiscoveryFailed", format!("Discovery failed for some groups, {count} failing: {all:.4000}"))
    });
    let undeleted = aggregated.failures.first().map(|why| ("ContentDeletionFailed", why.clone()));
    for (r#type, failure, otherwise) in [
        ("NamespaceDeletionDiscoveryFailure", undiscovered, ("ResourcesDiscovered", "Every kind is known")),
        (
            "NamespaceDeletionGroupVersionParsingFailure",
            None,
            ("ParsedGroupVersions", "Every group and version is known"),
        ),
        (CONTENT_FAILURE, undeleted, ("ContentDeleted", "Every object has been deleted, though some may linger")),
    ] {
        let why = failure.as_ref().map_or(otherwise, |(reason, message)| (*reason, message));
        conditions.set(r#type, failure.is_some(), Some(why), now);
    }
    let kinds = tally(remaining.iter().map(|entry| entry.key.collection().to_owned()).chain(aggregated.resources));
    let finalizers = remaining.iter().flat_map(|entry| entry.value.view::<PartialObjectMetadata>().metadata.finalizers);
    let finalizers = tally(finalizers.chain(aggregated.finalizers));
    for (r#type, what, found, if_some, if_none) in [
        ("NamespaceContentRemaining", "Objects", kinds, "SomeResourcesRemain", "ContentRemoved"),
        ("NamespaceFinalizersRemaining", "Finalizers", finalizers, "SomeFinalizersRemain", "ContentHasNoFinalizers"),
    ] {
        let (reason, list) = found.as_deref().map_or((if_none, "none"), |list| (if_some, list));
        conditions.set(r#type, found.is_some(), Some((reason, &format!("{what} that remain: {list}"))), now);
    }
}

/// As in `pods (2), secrets (1)`, if there are any. The list is cut short, so that the status always fits.
fn tally(names: impl Iterator<Item = String>) -> Option<String> {
    const MAX_NAMED: usize = 100;
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let items: Vec<_> = counts.iter().take(MAX_NAMED).map(|(name, count)| format!("{name} ({count})")).collect();
    (!items.is_empty()).then(|| items.join(", "))
}

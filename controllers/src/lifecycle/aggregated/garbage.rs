//! Garbage collection across extension API servers, by the collector's own rules.
//!
//! The metadata of the servers' objects is added to a private copy of the snapshot. The [collector](GarbageCollector) then
//! plans each of them as it would a stored object, and its writes are sent to their servers.
//!
//! An owner counts as gone only once its server has said so, after its dependent was read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use kicksled_apiserver::registry::{Action, FOREGROUND_FINALIZER, ORPHAN_FINALIZER, Write, decode_stored};
use kicksled_apiserver::{AggregatedKind, Api, Check, Discovery, Extensions};
use kicksled_model::json::text;
use kicksled_model::patch::Patch;
use kicksled_model::{Object, index, names};
use kicksled_store::{Commit, Key, Origin, Prefix, blocking_work, lock};
use serde_json::{Value, json};

use super::{AggregatedObjects, Ownership, owner_id, release_of};
use crate::lifecycle::{GarbageCollector, OwnerStatus};
use crate::{Entry, Snapshot};

/// The objects of one kind.
pub(super) struct Listing {
    pub kind: AggregatedKind,
    /// `None` if the list has failed. The objects are then those of the last one, and only hold up their owners.
    pub version: Option<String>,
    objects: BTreeMap<Key, Listed>,
}

#[derive(Clone)]
struct Listed {
    entry: Commit<Object>,
    version: String,
}

/// By a name for their collection that no stored one has.
pub(super) type Listings = BTreeMap<String, Listing>;

/// Lists every kind again, all at once.
pub(super) async fn list(extensions: &Arc<Extensions>, checks: &[Arc<Check>], last: &Listings) -> Listings {
    let mut lists = Vec::new();
    for check in checks.iter().filter(|check| check.discovery != Discovery::Simulated) {
        for kind in extensions.deletable_kinds(check).into_iter().filter(|kind| kind.can("watch")) {
            lists.push(list_kind(check, kind, last));
        }
    }
    join_all(lists).await.into_iter().collect()
}

async fn list_kind(check: &Check, kind: AggregatedKind, last: &Listings) -> (String, Listing) {
    let collection = format!("{} in {}", kind.name, check.extension.name());
    let listed = if check.discovery == Discovery::Current { Some(kind.list("").await) } else { None };
    let listed = listed.and_then(|it| it.inspect_err(|why| tracing::debug!("not collected: {why}")).ok());
    let (objects, version) = match listed {
        Some((all, version)) => (all.iter().filter_map(|it| read(&collection, it)).collect(), Some(version)),
        None => (last.get(&collection).map(|last| last.objects.clone()).unwrap_or_default(), None),
    };
    (collection, Listing { kind, version, objects })
}

/// Keeps the part of an object's metadata that the collector reads. `None` if that is malformed.
fn read(collection: &str, metadata: &Value) -> Option<(Key, Listed)> {
    let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
    names::path_segment(namespace).and(names::path_segment(name)).ok().filter(|()| !name.is_empty())?;
    let fields = ["uid", "ownerReferences", "finalizers", "deletionTimestamp"].map(|it| (it, metadata[it].clone()));
    let kept = Value::from_iter(fields.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])));
    let json = json!({"metadata": kept}).to_string();
    serde_json::from_str::<kicksled_model::views::PartialObjectMetadata>(&json).ok()?;
    let key = Key::new(collection, namespace, name);
    let value = Some(decode_stored(&key, json.into()).ok()?);
    let entry = Commit { key: key.clone(), value, guards: Vec::new(), origin: Origin::new(""), rebase: None };
    Some((key, Listed { entry, version: text(&metadata["resourceVersion"]).to_owned() }))
}

/// What one pass has done.
pub(super) struct Pass {
    /// The stored objects whose plans depend on what it has posted.
    pub affected: Vec<Key>,
    /// Whether something could not be checked or written.
    pub is_incomplete: bool,
}

/// `before` and `last` are from before the lists. Nothing is sent to the servers unless `may_write`.
pub(super) async fn collect(
    api: &Api,
    posted: &AggregatedObjects,
    (before, last): (&Snapshot, &Listings),
    checks: &[Arc<Check>],
    listings: &Listings,
    may_write: bool,
) -> Pass {
    // It is taken after the lists, so it has each stored owner that a listed object could have.
    let mut cluster = api.store.snapshot();
    let listed = || listings.values().flat_map(|listing| listing.objects.values());
    blocking_work(listed().count(), || {
        let refusals = listed().filter_map(|object| cluster.rehearse(object.entry.clone()).err());
        refusals.for_each(|refusal| tracing::error!("an aggregated object is not collected: {refusal}"));
    });
    let (cluster, mut ownership) = (&cluster, Ownership::default());
    let mut pass = Pass { affected: Vec::new(), is_incomplete: !may_write };

    for (collection, listing) in listings {
        pass.is_incomplete |= listing.version.is_none();
        let references = listing.objects.keys().filter_map(|key| cluster.get(key)).flat_map(|it| it.value.owners());
        ownership.with_dependents.extend(references.map(|reference| reference.uid.clone()));
        if listing.version.is_some() {
            check_owners(cluster, collection, &listing.kind, &mut ownership, &mut pass).await;
        }
    }
    let is_listed = |entry: &Entry| listings.contains_key(entry.key.collection());
    // A dependent that no list has shown would be collected once its owner had gone, so an orphaning owner waits.
    let has_all = listings.values().all(|listing| listing.version.is_some())
        && !checks.iter().any(|check| matches!(check.discovery, Discovery::Stale(_)));
    for owner in finalizing(before) {
        let (uid, is_orphaning) = (owner.value.uid(), OwnerStatus::of(owner) == OwnerStatus::Orphaning);
        let dependents = cluster.with(&Prefix::everything(), &index::owned_by(uid)).filter(|it| is_listed(it));
        let mut references = dependents.flat_map(|dependent| dependent.value.owners());
        let waits = references.any(|it| it.uid == uid && (is_orphaning || it.block_owner_deletion));
        if !waits && (has_all || !is_orphaning) {
            ownership.released.insert(release_of(owner));
            pass.affected.push(owner.key.clone());
        }
    }
    pass.affected.retain(|key| !listings.contains_key(key.collection()));
    *lock(&posted.ownership) = ownership.clone();

    // The copy has every listed dependent. But another kind's list may have begun before an aggregated owner's deletion.
    for owner in finalizing(cluster) {
        let earlier = last.get(owner.key.collection()).and_then(|last| last.objects.get(&owner.key));
        let earlier = earlier.and_then(|it| it.entry.value.as_ref()).map(|it| &it.value);
        let was_deleted = earlier.is_some_and(|it| it.uid() == owner.value.uid() && it.is_deleting());
        if OwnerStatus::of(owner) != OwnerStatus::Orphaning || (has_all && (was_deleted || listings.len() == 1)) {
            ownership.released.insert(release_of(owner));
        } else {
            pass.is_incomplete |= has_all && is_listed(owner);
        }
    }
    let aggregated = AggregatedObjects { ownership: Arc::new(ownership.into()), ..AggregatedObjects::default() };
    let collector = GarbageCollector { catalog: api.registry.catalog().clone(), aggregated };
    for listing in listings.values().filter(|listing| may_write && listing.version.is_some()) {
        for (key, object) in &listing.objects {
            let write = cluster.get(key).and_then(|entry| collector.write_for(cluster, entry, &is_listed));
            let Some((write, entry)) = write.zip(cluster.get(key)) else { continue };
            if let Err(why) = send(&listing.kind, write, entry.value.uid(), &object.version).await {
                tracing::debug!("not collected: {why}");
                pass.is_incomplete = true;
            }
        }
    }
    pass
}

/// The objects that wait for the collector.
pub(super) fn finalizing(cluster: &Snapshot) -> impl Iterator<Item = &Entry> {
    let held_by = |finalizer| cluster.with(&Prefix::everything(), &index::held_by(finalizer));
    [ORPHAN_FINALIZER, FOREGROUND_FINALIZER].into_iter().flat_map(held_by).map(|entry| &**entry)
}

/// Finds the status of each owner of this kind that anything refers to.
async fn check_owners(
    cluster: &Snapshot,
    collection: &str,
    kind: &AggregatedKind,
    ownership: &mut Ownership,
    pass: &mut Pass,
) {
    let everything = Prefix::everything();
    // The index leaves out deleted dependents, which matter only to an owner that orphans them, and groups without a dot.
    let mut dependents =
        Vec::from_iter(cluster.with(&everything, &index::owned_by_kind(&kind.api_version, &kind.kind)));
    for owner in cluster.under(&Prefix::collection(collection)).filter(|owner| owner.value.is_deleting()) {
        dependents.extend(cluster.with(&everything, &index::owned_by(owner.value.uid())));
    }
    if !kind.api_version.contains('.') {
        dependents.extend(cluster.under(&everything));
    }
    let mut checked = BTreeSet::new();
    for dependent in dependents {
        for reference in dependent.value.owners() {
            let is_ours = reference.api_version == kind.api_version && reference.kind.eq_ignore_ascii_case(&kind.kind);
            let namespace = if kind.is_namespaced { dependent.key.scope() } else { "" };
            if !is_ours || (kind.is_namespaced && namespace.is_empty()) {
                continue;
            }
            let id = owner_id(dependent, reference);
            if checked.insert(id.clone()) {
                let listed = cluster.get(&Key::new(collection, namespace, &reference.name));
                let status = match listed.filter(|owner| owner.value.uid() == reference.uid) {
                    Some(owner) => Some(OwnerStatus::of(owner)),
                    // It may be newer than the list. If so, the next pass finds it.
                    None => kind.get(namespace, &reference.name).await.ok().and_then(|found| {
                        found.is_none_or(|metadata| metadata["uid"] != *reference.uid).then_some(OwnerStatus::Gone)
                    }),
                };
                pass.is_incomplete |= status.is_none();
                ownership.owners.extend(status.map(|status| (id.clone(), status)));
            }
            let has_others = dependent.value.owners().len() > 1;
            if ownership.owners.get(&id).is_some_and(|status| *status != OwnerStatus::Present || has_others) {
                pass.affected.push(dependent.key.clone());
            }
        }
    }
}

/// The server refuses it unless the object is still the version that was listed.
async fn send(kind: &AggregatedKind, Write { key, action, .. }: Write, uid: &str, version: &str) -> Result<(), String> {
    let mut as_listed = vec![("uid", uid), ("resourceVersion", version)];
    as_listed.retain(|(_, value)| !value.is_empty());
    match action {
        Action::Delete(options) => {
            let preconditions = Value::from_iter(as_listed);
            let options = json!({"propagationPolicy": options.propagation_policy, "preconditions": preconditions});
            kind.delete(key.scope(), key.name(), options).await
        }
        Action::Patch(Patch::Merge(mut patch)) => {
            as_listed.into_iter().for_each(|(field, value)| patch["metadata"][field] = value.into());
            kind.merge(key.scope(), key.name(), &patch).await
        }
        _ => Err(format!("{key} needs a write that is neither a delete nor a merge")),
    }
}

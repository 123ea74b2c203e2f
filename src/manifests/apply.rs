//! What manifests do to the objects that a cluster has already.
//!
//! The same command starts a cluster every time, so a manifest that has not changed since it was applied is passed
//! over, and edits made since then with kubectl survive the restart. One that has changed is applied server-side, by
//! force: its fields are set, and those that it no longer has are removed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::registry::{
    Action, DeleteOptions, NAMESPACES, Part, Registry, Request, SYSTEM_NAMESPACES, Write,
};
use kicksled_apiserver::{Api, Catalog, Kind, establish};
use kicksled_model::Object;
use kicksled_model::patch::Patch;
use kicksled_model::views::{Metadata, Pod, View};
use kicksled_model::well_known::{LAST_APPLIED, SYSTEM_PRIORITIES};
use kicksled_store::{Commit, Key, Origin, Snapshot};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Manifest, refuse};
use crate::Error;
use crate::error::Context;

const WRITER: &str = "kicksled";

/// A digest of the manifest that was last applied here.
const DIGEST: &str = "kicksled/manifest-digest";

/// Without kubectl's own record of a manifest, a later `kubectl apply` could not remove anything. But annotations are
/// limited to 256 KiB in all, so larger manifests go without it.
const LARGEST_RECORDED: usize = 128 << 10;

/// The commits that give a cluster its built-in objects and the manifests' objects, if made next.
pub(crate) fn plan(
    registry: &Registry,
    snapshot: Snapshot<Object>,
    mut manifests: Vec<Manifest>,
) -> Result<Vec<Commit<Object>>, Error> {
    let mut rehearsal = Rehearsal { registry, snapshot, commits: Vec::new(), warnings: BTreeSet::new() };
    for (key, object) in built_in() {
        if let (None, Some(kind)) = (rehearsal.snapshot.get(&key), registry.catalog().by_collection(key.collection())) {
            rehearsal.write(&kind, Write::new(key, Action::Create(object)), Vec::new()).map_err(Error::new)?;
        }
    }
    manifests.sort_by_key(|manifest| rank(&manifest.value));
    let last: BTreeMap<_, usize> = manifests.iter().map(|manifest| identity(&manifest.value)).zip(0..).collect();
    let faults = manifests.into_iter().enumerate().filter_map(|(index, manifest)| {
        let is_superseded = last.get(&identity(&manifest.value)) != Some(&index);
        let Manifest { place, value, duplicates } = manifest;
        rehearsal.apply(value, duplicates, is_superseded).err().map(|fault| format!("{place}: {fault}"))
    });
    refuse(faults.collect())?;
    rehearsal.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(rehearsal.commits)
}

/// Applies manifests to a running cluster, one after another, as a client would.
pub(crate) async fn apply_now(api: &Api, mut manifests: Vec<Manifest>) -> Result<(), Error> {
    manifests.sort_by_key(|manifest| rank(&manifest.value));
    for Manifest { place, value: mut config, .. } in manifests {
        let (kind, key) = identify(&api.catalog(), &config).context(&place)?;
        forget_history(&mut config);
        let request = Request::new(kind, Write::new(key, Action::Apply { config, force: true }), Origin::new(WRITER));
        api.write(&request).await.context(&place)?;
    }
    Ok(())
}

/// What `kubectl get -o yaml` adds describes another object's history.
fn forget_history(manifest: &mut Value) {
    if let Some(metadata) = manifest["metadata"].as_object_mut() {
        metadata.retain(|field, _| !["resourceVersion", "uid", "managedFields"].contains(&&**field));
    }
}

struct Rehearsal<'a> {
    registry: &'a Registry,
    snapshot: Snapshot<Object>,
    commits: Vec<Commit<Object>>,
    warnings: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Annotated {
    metadata: Metadata,
}

impl Rehearsal<'_> {
    fn apply(&mut self, mut manifest: Value, duplicates: Vec<String>, is_superseded: bool) -> Result<(), String> {
        let (kind, key) = identify(&self.registry.catalog().at(&self.snapshot), &manifest)?;
        if let Some(namespace) = text_at(&manifest, "/metadata/namespace").filter(|_| kind.resource.namespaced)
            && self.snapshot.get(&Key::new(NAMESPACES, "", namespace)).is_none()
        {
            return Err(format!("metadata.namespace: there is no Namespace {namespace:?}; add a manifest for it"));
        }
        if self.snapshot.get(&Key::new(NAMESPACES, "", key.scope())).is_some_and(|found| found.value.is_deleting()) {
            tracing::warn!("{key} is not applied, since its namespace is being deleted");
            return Ok(());
        }
        forget_history(&mut manifest);
        if let Some(annotations) = manifest.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations.retain(|name, _| name != DIGEST && name != LAST_APPLIED);
        }
        manifest.sort_all_objects();
        let text = format!("{manifest}\n");
        let digest = digest(&text);

        let annotations = &mut manifest["metadata"]["annotations"];
        if annotations.is_null() || annotations.is_object() {
            annotations[DIGEST] = digest.as_str().into();
            annotations[LAST_APPLIED] = (text.len() <= LARGEST_RECORDED).then_some(text).into();
            if let Some(annotations) = annotations.as_object_mut() {
                annotations.retain(|name, value| name != LAST_APPLIED || !value.is_null());
            }
        }
        let stored = self.snapshot.get(&key).map(|current| current.value.view::<Annotated>().metadata.annotations);
        // Two manifests of one object would otherwise undo each other, and the user's edits, at every start.
        if stored
            .as_ref()
            .is_some_and(|found| is_superseded || (found.get(DIGEST) == Some(&digest) && duplicates.is_empty()))
        {
            return Ok(());
        }
        let apply = Write::new(key.clone(), Action::Apply { config: manifest.clone(), force: true });
        let Err(refusal) = self.write(&kind, apply.clone(), duplicates.clone()) else { return Ok(()) };
        if stored.is_none() {
            return Err(refusal);
        }
        // A list that was edited by hand may not merge with the manifest's: a renumbered port would be there twice.
        if self
            .write(&kind, Write::new(key.clone(), Action::Patch(Patch::Merge(manifest))), duplicates.clone())
            .is_err()
        {
            self.make_way(&kind, &key, refusal)?;
        }
        self.write(&kind, apply, duplicates)
    }

    /// Little of a Pod can be changed, and it holds no data, so it is replaced. Anything else is the user's to delete.
    fn make_way(&mut self, kind: &Arc<Kind>, key: &Key, refusal: String) -> Result<(), String> {
        if key.collection() == Pod::COLLECTION {
            let at_once = DeleteOptions { grace_period_seconds: Some(0), ..DeleteOptions::default() };
            self.write(kind, Write::new(key.clone(), Action::Delete(at_once)), Vec::new())?;
        }
        match self.snapshot.get(key) {
            None => Ok(()),
            Some(_) => Err(format!("{refusal}; if the stored object is in the way, start without -f and delete it")),
        }
    }

    /// Nothing runs yet, so no webhook can be asked.
    fn write(&mut self, kind: &Arc<Kind>, write: Write, duplicates: Vec<String>) -> Result<(), String> {
        let mut request = Request::new(kind.clone(), write.without_webhooks(), Origin::new(WRITER));
        request.duplicates = duplicates;
        let prepared = self.registry.prepare(&self.snapshot, &request, Timestamp::now(), &mut Rng::new());
        let prepared = prepared.map_err(|error| error.to_string())?;
        self.warnings.extend(prepared.answer.warnings);
        if let Some(commit) = prepared.commit {
            self.snapshot.rehearse(commit.clone()).map_err(|refusal| refusal.to_string())?;
            self.commits.push(commit);
        }
        let sequel = establish(self.registry.catalog(), &self.snapshot, &prepared.answer.key, Timestamp::now());
        sequel.filter(|_| request.write.part == Part::Whole).map_or(Ok(()), |write| self.write(kind, write, Vec::new()))
    }
}

/// What two manifests of one object have in common. Its kind may not have been defined yet.
fn identity(manifest: &Value) -> [String; 4] {
    let text = |pointer| text_at(manifest, pointer).unwrap_or("");
    let group = text("/apiVersion").split_once('/').unwrap_or_default().0;
    let namespace = text_at(manifest, "/metadata/namespace").unwrap_or("default");
    [group, text("/kind"), namespace, text("/metadata/name")].map(str::to_owned)
}

fn identify(catalog: &Catalog, manifest: &Value) -> Result<(Arc<Kind>, Key), String> {
    let text = |pointer| text_at(manifest, pointer);
    let (api_version, name) = (text("/apiVersion").unwrap_or(""), text("/kind").unwrap_or(""));
    let kind = catalog.by_type(api_version, name).ok_or_else(|| {
        match catalog.kinds().find(|kind| kind.resource.kind.eq_ignore_ascii_case(name)).map(|kind| kind.resource.clone()) {
            Some(near) => format!(
                "there is no kind {name:?} in {api_version:?}; write apiVersion: {} and kind: {}",
                near.api_version(),
                near.kind
            ),
            None => format!("kicksled does not serve the kind {name:?} of {api_version:?}; if it is a custom one, add its definition"),
        }
    })?;
    let name = text("/metadata/name").ok_or(format!("this {name} needs a metadata.name, as text"))?;
    Ok((kind.clone(), kind.key(text("/metadata/namespace").unwrap_or("default"), name)))
}

fn text_at<'a>(manifest: &'a Value, pointer: &str) -> Option<&'a str> {
    manifest.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty())
}

/// Whatever another object needs at its creation comes before it.
fn rank(manifest: &Value) -> usize {
    const FIRST: [&str; 7] = [
        "Namespace",
        "CustomResourceDefinition",
        "ServiceAccount",
        "PriorityClass",
        "RuntimeClass",
        "StorageClass",
        "IngressClass",
    ];
    let group =
        text_at(manifest, "/apiVersion").and_then(|it| it.split_once('/')).map_or(".k8s.io", |(group, _)| group);
    FIRST.iter().position(|kind| manifest["kind"] == *kind && group.ends_with(".k8s.io")).unwrap_or(FIRST.len())
}

/// What every cluster has from its first moment.
fn built_in() -> impl Iterator<Item = (Key, Value)> {
    let namespaces =
        SYSTEM_NAMESPACES.map(|name| (Key::new(NAMESPACES, "", name), json!({"metadata": {"name": name}})));
    let classes = SYSTEM_PRIORITIES.map(|(name, value)| {
        (Key::new("priorityclasses.scheduling.k8s.io", "", name), json!({"metadata": {"name": name}, "value": value}))
    });
    namespaces.into_iter().chain(classes).chain(kicksled_apiserver::default_roles())
}

fn digest(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref()[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

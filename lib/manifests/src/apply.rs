//! What manifests do to the objects that a cluster has already.
//!
//! The same command starts a cluster every time, so a manifest that has not changed since it was applied is passed
//! over, and edits made since then with kubectl survive the restart. One that has changed is applied server-side, by
//! force: its fields are set, and those that it no longer has are removed.

use std::sync::Arc;

use kicksled_apiserver::registry::{Action, DeleteOptions, NAMESPACES, Request, Write};
use kicksled_apiserver::{Api, ApiError, Catalog, Kind, StatusReason, Stop};
use kicksled_model::Object;
use kicksled_model::api::{ObjectMeta, Pod};
use kicksled_model::patch::{Patch, drop_nulls};
use kicksled_model::well_known::LAST_APPLIED;
use kicksled_store::{Key, Origin, Snapshot};
use serde::Deserialize;
use serde_json::Value;

use super::Manifest;
use super::normalize::{as_patch, normalize};
use super::order::rank;

const WRITER: &str = "kicksled";

/// A digest of the manifest that was last applied here.
const DIGEST: &str = "kicksled/manifest-digest";

/// Without kubectl's own record of a manifest, a later `kubectl apply` could not remove anything. But annotations are
/// limited to 256 KiB in all, so larger manifests go without it.
const MAX_RECORDED_BYTES: usize = 128 << 10;

/// A cluster that runs, or a dry run of one.
pub(super) trait Target {
    /// What it holds, and the kinds that it serves.
    fn now(&self) -> (Snapshot<Object>, Catalog);

    fn write(&mut self, request: &Request) -> impl Future<Output = Result<(), Stop>> + Send;
}

#[derive(Deserialize)]
struct Annotated {
    metadata: ObjectMeta,
}

/// Applies manifests to a running cluster, one after another, as a client would.
pub async fn apply_now(api: &Api, mut manifests: Vec<Manifest>) -> Result<(), String> {
    manifests.sort_by_key(|manifest| rank(&manifest.value));
    for Manifest { location, value: mut config, .. } in manifests {
        let (kind, key) = identify(&api.catalog(), &config).map_err(|why| format!("{location}: {why}"))?;
        remove_server_fields(&mut config);
        let apply = request(&kind, Write::new(key, Action::Apply { config, force: true }));
        api.write(&apply).await.map_err(|why| format!("{location}: {why}"))?;
    }
    Ok(())
}

/// What `kubectl get -o yaml` adds describes another object's history.
fn remove_server_fields(manifest: &mut Value) {
    if let Some(metadata) = manifest["metadata"].as_object_mut() {
        metadata.retain(|field, _| !["resourceVersion", "uid", "managedFields"].contains(&&**field));
    }
}

pub(super) fn request(kind: &Arc<Kind>, write: Write) -> Request {
    Request::new(kind.clone(), write, Origin::new(WRITER))
}

/// Applies one of a start's manifests, unless it has been applied before.
pub(super) async fn apply(to: &mut impl Target, manifest: &Manifest) -> Result<(), Stop> {
    let (snapshot, catalog) = to.now();
    let (kind, key) = identify(&catalog, &manifest.value).map_err(ApiError::bad_request)?;
    if let Some(namespace) = text_at(&manifest.value, "/metadata/namespace").filter(|_| kind.resource.namespaced)
        && snapshot.get(&Key::new(NAMESPACES, "", namespace)).is_none()
    {
        let why = format!("metadata.namespace: there is no Namespace {namespace:?}; add a manifest for it");
        return Err(ApiError::bad_request(why).into());
    }
    if snapshot.get(&Key::new(NAMESPACES, "", key.scope())).is_some_and(|found| found.value.is_deleting()) {
        tracing::warn!("{key} is not applied, since its namespace is being deleted");
        return Ok(());
    }
    let (mut written, digest) = annotated(manifest.value.clone());
    let stored = snapshot.get(&key).map(|current| current.value.view::<Annotated>().metadata.annotations);
    drop(snapshot);
    // Two manifests of one object would otherwise undo each other, and the user's edits, at every start.
    if stored.as_ref().is_some_and(|found| manifest.is_superseded || found.get(DIGEST) == Some(&digest)) {
        return Ok(());
    }
    normalize(&mut written);
    let mut config = written.clone();
    if manifest.is_from_file {
        // As for kubectl, a field that is null is one that the manifest does not have.
        drop_nulls(&mut config);
    }
    let ask = |action| request(&kind, Write::new(key.clone(), action));
    let apply = ask(Action::Apply { config: config.clone(), force: true });
    let refusal = match to.write(&apply).await {
        Err(refusal) if stored.is_some() && !is_from_webhook(&refusal) => refusal,
        outcome => return outcome,
    };
    // A list that was edited by hand may not merge with the manifest's: a renumbered port would be there twice.
    match to.write(&ask(Action::Patch(Patch::Merge(as_patch(written))))).await {
        Err(again) if !is_from_webhook(&again) => {}
        Err(other) => return Err(other),
        Ok(()) => return to.write(&apply).await,
    }
    // Little of a Pod can be changed, and it holds no data, so it is replaced. Anything else is the user's to delete.
    if key.collection() == Pod::COLLECTION {
        let mut trial = ask(Action::Create(config));
        trial.dry_run = true;
        // The old one stays unless it is all that stands in the new one's way.
        to.write(&trial).await.or_else(|stop| match stop {
            Stop::Denied(error) if error.reason() == StatusReason::AlreadyExists => Ok(()),
            other => Err(other),
        })?;
        let at_once = DeleteOptions { grace_period_seconds: Some(0), ..DeleteOptions::default() };
        to.write(&ask(Action::Delete(at_once))).await?;
    }
    if to.now().0.get(&key).is_some() {
        let why = format!("{refusal}; if the stored object is in the way, start without -f and delete it");
        return Err(ApiError::bad_request(why).into());
    }
    to.write(&apply).await
}

/// What a webhook refuses, or has yet to hear of, is not tried in another way.
fn is_from_webhook(refusal: &Stop) -> bool {
    let message = refusal.to_string();
    refusal.needs_webhooks() || message.starts_with("admission webhook") || message.contains("failed calling webhook")
}

/// The manifest with the annotations that record it, and its digest.
fn annotated(mut manifest: Value) -> (Value, String) {
    remove_server_fields(&mut manifest);
    if let Some(annotations) = manifest.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|name, _| name != DIGEST && name != LAST_APPLIED);
    }
    manifest.sort_all_objects();
    let text = format!("{manifest}\n");
    let digest = digest(&text);

    let annotations = &mut manifest["metadata"]["annotations"];
    if annotations.is_null() || annotations.is_object() {
        annotations[DIGEST] = digest.as_str().into();
        if text.len() <= MAX_RECORDED_BYTES {
            annotations[LAST_APPLIED] = text.into();
        }
    }
    (manifest, digest)
}

/// What two manifests of one object have in common. Its kind may not have been defined yet.
pub(super) fn identity(manifest: &Value) -> [String; 4] {
    let text = |pointer| text_at(manifest, pointer).unwrap_or("");
    let group = text("/apiVersion").split_once('/').unwrap_or_default().0;
    let namespace = text_at(manifest, "/metadata/namespace").unwrap_or("default");
    [group, text("/kind"), namespace, text("/metadata/name")].map(str::to_owned)
}

fn identify(catalog: &Catalog, manifest: &Value) -> Result<(Arc<Kind>, Key), String> {
    let text = |pointer| text_at(manifest, pointer);
    let (api_version, name) = (text("/apiVersion").unwrap_or(""), text("/kind").unwrap_or(""));
    let kind = catalog.by_type(api_version, name).ok_or_else(|| {
        let Some(near) = catalog.kinds().find(|kind| kind.resource.kind.eq_ignore_ascii_case(name)) else {
            let advice = "if it is a custom one, add its definition";
            return format!("kicksled does not serve the kind {name:?} of {api_version:?}; {advice}");
        };
        let advice = format!("write apiVersion: {} and kind: {}", near.resource.api_version(), near.resource.kind);
        format!("there is no kind {name:?} in {api_version:?}; {advice}")
    })?;
    let name = text("/metadata/name").ok_or(format!("this {name} needs a metadata.name, as text"))?;
    Ok((kind.clone(), kind.key(text("/metadata/namespace").unwrap_or("default"), name)))
}

pub(super) fn text_at<'a>(manifest: &'a Value, pointer: &str) -> Option<&'a str> {
    manifest.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty())
}

fn digest(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref()[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

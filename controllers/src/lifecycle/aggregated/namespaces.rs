//! Deletes what extension API servers keep in a deleted namespace.

use std::collections::BTreeSet;
use std::sync::Arc;

use kicksled_apiserver::{AggregatedKind, Discovery, Extensions};
use kicksled_model::json::{items, text};
use serde_json::{Value, json};

use super::Contents;

/// Returns what is left. A server that is unavailable may have anything, so it keeps the namespace from going.
pub(super) async fn empty(extensions: &Arc<Extensions>, namespace: &str) -> Contents {
    let (mut contents, mut seen) = (Contents::default(), BTreeSet::new());
    for check in extensions.checks() {
        contents.asked.push(check.extension.clone());
        let kinds = match &check.discovery {
            Discovery::Current => extensions.deletable_kinds(&check),
            Discovery::Simulated => continue,
            Discovery::Stale(why) => {
                let version = check.extension.api_version();
                contents.undiscovered.push(format!("{version}: stale GroupVersion discovery: {why}"));
                continue;
            }
        };
        for kind in kinds.iter().filter(|kind| kind.is_namespaced) {
            let left = delete_all(kind, namespace).await.unwrap_or_else(|why| {
                contents.failures.push(why);
                Vec::new()
            });
            // Each version of a kind shows the same objects.
            for metadata in left.iter().filter(|it| seen.insert((kind.name.clone(), text(&it["name"]).to_owned()))) {
                contents.resources.push(kind.name.clone());
                contents.finalizers.extend(items(&metadata["finalizers"]).map(|it| text(it).to_owned()));
            }
        }
    }
    contents
}

/// Returns the metadata of those that linger.
async fn delete_all(kind: &AggregatedKind, namespace: &str) -> Result<Vec<Value>, String> {
    let (found, _) = kind.list(namespace).await?;
    let undeleted = found.iter().filter(|metadata| metadata["deletionTimestamp"].is_null());
    let mut names = Vec::from_iter(undeleted.map(|metadata| text(&metadata["name"])));
    if names.is_empty() {
        return Ok(found);
    }
    let options = || json!({"propagationPolicy": "Background"});
    if kind.can("deletecollection") && kind.delete(namespace, "", options()).await.is_ok() {
        names.clear();
    }
    let mut outcome = Ok(());
    for name in names {
        outcome = outcome.and(kind.delete(namespace, name, options()).await);
    }
    outcome?;
    Ok(kind.list(namespace).await?.0)
}

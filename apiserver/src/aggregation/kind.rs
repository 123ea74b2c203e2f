//! The requests that the cluster's own controllers make about an extension API server's objects. They need only metadata.

use std::sync::Arc;

use http_body_util::BodyExt;
use kicksled_model::json::{items, text};
use percent_encoding::utf8_percent_encode;
use serde_json::Value;

use super::transport::ESCAPED;
use super::{Check, Extension, Extensions};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A server that never stops giving `continue` tokens must not hold up the caller for ever.
const MAX_PAGES: usize = 2000;

/// One resource of an extension API server, in one version.
#[derive(Clone)]
pub struct AggregatedKind {
    pub api_version: String,
    pub kind: String,
    pub is_namespaced: bool,
    /// As in `flunders.wardle.example.com`.
    pub name: String,
    plural: String,
    verbs: Vec<String>,
    extension: Extension,
    extensions: Arc<Extensions>,
}

impl Extensions {
    /// The kinds that a server was last known to have, and that can be listed and deleted.
    pub fn deletable_kinds(self: &Arc<Self>, check: &Check) -> Vec<AggregatedKind> {
        let kinds = check.resources.iter().map(|resource| AggregatedKind {
            api_version: check.extension.api_version(),
            kind: text(&resource["kind"]).to_owned(),
            is_namespaced: resource["namespaced"] == true,
            name: format!("{}.{}", text(&resource["name"]), check.extension.group),
            plural: text(&resource["name"]).to_owned(),
            verbs: items(&resource["verbs"]).map(|verb| text(verb).to_owned()).collect(),
            extension: check.extension.clone(),
            extensions: self.clone(),
        });
        kinds.filter(|it| !it.plural.contains('/') && it.can("list") && it.can("delete")).collect()
    }
}

impl AggregatedKind {
    pub fn can(&self, verb: &str) -> bool {
        self.verbs.iter().any(|it| it == verb)
    }

    /// The metadata of its objects in one namespace or, with an empty name, in all; and the list's resourceVersion.
    pub async fn list(&self, namespace: &str) -> Result<(Vec<Value>, String), String> {
        let (mut found, mut query) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            let path = format!("{}?limit=500{query}", self.path(namespace, ""));
            let page = self.extensions.call(&self.extension, ["GET", &path, METADATA_LIST], None).await?;
            let page =
                page.filter(Value::is_object).ok_or_else(|| format!("the server gave no list of {}", self.name))?;
            found.extend(items(&page["items"]).map(|object| object["metadata"].clone()));
            match text(&page["metadata"]["continue"]) {
                "" => return Ok((found, text(&page["metadata"]["resourceVersion"]).to_owned())),
                token => query = format!("&continue={}", utf8_percent_encode(token, ESCAPED)),
            }
        }
        Err(format!("the list of {} has more than {MAX_PAGES} pages", self.name))
    }

    /// An object's metadata, or `None` if the server says that there is no such object.
    pub async fn get(&self, namespace: &str, name: &str) -> Result<Option<Value>, String> {
        let found = self.extensions.call(&self.extension, ["GET", &self.path(namespace, name), METADATA], None).await?;
        let metadata = |object: Value| object.get("metadata").filter(|it| it["uid"].is_string()).cloned();
        found.map(|object| metadata(object).ok_or_else(|| format!("the server gave {name} without a uid"))).transpose()
    }

    /// With an empty name, it deletes all that are in the namespace.
    pub async fn delete(&self, namespace: &str, name: &str, mut options: Value) -> Result<(), String> {
        (options["apiVersion"], options["kind"]) = ("v1".into(), "DeleteOptions".into());
        self.write("DELETE", namespace, name, &options).await
    }

    pub async fn merge(&self, namespace: &str, name: &str, patch: &Value) -> Result<(), String> {
        self.write("PATCH", namespace, name, patch).await
    }

    /// Returns when a watch from this version has its first event. It is an error if the watch ends without one.
    pub async fn changed_after(&self, version: &str) -> Result<(), String> {
        let path =
            format!("{}?watch=true&resourceVersion={}", self.path("", ""), utf8_percent_encode(version, ESCAPED));
        let mut answer = self.extensions.send(&self.extension, ["GET", &path, METADATA], None).await?;
        if answer.status().is_success() && matches!(answer.body_mut().frame().await, Some(Ok(_))) {
            return Ok(());
        }
        Err(format!("the watch of {} has ended, with {}", self.name, answer.status()))
    }

    async fn write(&self, method: &str, namespace: &str, name: &str, body: &Value) -> Result<(), String> {
        let path = self.path(namespace, name);
        self.extensions.call(&self.extension, [method, &path, "application/json"], Some(body)).await.map(drop)
    }

    fn path(&self, namespace: &str, name: &str) -> String {
        let scope = if self.is_namespaced && !namespace.is_empty() { ["namespaces", namespace] } else { ["", ""] };
        let segments = scope.into_iter().chain([&*self.plural, name]).filter(|segment| !segment.is_empty());
        let below = String::from_iter(segments.map(|segment| format!("/{}", utf8_percent_encode(segment, ESCAPED))));
        format!("/apis/{}{below}", self.api_version)
    }
}

//! Custom kinds and webhooks, where kicksled has something of its own to get right. What they mean is held against
//! upstream by the parity groups.

mod aggregation;
mod definitions;
mod hook;
mod manifests;
mod mutations;
mod namesakes;
mod pod_security;
mod policies;
mod refusals;
mod removal;
mod renames;
mod tokens;
mod webhooks;

use serde_json::{Value, json};

use crate::harness::TestCluster;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const WIDGETS: &str = "/apis/example.test/v1/namespaces/default/widgets";

/// Widget, with these versions. The first is the one that is stored.
fn definition(versions: &[(&str, Value)]) -> Value {
    let versions = versions.iter().enumerate().map(|(index, (name, spec))| {
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}});
        json!({"name": name, "served": true, "storage": index == 0, "schema": {"openAPIV3Schema": schema}})
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.test"},
        "spec": {
            "group": "example.test", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": Vec::from_iter(versions),
        },
    })
}

fn integer() -> Value {
    json!({"type": "integer"})
}

fn sized() -> Value {
    definition(&[("v1", json!({"size": integer()}))])
}

fn widget(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

impl TestCluster {
    async fn post(&self, path: &str, object: Value) -> Value {
        self.call("POST", path).json(object).await.ok()
    }

    async fn read(&self, path: &str) -> Value {
        self.call("GET", path).await.ok()
    }

    async fn redefine(&self, definition: Value) {
        let path = format!("{DEFINITIONS}/widgets.example.test");
        self.call("PATCH", &path).patch("merge", definition).await.ok();
    }
}

//! The API's proxy to a node, `/api/v1/nodes/NAME[:PORT]/proxy/PATH`. Upstream passes it on to the kubelet's own server.
//! These nodes have none, so the few paths that have a true answer are answered here.

use std::sync::Arc;

use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use kicksled_apiserver::{ApiError, StatusReason};
use kicksled_model::api::{Node, Pod, Resource};
use kicksled_model::index;
use kicksled_store::Prefix;
use serde_json::{Value, json};

use super::{State, unavailable};
use crate::Entry;

/// The port of upstream's kubelet, which clients name out of habit.
const KUBELET_PORT: &str = "10250";

pub(super) async fn proxy(kubelet: State, uri: Uri) -> Result<Response, ApiError> {
    let mut segments = uri.path().splitn(7, '/').skip(4);
    let target = segments.next().unwrap_or_default().replace("%3A", ":").replace("%3a", ":");
    let name = match Vec::from_iter(target.split(':'))[..] {
        [name] | [name, "" | KUBELET_PORT] | ["" | "https", name, "" | KUBELET_PORT] => name,
        _ => return Err(ApiError::bad_request("the proxy reaches only a node's kubelet, as NAME or NAME:10250")),
    };
    let node = Node::read(&kubelet.find(Node::COLLECTION, "", name)?.value);
    if kubelet.context.nodes.list.iter().all(|own| own.name != name) {
        return Err(unavailable(format!("kicksled does not run the node {name:?}, and has no way to its kubelet")));
    }
    let cluster = kubelet.context.api.store.snapshot();
    let pods = || cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(name));
    let (media_type, body) = match segments.nth(1).unwrap_or_default() {
        "healthz" => ("text/plain", "ok".to_owned()),
        "pods" => ("application/json", pod_list(pods())),
        "configz" => ("application/json", configuration(&node).to_string()),
        "metrics" => ("text/plain; version=0.0.4", metrics(name, pods())),
        _ => {
            return Err(ApiError::new(StatusReason::NotFound, "a node serves only configz, healthz, metrics and pods"));
        }
    };
    Ok(([(header::CONTENT_TYPE, media_type)], body).into_response())
}

fn pod_list<'a>(pods: impl Iterator<Item = &'a Arc<Entry>>) -> String {
    let items = Vec::from_iter(pods.map(|pod| pod.value.view::<Value>().to_string())).join(",");
    format!(r#"{{"kind":"PodList","apiVersion":"v1","metadata":{{}},"items":[{items}]}}"#)
}

fn configuration(node: &Node) -> Value {
    let max_pods = node.status.capacity.get("pods").and_then(|pods| pods.in_units_of(&"1".parse().ok()?));
    json!({"kubeletconfig": {"clusterDomain": "cluster.local", "maxPods": max_pods}})
}

fn metrics<'a>(node: &str, pods: impl Iterator<Item = &'a Arc<Entry>>) -> String {
    let (mut running_pods, mut running_containers) = (0, 0);
    for pod in pods.filter(|pod| pod.value.pod().address.is_some() && !pod.value.pod().is_finished) {
        running_pods += 1;
        running_containers += Pod::read(&pod.value).container_statuses().iter().filter(|it| it.is_running()).count();
    }
    format!(
        "# TYPE kubelet_node_name gauge\nkubelet_node_name{{node={node:?}}} 1\n\
         # TYPE kubelet_running_containers gauge\n\
         kubelet_running_containers{{container_state=\"running\"}} {running_containers}\n\
         # TYPE kubelet_running_pods gauge\nkubelet_running_pods {running_pods}\n"
    )
}

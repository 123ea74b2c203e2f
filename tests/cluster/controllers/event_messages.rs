//! Programs match the messages of workloads' Events, so they are upstream's.

use serde_json::json;

use super::stepped::Stepped;
use crate::harness::{name, text};

#[test]
fn a_workload_tells_of_its_children_in_upstreams_words() {
    let (mut cluster, labels) = (Stepped::new(), json!({"app": "web"}));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": template});
    cluster.create("deployments.apps", json!({"metadata": {"name": "web"}, "spec": spec}));
    let (set, pod) = (cluster.first("replicasets.apps"), cluster.first("pods"));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    cluster.create("statefulsets.apps", json!({"metadata": {"name": "web"}, "spec": spec}));

    cluster.change("deployments.apps", json!({"replicas": 0}));
    cluster.change("statefulsets.apps", json!({"replicas": 0}));

    let events = cluster.all("events");
    for message in [
        &format!("Scaled up replica set {} from 0 to 1", name(&set)),
        &format!("Scaled down replica set {} from 1 to 0", name(&set)),
        &format!("Created pod: {}", name(&pod)),
        &format!("Deleted pod: {}", name(&pod)),
        "create Claim data-web-0 Pod web-0 in StatefulSet web success",
        "create Pod web-0 in StatefulSet web successful",
        "delete Pod web-0 in StatefulSet web successful",
    ] {
        let event = events.iter().find(|event| event["message"] == message).unwrap_or_else(|| panic!("{message}"));
        assert!(text(&event["involvedObject"]["resourceVersion"]).parse::<u64>().is_ok());
    }
}

//! The order of a Pod's Events, its ephemeral volumes, and the API's proxy to its node.

use kicksled_apiserver::registry::Action;
use kicksled_store::Key;
use serde_json::{Value, json};

use super::stepped::Stepped;
use crate::harness::{TestCluster, name, named, text};

fn pod(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "a", "image": "a"}]}})
}

#[test]
fn events_are_listed_in_the_order_in_which_they_happened_and_written_once() {
    let (mut cluster, mut manifest) = (Stepped::new(), pod("web"));
    let keys = ["kicksled/exit-code", "kicksled/ready", "kicksled/run-for", "kicksled/start-delay"];
    manifest["metadata"]["annotations"] = Value::from_iter(keys.map(|key| (key, "nonsense")));
    cluster.create("pods", manifest);
    cluster.at(1);
    cluster.change("pods", json!({"activeDeadlineSeconds": 5}));
    cluster.at(10);

    let events = cluster.all("events").into_iter().filter(|event| event["source"]["component"] == "kubelet");
    let messages = Vec::from_iter(events.map(|event| text(&event["message"]).to_owned()));
    let wanted = Vec::from_iter(["is simulated"].into_iter().chain(keys).chain(["deadline"]));
    assert_eq!(messages.len(), wanted.len(), "{messages:#?}");
    assert!(messages.iter().zip(wanted).all(|(message, part)| message.contains(part)), "{messages:#?}");
}

#[test]
fn an_ephemeral_volume_is_provisioned_for_its_pod_and_goes_with_it() {
    let (mut cluster, mut manifest) = (Stepped::new(), pod("web"));
    // The default StorageClass comes with this namespace.
    cluster.write(Key::new("namespaces", "", "kube-system"), Action::Create(named("kube-system")));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    manifest["spec"]["volumes"] = json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]);
    manifest["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    cluster.create("pods", manifest);

    let claim = cluster.first("persistentvolumeclaims");
    assert_eq!([name(&claim), text(&claim["status"]["phase"])], ["web-data", "Bound"]);
    assert_eq!(cluster.first("pods")["status"]["phase"], "Running");
    assert!(cluster.all("events").iter().all(|event| event["type"] == "Normal"), "{:#?}", cluster.all("events"));

    cluster.write(Key::new("pods", "default", "web"), Action::Delete(Default::default()));
    assert_eq!(["pods", "persistentvolumeclaims", "persistentvolumes"].map(|it| cluster.all(it).len()), [0; 3]);
}

#[tokio::test]
async fn the_proxy_to_a_node_lists_its_pods_and_refuses_what_it_cannot_answer() {
    let cluster = TestCluster::start().await;
    let mut elsewhere = pod("elsewhere");
    elsewhere["spec"]["nodeName"] = "other".into();
    cluster.pods().create(elsewhere).await;
    cluster.pods().create(pod("web")).await;
    cluster.settled().await;
    let node = text(&cluster.pods().get("web").await["spec"]["nodeName"]).to_owned();
    let get = async |path: String| cluster.call("GET", &format!("/api/v1/nodes/{path}")).await;

    let list = get(format!("{node}:10250/proxy/pods")).await.ok();
    assert_eq!(Vec::from_iter(list["items"].as_array().unwrap().iter().map(name)), ["web"]);
    assert_eq!(get(format!("{node}/proxy/configz")).await.ok()["kubeletconfig"]["clusterDomain"], "cluster.local");
    assert_eq!(get(format!("{node}/proxy/stats/summary")).await.code, 404);
    assert_eq!(get(format!("{node}:22/proxy/pods")).await.code, 400);
    assert_eq!(get("none/proxy/pods".to_owned()).await.code, 404);
}

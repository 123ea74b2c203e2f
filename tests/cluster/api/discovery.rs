//! The two forms of discovery, and the small paths beside them.

use serde_json::{Value, json};

use crate::harness::{TestCluster, each, items, text};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[tokio::test]
async fn aggregated_discovery_the_older_form_and_openapi_name_the_same_resources() {
    let cluster = TestCluster::bare().await;
    let index = cluster.call("GET", "/openapi/v3").await.ok();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();

    for root in ["api", "apis"] {
        let reply = cluster.call("GET", &format!("/{root}")).accept(&format!("{AGGREGATED},application/json")).await;
        assert_eq!(reply.media_type(), AGGREGATED);
        for group in items(&reply.json) {
            let name = group["metadata"]["name"].as_str().map_or(String::new(), |name| format!("/{name}"));
            for version in list(&group["versions"]) {
                let path = format!("{root}{name}/{}", text(&version["version"]));
                let mut names = Vec::new();
                for resource in list(&version["resources"]) {
                    let (plural, parts) = (text(&resource["resource"]), list(&resource["subresources"]));
                    names.push(plural.to_owned());
                    names.extend(parts.iter().map(|part| format!("{plural}/{}", text(&part["subresource"]))));
                }
                let older = cluster.call("GET", &format!("/{path}")).await.ok();
                assert_eq!(json!(each(&older, "resources.name")), json!(names));
                assert!(index["paths"][&path].is_object(), "{path}");
            }
        }
    }
}

#[tokio::test]
async fn groups_and_versions_come_in_the_order_that_kubectl_should_prefer() {
    let cluster = TestCluster::bare().await;

    let groups = cluster.call("GET", "/apis").await.ok();

    let preferred = each(&groups, "groups.preferredVersion.groupVersion");
    assert_eq!(preferred[..3], ["apiregistration.k8s.io/v1", "apps/v1", "events.k8s.io/v1"]);
    let autoscaling = cluster.call("GET", "/apis/autoscaling").await.ok();
    assert_eq!(each(&autoscaling, "versions.version"), ["v2", "v1"]);
}

#[tokio::test]
async fn a_client_that_has_the_aggregated_answer_is_not_sent_it_again() {
    let cluster = TestCluster::bare().await;
    let (door, mut client) = (cluster.door(), cluster.door().http2().await);
    let mut request = door.get("/apis");
    request.headers_mut().insert("accept", AGGREGATED.parse().unwrap());
    let first = client.send_request(request.clone()).await.unwrap();

    request.headers_mut().insert("if-none-match", first.headers()["etag"].clone());

    assert_eq!(client.send_request(request).await.unwrap().status(), 304);
}

#[tokio::test]
async fn health_checks_can_be_listed_or_asked_singly_and_there_are_no_components() {
    let cluster = TestCluster::bare().await;

    assert_eq!(cluster.call("GET", "/healthz/ping").await.bytes, b"ok");
    let verbose = cluster.call("GET", "/livez?verbose&exclude=log&exclude=informer-sync").await.bytes;
    assert_eq!(String::from_utf8(verbose).unwrap(), "[+]ping ok\n[+]shutdown ok\nlivez check passed\n");
    assert_eq!(cluster.call("GET", "/api/v1/componentstatuses").await.ok()["items"], json!([]));
    assert_eq!(cluster.call("GET", "/api/v1/componentstatuses/etcd-0").await.refusal(), (404, "NotFound"));
}

#[tokio::test]
async fn discovery_lists_a_subresource_exactly_if_it_is_served() {
    let cluster = TestCluster::bare().await;
    let core = cluster.call("GET", "/api/v1").await.ok();
    let listed = each(&core, "resources.name");

    for name in
        ["pods/log", "pods/exec", "pods/portforward", "pods/proxy", "pods/attach", "services/proxy", "nodes/proxy"]
    {
        let scope = if name.starts_with("nodes") { "" } else { "/namespaces/default" };
        let reply = cluster.call("GET", &format!("/api/v1{scope}/{}", name.replace('/', "/none/"))).await;
        assert_eq!(listed.contains(&&json!(name)), reply.code != 405, "{name}: {}", reply.json);
    }
}

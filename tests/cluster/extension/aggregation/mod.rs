//! APIServices: requests, discovery and availability.

mod lifecycle;
mod server;

use serde_json::{Value, json};

use self::server::{Server, api_service, service, slice};
use super::{WIDGETS, widget};
use crate::harness::{TestCluster, each, named, text};

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1.example.test";
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

async fn reason(cluster: &TestCluster) -> Value {
    cluster.settled().await;
    cluster.read(API_SERVICE).await["status"]["conditions"][0]["reason"].take()
}

/// What aggregated discovery says of the version, or null.
async fn discovered(cluster: &TestCluster) -> Value {
    let groups = cluster.call("GET", "/apis").accept(AGGREGATED).await.ok();
    let group = each(&groups, "items").into_iter().find(|group| group["metadata"]["name"] == "example.test");
    group.map_or(Value::Null, |group| group["versions"][0].clone())
}

#[tokio::test]
async fn objects_watches_and_upgrades_pass_through_but_redirects_do_not() {
    let cluster = TestCluster::start().await;
    let server = Server::registered(&cluster).await;
    let mut watch = cluster.call("GET", &format!("{WIDGETS}?watch=true")).watch().await;

    let created = cluster.post(WIDGETS, widget("a", json!({"size": 1}))).await;

    assert_eq!(server.storage.read(&format!("{WIDGETS}/a")).await, created);
    assert_eq!(watch.next().await, "ADDED a");
    assert_eq!(cluster.call("GET", &format!("{WIDGETS}/a/moved")).await.code, 502);
    let (door, upgrade) = (cluster.door(), "Connection: Upgrade\r\nUpgrade: echo\r\n");
    let mut connection = door.http1().await;
    assert_eq!(connection.send(&door.head(&format!("GET {WIDGETS}/a/echo"), upgrade)).await.answer().await.0, 101);
    assert_eq!(connection.send("ping").await.rest().await, "ping");

    cluster.call("DELETE", API_SERVICE).await.ok();
    assert_eq!((cluster.call("GET", WIDGETS).await.code, discovered(&cluster).await), (404, Value::Null));
}

#[tokio::test]
async fn the_server_is_told_who_is_calling_and_nothing_that_the_caller_claims() {
    let cluster = TestCluster::start().await;
    let (_server, door) = (Server::registered(&cluster).await, cluster.door());
    let ask = async |headers: &str| {
        door.http1().await.send(&door.head(&format!("GET {WIDGETS}/a/headers"), headers)).await.answer().await
    };
    let claims = "X-Remote-User: bob\r\nX-Remote-Group: root\r\nX-Remote-Extra-A: b\r\nConnection: X-Remote-Group\r\n";
    let as_ann = "Impersonate-User: ann\r\nImpersonate-Extra-A.io%2Fb: c\r\n";

    assert_eq!(ask(as_ann).await.0, 403);
    let (_, seen) = ask(&format!("{claims}{as_ann}Impersonate-Group: system:masters\r\n")).await;

    let mut seen: Vec<String> = serde_json::from_str(&seen).unwrap();
    seen.sort();
    let expected = [
        "connection: close",
        "host: api.default.svc:443",
        "x-remote-extra-a.io%2fb: c",
        "x-remote-group: system:authenticated",
        "x-remote-group: system:masters",
        "x-remote-user: ann",
    ];
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn the_condition_and_discovery_follow_the_service() {
    let cluster = TestCluster::start().await;
    let server = Server::start(&cluster).await;
    cluster.post(API_SERVICES, api_service(&server.bundle)).await;
    assert_eq!(reason(&cluster).await, "ServiceNotFound");
    assert_eq!(cluster.call("GET", WIDGETS).await.refusal(), (503, "ServiceUnavailable"));
    assert_eq!(discovered(&cluster).await, json!({"version": "v1", "freshness": "Stale"}));

    cluster.services().create(service(80)).await;
    assert_eq!(reason(&cluster).await, "ServicePortError");
    cluster.services().patch("api", service(443)).await;
    assert_eq!(reason(&cluster).await, "EndpointsNotFound");
    cluster.slices().create(slice(server.port, false)).await;
    assert_eq!(reason(&cluster).await, "MissingEndpoints");
    // It answers, but not over TLS.
    let mute = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    cluster.slices().patch("api", slice(mute.local_addr().unwrap().port(), true)).await;
    drop(mute.accept().await);
    assert_eq!(reason(&cluster).await, "FailedDiscoveryCheck");
    drop(mute);
    cluster.slices().patch("api", slice(server.port, true)).await;
    assert_eq!(reason(&cluster).await, "Passed");

    let version = discovered(&cluster).await;
    assert_eq!(
        (text(&version["freshness"]), each(&version, "resources.resource")),
        ("Current", vec![&json!("widgets")])
    );
    assert_eq!(
        each(&cluster.read("/apis").await, "groups.name")[..3],
        ["apiregistration.k8s.io", "example.test", "apps"]
    );
    assert_eq!(cluster.read("/apis/example.test").await["preferredVersion"]["version"], "v1");
    assert_eq!(cluster.read("/apis/example.test/v1").await, server.storage.read("/apis/example.test/v1").await);
    let link = cluster.read("/openapi/v3").await["paths"]["apis/example.test/v1"]["serverRelativeURL"].take();
    assert_eq!(cluster.read(text(&link)).await, server.storage.read(text(&link)).await);
}

#[tokio::test]
async fn a_server_is_trusted_only_by_its_bundle_or_on_request() {
    let cluster = TestCluster::start().await;
    let (_server, other) = (Server::registered(&cluster).await, Server::start(&cluster).await);
    let change = async |spec: Value| {
        cluster.call("PATCH", API_SERVICE).patch("merge", json!({"spec": spec})).await.ok();
        cluster.settled().await;
        cluster.call("GET", WIDGETS).await
    };

    let refused = change(json!({"caBundle": other.bundle})).await;
    assert!(refused.code == 503 && refused.message().contains("x509: "), "{}", refused.json);
    assert_eq!(discovered(&cluster).await["freshness"], "Stale");
    assert_eq!(change(json!({"caBundle": null, "insecureSkipTLSVerify": true})).await.code, 200);
}

#[tokio::test]
async fn an_api_service_is_validated_and_cannot_take_a_built_in_group() {
    let cluster = TestCluster::bare().await;
    let mut wrong = api_service("AAAA");
    wrong["metadata"]["name"] = "other".into();
    (wrong["spec"]["versionPriority"], wrong["spec"]["insecureSkipTLSVerify"]) = (0.into(), true.into());
    let refusal = cluster.call("POST", API_SERVICES).json(wrong).await.json;
    let fields = ["metadata.name", "spec.versionPriority", "spec.insecureSkipTLSVerify"];
    assert_eq!(each(&refusal, "details.causes.field"), fields);

    let mut apps = api_service("");
    (apps["metadata"]["name"], apps["spec"]["group"]) = ("v1.apps".into(), "apps".into());
    cluster.post(API_SERVICES, apps).await;
    cluster.settled().await;
    assert_eq!(cluster.read("/apis/apps/v1").await["groupVersion"], "apps/v1");
}

async fn simulate_server(cluster: &TestCluster) {
    let spec = json!({"containers": [{"name": "a", "image": "a"}]});
    cluster.pods().create(json!({"metadata": {"name": "api", "labels": {"a": "b"}}, "spec": spec})).await;
    let mut selecting = service(443);
    selecting["spec"]["selector"] = json!({"a": "b"});
    cluster.services().create(selecting).await;
    cluster.post(API_SERVICES, api_service("")).await;
    cluster.settled().await;
}

#[tokio::test]
async fn a_server_whose_pods_are_simulated_is_passed_over() {
    let cluster = TestCluster::start().await;
    simulate_server(&cluster).await;
    let is_passed_over = async || {
        assert_eq!(reason(&cluster).await, "Simulated");
        cluster.namespaces().create(named("shop")).await;
        cluster.namespaces().delete("shop").await;
        cluster.settled().await;
        assert_eq!((cluster.namespaces().find("shop").await, discovered(&cluster).await), (None, Value::Null));
    };
    is_passed_over().await;

    cluster.call("DELETE", "/api/v1/namespaces/default/pods/api?gracePeriodSeconds=0").await.ok();
    is_passed_over().await;
    cluster.services().delete("api").await;
    is_passed_over().await;

    let server = Server::start(&cluster).await;
    cluster.services().create(service(443)).await;
    cluster.slices().create(slice(server.port, true)).await;
    assert_eq!(reason(&cluster).await, "Passed");
}

#[tokio::test]
async fn a_path_that_the_server_could_read_otherwise_is_not_passed_on() {
    let cluster = TestCluster::start().await;
    let (_server, door) = (Server::registered(&cluster).await, cluster.door());
    for (path, code) in [
        ("a/headers", 200),
        ("a/proxy//b%2Fc/headers", 200),
        ("a%2Fb/headers", 404),
        ("a%2Fb/proxy/headers", 404),
        ("a//headers", 404),
        ("a/b/%2E%2E/headers", 404),
    ] {
        let head = door.head(&format!("GET {WIDGETS}/{path}"), "");
        assert_eq!(door.http1().await.send(&head).await.answer().await.0, code, "{path}");
    }
}

#[tokio::test]
async fn a_simulated_server_that_has_gone_is_still_passed_over_after_a_restart() {
    let cluster = TestCluster::lasting(kicksled::Cluster::builder()).await;
    simulate_server(&cluster).await;
    cluster.services().delete("api").await;
    cluster.settled().await;

    let cluster = cluster.restart("*").await;

    assert_eq!((reason(&cluster).await, discovered(&cluster).await), (json!("Simulated"), Value::Null));
}

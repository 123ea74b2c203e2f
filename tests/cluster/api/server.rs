//! Reaching the server, and learning what it serves.

use std::sync::Arc;

use http::{Request, Version};
use http_body_util::BodyExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::ConfigExt;
use kube::{Client, Discovery};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::harness::{Call, TestCluster, each, items, name, named, text};

#[tokio::test]
async fn only_health_and_version_are_served_without_a_token_and_nothing_with_a_wrong_one() {
    let (cluster, other) = (TestCluster::bare().await, TestCluster::bare().await);

    for (auth_info, code) in [(Default::default(), 200), (other.config().auth_info, 401)] {
        let mut config = cluster.config();
        config.auth_info = auth_info;
        let stranger = Client::try_from(config).unwrap();
        for path in ["/healthz", "/livez", "/readyz", "/version"] {
            assert_eq!(Call::new(stranger.clone(), "GET", path).await.code, code, "{path}");
        }
        for path in ["/", "/api", "/api/v1/secrets", "/openapi/v3", "/kicksled/v1/settle", "/no/such/path"] {
            assert_eq!(Call::new(stranger.clone(), "GET", path).await.refusal(), (401, "Unauthorized"), "{path}");
        }
    }
}

#[tokio::test]
async fn one_http2_connection_carries_a_watch_and_a_write_at_once() {
    let cluster = TestCluster::bare().await;
    let config = cluster.config();
    let mut tls = config.rustls_client_config().unwrap();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let socket = TcpStream::connect(config.cluster_url.authority().unwrap().as_str()).await.unwrap();
    let stream = TlsConnector::from(Arc::new(tls)).connect("127.0.0.1".try_into().unwrap(), socket).await.unwrap();
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
    let connection = tokio::spawn(connection);
    let request = |method, query, body| {
        let uri = format!("{}api/v1/namespaces/default/configmaps{query}", config.cluster_url);
        let bearer = format!("Bearer {}", text(&json!(config.auth_info)["token"]));
        Request::builder().method(method).uri(uri).header("authorization", bearer).body(body).unwrap()
    };

    let mut watch = sender.send_request(request("GET", "?watch=true", String::new())).await.unwrap();
    let created = sender.send_request(request("POST", "", named("a").to_string())).await.unwrap();

    assert_eq!(created.status(), 201);
    let line = watch.frame().await.unwrap().unwrap().into_data().unwrap();
    assert_eq!(name(&serde_json::from_slice::<Value>(&line).unwrap()["object"]), "a");
    connection.abort();
}

#[tokio::test]
async fn http1_is_served_too_with_the_trailing_slashes_that_python_sends() {
    let cluster = TestCluster::bare().await;

    let response = cluster.client().send(Request::get("/version/").body(Vec::new().into()).unwrap()).await.unwrap();

    assert_eq!((response.version(), response.status().as_u16()), (Version::HTTP_11, 200));
    let version = cluster.client().apiserver_version().await.unwrap();
    assert_eq!((&*version.major, &*version.minor), ("1", "34"));
}

#[tokio::test]
async fn every_kind_that_discovery_names_can_be_listed() {
    let cluster = TestCluster::bare().await;
    let discovery = Discovery::new(cluster.client()).run().await.unwrap();

    let mut kinds = Vec::new();
    for (resource, capabilities) in discovery.groups().flat_map(|group| group.recommended_resources()) {
        if capabilities.supports_operation("list") {
            let root = if resource.group.is_empty() { "api" } else { "apis" };
            let path = format!("/{root}/{}/{}", resource.api_version, resource.plural);
            let list = cluster.call("GET", &path).await.ok();
            assert_eq!(list["kind"], format!("{}List", resource.kind));
            assert!(items(&list).iter().all(Value::is_object));
            kinds.push(resource.kind);
        }
    }
    let promised =
        "ConfigMap EndpointSlice Endpoints Event Namespace Node Pod PodTemplate Secret Service ServiceAccount";
    assert!(promised.split(' ').all(|wanted| kinds.iter().any(|kind| kind == wanted)), "{kinds:?}");
    assert_eq!(cluster.call("GET", "/apis/example.com/v1").await.refusal(), (404, "NotFound"));
}

#[tokio::test]
async fn openapi_tells_kubectl_how_to_patch_a_service() {
    let cluster = TestCluster::bare().await;
    let index = cluster.call("GET", "/openapi/v3").await.ok();

    let core = cluster.call("GET", text(&index["paths"]["api/v1"]["serverRelativeURL"])).await.ok();

    let patch = &core["paths"]["/api/v1/namespaces/{namespace}/services/{name}"]["patch"];
    assert_eq!(patch["x-kubernetes-group-version-kind"], json!({"group": "", "version": "v1", "kind": "Service"}));
    assert!(each(patch, "parameters.name").contains(&&json!("fieldValidation")));
    let ports = &core["components"]["schemas"]["io.k8s.api.core.v1.ServiceSpec"]["properties"]["ports"];
    assert_eq!(ports["x-kubernetes-patch-merge-key"], "port");
}

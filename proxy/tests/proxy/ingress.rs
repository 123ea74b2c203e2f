//! Which Ingress rule a request falls under.

use serde_json::json;

use crate::http::{Gateway, assert_refused};
use crate::manifests::{Manifest, PORT, backend, external_name, ingress};

/// With the Services `a`, `b` and `c`.
async fn with(ingresses: impl IntoIterator<Item = Manifest>) -> Gateway {
    let gateway = Gateway::start().await;
    for name in ["a", "b", "c"] {
        gateway.cluster.apply(gateway.app(name).await).await;
    }
    gateway.cluster.apply(ingresses).await;
    gateway
}

/// For each request, the Service that answers it, or else the status.
async fn outcomes(gateway: &Gateway, requests: &[&str]) -> String {
    let mut outcomes = Vec::new();
    for request in requests {
        let (host, path) = request.split_at(request.find('/').unwrap());
        let answer = gateway.get(host, path).await;
        outcomes.push(answer.strip_prefix("200 ").unwrap_or(&answer[..3]).to_owned());
    }
    outcomes.join(" ")
}

#[tokio::test]
async fn the_longest_path_wins_and_then_the_exact_one() {
    let gateway = with([
        ingress("one", &[["x.test", "ImplementationSpecific", "", "a"], ["x.test", "Prefix", "/api/", "b"]]),
        ingress("two", &[["x.test", "Exact", "/api", "c"]]).with("spec.ingressClassName", "nginx"),
    ])
    .await;
    assert_eq!(outcomes(&gateway, &["x.test/", "x.test/apiary", "x.test/API"]).await, "a a a");
    assert_eq!(
        outcomes(&gateway, &["x.test/api/", "x.test/api/v1", "x.test/api", "X.test:7080/api?q"]).await,
        "b b c c"
    );
    assert_eq!(outcomes(&gateway, &["x.test/api/../x", "x.test//%61pi/./x", "x.test/../../api/x"]).await, "a b b");
}

#[tokio::test]
async fn a_wildcard_stands_for_one_label_and_yields_to_a_whole_name() {
    let gateway = with([ingress("i", &[["*.x.test", "Prefix", "/p", "a"], ["www.x.test", "Prefix", "/", "b"]])]).await;
    let requests = ["m.x.test/p", "www.x.test/p", "m.x.test/", "x.test/p", "n.m.x.test/p"];
    assert_eq!(outcomes(&gateway, &requests).await, "a b 404 403 403");
}

#[tokio::test]
async fn of_two_equal_rules_the_older_wins() {
    let made = |name, year| {
        ingress(name, &[["x.test", "Prefix", "/", name]])
            .with("metadata.creationTimestamp", format!("{year}-01-01T00:00:00Z"))
    };
    assert_eq!(outcomes(&with([made("a", 2024), made("b", 2023), made("c", 2025)]).await, &["x.test/"]).await, "b");
}

#[tokio::test]
async fn a_rule_with_no_host_serves_only_this_machine_and_hides_no_service() {
    let rules = [["", "Prefix", "/p", "a"], ["c.localhost", "Prefix", "/p", "b"]];
    let gateway = with([ingress("i", &rules).with("spec.defaultBackend", backend("c"))]).await;
    let local = ["localhost/p", "127.0.0.1:7080/p", "[::1]/p", "any.localhost/p", "localhost/other"];
    assert_eq!(outcomes(&gateway, &local).await, "a a a a c");
    assert_eq!(
        outcomes(&gateway, &["b.localhost/p", "c.localhost/p", "evil.test/p", "evil.test/"]).await,
        "b b 403 403"
    );
}

#[tokio::test]
async fn a_declared_host_falls_to_its_own_default_or_to_one_for_all() {
    let own = ingress("x", &[["x.test", "Exact", "/p", "a"]]).with("spec.defaultBackend", backend("b"));
    let gateway = with([own, ingress("y", &[["y.test", "Exact", "/p", "a"]])]).await;
    assert_eq!(outcomes(&gateway, &["x.test/", "y.test/", "localhost/"]).await, "b 404 b");
    gateway.cluster.apply([ingress("z", &[]).with("spec.defaultBackend", backend("c"))]).await;
    assert_eq!(outcomes(&gateway, &["x.test/", "y.test/", "localhost/"]).await, "b c c");
}

#[tokio::test]
async fn a_backend_is_a_port_of_a_service_in_the_same_namespace() {
    let to = |backend| ingress("i", &[]).within("shop").with("spec.defaultBackend", backend);
    let gateway = with([to(backend("a"))]).await;
    assert_refused(&gateway.get("localhost", "/").await, 503, "shop/i leads nowhere: there is no Service shop/a");

    let [service, slice] = gateway.app("cart").await.map(|manifest| manifest.within("shop"));
    let named = to(json!({"service": {"name": "cart", "port": {"name": "http"}}}));
    gateway.cluster.apply([service.with("spec.ports.0.name", "http"), slice.with("ports.0.name", "http"), named]).await;
    assert_eq!(gateway.get("localhost", "/").await, "200 cart");

    gateway.cluster.apply([to(json!({"resource": {"kind": "Bucket", "name": "b"}}))]).await;
    assert_refused(&gateway.get("localhost", "/").await, 503, "is a resource");
}

#[tokio::test]
async fn an_external_name_is_reached_at_its_target_port_by_an_ingress_alone() {
    let ports = json!([
        {"name": "http", "port": 80, "targetPort": PORT, "protocol": "TCP"},
        {"name": "named", "port": PORT, "targetPort": "web", "protocol": "TCP"},
    ]);
    let gateway = with([external_name("alias", "a.default.svc.cluster.local").with("spec.ports", ports)]).await;
    for port in [json!({"number": 80}), json!({"name": "http"}), json!({"name": "named"}), json!({"number": PORT})] {
        let backend = json!({"service": {"name": "alias", "port": port}});
        gateway.cluster.apply([ingress("i", &[]).with("spec.defaultBackend", backend)]).await;
        assert_eq!(gateway.get("localhost", "/").await, "200 a", "{port}");
    }
    assert_refused(&gateway.get("80.alias.default.localhost", "/").await, 404, "has no TCP port");
}

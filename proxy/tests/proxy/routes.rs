//! What one Service asks of the proxy, with no sockets.

use std::net::{Ipv4Addr, SocketAddr};

use kicksled_model::api::EndpointSlice;
use kicksled_proxy::{Role, Routes, Target, routes};
use kicksled_store::{Key, Retention};
use serde_json::json;

use crate::manifests::{Manifest, PORT, at, ip, key, node, service, slice, tcp, write, writer};

fn routes_of(manifests: impl IntoIterator<Item = Manifest>) -> Routes {
    let mut log = writer(Retention::default());
    write(&mut log, manifests.into_iter().map(Manifest::commit));
    routes(log.snapshot(), &key("web"), &[node()])
}

fn web() -> Manifest {
    service("web", ip(10))
}

fn pod(host: u8) -> SocketAddr {
    at(ip(host), 8080)
}

/// Where the ClusterIP leads, given these slices.
fn backends(slices: impl IntoIterator<Item = Manifest>) -> Vec<SocketAddr> {
    routes_of(slices.into_iter().chain([web()]))[&tcp(ip(10), PORT)].backends().to_vec()
}

fn in_state(slice: Manifest, endpoint: usize, ready: bool, serving: bool, terminating: bool) -> Manifest {
    let conditions = json!({"ready": ready, "serving": serving, "terminating": terminating});
    slice.with(&format!("endpoints.{endpoint}.conditions"), conditions)
}

#[test]
fn a_load_balancer_listens_at_each_of_its_addresses() {
    let ingress = json!([{"ip": ip(12)}, {"ip": ip(13), "ipMode": "Proxy"}, {"hostname": "lb.example"}]);
    let web = web().node_port(30_000).health_checked(30_001).with("spec.externalIPs", json!([ip(11), ip(10)]));
    let routes = routes_of([web.with("status.loadBalancer.ingress", ingress)]);
    assert_eq!(
        routes.iter().map(|(listener, route)| (*listener, route.role)).collect::<Vec<_>>(),
        [
            (tcp(Ipv4Addr::LOCALHOST, 30_000), Role::Localhost),
            (tcp(Ipv4Addr::LOCALHOST, 30_001), Role::Localhost),
            (tcp(ip(1), 30_000), Role::NodePort),
            (tcp(ip(1), 30_001), Role::NodePort),
            (tcp(ip(10), PORT), Role::ClusterIp),
            (tcp(ip(11), PORT), Role::ExternalIp),
            (tcp(ip(12), PORT), Role::LoadBalancer),
        ]
    );
}

#[test]
fn services_without_an_address_or_for_another_proxy_have_no_routes() {
    for ignored in [
        web().with("spec.clusterIP", "None"),
        web().with("spec.type", "ExternalName").with("spec.clusterIP", ""),
        web().labelled("service.kubernetes.io/service-proxy-name"),
    ] {
        assert_eq!(routes_of([ignored]), Routes::new());
    }
}

#[test]
fn slices_that_are_not_for_this_port_give_no_backends() {
    let good = slice("web", &[pod(21)]);
    assert_eq!(backends([good.clone()]), [pod(21)]);
    let mut elsewhere = good.clone();
    elsewhere.key = Key::new(EndpointSlice::COLLECTION, "other", "web");
    for ignored in [
        elsewhere,
        good.clone().with("addressType", "FQDN"),
        good.clone().labelled("service.kubernetes.io/headless"),
        good.clone().over("UDP"),
        good.clone().with("ports.0.name", "other"),
        good.clone().with("ports", json!([{"protocol": "TCP"}])),
        good.clone().with("endpoints.0.addresses", json!([])),
        good.with("endpoints", json!(null)),
    ] {
        assert_eq!(backends([ignored]), []);
    }
}

#[test]
fn terminating_endpoints_that_still_serve_are_the_last_resort() {
    let mixed = slice("web", &[pod(21), pod(22), pod(23), pod(24)]);
    let mixed = in_state(in_state(mixed, 1, false, true, true), 2, false, false, true);
    let mixed = in_state(mixed, 3, false, true, false);
    assert_eq!(backends([mixed.clone()]), [pod(21)]);
    assert_eq!(backends([in_state(mixed, 0, false, false, false)]), [pod(22)]);
}

#[test]
fn one_address_in_two_states_gives_the_same_in_either_order() {
    let ready = slice("web", &[pod(21), pod(22)]);
    let dying = in_state(slice("web", &[pod(21)]), 0, false, false, true);
    for (first, second) in [("a", "b"), ("b", "a")] {
        assert_eq!(backends([ready.clone().named(first), dying.clone().named(second)]), [pod(21), pod(22)]);
    }
}

#[test]
fn one_address_on_two_ports_keeps_both_in_either_order() {
    let both = [at(ip(21), 8080), at(ip(21), 8081)];
    for (first, second) in [("a", "b"), ("b", "a")] {
        assert_eq!(backends([slice("web", &both[..1]).named(first), slice("web", &both[1..]).named(second)]), both);
    }
}

#[test]
fn each_traffic_policy_governs_its_own_listeners() {
    let spread = slice("web", &[pod(21), pod(22)]).with("endpoints.1.nodeName", "there");
    let counts = |policy: &str| {
        let web = web().node_port(30_000).with("spec.externalIPs", json!([ip(11)])).with(policy, "Local");
        let routes = routes_of([web, spread.clone()]);
        [tcp(ip(10), PORT), tcp(ip(1), 30_000), tcp(ip(11), PORT)].map(|listener| routes[&listener].backends().to_vec())
    };
    let (local, all) = (vec![pod(21)], vec![pod(21), pod(22)]);
    assert_eq!(counts("spec.internalTrafficPolicy"), [local.clone(), all.clone(), all.clone()]);
    assert_eq!(counts("spec.externalTrafficPolicy"), [all, local.clone(), local]);
}

#[test]
fn local_traffic_drains_to_a_terminating_endpoint_while_the_health_check_fails() {
    let spread = slice("web", &[pod(21), pod(22)]).with("endpoints.1.nodeName", "there");
    let routes = routes_of([web().node_port(30_000).health_checked(30_001), in_state(spread, 0, false, true, true)]);
    assert_eq!(routes[&tcp(ip(1), 30_000)].backends(), [pod(21)]);
    assert_eq!(routes[&tcp(ip(10), PORT)].backends(), [pod(22)]);
    assert_eq!(routes[&tcp(ip(1), 30_001)].target, Target::HealthCheck { local_endpoints: 0 });
}

#[test]
fn a_health_check_counts_an_address_once() {
    let slices = [slice("web", &[pod(21), pod(22)]), slice("web", &[at(ip(21), 8081)]).named("more")];
    let routes = routes_of(slices.into_iter().chain([web().health_checked(30_001)]));
    assert_eq!(routes[&tcp(ip(1), 30_001)].target, Target::HealthCheck { local_endpoints: 2 });
}

#[test]
fn a_renamed_port_keeps_its_backends_until_the_controller_has_followed() {
    let leads_to = |target: serde_json::Value, manager: &str| {
        let web = web().with("spec.selector", json!({"app": "web"})).with("spec.ports.0.name", "renamed");
        let labels = json!({EndpointSlice::SERVICE_LABEL: "web", EndpointSlice::MANAGER_LABEL: manager});
        let old = slice("web", &[pod(21)]).with("metadata.labels", labels);
        routes_of([web.with("spec.ports.0.targetPort", target), old])[&tcp(ip(10), PORT)].backends().to_vec()
    };

    assert_eq!(leads_to(json!(8080), EndpointSlice::CONTROLLER), [pod(21)]);
    assert_eq!(leads_to(json!("http"), EndpointSlice::CONTROLLER), [pod(21)]);
    assert_eq!(leads_to(json!(9090), EndpointSlice::CONTROLLER), []);
    assert_eq!(leads_to(json!(8080), "a-user"), []);
}

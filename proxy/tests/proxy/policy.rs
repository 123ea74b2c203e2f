//! What NetworkPolicies deny, with no sockets. Each question is also put to the firewall's rules, which must agree.

use std::net::{Ipv4Addr, SocketAddr};

use kicksled_model::Object;
use kicksled_model::api::NetworkPolicy;
use kicksled_proxy::policy::{Firewall, Policies, Rule, Verdict};
use kicksled_proxy::{Listener, NodeAddress, Protocol, RouteTable};
use kicksled_store::{Commit, Key, Retention};
use serde_json::{Value, json};

use crate::manifests::{Manifest, PORT, at, ip, namespace, node, pod, service, slice, write, writer};

const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);
const WEB: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 2);
const DB: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 3);
/// It is labelled as `WEB` is, in the namespace `shop`.
const SHOP_WEB: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 4);
const SHOP_JOB: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 5);
const OUTSIDE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

fn app(name: &str, address: Ipv4Addr) -> Manifest {
    pod(name, address.into()).with("metadata.labels.app", name).with("spec.nodeName", "here")
}

fn with_port(pod: Manifest, port: Value) -> Manifest {
    pod.with("spec.containers", json!([{"ports": [port]}]))
}

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

/// A policy for one app of `default`. `direction` is `Ingress` or `Egress`.
fn policy(name: &str, app: &str, direction: &str, rules: Value) -> Manifest {
    let spec = json!({"podSelector": selector(app), "policyTypes": [direction], direction.to_lowercase(): rules});
    let mut policy = namespace(name).with("spec", spec);
    policy.key = Key::new(NetworkPolicy::COLLECTION, "default", name);
    policy
}

struct Cluster {
    policies: Policies,
    firewall: Firewall,
}

fn cluster(more: impl IntoIterator<Item = Manifest>) -> Cluster {
    let namespaces = ["default", "shop", "kube-system"].map(|name| namespace(name).with("metadata.labels.name", name));
    let pods =
        [app("web", WEB), app("db", DB), app("web", SHOP_WEB).within("shop"), app("job", SHOP_JOB).within("shop")];
    let mut log = writer(Retention::default());
    let commits: Vec<Commit<Object>> = namespaces.into_iter().chain(pods).chain(more).map(Manifest::commit).collect();
    write(&mut log, commits);
    let nodes = vec![node(), NodeAddress { name: "there".into(), address: ip(2) }];
    let (policies, mut routes) = (Policies::of(log.snapshot(), &nodes), RouteTable::new(nodes));
    routes.step(log.snapshot());
    Cluster { firewall: policies.firewall(&routes), policies }
}

impl Cluster {
    fn passes(&self, client: Ipv4Addr, server: Ipv4Addr, protocol: Protocol, port: u16) -> bool {
        let passes = |rules: &[Rule]| {
            let first = rules.iter().find(|rule| rule.traffic.includes(client, server, protocol, port));
            first.is_none_or(|rule| rule.verdict == Verdict::Pass)
        };
        passes(&self.firewall.egress) && passes(&self.firewall.ingress)
    }

    /// As in `Ingress a b`, or empty if the connection is allowed.
    fn denial(&self, client: Ipv4Addr, server: Ipv4Addr, protocol: Protocol, port: u16) -> String {
        let denial = self.policies.denial(client.into(), Listener { address: at(server, port), protocol });
        assert_eq!(self.passes(client, server, protocol, port), denial.is_none(), "{client} to {server}:{port}");
        denial.map_or_else(String::new, |it| {
            format!("{:?} {}", it.direction, Vec::from_iter(it.policies.iter().map(Key::name)).join(" "))
        })
    }

    fn allows(&self, client: Ipv4Addr, server: Ipv4Addr, port: u16) -> bool {
        self.denial(client, server, Protocol::Tcp, port).is_empty()
    }

    fn clients_of_db(&self) -> Vec<Ipv4Addr> {
        [WEB, SHOP_WEB, SHOP_JOB].into_iter().filter(|&client| self.allows(client, DB, 80)).collect()
    }
}

#[test]
fn a_denial_names_its_direction_and_every_policy_that_selects_the_pod() {
    let from_web = json!([{"from": [{"podSelector": selector("web")}]}]);
    let cluster = cluster([
        policy("closed", "db", "Ingress", json!([])),
        policy("from-web", "db", "Ingress", from_web),
        policy("to-80", "web", "Egress", json!([{"ports": [{"protocol": "TCP", "port": 80}]}])),
    ]);
    assert_eq!(cluster.denial(WEB, DB, Protocol::Tcp, 80), "");
    assert_eq!(cluster.denial(WEB, DB, Protocol::Tcp, 81), "Egress to-80");
    assert_eq!(cluster.denial(SHOP_WEB, DB, Protocol::Tcp, 80), "Ingress closed from-web");
    assert!(cluster.allows(DB, WEB, 81) && cluster.allows(DB, OUTSIDE, 81) && cluster.allows(SHOP_WEB, SHOP_JOB, 81));
}

#[test]
fn selectors_in_one_peer_must_both_hold_and_peers_add_up() {
    let clients = |from: Value| cluster([policy("p", "db", "Ingress", json!([{"from": from}]))]).clients_of_db();
    let (web, shop) = (selector("web"), json!({"matchLabels": {"name": "shop"}}));
    assert_eq!(clients(json!([])), [WEB, SHOP_WEB, SHOP_JOB]);
    assert_eq!(clients(json!([{"podSelector": {}}])), [WEB]);
    assert_eq!(clients(json!([{"namespaceSelector": shop}])), [SHOP_WEB, SHOP_JOB]);
    assert_eq!(clients(json!([{"namespaceSelector": {}, "podSelector": web}])), [WEB, SHOP_WEB]);
    assert_eq!(clients(json!([{"namespaceSelector": shop, "podSelector": web}])), [SHOP_WEB]);
    assert_eq!(clients(json!([{"namespaceSelector": shop}, {"podSelector": web}])), [WEB, SHOP_WEB, SHOP_JOB]);
    let not_web = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]});
    assert_eq!(clients(json!([{"namespaceSelector": {}, "podSelector": not_web}])), [SHOP_JOB]);
}

#[test]
fn a_block_holds_its_range_without_its_exceptions_and_one_that_cannot_be_read_holds_nothing() {
    let servers = |blocks: &[Value]| {
        let to = Value::from_iter(blocks.iter().map(|block| json!({"ipBlock": block})));
        let cluster = cluster([policy("p", "web", "Egress", json!([{"to": to}]))]);
        let all = [Ipv4Addr::UNSPECIFIED, DB, SHOP_WEB, OUTSIDE, Ipv4Addr::BROADCAST];
        all.map(|server| u8::from(cluster.allows(WEB, server, 80)))
    };
    let but_pods = json!({"cidr": "0.0.0.0/0", "except": ["10.244.0.0/16", "10.0.0.0/8"]});
    assert_eq!(servers(std::slice::from_ref(&but_pods)), [1, 0, 0, 1, 1]);
    assert_eq!(servers(&[but_pods, json!({"cidr": "10.244.0.3/32"})]), [1, 1, 0, 1, 1]);
    assert_eq!(servers(&[json!({"cidr": "0.0.0.0/0", "except": ["0.0.0.0/32", "224.0.0.0/3"]})]), [0, 1, 1, 1, 0]);
    assert_eq!(servers(&[json!({"cidr": "10.244.0.2/30"})]), [0, 1, 0, 0, 0]);
    assert_eq!(servers(&[json!({"cidr": "::/0"}), json!({"cidr": "0.0.0.0/0", "except": ["nonsense"]})]), [0; 5]);
}

#[test]
fn ports_are_numbers_ranges_or_names_of_one_protocol() {
    let named = |pod, number| with_port(pod, json!({"name": "sql", "containerPort": number, "protocol": "TCP"}));
    let ports = json!([
        {"protocol": "TCP", "port": 90, "endPort": 92},
        {"protocol": "TCP", "port": "sql"},
        {"protocol": "UDP", "port": "sql"},
        {"protocol": "SCTP"},
    ]);
    let cluster = cluster([
        named(app("db", DB), 5432),
        named(app("job", SHOP_JOB).within("shop"), 3306),
        policy("p", "web", "Egress", json!([{"ports": ports}])),
    ]);
    let open = |server, protocol| {
        let is_open = |&port: &u16| cluster.denial(WEB, server, protocol, port).is_empty();
        Vec::from_iter([89, 90, 92, 93, 3306, 5432].into_iter().filter(is_open))
    };
    assert_eq!(open(DB, Protocol::Tcp), [90, 92, 5432]);
    assert_eq!(open(SHOP_JOB, Protocol::Tcp), [90, 92, 3306]);
    assert_eq!(open(OUTSIDE, Protocol::Tcp), [90, 92]);
    assert_eq!((open(DB, Protocol::Udp).len(), open(DB, Protocol::Sctp).len()), (0, 6));
}

#[test]
fn rules_of_a_direction_that_is_not_among_the_policy_types_do_nothing() {
    let cluster =
        cluster(
            [policy("p", "db", "Egress", json!([])).with("spec.ingress", json!([{"from": [{"podSelector": {}}]}]))],
        );
    assert_eq!(cluster.clients_of_db(), [WEB, SHOP_WEB, SHOP_JOB]);
    assert!(!cluster.allows(DB, WEB, 80));
}

#[test]
fn a_pods_own_node_and_the_host_are_always_allowed_and_a_host_network_pod_is_never_selected() {
    let on_node = app("db", ip(2)).named("agent").with("spec.nodeName", "there");
    let cluster =
        cluster([on_node, policy("in", "db", "Ingress", json!([])), policy("out", "db", "Egress", json!([]))]);
    assert!(cluster.allows(ip(1), DB, 80) && cluster.allows(DB, ip(1), 80) && cluster.allows(NAME_SERVER, DB, 80));
    assert!(!cluster.allows(ip(2), DB, 80) && !cluster.allows(DB, ip(2), 80));
    assert!(cluster.allows(ip(2), WEB, 80) && cluster.allows(WEB, ip(2), 80));
    let db = Listener { address: at(DB, 80), protocol: Protocol::Tcp };
    assert_eq!([Ipv4Addr::LOCALHOST, DB].map(|client| cluster.policies.denial(client.into(), db)), [None, None]);
}

#[test]
fn an_address_that_no_pod_has_any_more_is_cut_off() {
    let finished = app("job", SHOP_JOB).within("shop").with("status.phase", "Failed");
    let cluster = cluster([finished, policy("p", "db", "Ingress", json!([{"from": [{"namespaceSelector": {}}]}]))]);
    for (client, server) in [(SHOP_JOB, DB), (SHOP_JOB, OUTSIDE), (WEB, SHOP_JOB)] {
        assert!(!cluster.passes(client, server, Protocol::Tcp, 80), "{client} to {server}");
    }
}

#[test]
fn the_name_server_is_selected_as_kube_dns_is() {
    let resolves = |rule: Value| {
        let closed =
            policy("closed", "", "Ingress", json!([])).with("spec.podSelector", json!({})).within("kube-system");
        let cluster = cluster([closed, policy("p", "web", "Egress", json!([rule]))]);
        cluster.denial(WEB, NAME_SERVER, Protocol::Udp, 53).is_empty()
    };
    let (system, dns) =
        (json!({"matchLabels": {"name": "kube-system"}}), json!({"matchLabels": {"k8s-app": "kube-dns"}}));
    assert!(resolves(json!({"to": [{"namespaceSelector": system, "podSelector": dns}]})));
    assert!(resolves(json!({"to": [{"namespaceSelector": {}}], "ports": [{"protocol": "UDP", "port": "dns"}]})));
    assert!(resolves(json!({"ports": [{"protocol": "UDP", "port": 53}]})));
    assert!(!resolves(json!({"to": [{"podSelector": dns}]})));
    assert!(!resolves(json!({"ports": [{"protocol": "TCP", "port": 53}]})));
}

#[test]
fn the_api_is_allowed_by_its_own_port_or_a_usual_one() {
    let reaches_api = |port: u16| {
        let api = [service("kubernetes", ip(10)), slice("kubernetes", &[at(Ipv4Addr::LOCALHOST, 40_000)])];
        let rules = json!([{"ports": [{"protocol": "TCP", "port": port}]}]);
        cluster(api.into_iter().chain([policy("p", "web", "Egress", rules)])).passes(WEB, ip(10), Protocol::Tcp, PORT)
    };
    assert_eq!([40_000, 443, 6443, 80].map(reaches_api), [true, true, true, false]);
}

#[test]
fn a_service_or_a_host_port_refuses_the_clients_that_may_reach_none_of_its_backends() {
    let to_db = json!([{"to": [{"podSelector": selector("db")}], "ports": [{"protocol": "TCP", "port": 8080}]}]);
    let backends = |pods: &[Ipv4Addr]| Vec::<SocketAddr>::from_iter(pods.iter().map(|&pod| at(pod, 8080)));
    let cluster = cluster([
        with_port(app("db", DB), json!({"containerPort": 8080, "hostPort": 81, "protocol": "TCP"})),
        policy("from-web", "db", "Ingress", json!([{"from": [{"podSelector": selector("web")}]}])),
        policy("to-db", "web", "Egress", to_db),
        service("db", ip(10)).node_port(30_000),
        slice("db", &backends(&[DB])),
        service("mixed", ip(11)),
        slice("mixed", &backends(&[DB, SHOP_JOB])),
        service("job", ip(12)).with("spec.externalIPs", json!([SHOP_WEB])),
        slice("job", &backends(&[SHOP_JOB])),
    ]);
    let clients = |server, port| [WEB, SHOP_WEB].map(|client| cluster.passes(client, server, Protocol::Tcp, port));
    for (server, port) in [(ip(10), PORT), (ip(1), 30_000), (ip(2), 30_000), (ip(1), 81)] {
        assert_eq!(clients(server, port), [true, false], "{server}:{port}");
    }
    assert_eq!(clients(ip(11), PORT), [true, true]);
    assert_eq!(clients(ip(12), PORT), [false, true]);
    assert!(!cluster.allows(WEB, SHOP_WEB, PORT));
}

#[test]
fn a_service_that_no_policy_concerns_changes_no_rule() {
    let closed = || policy("closed", "db", "Ingress", json!([]));
    let more = [closed(), service("web", ip(10)), slice("web", &[at(WEB, 80)]), service("empty", ip(11))];
    assert_eq!(cluster(more).firewall, cluster([closed()]).firewall);
}

#[test]
fn a_local_service_refuses_the_clients_of_a_node_with_no_endpoint() {
    let cluster = cluster([
        app("job", SHOP_JOB).within("shop").with("spec.nodeName", "there"),
        service("db", ip(10)).with("spec.internalTrafficPolicy", "Local"),
        slice("db", &[at(DB, 80)]).with("endpoints.0.nodeName", "here"),
    ]);
    assert_eq!([WEB, SHOP_JOB].map(|client| cluster.passes(client, ip(10), Protocol::Tcp, PORT)), [true, false]);
}

//! Which endpoints a client gets, depending on its node, and whose address a backend sees.

use std::net::{Ipv4Addr, SocketAddr};

use kicksled_model::api::Node;
use kicksled_proxy::{Listener, NodeAddress, RouteTable, Target, routes};
use kicksled_store::{Key, Retention};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket, UdpSocket};

use crate::cluster::Cluster;
use crate::http::{Gateway, assert_refused};
use crate::manifests::{Manifest, PORT, at, ip, key, namespace, node, service, slice, tcp, write, writer};
use crate::wire::{Flow, ask, ask_from, soon};

fn nodes() -> Vec<NodeAddress> {
    vec![node(), NodeAddress { name: "there".into(), address: ip(2) }]
}

fn in_zone(name: &str, zone: &str) -> Manifest {
    let mut node = namespace(name).with("metadata.labels", json!({Node::ZONE_LABEL: zone}));
    node.key = Key::new(Node::COLLECTION, "", name);
    node
}

fn pod(host: u8) -> SocketAddr {
    at(ip(host), 8080)
}

/// The Pod 21 is here, and 22 is there.
fn spread(hints: [Value; 2]) -> Manifest {
    let [first, second] = hints;
    let slice = slice("web", &[pod(21), pod(22)]).with("endpoints.1.nodeName", "there");
    slice.with("endpoints.0.hints", first).with("endpoints.1.hints", second)
}

fn for_zone(name: &str) -> Value {
    json!({"forZones": [{"name": name}]})
}

/// The backends for a client on this machine, on the node `here` and on the node `there`.
fn backends(listener: Listener, manifests: [Manifest; 2]) -> [Vec<SocketAddr>; 3] {
    let mut log = writer(Retention::default());
    let zones = [in_zone("here", "north"), in_zone("there", "south")];
    write(&mut log, manifests.into_iter().chain(zones).map(Manifest::commit));
    let routes = routes(log.snapshot(), &key("web"), &nodes());
    let Target::Forward(forwarding) = &routes[&listener].target else { panic!("it is a health check") };
    ["", "here", "there"].map(|name| {
        let own = forwarding.on_nodes.iter().find(|(node, _)| node.name == name);
        own.map_or(&forwarding.backends, |(_, backends)| backends).to_vec()
    })
}

#[test]
fn hints_are_followed_if_every_endpoint_has_them_and_one_is_for_the_node() {
    let with = |hints| backends(tcp(ip(10), PORT), [service("web", ip(10)), spread(hints)]);
    let (here, there, both) = (vec![pod(21)], vec![pod(22)], vec![pod(21), pod(22)]);
    assert_eq!(with([for_zone("south"), for_zone("north")]), [there.clone(), there.clone(), here.clone()]);
    assert_eq!(with([for_zone("north"), Value::Null]), [both.clone(), both.clone(), both.clone()]);
    assert_eq!(with([for_zone("east"), for_zone("south")]), [both.clone(), both, there.clone()]);

    // A hint for the node comes first, and a node that has none falls back on its zone.
    let for_node = |node: &str, zone: &str| json!({"forNodes": [{"name": node}], "forZones": [{"name": zone}]});
    assert_eq!(with([for_node("here", "south"), for_node("other", "north")]), [here.clone(), here.clone(), here]);
}

#[test]
fn a_local_policy_follows_the_clients_node() {
    let web = service("web", ip(10)).node_port(30_000).with("status.loadBalancer.ingress", json!([{"ip": ip(11)}]));
    let under = |policy, listener| backends(listener, [web.clone().with(policy, "Local"), spread(Default::default())]);
    let (here, there, both) = (vec![pod(21)], vec![pod(22)], vec![pod(21), pod(22)]);
    assert_eq!(under("spec.internalTrafficPolicy", tcp(ip(10), PORT)), [here.clone(), here, there.clone()]);
    // A node's own clients are not external.
    assert_eq!(under("spec.externalTrafficPolicy", tcp(ip(2), 30_000)), [there.clone(), there, both]);
}

#[test]
fn routes_follow_a_node_into_another_zone() {
    let (mut log, mut table) = (writer(Retention::default()), RouteTable::new(nodes()));
    write(&mut log, [service("web", ip(10)), spread([for_zone("north"), for_zone("south")])].map(Manifest::commit));
    table.step(log.snapshot());
    for (zone, backend) in [("north", pod(21)), ("south", pod(22))] {
        write(&mut log, [in_zone("here", zone).commit()]);
        table.step(log.snapshot());
        assert_eq!(table.route(&tcp(ip(10), PORT)).unwrap().backends(), [backend]);
    }
}

#[tokio::test]
async fn a_client_at_the_nodes_address_is_exempt_from_the_external_policy() {
    let cluster = Cluster::start();
    let web = service("web", cluster.ip()).node_port(30_017).with("spec.externalTrafficPolicy", "Local");
    let far = slice("web", &[cluster.backend("far").await]).with("endpoints.0.nodeName", "there");
    cluster.apply([web, far]).await;
    assert_eq!(ask(at(cluster.node, 30_017)).await, "reset");
    assert_eq!(ask_from(cluster.node, at(cluster.node, 30_017)).await, "far");
}

#[tokio::test]
async fn a_backend_on_loopback_sees_its_clients_address() {
    let cluster = Cluster::start();
    let (backend, client) = (cluster.vacancy(), cluster.ip());
    let (streams, datagrams) = (TcpListener::bind(backend).await.unwrap(), UdpSocket::bind(backend).await.unwrap());

    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(at(client, 0)).unwrap();
    let _open = socket.connect(cluster.web(&[backend]).await).await.unwrap();
    assert_eq!(soon(streams.accept()).await.unwrap().1.ip(), client);

    Flow::between(at(client, 0), cluster.web_over("UDP", &[backend]).await).await.tell().await;
    assert_eq!(soon(datagrams.recv_from(&mut [0; 8])).await.unwrap().1.ip(), client);
}

#[tokio::test]
async fn source_ranges_guard_a_load_balancers_address_at_the_gateway_too() {
    let gateway = Gateway::start().await;
    let ([web, slice], ip, balancer) = (gateway.app("web").await, gateway.cluster.ip(), gateway.cluster.ip());
    let web = web.with("spec.clusterIP", json!(ip)).with("status.loadBalancer.ingress", json!([{"ip": balancer}]));
    let fetch = async |ip: Ipv4Addr| gateway.ask(&format!("GET http://{ip}:{PORT}/ HTTP/1.1\nHost: web")).await;

    let annotation = json!({"service.beta.kubernetes.io/load-balancer-source-ranges": "10.0.0.0/8, 192.0.2.0/24"});
    let web = web.with("spec.type", "LoadBalancer").with("metadata.annotations", annotation);
    gateway.cluster.apply([web.clone(), slice]).await;
    assert_refused(&fetch(balancer).await, 403, "does not serve 127.0.0.1");
    assert_eq!(ask(at(balancer, PORT)).await, "reset");
    assert_eq!(fetch(ip).await, "200 web");

    gateway.cluster.apply([web.with("spec.loadBalancerSourceRanges", json!(["127.0.0.1/32"]))]).await;
    assert_eq!(fetch(balancer).await, "200 web");
}

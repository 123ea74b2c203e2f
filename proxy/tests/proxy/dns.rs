//! What the cluster's names answer.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use hickory_proto::op::{Message, MessageType, OpCode, Query};
use hickory_proto::rr::{Name, Record, RecordType};
use kicksled_model::api::EndpointSlice;
use serde_json::json;
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinHandle;

use crate::cluster::Cluster;
use crate::manifests::{PORT, at, external_name, headless, namespace, service, slice};
use crate::wire::{Flow, soon};

pub(crate) struct Dns {
    pub(crate) cluster: Cluster,
    pub(crate) address: SocketAddr,
    pub(crate) task: JoinHandle<()>,
    /// The ClusterIP of `web`, whose port is named `http`.
    pub(crate) web: Ipv4Addr,
}

pub(crate) fn query(name: &str, wanted: RecordType) -> Message {
    let mut query = Message::new(7, MessageType::Query, OpCode::Query);
    query.add_query(Query::query(Name::from_ascii(name).unwrap(), wanted));
    query
}

impl Dns {
    pub(crate) async fn start() -> Self {
        let cluster = Cluster::start();
        let (address, web) = (at(cluster.ip(), 15_353), cluster.ip());
        let (udp, tcp) = (UdpSocket::bind(address).await.unwrap(), TcpListener::bind(address).await.unwrap());
        let task = tokio::spawn(kicksled_proxy::dns::serve(udp, tcp, cluster.store.clone()));
        cluster.apply([namespace("default"), service("web", web).with("spec.ports.0.name", "http")]).await;
        Self { cluster, address, task, web }
    }

    /// The reply to the first of the datagrams that gets one, and its size.
    pub(crate) async fn send(&self, datagrams: &[&[u8]]) -> (Message, usize) {
        let (Flow(socket), mut reply) = (Flow::to(self.address).await, Vec::with_capacity(65_535));
        for datagram in datagrams {
            socket.send(datagram).await.unwrap();
        }
        soon(socket.recv_buf(&mut reply)).await.unwrap();
        (Message::from_vec(&reply).unwrap(), reply.len())
    }

    pub(crate) async fn reply(&self, query: &Message) -> Message {
        self.send(&[&query.to_vec().unwrap()]).await.0
    }

    /// The code, the answers, and the zone whose SOA came with them. `~` stands for `.svc.cluster.local.`.
    pub(crate) async fn ask(&self, name: &str, wanted: RecordType) -> String {
        let reply = self.reply(&query(&name.replace('~', ".svc.cluster.local."), wanted)).await;
        let answers = reply.answers.iter().map(|record| record.data.to_string());
        let zones = reply.authorities.iter().map(|record| format!("{} {}", record.record_type(), record.name));
        let all: Vec<_> =
            [format!("{:?}", reply.metadata.response_code)].into_iter().chain(answers).chain(zones).collect();
        all.join(", ").replace(".svc.cluster.local.", "~")
    }

    /// A headless `db`: `db-0` at 127.128.0.1, one with no hostname at .2, and `db-2` at .3, which is not ready.
    async fn with_db() -> Self {
        let dns = Self::start().await;
        let members = slice("db", &[1, 2, 3].map(|host| at([127, 128, 0, host].into(), 5432)))
            .labelled("service.kubernetes.io/headless")
            .with("ports.0.name", "sql")
            .with("endpoints.0.hostname", "db-0")
            .with("endpoints.2.hostname", "db-2")
            .with("endpoints.2.conditions.ready", false);
        dns.cluster
            .apply([headless("db").with("spec.ports.0.name", "sql"), members.clone().named("twin"), members])
            .await;
        dns
    }
}

const NO_DATA: &str = "NoError, SOA cluster.local.";
const NO_NAME: &str = "NXDomain, SOA cluster.local.";

#[tokio::test]
async fn a_service_has_its_address_for_as_long_as_it_exists() {
    let dns = Dns::start().await;
    let name = "wEb.DeFault.SVC.Cluster.LOCAL.";
    let reply = dns.reply(&query(name, RecordType::A)).await;
    let [Record { name: owner, ttl: 5, data, .. }] = &reply.answers[..] else { panic!("{reply:?}") };
    assert_eq!((owner.to_ascii(), data.to_string()), (name.into(), dns.web.to_string()));
    assert!(reply.metadata.id == 7 && reply.metadata.authoritative && !reply.metadata.recursion_available);

    dns.cluster.delete("web").await;
    assert_eq!(dns.ask(name, RecordType::A).await.to_lowercase(), NO_NAME.to_lowercase());
}

#[tokio::test]
async fn a_missing_type_is_not_a_missing_name_and_both_carry_an_soa() {
    let dns = Dns::start().await;
    assert_eq!(dns.ask("web.default~", RecordType::AAAA).await, NO_DATA);
    for name in ["wbe.default~", "web.shop~", "shop~", "x.web.default~", "x.cluster.local.", r"web\.default~"] {
        assert_eq!(dns.ask(name, RecordType::A).await, NO_NAME, "{name}");
    }
}

#[tokio::test]
async fn a_name_with_names_below_it_exists() {
    let dns = Dns::start().await;
    dns.cluster.apply([namespace("empty")]).await;
    assert_eq!(dns.ask("empty~", RecordType::A).await, NO_DATA);
    for name in ["cluster.local.", "svc.cluster.local.", "default~", "_tcp.web.default~", "default.pod.cluster.local."]
    {
        assert_eq!(dns.ask(name, RecordType::SRV).await, NO_DATA, "{name}");
    }
    assert_eq!(dns.ask("_udp.web.default~", RecordType::SRV).await, NO_NAME);
    assert!(dns.ask("cluster.local.", RecordType::SOA).await.starts_with("NoError, ns.dns.cluster.local."));
}

#[tokio::test]
async fn a_search_list_passes_only_over_names_that_do_not_exist() {
    let dns = Dns::start().await;
    let cart = dns.cluster.ip();
    dns.cluster.apply([service("cart", cart).within("shop")]).await;
    for (name, misses, address) in [("web", 0, dns.web), ("cart.shop", 1, cart), ("cart.shop.svc", 2, cart)] {
        let mut replies = Vec::new();
        for domain in &[".default~", "~", ".cluster.local."][..=misses] {
            replies.push(dns.ask(&format!("{name}{domain}"), RecordType::A).await);
        }
        assert_eq!(replies, [vec![NO_NAME.into(); misses], vec![format!("NoError, {address}")]].concat());
    }
}

#[tokio::test]
async fn other_zones_and_transfers_are_refused() {
    let dns = Dns::start().await;
    for name in ["example.test.", "web.", "local.", ".", "notcluster.local.", "1.2.0.192.in-addr.arpa."] {
        assert_eq!(dns.ask(name, RecordType::A).await, "Refused", "{name}");
    }
    assert_eq!(dns.ask("cluster.local.", RecordType::AXFR).await, "Refused");
}

#[tokio::test]
async fn a_named_port_has_an_srv_record() {
    let dns = Dns::start().await;
    assert_eq!(
        dns.ask("_http._tcp.web.default~", RecordType::SRV).await,
        format!("NoError, 0 100 {PORT} web.default~")
    );
    assert_eq!(dns.ask("_http._tcp.web.default~", RecordType::A).await, NO_DATA);
    for name in
        ["_http._udp.web.default~", "_ftp._tcp.web.default~", "_._tcp.web.default~", "_a._http._tcp.web.default~"]
    {
        assert_eq!(dns.ask(name, RecordType::SRV).await, NO_NAME, "{name}");
    }
    let reply = dns.reply(&query("_http._tcp.web.default.svc.cluster.local.", RecordType::SRV)).await;
    assert_eq!(Vec::from_iter(reply.additionals.iter().map(|record| record.data.to_string())), [dns.web.to_string()]);
}

#[tokio::test]
async fn a_headless_service_stands_for_its_ready_endpoints() {
    let dns = Dns::with_db().await;
    assert_eq!(dns.ask("db.default~", RecordType::A).await, "NoError, 127.128.0.1, 127.128.0.2");
    assert_eq!(dns.ask("db-0.db.default~", RecordType::A).await, "NoError, 127.128.0.1");
    assert_eq!(dns.ask("127-128-0-2.db.default~", RecordType::A).await, "NoError, 127.128.0.2");
    assert_eq!(dns.ask("db-2.db.default~", RecordType::A).await, NO_NAME);
    for name in ["_sql._tcp.db.default~", "db.default~"] {
        let targets = "NoError, 0 50 5432 127-128-0-2.db.default~, 0 50 5432 db-0.db.default~";
        assert_eq!(dns.ask(name, RecordType::SRV).await, targets);
    }

    dns.cluster.apply([headless("db").with("spec.publishNotReadyAddresses", true), headless("empty")]).await;
    assert_eq!(dns.ask("db-2.db.default~", RecordType::A).await, "NoError, 127.128.0.3");
    assert_eq!(dns.ask("empty.default~", RecordType::A).await, NO_NAME);
}

#[tokio::test]
async fn an_address_leads_back_to_its_name() {
    let dns = Dns::with_db().await;
    assert_eq!(dns.ask(&Name::from(dns.web).to_ascii(), RecordType::PTR).await, "NoError, web.default~");
    assert_eq!(dns.ask("1.0.128.127.in-addr.arpa.", RecordType::PTR).await, "NoError, db-0.db.default~");
    assert_eq!(dns.ask("0.128.127.in-addr.arpa.", RecordType::PTR).await, "NoError, SOA 127.in-addr.arpa.");
    for start in ["3", "01", "256", "1.1", "x.1"] {
        let reply = dns.ask(&format!("{start}.0.128.127.in-addr.arpa."), RecordType::PTR).await;
        assert_eq!(reply, "NXDomain, SOA 127.in-addr.arpa.", "{start}");
    }
}

#[tokio::test]
async fn any_dashed_address_is_a_name_in_a_namespace_that_exists() {
    let dns = Dns::start().await;
    assert_eq!(dns.ask("10-1-2-3.default.pod.cluster.local.", RecordType::A).await, "NoError, 10.1.2.3");
    assert_eq!(dns.ask("10-1-2-3.default.pod.cluster.local.", RecordType::AAAA).await, NO_DATA);
    assert_eq!(dns.ask("fd00--1.default.pod.cluster.local.", RecordType::AAAA).await, "NoError, fd00::1");
    for name in ["10-1-2-3.shop.pod.cluster.local.", "10-1-2-256.default.pod.cluster.local."] {
        assert_eq!(dns.ask(name, RecordType::A).await, NO_NAME, "{name}");
    }
}

#[tokio::test]
async fn the_zone_gives_its_version_and_its_server() {
    let dns = Dns::start().await;
    assert_eq!(dns.ask("DNS-version.cluster.local.", RecordType::TXT).await, "NoError, 1.1.0");
    assert_eq!(dns.ask("dns-version.cluster.local.", RecordType::A).await, NO_DATA);
    assert_eq!(dns.ask("ns.dns.cluster.local.", RecordType::A).await, "NoError, 127.0.0.1");
    let reply = dns.reply(&query("cluster.local.", RecordType::NS)).await;
    let records = reply.answers.iter().chain(&reply.additionals).map(|record| record.data.to_string());
    assert_eq!(Vec::from_iter(records), ["ns.dns.cluster.local.", "127.0.0.1"]);
}

#[tokio::test]
async fn an_endpoint_of_a_service_with_a_cluster_ip_leads_back_to_its_name() {
    let dns = Dns::start().await;
    dns.cluster.apply([slice("web", &[at([127, 128, 0, 9].into(), 80)])]).await;
    assert_eq!(dns.ask("9.0.128.127.in-addr.arpa.", RecordType::PTR).await, "NoError, 127-128-0-9.web.default~");
}

#[tokio::test]
async fn an_endpoint_of_two_services_has_the_name_that_the_headless_one_gives_it() {
    let dns = Dns::with_db().await;
    dns.cluster.apply([slice("web", &[at([127, 128, 0, 1].into(), 80)])]).await;
    assert_eq!(dns.ask("1.0.128.127.in-addr.arpa.", RecordType::PTR).await, "NoError, db-0.db.default~");
}

#[tokio::test]
async fn a_headless_service_has_records_for_its_ipv6_endpoints() {
    let dns = Dns::with_db().await;
    let endpoints = json!([{"addresses": ["fd00::1"], "hostname": "db-0"}, {"addresses": ["fd00::"]}]);
    dns.cluster.apply([slice("db", &[]).named("six").with("addressType", "IPv6").with("endpoints", endpoints)]).await;

    assert_eq!(dns.ask("db.default~", RecordType::AAAA).await, "NoError, fd00::, fd00::1");
    assert_eq!(dns.ask("db-0.db.default~", RecordType::AAAA).await, "NoError, fd00::1");
    assert_eq!(dns.ask("db-0.db.default~", RecordType::A).await, "NoError, 127.128.0.1");
    let reverse = |address: &str| Name::from(address.parse::<IpAddr>().unwrap()).to_ascii();
    assert_eq!(dns.ask(&reverse("fd00::"), RecordType::PTR).await, "NoError, fd00--0.db.default~");
    assert_eq!(dns.ask(&reverse("fd00::2"), RecordType::PTR).await, "Refused");
}

#[tokio::test]
async fn a_program_that_is_swapped_in_is_not_among_a_headless_services_addresses() {
    let dns = Dns::with_db().await;
    let labels = json!({EndpointSlice::SERVICE_LABEL: "db", EndpointSlice::MANAGER_LABEL: EndpointSlice::SWAP_MANAGER});
    dns.cluster.apply([slice("db", &[dns.cluster.vacancy()]).named("swap").with("metadata.labels", labels)]).await;
    assert_eq!(dns.ask("db.default~", RecordType::A).await, "NoError, 127.128.0.1, 127.128.0.2");
}

#[tokio::test]
async fn an_external_name_is_followed_only_within_the_cluster() {
    let dns = Dns::start().await;
    let aliases = [
        external_name("in", "web.default.svc.cluster.local."),
        external_name("out", "example.test"),
        external_name("lost", "gone.default.svc.cluster.local"),
        external_name("round", "round.default.svc.cluster.local"),
        external_name("long", &"a".repeat(64)),
    ];
    dns.cluster.apply(aliases).await;
    assert_eq!(dns.ask("in.default~", RecordType::A).await, format!("NoError, web.default~, {}", dns.web));
    assert_eq!(dns.ask("in.default~", RecordType::CNAME).await, "NoError, web.default~");
    assert_eq!(dns.ask("in.default~", RecordType::AAAA).await, "NoError, web.default~, SOA cluster.local.");
    assert_eq!(dns.ask("out.default~", RecordType::A).await, "NoError, example.test.");
    assert_eq!(dns.ask("lost.default~", RecordType::A).await, "NXDomain, gone.default~, SOA cluster.local.");
    assert_eq!(dns.ask("round.default~", RecordType::A).await, "ServFail");
    assert_eq!(dns.ask("long.default~", RecordType::A).await, "ServFail");
}

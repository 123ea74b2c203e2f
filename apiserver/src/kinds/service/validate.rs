//! What a Service may say, once it has its addresses and ports.

use std::collections::HashSet;

use kicksled_model::names::{dns_label, dns_subdomain, qualified_name};

use super::{
    has_cluster_ip, has_health_check, is_headless, is_load_balancer, is_reached_from_outside, may_have_node_ports,
};
use crate::cursor::Cursor;
use crate::kinds::labels;
use crate::kinds::network::{PROTOCOLS, cidr, endpoint_ip, ip, parse_ip, port_number, port_number_or_name};

const TRAFFIC_POLICIES: &[&str] = &["Cluster", "Local"];
const NEEDS_LOAD_BALANCER: &str = "may only be used when `type` is 'LoadBalancer'";

pub(super) fn service(service: Cursor, old: Option<Cursor>) {
    let (spec, annotations) = (service.at("spec"), service.at("metadata").at("annotations"));
    spec.at("type").one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    spec.at("selector").with(labels::validate);
    spec.at("externalIPs").each_is(external_ip);
    addresses(spec);
    ports(spec);
    traffic(spec);
    load_balancer(spec, annotations);

    let mode = annotations.at("service.kubernetes.io/topology-mode");
    if let Some(hints) = annotations.at("service.kubernetes.io/topology-aware-hints").if_set() {
        mode.must(mode.equals(hints), "must agree with the topology-aware-hints annotation");
    }
    if let Some(old) = old {
        update(spec, old.at("spec"));
    }
}

fn addresses(spec: Cursor) {
    if has_cluster_ip(spec) {
        for address in spec.at("clusterIPs").items().filter(|_| may_have_node_ports(spec)) {
            address.must(address.str() != "None", "a NodePort or LoadBalancer Service cannot be headless");
        }
        return;
    }
    for field in ["clusterIPs", "ipFamilies", "ipFamilyPolicy"] {
        spec.at(field).only_if(false, "an ExternalName Service has no address");
    }
    spec.at("externalName").required().is(|name| dns_subdomain(name.strip_suffix('.').unwrap_or(name)));
}

fn external_ip(text: &str) -> Result<(), &'static str> {
    if parse_ip(text)?.is_loopback() { Err("may not be a loopback address") } else { endpoint_ip(text) }
}

fn ports(spec: Cursor) {
    let ports = spec.at("ports");
    ports.required_if(has_cluster_ip(spec) && !is_headless(spec));
    let (mut names, mut numbers, mut node_ports) = (HashSet::new(), HashSet::new(), HashSet::new());
    for port in ports.items() {
        let (protocol, node_port) = (port.at("protocol"), port.at("nodePort"));
        port.at("name").required_if(ports.len() > 1).is(dns_label).distinct(&mut names);
        port.at("port").with(port_number);
        port.at("targetPort").with(port_number_or_name);
        port.at("appProtocol").is(qualified_name);
        protocol.one_of(PROTOCOLS);
        node_port.only_if(spec.at("type").str() != "ClusterIP", "may not be used when `type` is 'ClusterIP'");
        let is_first = numbers.insert((port.at("port").int(), protocol.str()));
        port.unique(is_first, "another port has this number and protocol");
        node_port.unique(!node_port.is_set() || node_ports.insert((node_port.int(), protocol.str())), "");
    }
}

fn traffic(spec: Cursor) {
    if spec.at("sessionAffinity").one_of(&["ClientIP", "None"]).str() == "ClientIP" {
        spec.at("sessionAffinityConfig").at("clientIP").at("timeoutSeconds").in_range(1..=24 * 60 * 60);
    }
    spec.at("internalTrafficPolicy").one_of(TRAFFIC_POLICIES);
    spec.at("trafficDistribution").one_of(&["PreferClose", "PreferSameZone", "PreferSameNode"]);
    match is_reached_from_outside(spec) {
        true => spec.at("externalTrafficPolicy").one_of(TRAFFIC_POLICIES),
        false => spec.at("externalTrafficPolicy").must(false, "needs node ports, a load balancer or externalIPs"),
    };
    spec.at("healthCheckNodePort").must(has_health_check(spec), "needs a LoadBalancer whose traffic policy is Local");
}

fn load_balancer(spec: Cursor, annotations: Cursor) {
    let is_one = is_load_balancer(spec);
    spec.at("allocateLoadBalancerNodePorts").only_if(is_one, NEEDS_LOAD_BALANCER);
    match is_one {
        true => spec.at("loadBalancerClass").is(qualified_name),
        false => spec.at("loadBalancerClass").only_if(false, NEEDS_LOAD_BALANCER),
    };
    let ranges = spec.at("loadBalancerSourceRanges");
    ranges.only_if(is_one, NEEDS_LOAD_BALANCER).each_is(|range| cidr(range.trim()));
    if ranges.is_empty() {
        let ranges = annotations.at("service.beta.kubernetes.io/load-balancer-source-ranges");
        ranges.only_if(is_one, NEEDS_LOAD_BALANCER).is(|list| match list.trim() {
            "" => Ok(()),
            list => list.split(',').map(str::trim).try_for_each(cidr),
        });
    }
}

fn update(spec: Cursor, old: Cursor) {
    let first_is_fixed = |field| {
        if let Some((now, before)) = spec.at(field).items().zip(old.at(field).items()).next() {
            now.must(now.equals(before), "may not change once set");
        }
    };
    if has_cluster_ip(spec) && has_cluster_ip(old) {
        first_is_fixed("clusterIPs");
        if !is_headless(spec) && !is_headless(old) {
            first_is_fixed("ipFamilies");
        }
    }
    if is_load_balancer(spec) && is_load_balancer(old) {
        spec.at("loadBalancerClass").immutable(old.at("loadBalancerClass"));
    }
    if has_health_check(spec) && has_health_check(old) {
        spec.at("healthCheckNodePort").unchanged(old.at("healthCheckNodePort"), "field is immutable");
    }
}

pub(super) fn status(service: Cursor, _: Cursor) {
    let ingresses = service.at("status").at("loadBalancer").at("ingress");
    if !is_load_balancer(service.at("spec")) {
        ingresses.only_if(false, NEEDS_LOAD_BALANCER);
        return;
    }
    for ingress in ingresses.items() {
        let (address, hostname) = (ingress.at("ip").is(ip), ingress.at("hostname"));
        match address.is_set() {
            true => ingress.at("ipMode").one_of(&["Proxy", "VIP"]),
            false => ingress.at("ipMode").only_if(false, "needs an ip"),
        };
        hostname.is(dns_subdomain).must(ip(hostname.str()).is_err(), "must be a name, not an IP address");
    }
}

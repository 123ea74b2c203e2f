//! Warnings about Services and the other kinds that hold addresses.

use std::net::IpAddr;

use ipnet::IpNet;

use super::annotation;
use crate::cursor::Cursor;

pub(super) fn service(service: Cursor) {
    const HINTS: &str = "service.kubernetes.io/topology-aware-hints";
    let spec = service.at("spec");
    let (kind, has_external_ips) = (spec.at("type").str(), !spec.at("externalIPs").is_empty());
    if annotation(service, HINTS).is_set() {
        service.warn(format_args!(
            "annotation {HINTS} is deprecated, please use service.kubernetes.io/topology-mode instead"
        ));
    }
    spec.at("clusterIPs").items().for_each(ip);
    if kind == "ClusterIP" && spec.at("clusterIP").str() == "None" {
        for (field, is_set) in [
            ("loadBalancerIP", spec.at("loadBalancerIP").is_set()),
            ("externalIPs", has_external_ips),
            ("SessionAffinity", spec.at("sessionAffinity").str() == "ClientIP"),
        ] {
            if is_set {
                service.warn(format_args!("spec.{field} is ignored for headless services"));
            }
        }
    }
    spec.at("externalIPs").items().chain([spec.at("loadBalancerIP")]).for_each(ip);
    spec.at("loadBalancerSourceRanges").items().for_each(cidr);
    if kind == "ExternalName" && has_external_ips {
        service.warn(r#"spec.externalIPs is ignored when spec.type is "ExternalName""#);
    } else if kind != "ExternalName" && spec.at("externalName").is_set() {
        service.warn(r#"spec.externalName is ignored when spec.type is not "ExternalName""#);
    }
}

pub(super) fn endpoints(endpoints: Cursor) {
    for subset in endpoints.at("subsets").items() {
        let addresses = subset.at("addresses").items().chain(subset.at("notReadyAddresses").items());
        addresses.for_each(|address| ip(address.at("ip")));
    }
}

pub(super) fn endpoint_slice(slice: Cursor, is_created: bool) {
    if is_created && slice.at("addressType").str() == "FQDN" {
        slice.warn("spec.addressType: FQDN endpoints are deprecated");
    }
    slice.at("endpoints").items().flat_map(|endpoint| endpoint.at("addresses").items()).for_each(ip);
}

pub(super) fn ingress(ingress: Cursor) {
    const CLASS: &str = "kubernetes.io/ingress.class";
    if annotation(ingress, CLASS).is_set() && !ingress.at("spec").at("ingressClassName").is_set() {
        ingress.warn(format_args!("annotation {CLASS:?} is deprecated, please use 'spec.ingressClassName' instead"));
    }
}

pub(super) fn policy(policy: Cursor) {
    for (rules, peers) in [("ingress", "from"), ("egress", "to")] {
        for peer in policy.at("spec").at(rules).items().flat_map(|rule| rule.at(peers).items()) {
            cidr(peer.at("ipBlock").at("cidr"));
            peer.at("ipBlock").at("except").items().for_each(cidr);
        }
    }
}

/// For a write to the `status` of any kind.
pub(super) fn status(kind: &str, object: Cursor) {
    let lists = match kind {
        "pods" => vec![object.at("status").at("podIPs"), object.at("status").at("hostIPs")],
        "services" | "ingresses.networking.k8s.io" => vec![object.at("status").at("loadBalancer").at("ingress")],
        _ => return,
    };
    lists.into_iter().flat_map(Cursor::items).for_each(|item| ip(item.at("ip")));
}

pub(super) fn ip(field: Cursor) {
    let text = field.str();
    let Ok(address @ IpAddr::V6(_)) = text.parse() else { return };
    let canonical = address.to_canonical().to_string();
    if address.to_canonical().is_ipv4() {
        field.warn(format_args!(
            "non-standard IP address {text:?} will be considered invalid in a future Kubernetes release: use {canonical:?}"
        ));
    } else if canonical != text {
        field.warn(format_args!("IPv6 address {text:?} should be in RFC 5952 canonical format ({canonical:?})"));
    }
}

pub(super) fn cidr(field: Cursor) {
    let text = field.str().trim();
    let Ok(range) = text.parse::<IpNet>() else { return };
    if range != range.trunc() {
        let (network, single) = (range.trunc(), IpNet::from(range.addr()));
        field.warn(format_args!(
            r#"CIDR value {text:?} is ambiguous in this context (should be "{network}" or "{single}"?)"#
        ));
    } else if range.addr().is_ipv6() && range.to_string() != text {
        field.warn(format_args!(r#"IPv6 CIDR value {text:?} should be in RFC 5952 canonical format ("{range}")"#));
    }
}

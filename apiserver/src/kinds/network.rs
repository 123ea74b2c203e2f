//! Addresses, ports and protocols, wherever they appear.

use std::net::IpAddr;

use ipnet::IpNet;
use kicksled_model::names::port_name;

use crate::cursor::{Cursor, Edit};

pub(super) const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];

/// For anything that has a list of `ports`.
pub(super) fn default_protocols(mut holder: Edit) {
    holder.each("ports").for_each(|mut port| _ = port.default("protocol", "TCP"));
}

pub(super) fn port_number(port: Cursor) {
    port.in_range(1..=65535);
}

/// A port given by number, or by the name that a container gives it.
pub(super) fn port_number_or_name(port: Cursor) {
    if port.value().is_string() {
        port.is(port_name);
    } else {
        port_number(port);
    }
}

/// An IPv4 address written inside an IPv6 one counts as IPv4.
pub(super) fn parse_ip(text: &str) -> Result<IpAddr, &'static str> {
    let address = text.parse().map_err(|_| "must be a valid IP address, such as 10.9.8.7 or 2001:db8::1");
    address.map(|address: IpAddr| address.to_canonical())
}

/// `IPv4` or `IPv6`, if the text is an address.
pub(super) fn family(text: &str) -> Option<&'static str> {
    parse_ip(text).ok().map(|address| if address.is_ipv4() { "IPv4" } else { "IPv6" })
}

pub(super) fn ip(text: &str) -> Result<(), &'static str> {
    parse_ip(text).map(drop)
}

/// An address that traffic may be sent to. Link-local ones are refused because clouds serve credentials there.
pub(super) fn endpoint_ip(text: &str) -> Result<(), &'static str> {
    let address = parse_ip(text)?;
    let is_link_local = match address {
        IpAddr::V4(v4) => v4.is_link_local() || matches!(v4.octets(), [224, 0, 0, _]),
        IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.segments()[0] & 0xff0f == 0xff02,
    };
    match (address.is_unspecified(), is_link_local) {
        (true, _) => Err("may not be the unspecified address"),
        (_, true) => Err("may not be a link-local address"),
        _ => Ok(()),
    }
}

pub(super) fn cidr(text: &str) -> Result<(), &'static str> {
    text.parse::<IpNet>().map(drop).map_err(|_| "must be a valid CIDR, such as 10.9.8.0/24 or 2001:db8::/64")
}

/// Whether these addresses or ranges are at most one of each family.
pub(super) fn one_of_each_family<'a>(addresses: impl Iterator<Item = &'a str>) -> bool {
    let are_v6: Vec<_> = addresses.map(|address| address.contains(':')).collect();
    matches!(are_v6[..], [] | [_] | [true, false] | [false, true])
}

/// The first part of a name such as `example.com/ingress`, if the rest could be the path of a URL.
pub(super) fn domain_before_path(name: &str) -> Option<&str> {
    let (domain, path) = name.split_once('/')?;
    let is_path = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(c));
    (is_path && !path.is_empty()).then_some(domain)
}

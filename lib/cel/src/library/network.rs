//! IP addresses and CIDR ranges.
//!
//! Spellings that programs disagree on are refused: leading zeros, zones, and IPv4 addresses mapped into IPv6.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Call, Function, ONE, function, method};
use crate::cost::CostModel;
use crate::meter::{Error, Result};
use crate::value::Val;

const TEST: &str = "IP -> bool";

pub(super) const TABLE: &[Function] = &[
    function("ip", "string -> IP", CostModel::Read(1), |call| address(call, 0).map(Val::Ip)),
    function("isIP", "string -> bool", CostModel::Read(1), |call| Ok(address(call, 0).is_ok().into())),
    function("ip.isCanonical", "string -> bool", CostModel::Read(2), |call| {
        Ok((address(call, 0)?.to_string() == call.text(0)?).into())
    }),
    method("family", "IP -> int", ONE, |call| Ok(Val::Int(if address(call, 0)?.is_ipv4() { 4 } else { 6 }))),
    method("isUnspecified", TEST, ONE, |call| Ok(address(call, 0)?.is_unspecified().into())),
    method("isLoopback", TEST, ONE, |call| Ok(address(call, 0)?.is_loopback().into())),
    method("isLinkLocalUnicast", TEST, ONE, |call| Ok(is_link_local(address(call, 0)?).into())),
    method("isLinkLocalMulticast", TEST, ONE, |call| match address(call, 0)? {
        IpAddr::V4(address) => Ok(address.octets().starts_with(&[224, 0, 0]).into()),
        IpAddr::V6(address) => Ok((address.segments()[0] & 0xff0f == 0xff02).into()),
    }),
    method("isGlobalUnicast", TEST, ONE, |call| {
        let address = address(call, 0)?;
        let is_for_many = address.is_multicast() || address == IpAddr::from([255; 4]);
        Ok((!is_for_many && !address.is_unspecified() && !address.is_loopback() && !is_link_local(address)).into())
    }),
    function("cidr", "string -> CIDR", CostModel::Read(1), |call| range(call, 0).map(Val::Cidr)),
    function("isCIDR", "string -> bool", CostModel::Read(1), |call| Ok(range(call, 0).is_ok().into())),
    method("ip", "CIDR -> IP", ONE, |call| Ok(Val::Ip(range(call, 0)?.addr()))),
    method("masked", "CIDR -> CIDR", ONE, |call| Ok(Val::Cidr(range(call, 0)?.trunc()))),
    method("prefixLength", "CIDR -> int", ONE, |call| Ok(Val::Int(range(call, 0)?.prefix_len().into()))),
    method("containsIP", "CIDR, IP -> bool", CostModel::Fixed(4), contains_address),
    method("containsIP", "CIDR, string -> bool", CostModel::ReadSecond(4), contains_address),
    method("containsCIDR", "CIDR, CIDR -> bool", CostModel::Fixed(7), contains_range),
    method("containsCIDR", "CIDR, string -> bool", CostModel::ReadSecond(7), contains_range),
];

fn contains_address<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    Ok(range(call, 0)?.contains(&address(call, 1)?).into())
}

fn contains_range<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    Ok(range(call, 0)?.contains(&range(call, 1)?).into())
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

/// An argument that is an address, or spells one.
fn address(call: &Call, index: usize) -> Result<IpAddr> {
    match &call.arguments[index] {
        Val::Ip(address) => Ok(*address),
        Val::String(text) => parse_address(text)
            .ok_or_else(|| format!("IP Address {:?} parse error during conversion from string", &**text).into()),
        _ => Err(Error::NoOverload),
    }
}

/// An argument that is a range, or spells one.
fn range(call: &Call, index: usize) -> Result<IpNet> {
    if let Val::Cidr(range) = call.arguments[index] {
        return Ok(range);
    }
    let text = call.text(index)?;
    let range = text.split_once('/').and_then(|(address, written)| {
        let length = written.parse().ok().filter(|length: &u8| length.to_string() == written)?;
        IpNet::new(parse_address(address)?, length).ok()
    });
    range.ok_or_else(|| format!("network address parse error during conversion from string: {text:?}").into())
}

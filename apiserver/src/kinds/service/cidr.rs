//! ServiceCIDR: a range that Services get their addresses from.

use ipnet::{IpNet, Ipv4Net};
use kicksled_model::api::ServiceCIDR;

use crate::cursor::Cursor;
use crate::kinds::network::{cidr, one_of_each_family};
use crate::kinds::table::joined;
use crate::kinds::{Column, Strategy};

pub(in crate::kinds) static STRATEGY: Strategy = Strategy {
    creates_with_status: true,
    validate,
    warning,
    columns: &[
        Column::NAME,
        Column::new("CIDRs", |range, _| joined(range.at("spec").at("cidrs").strs()).into()),
        Column::AGE,
    ],
    ..Strategy::NONE
};

/// A container's loopback is its own, apart from the ranges that the cluster was started with.
fn warning(object: Cursor) -> Option<&'static str> {
    let is_loopback = |range: &str| range.parse().is_ok_and(|range: Ipv4Net| range.addr().is_loopback());
    let is_further = object.at("metadata").at("name").str() != ServiceCIDR::DEFAULT;
    (is_further && object.at("spec").at("cidrs").strs().any(is_loopback))
        .then_some("containers cannot reach a Service in a further loopback range; give them one such as 10.97.0.0/16")
}

/// The only change that is allowed is to add a range of the other family.
fn validate(object: Cursor, old: Option<Cursor>) {
    let ranges = object.at("spec").at("cidrs");
    let Some(old) = old.map(|old| old.at("spec").at("cidrs")) else { return well_formed(ranges) };
    let is_extended = (old.len(), ranges.len()) == (1, 2);
    if is_extended || ranges.len() == old.len() {
        ranges.items().zip(old.items()).for_each(|(range, old)| _ = range.immutable(old));
    } else {
        ranges.immutable(old);
    }
    if is_extended {
        well_formed(ranges);
    }
}

fn well_formed(ranges: Cursor) {
    if ranges.required().len() > 2 {
        ranges.invalid("may only hold up to 2 values");
    } else if ranges.passes(|ranges| _ = ranges.each_is(canonical_cidr)) {
        ranges.must(one_of_each_family(ranges.strs()), "may hold at most one range of each IP family");
    }
}

fn canonical_cidr(text: &str) -> Result<(), &'static str> {
    cidr(text)?;
    let is_canonical = text
        .parse()
        .is_ok_and(|range: IpNet| range.trunc().to_string() == text && range.addr().to_canonical() == range.addr());
    is_canonical.then_some(()).ok_or("must be in canonical form, and have no bits set beyond the prefix length")
}

//! Picks an address for a Pod or a load balancer, with no allocator: an address is free if no object has it.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use jiff::{SignedDuration, Timestamp};
use kicksled_model::index;
use kicksled_store::{Guard, Prefix};

use super::events::Event;
use crate::{Entry, Plan, Snapshot};

/// A free address, and the guard that keeps it so until it is written. The search starts at a place that follows from
/// the object's uid, so plans made from one snapshot seldom pick the same one.
pub(crate) fn pick(cluster: &Snapshot, range: Ipv4Net, entry: &Entry) -> Option<(Ipv4Addr, Guard)> {
    pick_except(cluster, range, entry, |_| false)
}

/// The same, where some addresses are reserved although no object has them.
pub(crate) fn pick_except(
    cluster: &Snapshot,
    range: Ipv4Net,
    entry: &Entry,
    is_reserved: impl Fn(Ipv4Addr) -> bool,
) -> Option<(Ipv4Addr, Guard)> {
    let (first, mask) = (range.network().to_bits(), range.hostmask().to_bits());
    let start = crc32fast::hash(entry.value.uid().as_bytes());
    (0..=mask)
        .map(|step| Ipv4Addr::from_bits(first | (start.wrapping_add(step) & mask)))
        // These are valid, but people take them for a network and a broadcast.
        .filter(|address| !matches!(address.octets(), [.., 0 | 255]))
        .map(|address| {
            (address, Guard::NothingWith(Prefix::collection(entry.key.collection()), index::at_address(address)))
        })
        .find(|(address, guard)| guard.holds(cluster) && !is_reserved(*address))
}

/// Tells an object of some kind that the range is full, and looks again in a while.
pub(crate) fn none_left(
    cluster: &Snapshot,
    range: Ipv4Net,
    (kind, entry): (&str, &Entry),
    source: &str,
    now: Timestamp,
) -> Plan {
    let message = format!("Every address in {range} is taken; this {kind} gets one when another is deleted");
    let event = Event { r#type: "Warning", reason: "NoAddressLeft", message: &message, source };
    let requeue_at = now.checked_add(SignedDuration::from_secs(5)).ok();
    Plan { requeue_at, ..Plan::of(event.once(cluster, kind, entry, now)) }
}

//! Atomic: no snapshot shows a part of a transaction, even after a power cut. Bounded: a guarded sum stays within its limit.

use kicksled_model::Object;
use kicksled_store::{Key, Prefix, Snapshot};

use super::Checked;
use super::Guarantee::{Atomic, Bounded};

/// An order and its receipt have the same name, and are only ever written together.
pub(crate) const ORDERS: &str = "configmaps";
pub(crate) const RECEIPTS: &str = "secrets";

/// The name of the sum of the orders' sizes, and its limit.
pub(crate) const SUM: &str = "order sizes";
pub(crate) const QUOTA: u64 = 20;

pub(crate) fn size(order: &Key) -> u64 {
    order.name().parse().map_or(0, |number: u64| number % 5 + 1)
}

pub(crate) fn check(snapshot: &Snapshot<Object>) -> Checked {
    let keys = |collection| snapshot.under(&Prefix::collection(collection)).map(|entry| &entry.key);
    let [orders, receipts] = [ORDERS, RECEIPTS].map(|collection| Vec::from_iter(keys(collection).map(Key::name)));
    Atomic.expects(format_args!("each order has a receipt, and each receipt an order"), orders, receipts)?;
    let used: u64 = keys(ORDERS).map(size).sum();
    Bounded.expects(format_args!("the sum that the store keeps"), used.into(), snapshot.sum(SUM))?;
    Bounded.requires(used <= QUOTA, format_args!("the orders use {used} of a quota of {QUOTA}"))
}

//! Lease: a lock that expires. Leader election rests on one rule, that an update must name the version it replaces.

use super::{Column, Strategy};
use crate::cursor::Cursor;

pub(super) static STRATEGY: Strategy = Strategy {
    creates_on_update: true,
    unconditional_update: false,
    bare_finalizers: true,
    // Elections that the server coordinates are off by default in 1.34.
    prepare: |mut lease, _| _ = lease.at("spec").remove("strategy").remove("preferredHolder"),
    validate,
    columns: &[
        Column::NAME,
        Column::new("Holder", |lease, _| lease.at("spec").at("holderIdentity").str().into()),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn validate(lease: Cursor, _: Option<Cursor>) {
    lease.at("spec").at("leaseDurationSeconds").at_least(1);
    lease.at("spec").at("leaseTransitions").at_least(0);
}

//! Systems with bugs put in on purpose, so that every checker is known to catch something.
//!
//! Five are the [lessons'](kicksled_lessons::faulty). The [sixth](owners_from_history) is a garbage collector that
//! depends on the history, and the [others](mistakes) each break one guarantee.

mod mistakes;
mod owners_from_history;

use kicksled_lessons::faulty::{self as lessons, Spoilt, spoil_endpoints};

use self::mistakes::*;
use crate::Guarantee::*;
use crate::{Guarantee, System};

/// A known bug, and the guarantee whose checker must find it.
pub struct Fault {
    pub name: &'static str,
    pub caught_by: Guarantee,
    /// The real system, with the bug put in.
    pub system: System,
}

const REAL: System = System::REAL;

pub const FAULTS: [Fault; 20] = [
    fault("port-change", Convergent, System::with(lessons::PORT_CHANGE)),
    fault("port-rename", Convergent, System::with(lessons::PORT_RENAME)),
    fault("recreate", Convergent, System::with(lessons::RECREATE)),
    fault("replay", Ordered, System::with(lessons::REPLAY)),
    fault("address-move", Convergent, System::with(lessons::ADDRESS_MOVE)),
    fault("owners-from-history", Convergent, System { controller: owners_from_history::controller, ..REAL }),
    fault("head-from-records", Ordered, System { recover: head_from_records, ..REAL }),
    fault("no-sync", Durable, System { disk: |real| Box::new(NoSync(real)), ..REAL }),
    fault("pages-from-the-newest", Consistent, System { page: page_from_the_newest, ..REAL }),
    fault("unchecked-claims", Unique, System { transaction: |it| each_write(it, drop_unique_keys), ..REAL }),
    fault("heartbeat", Quiet, System { controller: |real| spoil_endpoints(real, heartbeat), ..REAL }),
    fault("skipped-deletes", Complete, System { next_event: skip_deletes, ..REAL }),
    fault("unguarded", Consistent, System { transaction: |it| each_write(it, drop_service_guards), ..REAL }),
    fault("lost-predecessors", Durable, System { recover: lose_predecessors, ..REAL }),
    fault("rewrites", Quiet, System { controller: |real| spoil_endpoints(real, rewrite), ..REAL }),
    fault("split-transactions", Atomic, System { transaction: split, ..REAL }),
    fault("torn-transaction", Atomic, System { recover: tear_transaction, ..REAL }),
    fault("unbounded-sums", Bounded, System { transaction: |it| each_write(it, drop_limits), ..REAL }),
    fault("stale-quota", Bounded, System { transaction: |it| each_write(it, drop_rebase), ..REAL }),
    fault("released-range", Convergent, System { controller: release_ranges, ..REAL }),
];

const fn fault(name: &'static str, caught_by: Guarantee, system: System) -> Fault {
    Fault { name, caught_by, system }
}

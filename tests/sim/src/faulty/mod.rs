//! Parts with bugs put in on purpose, so that every checker is known to catch something.
//!
//! Five are the [lessons'](kicksled_lessons::faulty). The [sixth](owners_from_history) is a garbage collector that
//! depends on the history, and the [others](mistakes) each break one guarantee.

mod mistakes;
mod owners_from_history;

use kicksled_lessons::faulty::{self as lessons, Components, Spoilt, spoil_endpoints};

use crate::{Guarantee, Parts};

/// A known bug, and the guarantee whose checker must find it.
pub struct Fault {
    pub name: &'static str,
    pub caught_by: Guarantee,
    /// The real parts, but for one.
    pub parts: Parts,
}

pub const FAULTS: [Fault; 18] = [
    of_lesson("port-change", Guarantee::Convergent, lessons::PORT_CHANGE),
    of_lesson("port-rename", Guarantee::Convergent, lessons::PORT_RENAME),
    of_lesson("recreate", Guarantee::Convergent, lessons::RECREATE),
    of_lesson("replay", Guarantee::Ordered, lessons::REPLAY),
    of_lesson("address-move", Guarantee::Convergent, lessons::ADDRESS_MOVE),
    owners_from_history::FAULT,
    mistakes::HEAD_FROM_RECORDS,
    mistakes::NO_SYNC,
    mistakes::PAGES_FROM_THE_NEWEST,
    mistakes::UNCHECKED_UNIQUE_KEYS,
    mistakes::HEARTBEAT,
    mistakes::SKIPPED_DELETES,
    mistakes::UNGUARDED,
    mistakes::LOST_PREDECESSORS,
    mistakes::REWRITES,
    mistakes::SPLIT_TRANSACTIONS,
    mistakes::TORN_TRANSACTION,
    mistakes::UNBOUNDED_SUMS,
];

const fn of_lesson(name: &'static str, caught_by: Guarantee, components: Components) -> Fault {
    Fault { name, caught_by, parts: Parts::with(components) }
}

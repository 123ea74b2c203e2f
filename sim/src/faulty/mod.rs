//! Parts with bugs put in on purpose. No cluster is ever built from them.
//!
//! Five are bugs that Kubernetes has really had, a module each, and the lessons show them as a [`Shadow`]. The
//! [sixth](owners_from_history) is a garbage collector that depends on the history. The [others](sabotage)
//! are there so that every checker is known to catch something.

mod address_move;
mod owners_from_history;
mod port_change;
mod port_rename;
mod recreate;
mod replay;
mod sabotage;
mod shadow;

use std::sync::Arc;

use jiff::Timestamp;
use kicksled_controllers::{Controller, Plan};
use kicksled_model::Object;
use kicksled_store::{Entry, Key, Snapshot};

pub use self::address_move::FAULT as ADDRESS_MOVE;
pub use self::port_change::FAULT as PORT_CHANGE;
pub use self::port_rename::FAULT as PORT_RENAME;
pub use self::recreate::FAULT as RECREATE;
pub use self::replay::FAULT as REPLAY;
pub use self::shadow::Shadow;
use crate::{Guarantee, Parts};

/// A known bug, and the guarantee whose checker must find it.
pub struct Fault {
    pub name: &'static str,
    pub caught_by: Guarantee,
    /// The real parts, but for one.
    pub parts: Parts,
}

pub const FAULTS: [Fault; 15] = [
    PORT_CHANGE,
    PORT_RENAME,
    RECREATE,
    REPLAY,
    ADDRESS_MOVE,
    owners_from_history::FAULT,
    sabotage::HEAD_FROM_RECORDS,
    sabotage::NO_SYNC,
    sabotage::PAGES_FROM_THE_NEWEST,
    sabotage::UNCHECKED_CLAIMS,
    sabotage::HEARTBEAT,
    sabotage::SKIPPED_DELETES,
    sabotage::UNGUARDED,
    sabotage::LOST_PREDECESSORS,
    sabotage::REWRITES,
];

/// A real controller, whose plans pass through `spoil`.
struct Spoilt<F> {
    real: Arc<dyn Controller>,
    spoil: F,
}

fn spoil_endpoints(
    real: Arc<dyn Controller>,
    spoil: impl Fn(&Snapshot<Object>, &Key, Plan) -> Plan + Send + Sync + 'static,
) -> Arc<dyn Controller> {
    if real.name() == "endpoints" { Arc::new(Spoilt { real, spoil }) } else { real }
}

impl<F: Fn(&Snapshot<Object>, &Key, Plan) -> Plan + Send + Sync> Controller for Spoilt<F> {
    fn name(&self) -> &'static str {
        self.real.name()
    }

    fn concerns(&self, cluster: &Snapshot<Object>, entry: &Entry<Object>) -> Vec<Key> {
        self.real.concerns(cluster, entry)
    }

    fn plan(&self, cluster: &Snapshot<Object>, key: &Key, now: Timestamp) -> Plan {
        (self.spoil)(cluster, key, self.real.plan(cluster, key, now))
    }
}

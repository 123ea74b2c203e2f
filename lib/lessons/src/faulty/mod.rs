//! Components with bugs that Kubernetes has really had, a module each. No cluster is ever built from them: a lesson runs
//! one as a [`Shadow`] of a live cluster, and the simulation shows that its checkers catch each.

mod address_move;
mod port_change;
mod port_rename;
mod proxy;
mod recreate;
mod replay;
mod shadow;

use std::sync::Arc;

use jiff::Timestamp;
use kicksled_apiserver::registry::Event;
use kicksled_controllers::{Controller, Plan, Watches};
use kicksled_model::Object;
use kicksled_proxy::NodeAddress;
use kicksled_store::{Key, Revision, Snapshot};

pub use self::address_move::ADDRESS_MOVE;
pub use self::port_change::PORT_CHANGE;
pub use self::port_rename::PORT_RENAME;
use self::proxy::RealProxy;
pub use self::proxy::{Proxy, Socket, Sockets};
pub use self::recreate::RECREATE;
pub use self::replay::REPLAY;
pub(crate) use self::shadow::Shadow;

/// The components that a lesson can replace with a faulty one.
#[derive(Clone, Copy)]
pub struct Components {
    /// Wraps each controller.
    pub controller: fn(Arc<dyn Controller>) -> Arc<dyn Controller>,
    pub proxy: fn(Vec<NodeAddress>) -> Box<dyn Proxy>,
    /// The revision that a watcher reads in an event.
    pub revision_of: fn(&Event) -> Revision,
}

impl Components {
    pub const REAL: Self =
        Self { controller: |real| real, proxy: |nodes| Box::new(RealProxy::new(nodes)), revision_of: Event::revision };
}

/// A real controller, whose plans pass through `spoil`.
pub struct Spoilt<F> {
    pub real: Arc<dyn Controller>,
    pub spoil: F,
}

/// Spoils the plans of the Endpoints controller, and leaves any other as it is.
pub fn spoil_endpoints(
    real: Arc<dyn Controller>,
    spoil: impl Fn(&Snapshot<Object>, &Key, Plan) -> Plan + Send + Sync + 'static,
) -> Arc<dyn Controller> {
    if real.name() == "endpoints" { Arc::new(Spoilt { real, spoil }) } else { real }
}

impl<F: Fn(&Snapshot<Object>, &Key, Plan) -> Plan + Send + Sync> Controller for Spoilt<F> {
    fn name(&self) -> &'static str {
        self.real.name()
    }

    fn watches(&self) -> Watches {
        self.real.watches()
    }

    fn plan(&self, cluster: &Snapshot<Object>, key: &Key, now: Timestamp) -> Plan {
        (self.spoil)(cluster, key, self.real.plan(cluster, key, now))
    }
}

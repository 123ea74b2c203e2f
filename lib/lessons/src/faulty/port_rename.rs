//! A proxy that keeps health checks by port name. A rename is then one addition and one removal of the same check,
//! and the removal comes last.

use std::collections::BTreeMap;

use kicksled_model::Object;
use kicksled_model::api::{Lookup, Service};
use kicksled_store::{Key, Snapshot};

use super::Components;
use super::proxy::{Proxy, RealProxy, Socket, Sockets};

pub const PORT_RENAME: Components = Components {
    proxy: |nodes| {
        Box::new(ByPortName { real: RealProxy::new(nodes), named: BTreeMap::new(), checks: BTreeMap::new() })
    },
    ..Components::REAL
};

struct ByPortName {
    real: RealProxy,
    /// The health check port that each named port of each Service asks for.
    named: BTreeMap<(Key, String), i32>,
    /// The health checks that are served.
    checks: BTreeMap<Key, i32>,
}

impl Proxy for ByPortName {
    fn follow(&mut self, cluster: &Snapshot<Object>) {
        self.real.follow(cluster);
        let mut named = BTreeMap::new();
        for service in cluster.list::<Service>(None) {
            for port in &service.spec.ports {
                named.insert((service.entry.key.clone(), port.name.clone()), service.spec.health_check_node_port);
            }
        }
        for ((service, _), check) in named.iter().filter(|(port, check)| self.named.get(port) != Some(check)) {
            self.checks.insert(service.clone(), *check);
        }
        // The bug: a name that has gone takes the Service's check with it, though the new name has just asked for it.
        for (service, _) in self.named.keys().filter(|port| !named.contains_key(port)) {
            self.checks.remove(service);
        }
        self.named = named;
    }

    fn sockets(&self) -> Sockets {
        let mut sockets = self.real.sockets();
        sockets.retain(|listener, socket| {
            matches!(socket, Socket::Forwards(_))
                || self.checks.values().any(|&port| port == i32::from(listener.address.port()))
        });
        sockets
    }
}

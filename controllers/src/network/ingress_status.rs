//! Tells each Ingress where it is served: at the gateway, which reads the rules for itself.

use std::net::SocketAddrV4;

use jiff::Timestamp;
use kicksled_model::api::{Ingress, IngressLoadBalancerIngress, IngressPortStatus};
use kicksled_store::Key;

use crate::framework::writes::edit_status;
use crate::{Controller, Plan, Snapshot, Watches};

pub(crate) struct IngressStatus {
    pub gateway: SocketAddrV4,
}

impl Controller for IngressStatus {
    fn name(&self) -> &'static str {
        "ingress"
    }

    fn watches(&self) -> Watches {
        Watches::of(Ingress::COLLECTION)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key) else { return Plan::nothing() };
        Plan::of(edit_status(entry, |ingress: &mut Ingress| {
            let found = &mut ingress.status.load_balancer.ingress;
            // A restart may move the gateway, so its own status is recognized by all but the port. Any other was written
            // by somebody else, perhaps an ingress controller under test, and the two would overwrite each other for ever.
            let old_port = found.first().and_then(|it| it.ports.first()).map(|it| it.port);
            if found.is_empty() || old_port.is_some_and(|port| *found == self.status_at(port)) {
                *found = self.status_at(self.gateway.port().into());
            }
        }))
    }
}

impl IngressStatus {
    fn status_at(&self, port: i32) -> Vec<IngressLoadBalancerIngress> {
        let ports = vec![IngressPortStatus { port, protocol: "TCP".into(), error: None }];
        vec![IngressLoadBalancerIngress { ip: self.gateway.ip().to_string(), ports, hostname: String::new() }]
    }
}

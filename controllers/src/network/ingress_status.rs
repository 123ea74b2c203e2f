//! Tells each Ingress where it is served: at the gateway, which reads the rules for itself.

use std::net::SocketAddrV4;

use jiff::Timestamp;
use kicksled_model::views::{Ingress, View};
use kicksled_store::Key;
use serde_json::{Value, json};

use crate::machinery::writes::update_status;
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
        Plan::of(update_status(entry, |status| {
            if self.may_replace(&status["loadBalancer"]["ingress"]) {
                status["loadBalancer"]["ingress"] = self.entrances(self.gateway.port().into());
            }
        }))
    }
}

impl IngressStatus {
    fn entrances(&self, port: Value) -> Value {
        json!([{"ip": self.gateway.ip(), "ports": [{"port": port, "protocol": "TCP"}]}])
    }

    /// A restart may move the gateway, so its own status is known by all but the port. Any other was written by
    /// somebody else, perhaps an ingress controller under test, and the two would overwrite each other for ever.
    fn may_replace(&self, found: &Value) -> bool {
        found[0].is_null() || *found == self.entrances(found[0]["ports"][0]["port"].clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_empty_status_or_one_of_the_gateway_is_replaced() {
        let controller = IngressStatus { gateway: "127.0.0.1:7080".parse().unwrap() };
        for own in [Value::Null, json!([]), controller.entrances(7080.into()), controller.entrances(9000.into())] {
            assert!(controller.may_replace(&own), "{own}");
        }
        for foreign in [json!([{"ip": "127.0.0.1"}]), json!([{"hostname": "a.test"}]), json!([{}])] {
            assert!(!controller.may_replace(&foreign), "{foreign}");
        }
    }
}

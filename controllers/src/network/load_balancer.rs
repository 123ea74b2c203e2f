//! Gives each LoadBalancer Service an address of its own. The proxy listens there, as a cloud's balancer would.

use ipnet::Ipv4Net;
use jiff::Timestamp;
use kicksled_model::views::{Service, View};
use kicksled_store::Key;
use serde_json::json;

use crate::machinery::addresses;
use crate::machinery::writes::update_status;
use crate::{Controller, Plan, Snapshot, Watches};

pub(crate) struct LoadBalancers {
    pub range: Ipv4Net,
}

impl Controller for LoadBalancers {
    fn name(&self) -> &'static str {
        "loadbalancer"
    }

    fn watches(&self) -> Watches {
        Watches::of(Service::COLLECTION)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key).filter(|entry| is_waiting(&entry.value.view())) else {
            return Plan::nothing();
        };
        let Some((address, is_free)) = addresses::pick(cluster, self.range, entry) else {
            return addresses::none_left(cluster, self.range, ("Service", entry), self.name(), now);
        };
        let ingress = json!([{"ip": address, "ipMode": "VIP"}]);
        Plan::of(update_status(entry, |status| status["loadBalancer"]["ingress"] = ingress)).provided(&is_free)
    }
}

/// A Service that names a class belongs to some other controller.
fn is_waiting(service: &Service) -> bool {
    service.spec.r#type == "LoadBalancer" && service.spec.load_balancer_class.is_none() && !service.has_load_balancer()
}

//! Gives each LoadBalancer Service an address of its own. The proxy listens there, as a cloud's balancer would.

use ipnet::Ipv4Net;
use jiff::Timestamp;
use kicksled_model::api::{LoadBalancerIngress, Resource, Service};
use kicksled_store::Key;

use crate::framework::addresses;
use crate::framework::writes::edit_status;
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
        let Some(entry) = cluster.get(key).filter(|entry| is_waiting(&Service::read(&entry.value))) else {
            return Plan::nothing();
        };
        let Some((address, is_free)) = addresses::pick(cluster, self.range, entry) else {
            return addresses::none_left(cluster, self.range, ("Service", entry), self.name(), now);
        };
        let ingress = LoadBalancerIngress { ip: address.to_string(), ip_mode: "VIP".into(), ..Default::default() };
        Plan::of(edit_status(entry, |it: &mut Service| it.status.load_balancer.ingress = vec![ingress]))
            .provided(&is_free)
    }
}

/// A Service that names a class belongs to some other controller.
fn is_waiting(service: &Service) -> bool {
    service.spec.r#type == "LoadBalancer" && service.spec.load_balancer_class.is_none() && !service.has_load_balancer()
}

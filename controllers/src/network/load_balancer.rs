//! Gives each LoadBalancer Service an address of its own, which is its `loadBalancerIP` if it has one. The proxy listens
//! there, as a cloud's balancer would.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use jiff::{SignedDuration, Timestamp};
use kicksled_model::api::{LoadBalancerIngress, Lookup, Service, ServiceSpec};
use kicksled_model::field_error::abridged;
use kicksled_model::index;
use kicksled_store::{Guard, Key, Prefix};

use crate::framework::addresses;
use crate::framework::events::Event;
use crate::framework::writes::edit_status;
use crate::{Controller, Entry, Plan, Snapshot, Watches};

/// How soon an address that was in use is asked for again.
const RETRY_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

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
        // A Service that names a class belongs to some other controller.
        let is_ours = |spec: &ServiceSpec| spec.r#type == "LoadBalancer" && spec.load_balancer_class.is_none();
        let Some(service) = cluster.read::<Service>(key).filter(|service| is_ours(&service.spec)) else {
            return Plan::nothing();
        };
        let (entry, asked) = (service.entry, &*service.spec.load_balancer_ip);
        if !asked.is_empty() && self.may_move(&service) {
            return self.give_as_asked(cluster, entry, asked, now);
        } else if service.has_load_balancer() {
            return Plan::nothing();
        }
        match addresses::pick(cluster, self.range, entry) {
            Some((address, is_free)) => give(entry, address).provided(&is_free),
            None => addresses::none_left(cluster, self.range, ("Service", entry), self.name(), now),
        }
    }
}

impl LoadBalancers {
    /// Whether it lacks the address that it asks for, and has none that somebody else has written.
    fn may_move(&self, service: &Service) -> bool {
        let is_another_of_ours = |ip: &str| ip != service.spec.load_balancer_ip && self.in_range(ip).is_some();
        service.status.load_balancer.ingress.iter().all(|ingress| is_another_of_ours(&ingress.ip))
    }

    /// If that cannot be done, an Event says why, and the Service keeps any address that it has.
    fn give_as_asked(&self, cluster: &Snapshot, entry: &Entry, asked: &str, now: Timestamp) -> Plan {
        let refuse = |why: &str| {
            let (asked, range) = (abridged(asked), self.range);
            let message = format!("The loadBalancerIP {asked:?} {why}; remove it, or use a free address in {range}");
            let event =
                Event { r#type: "Warning", reason: "SyncLoadBalancerFailed", message: &message, source: self.name() };
            Plan::of(event.once(cluster, "Service", entry, now))
        };
        let Some(address) = self.in_range(asked) else { return refuse("is not an address of this cluster") };
        let is_free = Guard::NothingWith(Prefix::collection(Service::COLLECTION), index::at_address(address));
        if is_free.holds(cluster) {
            return give(entry, address).provided(&is_free);
        }
        Plan { requeue_at: now.checked_add(RETRY_INTERVAL).ok(), ..refuse("is in use by another Service") }
    }

    fn in_range(&self, text: &str) -> Option<Ipv4Addr> {
        text.parse().ok().filter(|address: &Ipv4Addr| self.range.contains(address))
    }
}

fn give(entry: &Entry, address: Ipv4Addr) -> Plan {
    let ingress = LoadBalancerIngress { ip: address.to_string(), ip_mode: "VIP".into(), ..Default::default() };
    Plan::of(edit_status(entry, |it: &mut Service| it.status.load_balancer.ingress = vec![ingress]))
}

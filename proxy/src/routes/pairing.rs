//! Which port of a slice a Service's port leads to: the one that has its name.
//!
//! For a moment after a rename there is none, since the controller has yet to follow, and clients would be turned away.
//! So in a slice made from Pods, a port whose name the Service has dropped is used instead, where only one can be meant.
//! In a slice that a user wrote, the wrong name is a mistake, and as upstream it leads nowhere.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_model::api::{Endpoint, EndpointSlice, IntOrString, Service, ServicePort};

/// One slice, with its ports laid out so that each of a Service's is found without a search.
#[derive(Default)]
pub(super) struct Pairing<'a> {
    pub endpoints: &'a [Endpoint],
    /// Whether `kicksled swap` made it.
    pub is_swap: bool,
    /// By protocol and name.
    named: BTreeMap<(&'a str, &'a str), i32>,
    /// Those that may be used instead: by protocol and number, and again by protocol alone.
    dropped: BTreeMap<(&'a str, Option<i32>), Vec<i32>>,
}

impl<'a> Pairing<'a> {
    pub(super) fn of_each(slices: &'a [EndpointSlice], service: &Service) -> Vec<Self> {
        let names: BTreeSet<&str> = service.spec.ports.iter().map(|port| &*port.name).collect();
        let pair = |slice: &'a EndpointSlice| {
            let mut pairing = Self { endpoints: &slice.endpoints, is_swap: slice.is_swap(), ..Self::default() };
            let may_lag = service.selects_pods() && slice.is_made_from_pods();
            for port in &slice.ports {
                pairing.named.entry((&port.protocol, &port.name)).or_insert(port.port);
                if may_lag && !names.contains(&*port.name) {
                    for number in [Some(port.port), None] {
                        pairing.dropped.entry((&port.protocol, number)).or_default().push(port.port);
                    }
                }
            }
            pairing
        };
        slices.iter().map(pair).collect()
    }

    pub(super) fn number_for(&self, port: &ServicePort) -> Option<i32> {
        self.named.get(&(&*port.protocol, &*port.name)).copied().or_else(|| {
            let target = if let IntOrString::Int(number) = port.target_port { Some(number) } else { None };
            match self.dropped.get(&(&*port.protocol, target))?[..] {
                [only] => Some(only),
                _ => None,
            }
        })
    }
}

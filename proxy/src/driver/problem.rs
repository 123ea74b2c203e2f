//! Where a Service does not get what it asks for, in words for its owner.
//!
//! The proxy writes nothing, so it hands these to a [`Reporter`]. Like routes, a Service's problems are computed
//! afresh from how things stand, and the same failure always reads the same.

use std::collections::BTreeSet;

use kicksled_store::Key;

use super::listeners::{Listeners, Skipped};
use crate::routes::MAX_LISTENERS;
use crate::socket::CannotListen;
use crate::{Closed, Listener, Listening, Protocol, Role, RouteTable, Target};

/// What a Warning Event about a Service is to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// An Event's reason: `ListenFailed`, `ListenConflict`, `EndpointForbidden` or `EndpointLoops`.
    pub reason: &'static str,
    /// What failed, why, and the workaround.
    pub message: String,
    /// The listener that the Service goes without, if that is the problem.
    pub listener: Option<Listener>,
}

/// Turns the proxy's problems into Events, since the proxy itself never writes.
pub trait Reporter: Send + Sync {
    /// Called whenever a Service's problems change, before the proxy says that it is idle. The list is empty when
    /// they are over, or the Service is gone.
    fn report(&self, service: &Key, problems: Vec<Problem>);
}

/// The state of a Service's listeners, and its problems.
pub(super) fn inspect(service: &Key, table: &RouteTable, listeners: &Listeners) -> (Listening, Vec<Problem>) {
    let (mut listening, mut problems) = (Listening::default(), Vec::new());
    let (mut forbidden, mut looping) = (BTreeSet::new(), BTreeSet::new());
    for (&listener, route) in table.wanted_by(service) {
        let winner = table.route(&listener).map(|route| &route.service).filter(|winner| *winner != service);
        let conflict = winner.map(|winner| {
            let why = format!("Service {}/{} has it; use another address or port", winner.scope(), winner.name());
            ("ListenConflict", Closed { why, needs_privilege: false })
        });
        let failure = listeners.failure(&listener);
        let closed = conflict.or(failure.map(|cause| {
            ("ListenFailed", Closed { why: cause.to_string(), needs_privilege: cause.needs_privilege() })
        }));
        listening.routes.insert(listener, route.clone());
        listening.closed.extend(closed.clone().map(|(_, closed)| (listener, closed)));
        match (route.role, listener.protocol, &route.target) {
            (Role::Localhost, ..) => continue,
            (Role::ClusterIp, Protocol::Tcp, Target::Forward(forwarding)) if failure.is_some() => {
                listening.unopened.insert(listener.address.port(), listeners.usable(forwarding, Protocol::Tcp));
            }
            _ => {}
        }
        if let Some((reason, Closed { why, .. })) = closed {
            let mut message = format!("cannot listen on {listener}: {why}");
            if failure.is_some_and(CannotListen::needs_privilege)
                && listener.address.is_ipv4()
                && listeners.serve_containers()
            {
                message += ". Containers reach it all the same";
            }
            problems.push(Problem { reason, message, listener: Some(listener) });
        }
        for address in route.all_backends() {
            match listeners.skips(Listener { address, protocol: listener.protocol }) {
                Some(Skipped::Forbidden) => forbidden.insert(address.ip()),
                Some(Skipped::Loops) => looping.insert(address),
                None => continue,
            };
        }
    }

    if listening.routes.len() == MAX_LISTENERS {
        let message = format!(
            "the limit of {MAX_LISTENERS} listeners for one Service is reached, and later ports get none; \
             use fewer ports or addresses"
        );
        problems.push(Problem { reason: "ListenFailed", message, listener: None });
    }

    // One example of each, or a Service with a thousand such endpoints would have a thousand Events.
    problems.extend(forbidden.first().map(|example| Problem {
        reason: "EndpointForbidden",
        listener: None,
        message: format!(
            "endpoints outside loopback, such as {example}, get no traffic: the proxy dials only this machine; \
             use addresses in 127.0.0.0/8, or give --allow-endpoints"
        ),
    }));
    problems.extend(looping.first().map(|example| Problem {
        reason: "EndpointLoops",
        listener: None,
        message: format!(
            "endpoints that are a Service's own address, such as {example}, get no traffic: it could go round for \
             ever; list that Service's backends instead"
        ),
    }));
    (listening, problems)
}

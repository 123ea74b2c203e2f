//! The proxy has the listeners that the Service wants, and each has somewhere to send its clients.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_controllers::PortOf;
use kicksled_proxy::{Closed, Listener, Protocol, Role, Route, Target, endpoints_of, slices_of};
use serde_json::json;

use super::{Diagnosis, Finding, kubectl};
use crate::words::some_of;
use crate::{PROXY, gateway_url};

/// The listeners by which one port is reached in one role, such as its node port on each node.
pub(super) type PortListeners<'a> = Vec<(&'a Listener, &'a Route)>;

impl Diagnosis<'_> {
    pub(super) fn listener(&self) -> Finding {
        if self.service.is_headless() {
            return Finding::ok("a headless Service needs none: its name stands for its Pods' own addresses");
        } else if self.listening.routes != self.wanted {
            return self.behind(PROXY, "its listeners are not yet as the Service and its slices ask".to_owned());
        }
        let each = self
            .each_port()
            .flat_map(|it| self.ways(it).into_iter().map(move |(role, way)| self.examine(it, role, &way)));
        Finding::all(each)
    }

    /// Those that the Service wants for a port.
    pub(super) fn ways(&self, it: PortOf<'_>) -> BTreeMap<Role, PortListeners<'_>> {
        let (port, mut ways) = (it.port(), BTreeMap::<_, Vec<_>>::new());
        for (listener, route) in &self.wanted {
            let number = if route.role == Role::NodePort { port.node_port } else { port.port };
            let is_its =
                i32::from(listener.address.port()) == number && listener.protocol == Protocol::named(&port.protocol);
            if is_its && route.role != Role::Localhost && matches!(route.target, Target::Forward(_)) {
                ways.entry(route.role).or_default().push((listener, route));
            }
        }
        ways
    }

    fn examine(&self, it: PortOf<'_>, role: Role, way: &PortListeners<'_>) -> Finding {
        let (served, unserved): (PortListeners<'_>, PortListeners<'_>) =
            way.iter().partition(|(_, route)| !route.backends().is_empty());
        if served.is_empty() && !endpoints_of(self.cluster, self.key, &self.service, it.port()).is_empty() {
            return self.not_local(role);
        }
        let addresses = |way: &PortListeners<'_>| some_of(way.iter().map(|(listener, _)| listener));
        let closed = way
            .iter()
            .filter_map(|(listener, _)| Some(self.closed(it, role, listener, self.listening.closed.get(listener)?)));
        let open =
            Vec::from_iter(way.iter().copied().filter(|(listener, _)| !self.listening.closed.contains_key(listener)));
        let mut finding = if open.is_empty() {
            Finding::skipped()
        } else {
            Finding::ok(format!("{role} open at {}", addresses(&open)))
        };
        if !served.is_empty() && !unserved.is_empty() {
            let summary = format!(
                "clients are refused at {}, as the Local policy asks of a node with no endpoint",
                addresses(&unserved)
            );
            finding = finding.and(Finding::note("SomeNodesHaveNoEndpoint", summary));
        }
        closed.fold(finding, Finding::and)
    }

    fn not_local(&self, role: Role) -> Finding {
        let nodes = &self.explainer.nodes.list;
        let (field, place) = match role {
            Role::ClusterIp => (
                "internalTrafficPolicy",
                format!(
                    "the node {}, where this machine's clients count as being",
                    some_of(nodes.first().map(|it| &it.name))
                ),
            ),
            _ => ("externalTrafficPolicy", format!("a node that takes its {role} traffic")),
        };
        let slices = slices_of(self.cluster, self.key);
        let ready = slices.iter().flat_map(|slice| &slice.endpoints).filter(|endpoint| endpoint.conditions.is_ready());
        let there = BTreeSet::from_iter(ready.map(|it| it.node_name.as_deref().unwrap_or("no node")));
        Finding::broken("NoLocalEndpoint", format!("its {field} is Local, and no ready endpoint is on {place}"))
            .with_evidence([format!("the ready endpoints are on {}", some_of(there))])
            .fix(
                "run a Pod on that node, or let traffic cross nodes",
                [kubectl::merge(self.key, &json!({"spec": {field: "Cluster"}}))],
            )
    }

    fn closed(&self, it: PortOf<'_>, role: Role, listener: &Listener, closed: &Closed) -> Finding {
        // The proxy's own advice follows the semicolon, and is for any port.
        let why = closed.why.split(';').next().unwrap_or_default();
        let (port, summary) = (it.port(), format!("{role} {listener} is not open: {why}"));
        let has_other_way = role != Role::ClusterIp || port.node_port != 0;
        match (closed.needs_privilege, self.explainer.gateway.filter(|_| listener.protocol == Protocol::Tcp)) {
            (true, Some(gateway)) if role == Role::ClusterIp => {
                let way = match port.port {
                    443 => format!("`curl --proxy http://{gateway} https://{}.{}`", self.key.name(), self.key.scope()),
                    _ => gateway_url(gateway, self.key, &self.service, port.port),
                };
                Finding::note("ThroughGateway", format!("use {way}, since {summary}"))
            }
            (true, _) if has_other_way => Finding::note("ListenFailed", summary),
            _ if listener.protocol == Protocol::Sctp => {
                Finding::broken("ListenFailed", summary).fix("use TCP", [kubectl::set(it.edit("protocol", "TCP"))])
            }
            (true, _) if !listener.address.ip().is_loopback() => Finding::broken("ListenFailed", summary)
                .fix("reach it by a node port", [kubectl::merge(self.key, &json!({"spec": {"type": "NodePort"}}))]),
            _ => {
                let (field, now) =
                    if role == Role::NodePort { ("nodePort", port.node_port) } else { ("port", port.port) };
                let is_free =
                    |number: &i32| self.service.spec.ports.iter().all(|it| ![it.port, it.node_port].contains(number));
                let first_try = if now < 1024 { now + 8000 } else { now % 65535 + 1 };
                let other = (first_try..).find(is_free).unwrap_or(now);
                let advice = match closed.needs_privilege {
                    true => "use a port from 1024 up, or run under `kicksled run --isolate`",
                    false => "free the port, which the proxy tries again every few seconds; or use another",
                };
                Finding::broken("ListenFailed", summary).fix(advice, [kubectl::set(it.edit(field, other))])
            }
        }
    }
}

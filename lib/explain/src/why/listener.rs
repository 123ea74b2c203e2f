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
            return Finding::ok("a headless Service needs none: its name resolves to its Pods' own addresses");
        } else if self.listening.routes != self.wanted {
            return self.behind(PROXY, "its listeners are not yet as the Service and its slices ask".to_owned());
        }
        let each = self.each_port().flat_map(|it| self.ways(it).into_iter().map(move |way| (it, way)));
        Finding::all(each.map(|(it, (role, way))| self.examine(it, role, &way)))
    }

    /// Those that the Service wants for a port.
    pub(super) fn ways(&self, it: PortOf<'_>) -> BTreeMap<Role, PortListeners<'_>> {
        let (port, mut ways) = (it.port(), BTreeMap::<_, Vec<_>>::new());
        for (listener, route) in &self.wanted {
            let number = if route.role == Role::NodePort { port.node_port } else { port.port };
            let has_port = i32::from(listener.address.port()) == number;
            let is_its = has_port && listener.protocol == Protocol::named(&port.protocol);
            if is_its && route.role != Role::Localhost && matches!(route.target, Target::Forward(_)) {
                ways.entry(route.role).or_default().push((listener, route));
            }
        }
        ways
    }

    fn examine(&self, it: PortOf<'_>, role: Role, way: &PortListeners<'_>) -> Finding {
        let unserved = Vec::from_iter(way.iter().filter(|(_, route)| route.backends().is_empty()).map(|(it, _)| it));
        let serves_any = unserved.len() < way.len();
        if !serves_any && !endpoints_of(self.cluster, self.key, &self.service, it.port()).is_empty() {
            return self.not_local(role);
        }
        let (listeners, closed) = (|| way.iter().map(|(listener, _)| *listener), &self.listening.closed);
        let open = some_of(listeners().filter(|listener| !closed.contains_key(listener)));
        let open = (!open.is_empty()).then(|| Finding::ok(format!("{role} open at {open}")));
        let refusing = (serves_any && !unserved.is_empty()).then(|| {
            let at = some_of(unserved);
            let summary = format!("clients are refused at {at}, as the Local policy asks of a node with no endpoint");
            Finding::note("SomeNodesHaveNoEndpoint", summary)
        });
        let closed = listeners().filter_map(|listener| Some(self.closed(it, role, listener, closed.get(listener)?)));
        Finding::all(open.into_iter().chain(refusing).chain(closed))
    }

    /// Containers have listeners of their own, which need no privilege.
    pub(super) fn has_container_clients(&self) -> bool {
        self.pods.iter().any(|candidate| candidate.entry.value.pod().runs_containers)
    }

    fn not_local(&self, role: Role) -> Finding {
        let first = some_of(self.explainer.nodes.list.first().map(|node| &node.name));
        let (field, place) = match role {
            Role::ClusterIp => ("internalTrafficPolicy", format!("the node {first}, which this machine's clients use")),
            _ => ("externalTrafficPolicy", format!("a node that takes its {role} traffic")),
        };
        let slices = slices_of(self.cluster, self.key);
        let ready = slices.iter().flat_map(|slice| &slice.endpoints).filter(|endpoint| endpoint.conditions.is_ready());
        let there = BTreeSet::from_iter(ready.map(|it| it.node_name.as_deref().unwrap_or("no node")));
        let command = kubectl::merge(self.key, &json!({"spec": {field: "Cluster"}}));
        Finding::broken("NoLocalEndpoint", format!("its {field} is Local, and no ready endpoint is on {place}"))
            .because(format!("the ready endpoints are on {}", some_of(there)))
            .fix("run a Pod on that node, or let traffic cross nodes", [command])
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
            (true, _) if self.has_container_clients() => Finding::note(
                "OnlyFromContainers",
                format!("only containers reach it, since on this machine {summary}"),
            ),
            (true, _) if has_other_way => Finding::note("ListenFailed", summary),
            _ if listener.protocol == Protocol::Sctp => {
                Finding::broken("ListenFailed", summary).fix("use TCP", [kubectl::set(it.edit("protocol", "TCP"))])
            }
            (true, _) if !listener.address.ip().is_loopback() => Finding::broken("ListenFailed", summary)
                .fix("reach it by a node port", [kubectl::merge(self.key, &json!({"spec": {"type": "NodePort"}}))]),
            _ => {
                let field = if role == Role::NodePort { "nodePort" } else { "port" };
                let (now, ports) = (i32::from(listener.address.port()), &self.service.spec.ports);
                let is_free = |number: &i32| ports.iter().all(|it| ![it.port, it.node_port].contains(number));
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

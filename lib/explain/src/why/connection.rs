//! The last link, and the only one that decides: on each port, by each way in, a real connection reaches a backend.
//!
//! What to try is read from the snapshot, as [`Connections`]. Then they are made. Over TCP nothing is sent.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::join_all;
use kicksled_controllers::{PodRuntime, PortOf};
use kicksled_proxy::{Listener, Protocol, Role, Target, endpoints_of};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::{Diagnosis, Finding, kubectl};
use crate::words::{count, some_of};
use crate::{Explainer, Snapshot, http};

/// Of one port's backends, so many are tried one by one. The proxy's own connection tries them all.
const MAX_PROBES: usize = 16;

pub(super) struct Connections {
    cluster: Snapshot,
    /// What is known without trying.
    known: Vec<Finding>,
    attempts: Vec<Attempt>,
}

struct Attempt {
    /// `None` to go straight to a backend, as the clients of a headless Service do.
    entry_point: Option<SocketAddr>,
    /// What to ask the gateway for, if that is the entry point.
    tunnel_to: Option<String>,
    protocol: Protocol,
    backends: Arc<[SocketAddr]>,
    /// What to say if all of them refuse.
    if_refused: Finding,
}

impl Diagnosis<'_> {
    pub(super) fn connections(&self) -> Connections {
        let mut all = Connections { cluster: self.cluster.clone(), known: Vec::new(), attempts: Vec::new() };
        for it in self.each_port() {
            if self.service.is_headless() {
                all.attempts.extend(self.direct(it));
            } else {
                self.through_listeners(it, &mut all);
            }
        }
        if self.service.is_headless() && all.attempts.is_empty() {
            let ready = kicksled_proxy::addresses_of(self.cluster, self.key, &self.service).len();
            let summary =
                format!("its name resolves to {}; its clients choose the port", count(ready, "ready endpoint"));
            all.known.push(if ready == 0 { no_backend("its name") } else { Finding::ok(summary) });
        }
        all
    }

    /// For a headless Service.
    fn direct(&self, it: PortOf<'_>) -> Option<Attempt> {
        let backends = endpoints_of(self.cluster, self.key, &self.service, it.port());
        // Such a Service often names a port only because examples do.
        (!backends.is_empty() && self.mistake(it, |_, _| true).is_none()).then(|| self.attempt(it, None, backends))
    }

    fn through_listeners(&self, it: PortOf<'_>, Connections { known, attempts, .. }: &mut Connections) {
        let (port, count_before) = (it.port(), known.len() + attempts.len());
        for (role, way) in self.ways(it) {
            let closed = |listener| self.listening.closed.get(listener);
            let mut held = way.iter().filter_map(|(listener, _)| match &self.listening.routes.get(listener)?.target {
                Target::Forward(forwarding) if !forwarding.backends.is_empty() => Some((*listener, forwarding)),
                _ => None,
            });
            let needs_privilege = way.iter().all(|(listener, _)| closed(listener).is_some_and(|it| it.needs_privilege));
            let gateway = self.explainer.gateway.filter(|_| role == Role::ClusterIp && port.protocol == "TCP");
            let usable = held.find(|(listener, _)| needs_privilege || closed(listener).is_none());
            let Some((listener, forwarding)) = usable else {
                known.push(no_backend(&format!("port {port} by its {role}")));
                continue;
            };
            let by = |entry_point| self.attempt(it, Some(entry_point), forwarding.backends.clone());
            if needs_privilege {
                // It cannot open without privileges, so the gateway is tried in its place, or the backends are.
                let Some(gateway) = gateway else {
                    attempts.extend(
                        self.has_container_clients().then(|| self.attempt(it, None, forwarding.backends.clone())),
                    );
                    continue;
                };
                let host = format!("{}.{}.svc.cluster.local:{}", self.key.name(), self.key.scope(), port.port);
                attempts.push(Attempt { tunnel_to: Some(host), ..by(gateway.into()) });
            } else if forwarding.admits_probes() {
                attempts.push(by(listener.address));
            } else {
                let summary = format!("{listener} was not tried, since its source ranges leave this machine out");
                known.push(Finding::note("SourceRanges", summary));
            }
        }
        if known.len() + attempts.len() == count_before {
            known.push(no_backend(&format!("port {port}")));
        }
    }

    fn attempt(&self, it: PortOf<'_>, entry_point: Option<SocketAddr>, backends: Arc<[SocketAddr]>) -> Attempt {
        let protocol = Protocol::named(&it.port().protocol);
        Attempt { entry_point, tunnel_to: None, protocol, if_refused: self.refused(it, &backends), backends }
    }

    fn refused(&self, it: PortOf<'_>, backends: &[SocketAddr]) -> Finding {
        let (port, dialer, takers) = (it.port(), &self.explainer.dialer, self.taking_traffic());
        let is_a_listener = |&address: &SocketAddr| {
            self.explainer.proxy_status.find(&Listener { address, protocol: Protocol::named(&port.protocol) }).is_some()
        };
        if backends.iter().all(|backend| !dialer.permits(backend.ip())) {
            let summary = format!("the backends of port {port} are outside loopback, so they are not dialled");
            Finding::broken("EndpointForbidden", summary)
                .advise("use addresses in 127.0.0.0/8, or start the cluster with --allow-endpoints and their range")
        } else if takers.is_empty() && backends.first().is_some_and(is_a_listener) {
            let summary = format!("the backends of port {port} are a Service's own address, so they get no traffic");
            Finding::broken("EndpointLoops", summary)
                .advise("list that Service's backends instead, or make this one an ExternalName")
        } else if self.is_swapped(it) {
            let summary = format!("the program that `kicksled swap` runs for port {port} takes no connection");
            Finding::broken("BackendRefuses", summary)
                .advise(format!("have it listen on $PORT, at {}; or end it", some_of(backends)))
        } else if let Some(finding) = self.mistake(it, |_, _| true) {
            // A program need not declare its ports. But it has refused, so the declared one is worth a try.
            finding
        } else {
            let advice = match takers.first().map(|taker| self.explainer.nodes.runtime_of(&taker.pod)) {
                Some(PodRuntime::Process) => "have its program listen on $POD_IP, at the targetPort".to_owned(),
                Some(PodRuntime::Container) => {
                    "have its program listen on 0.0.0.0, not localhost, at the targetPort".to_owned()
                }
                None if backends.iter().all(|backend| dialer.is_stand_in(backend.ip())) => {
                    "its endpoints are simulated Pods that have gone, or lack that port; give it a selector".to_owned()
                }
                _ => format!("have a program listen at {}, or correct the port", some_of(backends)),
            };
            Finding::broken("BackendRefuses", format!("no backend of port {port} takes a connection"))
                .fix(advice, takers.first().map(|taker| kubectl::on("logs", &taker.entry.key, &["--all-containers"])))
        }
    }
}

fn no_backend(what: &str) -> Finding {
    Finding::broken("NoBackend", format!("{what} leads to no backend"))
        .advise("give the Service's EndpointSlices a ready endpoint with that port")
}

impl Connections {
    pub(super) async fn make(self, explainer: &Explainer) -> Finding {
        let findings = join_all(self.attempts.into_iter().map(|attempt| attempt.make(explainer, &self.cluster))).await;
        Finding::all(findings).and(Finding::all(self.known))
    }
}

impl Attempt {
    async fn make(self, explainer: &Explainer, cluster: &Snapshot) -> Finding {
        let Self { entry_point, tunnel_to, protocol, backends, if_refused } = self;
        let (dialer, name) = (&explainer.dialer, |backend| explainer.backend_name(cluster, backend));
        let probe = async |&address: &SocketAddr| (address, dialer.probe(Listener { address, protocol }).await);
        let probes = join_all(backends.iter().take(MAX_PROBES).map(probe)).await;
        let answering = probes.iter().find(|(_, outcome)| outcome.is_ok()).map(|(address, _)| *address);
        let refusals = probes.iter().filter_map(|(to, it)| Some(format!("{to}: {}", it.as_ref().err()?.kind())));
        let refusals = Vec::from_iter(refusals);

        // The connection must stay open until the proxy has passed it on, or has refused it.
        let tunnel_to = tunnel_to.as_deref();
        let client = |mut stream: TcpStream| async move {
            match tunnel_to {
                Some(host) => http::connect(stream, host).await,
                None => stream.read_u8().await.map(drop),
            }
        };
        let success = match (entry_point, protocol) {
            (Some(entry_point), Protocol::Tcp) => dialer.call(entry_point, client).await.ok().map(|(backend, _)| {
                let entry_point = if tunnel_to.is_some() { "the gateway".to_owned() } else { entry_point.to_string() };
                format!("a connection to {entry_point} reached {}", name(backend))
            }),
            (Some(entry_point), _) if answering.is_some_and(|backend| dialer.is_stand_in(backend.ip())) => {
                let reply = dialer.exchange(entry_point, b"hello\n").await;
                reply.is_ok().then(|| format!("a datagram to {entry_point} was answered"))
            }
            (_, Protocol::Tcp) => answering.map(|backend| format!("{} took a connection", name(backend))),
            _ => answering.map(|it| format!("{} did not refuse a datagram, which is all that UDP tells", name(it))),
        };
        match success {
            None => if_refused.with_evidence(refusals),
            Some(success) if refusals.is_empty() => Finding::ok(success),
            Some(success) => Finding::note("SomeBackendsRefuse", format!("{success}, but some backends refuse"))
                .with_evidence(refusals),
        }
    }
}

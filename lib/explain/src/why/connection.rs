//! The last link, and the only one that decides: on each port, by each way in, a real connection reaches a backend.
//!
//! What to try is read from the snapshot, as [`Connections`]. Then they are made. Over TCP nothing is sent.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::join_all;
use kicksled_controllers::PortOf;
use kicksled_proxy::{Listener, Protocol, Role, Target, endpoints_of};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Diagnosis, Finding, kubectl};
use crate::words::{count, some_of};
use crate::{Explainer, Snapshot};

/// Of one port's backends, so many are tried one by one. The proxy's own connection tries them all.
const MAX_PROBES: usize = 16;

pub(super) struct Connections {
    cluster: Snapshot,
    /// What is known without trying.
    known: Finding,
    attempts: Vec<Attempt>,
}

struct Attempt {
    /// `None` for a headless Service, whose clients go straight to a backend.
    entry_point: Option<SocketAddr>,
    /// The `CONNECT` request, if the entry point is the gateway.
    opening: String,
    protocol: Protocol,
    backends: Arc<[SocketAddr]>,
    /// What to say if all of them refuse.
    if_refused: Finding,
}

impl Diagnosis<'_> {
    pub(super) fn connections(&self) -> Connections {
        let (mut known, mut attempts) = (Vec::new(), Vec::new());
        for it in self.each_port() {
            let tries = if self.service.is_headless() { vec![self.straight(it)] } else { self.by_each_way(it) };
            for outcome in tries {
                match outcome {
                    Ok(attempt) => attempts.push(attempt),
                    Err(finding) => known.push(finding),
                }
            }
        }
        if self.service.is_headless() && attempts.is_empty() {
            known.push(match kicksled_proxy::addresses_of(self.cluster, self.key, &self.service).len() {
                0 => no_backend("its name"),
                some => Finding::ok(format!(
                    "its name stands for {}, whose ports are for its clients to choose",
                    count(some, "ready endpoint")
                )),
            });
        }
        Connections { cluster: self.cluster.clone(), known: Finding::all(known), attempts }
    }

    /// For a headless Service. As below, an `Err` is what is known without trying.
    fn straight(&self, it: PortOf<'_>) -> Result<Attempt, Finding> {
        let backends = endpoints_of(self.cluster, self.key, &self.service, it.port());
        // Such a Service often names a port only because examples do.
        if backends.is_empty() || self.mistake(it, |_, _| true).is_some() {
            return Err(Finding::skipped());
        }
        Ok(self.attempt(it, None, backends))
    }

    fn by_each_way(&self, it: PortOf<'_>) -> Vec<Result<Attempt, Finding>> {
        let (mut tries, port) = (Vec::new(), it.port());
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
                tries.push(Err(no_backend(&format!("port {port} by its {role}"))));
                continue;
            };
            let by = |entry_point| self.attempt(it, Some(entry_point), forwarding.backends.clone());
            if needs_privilege {
                // It cannot open without privileges, so the gateway is tried in its place, or nothing is.
                let Some(gateway) = gateway else { continue };
                let host = format!("{}.{}.svc.cluster.local:{}", self.key.name(), self.key.scope(), port.port);
                let opening = format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n");
                tries.push(Ok(Attempt { opening, ..by(gateway.into()) }));
            } else if forwarding.admits_probes() {
                tries.push(Ok(by(listener.address)));
            } else {
                let summary = format!("{listener} was not tried, since its source ranges leave this machine out");
                tries.push(Err(Finding::note("SourceRanges", summary)));
            }
        }
        if tries.is_empty() { vec![Err(no_backend(&format!("port {port}")))] } else { tries }
    }

    fn attempt(&self, it: PortOf<'_>, entry_point: Option<SocketAddr>, backends: Arc<[SocketAddr]>) -> Attempt {
        let protocol = Protocol::named(&it.port().protocol);
        Attempt { entry_point, opening: String::new(), protocol, if_refused: self.refused(it, &backends), backends }
    }

    fn refused(&self, it: PortOf<'_>, backends: &[SocketAddr]) -> Finding {
        let (port, dialer, takers) = (it.port(), &self.explainer.dialer, self.taking_traffic());
        let is_a_listener = |&address: &SocketAddr| {
            self.explainer.proxy_status.find(&Listener { address, protocol: Protocol::named(&port.protocol) }).is_some()
        };
        if backends.iter().all(|backend| !dialer.permits(backend.ip())) {
            Finding::broken(
                "EndpointForbidden",
                format!("the backends of port {port} are outside loopback, so they are not dialled"),
            )
            .fix("use addresses in 127.0.0.0/8, or start the cluster with --allow-endpoints and their range", [])
        } else if takers.is_empty() && backends.first().is_some_and(is_a_listener) {
            Finding::broken(
                "EndpointLoops",
                format!("the backends of port {port} are a Service's own address, so they get no traffic"),
            )
            .fix("list that Service's backends instead, or make this one an ExternalName", [])
        } else if self.is_swapped(it) {
            Finding::broken(
                "BackendRefuses",
                format!("the program that `kicksled swap` runs for port {port} takes no connection"),
            )
            .fix(format!("have it listen on $PORT, at {}; or end it", some_of(backends)), [])
        } else if let Some(finding) = self.mistake(it, |_, _| true) {
            // A program need not declare its ports. But it has refused, so the declared one is worth a try.
            finding
        } else {
            let advice = match takers.first() {
                Some(taker) if taker.pod.is_process() => {
                    "have its program listen on $POD_IP, at the targetPort".to_owned()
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
        .fix("give the Service's EndpointSlices a ready endpoint with that port", [])
}

impl Connections {
    pub(super) async fn make(self, explainer: &Explainer) -> Finding {
        let findings = join_all(self.attempts.into_iter().map(|attempt| attempt.make(explainer, &self.cluster))).await;
        Finding::all(findings).and(self.known)
    }
}

impl Attempt {
    async fn make(self, explainer: &Explainer, cluster: &Snapshot) -> Finding {
        let Self { entry_point, opening, protocol, backends, if_refused } = self;
        let (dialer, name) = (&explainer.dialer, |backend| explainer.backend_name(cluster, backend));
        let probe = async |&address: &SocketAddr| (address, dialer.probe(Listener { address, protocol }).await);
        let probes = join_all(backends.iter().take(MAX_PROBES).map(probe)).await;
        let answering = probes.iter().find(|(_, outcome)| outcome.is_ok()).map(|(address, _)| *address);
        let refusals = probes
            .iter()
            .filter_map(|(address, outcome)| Some(format!("{address}: {}", outcome.as_ref().err()?.kind())));
        let refusals = Vec::from_iter(refusals);

        // The connection must stay open until the proxy has passed it on, or has refused it.
        let opening = &opening;
        let client = |mut stream: TcpStream| async move {
            stream.write_all(opening.as_bytes()).await?;
            stream.read_u8().await
        };
        let success = match (entry_point, protocol) {
            (Some(entry_point), Protocol::Tcp) => dialer.call(entry_point, client).await.ok().map(|(backend, _)| {
                let entry_point = if opening.is_empty() { entry_point.to_string() } else { "the gateway".to_owned() };
                format!("a connection to {entry_point} reached {}", name(backend))
            }),
            (Some(entry_point), _) if answering.is_some_and(|backend| dialer.is_stand_in(backend.ip())) => dialer
                .exchange(entry_point, b"hello\n")
                .await
                .ok()
                .map(|_| format!("a datagram to {entry_point} was answered")),
            (_, Protocol::Tcp) => answering.map(|backend| format!("{} took a connection", name(backend))),
            _ => answering
                .map(|backend| format!("{} did not refuse a datagram, which is all that UDP tells", name(backend))),
        };
        match success {
            None => if_refused.with_evidence(refusals),
            Some(success) if refusals.is_empty() => Finding::ok(success),
            Some(success) => Finding::note("SomeBackendsRefuse", format!("{success}, but some backends refuse"))
                .with_evidence(refusals),
        }
    }
}

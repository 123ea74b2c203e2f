//! One real request to a Service, and who answered it.

use std::io;
use std::net::{SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use kicksled_apiserver::ApiError;
use kicksled_model::api::{Pod, Resource, Service, port_number};
use kicksled_model::index;
use kicksled_proxy::{Listener, Protocol, Role};
use kicksled_store::{Key, Prefix};
use serde::Serialize;

use crate::http::{self, HttpResponse};
use crate::{Explainer, Name, Snapshot};

const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Default, Serialize)]
pub(crate) struct Reply {
    /// Where the request was sent.
    url: String,
    /// The Pod that took it, or else the address. Over UDP only the answer can tell.
    backend: Option<String>,
    /// The first line of an HTTP answer.
    status: Option<String>,
    body: String,
    /// Why there is no answer.
    failure: Option<String>,
    micros: u128,
}

/// Where the gateway leads to one of a Service's TCP ports.
pub fn gateway_url(gateway: SocketAddrV4, key: &Key, service: &Service, port: i32) -> String {
    let tcp_ports = service.spec.ports.iter().filter(|port| port.protocol == "TCP").count();
    let chooser = if tcp_ports == 1 || port == 80 { String::new() } else { format!("{port}.") };
    format!("http://{chooser}{}.{}.localhost:{}", key.name(), key.scope(), gateway.port())
}

impl Explainer {
    /// `GET /` on a port, or a datagram. Without a number, on the Service's first port. It goes to the Service's own
    /// listener or, where there can be none, through the gateway.
    pub(crate) async fn request(&self, key: &Key, number: Option<u16>) -> Result<Reply, ApiError> {
        let (cluster, listening) = (self.api.store.snapshot(), self.proxy_status.of(key));
        let service = cluster.get(key).map(|entry| Service::read(&entry.value));
        let at_cluster_ip = listening.routes.iter().filter(|(_, route)| route.role == Role::ClusterIp);
        let own = Vec::from_iter(at_cluster_ip.map(|(listener, _)| listener));
        let Some((port, protocol)) = choose_port(service.as_ref(), &own, number) else {
            return Err(match service {
                Some(_) => ApiError::bad_request("the Service has no such port"),
                None => self.api.not_found(Service::COLLECTION, key.name()),
            });
        };
        let listener = own.into_iter().find(|it| it.address.port() == port && it.protocol == protocol);

        let has_no_listener = service.as_ref().is_some_and(|service| service.cluster_ip().is_none());
        let closed = listener.and_then(|listener| listening.closed.get(listener));
        let by_gateway =
            protocol == Protocol::Tcp && (has_no_listener || closed.is_some_and(|closed| closed.needs_privilege));
        let (entry_point, url) = match (listener, self.gateway, &service) {
            (_, Some(gateway), Some(service)) if by_gateway => {
                (Ok(gateway.into()), gateway_url(gateway, key, service, port.into()))
            }
            (Some(Listener { address, .. }), ..) => {
                let scheme = if protocol == Protocol::Tcp { "http" } else { "udp" };
                (closed.map_or(Ok(*address), |closed| Err(closed.why.clone())), format!("{scheme}://{address}"))
            }
            (None, ..) => (Err("the proxy has no listener there".to_owned()), format!("port {port}")),
        };
        Ok(match entry_point {
            Ok(entry_point) => self.request_at(Listener { address: entry_point, protocol }, url).await,
            Err(why) => Reply { url, failure: Some(why), ..Reply::default() },
        })
    }

    async fn request_at(&self, entry_point: Listener, url: String) -> Reply {
        let (began, mut reply) = (Instant::now(), Reply { url, ..Reply::default() });
        let outcome = match entry_point.protocol {
            Protocol::Tcp => self.get(entry_point.address, &mut reply).await,
            _ => {
                let answered = self.dialer.exchange(entry_point.address, b"hello\n").await;
                answered.map(|answer| reply.body = String::from_utf8_lossy(&answer).into())
            }
        };
        reply.failure = outcome.err().map(|error| error.kind().to_string());
        Reply { micros: began.elapsed().as_micros(), ..reply }
    }

    async fn get(&self, entry_point: SocketAddr, reply: &mut Reply) -> io::Result<()> {
        let host = reply.url.trim_start_matches("http://");
        let (backend, response) = self.dialer.call(entry_point, |stream| http::get(stream, host, TIMEOUT)).await?;
        reply.backend = Some(self.backend_name(&self.api.store.snapshot(), backend));
        HttpResponse { status: reply.status, body: reply.body } = response.await?;
        Ok(())
    }

    /// As in `Pod default/web-1`; or the address, if no Pod has it.
    pub(crate) fn backend_name(&self, cluster: &Snapshot, backend: SocketAddr) -> String {
        let SocketAddr::V4(address) = backend else { return backend.to_string() };
        let mut pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::at_address(*address.ip()));
        let pod = pods.find(|entry| !entry.value.pod().is_finished);
        pod.map_or_else(|| backend.to_string(), |pod| Name::of(&self.api.catalog(), &pod.key).to_string())
    }
}

/// The port with this number, or else the first. A paused proxy may have `listeners` that are no longer declared.
fn choose_port(service: Option<&Service>, listeners: &[&Listener], number: Option<u16>) -> Option<(u16, Protocol)> {
    let declared = service.iter().flat_map(|service| &service.spec.ports);
    let declared = declared.filter_map(|port| Some((port_number(port.port)?, Protocol::named(&port.protocol))));
    let listened_on = listeners.iter().map(|listener| (listener.address.port(), listener.protocol));
    // Through the gateway a headless Service leads to any port at all, which is more than the dashboard should reach.
    let usual = service.is_some_and(|service| service.spec.ports.is_empty()).then_some((80, Protocol::Tcp));
    declared.chain(listened_on).chain(usual).find(|(port, _)| number.is_none_or(|number| number == *port))
}

//! What a request asks for, and where in the cluster that is.
//!
//! A client that takes the gateway for a web server names a host in `Host`. Any web page can make a browser do that,
//! by pointing a name of its own at 127.0.0.1, so only hosts that no stranger controls are served: those of this
//! machine, and those that an Ingress declares.
//!
//! A client that takes it for a proxy puts the host in the request's first line, which no page can. It may also name
//! whatever a Pod could: a cluster name, completed as a Pod's resolver would, or an address in the cluster.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::Method;
use hyper::header::{HOST, HeaderMap, PROXY_AUTHORIZATION};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use ipnet::IpNet;
use kicksled_model::api::{Lookup, Pod, Service};
use kicksled_model::index;
use kicksled_model::names::dns_label;
use kicksled_store::Prefix;

use super::backends::{Backends, HTTP_PORT};
use super::ingress::Ingresses;
use super::refusal::Refusal;
use crate::Snapshot;
use crate::directory::{self, DOMAIN, Named};
use crate::routes::source_ranges;

const DEFAULT_NAMESPACE: &str = "default";

pub(super) struct RequestTarget {
    /// As the client wrote it.
    pub authority: Authority,
    pub port: u16,
    /// In lower case, with no final dot.
    host: String,
    path: String,
    /// Where short names are looked up. `None` unless the gateway is being used as a proxy.
    namespace: Option<String>,
    gateway: SocketAddr,
}

impl RequestTarget {
    pub(super) fn of(head: &Parts, gateway: SocketAddr) -> Result<Self, Refusal> {
        if head.uri.scheme_str().is_some_and(|scheme| scheme != "http") {
            return Err(Refusal::Malformed("only http:// URLs are proxied; use CONNECT for anything else"));
        }
        if head.method == Method::CONNECT && head.uri.port_u16().is_none() {
            return Err(Refusal::Malformed("CONNECT needs a host and a port, such as web:80"));
        }
        let (authority, namespace) = match head.uri.authority() {
            Some(authority) => (authority.clone(), Some(namespace(&head.headers)?)),
            None => (host_header(&head.headers).ok_or(Refusal::Malformed("a request needs one valid Host"))?, None),
        };
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("" | ":") => Some(HTTP_PORT),
            Some(_) => authority.port_u16(),
            None => None,
        };
        let port = port.ok_or(Refusal::Malformed("a host may be followed by a port up to 65535, and has no user"))?;
        let host = authority.host().strip_suffix('.').unwrap_or(authority.host()).to_ascii_lowercase();
        Ok(Self { authority, port, host, path: head.uri.path().into(), namespace, gateway })
    }

    pub(super) fn backends(&self, snapshot: &Snapshot) -> Result<Backends, Refusal> {
        let Some(namespace) = &self.namespace else { return self.as_web_server(snapshot, &Ingresses::of(snapshot)) };
        if let Some(named) = self.in_cluster(snapshot) {
            let source_ranges = self.source_ranges(snapshot, &named);
            let mut backends = Backends::of(snapshot, named, Some(&self.port.to_string()))?;
            backends.forwarding.source_ranges = source_ranges;
            return Ok(backends);
        }
        let (ingresses, host) = (Ingresses::of(snapshot), self.host.clone());
        if self.is_for_web_server(&ingresses) {
            self.as_web_server(snapshot, &ingresses)
        } else if ingresses.declares_host(&host) || host.ends_with(".localhost") {
            Err(Refusal::OnlyHttp { host, port: self.gateway.port() })
        } else if self.address().is_some() || self.is_this_machine() {
            Err(Refusal::ForeignAddress(self.authority.to_string()))
        } else {
            Err(Refusal::UnknownName { host, namespace: namespace.clone() })
        }
    }

    /// As for any other client, a Service's source ranges guard the address of its load balancer, and no other.
    fn source_ranges(&self, snapshot: &Snapshot, named: &Named) -> Option<Arc<[IpNet]>> {
        let (Some(address), Named::Service(key)) = (self.address(), named) else { return None };
        let service = snapshot.read::<Service>(key).filter(|it| it.cluster_ip().map(IpAddr::V4) != Some(address))?;
        source_ranges(&service)
    }

    /// Whether a proxy's client has named the gateway's own web server, where each request finds its own way.
    pub(super) fn is_routed_by_path(&self, snapshot: &Snapshot) -> bool {
        self.in_cluster(snapshot).is_none() && self.is_for_web_server(&Ingresses::of(snapshot))
    }

    /// The port matters: `localhost:3000` means some other program, for which an Ingress must not answer.
    fn is_for_web_server(&self, ingresses: &Ingresses) -> bool {
        let is_named = ingresses.declares_host(&self.host) || self.host.ends_with(".localhost");
        let is_own_host = self.host == "localhost" || self.address() == Some(self.gateway.ip());
        (is_named && self.port == HTTP_PORT) || ((is_named || is_own_host) && self.port == self.gateway.port())
    }

    fn as_web_server(&self, snapshot: &Snapshot, ingresses: &Ingresses) -> Result<Backends, Refusal> {
        let (host, port) = (self.host.clone(), self.gateway.port());
        if let Some(choice) = ingresses.for_host(&host, &self.path) {
            return choice.backends(snapshot);
        }
        if self.is_this_machine() {
            if let Some((service, port)) = self.under_localhost(snapshot) {
                return Backends::of(snapshot, service, port);
            }
            if let Some(choice) = ingresses.for_any_host(&self.path) {
                return choice.backends(snapshot);
            }
        } else if !ingresses.declares_host(&host) {
            return Err(Refusal::ForeignHost { host, port });
        }
        Err(Refusal::NoRule { host, path: self.path.clone(), port })
    }

    /// The Service and the port in `[PORT.]SERVICE[.NAMESPACE].localhost`.
    fn under_localhost(&self, snapshot: &Snapshot) -> Option<(Named, Option<&str>)> {
        let find = |port, name, namespace| Some((directory::look_up(snapshot, &[name, namespace, "svc"])?, port));
        match self.host.split('.').collect::<Vec<_>>()[..] {
            [name, "localhost"] => find(None, name, DEFAULT_NAMESPACE),
            [first, second, "localhost"] => {
                find(None, first, second).or_else(|| find(Some(first), second, DEFAULT_NAMESPACE))
            }
            [port, name, namespace, "localhost"] => find(Some(port), name, namespace),
            _ => None,
        }
    }

    fn in_cluster(&self, snapshot: &Snapshot) -> Option<Named> {
        match self.address() {
            Some(address) if (address, self.port) == (self.gateway.ip(), self.gateway.port()) => return None,
            Some(IpAddr::V4(address)) => return at_address(snapshot, address),
            _ => {}
        }
        let labels: Vec<&str> = self.host.split('.').collect();
        if let Some(within) = labels.strip_suffix(&DOMAIN) {
            return directory::look_up(snapshot, within);
        }
        let search: [&[&str]; 3] = [&[self.namespace.as_deref()?, "svc"], &["svc"], &[]];
        search.into_iter().find_map(|rest| directory::look_up(snapshot, &[&labels, rest].concat()))
    }

    fn address(&self) -> Option<IpAddr> {
        self.host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&self.host).parse().ok()
    }

    fn is_this_machine(&self) -> bool {
        self.host == "localhost"
            || self.host.ends_with(".localhost")
            || self.address().is_some_and(|ip| ip.is_loopback())
    }
}

/// The Service that has an address as its ClusterIP or its load balancer, or else the Pod that has it.
fn at_address(snapshot: &Snapshot, address: Ipv4Addr) -> Option<Named> {
    let mut balancers = snapshot.with(&Prefix::collection(Service::COLLECTION), &index::at_address(address));
    let holder = snapshot.holder(&index::cluster_ip_key(address));
    if let Some(service) = holder.or_else(|| balancers.next().map(|entry| &entry.key)) {
        return Some(Named::Service(service.clone()));
    }
    let is_a_pod = directory::has_pod_at(snapshot, &Prefix::collection(Pod::COLLECTION), address);
    is_a_pod.then(|| Named::Hosts(vec![address]))
}

fn host_header(headers: &HeaderMap) -> Option<Authority> {
    let [host] = headers.get_all(HOST).iter().collect::<Vec<_>>()[..] else { return None };
    host.as_bytes().try_into().ok()
}

/// The user in the proxy's URL. It is the one thing that every client passes on from `http_proxy`, and is no credential.
fn namespace(headers: &HeaderMap) -> Result<String, Refusal> {
    let Some(header) = headers.get(PROXY_AUTHORIZATION) else { return Ok(DEFAULT_NAMESPACE.into()) };
    let user = || {
        let (_, encoded) =
            header.to_str().ok()?.split_once(' ').filter(|(way, _)| way.eq_ignore_ascii_case("basic"))?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
        let user = pair.split(':').next().filter(|user| !user.is_empty()).unwrap_or(DEFAULT_NAMESPACE);
        dns_label(user).is_ok().then(|| user.to_owned())
    };
    user().ok_or(Refusal::Malformed("the proxy's user must be a namespace, as in http://shop:@127.0.0.1:PORT"))
}

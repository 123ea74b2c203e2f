//! The API's proxy to a Pod or a Service: `/api/v1/namespaces/NAMESPACE/services/[http:]NAME[:PORT]/proxy/PATH`.

use std::net::{Ipv4Addr, SocketAddr};

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use kicksled_apiserver::ApiError;
use kicksled_model::api::{Pod, Resource, port_number};
use kicksled_proxy::gateway;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};

use super::{State, unavailable};
use crate::Entry;
use crate::kubelet::Kubelet;

pub(super) async fn proxy(kubelet: State, mut request: Request) -> Result<Response, ApiError> {
    let uri = request.uri().clone();
    let segments = Vec::from_iter(uri.path().splitn(9, '/').skip(4));
    let [namespace, collection, target, _, ref rest @ ..] = segments[..] else {
        return Err(unavailable("no such path"));
    };
    let target = target.replace("%3A", ":").replace("%3a", ":");
    let (name, port) = match Vec::from_iter(target.split(':'))[..] {
        [name] => (name, ""),
        [name, port] | ["" | "http", name, port] => (name, port),
        _ => {
            return Err(ApiError::bad_request(
                "the proxy speaks only plain HTTP, to NAME, NAME:PORT or http:NAME:PORT",
            ));
        }
    };
    let entry = kubelet.find(collection, namespace, name)?;
    let backends = backends(&kubelet, &entry, Some(port).filter(|port| !port.is_empty()))?;

    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    *request.uri_mut() = format!("/{}{query}", rest.first().unwrap_or(&"")).parse().map_err(ApiError::bad_request)?;

    let mut failure = unavailable(format!("no endpoints available for service {name:?}"));
    for backend in backends {
        match kubelet.context.dialer.connect(backend, Ipv4Addr::LOCALHOST.into()).await {
            Ok(connection) => {
                let host = HeaderValue::try_from(backend.to_string()).map_err(unavailable)?;
                request.headers_mut().insert(header::HOST, host);
                let response = match request.headers().contains_key(header::UPGRADE) {
                    true => gateway::forward(request, closed_with_its_client(connection)).await,
                    false => gateway::forward(request, connection).await,
                };
                let response = response.map_err(|error| unavailable(format!("{backend} gave no answer: {error}")))?;
                return Ok(response.map(Body::new));
            }
            Err(error) => failure = unavailable(format!("cannot connect to {backend}: {error}")),
        }
    }
    Err(failure)
}

/// As upstream, an upgraded connection is not kept half open: a backend that ignores its end would keep it for ever.
fn closed_with_its_client(backend: impl AsyncRead + AsyncWrite + Send + 'static) -> DuplexStream {
    let (near, far) = tokio::io::duplex(64 << 10);
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = tokio::io::split(far);
        let (mut from_backend, mut to_backend) = tokio::io::split(backend);
        tokio::select! {
            // A backend that takes no more may still have an answer to read.
            Ok(_) = tokio::io::copy(&mut from_client, &mut to_backend) => {}
            _ = tokio::io::copy(&mut from_backend, &mut to_client) => {}
        }
    });
    near
}

/// In the order to try them in.
fn backends(kubelet: &Kubelet, entry: &Entry, port: Option<&str>) -> Result<Vec<SocketAddr>, ApiError> {
    if entry.key.collection() != Pod::COLLECTION {
        let mut all =
            gateway::backends(&kubelet.context.api.store.snapshot(), &entry.key, port).map_err(unavailable)?;
        fastrand::shuffle(&mut all);
        return Ok(all);
    }
    let pod = Pod::read(&entry.value);
    let address: Ipv4Addr =
        pod.status.pod_ip.parse().map_err(|_| ApiError::bad_request("the Pod has no address yet"))?;
    let mut declared = pod.serving_containers().flat_map(|container| &container.ports);
    let number = match port {
        Some(port) => port.parse().ok().or_else(|| port_number(declared.find(|it| it.name == port)?.container_port)),
        None => declared.next().map_or(Some(80), |first| port_number(first.container_port)),
    };
    Ok(vec![(address, number.ok_or_else(|| ApiError::bad_request("the Pod has no such port"))?).into()])
}

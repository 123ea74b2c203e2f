//! The API's proxy to a Pod or a Service: `/api/v1/namespaces/NAMESPACE/services/[SCHEME:]NAME[:PORT]/proxy/PATH`.

mod links;

use std::net::{Ipv4Addr, SocketAddr};

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use kicksled_apiserver::ApiError;
use kicksled_model::api::{Pod, Resource, port_number};
use kicksled_proxy::gateway;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio_util::either::Either;

use self::links::Links;
use super::{State, unavailable};
use crate::Entry;
use crate::kubelet::Kubelet;
use crate::probes::{Failure, tls};

pub(super) async fn proxy(kubelet: State, mut request: Request) -> Result<Response, ApiError> {
    let uri = request.uri().clone();
    let segments = Vec::from_iter(uri.path().splitn(9, '/').skip(4));
    let [namespace, collection, target, _, ref rest @ ..] = segments[..] else {
        return Err(unavailable("no such path"));
    };
    let prefix = format!("/api/v1/namespaces/{namespace}/{collection}/{target}/proxy");
    let target = target.replace("%3A", ":").replace("%3a", ":");
    let (scheme, name, port) = match Vec::from_iter(target.split(':'))[..] {
        [name] => ("http", name, ""),
        [name, port] | ["" | "http", name, port] => ("http", name, port),
        ["https", name, port] => ("https", name, port),
        _ => return Err(ApiError::bad_request("the proxy takes NAME, NAME:PORT, http:NAME:PORT or https:NAME:PORT")),
    };
    let entry = kubelet.find(collection, namespace, name)?;
    let backends = backends(&kubelet, &entry, Some(port).filter(|port| !port.is_empty()))?;

    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let is_upgrade = request.headers().contains_key(header::UPGRADE);
    if rest.is_empty() && !is_upgrade && [Method::GET, Method::HEAD].contains(request.method()) {
        // Without the final slash, a page's relative links would lead out of the proxy.
        return Ok((StatusCode::MOVED_PERMANENTLY, [(header::LOCATION, format!("{prefix}/{query}"))]).into_response());
    }
    *request.uri_mut() = format!("/{}{query}", rest.first().unwrap_or(&"")).parse().map_err(ApiError::bad_request)?;
    request.headers_mut().insert("x-forwarded-uri", uri.path().parse().map_err(ApiError::bad_request)?);

    let mut failure = unavailable(format!("no endpoints available for service {name:?}"));
    for backend in backends {
        match connect(&kubelet, scheme, backend).await {
            Ok(connection) => {
                let host = HeaderValue::try_from(backend.to_string()).map_err(unavailable)?;
                request.headers_mut().insert(header::HOST, host);
                let response = match is_upgrade {
                    true => gateway::forward(request, closed_with_its_client(connection)).await,
                    false => gateway::forward(request, connection).await,
                };
                let response = response.map_err(|error| unavailable(format!("{backend} gave no answer: {error}")))?;
                let links = Links { prefix, origin: format!("{scheme}://{backend}") };
                let rewritten = links.rewrite(response.map(Body::new)).await;
                return rewritten.map_err(|error| unavailable(format!("{backend} gave a broken answer: {error}")));
            }
            Err(error) => failure = unavailable(format!("cannot connect to {backend}: {error}")),
        }
    }
    Err(failure)
}

/// As upstream, a backend's certificate is not checked.
async fn connect(
    kubelet: &Kubelet,
    scheme: &str,
    backend: SocketAddr,
) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>, Failure> {
    let connection = kubelet.context.dialer.connect(backend, Ipv4Addr::LOCALHOST.into()).await?;
    // A stand-in speaks plain HTTP on every port.
    if scheme == "http" || kubelet.context.dialer.is_stand_in(backend.ip()) {
        return Ok(Either::Left(connection));
    }
    Ok(Either::Right(tls()?.connect(backend.ip().into(), connection).await?))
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

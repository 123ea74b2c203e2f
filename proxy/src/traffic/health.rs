//! The health check node port: how a load balancer learns whether to send a Service's traffic to this node.
//!
//! Any request gets the same answer. A connection carries only one, so none can go on reporting as healthy a Service
//! that has changed or gone.

use std::future::ready;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use kicksled_store::Key;
use serde_json::json;
use tokio::net::TcpStream;

pub(super) async fn answer(client: TcpStream, service: &Key, local_endpoints: usize) {
    let respond = service_fn(|_| ready(response(service, local_endpoints)));
    let mut server = http1::Builder::new();
    // The timer lets hyper hang up on a client that never asks.
    server.timer(TokioTimer::new()).keep_alive(false).half_close(true);
    if let Err(error) = server.serve_connection(TokioIo::new(client), respond).await {
        tracing::debug!("a health check of {service} went unanswered: {error}");
    }
}

fn response(service: &Key, local_endpoints: usize) -> hyper::http::Result<Response<String>> {
    let body = json!({
        "localEndpoints": local_endpoints,
        "service": {"name": service.name(), "namespace": service.scope()},
        "serviceProxyHealthy": true,
    });
    Response::builder()
        .status(if local_endpoints > 0 { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE })
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header("x-load-balancing-endpoint-weight", local_endpoints)
        .body(format!("{body}\n"))
}

//! What probes and hooks really do. When they run, and what follows from them, is tested beside `pod_lifecycle`.

use std::convert::Infallible;

use futures_util::stream;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::{FLAGS, IDLE, container, pod};
use crate::machine::{Machine, has_gone};

async fn answer(
    request: Request<Incoming>,
) -> Result<Response<impl Body<Data = Bytes, Error = Infallible>>, Infallible> {
    let (code, location) = match request.uri().path() {
        "/to-good" => (302, "/"),
        "/to-bad" => (301, "bad"),
        "/away" => (302, "http://elsewhere.invalid/bad"),
        "/loop" => (307, "/loop"),
        "/bad" => (500, ""),
        _ => (200, ""),
    };
    // For gRPC, only the service `up` is SERVING.
    let is_up = request.collect().await.unwrap().to_bytes() == b"\0\0\0\0\x04\x0a\x02up"[..];
    let message = Frame::data(Bytes::from(vec![0, 0, 0, 0, 2, 8, if is_up { 1 } else { 2 }]));
    let trailers = Frame::trailers(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]));
    let body = StreamBody::new(stream::iter([Ok(message), Ok(trailers)]));
    Ok(Response::builder().status(code).header("location", location).body(body).unwrap())
}

/// Speaks HTTP/1 and HTTP/2, with TLS if the client begins with it.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
async fn serve(listener: TcpListener) {
    let made = rcgen::generate_simple_self_signed(["other.test".to_owned()]).unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let tls = TlsAcceptor::from(std::sync::Arc::new(tls.with_single_cert(vec![made.cert.der().clone()], key).unwrap()));
    while let Ok((socket, _)) = listener.accept().await {
        let (tls, http, service) =
            (tls.clone(), Builder::new(TokioExecutor::new()), hyper::service::service_fn(answer));
        tokio::spawn(async move {
            let mut first = [0];
            socket.peek(&mut first).await?;
            match first {
                [0x16] => http.serve_connection(TokioIo::new(tls.accept(socket).await?), service).await,
                _ => http.serve_connection(TokioIo::new(socket), service).await,
            }
        });
    }
}

#[tokio::test]
async fn a_probe_speaks_its_protocol_and_follows_redirects_on_its_own_host() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let reserved = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = reserved.local_addr().unwrap().port();
    let get = |scheme, path| json!({"httpGet": {"scheme": scheme, "path": path, "port": port}, "periodSeconds": 1});
    let grpc = |service| json!({"grpc": {"service": service, "port": port}, "periodSeconds": 1});
    let cases = [
        (get("HTTPS", "/to-good"), None),
        (get("HTTP", "/away"), None),
        (grpc("up"), None),
        (get("HTTPS", "/bad"), Some("it answered 500")),
        (get("HTTP", "/to-bad"), Some("it answered 500")),
        (get("HTTP", "/loop"), Some("stopped after 10 redirects")),
        (grpc("down"), Some("its health check answered 2, which is not SERVING")),
    ];
    let mut probed = pod("probed", "Always", Value::Null, json!({}));
    probed["spec"]["containers"] = (cases.iter().enumerate())
        .map(|(index, (probe, _))| container(&format!("c{index}"), IDLE, json!({"readinessProbe": probe})))
        .collect();
    let mut events = up.api.lines("events?watch=true").await;
    up.create("pods", probed).await;
    let pod = up.api.pod_once("probed", |pod| pod["status"]["podIP"].is_string()).await;

    tokio::spawn(serve(TcpListener::bind((pod["status"]["podIP"].as_str().unwrap(), port)).await.unwrap()));

    let failures = cases
        .iter()
        .enumerate()
        .filter_map(|(index, (_, why))| Some(format!("failed: container c{index}: {}", (*why)?)));
    let mut awaited = Vec::from_iter(failures);
    while !awaited.is_empty() {
        let event = events.next().await.unwrap();
        awaited.retain(|message| !event.contains(message));
    }
    let is_right =
        |pod: &Value, index: usize| pod["status"]["containerStatuses"][index]["ready"] == cases[index].1.is_none();
    up.api.pod_once("probed", |pod| (0..cases.len()).all(|index| is_right(pod, index))).await;
    up.stop().await;
}

#[tokio::test]
async fn a_hook_is_not_expanded_and_its_child_lives_as_long_as_the_container() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let hook = json!(["sh", "-c", "echo '$(POD_IP)' > words; sleep 600 & echo $! > child"]);
    let more = json!({
        "lifecycle": {"postStart": {"exec": {"command": hook}}},
        "startupProbe": {"exec": {"command": ["sh", "-c", "kill -0 `cat child` && touch alive"]}},
    });
    let script = "until test -e alive; do sleep 0.05; done; cat words child";
    up.create("pods", pod("hooked", "Never", container("main", script, more), json!({}))).await;
    up.finished("hooked").await;

    let log = up.log("hooked", "").await;

    has_gone(log.strip_prefix("$(POD_IP)\n").unwrap().trim()).await;
    up.stop().await;
}

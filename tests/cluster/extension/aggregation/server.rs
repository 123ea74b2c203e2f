//! An extension API server, on loopback. A second cluster, with no controllers, keeps its Widgets.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use super::API_SERVICES;
use crate::extension::{DEFINITIONS, sized};
use crate::harness::{TestCluster, text};

pub(super) struct Server {
    pub(super) storage: TestCluster,
    /// While it is set, the server answers 500 to all but discovery.
    pub(super) is_broken: Arc<AtomicBool>,
    pub(super) stall: Arc<Stall>,
    pub(super) port: u16,
    pub(super) bundle: String,
}

/// While it is on, no list is answered.
#[derive(Default)]
pub(super) struct Stall {
    pub(super) is_on: AtomicBool,
    pub(super) has_begun: Notify,
}

impl Server {
    /// It accepts only the client certificate that the cluster has published.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
    pub(super) async fn start(cluster: &TestCluster) -> Self {
        let storage = TestCluster::bare().await;
        storage.post(DEFINITIONS, sized()).await;
        let published = cluster.config_maps().within("kube-system").get("extension-apiserver-authentication").await;
        let (mut roots, provider) =
            (rustls::RootCertStore::empty(), Arc::new(rustls::crypto::ring::default_provider()));
        let front_proxy = text(&published["data"]["requestheader-client-ca-file"]);
        roots.add(CertificateDer::from_pem_slice(front_proxy.as_bytes()).unwrap()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
        let made = rcgen::generate_simple_self_signed(["api.default.svc".to_owned()]).unwrap();
        let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let tls = tls.with_client_cert_verifier(clients).with_single_cert(vec![made.cert.der().clone()], key).unwrap();

        let (tls, listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (port, is_broken) = (listener.local_addr().unwrap().port(), Arc::new(AtomicBool::new(false)));
        let stall = Arc::<Stall>::default();
        let shared = (storage.client(), is_broken.clone(), stall.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, shared) = (tls.clone(), shared.clone());
                let service = hyper::service::service_fn(move |request| answer(shared.clone(), request));
                tokio::spawn(async move {
                    let secure = TokioIo::new(tls.accept(socket).await.ok()?);
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(secure, service)
                        .with_upgrades()
                        .await
                        .ok()
                });
            }
        });
        Self { storage, is_broken, stall, port, bundle: BASE64_STANDARD.encode(made.cert.pem()) }
    }

    /// With a Service, an EndpointSlice and an APIService that lead to it.
    pub(super) async fn registered(cluster: &TestCluster) -> Self {
        let server = Self::start(cluster).await;
        cluster.services().create(service(443)).await;
        cluster.slices().create(slice(server.port, true)).await;
        cluster.post(API_SERVICES, api_service(&server.bundle)).await;
        cluster.settled().await;
        server
    }
}

pub(super) fn service(port: u16) -> Value {
    json!({"metadata": {"name": "api"}, "spec": {"ports": [{"port": port}]}})
}

pub(super) fn slice(port: u16, is_ready: bool) -> Value {
    json!({
        "metadata": {"name": "api", "labels": {"kubernetes.io/service-name": "api"}}, "addressType": "IPv4",
        "ports": [{"port": port}], "endpoints": [{"addresses": ["127.0.0.1"], "conditions": {"ready": is_ready}}],
    })
}

pub(super) fn api_service(bundle: &str) -> Value {
    json!({"metadata": {"name": "v1.example.test"}, "spec": {
        "group": "example.test", "version": "v1", "groupPriorityMinimum": 17900, "versionPriority": 10,
        "service": {"namespace": "default", "name": "api"}, "caBundle": bundle,
    }})
}

/// Besides Widgets, it serves `headers`, which lists the request's, `echo`, which is an upgrade, and `moved`.
async fn answer(
    (storage, is_broken, stall): (kube::Client, Arc<AtomicBool>, Arc<Stall>),
    mut request: Request<Incoming>,
) -> Result<Response<Body>, Infallible> {
    let response = match request.uri().path().rsplit('/').next().unwrap() {
        "headers" => {
            let lines = request.headers().iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
            return Ok(Response::new(Value::from_iter(lines).to_string().into_bytes().into()));
        }
        "echo" => {
            let upgraded = hyper::upgrade::on(&mut request);
            tokio::spawn(async move {
                let (mut from, mut to) = tokio::io::split(TokioIo::new(upgraded.await.unwrap()));
                tokio::io::copy(&mut tokio::io::AsyncReadExt::take(&mut from, 4), &mut to).await.unwrap();
                tokio::io::AsyncWriteExt::shutdown(&mut to).await
            });
            Response::builder().status(101).header("connection", "upgrade").header("upgrade", "echo")
        }
        "moved" => Response::builder().status(302).header("location", "/elsewhere"),
        "widgets" if stall.is_on.load(Ordering::Relaxed) && !request.uri().to_string().contains("watch=") => {
            stall.has_begun.notify_one();
            std::future::pending().await
        }
        last if last != "v1" && is_broken.load(Ordering::Relaxed) => Response::builder().status(500),
        _ => {
            let (mut head, body) = request.into_parts();
            for name in ["host", "connection"] {
                head.headers.remove(name);
            }
            let body = body.collect().await.unwrap().to_bytes();
            return Ok(storage.send(Request::from_parts(head, body.to_vec().into())).await.unwrap());
        }
    };
    Ok(response.body(Body::empty()).unwrap())
}

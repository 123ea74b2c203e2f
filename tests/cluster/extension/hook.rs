//! A webhook's server, on loopback.

use std::convert::Infallible;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_rustls::TlsAcceptor;

use crate::harness::{TestCluster, with_timeout};

/// Each review waits until the test answers it, so a test decides how slow the webhook is without a clock.
pub(super) struct Hook {
    pub(super) port: u16,
    bundle: String,
    reviews: mpsc::UnboundedReceiver<Review>,
}

pub(super) struct Review {
    pub(super) request: Value,
    reply: oneshot::Sender<Value>,
}

impl Hook {
    /// Its certificate is for 127.0.0.1, and for the Service `hook` in `default`.
    pub(super) async fn start() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "hook.default.svc".to_owned()]).unwrap();
        let tls = acceptor(&made.cert, &made.signing_key, "http/1.1");
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, (sender, reviews)) = (listener.local_addr().unwrap().port(), mpsc::unbounded_channel());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, sender) = (tls.clone(), sender.clone());
                let service = hyper::service::service_fn(move |request| answer(sender.clone(), request));
                tokio::spawn(async move {
                    let secure = TokioIo::new(tls.accept(socket).await.ok()?);
                    hyper::server::conn::http1::Builder::new().serve_connection(secure, service).await.ok()
                });
            }
        });
        Self { port, bundle: BASE64_STANDARD.encode(made.cert.pem()), reviews }
    }

    pub(super) fn by_url(&self) -> Value {
        json!({"url": format!("https://127.0.0.1:{}/review", self.port), "caBundle": self.bundle})
    }

    pub(super) fn by_service(&self) -> Value {
        json!({"service": {"namespace": "default", "name": "hook"}, "caBundle": self.bundle})
    }

    pub(super) async fn next(&mut self) -> Review {
        with_timeout("a review", self.reviews.recv()).await.unwrap()
    }

    pub(super) fn answer_all(mut self, mut response: impl FnMut(&Value) -> Value + Send + 'static) {
        tokio::spawn(async move {
            while let Some(review) = self.reviews.recv().await {
                let response = response(&review.request);
                review.answer(response);
            }
        });
    }
}

/// It does not check that the key is the certificate's.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
pub(super) fn acceptor(certificate: &rcgen::Certificate, key: &rcgen::KeyPair, protocol: &str) -> TlsAcceptor {
    let provider = rustls::crypto::ring::default_provider();
    let key = provider.key_provider.load_private_key(PrivateKeyDer::try_from(key.serialize_der()).unwrap()).unwrap();
    let certified = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.der().clone()], key));
    let mut tls = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(certified));
    tls.alpn_protocols = vec![protocol.into()];
    TlsAcceptor::from(Arc::new(tls))
}

impl Review {
    pub(super) fn answer(self, response: Value) {
        drop(self.reply.send(response));
    }
}

async fn answer(
    reviews: mpsc::UnboundedSender<Review>,
    post: http::Request<Incoming>,
) -> Result<http::Response<Full<Bytes>>, Infallible> {
    let mut review: Value = serde_json::from_slice(&post.into_body().collect().await.unwrap().to_bytes()).unwrap();
    let (request, (reply, response)) = (review["request"].take(), oneshot::channel());
    let uid = request["uid"].clone();
    drop(reviews.send(Review { request, reply }));
    review["response"] = response.await.unwrap_or_default();
    review["response"]["uid"] = uid;
    Ok(http::Response::new(review.to_string().into()))
}

pub(super) fn allowed() -> Value {
    json!({"allowed": true})
}

pub(super) fn denied(message: &str) -> Value {
    json!({"allowed": false, "status": {"code": 403, "reason": "Forbidden", "message": message}})
}

pub(super) fn patched(operation: Value) -> Value {
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(json!([operation]).to_string())})
}

/// `kind` is `Mutating` or `Validating`.
pub(super) fn configuration(kind: &str, client: Value, operation: &str, resource: &str) -> Value {
    let rule = json!({"operations": [operation], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"), "metadata": {"name": "a"},
        "webhooks": [{
            "name": "a.example.test", "clientConfig": client, "rules": [rule], "timeoutSeconds": 30,
            "sideEffects": "None", "admissionReviewVersions": ["v1"],
        }],
    })
}

pub(super) fn configurations(kind: &str) -> String {
    format!("/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations", kind.to_lowercase())
}

impl TestCluster {
    pub(super) async fn hook(&self, kind: &str, client: Value, operation: &str, resource: &str) {
        self.post(&configurations(kind), configuration(kind, client, operation, resource)).await;
    }
}

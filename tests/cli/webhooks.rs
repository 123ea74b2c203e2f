//! What only the real binary shows about webhooks: its log, and the machine's trusted certificates.

use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;

use crate::machine::{Machine, Up, with_timeout};

/// For new Secrets, with no `caBundle`.
async fn install_ignored_webhook(up: &Up, port: u16) {
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]});
    let hook = json!({
        "name": "a.example.test", "clientConfig": {"url": format!("https://127.0.0.1:{port}")}, "rules": [rule],
        "failurePolicy": "Ignore", "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    let configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    up.create(configurations, json!({"metadata": {"name": "a"}, "webhooks": [hook]})).await;
}

#[tokio::test]
async fn a_failure_that_is_ignored_is_logged_once() {
    let (machine, closed) = (Machine::new(), TcpSocket::new_v4().unwrap());
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let up = machine.up("--ephemeral").await;
    install_ignored_webhook(&up, closed.local_addr().unwrap().port()).await;

    for name in ["a", "b"] {
        up.create("secrets", json!({"metadata": {"name": name}})).await;
    }

    let log = up.stop().await.stderr;
    assert_eq!(log.matches(r#"failed calling webhook "a.example.test""#).count(), 1, "{log}");
    assert!(log.contains("connect: connection refused"), "{log}");
}

#[tokio::test]
#[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
async fn without_a_bundle_the_machines_certificates_are_trusted() {
    let (machine, made) = (Machine::new(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    machine.write("trusted.pem", made.cert.pem());
    let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![made.cert.der().clone()],
            PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap(),
        );
    let (tls, listener) = (TlsAcceptor::from(Arc::new(tls.unwrap())), TcpListener::bind("127.0.0.1:0").await.unwrap());

    for (setting, is_trusted) in [("export SSL_CERT_FILE=trusted.pem", true), ("true", false)] {
        let up = machine.spawn_after(setting, "up --ephemeral").ready().await;
        install_ignored_webhook(&up, listener.local_addr().unwrap().port()).await;

        let handshake = with_timeout(async { tls.accept(listener.accept().await.unwrap().0).await.is_ok() });
        let (shook_hands, ()) = tokio::join!(handshake, up.create("secrets", json!({"metadata": {"name": "a"}})));

        assert_eq!(shook_hands, is_trusted);
        up.stop().await;
    }
}

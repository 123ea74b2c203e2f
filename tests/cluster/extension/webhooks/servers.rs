//! Webhooks as people's servers answer. The parity group `webhook_servers` holds many more against upstream.

use std::convert::Infallible;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, GeneralSubtree, IsCa, KeyPair, SanType,
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::server::TlsStream;

use crate::extension::hook::{acceptor, configuration, configurations};
use crate::harness::{TestCluster, named};

/// A server's certificate and its authority's, as `openssl req -x509` makes them: both are marked as authorities.
fn certificates() -> [CertificateParams; 2] {
    ["127.0.0.1", "authority"].map(|name| {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    })
}

/// Starts a server, and gives its `clientConfig`.
async fn serve<F: Future<Output = ()> + Send + 'static>(
    [leaf, root]: [CertificateParams; 2],
    protocol: &str,
    mut attend: impl FnMut(TlsStream<TcpStream>) -> F + Send + 'static,
) -> Value {
    let (root, key) =
        (CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
    let tls = acceptor(&leaf.signed_by(&key, &root).unwrap(), &key, protocol);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/mutate/", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            if let Ok(secure) = tls.accept(socket).await {
                tokio::spawn(attend(secure));
            }
        }
    });
    json!({"url": url, "caBundle": BASE64_STANDARD.encode(root.pem())})
}

/// What a webhook that is written with kube-rs answers.
fn mutate(review: &[u8]) -> Vec<u8> {
    let review: AdmissionReview<DynamicObject> = serde_json::from_slice(review).unwrap();
    let request: AdmissionRequest<_> = review.try_into().unwrap();
    let patch = serde_json::from_value(json!([{"op": "add", "path": "/data", "value": {"seen": "yes"}}])).unwrap();
    serde_json::to_vec(&AdmissionResponse::from(&request).with_patch(patch).unwrap().into_review()).unwrap()
}

/// A server that closes each connection without ending TLS. `respond` takes the request's number, its path, and
/// what kube-rs would answer.
async fn by_hand(certificates: [CertificateParams; 2], respond: fn(usize, &str, Vec<u8>) -> Vec<u8>) -> Value {
    let mut numbers = 0..;
    serve(certificates, "http/1.1", move |stream| {
        let (mut stream, number) = (BufReader::new(stream), numbers.next().unwrap());
        async move {
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
            let mut review = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut review).await.unwrap();
            stream.write_all(&respond(number, head.split(' ').nth(1).unwrap(), mutate(&review))).await.unwrap();
            stream.flush().await.unwrap();
        }
    })
    .await
}

/// It has no length, so it ends with the connection.
fn reply(head: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.0 {head}\r\n\r\n").as_bytes(), body].concat()
}

/// `mutated`, or the message of the refusal.
async fn outcome(client: Value) -> String {
    let cluster = TestCluster::bare().await;
    cluster.post(&configurations("Mutating"), configuration("Mutating", client, "CREATE", "configmaps")).await;
    let reply = cluster.config_maps().call("POST", "").json(named("a")).await;
    if reply.json["data"]["seen"] == "yes" { "mutated".to_owned() } else { reply.message().to_owned() }
}

#[tokio::test]
async fn a_webhook_written_with_kube_rs_mutates_over_either_version_of_http() {
    for protocol in ["http/1.1", "h2"] {
        let client = serve(certificates(), protocol, |stream| async {
            let answer = hyper::service::service_fn(|request: http::Request<Incoming>| async move {
                let review = request.into_body().collect().await.unwrap().to_bytes();
                Ok::<_, Infallible>(http::Response::new(Full::new(Bytes::from(mutate(&review)))))
            });
            let server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
            drop(server.serve_connection(TokioIo::new(stream), answer).await);
        });
        assert_eq!(outcome(client.await).await, "mutated", "{protocol}");
    }
}

#[tokio::test]
async fn a_call_is_repeated_and_redirected_as_the_server_asks() {
    let client = by_hand(certificates(), |number, path, body| match (number, path) {
        (0, "/mutate?timeout=30s") => reply("429 Busy\r\nRetry-After: 0", b""),
        (1, "/mutate?timeout=30s") => reply("308 Moved\r\nLocation: mutate/", b""),
        (2, "/mutate/") => reply("200 OK", &body),
        _ => reply("404 Not Found", path.as_bytes()),
    });
    assert_eq!(outcome(client.await).await, "mutated");
}

#[tokio::test]
async fn a_redirect_is_resolved_within_the_cluster() {
    let client = by_hand(certificates(), |_, _, _| reply("307 Moved\r\nLocation: https://absent.default.svc/", b""));
    let refusal = outcome(client.await).await;
    assert!(refusal.contains(r#"/mutate?timeout=30s": service "absent" not found"#), "{refusal}");
}

#[tokio::test]
async fn a_compressed_answer_is_read_up_to_the_limit() {
    fn compressed(body: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(body).unwrap();
        reply("200 OK\r\nContent-Encoding: gzip", &encoder.finish().unwrap())
    }
    assert_eq!(outcome(by_hand(certificates(), |_, _, body| compressed(&body)).await).await, "mutated");

    let padded = by_hand(certificates(), |_, _, body| compressed(&[body, vec![b' '; 7 << 20]].concat()));
    let refusal = outcome(padded.await).await;
    assert!(refusal.contains("longer than the limit"), "{refusal}");
}

#[tokio::test]
async fn a_certificate_that_go_refuses_is_refused_in_its_words() {
    fn exclude(root: &mut CertificateParams, excluded_subtrees: Vec<GeneralSubtree>) {
        root.name_constraints = Some(rcgen::NameConstraints { permitted_subtrees: Vec::new(), excluded_subtrees });
    }
    type Edit = fn(&mut [CertificateParams; 2]);
    let cases: [(Edit, &str); 9] = [
        (|[_, root]| root.is_ca = IsCa::ExplicitNoCa, "x509: certificate signed by unknown authority"),
        (|[_, root]| root.not_after = rcgen::date_time_ymd(2001, 1, 1), "x509: certificate has expired"),
        (|[leaf, _]| leaf.not_before = rcgen::date_time_ymd(2999, 1, 1), "or is not yet valid"),
        (|[leaf, root]| leaf.subject_alt_names = root.subject_alt_names.clone(), "doesn't contain any IP SANs"),
        (
            |[leaf, _]| leaf.extended_key_usages.push(rcgen::ExtendedKeyUsagePurpose::ClientAuth),
            "incompatible key usage",
        ),
        (
            |[leaf, root]| {
                leaf.subject_alt_names.push(SanType::DnsName("*.default.svc".try_into().unwrap()));
                exclude(root, vec![GeneralSubtree::DnsName("hook.default.svc".to_owned())]);
            },
            "not authorized to sign for this name: *.default.svc",
        ),
        (
            |[leaf, root]| exclude(root, vec![GeneralSubtree::DirectoryName(leaf.distinguished_name.clone())]),
            "unhandled critical extension",
        ),
        (
            |[leaf, root]| {
                leaf.subject_alt_names.extend(vec![SanType::DnsName("a".try_into().unwrap()); 600]);
                exclude(root, vec![GeneralSubtree::DnsName("b".to_owned()); 600]);
            },
            "too many name constraints",
        ),
        // Basic constraints, a second time.
        (
            |[leaf, _]| leaf.custom_extensions.push(CustomExtension::from_oid_content(&[2, 5, 29, 19], vec![0x30, 0])),
            "BadEncoding",
        ),
    ];
    for (edit, words) in cases {
        let mut certificates = certificates();
        edit(&mut certificates);
        let refusal = outcome(by_hand(certificates, |_, _, body| reply("200 OK", &body)).await).await;
        assert!(refusal.contains(r#"failed calling webhook "a.example.test""#) && refusal.contains(words), "{refusal}");
    }
}

#[tokio::test]
async fn an_authority_of_the_same_name_with_another_key_is_not_trusted() {
    let start = async || by_hand(certificates(), |_, _, body| reply("200 OK", &body)).await;
    let client = json!({"url": start().await["url"], "caBundle": start().await["caBundle"]});
    let refusal = outcome(client).await;
    assert!(refusal.contains("x509: certificate signed by unknown authority"), "{refusal}");
}

#[tokio::test]
async fn a_server_that_shows_a_trusted_certificate_must_have_its_key() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let tls = acceptor(&made.cert, &KeyPair::generate().unwrap(), "http/1.1");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    tokio::spawn(async move { tls.accept(listener.accept().await?.0).await.map(drop) });

    let refusal = outcome(json!({"url": url, "caBundle": BASE64_STANDARD.encode(made.cert.pem())})).await;

    assert!(refusal.contains("BadSignature"), "{refusal}");
}

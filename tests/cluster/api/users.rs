//! Who is calling: the token, client certificates and how to get one, and the reviews that tell.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kicksled_model::protobuf::{self, MEDIA_TYPE as PROTOBUF};
use kube::{Client, Config};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::harness::{Call, Reply, TestCluster, each, text};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// `O=dev, O=ops, CN=ann`. rcgen takes a second organisation only under its number.
fn ann() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "dev");
    params.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 10]), "ops");
    params.distinguished_name.push(DnType::CommonName, "ann");
    params
}

fn spec(params: &CertificateParams, key: &KeyPair) -> Value {
    let request = STANDARD.encode(params.serialize_request(key).unwrap().pem().unwrap());
    json!({"request": request, "signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"]})
}

/// The status that a request comes to after this decision.
async fn decided(cluster: &TestCluster, spec: Value, decision: &str) -> Value {
    let request = json!({"metadata": {"generateName": "ann-"}, "spec": spec});
    let mut request = cluster.call("POST", REQUESTS).json(request).await.ok();
    let path = format!("{REQUESTS}/{}", text(&request["metadata"]["name"]));
    request["status"]["conditions"] = json!([{"type": decision, "status": "True"}]);
    cluster.call("PUT", &format!("{path}/approval")).json(request).await.ok();
    cluster.settled().await;
    cluster.call("GET", &path).await.ok()["status"].take()
}

/// `certificate` is PEM in base64, as in a request's status.
fn showing(mut config: Config, certificate: &str, key: &KeyPair) -> Client {
    config.auth_info.client_certificate_data = Some(certificate.to_owned());
    config.auth_info.client_key_data = Some(STANDARD.encode(key.serialize_pem()).into());
    Client::try_from(config).unwrap()
}

async fn who_is(config: Config, certificate: &str, key: &KeyPair) -> Reply {
    Call::new(showing(config, certificate, key), "POST", WHO_AM_I).json(json!({})).await
}

fn without_token(cluster: &TestCluster) -> Config {
    let mut config = cluster.config();
    config.auth_info = Default::default();
    config
}

#[tokio::test]
async fn an_approved_request_brings_a_certificate_that_names_its_user_even_after_a_restart() {
    let (cluster, key) = (TestCluster::lasting(kicksled::Cluster::builder()).await, KeyPair::generate().unwrap());
    // rustls would refuse the certificate of an authority, so this wish must be ignored.
    let mut params = ann();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);

    let status = decided(&cluster, spec(&params, &key), "Approved").await;

    let cluster = cluster.restart("none").await;
    let review = who_is(without_token(&cluster), text(&status["certificate"]), &key).await.ok();
    let user = json!({"username": "ann", "groups": ["dev", "ops", "system:authenticated"]});
    assert_eq!(review["status"]["userInfo"], user);
}

#[tokio::test]
async fn a_request_that_is_denied_unsuitable_or_for_another_signer_brings_no_certificate() {
    let (cluster, key) = (TestCluster::start().await, KeyPair::generate().unwrap());
    let with = |field: &str, value: Value| {
        let mut spec = spec(&ann(), &key);
        spec[field] = value;
        spec
    };
    let mut forged = ann().serialize_request(&key).unwrap().der().to_vec();
    *forged.last_mut().unwrap() ^= 1;
    let forged = format!(
        "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----\n",
        STANDARD.encode(forged)
    );
    let mut nameless = ann();
    nameless.distinguished_name.remove(DnType::CommonName);

    for (spec, conditions) in [
        (spec(&ann(), &key), &["Denied"][..]),
        (with("signerName", json!("example.com/other")), &["Approved"]),
        (with("usages", json!(["client auth", "server auth"])), &["Approved", "Failed"]),
        (with("usages", json!(["client auth", "cert sign"])), &["Approved", "Failed"]),
        (with("usages", json!(["digital signature"])), &["Approved", "Failed"]),
        (with("request", json!(STANDARD.encode(forged))), &["Approved", "Failed"]),
        (spec(&nameless, &key), &["Approved", "Failed"]),
    ] {
        let status = decided(&cluster, spec, conditions[0]).await;
        assert_eq!(json!(each(&status, "conditions.type")), json!(conditions));
        assert_eq!(status["certificate"], Value::Null);
    }
}

#[tokio::test]
async fn a_strangers_certificate_is_refused_on_every_path_but_does_not_spoil_the_token() {
    let (cluster, other, key) = (TestCluster::bare().await, TestCluster::start().await, KeyPair::generate().unwrap());
    let home_made = STANDARD.encode(ann().self_signed(&key).unwrap().pem());
    let from_other = decided(&other, spec(&ann(), &key), "Approved").await;

    for certificate in [&home_made, text(&from_other["certificate"])] {
        assert_eq!(who_is(without_token(&cluster), certificate, &key).await.refusal(), (401, "Unauthorized"));
        for (config, code) in [(without_token(&cluster), 401), (cluster.config(), 200)] {
            assert_eq!(Call::new(showing(config, certificate, &key), "GET", "/version").await.code, code);
        }
        let review = who_is(cluster.config(), certificate, &key).await.ok();
        assert_eq!(review["status"]["userInfo"]["username"], "kicksled-admin");
    }
}

#[tokio::test]
async fn a_token_review_knows_the_token_in_any_encoding_and_for_this_server_only() {
    let cluster = TestCluster::bare().await;
    let post = || cluster.call("POST", "/apis/authentication.k8s.io/v1/tokenreviews");
    let spec = json!({"token": cluster.door().token});
    let mut review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec});

    for call in [
        post().json(review.clone()),
        post().body("application/yaml", format!("spec: {spec}")),
        post().body(PROTOBUF, protobuf::encode(&review).unwrap()),
    ] {
        let status = &call.await.ok()["status"];
        assert_eq!(status["authenticated"], true);
        assert_eq!(status["user"]["groups"], json!(["system:masters", "system:authenticated"]));
    }
    review["spec"]["audiences"] = json!(["vault"]);
    assert_eq!(post().json(review).await.ok()["status"]["authenticated"], Value::Null);
}

#[tokio::test]
async fn the_serving_certificate_holds_the_names_of_the_kubernetes_service() {
    let cluster = TestCluster::bare().await;

    for name in ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"] {
        let mut config = cluster.config();
        config.tls_server_name = Some(name.to_owned());
        assert_eq!(Call::new(Client::try_from(config).unwrap(), "GET", "/api").await.code, 200, "{name}");
    }
}

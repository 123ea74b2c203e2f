//! What other programs rely on in ServiceAccounts' tokens: OpenID discovery, the claims, and tokens in Secrets.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::{Value, json};

use crate::harness::{Call, TestCluster, named, text};

fn decode(part: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()
}

async fn token(cluster: &TestCluster, spec: Value) -> String {
    let request = cluster.objects("ServiceAccount").call("POST", "/default/token").json(json!({"spec": spec})).await;
    text(&request.ok()["status"]["token"]).to_owned()
}

async fn review(cluster: &TestCluster, token: &str) -> Value {
    cluster.post("/apis/authentication.k8s.io/v1/tokenreviews", json!({"spec": {"token": token}})).await["status"]
        .take()
}

#[tokio::test]
async fn an_account_can_verify_a_token_by_the_published_key_even_after_a_restart() {
    let cluster = TestCluster::lasting(kicksled::Cluster::builder()).await;
    let token = token(&cluster, json!({})).await;
    let cluster = cluster.restart("*").await;
    let mut config = cluster.config();
    config.auth_info.token = Some(token.as_str().into());
    let get = async |path: &str| Call::new(config.clone().try_into().unwrap(), "GET", path).await.ok();

    let provider = get("/.well-known/openid-configuration").await;
    let key = &get(text(&provider["jwks_uri"]).strip_prefix(cluster.inner().url()).unwrap()).await["keys"][0];

    let (signed, signature) = token.rsplit_once('.').unwrap();
    let point = [vec![4], decode(text(&key["x"])), decode(text(&key["y"]))].concat();
    UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).verify(signed.as_bytes(), &decode(signature)).unwrap();
    let parts = Vec::from_iter(signed.split('.').map(|part| serde_json::from_slice::<Value>(&decode(part)).unwrap()));
    assert_eq!((&parts[0], &parts[1]["iss"]), (&json!({"alg": "ES256", "kid": key["kid"]}), &provider["issuer"]));

    // The server remembers this token by now, and must still look at the signature.
    let unsigned =
        format!("{}.{}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), signed.split('.').nth(1).unwrap());
    for wrong in [format!("{signed}."), format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode([1; 64])), unsigned] {
        assert_eq!(review(&cluster, &wrong).await["error"], "invalid bearer token");
    }
}

#[tokio::test]
async fn a_pods_token_names_its_node_but_outlives_it() {
    let cluster = TestCluster::bare().await;
    cluster.objects("ServiceAccount").create(named("default")).await;
    let node = cluster.nodes().create(named("n")).await;
    let spec = json!({"nodeName": "n", "containers": [{"name": "a", "image": "a"}]});
    cluster.pods().create(json!({"metadata": {"name": "p"}, "spec": spec})).await;
    let bound = async |kind, name| token(&cluster, json!({"boundObjectRef": {"kind": kind, "name": name}})).await;
    let tokens = [bound("Pod", "p").await, bound("Pod", "p").await, bound("Node", "n").await];

    cluster.nodes().delete("n").await;

    let extra = async |token, name| {
        review(&cluster, token).await["user"]["extra"][format!("authentication.kubernetes.io/{name}")][0].take()
    };
    assert_eq!(extra(&tokens[0], "node-uid").await, node["metadata"]["uid"]);
    assert!(text(&extra(&tokens[0], "credential-id").await).starts_with("JTI="));
    assert_ne!(extra(&tokens[0], "credential-id").await, extra(&tokens[1], "credential-id").await);
    assert_eq!(review(&cluster, &tokens[2]).await["error"], "the token's node, n, has been deleted");
}

#[tokio::test]
async fn a_secrets_token_is_good_while_the_secret_holds_it_and_its_account_exists() {
    let cluster = TestCluster::start().await;
    let (accounts, secrets) = (cluster.objects("ServiceAccount"), cluster.objects("Secret"));
    accounts.create(named("app")).await;
    let issue = async || {
        let metadata = json!({"name": "s", "annotations": {"kubernetes.io/service-account.name": "app"}});
        secrets.create(json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"})).await;
        cluster.settled().await;
        String::from_utf8(BASE64_STANDARD.decode(text(&secrets.get("s").await["data"]["token"])).unwrap()).unwrap()
    };
    let user = async |token: &str| review(&cluster, token).await["user"]["username"].take();
    let first = issue().await;
    assert_eq!(user(&first).await, "system:serviceaccount:default:app");

    secrets.delete("s").await;
    assert_eq!(user(&first).await, Value::Null);
    let second = issue().await;
    assert_eq!((user(&first).await, user(&second).await), (Value::Null, json!("system:serviceaccount:default:app")));

    accounts.delete("app").await;
    assert_eq!(user(&second).await, Value::Null);
    cluster.settled().await;
    assert_eq!(secrets.find("s").await, None);
}

#[tokio::test]
async fn a_token_that_was_not_issued_for_its_secret_is_left_alone() {
    let cluster = TestCluster::start().await;
    let (accounts, secrets) = (cluster.objects("ServiceAccount"), cluster.objects("Secret"));
    accounts.create(named("app")).await;
    let create = async |name: &str, uid: &str, data: Value| {
        let annotations =
            json!({"kubernetes.io/service-account.name": "app", "kubernetes.io/service-account.uid": uid});
        let metadata = json!({"name": name, "annotations": annotations});
        secrets.create(json!({"metadata": metadata, "type": "kubernetes.io/service-account-token", "data": data})).await
    };
    create("issued", "", json!({})).await;
    cluster.settled().await;

    let copy = create("copy", "", secrets.get("issued").await["data"].take()).await;
    let own = create("own", "", json!({"token": "bWluZQ==", "ca.crt": "bWluZQ=="})).await;
    let foreign = create("foreign", "another", json!({"token": "bWluZQ==", "note": "bWluZQ=="})).await;
    cluster.settled().await;
    let export = cluster.read("/kicksled/v1/export").await;
    let exported = |name| export["items"].as_array().unwrap().iter().find(|it| it["metadata"]["name"] == name).unwrap();
    assert_eq!((&exported("issued")["data"], &exported("own")["data"]), (&Value::Null, &own["data"]));
    accounts.delete("app").await;
    cluster.settled().await;

    assert_eq!(secrets.find("issued").await, None);
    assert_eq!(
        [secrets.get("copy").await, secrets.get("own").await, secrets.get("foreign").await],
        [copy, own, foreign]
    );
}

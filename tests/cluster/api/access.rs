//! RBAC and ServiceAccounts' tokens, where kicksled promises more than upstream or has no counterpart there.

use kube::Client;
use serde_json::{Value, json};

use crate::harness::{Call, TestCluster, named, text};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";

/// A new ServiceAccount, and a token for it.
async fn account(cluster: &TestCluster, name: &str) -> String {
    cluster.call("POST", ACCOUNTS).json(named(name)).await.ok();
    let request = cluster.call("POST", &format!("{ACCOUNTS}/{name}/token")).json(json!({})).await.ok();
    text(&request["status"]["token"]).to_owned()
}

fn call(cluster: &TestCluster, token: &str, method: &str, path: &str) -> Call {
    let mut config = cluster.config();
    config.auth_info.token = Some(token.into());
    Call::new(Client::try_from(config).unwrap(), method, path)
}

/// To the account of the same name, in the whole cluster.
async fn grant(cluster: &TestCluster, name: &str, rules: Value) {
    cluster
        .call("POST", &format!("{RBAC}/clusterroles"))
        .json(json!({"metadata": {"name": name}, "rules": rules}))
        .await
        .ok();
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "default", "name": name}]);
    let binding =
        json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects});
    cluster.call("POST", &format!("{RBAC}/clusterrolebindings")).json(binding).await.ok();
}

#[tokio::test]
async fn a_grant_and_a_revocation_hold_from_the_moment_that_their_writes_return() {
    let cluster = TestCluster::bare().await;
    let token = account(&cluster, "app").await;
    let list = async || call(&cluster, &token, "GET", "/apis/apps/v1/namespaces/default/deployments").await;
    assert_eq!(
        list().await.message(),
        "deployments.apps is forbidden: User \"system:serviceaccount:default:app\" cannot list resource \"deployments\" \
         in API group \"apps\" in the namespace \"default\""
    );

    grant(&cluster, "app", json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list"]}])).await;
    assert_eq!(list().await.code, 200);
    cluster.call("DELETE", &format!("{RBAC}/clusterroles/app")).await.ok();
    assert!(list().await.message().ends_with(r#"RBAC: clusterrole.rbac.authorization.k8s.io "app" not found"#));
    cluster.call("DELETE", &format!("{ACCOUNTS}/app")).await.ok();
    assert_eq!(list().await.code, 401);
}

#[tokio::test]
async fn a_token_outlives_a_restart_and_is_no_good_altered() {
    let cluster = TestCluster::lasting(kicksled::Cluster::builder()).await;
    let [token, theirs] = [account(&cluster, "app").await, account(&cluster, "boss").await];
    let cluster = cluster.restart("none").await;

    let [parts, their_parts] = [&token, &theirs].map(|token| Vec::from_iter(token.split('.')));
    assert_eq!(call(&cluster, &token, "GET", "/apis").await.code, 200);
    // The second is `{"alg":"none"}`, with no signature.
    for altered in
        [[parts[0], their_parts[1], parts[2]], ["eyJhbGciOiJub25lIn0", parts[1], ""], [parts[0], parts[1], ""]]
    {
        assert_eq!(call(&cluster, &altered.join("."), "GET", "/apis").await.code, 401, "{altered:?}");
    }
}

#[tokio::test]
async fn kicksleds_own_routes_need_a_cluster_admin_however_they_are_spelt() {
    let cluster = TestCluster::start().await;
    let [nearly, admin] = [account(&cluster, "nearly").await, account(&cluster, "boss").await];
    let paths = json!({"nonResourceURLs": ["*"], "verbs": ["*"]});
    grant(&cluster, "nearly", json!([paths, {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}])).await;
    grant(&cluster, "boss", json!([paths, {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])).await;

    for route in
        ["GET log", "GET export", "GET settle", "GET status/", "GET dashboard", "GET trace?of=1", "POST resume"]
    {
        let (method, path) = route.split_once(' ').unwrap();
        for start in ["/kicksled/v1", "/%6Bicksled/v1"] {
            let refusal = call(&cluster, &nearly, method, &format!("{start}/{path}")).await;
            assert!(refusal.message().ends_with("needs the role cluster-admin"), "{route}: {}", refusal.json);
        }
        assert_eq!(call(&cluster, &admin, method, &format!("/kicksled/v1/{path}")).await.code, 200, "{route}");
    }
}

#[tokio::test]
async fn the_owner_cannot_be_locked_out_and_the_default_roles_come_back_at_a_start() {
    let cluster = TestCluster::lasting(kicksled::Cluster::builder()).await;
    let token = account(&cluster, "app").await;
    for collection in ["clusterrolebindings", "clusterroles"] {
        cluster.call("DELETE", &format!("{RBAC}/{collection}")).await.ok();
    }
    assert_eq!(
        (cluster.call("GET", "/apis").await.code, call(&cluster, &token, "GET", "/apis").await.code),
        (200, 403)
    );

    let cluster = cluster.restart("*").await;

    assert_eq!(call(&cluster, &token, "GET", "/apis").await.code, 200);
}

#[tokio::test]
async fn a_role_that_gathers_others_takes_a_cluster_admin_and_a_vast_one_is_still_checked() {
    let cluster = TestCluster::bare().await;
    let token = account(&cluster, "app").await;
    let many = |stem: &str| Vec::from_iter((0..2000).map(|number| format!("{stem}{number}")));
    let vast = json!({"apiGroups": many("g"), "resources": many("r"), "verbs": many("v"), "resourceNames": many("n")});
    let own = json!({"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterroles"], "verbs": ["create"]});
    grant(&cluster, "app", json!([own, vast])).await;
    let create = async |role| call(&cluster, &token, "POST", &format!("{RBAC}/clusterroles")).json(role).await;

    assert_eq!(create(json!({"metadata": {"name": "same"}, "rules": [vast]})).await.code, 201);
    let mut wider = vast.clone();
    wider["verbs"][1999] = "escape".into();
    let refusal = create(json!({"metadata": {"name": "wider"}, "rules": [wider]})).await;
    assert!(refusal.message().contains(r#"Verbs:["escape"]"#), "{}", refusal.json);
    let thrice = create(json!({"metadata": {"name": "thrice"}, "rules": [vast, vast, vast]})).await;
    assert!(thrice.message().contains("too many to compare"), "{}", thrice.json);
    let gathering = json!({"metadata": {"name": "all"}, "aggregationRule": {"clusterRoleSelectors": [{}]}});
    assert_eq!(create(gathering).await.refusal(), (403, "Forbidden"));
}

#[tokio::test]
async fn a_certificate_is_approved_only_with_the_right_to_its_signer_and_never_for_the_masters() {
    use base64::Engine;
    let cluster = TestCluster::bare().await;
    let (token, requests) = (account(&cluster, "app").await, "/apis/certificates.k8s.io/v1/certificatesigningrequests");
    let group = json!(["certificates.k8s.io"]);
    let resources = json!(["certificatesigningrequests", "certificatesigningrequests/approval"]);
    grant(&cluster, "app", json!([{"apiGroups": group, "resources": resources, "verbs": ["create", "patch"]}])).await;
    let ask = async |organisation: &str| {
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::OrganizationName, organisation);
        let pem = params.serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap().pem().unwrap();
        let pem = base64::prelude::BASE64_STANDARD.encode(pem);
        let spec =
            json!({"request": pem, "signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"]});
        call(&cluster, &token, "POST", requests).json(json!({"metadata": {"name": "a"}, "spec": spec})).await
    };
    let approve = async || {
        let patch = json!({"metadata": {"labels": {"a": "b"}}, "status": {"conditions": [{"type": "Approved", "status": "True"}]}});
        call(&cluster, &token, "PATCH", &format!("{requests}/a/approval")).patch("merge", patch).await
    };

    assert_eq!(ask("system:masters").await.refusal(), (403, "Forbidden"));
    assert_eq!(ask("dev").await.ok()["spec"]["username"], "system:serviceaccount:default:app");
    assert!(approve().await.message().contains(r#"cannot approve resource "signers""#));
    let rule = json!({"apiGroups": group, "resources": ["signers"], "verbs": ["approve"], "resourceNames": ["kubernetes.io/*"]});
    let patch = json!([{"op": "add", "path": "/rules/-", "value": rule}]);
    cluster.call("PATCH", &format!("{RBAC}/clusterroles/app")).patch("json", patch).await.ok();
    assert_eq!(approve().await.ok()["metadata"]["labels"]["a"], "b");
}

#[tokio::test]
async fn a_token_is_good_until_its_time_and_only_from_its_own_cluster() {
    use kicksled_apiserver::{Credentials, Token};
    let folder = tempfile::tempdir().unwrap();
    let cluster = TestCluster::of(kicksled::Cluster::builder().data_dir(folder.path())).await;
    let identity: Value = std::fs::read_to_string(folder.path().join("identity.json")).unwrap().parse().unwrap();
    let credentials: Credentials = serde_json::from_value(identity["credentials"].clone()).unwrap();
    let stored = cluster.call("POST", ACCOUNTS).json(named("app")).await.ok();
    let (key, now) =
        (kicksled_store::Key::new("serviceaccounts", "default", "app"), jiff::Timestamp::now().as_second());

    let bytes = json!({"metadata": stored["metadata"]}).to_string();
    let value = Some(kicksled_apiserver::registry::decode_stored(&key, bytes.into()).unwrap());
    let mut snapshot = crate::harness::empty_api().store.snapshot();
    let origin = kicksled_store::Origin::new("test");
    snapshot
        .rehearse(kicksled_store::Commit { key: key.clone(), value, guards: Vec::new(), origin, rebase: None })
        .unwrap();

    // The API gives none for under ten minutes, so these are signed here.
    let strangers = Credentials::generate().unwrap();
    for (signer, end, code) in [(&credentials, now + 600, 200), (&credentials, now, 401), (&strangers, now + 600, 401)]
    {
        let account = snapshot.get(&key).unwrap();
        let token = Token { account, bound_to: None, audiences: Vec::new(), validity: [now - 600, end], seed: 0 };
        let token = token.signed(signer, &snapshot).unwrap();
        for path in ["/apis", "/version", "/readyz"] {
            assert_eq!(call(&cluster, &token, "GET", path).await.code, code, "{path}");
        }
    }
}

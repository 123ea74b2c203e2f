//! The two programs that envtest starts, started as it does, and `kicksled envtest`. Its own suites are in `tests/envtest`.

use std::net::TcpListener;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::api::Api;
use crate::machine::{Machine, Process, with_timeout};

const POD: &str = "metadata: {name: a}\nspec: {serviceAccountName: absent, containers: [{name: a, image: a}]}";

/// A machine with the links, and with certificates such as envtest makes.
struct Plane {
    machine: Machine,
    assets: PathBuf,
    etcd_url: String,
}

impl Plane {
    async fn new() -> Self {
        let machine = Machine::new();
        let assets = machine.run("envtest").await.stdout.trim().into();
        Self { machine, assets, etcd_url: String::new() }
    }

    /// envtest picks its ports beforehand and polls, so this does too.
    async fn start(&self, name: &str, flags: impl Fn(u16) -> String, controllers: &str) -> (Process, u16) {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new(self.assets.join(name));
        command
            .args(flags(port).split_whitespace())
            .current_dir(self.machine.path(""))
            .env("KICKSLED_CONTROLLERS", controllers);
        let process = Process::spawn(&mut command);
        with_timeout(async { while TcpStream::connect(("127.0.0.1", port)).await.is_err() {} }).await;
        (process, port)
    }

    async fn etcd(&mut self) -> Process {
        let (etcd, port) = self
            .start("etcd", |port| format!("--data-dir=kept --listen-client-urls http://localhost:{port}"), "")
            .await;
        self.etcd_url = format!("http://127.0.0.1:{port}");
        etcd
    }

    async fn apiserver(&self, more: &str, controllers: &str) -> (Process, Api) {
        let server = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let [mut authority, mut admin] = [(); 2].map(|()| CertificateParams::default());
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        admin.distinguished_name.push(DnType::OrganizationName, "system:masters");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        self.machine.write("certs/apiserver.crt", server.cert.pem());
        self.machine.write("certs/apiserver.key", server.signing_key.serialize_pem());
        self.machine.write("certs/clients.crt", authority.pem());

        let usual = "--cert-dir=certs --client-ca-file=certs/clients.crt --authorization-mode=RBAC --allow-privileged=true \
            --disable-admission-plugins=ServiceAccount --service-cluster-ip-range=10.0.0.0/24 --bind-address=127.0.0.1";
        let flags = |port| format!("{usual} --secure-port={port} --etcd-servers={} {more}", self.etcd_url);
        let (process, port) = self.start("kube-apiserver", flags, controllers).await;
        let [trusted, certificate, key] =
            [server.cert.pem(), admin.signed_by(&key, &authority).unwrap().pem(), key.serialize_pem()]
                .map(|pem| BASE64_STANDARD.encode(pem));
        let kubeconfig = json!({
            "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "users": [{"name": "a", "user": {"client-certificate-data": certificate, "client-key-data": key}}],
            "clusters": [{"name": "a", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": trusted}}],
        });
        self.machine.write("kubeconfig", kubeconfig.to_string());
        let api = Api::connect(&self.machine.path("kubeconfig")).await;
        api.settled().await;
        (process, api)
    }
}

/// What it wrote to standard error.
async fn stop(process: Process) -> String {
    process.signal(Signal::TERM);
    let ended = process.wait().await;
    assert!(ended.status.success(), "{ended:?}");
    ended.stderr
}

#[tokio::test]
async fn no_controller_runs_unless_it_is_named_and_the_objects_outlast_a_restart() {
    let mut plane = Plane::new().await;
    let etcd = plane.etcd().await;
    let (apiserver, api) = plane.apiserver("", "").await;

    assert_eq!(api.send("POST", "pods", "application/yaml", POD).await.0, 201);
    assert_eq!(api.object("pods/a").await["spec"].get("volumes"), None);
    assert_eq!(api.object("services/kubernetes").await["spec"]["clusterIP"], "10.0.0.1");
    assert_eq!(api.get("/api/v1/nodes").await["items"], json!([]));
    assert_eq!([api.names("serviceaccounts").await, api.names("configmaps").await], [[""; 0]; 2]);
    assert!(plane.machine.run("settle --kubeconfig kubeconfig").await.status.success());
    assert_eq!([stop(apiserver).await, stop(etcd).await], [""; 2]);

    let _etcd = plane.etcd().await;
    let (_apiserver, api) = plane.apiserver("", "serviceaccount").await;
    assert_eq!([api.names("pods").await, api.names("serviceaccounts").await], [["a"], ["default"]]);
}

#[tokio::test]
async fn a_flag_that_would_change_behaviour_is_named_in_a_warning_and_a_harmless_one_is_not() {
    let mut plane = Plane::new().await;
    let _etcd = plane.etcd().await;

    let flags = "--feature-gates Foo=true --v=4 --enable-admission-plugins=Priority,EventRateLimit --profiling";
    let (apiserver, _) = plane.apiserver(flags, "").await;

    let warning = |flag| format!("kicksled: warning: kicksled does not support {flag}, and ignores it\n");
    assert_eq!(
        stop(apiserver).await,
        warning("--enable-admission-plugins=EventRateLimit") + &warning("--feature-gates")
    );
}

#[tokio::test]
async fn tokens_have_the_issuer_and_the_key_that_are_given() {
    let (mut plane, key) = (Plane::new().await, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    let _etcd = plane.etcd().await;
    plane.machine.write("signer.key", key.serialize_pem());

    let flags = "--service-account-issuer=https://issuer.test --service-account-signing-key-file=signer.key";
    let (_apiserver, api) = plane.apiserver(flags, "").await;

    assert_eq!(api.get("/.well-known/openid-configuration").await["issuer"], "https://issuer.test");
    let x = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(&key.public_key_raw()[1..33]);
    assert_eq!(api.get("/openid/v1/jwks").await["keys"][0]["x"], x);
}

#[tokio::test]
async fn the_admission_flags_choose_the_plugins_and_a_wrong_name_is_refused() {
    let mut plane = Plane::new().await;
    let _etcd = plane.etcd().await;
    let flags = "--enable-admission-plugins=AlwaysPullImages --disable-admission-plugins=DefaultTolerationSeconds";
    let (_apiserver, api) = plane.apiserver(flags, "").await;

    assert_eq!(api.send("POST", "pods", "application/yaml", &POD.replace("image: a", "image: \"a:1\"")).await.0, 201);
    let spec = &api.object("pods/a").await["spec"];
    assert_eq!((&spec["containers"][0]["imagePullPolicy"], spec.get("tolerations")), (&json!("Always"), None));
    assert_eq!(api.send("POST", "/api/v1/nodes", "application/yaml", "metadata: {name: a}").await.0, 201);
    assert_eq!(api.get("/api/v1/nodes/a").await["spec"]["taints"][0]["key"], "node.kubernetes.io/not-ready");

    for (flags, why) in [
        ("--disable-admission-plugins=Quota", r#"disable-admission-plugins plugin "Quota" is unknown"#),
        ("--disable-admission-plugins=Priority --enable-admission-plugins=Priority", "overlapped"),
        ("--admission-control=Priority --enable-admission-plugins=Priority", "mutually exclusive"),
    ] {
        let mut command = Command::new(plane.assets.join("kube-apiserver"));
        let ended = Process::spawn(command.args(flags.split(' ')).arg("--secure-port=0")).wait().await;
        assert!(!ended.status.success() && ended.stderr.contains(why), "{ended:?}");
    }
}

#[tokio::test]
async fn an_owner_reference_can_be_made_to_need_the_rights_that_it_stands_for() {
    const YAML: &str = "application/yaml";
    const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";
    let mut plane = Plane::new().await;
    let _etcd = plane.etcd().await;
    let flags = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement";
    let (_apiserver, admin) = plane.apiserver(flags, "").await;
    let rules = "rules: [{apiGroups: [''], resources: [secrets], verbs: [create, patch]},
        {apiGroups: [''], resources: [pods/finalizers], resourceNames: [own], verbs: [update]}]";
    let binding = "roleRef: {kind: Role, name: a}\nsubjects: [{kind: ServiceAccount, name: a}]";
    for (path, rest) in
        [("serviceaccounts", ""), (&format!("{RBAC}/roles"), rules), (&format!("{RBAC}/rolebindings"), binding)]
    {
        assert_eq!(admin.send("POST", path, YAML, &format!("metadata: {{name: a}}\n{rest}")).await.0, 201);
    }
    let issued: Value =
        serde_json::from_str(&admin.send("POST", "serviceaccounts/a/token", YAML, "spec: {}").await.1).unwrap();
    let mut kubeconfig: Value = serde_json::from_str(&plane.machine.read("kubeconfig")).unwrap();
    kubeconfig["users"][0]["user"] = json!({"token": issued["status"]["token"]});
    plane.machine.write("limited", kubeconfig.to_string());
    let api = Api::connect(&plane.machine.path("limited")).await;
    let owned_by = |name: &str| {
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "blockOwnerDeletion": true});
        json!({"metadata": {"name": "a", "ownerReferences": [owner]}}).to_string()
    };

    assert!(api.send("POST", "secrets", YAML, &owned_by("other")).await.1.contains("can't set finalizers on"));
    assert_eq!(api.send("POST", "secrets", YAML, &owned_by("own")).await.0, 201);
    let changed = api.send("PATCH", "secrets/a", "application/merge-patch+json", &owned_by("other")).await;
    assert!(changed.1.contains("a resource you can't delete"), "{changed:?}");
}

const JOB: &str = "metadata: {name: a}
spec: {template: {spec: {restartPolicy: Never, serviceAccountName: absent, containers: [{name: a, image: a}]}}}";
const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";

#[tokio::test]
async fn a_workloads_pods_need_no_service_account_when_that_plugin_is_off() {
    let mut plane = Plane::new().await;
    let _etcd = plane.etcd().await;
    let (_apiserver, api) = plane.apiserver("", "job").await;

    assert_eq!(api.send("POST", JOBS, "application/yaml", JOB).await.0, 201);
    api.settled().await;

    assert_eq!(api.names("pods").await.len(), 1);
}

#[tokio::test]
async fn a_deleted_job_waits_for_the_garbage_collector_only_if_that_is_enabled() {
    for (flag, left) in [("", 1), ("--enable-garbage-collector", 1), ("--enable-garbage-collector=false", 0)] {
        let mut plane = Plane::new().await;
        let _etcd = plane.etcd().await;
        let (apiserver, api) = plane.apiserver(flag, "").await;
        assert_eq!(api.send("POST", JOBS, "application/yaml", JOB).await.0, 201);

        assert_eq!(api.send("DELETE", &format!("{JOBS}/a"), "application/json", "").await.0, 200);

        assert_eq!((api.names(JOBS).await.len(), &*stop(apiserver).await), (left, ""), "{flag}");
    }
}

#[tokio::test]
async fn help_succeeds_and_offers_no_insecure_port() {
    let plane = Plane::new().await;
    for name in ["etcd", "kube-apiserver"] {
        let help = Process::spawn(Command::new(plane.assets.join(name)).arg("--help")).wait().await;

        assert!(help.status.success() && !help.stdout.contains("--insecure-port"), "{help:?}");
    }
}

#[tokio::test]
async fn a_command_that_never_starts_kicksled_fails_and_one_that_fails_keeps_its_code() {
    let machine = Machine::new();
    machine.write("exit", "exit $1");

    assert!(machine.run("envtest -- sh exit 0").await.refusal().contains("never started kicksled"));
    assert_eq!(machine.run("envtest -- sh exit 3").await.status.code(), Some(3));
    assert_eq!(machine.list("tmp"), [""; 0]);
}

#[tokio::test]
async fn what_envtest_would_have_thrown_away_is_said_once_the_command_has_ended() {
    let machine = Machine::new();
    // As a kubebuilder Makefile does, it points KUBEBUILDER_ASSETS elsewhere.
    let line = r#"KUBEBUILDER_ASSETS=/elsewhere "$TEST_ASSET_KUBE_APISERVER" --runtime-config=x --secure-port=many 2>/dev/null"#;
    machine.write("suite", format!("{line}\n{line}\ntrue"));

    let ended = machine.run("envtest -- sh suite").await;

    assert_eq!(ended.stderr.matches("kube-apiserver could not start: --secure-port=many").count(), 1, "{ended:?}");
    assert!(ended.status.code() == Some(1) && ended.stderr.contains("never started kicksled"), "{ended:?}");
}

#[tokio::test]
async fn a_misspelt_controller_is_refused_before_the_command_runs() {
    let machine = Machine::new();

    let ended =
        Process::spawn(machine.command("envtest -- touch ran").env("KICKSLED_CONTROLLERS", "garbage")).wait().await;

    assert!(ended.refusal().starts_with(r#"KICKSLED_CONTROLLERS: there is no controller "garbage""#));
    assert!(!Path::exists(&machine.path("ran")));
}

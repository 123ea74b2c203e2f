//! The admission chain: what a plugin reads is guarded, what it writes joins the transaction, and it can be switched off.

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::Stop;
use kicksled_apiserver::admission::{AdmissionFlags, Attributes, Context, Operation, Plugin};
use kicksled_apiserver::registry::{Action, Registry, Request, Subresource, Write, decode_stored};
use kicksled_model::Object;
use kicksled_model::json::text;
use kicksled_model::patch::Patch;
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Commit, Key, Origin, Retention, Snapshot, Transaction, Writer};
use serde_json::{Value, json};

const PRIORITY_CLASSES: &str = "priorityclasses.scheduling.k8s.io";

struct Cluster(Registry, Snapshot<Object>);

impl Cluster {
    fn empty(flags: &AdmissionFlags) -> Self {
        let writer = Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default());
        let registry = Registry::new("10.96.0.0/16".parse().unwrap()).with_admission_flags(flags);
        Self(registry, writer.unwrap().snapshot().clone())
    }

    fn without(plugins: &[String]) -> Self {
        let mut cluster = Self::empty(&AdmissionFlags::new(Vec::new(), plugins.to_vec()).unwrap());
        cluster.create("namespaces", json!({"metadata": {"name": "default"}}));
        cluster
    }

    fn prepare(&self, collection: &str, object: Value) -> Result<Transaction<Object>, Stop> {
        let kind = self.0.catalog().by_collection(collection).unwrap();
        let write = Write::new(kind.key("default", text(&object["metadata"]["name"])), Action::Create(object));
        let request = Request::new(kind, write, Origin::new("test"));
        Ok(self.0.prepare(&self.1, &request, Timestamp::UNIX_EPOCH, &mut Rng::with_seed(1))?.transaction.unwrap())
    }

    fn create(&mut self, collection: &str, object: Value) {
        self.1.rehearse(self.prepare(collection, object).unwrap()).unwrap();
    }
}

fn pod(account: &str) -> Value {
    json!({"metadata": {"name": "a"}, "spec": {"serviceAccountName": account, "containers": [{"name": "a", "image": "a"}]}})
}

fn default_priority(name: &str) -> Value {
    json!({"metadata": {"name": name}, "value": 1, "globalDefault": true})
}

#[test]
fn a_write_loses_the_race_only_to_what_its_plugins_read() {
    let account = |name: &str| json!({"metadata": {"name": name}});
    for (first, second, loses) in [
        (("serviceaccounts", account("default")), ("pods", pod("default")), true),
        (("serviceaccounts", account("other")), ("pods", pod("default")), false),
        ((PRIORITY_CLASSES, default_priority("a")), ("pods", pod("default")), true),
        ((PRIORITY_CLASSES, default_priority("a")), (PRIORITY_CLASSES, default_priority("b")), true),
    ] {
        let (mut cluster, case) = (Cluster::without(&[]), format!("{second:?} after {first:?}"));
        let late = cluster.prepare(second.0, second.1).unwrap();
        cluster.create(first.0, first.1);
        assert_eq!(cluster.1.rehearse(late).is_err_and(|refusal| refusal.is_lost_race()), loses, "{case}");
    }
}

#[test]
fn a_disabled_plugin_does_not_run_and_the_others_do() {
    let denial = Cluster::without(&[]).prepare("pods", pod("missing")).unwrap_err();
    assert!(denial.to_string().contains(r#"serviceaccount "missing" not found"#), "{denial}");

    let made = Cluster::without(&["ServiceAccount".to_owned()]).prepare("pods", pod("missing")).unwrap();
    let spec = &made.writes[0].value.as_ref().unwrap().value.view::<Value>()["spec"];
    assert_eq!((&spec["volumes"], &spec["priority"]), (&Value::Null, &json!(0)));
}

/// Allows two Secrets, and counts them in the status of the ResourceQuota `secrets`.
struct SecretQuota;

fn quota_key() -> Key {
    Key::new("resourcequotas", "default", "secrets")
}

fn used(quota: &Object) -> u32 {
    quota.field(&["status", "used", "secrets"]).map_or(0, |count| count.parse().unwrap())
}

impl Plugin for SecretQuota {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Create, "secrets")
    }

    fn validate(&self, request: &Attributes<'_>, secret: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let used = cx.get(&quota_key()).map_or(0, |quota| used(&quota.value));
        if used >= 2 {
            return Err(request.forbid(secret, "exceeded quota"));
        }
        let patch = Patch::Merge(json!({"status": {"used": {"secrets": (used + 1).to_string()}}}));
        cx.write(Write::new(quota_key(), Action::Patch(patch)).to(Subresource::Status));
        Ok(())
    }
}

#[test]
fn what_a_plugin_writes_lands_with_the_request_or_not_at_all() {
    let Cluster(registry, snapshot) = Cluster::without(&[]);
    let mut cluster = Cluster(registry.with_admission_plugin(&SecretQuota), snapshot);
    let refusal = cluster.prepare("secrets", named("a")).unwrap_err().to_string();
    assert_eq!(refusal, r#"resourcequotas "secrets" not found"#);

    cluster.create("resourcequotas", named("secrets"));
    let counts = |cluster: &Cluster| (cluster.1.count("secrets"), used(&cluster.1.get(&quota_key()).unwrap().value));
    let [first, second] = ["a", "b"].map(|name| cluster.prepare("secrets", named(name)).unwrap());
    cluster.1.rehearse(first).unwrap();
    assert!(cluster.1.rehearse(second).unwrap_err().is_lost_race());
    assert_eq!(counts(&cluster), (1, 1));

    cluster.create("secrets", named("b"));
    assert_eq!(counts(&cluster), (2, 2));
    assert!(cluster.prepare("secrets", named("c")).unwrap_err().to_string().contains("exceeded quota"));
}

impl Cluster {
    /// Puts an object in the store with no checks, as an older release might have.
    fn plant(&mut self, collection: &str, mut object: Value) {
        let key = Key::new(collection, "default", "old");
        object["metadata"] = json!({"name": "old", "namespace": "default", "uid": "1"});
        let value = decode_stored(&key, Object::from_tree(object).unwrap().as_ref().to_vec().into()).ok();
        self.1.rehearse(Commit { key, value, guards: Vec::new(), origin: Origin::new("test"), rebase: None }).unwrap();
    }
}

fn named(name: impl ToString) -> Value {
    json!({"metadata": {"name": name.to_string()}})
}

#[test]
fn writes_admitted_from_one_snapshot_all_land_until_the_quota_is_full() {
    let mut cluster = Cluster::without(&[]);
    let early = cluster.prepare("secrets", named("early")).unwrap();
    let (hard, used) = (json!({"secrets": "100", "not a name": "1"}), json!({"secrets": "0"}));
    cluster.plant("resourcequotas", json!({"spec": {"hard": hard}, "status": {"hard": hard, "used": used}}));
    assert!(cluster.1.rehearse(early).unwrap_err().is_lost_race());

    let unlimited = cluster.prepare("configmaps", named("a")).unwrap();
    let batch = Vec::from_iter((0..256).map(|number| cluster.prepare("secrets", named(number)).unwrap()));
    let refusals = Vec::from_iter(batch.into_iter().filter_map(|write| cluster.1.rehearse(write).err()));

    assert!(refusals.len() == 156 && refusals.iter().all(|refusal| refusal.is_lost_race()));
    assert_eq!(cluster.1.count("secrets"), 100);
    assert_eq!(self::used(&cluster.1.get(&Key::new("resourcequotas", "default", "old")).unwrap().value), 100);
    cluster.1.rehearse(unlimited).unwrap();
}

#[test]
fn an_invalid_limit_range_that_was_stored_refuses_no_pod() {
    let mut cluster = Cluster::without(&[]);
    cluster.plant("limitranges", json!({"spec": {"limits": [{"type": "Container", "default": {"gpus": "1"}}]}}));
    cluster.create("pods", pod("default"));
}

#[test]
fn an_optional_plugin_acts_only_if_it_is_enabled() {
    let pod = |spec: Value| {
        let mut pod = pod("default");
        spec.as_object().unwrap().iter().for_each(|(field, value)| pod["spec"][field] = value.clone());
        ("pods", pod)
    };
    let device = json!({"containers": [{"name": "a", "image": "a", "resources": {"limits": {"a.io/gpu": "1"}}}]});
    let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]});
    let exposed = json!({"metadata": {"name": "a"}, "spec": {"ports": [{"port": 80}], "externalIPs": ["192.0.2.1"]}});
    for (plugin, (collection, object), sign) in [
        ("ExtendedResourceToleration", pod(device), r#""key":"a.io/gpu""#),
        ("LimitPodHardAntiAffinityTopology", pod(json!({"affinity": {"podAntiAffinity": terms}})), "but only key"),
        ("PodNodeSelector", pod(json!({})), r#""nodeSelector":{"disk":"ssd"}"#),
        ("PodNodeSelector", pod(json!({"nodeSelector": {"disk": "tape"}})), "conflicts with its namespace"),
        ("DenyServiceExternalIPs", ("services", exposed), "external IPs is denied"),
    ] {
        for enabled in [vec![], vec![plugin.to_owned()]] {
            let is_enabled = !enabled.is_empty();
            let mut cluster = Cluster::empty(&AdmissionFlags::new(enabled, Vec::new()).unwrap());
            let annotations = json!({"scheduler.alpha.kubernetes.io/node-selector": "disk=ssd"});
            cluster.create("namespaces", json!({"metadata": {"name": "default", "annotations": annotations}}));
            let outcome = cluster.prepare(collection, object.clone()).map_or_else(
                |refusal| refusal.to_string(),
                |made| made.writes[0].value.as_ref().unwrap().value.view::<Value>().to_string(),
            );
            assert_eq!(outcome.contains(sign), is_enabled, "{plugin}: {outcome}");
        }
    }
}

#[test]
fn a_missing_namespace_is_refused_created_or_overlooked_as_the_flags_say() {
    let writes = |only: &[&str]| {
        let flags = AdmissionFlags::only(only.iter().map(|name| (*name).to_owned()).collect()).unwrap();
        Cluster::empty(&flags).prepare("secrets", named("a")).ok().map(|made| made.writes.len())
    };
    assert_eq!(writes(&["NamespaceExists"]), None);
    assert_eq!(writes(&["NamespaceAutoProvision", "NamespaceLifecycle", "NamespaceExists"]), Some(2));
    assert_eq!(writes(&["AlwaysAdmit"]), Some(1));
}

#[test]
fn the_manual_names_every_plugin() {
    let manual = include_str!("../../../docs/admission.md");
    assert_eq!(kicksled_apiserver::admission_plugins().find(|name| !manual.contains(&format!("`{name}`"))), None);
}

//! The admission chain: what a plugin reads is guarded, what it writes joins the transaction, and it can be switched off.

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::Stop;
use kicksled_apiserver::admission::{Attributes, Context, Operation, Plugin};
use kicksled_apiserver::registry::{Action, Registry, Request, Subresource, Write, decode_stored};
use kicksled_model::Object;
use kicksled_model::json::text;
use kicksled_model::patch::Patch;
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Key, Origin, Retention, Snapshot, Transaction, Writer};
use serde_json::{Value, json};

const PRIORITY_CLASSES: &str = "priorityclasses.scheduling.k8s.io";

struct Cluster(Registry, Snapshot<Object>);

impl Cluster {
    fn without(plugins: &[String]) -> Self {
        let writer = Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default());
        let registry = Registry::new("10.96.0.0/16".parse().unwrap()).without_admission_plugins(plugins);
        let mut cluster = Self(registry, writer.unwrap().snapshot().clone());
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
    let named = |name: &str| json!({"metadata": {"name": name}});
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

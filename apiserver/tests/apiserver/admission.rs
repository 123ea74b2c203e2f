//! The admission chain: what a plugin reads is guarded, and a plugin can be switched off.

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::Stop;
use kicksled_apiserver::registry::{Action, Registry, Request, Write, decode_stored};
use kicksled_model::Object;
use kicksled_model::json::text;
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Commit, Origin, Retention, Snapshot, Writer};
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

    fn prepare(&self, collection: &str, object: Value) -> Result<Commit<Object>, Stop> {
        let kind = self.0.catalog().by_collection(collection).unwrap();
        let write = Write::new(kind.key("default", text(&object["metadata"]["name"])), Action::Create(object));
        let request = Request::new(kind, write, Origin::new("test"));
        Ok(self.0.prepare(&self.1, &request, Timestamp::UNIX_EPOCH, &mut Rng::with_seed(1))?.commit.unwrap())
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

    let commit = Cluster::without(&["ServiceAccount".to_owned()]).prepare("pods", pod("missing")).unwrap();
    let spec = &commit.value.unwrap().value.view::<Value>()["spec"];
    assert_eq!((&spec["volumes"], &spec["priority"]), (&Value::Null, &json!(0)));
}

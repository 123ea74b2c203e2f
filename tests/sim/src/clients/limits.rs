//! The objects that compete for quotas and for the nodes' GPUs. They have a namespace of their own, so that all other
//! Pods are sure to run.

use fastrand::Rng;
use kicksled_model::api::{PriorityClass, ReplicaSet, ResourceQuota};
use kicksled_store::Key;
use serde_json::{Value, json};

use super::{Kind, PODS, SERVICES, pick};

pub(crate) const LIMITED_NAMESPACE: &str = "limited";
pub(crate) const GPU: &str = "example.test/gpu";
/// The key of a `NoExecute` taint, which some Pods tolerate.
pub(crate) const DRAINING: &str = "example.test/draining";
pub(crate) const QUOTAS: Kind = ResourceQuota::COLLECTION;

const URGENT: &str = "urgent";

/// Each is listed as often as it should come up.
pub(super) const COMPETING: [Kind; 12] = [
    PODS,
    PODS,
    PODS,
    PODS,
    PODS,
    PODS,
    SERVICES,
    QUOTAS,
    QUOTAS,
    QUOTAS,
    ReplicaSet::COLLECTION,
    PriorityClass::COLLECTION,
];

pub(super) fn manifest(kind: Kind, random: &mut Rng) -> (Key, Value) {
    let (name, mut manifest) = match kind {
        PODS => {
            let mut spec = pod_spec(random);
            spec["nodeName"] = pick(random, &["", "", "", "kicksled"]).into();
            (format!("g{}", random.u8(..12)), json!({"spec": spec}))
        }
        SERVICES => (format!("h{}", random.u8(..3)), json!({"spec": {"clusterIP": "None"}})),
        QUOTAS => {
            let mut hard = json!({"count/pods": random.u8(1..6), "services": random.u8(..3)});
            if random.bool() {
                hard[format!("requests.{GPU}")] = random.u8(1..7).into();
            }
            (format!("q{}", random.u8(..2)), json!({"spec": {"hard": hard}}))
        }
        ReplicaSet::COLLECTION => {
            let labels = json!({"of": "trainer"});
            let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(random)});
            let mut spec =
                json!({"replicas": random.u8(..4), "selector": {"matchLabels": labels}, "template": template});
            // Its Pods would be refused for as long as there is no such class.
            spec["template"]["spec"]["priorityClassName"].take();
            ("trainer".to_owned(), json!({"spec": spec}))
        }
        _ => return (Key::new(kind, "", URGENT), json!({"metadata": {"name": URGENT}, "value": 10})),
    };
    manifest["metadata"]["name"] = name.as_str().into();
    (Key::new(kind, LIMITED_NAMESPACE, &name), manifest)
}

fn pod_spec(random: &mut Rng) -> Value {
    json!({
        "containers": [{"name": "main", "image": "app", "resources": {"limits": {GPU: random.u8(1..3)}}}],
        "priorityClassName": pick(random, &["", "", URGENT]),
        "tolerations": random.bool().then(|| json!([{"key": DRAINING, "operator": "Exists"}])),
    })
}

//! Objects that a data directory may hold from before their kinds were validated. They are refused today, but one that
//! is stored can still be changed, and stops nothing.

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, Registry, Request, Write, decode_stored};
use kicksled_model::Object;
use kicksled_model::patch::Patch;
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Commit, Origin, Retention, Snapshot, Transaction, Writer};
use serde_json::{Value, json};

struct Cluster(Registry, Snapshot<Object>);

impl Cluster {
    fn with_namespace(labels: Value) -> Self {
        let writer = Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default());
        let mut cluster = Self(Registry::new("10.96.0.0/16".parse().unwrap()), writer.unwrap().snapshot().clone());
        cluster.store("namespace", json!({"metadata": {"labels": labels}, "status": {"phase": "Active"}}));
        cluster
    }

    /// With no validation. Every object is named `a`.
    fn store(&mut self, kind: &str, mut object: Value) {
        let key = self.0.catalog().by_name(kind).unwrap().key("a", "a");
        let fields = [("name", "a"), ("uid", "1"), ("namespace", key.scope())];
        for (field, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
            object["metadata"][field] = value.into();
        }
        let metadata = object.as_object_mut().unwrap().remove("metadata").unwrap();
        let text = format!(r#"{{"metadata":{metadata},{}"#, &object.to_string()[1..]);
        let value = Some(decode_stored(&key, text.into()).unwrap());
        let commit = Commit { key, value, guards: Vec::new(), origin: Origin::new("test"), rebase: None };
        self.1.rehearse(Transaction::from(commit)).unwrap();
    }

    fn attempt(&self, kind: &str, action: Action) -> Result<(), String> {
        let kind = self.0.catalog().by_name(kind).unwrap();
        let request = Request::new(kind.clone(), Write::new(kind.key("a", "a"), action), Origin::new("test"));
        let prepared = self.0.prepare(&self.1, &request, Timestamp::UNIX_EPOCH, &mut Rng::with_seed(1));
        prepared.map(drop).map_err(|why| why.to_string())
    }

    fn create(&self, kind: &str, mut object: Value) -> Result<(), String> {
        object["metadata"]["name"] = "a".into();
        self.attempt(kind, Action::Create(object))
    }

    fn relabel(&self, kind: &str) -> Result<(), String> {
        self.attempt(kind, Action::Patch(Patch::Merge(json!({"metadata": {"labels": {"new": "label"}}}))))
    }
}

#[test]
fn an_invalid_object_is_refused_but_a_stored_one_can_be_labelled() {
    let queuing = json!({"type": "Queue", "queuing": {"queues": 2}});
    let driver = json!({"attachRequired": true, "volumeLifecycleModes": ["Persistent"], "fsGroupPolicy": "Always"});
    let attachment = json!({"attacher": "a", "nodeName": "a", "source": {}});
    for (kind, object, error) in [
        ("flowschema", json!({"spec": {"rules": [{"subjects": [{"kind": "User"}]}]}}), "subjects[0].user: Required"),
        (
            "prioritylevelconfiguration",
            json!({"spec": {"type": "Limited", "limited": {"limitResponse": queuing}}}),
            "queuing.handSize: Invalid value: 8",
        ),
        ("csidriver", json!({"spec": driver}), "spec.fsGroupPolicy: Unsupported"),
        ("csinode", json!({"spec": {"drivers": [{"name": "a", "nodeID": ""}]}}), "drivers[0].nodeID: Required"),
        ("csistoragecapacity", json!({"storageClassName": "A"}), "storageClassName: Invalid"),
        ("volumeattachment", json!({"spec": attachment}), "spec.source: Required"),
        ("volumeattributesclass", json!({"driverName": "a"}), "parameters: Required"),
        ("runtimeclass", json!({"handler": "a.b"}), "handler: Invalid"),
        ("validatingadmissionpolicy", json!({"spec": {"failurePolicy": "Fail"}}), "spec.matchConstraints: Required"),
        ("validatingadmissionpolicybinding", json!({"spec": {"policyName": "a"}}), "validationActions: Required"),
    ] {
        let mut cluster = Cluster::with_namespace(json!({}));
        let refusal = cluster.create(kind, object.clone()).unwrap_err();
        assert!(refusal.contains(error), "{refusal}");
        cluster.store(kind, object);
        assert_eq!(cluster.relabel(kind), Ok(()));
    }
}

#[test]
fn an_update_may_not_add_an_error_or_change_what_is_immutable() {
    let mut cluster = Cluster::with_namespace(json!({}));
    cluster.store("runtimeclass", json!({"handler": "a.b"}));
    for (patch, error) in [
        (json!({"overhead": {"podFixed": {"cpu": "-1"}}}), "is invalid: overhead.podFixed[cpu]: Invalid"),
        (json!({"handler": "a"}), "field is immutable"),
    ] {
        let refusal = cluster.attempt("runtimeclass", Action::Patch(Patch::Merge(patch))).unwrap_err();
        assert!(refusal.contains(error), "{refusal}");
    }
}

#[test]
fn a_stored_policy_is_enforced_only_if_it_is_valid() {
    for (expression, is_enforced) in [("false", true), ("this is no CEL", false)] {
        let mut cluster = Cluster::with_namespace(json!({}));
        let rule =
            json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"], "scope": "*"});
        let constraints = json!({"resourceRules": [rule], "matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}});
        let validations = json!([{"expression": expression}]);
        let spec = json!({"failurePolicy": "Fail", "matchConstraints": constraints, "validations": validations});
        cluster.store("validatingadmissionpolicy", json!({"spec": spec}));
        cluster.store(
            "validatingadmissionpolicybinding",
            json!({"spec": {"policyName": "a", "validationActions": ["Deny"]}}),
        );
        assert_eq!(cluster.create("configmap", json!({})).is_err(), is_enforced);
    }
}

#[test]
fn a_stored_level_of_pod_security_that_is_invalid_stops_nothing() {
    let cluster = Cluster::with_namespace(json!({"pod-security.kubernetes.io/enforce": "strict"}));
    assert_eq!(cluster.create("pod", json!({"spec": {"containers": [{"name": "a", "image": "a"}]}})), Ok(()));
    assert_eq!(cluster.relabel("namespace"), Ok(()));
}

use kicksled_model::schema::Schema;
use kicksled_model::{conform, time};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::trees;

fn conformed(kind: &str, mut object: Value) -> Value {
    assert_eq!(conform(Schema::builtin("v1", kind).unwrap(), &mut object).unwrap(), [""; 0]);
    object
}

fn refusal(kind: &str, mut object: Value) -> String {
    conform(Schema::builtin("v1", kind).unwrap(), &mut object).unwrap_err().to_string()
}

#[test]
fn plain_structs_and_scalars_without_omitempty_are_always_there() {
    assert_eq!(
        conformed("Service", json!({"spec": {"ports": [null]}, "status": null})),
        json!({"metadata": {}, "spec": {"ports": [{"port": 0, "targetPort": 0}]}, "status": {"loadBalancer": {}}}),
    );
}

#[test]
fn empty_values_are_dropped_unless_the_field_is_a_pointer() {
    let pod = json!({
        "metadata": {"name": "", "labels": {}, "finalizers": [], "generation": 0, "creationTimestamp": null},
        "spec": {"hostNetwork": false, "hostUsers": false, "priority": 0, "affinity": {}, "securityContext": null},
    });
    assert_eq!(
        conformed("Pod", pod),
        json!({
            "metadata": {},
            "spec": {"containers": null, "hostUsers": false, "priority": 0, "affinity": {}},
            "status": {},
        }),
    );
}

#[test]
fn a_null_in_a_map_is_its_zero_value() {
    assert_eq!(conformed("ConfigMap", json!({"data": {"a": null}}))["data"], json!({"a": ""}));
}

#[test]
fn the_outermost_type_is_left_alone() {
    assert_eq!(
        conformed("Secret", json!({"apiVersion": "", "kind": 7})),
        json!({"apiVersion": "", "kind": 7, "metadata": {}})
    );
}

#[test]
fn unknown_fields_are_removed_and_named() {
    let mut service = json!({"Spec": {}, "spec": {"ports": [{"port": 80, "prot": "TCP"}]}, "metadata": {"x": null}});
    let unknown = conform(Schema::builtin("v1", "Service").unwrap(), &mut service).unwrap();
    assert_eq!(unknown, ["Spec", "metadata.x", "spec.ports[0].prot"]);
    assert_eq!(service, conformed("Service", json!({"spec": {"ports": [{"port": 80}]}})));
}

#[test]
fn only_a_hundred_unknown_fields_are_named_but_all_are_removed() {
    let mut secret = (0..500).map(|n| (n.to_string(), n)).collect();
    assert_eq!(conform(Schema::builtin("v1", "Secret").unwrap(), &mut secret).unwrap().len(), 100);
    assert_eq!(secret, json!({"metadata": {}}));
}

#[test]
fn a_bad_value_is_refused_by_path_and_not_repeated() {
    for port in [json!("80"), json!(80.5), json!(2_147_483_648_i64), json!([])] {
        assert_eq!(
            refusal("Service", json!({"spec": {"ports": [{}, {"port": port}]}})),
            "spec.ports[1].port must be an integer that fits in 32 bits"
        );
    }
    assert_eq!(refusal("Secret", json!({"data": {"pin": "hunter2"}})), "data.pin must be a string of base64");
    assert_eq!(refusal("Secret", json!({"metadata": {"labels": []}})), "metadata.labels must be an object");
    assert_eq!(refusal("Secret", json!([])), "the object must be an object");
    assert_eq!(
        refusal("Node", json!({"status": {"capacity": {"memory": "1GB"}}})),
        "status.capacity.memory must be a quantity, such as 2, 100m, 1.5Gi or 1e6"
    );
}

#[test]
fn bytes_get_their_one_spelling() {
    let secret = json!({"data": {"wrapped": "aG\r\nk=\n", "loose": "aGl=", "numbers": [104, 105]}});
    assert_eq!(conformed("Secret", secret)["data"], json!({"wrapped": "aGk=", "loose": "aGk=", "numbers": "aGk="}));
}

#[test]
fn times_become_utc_at_their_precision() {
    let event = conformed(
        "Event",
        json!({
            "metadata": {"creationTimestamp": "0001-01-01T00:00:00Z", "deletionTimestamp": "9999-12-31T23:59:59Z"},
            "firstTimestamp": "2024-01-01T01:00:00.999+02:00",
            "eventTime": "2024-01-01T01:00:00.000100-00:30",
        }),
    );
    assert_eq!(event["metadata"], json!({"deletionTimestamp": "9999-12-31T23:59:59Z"}));
    assert_eq!(event["firstTimestamp"], "2023-12-31T23:00:00Z");
    assert_eq!(event["eventTime"], "2024-01-01T01:30:00.000100Z");
    assert_eq!(event.get("lastTimestamp"), Some(&Value::Null));
}

#[test]
fn only_rfc_3339_is_a_time() {
    for text in ["", "2024-01-01", "2024-01-01 00:00:00Z", "2024-01-01T00:00:00", "2023-02-29T00:00:00Z"] {
        assert!(refusal("Event", json!({"lastTimestamp": text})).starts_with("lastTimestamp must be a time"), "{text}");
    }
    assert!(refusal("Event", json!({"eventTime": "2024-01-01T00:00:00Z"})).contains("with microseconds"));
}

#[test]
fn timestamps_are_truncated_when_written() {
    let timestamp = "2024-05-06T07:08:09.999999999Z".parse().unwrap();
    assert_eq!(time::seconds(timestamp), "2024-05-06T07:08:09Z");
    assert_eq!(time::micros(timestamp), "2024-05-06T07:08:09.999999Z");
    assert_eq!(time::micros(jiff::Timestamp::UNIX_EPOCH), "1970-01-01T00:00:00.000000Z");
}

#[test]
fn free_form_values_are_kept_unless_they_nest_too_deeply() {
    let nested = |levels| {
        let fields = (0..levels).fold(json!(null), |inner, _| json!({"f": inner}));
        json!({"metadata": {"managedFields": [{"fieldsV1": fields}]}})
    };
    assert_eq!(conformed("Secret", nested(96)), nested(96));
    assert!(refusal("Secret", nested(97)).ends_with(".f is nested too deeply"));
}

proptest! {
    #![proptest_config(trees::seeded(128))]

    #[test]
    fn conforming_again_changes_nothing((schema, mut object) in trees::object()) {
        conform(schema, &mut object)?;
        let mut again = object.clone();
        prop_assert!(conform(schema, &mut again)?.is_empty());
        prop_assert_eq!(again, object);
    }
}

#[test]
fn a_key_that_serde_json_would_not_read_back_is_refused() {
    let odd = json!({"$serde_json::private::RawValue": "x"});
    assert!(serde_json::from_str::<Value>(&odd.to_string()).is_err());
    let in_a_map = json!({"spec": {"volumes": [{"csi": {"volumeAttributes": odd}}]}});
    let in_free_form = json!({"metadata": {"managedFields": [{"fieldsV1": {"a": odd}}]}});
    for pod in [in_a_map, in_free_form] {
        assert!(refusal("Pod", pod).ends_with("RawValue is a reserved key; choose another"));
    }
}

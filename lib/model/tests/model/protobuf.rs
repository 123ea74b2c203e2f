use kicksled_model::conform;
use kicksled_model::protobuf::{Error, decode, encode};
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;

use crate::trees;

/// A length-delimited field.
fn field(number: u32, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &contents.as_ref().to_vec(), &mut out);
    out
}

fn envelope(api_version: &str, kind: &str, object: impl AsRef<[u8]>) -> Vec<u8> {
    [b"k8s\0".to_vec(), field(1, [field(1, api_version), field(2, kind)].concat()), field(2, object)].concat()
}

#[test]
fn an_object_travels_in_an_envelope_that_names_its_type() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"k": "aGk="}});
    let data = field(2, [field(1, "k"), field(2, "hi")].concat());
    let bytes = envelope("v1", "Secret", [field(1, field(1, "a")), data].concat());
    assert_eq!(decode(&bytes).unwrap(), secret);
    assert_eq!(encode(&secret).unwrap(), bytes);
}

#[test]
fn a_zero_is_kept_only_where_the_field_is_a_pointer() {
    let options = decode(&envelope("apps/v1", "DeleteOptions", [1 << 3, 0])).unwrap();
    assert_eq!(options, json!({"apiVersion": "apps/v1", "kind": "DeleteOptions", "gracePeriodSeconds": 0}));
    let unset = field(1, [field(1, ""), vec![7 << 3, 0], field(8, "")].concat());
    assert_eq!(decode(&envelope("v1", "Secret", unset)).unwrap()["metadata"], json!({}));
}

#[test]
fn repeated_messages_merge_and_unknown_fields_are_skipped() {
    let unknown = [field(99, "?"), vec![15 << 3, 1], vec![15 << 3 | 5, 0, 0, 0, 0]].concat();
    let secret = [field(1, field(1, "old")), unknown, field(1, field(3, "space")), field(1, field(1, "new"))].concat();
    let decoded = decode(&envelope("v1", "Secret", secret)).unwrap();
    assert_eq!(decoded["metadata"], json!({"name": "new", "namespace": "space"}));
}

#[test]
fn integers_may_be_packed_or_not() {
    let groups = [field(4, [1, 2]), vec![4 << 3, 3]].concat();
    let pod = decode(&envelope("v1", "Pod", field(2, field(14, groups)))).unwrap();
    assert_eq!(pod["spec"]["securityContext"], json!({"supplementalGroups": [1, 2, 3]}));
}

#[test]
fn each_choice_of_a_union_survives() {
    let choices = json!({
        "additionalItems": false,
        "additionalProperties": {"items": [{"enum": [null, 1.5]}]},
        "dependencies": {"a": ["b"], "c": {"items": {"maximum": 2}}},
    });
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "spec": {"versions": [{"schema": {"openAPIV3Schema": choices}}]},
    });
    let decoded = decode(&encode(&definition).unwrap()).unwrap();
    assert_eq!(decoded["spec"]["versions"][0]["schema"]["openAPIV3Schema"], choices);
}

#[test]
fn bad_bodies_say_what_is_wrong() {
    let problem = |bytes: &[u8]| decode(bytes).unwrap_err().to_string();
    assert!(matches!(decode(b"{}"), Err(Error::NoEnvelope)));
    assert_eq!(problem(&envelope("a/v1", "B", "")), r#"kind "B" of "a/v1" has no protobuf encoding: use JSON"#);
    assert_eq!(problem(&envelope("v1", "Pod", [1 << 3, 1])), "malformed protobuf: a field has the wrong wire type");
    assert_eq!(
        problem(&envelope("v1", "Pod", [1 << 3 | 2, 9])),
        "malformed protobuf: it ends in the middle of a field"
    );
    let mistyped = encode(&json!({"apiVersion": "v1", "kind": "Pod", "spec": 1}));
    assert_eq!(mistyped.unwrap_err().to_string(), "spec must be an object");
}

#[test]
fn nesting_is_bounded() {
    let not_not_not = (0..5000).fold(Vec::new(), |inner, _| field(28, inner));
    let definition = field(2, field(7, field(4, field(1, not_not_not))));
    let error = decode(&envelope("apiextensions.k8s.io/v1", "CustomResourceDefinition", definition)).unwrap_err();
    assert_eq!(error.to_string(), "malformed protobuf: it is nested too deeply");
}

proptest! {
    #![proptest_config(trees::seeded(128))]

    #[test]
    fn a_round_trip_only_conforms((schema, mut object) in trees::object()) {
        let bytes = encode(&object)?;
        // Only the envelope carries a type, so an embedded object loses its own.
        let claims = object.pointer_mut("/spec/volumeClaimTemplates").and_then(|claims| claims.as_array_mut());
        for claim in claims.into_iter().flatten() {
            (claim["apiVersion"], claim["kind"]) = (json!(null), json!(null));
        }
        conform(schema, &mut object)?;
        prop_assert_eq!(decode(&bytes)?, object);
    }

    #[test]
    fn damaged_bytes_are_refused_or_give_an_object_that_encodes(
        (_, object) in trees::object(),
        damage in prop::collection::vec(any::<(Index, u8)>(), 16),
    ) {
        let intact = encode(&object)?;
        for (place, byte) in damage {
            let mut bytes = intact.clone();
            *place.get_mut(&mut bytes) = byte;
            for bytes in [&bytes, &intact[..place.index(intact.len())]] {
                prop_assert!(decode(bytes).map_or(true, |object| encode(&object).is_ok()));
            }
        }
    }

    #[test]
    fn arbitrary_bytes_are_refused_or_give_an_object_that_encodes(bytes in prop::collection::vec(0..48_u8, 0..16)) {
        prop_assert!(decode(&envelope("v1", "Event", bytes)).map_or(true, |object| encode(&object).is_ok()));
    }
}

use kicksled_model::jsonpath::JsonPath;
use proptest::prelude::*;
use serde_json::{Value, json};

fn object() -> Value {
    json!({
        "labels": {"example.com/app": "web"},
        "numbers": [0, 1, 2, 3],
        "ports": [{"name": "a)", "port": 80, "open": true}, {"name": "b", "port": 443}],
    })
}

#[track_caller]
fn check(path: &str, expected: Value) {
    assert_eq!(json!(path.parse::<JsonPath>().unwrap().find(&object())), expected, "{path}");
}

#[test]
fn keys_follow_dots_or_stand_in_brackets() {
    check(r".labels.example\.com/app", json!(["web"]));
    check(r"$['labels']['example\.com/app']", json!(["web"]));
    check(".labels['example.com/app']", json!([]));
    check(".labels.*", json!(["web"]));
    check("..port", json!([80, 443]));
    check(".ports[*].open", json!([true]));
}

#[test]
fn items_are_picked_by_index_slice_or_union() {
    check(".numbers[-1]", json!([3]));
    check(".numbers[-2:]", json!([2, 3]));
    check(".numbers[:3:2]", json!([0, 2]));
    check(".numbers[3, 0]", json!([3, 0]));
}

#[test]
fn a_filter_keeps_the_items_that_pass() {
    check(r#".ports[?(@.name=="a)")].port"#, json!([80]));
    check(".ports[?(@.name != 'a)')].port", json!([443]));
    check(".ports[?(@.port>=443)].name", json!(["b"]));
    check(".ports[?(@.open==true)].port", json!([80]));
    check(".ports[?(@.open)].port", json!([80]));
}

#[test]
fn a_step_that_makes_no_sense_spoils_the_search() {
    for path in [".numbers[0,4]", ".numbers[:5]", ".numbers[::0]", ".labels[*]", ".ports[?(@.port!='80')]"] {
        check(path, json!([]));
    }
}

#[test]
fn a_malformed_path_is_refused() {
    for path in [".a[", ".a[b]", r#".a["b"]"#, ".a[1:2:3:4]", ".a[?(@.b]", "....a", ".a,.b"] {
        assert!(path.parse::<JsonPath>().is_err(), "{path}");
    }
}

#[test]
fn a_search_that_keeps_doubling_is_given_up() {
    let nested = (0..60).fold(json!(1), |inner, _| json!([inner]));
    assert!("[0,0]".repeat(60).parse::<JsonPath>().unwrap().find(&nested).is_empty());
}

proptest! {
    #[test]
    fn no_path_panics(path in r#"(\.ports|\[\?\(|\)\]|[-.\[\]*@:,'"\\=<01é]){0,12}"#) {
        if let Ok(path) = path.parse::<JsonPath>() {
            path.find(&object());
        }
    }
}

//! A strategic merge patch keeps the fields that it does not name, and with no lists or directives is a merge patch.

#![no_main]

use kicksled_fuzz::{edits, seeds};
use kicksled_model::patch::Patch;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    edits::mutate(data, size, max_size, seed)
});

fn plant() {
    let directives = json!({
        "metadata": {"$deleteFromPrimitiveList/finalizers": ["a"], "labels": {"$patch": "replace"}},
        "spec": {
            "$setElementOrder/containers": [{"name": "a"}, {"name": "web"}],
            "containers": [{"name": "a", "$retainKeys": ["name"]}],
            "ports": [{"port": 80, "$patch": "delete"}],
        },
    });
    seeds::plant("strategic_patch", edits::examples(directives).chain(edits::examples(json!({}))));
}

fn check(input: &[u8]) {
    let Some((schema, before, patch @ Value::Object(_))) = edits::read(input) else { return };
    let apply = |patch: Patch| {
        let mut object = before.clone();
        patch.apply(&mut object, schema).map(|()| object)
    };
    let (after, text) = (apply(Patch::Strategic(patch.clone())), patch.to_string());
    // The selector of a PodDisruptionBudget is the one object that is replaced whole.
    if !text.contains(['$', '[']) && before["kind"] != "PodDisruptionBudget" {
        assert_eq!(after, apply(Patch::Merge(patch.clone())));
    }
    if let (Ok(after), None, None) = (after, patch.get("$patch"), patch.get("$retainKeys")) {
        let is_named = |name: &str| patch.as_object().unwrap().keys().any(|key| key.ends_with(name));
        assert!(before.as_object().unwrap().iter().all(|(name, field)| is_named(name) || after[name] == *field));
    }
}

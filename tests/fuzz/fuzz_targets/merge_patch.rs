//! After a merge patch the object shows what the patch said, keeps the rest, and is not changed by it again.

#![no_main]

use kicksled_fuzz::{edits, seeds};
use kicksled_model::patch::Patch;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    edits::mutate(data, size, max_size, seed)
});

fn plant() {
    seeds::plant("merge_patch", edits::examples(json!({"metadata": {"labels": {"app": null, "a": "b"}}})));
}

fn check(input: &[u8]) {
    let Some((schema, before, patch)) = edits::read(input) else { return };
    let apply = |mut object: Value| Patch::Merge(patch.clone()).apply(&mut object, schema).ok().map(|()| object);
    let Some(after) = apply(before.clone()) else { return assert!(!patch.is_object()) };
    compare(&before, &patch, &after);
    assert_eq!(apply(after.clone()), Some(after));
}

fn compare(before: &Value, patch: &Value, after: &Value) {
    match patch {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| compare(&before[name], field, &after[name]));
            let mut unnamed = before.as_object().into_iter().flatten().filter(|(name, _)| !fields.contains_key(*name));
            assert!(unnamed.all(|(name, field)| after.get(name) == Some(field)));
        }
        Value::Array(items) => assert_eq!(after.as_array().map(Vec::len), Some(items.len())),
        scalar => assert_eq!(after, scalar),
    }
}

//! A JSON patch stays within the limit on nesting, and does what the RFC says wherever both accept it.

#![no_main]

use kicksled_fuzz::{edits, seeds};
use kicksled_model::json;
use kicksled_model::patch::Patch;
use serde_json::json;

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    edits::mutate(data, size, max_size, seed)
});

fn plant() {
    let patch = json!([{"op": "add", "path": "/a", "value": [1]}, {"op": "copy", "from": "/spec", "path": "/a/-"}]);
    seeds::plant("json_patch", edits::examples(patch));
}

fn check(input: &[u8]) {
    let Some((schema, mut theirs, patch)) = edits::read(input) else { return };
    let mut ours = theirs.clone();
    if Patch::Json(patch.clone()).apply(&mut ours, schema).is_err() {
        return;
    }
    assert_eq!(json::parse(ours.to_string().as_bytes()).unwrap().value, ours);
    if serde_json::from_value(patch)
        .is_ok_and(|patch: json_patch::Patch| json_patch::patch(&mut theirs, &patch).is_ok())
    {
        assert_eq!(ours, theirs);
    }
}

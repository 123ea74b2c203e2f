//! Whatever an object's `managedFields` say, a forced apply that is accepted can be repeated without a conflict.

#![no_main]

use kicksled_fuzz::{edits, seeds};
use kicksled_model::conform;
use kicksled_model::fields::{ApplyError, Manager, apply};
use kicksled_model::schema::Schema;
use serde_json::json;

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    edits::mutate(data, size, max_size, seed)
});

fn plant() {
    let pairs = seeds::objects().filter_map(|object| {
        let schema = Schema::builtin(object["apiVersion"].as_str()?, object["kind"].as_str()?)?;
        Some(json!([apply(schema, None, &object, &by("one"), false).unwrap(), object]).to_string())
    });
    seeds::plant("apply", pairs);
}

fn check(input: &[u8]) {
    let Some((schema, mut live, config)) = edits::read(input) else { return };
    if conform(schema, &mut live).is_err() {
        return;
    }
    for manager in [by("one"), by("two")] {
        match apply(schema, Some(&live), &config, &manager, true) {
            Ok(once) => drop(apply(schema, Some(&once), &config, &manager, false).unwrap()),
            Err(error) => assert!(matches!(error, ApplyError::Malformed(_)), "{error}"),
        }
    }
}

fn by(name: &str) -> Manager<'_> {
    Manager { name, api_version: "v1", ..Manager::default() }
}

//! Whatever is decoded from protobuf is within the limits of JSON, and survives a round trip.

#![no_main]

use kicksled_fuzz::{edits, seeds};
use kicksled_model::schema::RESOURCES;
use kicksled_model::{json, protobuf};
use serde_json::json;

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));

/// The examples, and an object of every kind with some fields filled in.
fn plant() {
    let mut random = fastrand::Rng::with_seed(1);
    let grown = RESOURCES.iter().map(|resource| {
        let mut object = json!({"apiVersion": resource.api_version(), "kind": resource.kind});
        for _ in 0..60 {
            let mut next = object.clone();
            edits::grow(&mut next, &mut random);
            if protobuf::encode(&next).is_ok() {
                object = next;
            }
        }
        object
    });
    // A custom object has no protobuf form.
    seeds::plant("protobuf", seeds::objects().chain(grown).filter_map(|object| protobuf::encode(&object).ok()));
}

fn check(input: &[u8]) {
    let Ok(object) = protobuf::decode(input) else { return };
    assert_eq!(json::parse(object.to_string().as_bytes()).unwrap().value, object);
    assert_eq!(protobuf::decode(&protobuf::encode(&object).unwrap()).unwrap(), object);
}

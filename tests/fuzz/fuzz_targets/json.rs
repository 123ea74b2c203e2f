//! JSON is read as serde_json reads it, up to the limit on nesting.

#![no_main]

use kicksled_fuzz::seeds;
use kicksled_model::json;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(init: seeds::plant("json", seeds::objects().map(|object| object.to_string())), |input: &[u8]| check(input));

fn check(input: &[u8]) {
    // serde_json gives keys of this form a meaning of its own.
    if String::from_utf8_lossy(input).contains("serde_json::private") {
        return;
    }
    match (json::parse(input), serde_json::from_slice::<Value>(input)) {
        (Ok(ours), theirs) => {
            assert_eq!(ours.value, theirs.unwrap());
            let again = json::parse(ours.value.to_string().as_bytes()).unwrap();
            assert_eq!((again.value, again.duplicates), (ours.value, vec![]));
        }
        (Err(error), theirs) => assert!(theirs.is_err() || error.cause.contains("nested deeper"), "{error}"),
    }
}

//! Whatever is read as YAML is within the limits of JSON, and reads the same after being written.

#![no_main]

use kicksled_fuzz::seeds;
use kicksled_model::{json, yaml};

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));

fn plant() {
    let dialect = "a: &a {b: [yes, 0x1F, 1e3, ~, !!binary aGk=]}\nc: {<<: *a} # d\n? e\n: |-\n  f\ng: \"\\x7f\\u0085\"";
    seeds::plant("yaml", seeds::objects().map(|object| yaml::to_string(&object)).chain([dialect.into()]));
}

fn check(input: &[u8]) {
    let Ok(read) = yaml::parse(input) else { return };
    assert_eq!(json::parse(read.value.to_string().as_bytes()).unwrap().value, read.value);
    let written = yaml::to_string(&read.value);
    assert_eq!(yaml::parse(written.as_bytes()).expect(&written).value, read.value);
}

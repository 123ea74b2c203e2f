//! Any text can be escaped into a field selector, and a selector selects only the values that it pins.

#![no_main]

use kicksled_fuzz::seeds;
use kicksled_model::selector::FieldSelector;

const SEEDS: [&str; 2] = ["spec.nodeName=kicksled,status.phase!=Failed", r"a==b\,c\=\\,,d="];

libfuzzer_sys::fuzz_target!(init: seeds::plant("field_selector", SEEDS), |text: &str| check(text));

fn check(text: &str) {
    let escaped = text.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let selector: FieldSelector = format!("a={escaped},b=c").parse().unwrap();
    assert_eq!((selector.equals("a"), selector.equals("b")), (Some(text), Some("c")));

    let Ok(selector) = text.parse::<FieldSelector>() else { return };
    if let Some(pinned) = selector.fields().find(|field| selector.equals(field).is_some()) {
        let value = |field: &str| selector.equals(field).unwrap_or_default().to_owned();
        assert!(!selector.matches(|field| value(field) + if field == pinned { "x" } else { "" }));
    }
}

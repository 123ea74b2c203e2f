//! A manifest gives typed objects, and the same ones when it is saved as UTF-16 or rewritten as JSON.

#![no_main]

use kicksled_fuzz::seeds;
use kicksled_model::manifest;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));

fn plant() {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": seeds::objects().take(2).collect::<Vec<_>>()});
    let list = format!("{list:#}");
    seeds::plant("manifest", seeds::files().into_iter().chain([utf16(&list), list.into()]));
}

fn check(input: &[u8]) {
    let Some(objects) = read(input) else { return };
    assert!(objects.iter().all(|object| object["apiVersion"].is_string() && object["kind"].is_string()));
    let as_json: String = objects.iter().map(|object| format!("{object}\n")).collect();
    assert_eq!(read(as_json.as_bytes()).as_ref(), Some(&objects));
    // Text with zeros in it is UTF-16 or UTF-32 already.
    if let Some(text) = str::from_utf8(input).ok().filter(|text| !text.contains(['\0', '\u{feff}'])) {
        assert_eq!(read(&utf16(text)), Some(objects));
    }
}

fn read(file: &[u8]) -> Option<Vec<Value>> {
    Some(manifest::parse(file).ok()?.into_iter().map(|document| document.value).collect())
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

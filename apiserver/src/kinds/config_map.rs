//! ConfigMap: a few small files, by name.

use kicksled_model::names::config_key;

use super::{Column, Strategy};
use crate::cursor::Cursor;

pub(super) const MAX_DATA_BYTES: usize = 1 << 20;

pub(super) static STRATEGY: Strategy = Strategy {
    validate,
    columns: &[
        Column::NAME,
        Column::new("Data", |map, _| (map.at("data").len() + map.at("binaryData").len()).into()),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn validate(map: Cursor, old: Option<Cursor>) {
    let (text, binary) = (map.at("data"), map.at("binaryData"));
    keys(text);
    keys(binary);
    for (key, value) in text.entries().filter(|(key, _)| binary.at(key).is_set()) {
        value.invalid_part(key, "is a key of binaryData too");
    }
    if text.entries().map(|(_, value)| value.str().len()).sum::<usize>() + decoded_bytes(binary) > MAX_DATA_BYTES {
        map.too_long(MAX_DATA_BYTES);
    }
    frozen(map, old, &["immutable", "data", "binaryData"]);
}

pub(super) fn keys(data: Cursor) {
    for (key, value) in data.entries() {
        value.part_is(key, config_key);
    }
}

/// The size of a map's values, which are in base64.
pub(super) fn decoded_bytes(data: Cursor) -> usize {
    data.entries().map(|(_, value)| value.str().trim_end_matches('=').len() * 3 / 4).sum()
}

/// Once `immutable` is set, these fields never change.
pub(super) fn frozen(object: Cursor, old: Option<Cursor>, fields: &[&'static str]) {
    let Some(old) = old.filter(|old| old.at("immutable").is_true()) else { return };
    for field in fields {
        object.at(field).unchanged(old.at(field), "field is immutable when `immutable` is set");
    }
}

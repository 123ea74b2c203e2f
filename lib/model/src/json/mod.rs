//! Reads untrusted JSON.
//!
//! This differs from `serde_json::from_slice` in two ways. It tells of keys that were given twice, which field
//! validation reports. And it bounds nesting by [`MAX_DEPTH`], so that all later code may walk a tree by recursion.
//! An error gives a position and never a value, since the text may be a Secret.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use crate::conform::Path;

/// How many objects and lists may lie one within another. It bounds recursion, and keeps every stored object, even
/// inside a list or a watch event, within the 128 levels that serde_json reads.
pub const MAX_DEPTH: usize = 100;

/// This keeps the report from outgrowing the document, since each path repeats the keys above it.
pub(crate) const MAX_DUPLICATES: usize = 100;

/// Like Go's decoder, this ignores what the last character holds beyond the last byte.
const LENIENT_BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));

/// The items of a list. Anything else, such as an absent field, has none.
pub fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// The text of a string. Anything else, such as an absent field, is empty.
pub fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// The bytes of a field, in either form that Go reads: base64, or a list of numbers.
pub fn bytes(field: &Value) -> Option<Vec<u8>> {
    match field {
        // The `base64` command wraps its lines.
        Value::String(text) => LENIENT_BASE64.decode(text.replace(['\r', '\n'], "")).ok(),
        Value::Array(numbers) => numbers.iter().map(|byte| byte.as_u64()?.try_into().ok()).collect(),
        _ => None,
    }
}

/// A document that was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub value: Value,
    /// The paths of the first keys that were given twice, such as `spec.ports[0].name`. The last value was kept.
    pub duplicates: Vec<String>,
}

/// Why some text could not be read, and where. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
#[non_exhaustive]
pub struct ParseError {
    pub line: usize,
    pub column: usize,
    pub cause: String,
}

impl ParseError {
    /// An error at whatever follows the text `before`.
    pub(crate) fn after(before: &str, cause: impl Into<String>) -> Self {
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&previous| previous != '\n').count() + 1;
        Self { line, column, cause: cause.into() }
    }

    fn from_serde(error: &serde_json::Error) -> Self {
        let (line, column) = (error.line(), error.column());
        let message = error.to_string();
        let cause = message.strip_suffix(&format!(" at line {line} column {column}")).unwrap_or(&message);
        Self { line, column: column.max(1), cause: cause.into() }
    }
}

pub(crate) fn too_deep() -> String {
    format!("objects and lists are nested deeper than the limit of {MAX_DEPTH} levels")
}

/// Reads one JSON value.
pub fn parse(bytes: &[u8]) -> Result<Parsed, ParseError> {
    serde_json::from_slice(bytes).map(|Root(parsed)| parsed).map_err(|error| ParseError::from_serde(&error))
}

/// Reads values that follow one another, each with the line on which it starts.
pub(crate) fn stream(text: &str) -> impl Iterator<Item = Result<(usize, Parsed), ParseError>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let (mut counted, mut line) = (0, 1);
    std::iter::from_fn(move || {
        let start = text.len() - text.get(values.byte_offset()..)?.trim_start().len();
        line += text.get(counted..start)?.matches('\n').count();
        counted = start;
        Some(values.next()?.map(|Root(parsed)| (line, parsed)).map_err(|error| ParseError::from_serde(&error)))
    })
}

/// The paths of the keys that were given twice, in the order of the document.
#[derive(Default)]
pub(crate) struct Duplicates(Vec<String>);

impl Duplicates {
    pub(crate) fn note(&mut self, path: &Path) {
        if self.0.len() < MAX_DUPLICATES {
            self.0.push(path.to_string());
        }
    }

    /// The document that they were found in, with each path once.
    pub(crate) fn of(mut self, value: Value) -> Parsed {
        let mut seen = std::collections::BTreeSet::new();
        self.0.retain(|path| seen.insert(path.clone()));
        Parsed { value, duplicates: self.0 }
    }
}

struct Root(Parsed);

impl<'de> de::Deserialize<'de> for Root {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut duplicates = Duplicates::default();
        let value = Builder(&Path::ROOT, &mut duplicates).deserialize(deserializer)?;
        Ok(Self(duplicates.of(value)))
    }
}

/// Builds the value at a path.
struct Builder<'a>(&'a Path<'a>, &'a mut Duplicates);

impl Builder<'_> {
    fn check_depth<E: de::Error>(&self) -> Result<(), E> {
        if self.0.depth() < MAX_DEPTH { Ok(()) } else { Err(E::custom(too_deep())) }
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        self.check_depth()?;
        let mut items = Vec::new();
        while let Some(item) = source.next_element_seed(Builder(&self.0.index(items.len()), self.1))? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        self.check_depth()?;
        let mut fields = Map::new();
        while let Some(key) = source.next_key::<String>()? {
            let value = source.next_value_seed(Builder(&self.0.long_key(&key), self.1))?;
            match fields.entry(key) {
                Entry::Vacant(free) => _ = free.insert(value),
                Entry::Occupied(mut taken) => {
                    taken.insert(value);
                    self.1.note(&self.0.long_key(taken.key()));
                }
            }
        }
        Ok(Value::Object(fields))
    }
}

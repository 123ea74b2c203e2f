//! From a JSON tree to protobuf.
//!
//! The tree has been conformed, so each value has its schema's type, the nesting is bounded, and nothing here fails.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use prost::encoding::{bool, bytes, double, int64, string};
use serde_json::Value;

use super::{IntOrString, Text, Time};
use crate::schema::{Schema, Shape, StructId};
use crate::time::{self, Precision};

/// The contents of a length-delimited value. `null` is an empty message.
pub(super) fn message(schema: Schema, value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    match (schema.shape(), value) {
        (Shape::Struct(id), _) => fields(schema, id, value, &mut out),
        (Shape::Union(id), _) => {
            if let Some(choice) = schema.choose(id, value) {
                // Go sets `allows` whenever it holds a schema, and its clients read it so.
                if let Some(allows) = schema.choose(id, &Value::Bool(true)).filter(|_| value.is_object()) {
                    bool::encode(allows.number, &true, &mut out);
                }
                field(schema.at(choice.node), choice.number, value, &mut out);
            }
        }
        (Shape::WrappedList(items), Value::Array(list)) => {
            list.iter().for_each(|item| field(schema.at(items), 1, item, &mut out));
        }
        (Shape::Bytes, Value::String(text)) => out = STANDARD.decode(text).expect("conform checked the base64"),
        (Shape::Time, Value::String(text)) => out = time(text, Precision::Seconds),
        (Shape::MicroTime, Value::String(text)) => out = time(text, Precision::Micros),
        (Shape::Quantity, Value::String(text)) => out = Text { text: Some(text.clone()) }.encode_to_vec(),
        (Shape::Json, _) if !value.is_null() => out = Text { text: Some(value.to_string()) }.encode_to_vec(),
        (Shape::IntOrString, _) => {
            let (int, string) = (value.as_i64().unwrap_or_default() as i32, value.as_str().unwrap_or_default().into());
            out = IntOrString { is_string: value.is_string(), int, string }.encode_to_vec();
        }
        _ => {}
    }
    out
}

fn fields(schema: Schema, id: StructId, object: &Value, out: &mut Vec<u8>) {
    for known in schema.structure(id).fields.iter().filter(|known| known.number != 0) {
        let value = if schema.inlined(known).is_some() { object } else { &object[&*known.name] };
        if !value.is_null() {
            field(schema.at(known.node), known.number, value, out);
        }
    }
}

fn field(schema: Schema, number: u32, value: &Value, out: &mut Vec<u8>) {
    match (schema.shape(), value) {
        (Shape::Bool, Value::Bool(flag)) => bool::encode(number, flag, out),
        (Shape::Int32 | Shape::Int64, _) => int64::encode(number, &value.as_i64().unwrap_or_default(), out),
        (Shape::Float64, _) => double::encode(number, &value.as_f64().unwrap_or_default(), out),
        (Shape::String, Value::String(text)) => string::encode(number, text, out),
        (Shape::List(items), Value::Array(list)) => {
            list.iter().for_each(|item| field(schema.at(items), number, item, out));
        }
        (Shape::Map(values), Value::Object(map)) => {
            for (key, value) in map {
                let mut entry = Vec::new();
                string::encode(1, key, &mut entry);
                field(schema.at(values), 2, value, &mut entry);
                bytes::encode(number, &entry, out);
            }
        }
        _ => bytes::encode(number, &message(schema, value), out),
    }
}

fn time(text: &str, precision: Precision) -> Vec<u8> {
    let utc = time::parse(text, precision).expect("conform checked the time");
    // Before 1970 too, the nanoseconds count forward from the second.
    let seconds = utc.duration_since(Time::EPOCH).as_micros().div_euclid(1_000_000) as i64;
    Time { seconds, nanos: utc.subsec_nanosecond() }.encode_to_vec()
}

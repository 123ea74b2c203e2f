//! From protobuf to a JSON tree.
//!
//! Protobuf lets any field appear more than once: a list grows, a message merges, and otherwise the last one counts.
//! So each function here reads into a slot that may hold something already, and `null` is the empty slot.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use serde_json::{Map, Value};

use super::{Error, IntOrString, Result, Text, Time};
use crate::json::MAX_DEPTH;
use crate::schema::{Schema, Shape, StructId};
use crate::time::{self, Precision};

/// One occurrence of a field, as far as it can be read without a schema.
#[derive(Clone, Copy)]
enum Wire<'a> {
    Varint(u64),
    Fixed32,
    Fixed64([u8; 8]),
    Delimited(&'a [u8]),
}

/// Reads a length-delimited value. `depth` counts the objects and lists around the slot.
pub(super) fn message(schema: Schema, bytes: &[u8], slot: &mut Value, depth: usize) -> Result {
    if depth > MAX_DEPTH {
        return Err(malformed("it is nested too deeply"));
    }
    match schema.shape() {
        Shape::String => *slot = string(bytes).into(),
        Shape::Bytes => *slot = STANDARD.encode(bytes).into(),
        Shape::Time => *slot = time(bytes, Precision::Seconds)?,
        Shape::MicroTime => *slot = time(bytes, Precision::Micros)?,
        Shape::Quantity => *slot = Text::decode(bytes)?.text.unwrap_or_else(|| "0".to_owned()).into(),
        Shape::IntOrString => {
            let either = IntOrString::decode(bytes)?;
            *slot = if either.is_string { either.string.into() } else { either.int.into() };
        }
        Shape::Json => *slot = json(bytes)?,
        Shape::WrappedList(items) => {
            let (items, list) = (schema.at(items), list_in(slot));
            each_field(bytes, |number, wire| if number == 1 { item(items, wire, list, depth) } else { Ok(()) })?;
        }
        Shape::Map(values) => entry(schema.at(values), bytes, object_in(slot), depth)?,
        Shape::Struct(id) => fields(schema, id, bytes, object_in(slot), depth + 1)?,
        Shape::Union(id) => {
            let mut choices = Map::new();
            fields(schema, id, bytes, &mut choices, depth)?;
            // Where two are set, upstream lets the later one win.
            let mut last_to_first = schema.structure(id).fields.iter().rev();
            *slot = last_to_first.find_map(|choice| choices.remove(&*choice.name)).unwrap_or_default();
        }
        Shape::Bool | Shape::Int32 | Shape::Int64 | Shape::Float64 | Shape::List(_) => return Err(wrong_wire_type()),
        Shape::Declared(_) | Shape::Builtin(_) => return Err(malformed("a custom kind has no protobuf form")),
    }
    Ok(())
}

fn value(schema: Schema, wire: Wire, slot: &mut Value, depth: usize) -> Result {
    match (schema.shape(), wire) {
        (Shape::List(items), _) => item(schema.at(items), wire, list_in(slot), depth)?,
        (_, Wire::Delimited(bytes)) => message(schema, bytes, slot, depth)?,
        (Shape::Bool, Wire::Varint(number)) => *slot = (number != 0).into(),
        // Negative numbers travel in two's complement.
        (Shape::Int32, Wire::Varint(number)) => *slot = (number as i32).into(),
        (Shape::Int64, Wire::Varint(number)) => *slot = (number as i64).into(),
        (Shape::Float64, Wire::Fixed64(bits)) => {
            let number = serde_json::Number::from_f64(f64::from_le_bytes(bits));
            *slot = number.ok_or_else(|| malformed("a number is not finite"))?.into();
        }
        _ => return Err(wrong_wire_type()),
    }
    Ok(())
}

fn fields(schema: Schema, id: StructId, bytes: &[u8], object: &mut Map<String, Value>, depth: usize) -> Result {
    let known = &schema.structure(id).fields;
    each_field(bytes, |number, wire| {
        // A newer client may know more fields.
        let Some(field) = known.iter().find(|field| field.number == number) else { return Ok(()) };
        match (schema.inlined(field), wire) {
            (Some(inlined), Wire::Delimited(bytes)) => fields(schema, inlined, bytes, object, depth),
            (Some(_), _) => Err(wrong_wire_type()),
            (None, _) => value(schema.at(field.node), wire, object.entry(&*field.name).or_insert(Value::Null), depth),
        }
    })
}

fn item(schema: Schema, wire: Wire, list: &mut Vec<Value>, depth: usize) -> Result {
    let mut push = |wire| {
        let mut item = Value::Null;
        value(schema, wire, &mut item, depth + 1).map(|()| list.push(item))
    };
    match (schema.shape(), wire) {
        // Integers may be packed, many to a field.
        (Shape::Int32 | Shape::Int64, Wire::Delimited(mut packed)) => {
            while !packed.is_empty() {
                push(Wire::Varint(decode_varint(&mut packed)?))?;
            }
            Ok(())
        }
        _ => push(wire),
    }
}

/// A map travels as a list of `{1: key, 2: value}`.
fn entry(values: Schema, bytes: &[u8], map: &mut Map<String, Value>, depth: usize) -> Result {
    let (mut key, mut slot) = (String::new(), Value::Null);
    each_field(bytes, |number, wire| {
        match (number, wire) {
            (1, Wire::Delimited(bytes)) => key = string(bytes),
            (1, _) => return Err(wrong_wire_type()),
            (2, _) => value(values, wire, &mut slot, depth + 1)?,
            _ => {}
        }
        Ok(())
    })?;
    map.insert(key, slot);
    Ok(())
}

/// A Go string may hold any bytes, and upstream too replaces the bad ones when it writes JSON.
fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn time(bytes: &[u8], precision: Precision) -> Result<Value> {
    if bytes.is_empty() {
        return Ok(Value::Null);
    }
    let Time { seconds, nanos } = Time::decode(bytes)?;
    let nanos = if precision == Precision::Micros { nanos.into() } else { 0 };
    let since_epoch = SignedDuration::from_secs(seconds).saturating_add(SignedDuration::from_nanos(nanos));
    let utc = Time::EPOCH.checked_add(since_epoch).map_err(|_| malformed("a time is out of range"))?;
    Ok(time::format(utc, precision).into())
}

fn json(bytes: &[u8]) -> Result<Value> {
    match Text::decode(bytes)?.text.filter(|text| !text.is_empty()) {
        Some(text) => serde_json::from_str(&text).map_err(|error| malformed(format!("embedded JSON: {error}"))),
        None => Ok(Value::Null),
    }
}

fn each_field<'a>(mut bytes: &'a [u8], mut read: impl FnMut(u32, Wire<'a>) -> Result) -> Result {
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes)?;
        let wire = match wire_type {
            WireType::Varint => Some(Wire::Varint(decode_varint(&mut bytes)?)),
            WireType::ThirtyTwoBit => bytes.split_off(..4).map(|_| Wire::Fixed32),
            WireType::SixtyFourBit => bytes.split_off(..8).and_then(<[u8]>::first_chunk).copied().map(Wire::Fixed64),
            WireType::LengthDelimited => {
                let length = usize::try_from(decode_varint(&mut bytes)?).unwrap_or(usize::MAX);
                bytes.split_off(..length).map(Wire::Delimited)
            }
            WireType::StartGroup | WireType::EndGroup => return Err(wrong_wire_type()),
        };
        read(number, wire.ok_or_else(|| malformed("it ends in the middle of a field"))?)?;
    }
    Ok(())
}

fn object_in(slot: &mut Value) -> &mut Map<String, Value> {
    if !slot.is_object() {
        *slot = Value::Object(Map::new());
    }
    slot.as_object_mut().expect("it was just made an object")
}

fn list_in(slot: &mut Value) -> &mut Vec<Value> {
    if !slot.is_array() {
        *slot = Value::Array(Vec::new());
    }
    slot.as_array_mut().expect("it was just made a list")
}

fn wrong_wire_type() -> Error {
    malformed("a field has the wrong wire type")
}

fn malformed(why: impl Into<String>) -> Error {
    Error::Malformed(why.into())
}

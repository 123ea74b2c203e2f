//! The functions that are named after a type, and turn a value into one of that type.

use kicksled_model::format::go_duration;

use super::{Call, DateTimeValue, Function, ONE, function, time};
use crate::cost::CostModel;
use crate::meter::{Error, Result};
use crate::value::Val;

const TO_INT: &str = "int -> int; uint -> int; double -> int; string -> int; timestamp -> int; duration -> int";
const TO_DOUBLE: &str = "int -> double; uint -> double; double -> double; string -> double";
const TO_STRING: &str = "string -> string; bool -> string; int -> string; uint -> string; double -> string; \
    timestamp -> string; duration -> string; IP -> string; CIDR -> string";

/// The types that an expression can name, where that name is not the one in signatures.
const LONG_NAMES: [(&str, &str); 5] = [
    ("timestamp", "google.protobuf.Timestamp"),
    ("duration", "google.protobuf.Duration"),
    ("optional", "optional_type"),
    ("IP", "net.IP"),
    ("CIDR", "net.CIDR"),
];

pub(super) const TABLE: &[Function] = &[
    function("dyn", "A -> dyn", CostModel::Dyn, |call| Ok(call.arguments[0].clone())),
    function("type", "A -> type", ONE, |call| {
        let name = call.arguments[0].type_name();
        Ok(Val::Type(LONG_NAMES.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long)))
    }),
    function("bool", "bool -> bool; string -> bool", ONE, |call| match call.text(0) {
        Ok("1" | "t" | "T" | "true" | "True" | "TRUE") => Ok(true.into()),
        Ok("0" | "f" | "F" | "false" | "False" | "FALSE") => Ok(false.into()),
        Ok(_) => Err(unconvertible(call, "bool")),
        Err(_) => Ok(call.arguments[0].clone()),
    }),
    function("int", TO_INT, ONE, |call| match call.arguments[0] {
        Val::Double(number) if number <= i64::MIN as f64 => Err("integer overflow".into()),
        _ => Ok(Val::Int(whole(call, "int")?.try_into().map_err(|_| "integer overflow")?)),
    }),
    function("uint", "int -> uint; uint -> uint; double -> uint; string -> uint", ONE, |call| {
        match call.arguments[0] {
            Val::Double(..0.0) => Err("unsigned integer overflow".into()),
            _ => Ok(Val::Uint(whole(call, "uint")?.try_into().map_err(|_| "unsigned integer overflow")?)),
        }
    }),
    function("double", TO_DOUBLE, ONE, |call| match &call.arguments[0] {
        Val::Double(number) => Ok(Val::Double(*number)),
        Val::String(text) => {
            // Too many digits are an error, and only the word is infinity.
            let is_meant = |number: &f64| number.is_finite() || !text.contains(|digit: char| digit.is_ascii_digit());
            text.parse().ok().filter(is_meant).map(Val::Double).ok_or_else(|| unconvertible(call, "double"))
        }
        _ => Ok(Val::Double(whole(call, "double")? as f64)),
    }),
    function("string", TO_STRING, ONE, |call| Ok(text(&call.arguments[0])?.into())),
    function("string", "bytes -> string", CostModel::Rewrite(1), |call| Ok(text(&call.arguments[0])?.into())),
    function("bytes", "bytes -> bytes", ONE, |call| Ok(call.arguments[0].clone())),
    function("bytes", "string -> bytes", CostModel::Rewrite(4), |call| Ok(Val::Bytes(call.text(0)?.as_bytes().into()))),
    function("timestamp", "timestamp -> timestamp; string -> timestamp; int -> timestamp", ONE, |call| {
        match &call.arguments[0] {
            Val::String(text) => {
                DateTimeValue::parse(text).map(Val::Timestamp).ok_or_else(|| unconvertible(call, "timestamp"))
            }
            Val::Int(seconds) => DateTimeValue::from_seconds(*seconds).map(Val::Timestamp),
            same => Ok(same.clone()),
        }
    }),
    function("duration", "duration -> duration; string -> duration", ONE, |call| match &call.arguments[0] {
        // A field of format `duration` may have days and weeks too, but this may not.
        Val::String(text) => go_duration(text).and_then(Val::duration).ok_or_else(|| unconvertible(call, "duration")),
        same => Ok(same.clone()),
    }),
];

pub(crate) fn is_conversion(name: &str) -> bool {
    TABLE.iter().any(|function| function.name == name)
}

/// The type that a name in an expression stands for, as `type()` would give it.
pub(crate) fn type_called(name: &str) -> Option<&'static str> {
    let short = "bool int uint double string bytes list map type null_type".split(' ');
    short.chain(LONG_NAMES.map(|(_, long)| long)).find(|known| *known == name)
}

fn whole(call: &Call, wanted: &str) -> Result<i128> {
    let number = match &call.arguments[0] {
        Val::Double(number) => Some(if number.is_nan() { i128::MAX } else { *number as i128 }),
        Val::String(text) => text.parse().ok().filter(|_| wanted == "int" || !text.starts_with(['+', '-'])),
        Val::Timestamp(moment) => Some(moment.nanos().div_euclid(time::SECOND)),
        Val::Duration(nanos) => Some((*nanos).into()),
        number => number.integer(),
    };
    number.ok_or_else(|| unconvertible(call, wanted))
}

fn unconvertible(call: &Call, wanted: &str) -> Error {
    format!("type conversion error from '{}' to '{wanted}'", call.arguments[0].type_name()).into()
}

pub(super) fn text(value: &Val) -> Result<String> {
    Ok(match value {
        Val::String(text) => (**text).to_owned(),
        Val::Bytes(bytes) => {
            str::from_utf8(bytes).map_err(|_| "invalid UTF-8 in bytes, cannot convert to string")?.to_owned()
        }
        Val::Bool(truth) => truth.to_string(),
        Val::Int(number) => number.to_string(),
        Val::Uint(number) => number.to_string(),
        Val::Double(number) => shortest(*number),
        Val::Timestamp(moment) => moment.to_string(),
        Val::Duration(nanos) => format!("{}s", *nanos as f64 / 1e9),
        Val::Ip(address) => address.to_string(),
        Val::Cidr(network) => network.to_string(),
        Val::Type(name) => (*name).to_owned(),
        _ => return Err(Error::NoOverload),
    })
}

/// As Go writes a number: `123456`, but `1.234567e+06`.
fn shortest(number: f64) -> String {
    match format!("{number:e}").split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None if number.is_nan() => "NaN".to_owned(),
        None => if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned(),
    }
}

//! The values that have no schema inside them: each is checked, and rewritten in its one canonical spelling.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::Quantity;
use crate::schema::Shape;
use crate::time::{self, Precision};

/// Makes the value canonical. `None` if it is not of this shape.
pub(super) fn conform(shape: Shape, value: &mut Value) -> Option<()> {
    match shape {
        Shape::Json => Some(()),
        Shape::Bool => value.is_boolean().then_some(()),
        Shape::String => value.is_string().then_some(()),
        Shape::IntOrString if value.is_string() => Some(()),
        Shape::Int32 | Shape::IntOrString => i32::try_from(value.as_i64()?).is_ok().then_some(()),
        Shape::Int64 => value.is_i64().then_some(()),
        Shape::Float64 => whole(value.as_f64()?).map(|number| *value = number),
        Shape::Bytes => bytes(value),
        Shape::Time => time(value, Precision::Seconds),
        Shape::MicroTime => time(value, Precision::Micros),
        Shape::Quantity => quantity(value),
        _ => None,
    }
}

/// Go writes a whole float without its `.0`, and a `Value` tells the two apart.
pub(crate) fn whole(number: f64) -> Option<Value> {
    let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    if is_whole { Some((number as i64).into()) } else { serde_json::Number::from_f64(number).map(Value::Number) }
}

fn bytes(value: &mut Value) -> Option<()> {
    // The strict decoder accepts only the canonical spelling.
    if value.as_str().is_none_or(|text| STANDARD.decode(text).is_err()) {
        *value = STANDARD.encode(crate::json::bytes(value)?).into();
    }
    Some(())
}

fn time(value: &mut Value, precision: Precision) -> Option<()> {
    let text = value.as_str()?;
    let utc = time::parse(text, precision)?;
    if utc == time::UNSET {
        *value = Value::Null;
    } else if precision == Precision::Micros || text.len() != "2024-05-06T07:08:09Z".len() {
        *value = time::format(utc, precision).into();
    }
    Some(())
}

fn quantity(value: &mut Value) -> Option<()> {
    let quantity: Quantity = match &*value {
        Value::String(text) => text.trim_matches(' ').parse().ok()?,
        Value::Number(number) => number.to_string().parse().ok()?,
        _ => return None,
    };
    *value = quantity.to_string().into();
    Some(())
}

//! What a scalar means in kubectl's dialect, which is most of YAML 1.1.
//!
//! Without quotes, `no` is false, `0440` is 288, `1_000` is 1000 and `2.0` is 2. Dates and `12:30` stay text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

pub(super) fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    let Some(tag) = tag else {
        return if matches!(style, ScalarStyle::Plain { .. }) { plain(text) } else { Ok(text.into()) };
    };
    let fits = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int") => |value: &Value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        Some("binary") => return binary(text),
        _ => return Ok(text.into()),
    };
    Some(plain(text)?).filter(fits).ok_or("the value is not of the type that its tag names")
}

fn plain(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => return Err("JSON has no infinity and no NaN; put the value in quotes if it is text"),
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn number(text: &str) -> Option<Value> {
    match text.bytes().next()? {
        b'.' => float(text),
        b'+' | b'-' | b'0'..=b'9' => {
            let text = text.replace('_', "");
            integer(&text).or_else(|| float(&text))
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') { 0_i64.checked_sub_unsigned(magnitude).map(Value::from) } else { Some(magnitude.into()) }
}

/// kubectl passes a float on as JSON's shortest form of it, in which a whole one cannot be told from an integer.
fn float(text: &str) -> Option<Value> {
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    Some(float.to_string().parse::<i64>().map_or_else(|_| float.into(), Value::from))
}

fn binary(text: &str) -> Result<Value, &'static str> {
    let bytes = STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| "a !!binary value must be base64")?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

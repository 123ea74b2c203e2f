//! `'%s has %d items'.format([name, count])`, which messages are mostly made with.
//!
//! Upstream writes numbers in the en-US locale, so `%.2f` gives `1,234.50` and `%e` gives `1.234500×10⁰³`.

use super::Call;
use super::conversions::text;
use super::strings::quote;
use crate::meter::{Error, Meter, Result};
use crate::value::Val;

/// A double has no digits that far down.
const MAX_PRECISION: usize = 1100;

enum Piece<'f> {
    Text(&'f str),
    Clause { verb: char, precision: usize },
}

fn pieces(mut format: &str) -> std::result::Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((text, mut rest)) = format.split_once('%') {
        pieces.push(Piece::Text(text));
        let mut precision = None;
        if let Some(digits) = rest.strip_prefix('.') {
            rest = digits.trim_start_matches(|digit: char| digit.is_ascii_digit());
            let digits = digits[..digits.len() - rest.len()].parse().ok().filter(|digits| *digits <= MAX_PRECISION);
            precision = Some(digits.ok_or("could not parse formatting clause: bad precision")?);
        }
        pieces.push(match rest.chars().next() {
            Some('%') if precision.is_none() => Piece::Text("%"),
            Some(verb) if "sdfeboxX".contains(verb) => Piece::Clause { verb, precision: precision.unwrap_or(6) },
            _ => return Err("could not parse formatting clause: it must be one of %s %d %f %e %b %o %x %X".to_owned()),
        });
        format = &rest[1..];
    }
    pieces.push(Piece::Text(format));
    Ok(pieces)
}

fn check_clause(verb: char, type_name: &str) -> std::result::Result<(), String> {
    let taken = match verb {
        's' => "string bool bytes int uint double list map type duration timestamp null_type",
        'f' | 'e' => "double string",
        'b' => "int uint bool",
        'x' | 'X' => "int uint string bytes",
        _ => "int uint",
    };
    let fits = taken.split(' ').any(|name| name == type_name);
    if fits { Ok(()) } else { Err(format!("error during formatting: %{verb} cannot take {type_name}")) }
}

/// Checks a format against the types of its arguments, where those are known.
pub(crate) fn check_format(format: &str, types: &[Option<&str>]) -> std::result::Result<(), String> {
    let mut types = types.iter();
    for piece in pieces(format)? {
        if let Piece::Clause { verb, .. } = piece
            && let Some(name) = types.next().ok_or("too few arguments supplied to string.format")?
        {
            check_clause(verb, name)?;
        }
    }
    types.next().map_or(Ok(()), |_| Err("too many arguments supplied to string.format".to_owned()))
}

pub(super) fn format<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    let (mut written, mut values) = (String::new(), call.list(1)?.iter());
    for piece in pieces(call.text(0)?)? {
        match piece {
            Piece::Text(text) => written += text,
            Piece::Clause { verb, precision } => {
                let value = values.next().ok_or("too few arguments supplied to string.format")??;
                check_clause(verb, value.type_name())?;
                call.meter.charge_work(precision + value.bulk())?;
                written += &clause(verb, precision, &value, call.meter)?;
            }
        }
    }
    Ok(written.into())
}

fn clause(verb: char, precision: usize, value: &Val, meter: &Meter) -> Result<String> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let whole = value.integer().unwrap_or_default();
    let (sign, magnitude) = (if whole < 0 { "-" } else { "" }, whole.unsigned_abs());
    Ok(match (verb, value) {
        ('s', Val::List(_) | Val::Map(_) | Val::Null) => source(value, meter)?,
        ('s' | 'd', _) => text(value)?,
        ('f' | 'e', Val::Double(number)) => localized(*number, verb, precision),
        ('f' | 'e', Val::String(word)) if matches!(&**word, "NaN" | "Infinity" | "-Infinity") => {
            word.replace("Infinity", "∞")
        }
        ('X', _) => clause('x', precision, value, meter)?.to_ascii_uppercase(),
        ('x', Val::String(text)) => hex(text.as_bytes()),
        ('x', Val::Bytes(bytes)) => hex(bytes),
        ('x', _) => format!("{sign}{magnitude:x}"),
        ('o', _) => format!("{sign}{magnitude:o}"),
        ('b', Val::Bool(truth)) => u8::from(*truth).to_string(),
        ('b', _) => format!("{sign}{magnitude:b}"),
        _ => return Err(Error::NoOverload),
    })
}

fn localized(number: f64, verb: char, precision: usize) -> String {
    if !number.is_finite() {
        return number.to_string().replace("inf", "∞");
    }
    if verb == 'e' {
        let plain = format!("{number:.6e}");
        let (digits, power) = plain.split_once('e').unwrap_or_default();
        let power = format!("{}{:0>2}", if power.starts_with('-') { "-" } else { "" }, power.trim_start_matches('-'));
        let raised = power.chars().filter_map(|digit| "⁰¹²³⁴⁵⁶⁷⁸⁹⁻".chars().nth("0123456789-".find(digit)?));
        return format!("{digits}×10{}", raised.collect::<String>());
    }
    let mut written = format!("{number:.precision$}");
    let mut group = written.find('.').unwrap_or(written.len());
    while group > 3 + usize::from(number < 0.0) {
        group -= 3;
        written.insert(group, ',');
    }
    written
}

/// A value as it would be written in an expression, which is how the parts of a list or map appear.
fn source(value: &Val, meter: &Meter) -> Result<String> {
    let mut parts = Vec::new();
    let written = match value {
        Val::List(list) => {
            for item in list.iter() {
                parts.push(source(&item?, meter)?);
            }
            format!("[{}]", parts.join(", "))
        }
        Val::Map(map) => {
            for entry in map.iter() {
                let (key, value) = entry?;
                parts.push(source(&key, meter)? + ":" + &source(&value, meter)?);
            }
            parts.sort_unstable();
            format!("{{{}}}", parts.join(", "))
        }
        _ => scalar_source(value)?,
    };
    meter.charge_work(size_of::<String>() + written.len())?;
    Ok(written)
}

fn scalar_source(value: &Val) -> Result<String> {
    Ok(match value {
        Val::Null => "null".to_owned(),
        Val::Double(number) => format!("{number:.6}"),
        Val::String(text) => quote(text),
        Val::Bytes(_) => format!("b{}", quote(&text(value)?)),
        Val::Timestamp(_) | Val::Duration(_) => format!("{}(\"{}\")", value.type_name(), text(value)?),
        _ => text(value)?,
    })
}

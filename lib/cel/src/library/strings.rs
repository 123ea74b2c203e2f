//! Strings and regular expressions. Positions count characters, not bytes.

use kicksled_model::pattern::Pattern;

use super::{Call, Function, ONE, function, method, printf};
use crate::cost::{CostModel, scan};
use crate::meter::{Error, Result};
use crate::syntax::CONTROL_ESCAPES;
use crate::value::Val;

const TEST: &str = "string, string -> bool";
const EDIT: &str = "string -> string";
const SEARCH: &str = "string, string -> int; string, string, int -> int";
const PARTS: &str = "string, string -> list<string>; string, string, int -> list<string>";
const REPLACE: &str = "string, string, string -> string; string, string, string, int -> string";

/// The work charged for each character of a pattern that is not known until the rule runs.
const COMPILING: usize = 500;
/// The work charged for each state of such a pattern's automaton.
const STATE_BYTES: usize = 16;

pub(super) const TABLE: &[Function] = &[
    method("contains", TEST, CostModel::Contains, |call| Ok(call.text(0)?.contains(call.text(1)?).into())),
    method("startsWith", TEST, CostModel::ReadSecond(0), |call| Ok(call.text(0)?.starts_with(call.text(1)?).into())),
    method("endsWith", TEST, CostModel::ReadSecond(0), |call| Ok(call.text(0)?.ends_with(call.text(1)?).into())),
    method("lowerAscii", EDIT, CostModel::Rewrite(1), |call| Ok(call.text(0)?.to_ascii_lowercase().into())),
    method("upperAscii", EDIT, CostModel::Rewrite(1), |call| Ok(call.text(0)?.to_ascii_uppercase().into())),
    method("trim", EDIT, CostModel::Rewrite(1), |call| Ok(call.text(0)?.trim().into())),
    method("charAt", "string, int -> string", ONE, |call| {
        let rest = rest_from(call, call.int(1).unwrap_or(0))?;
        Ok(rest[..rest.ceil_char_boundary(1)].into())
    }),
    method("substring", "string, int -> string; string, int, int -> string", CostModel::Rewrite(1), |call| {
        let start = call.int(1).unwrap_or(0);
        let after = match call.int(2) {
            Some(end) if end < start => {
                return Err(format!("invalid substring range. start: {start}, end: {end}").into());
            }
            Some(end) => rest_from(call, end)?.len(),
            None => 0,
        };
        let rest = rest_from(call, start)?;
        Ok(rest[..rest.len() - after].into())
    }),
    method("indexOf", SEARCH, CostModel::Traverse, |call| search(call, false)),
    method("lastIndexOf", SEARCH, CostModel::Traverse, |call| search(call, true)),
    method("replace", REPLACE, CostModel::Replace, |call| {
        let (text, old, new) = (call.text(0)?, call.text(1)?, call.text(2)?);
        let count = text.matches(old).take(limit(call, 3)).count();
        // The result can be far larger than the arguments, so the meter is charged before it is made.
        call.meter.charge_work(count.saturating_mul(new.len()))?;
        Ok(text.replacen(old, new, count).into())
    }),
    method("split", PARTS, CostModel::Split, split),
    method("join", "list<string> -> string; list<string>, string -> string", CostModel::Join, join),
    method("format", "string, list<dyn> -> string", CostModel::Read(1), printf::format),
    function("strings.quote", EDIT, CostModel::Rewrite(2), |call| Ok(quote(call.text(0)?).into())),
    method("matches", TEST, CostModel::Match, |call| {
        with_pattern(call, &|pattern, text| Ok(pattern.is_match(text).into()))
    }),
    // Upstream's estimate overlooks this spelling.
    function("matches", TEST, ONE, |call| {
        call.meter.charge_work(call.text(0)?.len().saturating_mul(call.text(1)?.len()))?;
        with_pattern(call, &|pattern, text| Ok(pattern.is_match(text).into()))
    }),
    method("find", "string, string -> string", CostModel::Find, |call| {
        with_pattern(call, &|pattern, text| Ok(pattern.find_all(text).next().unwrap_or_default().into()))
    }),
    method("findAll", PARTS, CostModel::Find, |call| {
        with_pattern(call, &|pattern, text| call.strings(&mut pattern.find_all(text).take(limit(call, 2))))
    }),
];

/// A count that may be left out or negative, and then is no limit.
fn limit(call: &Call, index: usize) -> usize {
    call.int(index).and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// The receiver from a position on, which may be its end.
fn rest_from<'c>(call: &Call<'_, 'c>, position: i64) -> Result<&'c str> {
    let mut characters = call.text(0)?.chars();
    let is_inside = position == 0 || position > 0 && characters.nth(position as usize - 1).is_some();
    if is_inside { Ok(characters.as_str()) } else { Err(format!("index out of range: {position}").into()) }
}

fn search<'a>(call: &Call<'a, '_>, backwards: bool) -> Result<Val<'a>> {
    let (text, wanted, size) = (call.text(0)?, call.text(1)?, call.arguments[0].size() as i64);
    call.meter.charge(scan(text.len() as u64))?;
    let start = match call.int(2) {
        position if wanted.is_empty() => return Ok(Val::Int(position.unwrap_or(if backwards { size } else { 0 }))),
        Some(position) if position >= size => return Ok(Val::Int(-1)),
        Some(position) => text.len() - rest_from(call, position)?.len(),
        None if backwards => text.len(),
        None => 0,
    };
    let found = if backwards {
        text[..text.floor_char_boundary(start + wanted.len())].rfind(wanted)
    } else {
        text[start..].find(wanted).map(|found| start + found)
    };
    Ok(Val::Int(found.map_or(-1, |found| text[..found].chars().count() as i64)))
}

fn split<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    let (text, separator, limit) = (call.text(0)?, call.text(1)?, limit(call, 2));
    if !separator.is_empty() {
        return call.strings(&mut text.splitn(limit, separator));
    }
    let parts = text.char_indices().take(limit).enumerate();
    call.strings(&mut parts.map(|(index, (start, character))| {
        &text[start..if index + 1 == limit { text.len() } else { start + character.len_utf8() }]
    }))
}

fn join<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    let (mut joined, mut paid) = (String::new(), 0);
    for (index, item) in call.list(0)?.iter().enumerate() {
        let Val::String(item) = item? else { return Err(Error::NoOverload) };
        if index > 0 {
            joined += call.text(1).unwrap_or_default();
        }
        joined += &item;
        let total = scan(2 * joined.len() as u64);
        call.meter.charge(total - paid)?;
        paid = total;
        call.meter.charge_work(size_of::<usize>())?;
    }
    Ok(joined.into())
}

pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match CONTROL_ESCAPES.iter().find(|(_, control)| *control == character) {
            Some((letter, _)) => quoted.extend(['\\', *letter]),
            None if matches!(character, '\\' | '"') => quoted.extend(['\\', character]),
            None => quoted.push(character),
        }
    }
    quoted + "\""
}

fn with_pattern<'a>(call: &Call<'a, '_>, work: &dyn Fn(&Pattern, &str) -> Result<Val<'a>>) -> Result<Val<'a>> {
    if let Some(pattern) = call.pattern {
        return work(pattern, call.text(0)?);
    }
    call.meter.charge_work(call.text(1)?.len().saturating_mul(COMPILING))?;
    let pattern = Pattern::new(call.text(1)?)?;
    call.meter.charge_work(pattern.size() * STATE_BYTES)?;
    work(&pattern, call.text(0)?)
}

//! Lengths of time, written as text.
//!
//! Go's form is strict, and is what CEL's `duration()` and a schedule's `@every` take. A field of the format `duration`
//! falls back on a far looser one, with days and weeks.

use jiff::SignedDuration;

use super::take;

/// What a string of the format `duration` means: Go's `1h30m` or `-1.5s`, or words such as `3 days`.
pub fn duration(text: &str) -> Option<SignedDuration> {
    go_duration(text).or_else(|| worded_nanoseconds(text).map(SignedDuration::from_nanos))
}

const SECOND: i64 = 1_000_000_000;
const HOUR: i64 = 3600 * SECOND;
/// Each unit's symbols, the start of its name, and its length in nanoseconds. Go itself stops at hours.
const UNITS: [(&[&str], &str, i64); 8] = [
    (&["ns"], "nano", 1),
    (&["us", "\u{b5}s", "\u{3bc}s"], "micro", 1000),
    (&["ms"], "milli", 1_000_000),
    (&["s"], "sec", SECOND),
    (&["m"], "min", 60 * SECOND),
    (&["h", "hr"], "hour", HOUR),
    (&["d"], "day", 24 * HOUR),
    (&["w", "wk"], "week", 7 * 24 * HOUR),
];

/// A duration as Go reads one: `90s`, `1h30m` or `-1.5h`, of at most 292 years.
pub fn go_duration(text: &str) -> Option<SignedDuration> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(SignedDuration::ZERO);
    }
    let mut total = 0_i128;
    loop {
        let whole = take(&mut rest, |next| next.is_ascii_digit());
        rest = rest.strip_prefix('.').unwrap_or(rest);
        let fraction = take(&mut rest, |next| next.is_ascii_digit());
        let symbol = take(&mut rest, |next| !next.is_ascii_digit() && next != '.');
        let (.., unit) = UNITS.iter().find(|(symbols, _, unit)| symbols.contains(&symbol) && *unit <= HOUR)?;
        if symbol == "hr" || whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let whole = if whole.is_empty() { 0 } else { whole.parse::<u64>().ok()? };
        let part = fraction.bytes().rev().fold(0, |part, digit| (part + i64::from(digit - b'0') * unit) / 10);
        total = total.checked_add(i128::from(whole) * i128::from(*unit) + i128::from(part))?;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total })
                .ok()
                .map(SignedDuration::from_nanos);
        }
    }
}

/// Adds up each whole number that has a unit after it, and skips all else: `-1.5 days` is five days.
fn worded_nanoseconds(mut rest: &str) -> Option<i64> {
    let mut total = None::<i64>;
    while !rest.is_empty() {
        take(&mut rest, |next| !next.is_ascii_digit());
        let count = take(&mut rest, |next| next.is_ascii_digit());
        take(&mut rest, |next| next.is_ascii_whitespace());
        let word = take(&mut rest, |next| next.is_ascii_alphabetic() || next == '\u{b5}').to_ascii_lowercase();
        if word.is_empty() {
            continue;
        }
        let count = count.parse::<i64>().ok()?;
        let unit = UNITS.iter().find(|(symbols, name, _)| symbols.contains(&word.as_str()) || word.starts_with(name));
        if let Some((.., unit)) = unit {
            // Kubernetes lets this overflow, rather than refuse it.
            total = Some(total.unwrap_or(0).wrapping_add(count.wrapping_mul(*unit)));
        }
    }
    total
}

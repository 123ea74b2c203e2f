//! Times as the API writes them: RFC 3339 in UTC, to the second or, in Events and Leases, to the microsecond.
//!
//! Times from clients are held as civil times in UTC, because a [`Timestamp`] ends a day short of
//! `9999-12-31T23:59:59Z`, which people use to mean "never".

use jiff::civil::{self, DateTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

/// Go's zero time, which upstream takes to mean "not set".
pub(crate) const UNSET: DateTime = civil::datetime(1, 1, 1, 0, 0, 0, 0);

/// Such as `2024-05-06T07:08:09Z`.
pub fn seconds(time: Timestamp) -> String {
    format(Offset::UTC.to_datetime(time), Precision::Seconds)
}

/// Such as `2024-05-06T07:08:09.012345Z`.
pub fn micros(time: Timestamp) -> String {
    format(Offset::UTC.to_datetime(time), Precision::Micros)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Precision {
    Seconds,
    Micros,
}

pub(crate) fn format(utc: DateTime, precision: Precision) -> String {
    match precision {
        Precision::Seconds => format!("{utc:.0}Z"),
        Precision::Micros => format!("{utc:.6}Z"),
    }
}

/// Reads RFC 3339, and drops what is finer than the precision. As upstream, microseconds take exactly six digits.
///
/// jiff's own parser would let through much that upstream refuses, such as `20240506T07Z`.
pub(crate) fn parse(text: &str, precision: Precision) -> Option<DateTime> {
    let (whole, rest) = text.split_at_checked(19)?;
    let (fraction, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let digits = fraction.strip_prefix(['.', ',']).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
    let micros = match (precision, digits) {
        (Precision::Seconds, None) if fraction.is_empty() => 0,
        (Precision::Seconds, Some(digits)) if !digits.is_empty() => 0,
        (Precision::Micros, Some(digits)) if digits.len() == 6 => digits.parse().ok()?,
        _ => return None,
    };
    // jiff reads a leap second as the second before it.
    if !fits(whole, "0000-00-00T00:00:00") || whole.ends_with("60") {
        return None;
    }
    let utc = whole.parse::<DateTime>().ok()?.checked_add(SignedDuration::from_micros(micros) - offset(zone)?).ok()?;
    (utc.year() >= 0).then_some(utc)
}

fn offset(zone: &str) -> Option<SignedDuration> {
    let sign = match zone {
        "Z" => return Some(SignedDuration::ZERO),
        _ if fits(zone, "+00:00") => 1,
        _ if fits(zone, "-00:00") => -1,
        _ => return None,
    };
    let (hours, minutes): (i64, i64) = (zone[1..3].parse().ok()?, zone[4..].parse().ok()?);
    (hours <= 24 && minutes <= 60).then(|| SignedDuration::from_mins(sign * (hours * 60 + minutes)))
}

/// Whether the text is the pattern, with any digit in place of each `0`.
fn fits(text: &str, pattern: &str) -> bool {
    text.len() == pattern.len()
        && text
            .bytes()
            .zip(pattern.bytes())
            .all(|(byte, wanted)| byte == wanted || wanted == b'0' && byte.is_ascii_digit())
}

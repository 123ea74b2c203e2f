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

/// Reads RFC 3339 as Go does, into the time on the clock and that clock's offset from UTC in seconds.
///
/// jiff's own parser would let through much that upstream refuses, such as `20240506T07Z`.
pub fn parse_rfc_3339(text: &str) -> Option<(DateTime, i32)> {
    let (whole, rest) = text.split_at_checked("2006-01-02T15:04:05".len())?;
    let (fraction, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let is_fraction = fraction.bytes().skip(1).all(|byte| byte.is_ascii_digit());
    // jiff reads a leap second as the second before it.
    if !fits(whole, "0000-00-00T00:00:00") || whole.ends_with("60") || !is_fraction {
        return None;
    }
    let offset = match zone {
        "Z" => 0,
        _ if fits(zone, "+00:00") || fits(zone, "-00:00") => parse_offset(zone)?,
        _ => return None,
    };
    // jiff takes no more than nine decimals.
    Some((text.get(..whole.len() + fraction.len().min(10))?.parse().ok()?, offset))
}

/// Reads an offset such as `-07:30`, into seconds.
pub fn parse_offset(text: &str) -> Option<i32> {
    let (hours, minutes) = text.split_once(':')?;
    let hours = hours.parse::<i32>().ok().filter(|hours| (-24..=24).contains(hours))?;
    let minutes = minutes.parse::<i32>().ok().filter(|minutes| (0..=60).contains(minutes))?;
    Some(hours * 3600 + minutes * if text.starts_with('-') { -60 } else { 60 })
}

/// Reads a time into UTC, and drops what is finer than the precision. As upstream, microseconds take exactly six digits.
pub(crate) fn parse(text: &str, precision: Precision) -> Option<DateTime> {
    let (clock, offset) = parse_rfc_3339(text)?;
    let clock = match precision {
        Precision::Seconds => clock.with().subsec_nanosecond(0).build().ok()?,
        Precision::Micros if text.rfind(['Z', '+', '-'])? == "2006-01-02T15:04:05.000000".len() => clock,
        Precision::Micros => return None,
    };
    clock.checked_sub(SignedDuration::from_secs(offset.into())).ok().filter(|utc| utc.year() >= 0)
}

/// Whether the text is the pattern, with any digit in place of each `0`.
fn fits(text: &str, pattern: &str) -> bool {
    let matches = |(byte, wanted): (u8, u8)| byte == wanted || wanted == b'0' && byte.is_ascii_digit();
    text.len() == pattern.len() && text.bytes().zip(pattern.bytes()).all(matches)
}

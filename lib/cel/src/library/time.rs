//! Timestamps and durations. There is no `now()`: a rule must give the same answer whenever it is asked.

use std::fmt;

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};
use kicksled_model::schedule::time_zone;
use kicksled_model::time::{parse_offset, parse_rfc_3339};

use super::operators::arithmetic;
use super::{Call, Function, ONE, function, method};
use crate::meter::{Error, Result};
use crate::value::Val;

pub(super) const SECOND: i128 = 1_000_000_000;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The years 1 to 9999.
const SECONDS: std::ops::Range<i128> = -62_135_596_800..253_402_300_800;
/// The work charged for reading a zone's rules.
const ZONE_LOOKUP: usize = 2000;

const SUM: &str = "timestamp, duration -> timestamp; duration, timestamp -> timestamp; duration, duration -> duration";
const DIFFERENCE: &str =
    "timestamp, duration -> timestamp; timestamp, timestamp -> duration; duration, duration -> duration";
const DATE_PART: &str = "timestamp -> int; timestamp, string -> int";
const TIME_PART: &str = "timestamp -> int; timestamp, string -> int; duration -> int";

pub(super) const TABLE: &[Function] = &[
    function("_+_", SUM, ONE, |call| match call.arguments {
        [Val::Timestamp(moment), Val::Duration(nanos)] | [Val::Duration(nanos), Val::Timestamp(moment)] => {
            moment.plus((*nanos).into()).map(Val::Timestamp)
        }
        _ => arithmetic(call.arguments, i128::checked_add, |a, b| a + b),
    }),
    function("_-_", DIFFERENCE, ONE, |call| match call.arguments {
        [Val::Timestamp(moment), Val::Duration(nanos)] => moment.plus(-i128::from(*nanos)).map(Val::Timestamp),
        [Val::Timestamp(a), Val::Timestamp(b)] => {
            Ok(Val::Duration((a.nanos() - b.nanos()).try_into().map_err(|_| "integer overflow")?))
        }
        _ => arithmetic(call.arguments, i128::checked_sub, |a, b| a - b),
    }),
    method("getFullYear", DATE_PART, ONE, |call| part(call, DateTime::year)),
    method("getMonth", DATE_PART, ONE, |call| part(call, |clock| (clock.month() - 1).into())),
    method("getDayOfYear", DATE_PART, ONE, |call| part(call, |clock| clock.day_of_year() - 1)),
    method("getDayOfMonth", DATE_PART, ONE, |call| part(call, |clock| (clock.day() - 1).into())),
    method("getDate", DATE_PART, ONE, |call| part(call, |clock| clock.day().into())),
    method("getDayOfWeek", DATE_PART, ONE, |call| part(call, |clock| clock.weekday().to_sunday_zero_offset().into())),
    method("getHours", TIME_PART, ONE, |call| count(call, 3_600_000, |clock| clock.hour().into())),
    method("getMinutes", TIME_PART, ONE, |call| count(call, 60_000, |clock| clock.minute().into())),
    method("getSeconds", TIME_PART, ONE, |call| count(call, 1000, |clock| clock.second().into())),
    method("getMilliseconds", TIME_PART, ONE, |call| count(call, 1, DateTime::millisecond)),
];

/// A point in time. It remembers the offset that it was written with, but only to be written the same way again.
#[derive(Clone, Copy)]
pub(crate) struct DateTimeValue {
    since_epoch: SignedDuration,
    offset_seconds: i32,
}

impl DateTimeValue {
    pub(super) fn from_seconds(seconds: i64) -> Result<Self> {
        Self { since_epoch: SignedDuration::ZERO, offset_seconds: 0 }.plus(i128::from(seconds) * SECOND)
    }

    /// By RFC 3339: `2006-01-02T15:04:05.9+07:00`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (clock, offset_seconds) = parse_rfc_3339(text)?;
        Self { since_epoch: clock.duration_since(EPOCH), offset_seconds }
            .plus(-i128::from(offset_seconds) * SECOND)
            .ok()
    }

    /// A field of format `date` or `date-time`.
    pub(crate) fn from_field(text: &str) -> Option<Self> {
        Self::parse(text).or_else(|| Self::parse(&format!("{text}T00:00:00Z")))
    }

    pub(crate) fn nanos(self) -> i128 {
        self.since_epoch.as_nanos()
    }

    fn plus(self, nanos: i128) -> Result<Self> {
        let nanos = self.nanos() + nanos;
        if !SECONDS.contains(&nanos.div_euclid(SECOND)) {
            return Err("timestamp overflow".into());
        }
        Ok(Self { since_epoch: SignedDuration::new((nanos / SECOND) as i64, (nanos % SECOND) as i32), ..self })
    }

    fn clock(self, offset_seconds: i32) -> DateTime {
        EPOCH.saturating_add(self.since_epoch + SignedDuration::from_secs(offset_seconds.into()))
    }
}

impl fmt::Display for DateTimeValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (clock, minutes) = (self.clock(self.offset_seconds), self.offset_seconds.abs() / 60);
        match self.offset_seconds {
            0 => write!(f, "{clock}Z"),
            offset => write!(f, "{clock}{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, minutes / 60, minutes % 60),
        }
    }
}

/// Reads the clock in UTC, or in the zone that the call names.
fn part<'a>(call: &Call<'a, '_>, read: fn(DateTime) -> i16) -> Result<Val<'a>> {
    let Val::Timestamp(moment) = call.arguments[0] else { return Err(Error::NoOverload) };
    let offset_seconds = match call.text(1).unwrap_or_default() {
        "" => 0,
        zone if zone.contains(':') => parse_offset(zone).ok_or("a time zone's offset must be like -07:30")?,
        zone => {
            call.meter.charge_work(ZONE_LOOKUP)?;
            let instant = Timestamp::from_second(moment.since_epoch.as_secs()).unwrap_or(Timestamp::MAX);
            time_zone(zone)?.to_offset(instant).seconds()
        }
    };
    Ok(Val::Int(read(moment.clock(offset_seconds)).into()))
}

/// Of a duration these give the whole length in a unit, and not a part: 90 minutes have 90 minutes, not 30.
fn count<'a>(call: &Call<'a, '_>, unit_millis: i64, read: fn(DateTime) -> i16) -> Result<Val<'a>> {
    match call.arguments[0] {
        Val::Duration(nanos) => Ok(Val::Int(nanos / 1_000_000 / unit_millis)),
        _ => part(call, read),
    }
}

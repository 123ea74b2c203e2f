//! Reading the counts, times and conditions that all kinds of workload have.
//!
//! Counts are `i64` throughout. The API's are 32 bits wide, so no sum or product of two of them overflows.

use jiff::{SignedDuration, Timestamp};
use kicksled_model::json::{items, text};
use serde_json::Value;

/// Zero is stored as nothing at all.
pub(super) fn number(field: &Value) -> i64 {
    field.as_i64().unwrap_or(0)
}

pub(super) fn moment(field: &Value) -> Option<Timestamp> {
    field.as_str()?.parse().ok()
}

/// A period that outlasts the calendar ends with it.
pub(super) fn after(start: Timestamp, seconds: i64) -> Timestamp {
    start.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX)
}

pub(super) fn count<T>(things: impl IntoIterator<Item = T>) -> i64 {
    things.into_iter().count().try_into().unwrap_or(i64::MAX)
}

/// A count as a length. One below zero is none.
pub(super) fn length(count: i64) -> usize {
    count.try_into().unwrap_or(0)
}

/// Null if the status has none of this type.
pub(super) fn condition<'a>(status: &'a Value, r#type: &str) -> &'a Value {
    items(&status["conditions"]).find(|condition| condition["type"] == r#type).unwrap_or(&Value::Null)
}

#[derive(Clone, Copy)]
pub(super) enum Round {
    Up,
    Down,
}

/// Reads a number, or a percentage of `whole`.
pub(super) fn share(field: &Value, whole: i64, round: Round) -> i64 {
    let Some(percent) = text(field).strip_suffix('%') else { return number(field) };
    let hundredths = percent.parse().unwrap_or(i64::MAX).saturating_mul(whole);
    let share = match round {
        Round::Up => hundredths.saturating_add(99) / 100,
        Round::Down => hundredths / 100,
    };
    share.min(i32::MAX.into())
}

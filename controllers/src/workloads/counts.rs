//! Arithmetic on the counts and times of workloads.
//!
//! Counts are `i64` until they are written. The API's are 32 bits wide, so no sum or product of two of them overflows.

use jiff::{SignedDuration, Timestamp};
use kicksled_model::api::IntOrString;

/// Saturates at the latest time that there is.
pub(super) fn after(start: Timestamp, seconds: i64) -> Timestamp {
    start.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX)
}

pub(super) fn count<T>(things: impl IntoIterator<Item = T>) -> i64 {
    things.into_iter().count().try_into().unwrap_or(i64::MAX)
}

/// A count as the API holds it.
pub(super) fn clamp32(count: i64) -> i32 {
    count.clamp(0, i32::MAX.into()) as i32
}

pub(super) fn count32<T>(things: impl IntoIterator<Item = T>) -> i32 {
    clamp32(count(things))
}

/// A count as a length. A negative one gives zero.
pub(super) fn length(count: i64) -> usize {
    count.try_into().unwrap_or(0)
}

#[derive(Clone, Copy)]
pub(super) enum Round {
    Up,
    Down,
}

/// Reads a number, or a percentage of `whole`.
pub(super) fn int_or_percent(field: &Option<IntOrString>, whole: i64, round: Round) -> i64 {
    let percent = match field {
        None => return 0,
        Some(IntOrString::Int(number)) => return (*number).into(),
        Some(IntOrString::String(text)) => text.strip_suffix('%').unwrap_or("0"),
    };
    let hundredths = percent.parse().unwrap_or(i64::MAX).saturating_mul(whole);
    let share = match round {
        Round::Up => hundredths.saturating_add(99) / 100,
        Round::Down => hundredths / 100,
    };
    share.min(i32::MAX.into())
}

//! Waiting for a time of day.
//!
//! The runtime's timers count monotonic time, which stands still while the machine is suspended and ignores a clock that
//! is set. So a long wait is made of short ones, with a look at the wall clock after each.

use std::time::Duration;

use jiff::Timestamp;

/// Every waiter looks at the same multiples of this, so that they share one wake-up.
const CHECK_INTERVAL_MILLIS: i64 = 2000;

/// Returns once the wall clock has reached `deadline`, or has been set back, after which a deadline that was counted
/// from the old time is too far away. Either is noticed within two seconds.
pub async fn sleep_until(deadline: Timestamp) {
    sleep_by(Timestamp::now, deadline).await;
}

async fn sleep_by(clock: impl Fn() -> Timestamp, deadline: Timestamp) {
    let (mut last, mut now) = (Timestamp::MIN, clock());
    while (last..deadline).contains(&now) {
        let next_check = CHECK_INTERVAL_MILLIS - now.as_millisecond().rem_euclid(CHECK_INTERVAL_MILLIS);
        let left = deadline.duration_since(now).unsigned_abs();
        tokio::time::sleep(left.min(Duration::from_millis(next_check.unsigned_abs()))).await;
        (last, now) = (now, clock());
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use jiff::SignedDuration;

    use super::*;

    /// Waits four hours, by a clock that jumps after its first reading. Says whether that ended in a few seconds.
    async fn ends_after_a_jump_of(hours: i64) -> bool {
        let (start, jump) = (Timestamp::constant(1_800_000_001, 990_000_000), Cell::new(0));
        let clock = || start + SignedDuration::from_hours(jump.replace(hours));
        tokio::time::timeout(Duration::from_secs(1), sleep_by(clock, start + SignedDuration::from_hours(4)))
            .await
            .is_ok()
    }

    #[tokio::test]
    async fn a_wait_ends_when_the_clock_jumps_past_its_deadline_or_back() {
        assert!(ends_after_a_jump_of(8).await);
        assert!(ends_after_a_jump_of(-1).await);
        assert!(!ends_after_a_jump_of(3).await);
    }
}

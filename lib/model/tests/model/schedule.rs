use jiff::Timestamp;
use jiff::tz::TimeZone;
use kicksled_model::schedule::Schedule;

/// In seconds. `None` if the schedule is refused.
fn period(duration: &str) -> Option<i64> {
    let schedule: Schedule = format!("@every {duration}").parse().ok()?;
    Some(schedule.next(Timestamp::UNIX_EPOCH, &TimeZone::UTC).unwrap().as_second())
}

#[test]
fn a_period_is_exact_in_whole_seconds_and_at_least_one() {
    for (duration, seconds) in [("1h30m", 5400), ("4.1m", 246), ("1.9s", 1), ("1ms", 1), ("0", 1), ("-1h", 1)] {
        assert_eq!(period(duration), Some(seconds), "{duration}");
    }
}

#[test]
fn a_period_that_go_cannot_read_is_refused() {
    for duration in ["", "5", "1d", "1hr", "3000000h"] {
        assert_eq!(period(duration), None, "{duration}");
    }
}

//! A cron schedule's next time is later, and is the latest one that is due when it comes, and not a second sooner.

#![no_main]

use jiff::Timestamp;
use kicksled_fuzz::seeds;
use kicksled_model::schedule::{Schedule, time_zone};

const SEEDS: [&str; 5] = ["*/5 * * * *", "30 2 29 feb-mar sun", "0,15 1-5/2 ? * 1/3", "@daily", "@every 1h30.5m"];

libfuzzer_sys::fuzz_target!(init: seeds::plant("schedule", SEEDS), |text: &str| check(text));

fn check(text: &str) {
    let Ok(schedule) = text.parse::<Schedule>() else { return };
    // Its clocks skip half an hour that night.
    let (zone, after) = (time_zone("Australia/Lord_Howe").unwrap(), "2026-10-03T15:10:07Z".parse().unwrap());
    let Some(next) = schedule.next(after, &zone) else { return };
    assert!(next > after);
    assert_eq!(schedule.latest(after, next, &zone), Some(next));
    assert_eq!(schedule.latest(after, Timestamp::from_second(next.as_second() - 1).unwrap(), &zone), None);
}

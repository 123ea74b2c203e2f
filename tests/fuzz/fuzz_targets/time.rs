//! A time that is accepted has one canonical spelling, which names the moment that jiff reads in the original.

#![no_main]

use jiff::Timestamp;
use kicksled_fuzz::seeds;
use kicksled_model::conform;
use kicksled_model::schema::Schema;
use serde_json::json;

const SEEDS: [&str; 3] = ["2024-05-06T07:08:09Z", "9999-12-31T23:59:59.999999+02:00", "0000-01-01T00:00:00,5-00:30"];

libfuzzer_sys::fuzz_target!(init: seeds::plant("time", SEEDS), |text: &str| check(text));

fn check(text: &str) {
    let event = Schema::builtin("v1", "Event").unwrap();
    for (field, precision_in_nanos) in [("lastTimestamp", 1_000_000_000), ("eventTime", 1_000)] {
        let mut object = json!({field: text});
        if conform(event, &mut object).is_err() {
            continue;
        }
        let mut again = object.clone();
        conform(event, &mut again).unwrap();
        assert_eq!(again, object);

        let nanos = |text: &str| text.parse().ok().map(Timestamp::as_nanosecond);
        if let (Some(given), Some(kept)) = (nanos(text), object[field].as_str().and_then(nanos)) {
            assert!((0..precision_in_nanos).contains(&(given - kept)), "{object}");
        }
    }
}

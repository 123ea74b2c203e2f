use kicksled_model::json::{MAX_DEPTH, parse};
use serde_json::json;

#[test]
fn of_keys_given_twice_the_last_wins_and_the_path_is_reported_once() {
    let parsed = parse(br#"{"a": 1, "b": [0, {"c": 1, "c": 2, "c": 3}], "a": 2.5}"#).unwrap();
    assert_eq!(parsed.value, json!({"a": 2.5, "b": [0, {"c": 3}]}));
    assert_eq!(parsed.duplicates, ["b[1].c", "a"]);
}

#[test]
fn the_report_of_duplicates_stays_small() {
    let fields: String = (0..1000).map(|key| format!(r#""{key}":0,"{key}":0,"#)).collect();
    let parsed = parse(format!(r#"{{"{}": {{{fields}"z":0}}}}"#, "€".repeat(100_000)).as_bytes()).unwrap();
    assert_eq!(parsed.duplicates.len(), 100);
    assert!(parsed.duplicates.concat().len() < 40_000);
}

#[test]
fn nesting_stops_at_a_limit_that_the_error_names() {
    let nested = |depth| parse(("[".repeat(depth) + &"]".repeat(depth)).as_bytes());
    assert!(nested(MAX_DEPTH).is_ok());
    for depth in [MAX_DEPTH + 1, 100_000] {
        assert!(nested(depth).unwrap_err().cause.contains("limit of 100 levels"));
    }
}

#[test]
fn an_error_gives_the_position_and_not_the_value() {
    let error = parse(b"{\n  \"password\": hunter2\n}").unwrap_err();
    assert_eq!(error.to_string(), "line 2, column 15: expected value");
    assert_eq!(parse(b"{} {}").unwrap_err().to_string(), "line 1, column 4: trailing characters");
}

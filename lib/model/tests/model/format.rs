use jiff::SignedDuration;
use kicksled_model::format::{self, Format};

#[track_caller]
fn check(name: &str, good: &[&str], bad: &[&str]) {
    for text in good.iter().chain(bad).chain(&["", "\n"]) {
        assert_eq!(Format::named(name).unwrap().allows(text), good.contains(text), "{name}: {text:?}");
    }
}

#[test]
fn an_unknown_format_is_none() {
    assert!(["int32", "url", "UUID", "k8s-short-name", ""].into_iter().all(|name| Format::named(name).is_none()));
    assert!(Format::named("password").unwrap().allows(""));
}

#[test]
fn addresses_are_checked_as_leniently_as_in_kubernetes() {
    check("ipv4", &["10.0.0.1", "010.0.0.1", "::ffff:10.0.0.1"], &["10.0.0", "10.0.0.256", "::1", "+1.0.0.1"]);
    check("ipv6", &["::1", "::ffff:10.0.0.1"], &["10.0.0.1", "fe80::1%eth0"]);
    check("cidr", &["10.0.0.1/8", "fd00::/128"], &["10.0.0.0", "10.0.0.0/33"]);
    check("mac", &["02:00:00:aa:BB:cc", "0200.00aa.bbcc"], &["02:00:00:aa:bb", "02:00-00:aa:bb:cc"]);
    check("hostname", &["web", "a-b", "my-web.example", "é.example"], &["my-web", "a.b", "a.example.", "10.0.0.1"]);
    check("uri", &["https://u@[::1]:1/a?%", "/a b", "urn:a", "*"], &["a/b", "http://a b", "http://[a]", "/%z"]);
    check("email", &["a@b", "A B <a.b@c>", "\"a b\"@c (d)"], &["a", "a@", "a..b@c", "a@b, c@d"]);
}

#[test]
fn numbers_have_their_lengths_and_check_digits() {
    check("bsonobjectid", &["0123456789abcdefABCDEF01"], &["0123"]);
    check("uuid", &["00000000-0000-0000-0000-00000000000A", &"0".repeat(32)], &[&"0".repeat(33)]);
    check("uuid3", &["00000000-0000-3000-0000-000000000000"], &[&"0".repeat(32)]);
    check("uuid4", &["00000000-0000-4000-b000-000000000000"], &[&"4".repeat(32)]);
    check("uuid5", &["00000000-0000-5000-8000-000000000000"], &[&"5".repeat(32)]);
    check("isbn", &["1-00000-001-X", "978 0000000002"], &["1-00000-001-1", "9780000000003"]);
    check("creditcard", &["4000 0000 0000 0002"], &["4000 0000 0000 0003", "0000 0000 0000 0000"]);
    check("ssn", &["000-11 2222"], &["000112222"]);
    check("hexcolor", &["#abc", "A0B1C2"], &["#abcd"]);
    check("rgbcolor", &["rgb(0, 10 ,255)"], &["rgb(0,0,256)", "rgb(0,0,01)", "rgb(0,0)"]);
    check("byte", &["YQ==", "+/+/"], &["YQ", "Y===", "-_-_"]);
}

#[test]
fn a_date_is_in_the_calendar() {
    check("date", &["2024-02-29"], &["2023-02-29", "20240229", "2024-2-9"]);
    let bad = ["2024-02-29T00:00:00", "2024-02-29 00:00:00Z", "2024-02-29T23:59:60Z"];
    check("date-time", &["2024-02-29T23:59:59Z", "2024-02-29t00:00:00.5+01:00"], &bad);
}

#[test]
fn a_duration_is_in_symbols_or_in_words() {
    for (text, milliseconds) in [("0", 0), ("1m1.5s", 61_500), ("-.5s", -500), ("1d", 86_400_000), ("2 Secs", 2000)] {
        assert_eq!(format::duration(text), Some(SignedDuration::from_millis(milliseconds)), "{text}");
    }
    check("duration", &["about 1 week"], &["1", "s", "1 year", "99999999999999999999s"]);
}

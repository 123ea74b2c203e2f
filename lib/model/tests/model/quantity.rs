use kicksled_model::Quantity;
use proptest::prelude::*;

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn a_quantity_is_written_with_the_largest_suffix_of_its_family_that_leaves_it_whole() {
    for (text, canonical) in [
        ("0.1", "100m"),
        ("1000m", "1"),
        ("1000", "1k"),
        ("1024", "1024"),
        ("-1.5", "-1500m"),
        ("1.5Gi", "1536Mi"),
        ("1024Ki", "1Mi"),
        ("1.5Ki", "1536"),
        ("0.001Ki", "1024m"),
        ("1e4", "10e3"),
        ("1.5e3", "1500"),
        ("1E-2", "10e-3"),
        ("-0.0Gi", "0"),
        ("007", "007"),
        (".", "0"),
    ] {
        assert_eq!(quantity(text).to_string(), canonical, "{text}");
    }
}

#[test]
fn a_text_that_looks_canonical_to_upstream_is_repeated() {
    for text in ["1.250", "+5", "1E3", "+3Gi"] {
        assert_eq!(quantity(text).to_string(), text);
    }
}

#[test]
fn extremes_are_rounded_or_capped_and_never_multiplied_out() {
    for (text, canonical) in [
        ("0.0000000011", "2n"),
        ("1e-2000000000", "1e-9"),
        ("1e2000000000", "100e1999999998"),
        ("9Ei", "9223372036854775807"),
        ("1000E", "1000E"),
    ] {
        assert_eq!(quantity(text).to_string(), canonical, "{text}");
    }
}

#[test]
fn other_texts_are_not_quantities() {
    for text in
        ["", "Ei", "1K", "1ki", "1 Gi", "1GB", "1e", "1e1.5", "1.2.3", "--1", "1e3000000000", "10e2147483647", "١"]
    {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
}

#[test]
fn quantities_compare_by_value() {
    let rising =
        ["-1e99", "-2", "-1n", "0", "1n", "999m", "1", "1k", "1Ki", "1025", "7Ei", "1e2000000000"].map(quantity);
    assert!(rising.is_sorted_by(|a, b| a < b));
    assert_eq!(quantity("1Ki"), quantity("1024000m"));
    assert!(quantity("-0").is_zero() && !quantity("-0").is_negative());
    assert!(quantity("-1n").is_negative() && !quantity("-1n").is_zero());
}

#[test]
fn rounding_to_milli_goes_away_from_zero() {
    for (text, rounded) in [("1n", "1m"), ("-1001u", "-2m"), ("0.9999", "1"), ("1.250", "1.250"), ("1.250000", "1250m")]
    {
        assert_eq!(quantity(text).round_up_to_milli().to_string(), rounded, "{text}");
    }
}

proptest! {
    #![proptest_config(crate::trees::seeded(512))]

    #[test]
    fn writing_keeps_the_value_and_is_stable(
        text in r"[+-]?[0-9]{1,22}(\.[0-9]{0,12})?([numkMGTPE]|[KMGTPE]i|e-?[0-9]{1,2})?",
    ) {
        let written = quantity(&text).to_string();
        prop_assert_eq!(quantity(&written), quantity(&text));
        prop_assert_eq!(quantity(&written).to_string(), written);
    }

    #[test]
    fn quantities_order_as_their_numbers_do(a: i64, b: i32) {
        prop_assert_eq!(quantity(&a.to_string()).cmp(&quantity(&format!("{b}Gi"))), a.cmp(&(i64::from(b) << 30)));
    }
}

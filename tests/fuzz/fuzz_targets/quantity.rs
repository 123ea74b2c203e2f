//! A quantity keeps its value when written, has a stable spelling, and orders as floats do.

#![no_main]

use kicksled_fuzz::seeds;
use kicksled_model::Quantity;

const SEEDS: [&str; 4] = ["100m 1.5Gi", "1e6 -2.5E-3", "+.5 12", "8Ei 1n"];

libfuzzer_sys::fuzz_target!(init: seeds::plant("quantity", SEEDS), |text: &str| check(text));

fn check(text: &str) {
    let (left, right) = text.split_once(' ').unwrap_or((text, "1"));
    let (Ok(one), Ok(other)) = (left.parse::<Quantity>(), right.parse::<Quantity>()) else { return };
    let written = one.to_string();
    let again: Quantity = written.parse().unwrap();
    assert_eq!((&again, again.to_string()), (&one, written));
    assert_eq!(one.cmp(&other), other.cmp(&one).reverse());
    // Rounding to billionths may make two numbers equal, but never swaps them.
    if let (Ok(left), Ok(right)) = (left.parse::<f64>(), right.parse::<f64>()) {
        assert!(left >= right || one <= other);
    }
}

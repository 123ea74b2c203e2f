//! A label selector ignores spacing, selects only what carries its equalities, and joins to others as "and".

#![no_main]

use std::collections::BTreeMap;

use kicksled_fuzz::seeds;
use kicksled_model::selector::LabelSelector;

const SEEDS: [&str; 3] = ["app=web;tier!=db", "a in (b, c),!d;e notin (f)", "example.com/a,a>1;a<3,b==c"];

libfuzzer_sys::fuzz_target!(init: seeds::plant("label_selector", SEEDS), |text: &str| check(text));

fn check(text: &str) {
    let (left, right) = text.split_once(';').unwrap_or((text, "a"));
    let (Ok(one), Ok(other)) = (left.parse::<LabelSelector>(), right.parse::<LabelSelector>()) else { return };
    assert_eq!(left.replace(',', " , ").replace('(', " ( ").parse().as_ref(), Ok(&one));
    if one.is_empty() || other.is_empty() {
        return;
    }
    let both: LabelSelector = format!("{left},{right}").parse().unwrap();
    for labels in [BTreeMap::from([("a", "2")]), one.equalities().collect(), both.equalities().collect()] {
        let label = |key: &str| labels.get(key).copied();
        assert_eq!(both.matches(label), one.matches(label) && other.matches(label));
        assert!(!both.matches(label) || both.equalities().all(|(key, value)| label(key) == Some(value)));
    }
}

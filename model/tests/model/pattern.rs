use kicksled_model::pattern::Pattern;
use proptest::prelude::*;

#[track_caller]
fn check(pattern: &str, good: &[&str], bad: &[&str]) {
    let whole = Pattern::new(&format!("^(?:{pattern})$")).unwrap();
    for text in good.iter().chain(bad) {
        assert_eq!(whole.is_match(text), good.contains(text), "{pattern} on {text:?}");
    }
}

#[test]
fn the_short_classes_are_ascii() {
    check(r"\d\w\s", &["1_ "], &["٣a ", "1é ", "1a\u{a0}", "1a\u{b}"]);
    check(r"[\D][^\W]", &["٣a"], &["1a", "aé"]);
    check(r"é\ba", &["éa"], &[]);
    check(r"\p{L}\p{^Greek}\PN", &["éa-"], &["1a-", "éα-", "éa1"]);
}

#[test]
fn a_brace_that_counts_nothing_is_itself() {
    for text in ["a{", "a{,2}", "{a}", "a{01}", "a{1,2,3}", "a{ 1}"] {
        check(text, &[text], &["a"]);
    }
    check("a{2,3}b{2,}", &["aabb", "aaabbb"], &["abb", "aab"]);
}

#[test]
fn a_class_has_no_operators_and_no_inner_classes() {
    check("[a&&b~~[]", &["a", "&", "~", "["], &["c"]);
    check("[]a-c-e]", &["]", "b", "-", "e"], &["d"]);
    check(r"[\w-.+--]", &["a", "-", ".", ","], &["/"]);
    check("[[:alpha:][:^ascii:]]", &["a", "é"], &["1"]);
    check(r"[\x{d000}-\x{d800}\x{dc00}]", &["\u{d7ff}"], &["\u{e000}"]);
}

#[test]
fn escapes_and_groups_are_those_of_go() {
    check(r"\<\/\_\101\0\x41\Q.*\E+", &["</_A\0A.**"], &[]);
    check("(?P<n>a)(?<n>b)(?ii:c)(?s-i).", &["abC\n"], &["Abc\n"]);
}

#[test]
fn what_go_refuses_is_refused() {
    let refused = r"(?=a) (?<!a) (a)\1 a** a*+ * a{1001} (a{50}){50} a{2,1} ( ) [a [b-a] [a-\d] \ \e \Z \u0041 (?x)a";
    for pattern in refused.split(' ').chain([r"\p{Nope}", "[[:nope:]]", r"[\b]"]) {
        assert!(Pattern::new(pattern).is_err(), "{pattern}");
    }
}

#[test]
fn size_is_bounded() {
    assert!(Pattern::new(r"\pL{1000}").is_ok());
    for pattern in [r"\pL{1000}".repeat(2), "a".repeat(40_000), "(".repeat(9000) + &")".repeat(9000)] {
        assert!(Pattern::new(&pattern).is_err());
    }
}

#[test]
fn matches_are_found_from_the_left_without_overlap() {
    let found = |pattern, text| Pattern::new(pattern).unwrap().find_all(text).collect::<Vec<_>>();
    assert_eq!(found(r"\d+", "a12b3"), ["12", "3"]);
    assert_eq!(found("a*", "aéa-"), ["a", "a", ""]);
}

proptest! {
    #[test]
    fn no_pattern_panics(pattern in r"[-\[\](){}\\^$|?*+:,<>PpQExi012aé]{0,12}") {
        if let Ok(pattern) = Pattern::new(&pattern) {
            prop_assert_eq!(pattern.is_match("aé-0"), pattern.find_all("aé-0").count() > 0);
        }
    }
}

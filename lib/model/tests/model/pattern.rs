use std::io::Write;
use std::process::{Command, Stdio};

use fastrand::Rng;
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
fn a_repetition_passes_over_flags_and_empty_quotations() {
    check(r"a(?i)*b\Q\E+", &["aaB", "bb"], &["Ab"]);
    check(r"a+(?s)?", &["", "aa"], &["b"]);
}

#[test]
fn unicode_classes_have_all_of_gos_names() {
    check(r"\p{Lowercase Letter}\p{decimal-number}\P{Cs}[\p{Cs}a]", &["é٣-a"], &["É٣-a"]);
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
    check(r"[\pL\pN\pZ_.]{1,1000}/\pL{0,1000}", &["é 1/α"], &["/a"]);
    for pattern in [r"\pL{1000}".repeat(5), "a".repeat(40_000), "(".repeat(9000) + &")".repeat(9000)] {
        assert!(Pattern::new(&pattern).is_err());
    }
}

#[test]
fn matches_are_found_from_the_left_without_overlap() {
    let found = |pattern, text| Pattern::new(pattern).unwrap().find_all(text).collect::<Vec<_>>();
    assert_eq!(found(r"\d+", "a12b3"), ["12", "3"]);
    assert_eq!(found("a*", "aéa-"), ["a", "a", ""]);
}

/// What patterns are put together from, at random.
const PIECES: &str = r"a b k K é É ſ 1 _ - . . ^ $ | | ( ( ) ) ) (?: (?i) (?i: (?-i) (?s) (?m) (?U) (?U: (?im-sU) (?) (?-)
    (?P<n> (?<m> (?P=n) [ [ [^ ] ] ] a-z A-Z --/ && ~~ [:alpha:] [:^lower:] [:word:] [:space:] [:punct:] [: :] * * + + ? ?
    *? { } , {2} {0} {1,} {0,2} {,2} {2,1} {01} {30} {1001} \ \d \D \w \W \s \S \b \B \A \z \Z \Q \E \Q\E \n \v \a
    \0 \1 \12 \141 \777 \8 \x41 \x{e9} \x{d800} \x{110000} \x4 \- \_ \] \é \pL \PL \pN \p{Lu} \P{Ll} \p{^Lu} \P{^Greek}
    \p{Any} \P{Any} \p{Assigned} \p{ASCII} \p{LC} \p{Cs} \pC \pZ \p{Letter} \p{punct} \p{Latin} \p{Han} \p{Nope} \p";

const GO_PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model/go_regexp.go");

fn ask_go(argument: &str, input: &str) -> Vec<u8> {
    let mut go = Command::new("go");
    let mut go = go.args(["run", GO_PROGRAM, argument]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    go.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = go.wait_with_output().unwrap();
    assert!(output.status.success());
    output.stdout
}

#[test]
#[ignore = "needs Go"]
fn patterns_mean_what_they_do_to_go() {
    let mut random = Rng::with_seed(1);
    let pieces = Vec::from_iter(PIECES.split_whitespace());
    let letters = Vec::from_iter("aaabbABkK\u{212a}sſéÉα中1٣_-./ \n\u{b}{}]&".chars());
    let names: Vec<String> = serde_json::from_slice(&ask_go("classes", "")).unwrap();
    let mut cases = Vec::from_iter(names.iter().map(|name| (format!(r"\p{{{name}}}"), String::from_iter(&letters))));
    for _ in 0..50_000 {
        let pattern = (0..random.usize(1..9)).map(|_| *random.choice(&pieces).unwrap()).collect();
        cases.push((pattern, (0..random.usize(..10)).map(|_| random.choice(&letters).unwrap()).collect()));
    }

    let answers: Vec<Option<Vec<String>>> =
        serde_json::from_slice(&ask_go("find", &serde_json::to_string(&cases).unwrap())).unwrap();

    assert_eq!(answers.len(), cases.len());
    assert!(answers.iter().flatten().filter(|found| !found.is_empty()).count() > 1500);
    let differences = Vec::from_iter(cases.iter().zip(answers).filter_map(|((source, text), wanted)| {
        let pattern = Pattern::new(source).ok();
        let found = pattern.as_ref().map(|pattern| Vec::from_iter(pattern.find_all(text).map(str::to_owned)));
        let agrees = pattern.map(|pattern| pattern.is_match(text)) == wanted.as_ref().map(|found| !found.is_empty());
        (found != wanted || !agrees).then(|| format!("{source} on {text:?}: Go {wanted:?}, here {found:?}"))
    }));
    assert!(differences.is_empty(), "{} differ:\n{:.5000}", differences.len(), differences.join("\n"));
}

proptest! {
    #[test]
    fn no_pattern_panics(pattern in r"[-\[\](){}\\^$|?*+:,<>PpQExi012aé]{0,12}") {
        if let Ok(pattern) = Pattern::new(&pattern) {
            prop_assert_eq!(pattern.is_match("aé-0"), pattern.find_all("aé-0").count() > 0);
        }
    }
}

use std::collections::BTreeMap;

use fastrand::Rng;
use kicksled_model::selector::{FieldSelector, LabelSelector, MAX_SELECTOR_BYTES};

fn selects(selector: &str, labels: &[(&str, &str)]) -> bool {
    let labels = BTreeMap::from_iter(labels.iter().copied());
    selector.parse::<LabelSelector>().expect(selector).matches(|key| labels.get(key).copied())
}

#[test]
fn each_label_operator_selects_what_it_says() {
    let labels = [("app", "web"), ("size", "10"), ("blank", ""), ("in", "in")];
    let yes = ["", " ", "app", "!x", "app=web", "app == web", "x!=y", "app in (db, web)", "x notin (y)", "size>9"];
    for selector in yes.into_iter().chain(["size<11", "blank=", "blank in ()", "blank in (a,)", "in in (in),app"]) {
        assert!(selects(selector, &labels), "{selector}");
    }
    for selector in ["x", "!app", "x=", "app!=web", "app notin (web)", "size>10", "size<10", "app>0", "app,x"] {
        assert!(!selects(selector, &labels), "{selector}");
    }
}

#[test]
fn a_bad_label_selector_is_told_what_was_expected() {
    for (selector, message) in [
        ("a,", "expected a label key, but found the end"),
        ("!a=b", "expected ',' or the end, but found \"=\""),
        ("a b", "expected one of =, ==, !=, in, notin, > and <, but found \"b\""),
        ("a in b", "expected '(', but found \"b\""),
        ("a in (b", "expected ',' or ')', but found the end"),
        ("a>b", "invalid value \"b\": must be a 64-bit integer"),
        ("a=é", "invalid value \"é\": a valid label must be"),
        ("a/b/c", "invalid label key \"a/b/c\": a qualified name must"),
    ] {
        let error = selector.parse::<LabelSelector>().unwrap_err().to_string();
        assert!(error.starts_with(message), "{selector}: {error}");
    }
}

#[test]
fn only_requirements_that_pin_one_value_are_equalities() {
    let selector: LabelSelector = "a=1,b in (2,2),c in (3,4),d!=5,e".parse().unwrap();
    assert_eq!(selector.equalities().collect::<Vec<_>>(), [("a", "1"), ("b", "2")]);
    assert_eq!(LabelSelector::from_pairs([("a", "1"), ("b", "2")]), "a=1,b=2".parse().unwrap());
    assert!(LabelSelector::from_pairs([]).is_empty());
}

#[test]
fn a_requirement_and_its_opposite_never_agree_and_a_comma_means_both() {
    let mut random = Rng::with_seed(1);
    let mut word = || ["a", "b", "in"][random.usize(..3)];
    for _ in 0..500 {
        let labels = [(word(), word()), (word(), word())];
        let (key, x, y) = (word(), word(), word());
        let pairs = [
            (key.to_owned(), format!("!{key}")),
            (format!("{key}={x}"), format!("{key}!={x}")),
            (format!("{key} in ({x},{y})"), format!("{key} notin ({y}, {x})")),
        ];
        for (one, opposite) in pairs {
            assert_ne!(selects(&one, &labels), selects(&opposite, &labels), "{one} on {labels:?}");
            assert_eq!(selects(&format!("{one},{x}"), &labels), selects(&one, &labels) && selects(x, &labels));
        }
    }
}

#[test]
fn a_field_selector_compares_fields_as_text() {
    let selector: FieldSelector = "name==a,,phase!=Failed,node=".parse().unwrap();
    assert_eq!(selector.fields().collect::<Vec<_>>(), ["name", "node", "phase"]);
    assert_eq!(["name", "node", "phase"].map(|field| selector.equals(field)), [Some("a"), Some(""), None]);
    let pod = |phase: &'static str| {
        move |field: &str| BTreeMap::from([("name", "a"), ("phase", phase), ("node", "")])[field].to_owned()
    };
    assert!(selector.matches(pod("Running")));
    assert!(!selector.matches(pod("Failed")));
    assert!("".parse::<FieldSelector>().unwrap().is_empty());
}

#[test]
fn a_field_selector_needs_an_operator_and_sound_escapes() {
    for selector in ["a", "a in (b)", "a=b=c", r"a=\b", r"a=b\"] {
        assert!(selector.parse::<FieldSelector>().is_err(), "{selector}");
    }
}

#[test]
fn any_field_value_survives_escaping() {
    let mut random = Rng::with_seed(2);
    for _ in 0..500 {
        let value: String =
            (0..random.usize(..6)).map(|_| random.choice(['\\', ',', '=', '!', ' ', 'é']).unwrap()).collect();
        let escaped = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let selector: FieldSelector = format!("a={escaped},b=c").parse().unwrap();
        assert_eq!((selector.equals("a"), selector.equals("b")), (Some(value.as_str()), Some("c")));
    }
}

#[test]
fn an_overlong_selector_is_told_the_limit() {
    let longest = "a=b,".repeat(MAX_SELECTOR_BYTES / 4 - 1) + "a=bc";
    assert!(longest.parse::<LabelSelector>().is_ok() && longest.parse::<FieldSelector>().is_ok());
    let text = longest + "d";
    for error in [text.parse::<LabelSelector>().unwrap_err(), text.parse::<FieldSelector>().unwrap_err()] {
        assert_eq!(error.to_string(), "the selector is longer than the limit of 61440 bytes");
    }
}

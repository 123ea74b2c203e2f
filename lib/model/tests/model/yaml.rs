use kicksled_model::json::MAX_DEPTH;
use kicksled_model::yaml::parse;
use serde_json::{Value, json};

fn read(text: &str) -> Value {
    parse(text.as_bytes()).expect(text).value
}

fn refusal(text: &str) -> String {
    parse(text.as_bytes()).expect_err("it should be refused").to_string()
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    assert_eq!(
        read("[yes, No, ON, off, y, n, oFF, 'yes', ~]"),
        json!([true, false, true, false, true, false, "oFF", "yes", null])
    );
    assert_eq!(
        read("[0440, 0o17, 0x1F, -0b11, 1_000, 08, 2.0, 1e3, .5]"),
        json!([288, 15, 31, -3, 1000, 8, 2, 1000, 0.5])
    );
    assert_eq!(
        read("[2001-01-01, 12:30, 1.2.3, 100m, inf, 1e400]"),
        json!(["2001-01-01", "12:30", "1.2.3", "100m", "inf", "1e400"])
    );
    assert_eq!(read("[!!str 1, !!int '1', !!binary aGk=]"), json!(["1", 1, "hi"]));
}

#[test]
fn keys_become_strings() {
    assert_eq!(read("{80: a, on: b, 0x10: c, 1.5: d}"), json!({"80": "a", "true": "b", "16": "c", "1.5": "d"}));
    assert!(refusal("[a]: b").starts_with("line 1, column 1: a key cannot be"));
}

#[test]
fn overriding_a_merged_key_is_not_a_duplicate() {
    let parsed = parse(b"a: &a {x: 1, z: 1}\nb: {<<: [*a, {z: 2, w: 2}], x: 3}\nc: [{d: 1, d: 2}]").unwrap();
    assert_eq!(parsed.value, json!({"a": {"x": 1, "z": 1}, "b": {"x": 3, "z": 1, "w": 2}, "c": [{"d": 2}]}));
    assert_eq!(parsed.duplicates, ["c[0].d"]);
}

#[test]
fn a_merge_overrides_the_keys_above_it_as_in_kubectl() {
    assert_eq!(read("{a: 1, <<: {a: 2}}"), json!({"a": 2}));
}

#[test]
fn a_second_document_is_refused_unless_it_is_empty() {
    assert_eq!(read("---\n---\na: 1\n---\n# end\n"), json!({"a": 1}));
    assert!(refusal("a: 1\n---\nb: 2").starts_with("line 3, column 1: a second document"));
}

#[test]
fn aliases_cannot_expand_without_bound() {
    let levels: String = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    assert!(refusal(&format!("a0: &a0 {}\n{levels}", "x".repeat(1000))).contains("limit of 16 MiB"));
    assert!(refusal("a: &a [*a]").contains("inside its own anchor"));
}

#[test]
fn nesting_is_bounded_however_it_is_written() {
    let nested = |depth, inner| "[".repeat(depth) + inner + &"]".repeat(depth);
    assert!(read(&nested(MAX_DEPTH, "")).is_array());
    let by_alias = format!("a: &a {}\nb: {}", nested(60, ""), nested(60, "*a"));
    for text in [nested(MAX_DEPTH + 1, ""), nested(100_000, ""), "- ".repeat(100_000), by_alias] {
        assert!(refusal(&text).contains("limit of 100 levels"));
    }
}

#[test]
fn an_honest_document_of_three_mebibytes_is_read() {
    let line = format!("- {{name: {}, more: *a}}\n", "x".repeat(100));
    let count = (3 << 20) / line.len();
    let value = read(&format!("a: &a {{b: c}}\nitems: &all\n{}", line.repeat(count)));
    assert_eq!(value["items"][count - 1]["more"], json!({"b": "c"}));
}

#[test]
fn an_error_gives_the_position_and_not_the_value() {
    for text in ["a: 1\nb: !!int hunter2", "a: 1\nb: *hunter2", "a: 1\nb: @hunter2", "a: 1\nb: hunter2\0"] {
        let error = refusal(text);
        assert!(error.starts_with("line 2, column ") && !error.contains("hunter") && !error.contains('@'), "{error}");
    }
}

#[test]
fn what_kubectl_reads_but_yaml_forbids_is_told_how_to_mend_it() {
    for (text, advice, mended, value) in [
        ("[cat, -]", "needs quotes", "[cat, '-']", json!(["cat", "-"])),
        ("'a'#b", "space before", "'a' #b", json!("a")),
        ("{a: &b c, *b:}", "space before", "{a: &b c, *b :}", json!({"a": "c", "c": null})),
        ("a: &b c\n*b: d", "space before", "a: &b c\n*b : d", json!({"a": "c", "c": "d"})),
    ] {
        assert!(refusal(text).contains(advice), "{}", refusal(text));
        assert_eq!(read(mended), value);
    }
}

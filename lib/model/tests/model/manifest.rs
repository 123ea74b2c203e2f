use kicksled_model::manifest::parse;
use serde_json::{Value, json};

const A: &str = "apiVersion: v1\nkind: A\n";

fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    parse(bytes.as_ref()).expect("it should be read").into_iter().map(|document| document.value).collect()
}

fn outline(text: &str) -> Vec<String> {
    let documents = parse(text.as_bytes()).expect(text);
    documents
        .iter()
        .map(|it| format!("{}: {} {}", it.place, it.value["apiVersion"], it.value["kind"]).replace('"', ""))
        .collect()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, place: &str, cause: &str) {
    let error = parse(bytes.as_ref()).expect_err("it should be refused").to_string();
    assert!(error.starts_with(place) && error.contains(cause), "{error}");
}

#[test]
fn comments_and_empty_documents_yield_nothing() {
    assert!(values("").is_empty() && values("# nothing\n---\n").is_empty());
    let text = format!("# head\n---\n{A}...\n--- # empty\n---\n{A}---");
    assert_eq!(outline(&text), ["document 1: v1 A", "document 3: v1 A"]);
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_objects() {
    let text = format!("{A}text: |\n  é🛷\n\n  b\nfolded: >\n  a\n  b\n---\n{A}last: |\n  z\n");
    let expected = [
        json!({"apiVersion": "v1", "kind": "A", "text": "é🛷\n\nb\n", "folded": "a b\n"}),
        json!({"apiVersion": "v1", "kind": "A", "last": "z\n"}),
    ];
    for newline in ["\n", "\r\n", "\r"] {
        for mark in ["", "\u{feff}"] {
            for end in ["", newline, &format!("{newline}\u{1a}")] {
                let text = format!("{mark}{}{end}", text.trim_end().replace('\n', newline));
                assert_eq!(values(&text), expected, "{text:?}");
                for unit in [u16::to_le_bytes, u16::to_be_bytes] {
                    assert_eq!(values(text.encode_utf16().flat_map(unit).collect::<Vec<_>>()), expected, "{text:?}");
                }
            }
        }
    }
}

#[test]
fn files_that_were_joined_may_each_have_a_byte_order_mark() {
    assert_eq!(values(format!("\u{feff}{A}\u{feff}---\n{A}---\n\u{feff}{A}")).len(), 3);
}

#[test]
fn json_may_be_indented_with_tabs_and_joined_in_any_way() {
    let object = "{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"A\"\n}";
    for between in ["", "\n", "\r\n\r\n", "\n---\n"] {
        assert_eq!(outline(&[object, object].join(between)), ["document 1: v1 A", "document 2: v1 A"]);
    }
    assert_eq!(outline("{apiVersion: v1, kind: A} # YAML"), ["document 1: v1 A"]);
}

#[test]
fn lists_give_way_to_their_items() {
    let text = "
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: A}
- {apiVersion: apps/v1, kind: DeploymentList, items: [{}, {}]}
- {apiVersion: v1, kind: List, items: null}
- {apiVersion: example.com/v1, kind: AllowList}";
    let expected = [
        "document 1, item 1: v1 A",
        "document 1, item 2, item 1: apps/v1 Deployment",
        "document 1, item 2, item 2: apps/v1 Deployment",
        "document 1, item 4: example.com/v1 AllowList",
    ];
    assert_eq!(outline(text), expected);
}

#[test]
fn a_duplicate_key_is_reported_with_its_item() {
    let documents = parse(b"{apiVersion: v1, kind: AList, items: [{}, {spec: {a: 1, a: 2}}]}").unwrap();
    assert_eq!([documents[0].duplicates.join(" "), documents[1].duplicates.join(" ")], ["", "spec.a"]);
    assert_eq!(parse(b"{apiVersion: v1, kind: AList, items: [], items: [{}]}").unwrap()[0].duplicates, ["items"]);
}

#[test]
fn an_object_with_items_is_a_list_unless_it_has_a_name() {
    let list = "{apiVersion: v1, kind: A, items: [{apiVersion: '', kind: ''}]";
    assert_eq!(outline(&format!("{list}}}")), ["document 1, item 1: v1 A"]);
    assert_eq!(outline(&format!("{list}, metadata: {{name: a}}}}")), ["document 1: v1 A"]);
}

#[test]
fn what_kubectl_reads_beyond_yaml_is_read_and_the_same_characters_in_text_are_left_alone() {
    let text = format!("{A}a: [-, é, -]\nb: &b \"[-]\"# note\n*b: |\n  [-] \"a\"# *b: c\n---# note\n{A}a: [-]\n");

    let [first, second] = &values(text)[..] else { panic!("there should be two") };

    assert_eq!([&first["a"], &second["a"]], [&json!(["-", "é", "-"]), &json!(["-"])]);
    assert_eq!([&first["b"], &first["[-]"]], ["[-]", "[-] \"a\"# *b: c\n"]);
}

#[test]
fn a_common_mistake_is_named_with_its_document_and_line() {
    for (mistake, line, cause) in [
        ("spec:\n\ta: 1\n", 7, "indented with a tab"),
        ("spec:\n  a: 1\n\tb: 1\n", 8, "indented with a tab"),
        ("spec:\n\u{a0}\u{a0}a: 1\n", 7, "non-breaking"),
        ("spec:\n  a: 1\n \u{a0}b: 1\n", 8, "non-breaking"),
        ("spec:\n\u{a0}\u{a0}- a\n", 7, "non-breaking"),
        ("name: {{ .Values.name }}\n", 6, "helm template"),
        ("name: {{ .Release.Name }}-web\n", 6, "helm template"),
        ("{{- if .Values.on }}\nspec: {}\n{{- end }}\n", 6, "helm template"),
        ("a:\u{a0}1\nb: 2\n", 6, "non-breaking"),
        ("```\n", 6, "Markdown fence"),
        ("name: a\0\n", 6, "control character"),
        ("name: \"a\n", 6, "unclosed quote"),
    ] {
        assert_refused(format!("{A}---\n{A}{mistake}"), &format!("document 2, line {line},"), cause);
    }
}

#[test]
fn what_comes_along_when_a_manifest_is_copied_from_a_page_is_named() {
    assert_refused(format!("```yaml\n{A}```\n"), "document 1, line 1,", "Markdown fence");
    assert_refused("apiVersion:\u{a0}v1\nkind: A\n", "document 1, line 2,", "non-breaking");
    assert_refused("// saved today\n{\n  \"kind\": \"A\"\n}\n", "document 1, line 3,", "JSON has no comments");
}

#[test]
fn odd_spaces_and_braces_are_fine_inside_text() {
    let value = &values(format!("{A}a: |\n  \u{a0}{{{{ x }}}}\n  \ty\nb: x\u{a0}y"))[0];
    assert_eq!([&value["a"], &value["b"]], ["\u{a0}{{ x }}\n\ty\n", "x\u{a0}y"]);
}

#[test]
fn bytes_that_are_not_text_are_located() {
    assert_refused([A.as_bytes(), b"---\r\n# caf\xe9\n"].concat(), "document 2, line 4, column 6", "not UTF-8");
    assert_refused(b"\xff\xfea\0\n\0\x00\xd8", "document 1, line 2, column 1", "UTF-16");
    assert_refused([b"a: b: c\n---\n".as_slice(), b"\xe9"].concat(), "document 1, line 1,", "mapping values");
}

#[test]
fn broken_json_is_located() {
    assert_refused("{\"a\": 1}\n{\"a\": 1}\n{\n\t\"a\" 1}", "document 3, line 4, column 6", "expected `:`");
}

#[test]
fn a_document_must_be_an_object_with_a_type() {
    assert_refused(format!("{A}---\n- a"), "document 2, line 4:", "found a list");
    assert_refused("hello", "document 1, line 1:", "found a single value");
    assert_refused("# c\nkind: A", "document 1, line 2:", "no apiVersion");
    assert_refused(
        "{\"apiVersion\": \"v1\", \"kind\": \"A\"}\n\n{\"apiVersion\": \"v1\"}",
        "document 2, line 3:",
        "no kind",
    );
    assert_refused("{apiVersion: v1, kind: List, items: [{apiVersion: 1}]}", "document 1, item 1,", "must be a string");
}

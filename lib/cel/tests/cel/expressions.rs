use kicksled_cel::Rules;
use kicksled_model::field_error::{FieldError, Reason};
use serde_json::{Value, json};

use crate::{assert_one_says, faults, list_of, object, of_type, refusals, ruled};

fn schema() -> Value {
    let word = json!({"type": "string", "maxLength": 20});
    object(json!({
        "count": of_type("integer"),
        "unset": of_type("integer"),
        "ratio": of_type("number"),
        "word": word,
        "void": {"type": "string", "nullable": true},
        "port": {"x-kubernetes-int-or-string": true},
        "day": {"type": "string", "format": "date"},
        "timeout": {"type": "string", "format": "duration"},
        "key": {"type": "string", "format": "byte"},
        "numbers": list_of(of_type("integer"), Some(5)),
        "tags": {"type": "array", "items": word, "maxItems": 5, "x-kubernetes-list-type": "set"},
        "labels": {"type": "object", "additionalProperties": word, "maxProperties": 5},
        "namespace": word,
        "max-age": of_type("integer"),
        "free": {"x-kubernetes-preserve-unknown-fields": true},
    }))
}

fn run(rule: impl Into<Value>) -> Vec<FieldError> {
    let schema = ruled(schema(), rule);
    assert_eq!(refusals(&schema), []);
    let value = json!({
        "count": 3, "ratio": 2, "word": "héllo", "void": null, "port": "http", "day": "2024-03-01", "timeout": "90m",
        "key": "aGk=", "numbers": [3, 1, 2], "tags": ["a", "b"], "labels": {"app": "web"}, "namespace": "a",
        "max-age": 1,
    });
    faults(&schema, value, None)
}

#[track_caller]
fn assert_hold(rules: &[&str]) {
    for rule in rules {
        assert_eq!(run(*rule), []);
        assert_one_says(&run(format!("!({rule})")), "failed rule");
    }
}

#[test]
fn the_schema_decides_what_a_value_is() {
    assert_hold(&[
        "type(self.ratio) == double && type(self.port) == string",
        "self.day + self.timeout == timestamp('2024-03-01T02:30:00+01:00')",
        "self.key == b'hi'",
        "!has(self.void)",
        "self.namespace == self.__namespace__ && self.max__dash__age == 1",
    ]);
}

#[test]
fn a_set_has_no_order_and_no_repeats() {
    assert_hold(&["self.tags == ['b', 'a']", "size(self.tags + ['c', 'a']) == 3", "self.numbers != [1, 2, 3]"]);
}

#[test]
fn loops_bind_one_variable_or_two() {
    assert_hold(&[
        "self.numbers.filter(n, n > 1).map(n, n * 2) == [6, 4]",
        "self.numbers.exists_one(n, self.numbers.all(i, n2, n >= n2))",
        "self.labels.transformMapEntry(k, v, {v: k}) == {'web': 'app'}",
        "self.?count.optMap(n, n + 1).orValue(self.unset) == 4 && [?self.?unset] == []",
    ]);
}

#[test]
fn each_library_is_there() {
    assert_hold(&[
        "self.numbers.sum() == 6 && !self.numbers.isSorted() && sets.contains(self.numbers, [1])",
        "self.word.substring(1, 3).upperAscii() == 'éL' && self.word.findAll('l') == ['l', 'l']",
        "url('https://[::1]:80/a b').getEscapedPath() == '/a%20b'",
        "cidr('10.0.0.0/8').containsIP('10.1.2.3') && !isIP('010.1.2.3')",
        "quantity('1Gi').sub(quantity('1G')).asInteger() == 73741824",
        "semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10'))",
        "isSemver('1.0.0-18446744073709551615') && !isSemver('1.0.0-18446744073709551616') && !isSemver('1.0.0-01')",
        "semver('1.0.0+a').compareTo(semver('1.0.0+b')) == 0 && semver('1.0.0').isGreaterThan(semver('1.0.0-z'))",
        "format.dns1123Label().validate(self.word).hasValue()",
        "self.day.getHours('Asia/Tokyo') == 9",
    ]);
}

#[test]
fn an_error_is_overlooked_only_if_another_operand_decides() {
    assert_hold(&["self.unset == 1 || true", "self.numbers.exists(n, 1 / (n - 3) < 0)"]);
    assert_one_says(&run("self.unset == 1 || false"), "no such key: unset evaluating rule: self.unset == 1 || false");
    assert_one_says(&run("self.port > 1"), "no such overload");
    assert_one_says(&run("self.count + 9223372036854775807 > 0"), "integer overflow");
}

#[test]
fn what_cannot_work_is_refused_before_it_runs() {
    for (rule, phrase) in [
        ("self.count >", "Syntax error"),
        ("self.count", "must evaluate to a bool"),
        ("self.cuont == 1", "undefined field 'cuont'"),
        ("self.free == 1", "undefined field 'free'"),
        ("self.count == 1.0", "no matching overload for '_==_' applied to '(int, double)'"),
        ("self.numbers.sort() == []", "undeclared reference to 'sort'"),
        ("[1, 'a'] == []", "expected type 'int' but found 'string'"),
        ("self.word.matches('(')", "invalid matches argument"),
        ("self.timeout < duration('1d')", "invalid duration argument"),
        ("'%d'.format([self.word]) == ''", "%d cannot take string"),
    ] {
        let schema = ruled(schema(), rule);
        assert_one_says(&refusals(&schema), phrase);
        assert_one_says(&faults(&schema, json!({}), None), "rule compile error");
    }
}

#[test]
fn a_rule_words_and_places_its_own_fault() {
    let rule = json!({
        "rule": "false",
        "messageExpression": "'%d is too many'.format([self.count])",
        "reason": "FieldValueForbidden",
        "fieldPath": ".labels['a.b']",
    });
    let (field, message) = ("spec.labels[a.b]".to_owned(), "Forbidden: 3 is too many".to_owned());
    assert_eq!(run(rule), [FieldError { field, reason: Reason::Forbidden, message }]);
}

#[test]
fn a_message_that_goes_wrong_gives_way_to_the_plain_one() {
    for expression in ["string(self.unset)", "' '", r"'a\nb'"] {
        assert_one_says(&run(json!({"rule": "false", "message": "plain", "messageExpression": expression})), "plain");
    }
}

#[test]
fn the_root_shows_its_name_and_no_other_metadata() {
    let (rules, _) = Rules::compile(&ruled(of_type("object"), "self.metadata.name == self.kind"));
    assert_eq!(rules.check(&json!({"kind": "a", "metadata": {"name": "a"}}), None), []);
    assert_eq!(rules.check(&json!({"kind": "a", "metadata": {"name": "b"}}), None)[0].field, "");
    assert_one_says(&Rules::compile(&ruled(of_type("object"), "has(self.metadata.labels)")).1, "undefined field");
}

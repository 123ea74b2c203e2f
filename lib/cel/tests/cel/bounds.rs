use serde_json::{Value, json};

use crate::{assert_one_says, faults, fields, list_of, of_type, refusals, ruled};

#[test]
fn the_estimate_follows_the_bounds_of_the_schema() {
    let words = list_of(json!({"type": "string", "maxLength": 25}), Some(10));
    let costs_142 = ruled(words, "self.all(x, x.contains('a'))");
    assert_eq!(refusals(&list_of(costs_142.clone(), Some(70_422))), []);
    assert_one_says(&refusals(&list_of(costs_142, Some(70_423))), "exceeds budget by factor of 1.000007x");
}

#[test]
fn a_rule_on_unbounded_strings_in_an_unbounded_list_is_too_dear() {
    let found = refusals(&ruled(list_of(of_type("string"), None), "self.all(x, x.contains('a'))"));
    assert!(found[0].message.contains("more than 100x"), "{found:?}");
}

#[test]
fn rules_that_each_fit_can_be_too_dear_together() {
    let mut schema = list_of(of_type("integer"), None);
    schema["x-kubernetes-validations"] = vec![json!({"rule": "self.all(x, x > 0)"}); 14].into();
    assert_eq!(fields(refusals(&schema)).last().map(String::as_str), Some(""));
}

#[test]
fn a_rule_that_runs_too_long_is_stopped_even_beside_a_true() {
    let schema = ruled(list_of(of_type("integer"), None), "self.all(x, self.all(y, x == y)) || true");
    assert_eq!(faults(&schema, vec![0; 100].into(), None), []);
    assert_one_says(&faults(&schema, vec![0; 100_000].into(), None), "actual cost limit exceeded");
}

#[test]
fn an_object_has_one_budget_for_all_its_rules() {
    let schema = list_of(ruled(of_type("string"), format!("!self.contains('{}')", "b".repeat(900))), None);
    assert_one_says(&faults(&schema, vec!["a".repeat(100_000); 12].into(), None), "running out of cost budget");
}

#[test]
fn what_upstream_does_not_count_cannot_fill_memory_or_time() {
    for rule in [
        format!("[[self]]{}.size() > 0", ".map(x, x + x)".repeat(60)),
        format!("[[self]]{}.all(x, x == x)", ".map(x, [x, x])".repeat(60)),
        format!("'%s'.format([[self]{}]) != ''", ".map(x, [x, x])".repeat(60)),
        "self.replace('', self).size() > 0".to_owned(),
        "self.split('').join(self).size() > 0".to_owned(),
    ] {
        let found = faults(&ruled(of_type("string"), rule), "a".repeat(100_000).into(), None);
        assert_one_says(&found, "actual cost limit exceeded");
    }
}

#[test]
fn a_list_of_bad_items_gets_a_bounded_answer() {
    let schema = list_of(ruled(of_type("integer"), "false"), None);
    assert_eq!(faults(&schema, vec![0; 50_000].into(), None).len(), 1000);
}

/// Tests run on threads of 2 MiB, as requests do.
#[test]
fn deep_nesting_runs_or_is_refused_and_never_overflows_the_stack() {
    for (start, open, middle, close, end, deepest) in [
        ("", "(true && ", "true", ")", "", 49),
        ("", "[1].all(x, ", "true", ")", "", 49),
        ("", "[", "self", "]", " != []", 49),
        ("", "self == 0 ? false : ", "true", "", "", 245),
        ("self", "", "", " + 1", " > 0", 245),
        ("'a'", "", "", ".trim()", " == 'a'", 245),
        ("!dyn(self)", "", "", ".?a", ".hasValue()", 245),
        ("[self]", "", "", ".map(x, [[[[[[[[x]]]]]]]])", " != []", 24),
    ] {
        let at_depth = |depth: usize| {
            let rule = [start, &open.repeat(depth), middle, &close.repeat(depth), end].concat();
            let (mut schema, mut value) = (ruled(of_type("integer"), rule), Value::from(1));
            for _ in 0..95 {
                (schema, value) = (list_of(schema, Some(1)), json!([value]));
            }
            faults(&schema, value, None)
        };
        assert_eq!(at_depth(deepest), []);
        for depth in [260, 3000] {
            assert_one_says(&at_depth(depth), "nests too deep");
        }
    }
}

#[test]
fn brackets_in_strings_and_comments_are_no_nesting() {
    let deep = "(".repeat(300);
    let rule = format!(r#"r'\' + '\'{deep}' + """"{deep}""" != '' // {deep}"#);
    assert_eq!(refusals(&ruled(of_type("integer"), rule)), []);
}

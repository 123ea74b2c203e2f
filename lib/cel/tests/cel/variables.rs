use std::cell::Cell;

use kicksled_cel::{Compiler, Facts, Purpose};
use serde_json::{Value, json};

const CHECK: &str = "authorizer.group('').resource('pods').check('get').allowed()";

/// What the validations of one policy come to, and how often they asked the authorizer.
fn run(variables: &[(&str, &str)], validations: &[&str]) -> (Vec<Result<bool, String>>, u32) {
    let mut compiler = Compiler::new(false);
    variables.iter().for_each(|(name, source)| compiler.define(name, source).expect("it compiles"));
    let compiled =
        Vec::from_iter(validations.iter().map(|it| compiler.compile(it, Purpose::Validation).expect("it compiles")));
    let (object, asked) = (json!({"sizes": [1, 2, 3]}), Cell::new(0));
    let authorize = |_: &Value| asked.replace(asked.get() + 1) < u32::MAX;
    let facts = Facts { object: &object, old_object: &Value::Null, request: &Value::Null, authorize: &authorize };
    let mut evaluation = compiler.evaluation(facts, &Value::Null, &Value::Null);
    (compiled.iter().map(|it| evaluation.holds(it).map_err(|why| why.to_string())).collect(), asked.get())
}

#[test]
fn a_variable_is_evaluated_once_and_only_if_it_is_read() {
    let variables = [("read", CHECK), ("unread", CHECK), ("broken", "object.missing")];
    assert_eq!(run(&variables, &["variables.read", "variables.read || variables.unread"]), (vec![Ok(true); 2], 1));

    let why = r#"composited variable "broken" fails to evaluate: no such key: missing"#;
    assert_eq!(run(&variables, &["variables.broken == 1"]).0, [Err(why.to_owned())]);
}

#[test]
fn a_variable_with_a_loop_can_be_first_read_inside_another() {
    let variables = [("doubled", "object.sizes.map(size, size * 2)")];
    assert_eq!(run(&variables, &["[6].all(n, variables.doubled[2] == n && n == 6)"]).0, [Ok(true)]);
}

#[test]
fn a_variable_has_a_type_and_sees_only_those_before_it() {
    let mut compiler = Compiler::new(false);
    compiler.define("count", "size(object.sizes)").unwrap();
    assert_eq!(compiler.define("own", "variables.own"), Err("compilation failed: undefined field 'own'".to_owned()));
    let refusal = compiler.compile("variables.count", Purpose::Validation).err();
    assert_eq!(refusal.unwrap(), "must evaluate to bool but got int");
    assert!(compiler.compile("variables.count > 0", Purpose::MatchCondition).is_err());
}

#[test]
fn a_chain_of_variables_is_bounded_like_one_expression() {
    let mut compiler = Compiler::new(false);
    compiler.define("v0", "1").unwrap();
    let refusal = (1..300).find_map(|n| compiler.define(&format!("v{n}"), &format!("variables.v{}", n - 1)).err());
    assert!(refusal.unwrap().contains("nests too deep"));
}

#[test]
fn the_validations_of_a_policy_share_a_budget() {
    let (results, asked) = run(&[], &[CHECK; 40]);
    assert_eq!((&results[27], asked), (&Ok(true), 29));
    assert!(results[28..].iter().all(|it| it.as_ref().is_err_and(|why| why.contains("running out of cost budget"))));
}

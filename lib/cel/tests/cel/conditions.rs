use std::cell::RefCell;

use kicksled_cel::{Compiler, Evaluation, Facts, Purpose};
use serde_json::{Value, json};

/// The answer, and the reviews that it took. Only `get` is allowed.
fn ask(source: &str) -> (Result<bool, String>, Vec<Value>) {
    let request = json!({
        "operation": "CREATE",
        "namespace": "shop",
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
        "userInfo": {"username": "ada", "groups": ["dev"]},
    });
    let reviews = RefCell::new(Vec::new());
    let authorize = |review: &Value| {
        reviews.borrow_mut().push(review.clone());
        review["resourceAttributes"]["verb"] == "get"
    };
    let object = json!({"spec": {"replicas": 2, "a__b": 0.5}});
    let facts = Facts { object: &object, old_object: &Value::Null, request: &request, authorize: &authorize };
    let answer = Compiler::new(false).compile(source, Purpose::MatchCondition).and_then(|condition| {
        Evaluation::of_match_conditions(facts, &Value::Null).holds(&condition).map_err(|why| why.to_string())
    });
    (answer, reviews.take())
}

#[test]
fn a_condition_sees_the_objects_and_the_request() {
    assert_eq!(ask("object.spec.replicas > object.spec.a__b && oldObject == null").0, Ok(true));
    assert_eq!(ask("request.namespace == 'shop' && 'ops' in request.userInfo.groups").0, Ok(false));
    assert_eq!(ask("object.status.ready == true").0, Err("no such key: status".to_owned()));
}

#[test]
fn the_request_has_a_type_and_so_must_the_answer() {
    assert_eq!(ask("request.user == 'ada'").0, Err("compilation failed: undefined field 'user'".to_owned()));
    assert_eq!(ask("object.spec.paused").0, Err("must evaluate to bool but got dyn".to_owned()));
}

#[test]
fn the_authorizer_asks_about_the_requester() {
    let attributes = json!({"group": "apps", "resource": "deployments", "namespace": "shop", "verb": "get"});
    let review = json!({"user": "ada", "groups": ["dev"], "resourceAttributes": attributes});
    assert_eq!(ask("authorizer.requestResource.check('get').allowed()"), (Ok(true), vec![review]));
}

#[test]
fn the_authorizer_can_ask_about_a_service_account() {
    let review = json!({
        "user": "system:serviceaccount:shop:web",
        "groups": ["system:serviceaccounts", "system:serviceaccounts:shop"],
        "nonResourceAttributes": {"path": "/healthz", "verb": "post"},
    });
    let source = "authorizer.serviceAccount('shop', 'web').path('/healthz').check('post').allowed()";
    assert_eq!(ask(source), (Ok(false), vec![review]));
}

#[test]
fn a_condition_can_afford_two_checks() {
    let (answer, reviews) = ask("[1, 2, 3].all(n, authorizer.group('').resource('pods').check('get').allowed())");
    assert_eq!((answer, reviews.len()), (Err("operation cancelled: actual cost limit exceeded".to_owned()), 2));
}

//! How a cursor names what it finds, and what an edit leaves alone.

use kicksled_model::schema::Schema;
use serde_json::{Value, json};

use super::{Cursor, Edit};

fn schema() -> Schema<'static> {
    Schema::builtin("v1", "Service").unwrap()
}

fn errors(service: &Value, rules: impl FnOnce(Cursor)) -> Vec<String> {
    let errors = Cursor::check(service, schema(), rules);
    errors.iter().map(|error| format!("{}: {}", error.field, error.message)).collect()
}

#[test]
fn an_error_names_its_own_item_though_another_is_equal() {
    let service = json!({"spec": {"ports": [{"port": 0}, {"port": 0}]}});
    let found = errors(&service, |service| {
        service.at("spec").at("ports").items().next_back().unwrap().at("port").at_least(1);
    });
    assert_eq!(found, ["spec.ports[1].port: Invalid value: 0: must be greater than or equal to 1"]);
}

#[test]
fn an_absent_field_has_a_path_and_is_reported_once() {
    let found = errors(&json!({"spec": {}}), |service| {
        service.at("spec").at("selector").at("a.b").required().invalid("is not said");
    });
    assert_eq!(found, ["spec.selector[a.b]: Required value"]);
}

#[test]
fn a_long_value_is_cut_between_characters() {
    let service = json!({"spec": {"type": format!("a{}", "é".repeat(1000))}});
    let found = errors(&service, |service| service.at("spec").at("type").invalid("no"));
    assert_eq!(found, [format!("spec.type: Invalid value: \"a{}...\": no", "é".repeat(149))]);
}

#[test]
fn errors_are_capped() {
    let service = json!({"spec": {"externalIPs": vec![""; 1000]}});
    let found = errors(&service, |service| _ = service.at("spec").at("externalIPs").each(|ip| ip.missing("")));
    assert_eq!(found.len(), 100);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "a rule asks for `selecter`")]
fn a_misspelt_field_is_caught_even_where_nothing_is_set() {
    Cursor::new(&json!({}), schema()).at("spec").at("selecter");
}

#[test]
fn a_default_fills_only_what_is_absent_inside_what_is_present() {
    let mut service = json!({"spec": {"type": "NodePort"}});
    let mut edit = Edit::new(&mut service, schema());
    edit.at("spec").default("type", "ClusterIP").default("sessionAffinity", "None");
    edit.at("spec").at("sessionAffinityConfig").at("clientIP").default("timeoutSeconds", 1);
    assert_eq!(service, json!({"spec": {"type": "NodePort", "sessionAffinity": "None"}}));
}

//! Maps of labels, and the selectors that match them.

use kicksled_model::json::{items, text};
use kicksled_model::names::{label_value, qualified_name};
use serde_json::Value;

use crate::cursor::Cursor;

pub(super) fn validate(labels: Cursor) {
    for (key, value) in labels.entries() {
        labels.part_is(key, qualified_name);
        labels.part_is(value.str(), label_value);
    }
}

pub(super) fn selector(selector: Cursor) {
    selector.at("matchLabels").with(validate);
    for requirement in selector.at("matchExpressions").items() {
        requirement.at("key").is(qualified_name);
        requirement.at("operator").among(&["In", "NotIn", "Exists", "DoesNotExist"]);
        requirement.at("values").each_is(label_value);
        values_suit_operator(requirement);
    }
}

/// What the requirements of label selectors, node selectors and access reviews have in common.
pub(crate) fn values_suit_operator(requirement: Cursor) {
    let (operator, values) = (requirement.at("operator").str(), requirement.at("values"));
    values.required_if(matches!(operator, "In" | "NotIn"));
    values.only_if(!matches!(operator, "Exists" | "DoesNotExist"), "this operator takes no values");
}

/// As `kubectl get -l` takes it: `app=web,tier in (a,b)`. A ReplicationController's selector is a bare map of labels.
pub(crate) fn selector_text(selector: &Value) -> String {
    let labels = selector["matchLabels"].as_object().or(selector.as_object()).into_iter().flatten();
    let mut terms: Vec<(&str, String)> =
        labels.filter_map(|(key, value)| Some((&**key, format!("{key}={}", value.as_str()?)))).collect();
    for requirement in items(&selector["matchExpressions"]) {
        let key = text(&requirement["key"]);
        let mut values = Vec::from_iter(items(&requirement["values"]).filter_map(Value::as_str));
        values.sort_unstable();
        let term = match text(&requirement["operator"]) {
            "In" => format!("{key} in ({})", values.join(",")),
            "NotIn" => format!("{key} notin ({})", values.join(",")),
            "Exists" => key.to_owned(),
            _ => format!("!{key}"),
        };
        terms.push((key, term));
    }
    terms.sort_by_key(|(key, _)| *key);
    terms.into_iter().map(|(_, term)| term).collect::<Vec<_>>().join(",")
}

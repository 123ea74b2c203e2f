//! A Job's `podFailurePolicy` and `successPolicy`.

use std::collections::HashSet;

use kicksled_model::names::qualified_name;

use super::indexes;
use crate::cursor::Cursor;
use crate::kinds::pod;

const MAX_RULES: usize = 20;

pub(super) fn validate(spec: Cursor) {
    let on_failure = spec.at("podFailurePolicy");
    let containers = pod::containers(spec.at("template").at("spec")).map(|it| it.at("name").str()).collect();
    on_failure.at("rules").max_items(MAX_RULES).each(|rule| failure_rule(rule, spec, &containers));
    // A Pod that is still terminating has no exit code to judge it by.
    let moments: &[_] = if on_failure.is_set() { &["Failed"] } else { &["Failed", "TerminatingOrFailed"] };
    spec.at("podReplacementPolicy").one_of(moments);

    if spec.at("successPolicy").is_set() && indexes::is_indexed(spec) {
        let rules = spec.at("successPolicy").at("rules").required().max_items(MAX_RULES);
        rules.each(|rule| success_rule(rule, spec.at("completions")));
    }
}

fn failure_rule(rule: Cursor, spec: Cursor, containers: &HashSet<&str>) {
    let action = rule.at("action").required().one_of(&["Count", "FailIndex", "FailJob", "Ignore"]);
    action.must(action.str() != "FailIndex" || spec.at("backoffLimitPerIndex").is_set(), "needs backoffLimitPerIndex");
    let codes = rule.at("onExitCodes").with(|codes| exit_codes(codes, containers));
    let patterns = rule.at("onPodConditions").max_items(MAX_RULES);
    for pattern in patterns.items() {
        pattern.at("type").is(qualified_name);
        pattern.at("status").one_of(&["False", "True", "Unknown"]);
    }
    rule.must(codes.is_set() == patterns.is_empty(), "needs onExitCodes or onPodConditions, but not both");
}

fn exit_codes(codes: Cursor, containers: &HashSet<&str>) {
    let operator = codes.at("operator").required().one_of(&["In", "NotIn"]);
    let name = codes.at("containerName");
    name.must(containers.contains(name.str()), "must name a container of the template");
    let values = codes.at("values").expected().max_items(255);
    values.must(values.items().map(Cursor::int).is_sorted(), "must be in rising order");
    let mut seen = HashSet::new();
    for value in values.items() {
        value.must(value.int() != 0 || operator.str() != "In", "0 is not a failure");
        value.unique(seen.insert(value.int()), "");
    }
}

fn success_rule(rule: Cursor, completions: Cursor) {
    let (list, count) = (rule.at("succeededIndexes").max_bytes(64 << 10), rule.at("succeededCount").at_least(0));
    if !list.is_set() && !count.is_set() {
        rule.missing("needs succeededIndexes or succeededCount");
    }
    count.must(count.int() <= completions.int(), "must not exceed completions");
    if list.is_set() {
        let listed = indexes::list(list, completions).unwrap_or_default();
        count.must(count.int() <= listed, "must not exceed the number of succeededIndexes");
    }
}

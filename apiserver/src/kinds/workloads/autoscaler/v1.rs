//! The first version of the autoscaler, which has a field for CPU and for nothing else.
//!
//! A client of this version reads an object and writes it back, and must not erase what it cannot see. So the rest
//! travels as JSON in annotations, in the shapes that upstream gives it there.

use kicksled_model::conform;
use kicksled_model::schema::Schema;
use serde_json::{Map, Value, json};

use super::{SHARED, bounds_and_target, cpu_metric, metrics_and_behavior};
use crate::cursor::{Cursor, Edit};
use crate::kinds::Strategy;
use crate::kinds::strategy::Conversion;

const METRICS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";
const CURRENT_METRICS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";
pub(super) const ANNOTATIONS: [&str; 4] = [METRICS, BEHAVIOR, CURRENT_METRICS, CONDITIONS];

pub(in crate::kinds::workloads) static STRATEGY: Strategy = Strategy {
    conversion: Some(Conversion { stored_as: ("autoscaling", "v2"), to_stored, from_stored }),
    default: |mut scaler| _ = scaler.make("spec").default("minReplicas", 1),
    prepare: |scaler, old| keep([CURRENT_METRICS, CONDITIONS], scaler, old),
    prepare_status: |scaler, old| keep([METRICS, BEHAVIOR], scaler, Some(old)),
    validate,
    ..SHARED
};

fn stored_schema() -> Schema<'static> {
    Schema::builtin("autoscaling/v2", "HorizontalPodAutoscaler").expect("the stored version is built in")
}

/// A write to the spec may not reach the status through the annotations, nor the other way round.
fn keep(keys: [&str; 2], mut scaler: Edit, old: Option<Cursor>) {
    for key in keys {
        let before = old.map(|old| old.at("metadata").at("annotations").at(key));
        scaler.at("metadata").make("annotations").set(key, before);
    }
}

fn validate(scaler: Cursor, _: Option<Cursor>) {
    bounds_and_target(scaler.at("spec"));
    if !scaler.at("spec").passes(|spec| _ = spec.at("targetCPUUtilizationPercentage").at_least(1)) {
        return;
    }
    let mut stored = scaler.value().clone();
    to_stored(&mut stored);
    for error in Cursor::check(&stored, stored_schema(), |stored| metrics_and_behavior(stored.at("spec"))) {
        scaler.at("metadata").at("annotations").invalid(format_args!("{}: {}", error.field, error.message));
    }
}

fn from_stored(scaler: &mut Value) {
    let (mut wanted, measured) =
        (list(take(scaler, "spec", "metrics")), list(take(scaler, "status", "currentMetrics")));
    let cpu = |metric: &Value, side: &str| {
        let resource = &metric["resource"];
        resource[side]["averageUtilization"].as_i64().filter(|_| resource["name"] == "cpu")
    };
    // Converting back appends the CPU metric, so if there are several, the last one is taken.
    if let Some(index) = wanted.iter().rposition(|metric| *metric == cpu_metric(cpu(metric, "target").into())) {
        scaler["spec"]["targetCPUUtilizationPercentage"] = cpu(&wanted.remove(index), "target").into();
    }
    if let Some(percentage) = measured.iter().rev().find_map(|metric| cpu(metric, "current")) {
        scaler["status"]["currentCPUUtilizationPercentage"] = percentage.into();
    }
    for (key, mut carried) in [
        (METRICS, wanted.iter().map(|metric| flatten(metric, "target")).collect()),
        (CURRENT_METRICS, measured.iter().map(|metric| flatten(metric, "current")).collect()),
        (BEHAVIOR, with_initials(take(scaler, "spec", "behavior"), char::to_ascii_uppercase)),
        (CONDITIONS, take(scaler, "status", "conditions")),
    ] {
        if !carried.is_null() && carried != json!([]) {
            carried.sort_all_objects();
            scaler["metadata"]["annotations"][key] = carried.to_string().into();
        }
    }
}

fn to_stored(scaler: &mut Value) {
    let [wanted, behavior, measured, conditions] = ANNOTATIONS.map(|key| {
        let text = scaler["metadata"]["annotations"][key].as_str();
        text.and_then(|text| serde_json::from_str::<Value>(text).ok()).unwrap_or_default()
    });
    let wanted = list(wanted).iter().map(|metric| nest(metric, "target")).collect();
    let mut measured: Vec<_> = list(measured).iter().map(|metric| nest(metric, "current")).collect();
    let percentage = take(scaler, "status", "currentCPUUtilizationPercentage");
    if measured.is_empty() && !percentage.is_null() {
        let resource = json!({"name": "cpu", "current": {"averageUtilization": percentage}});
        measured.push(json!({"type": "Resource", "resource": resource}));
    }
    for (part, field, carried) in [
        ("spec", "metrics", wanted),
        ("spec", "behavior", with_initials(behavior, char::to_ascii_lowercase)),
        ("status", "currentMetrics", measured.into()),
        ("status", "conditions", conditions),
    ] {
        // As upstream, an annotation that holds something else is passed over.
        let mut trial = json!({part: {field: carried}});
        if conform(stored_schema(), &mut trial).is_ok() {
            scaler[part][field] = take(&mut trial, part, field);
        }
    }
    let percentage = take(scaler, "spec", "targetCPUUtilizationPercentage");
    let mut scaler = Edit::new(scaler, stored_schema());
    if !percentage.is_null() {
        scaler.at("spec").push("metrics", cpu_metric(percentage));
    }
    super::default(scaler);
}

fn take(scaler: &mut Value, part: &str, field: &str) -> Value {
    scaler.get_mut(part).and_then(|part| part.as_object_mut()?.remove(field)).unwrap_or_default()
}

fn list(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { Vec::new() }
}

/// Upstream writes the behavior with the names of its Go fields, which begin with capitals.
fn with_initials(value: Value, case: fn(&char) -> char) -> Value {
    let rename = |name: &str| name.char_indices().map(|(at, c)| if at == 0 { case(&c) } else { c }).collect::<String>();
    match value {
        Value::Array(items) => items.into_iter().map(|item| with_initials(item, case)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, it)| (rename(&name), with_initials(it, case))).collect()
        }
        leaf => leaf,
    }
}

/// Each field of a metric's source: its name here, and its path in the stored version. `side` is `target` in a spec,
/// and `current` in a status.
fn fields(source: &str, side: &'static str) -> Vec<(String, Vec<&'static str>)> {
    let average = if source == "object" { "averageValue".to_owned() } else { format!("{side}AverageValue") };
    let selector = if source == "external" { "metricSelector" } else { "selector" };
    vec![
        ("name".to_owned(), vec!["name"]),
        ("container".to_owned(), vec!["container"]),
        ("target".to_owned(), vec!["describedObject"]),
        ("metricName".to_owned(), vec!["metric", "name"]),
        (selector.to_owned(), vec!["metric", "selector"]),
        (format!("{side}Value"), vec![side, "value"]),
        (format!("{side}AverageUtilization"), vec![side, "averageUtilization"]),
        (average, vec![side, "averageValue"]),
    ]
}

/// A metric, with its source rewritten.
fn with_source(metric: &Value, rewrite: impl Fn(&str, &Value) -> Value) -> Value {
    let fields = metric.as_object().into_iter().flatten();
    fields.map(|(name, it)| (name, if it.is_object() { rewrite(name, it) } else { it.clone() })).collect()
}

fn flatten(metric: &Value, side: &'static str) -> Value {
    with_source(metric, |source, nested| {
        let moved =
            fields(source, side).into_iter().map(|(name, path)| (name, path.iter().fold(nested, |at, step| &at[step])));
        let mut flat: Map<_, _> = moved.filter(|(_, it)| !it.is_null()).map(|(name, it)| (name, it.clone())).collect();
        if side == "target" && nested[side]["type"] != implied_type(&nested[side]) {
            flat.insert("targetType".to_owned(), nested[side]["type"].clone());
        }
        flat.into()
    })
}

fn nest(metric: &Value, side: &'static str) -> Value {
    with_source(metric, |source, flat| {
        let mut nested = json!({});
        for (name, path) in fields(source, side).into_iter().filter(|(name, _)| !flat[name].is_null()) {
            // Upstream writes a total of zero for an object whose target is an average.
            if name != "targetValue" || flat[&name] != "0" {
                *path.iter().fold(&mut nested, |at, step| &mut at[step]) = flat[&name].clone();
            }
        }
        if side == "target" {
            nested[side]["type"] = flat["targetType"].as_str().unwrap_or(implied_type(&nested[side])).into();
        }
        nested
    })
}

/// This version tells a target's type by the amount that it has. The rare type that disagrees is written out.
fn implied_type(target: &Value) -> &'static str {
    match (target["averageUtilization"].is_null(), target["averageValue"].is_null()) {
        (false, _) => "Utilization",
        (true, false) => "AverageValue",
        (true, true) => "Value",
    }
}

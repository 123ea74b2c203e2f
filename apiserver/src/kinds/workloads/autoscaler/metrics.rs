//! What an autoscaler measures, and the value that it aims for.

use kicksled_model::names::{dns_label, path_segment};
use serde_json::Value;

use super::reference;
use crate::cursor::Cursor;
use crate::kinds::resources;
use crate::kinds::table::or;

/// Each type of metric, with the field that describes it.
const SOURCES: [(&str, &str); 5] = [
    ("Object", "object"),
    ("External", "external"),
    ("Pods", "pods"),
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
];

fn field_of(metric: Cursor) -> Option<&'static str> {
    SOURCES.into_iter().find(|(name, _)| *name == metric.at("type").str()).map(|(_, field)| field)
}

pub(super) fn validate(metric: Cursor) {
    metric.at("type").required();
    metric.at("type").one_of(&SOURCES.map(|(name, _)| name));
    let meant = field_of(metric);
    if let Some(field) = meant {
        metric.at(field).required();
    }
    let given: Vec<_> = SOURCES.into_iter().map(|(_, field)| field).filter(|field| metric.at(field).is_set()).collect();
    if let Some(first) = given.first() {
        source(metric.at(first), first);
    }
    for field in &given {
        metric.at(field).only_if(given.len() == 1 || Some(*field) == meant, "is not what the metric's type names");
    }
}

fn source(source: Cursor, field: &str) {
    let target = source.at("target");
    target.at("type").required();
    target.at("type").among(&["Utilization", "Value", "AverageValue"]);
    let utilization = target.at("averageUtilization").at_least(1);
    let [total, average] = ["value", "averageValue"].map(|name| target.at(name));
    for amount in [total, average] {
        amount.must(amount.quantity().is_some_and(|it| !it.is_zero() && !it.is_negative()), "must be positive");
    }

    if matches!(field, "resource" | "containerResource") {
        source.at("name").required();
        utilization.present_if(!average.is_set(), "needs averageUtilization or averageValue");
        average.only_if(!utilization.is_set(), "excludes averageUtilization");
    } else {
        source.at("metric").at("name").required().is(path_segment);
        average.required_if(field == "pods" || !total.is_set());
        total.only_if(field != "external" || !average.is_set(), "excludes averageValue");
    }
    if field == "object" {
        reference(source.at("describedObject"));
    } else if field == "containerResource" {
        source.at("container").required().is(dns_label);
        source.at("name").unless_empty().is(resources::container_resource);
    }
}

/// The first two metrics, each as measured and as wanted: `cpu: 35%/80%`.
pub(super) fn summary(scaler: Cursor) -> Value {
    const SHOWN: usize = 2;
    let (metrics, mut measured) = (scaler.at("spec").at("metrics"), scaler.at("status").at("currentMetrics").items());
    let shown: Vec<_> = metrics.items().take(SHOWN).filter_map(|metric| progress(metric, measured.next())).collect();
    match metrics.len().saturating_sub(SHOWN) {
        0 => or(shown.join(", "), "<none>"),
        more => format!("{} + {more} more...", shown.join(", ")).into(),
    }
}

fn progress(metric: Cursor, measured: Option<Cursor>) -> Option<String> {
    let field = field_of(metric)?;
    let (source, is_resource) = (metric.at(field), matches!(field, "resource" | "containerResource"));
    let is_average = source.at("target").at("averageValue").is_set();
    let show = |amounts: Cursor| match (is_average, is_resource) {
        (true, _) => amounts.at("averageValue").if_set().map(|amount| amount.str().to_owned()),
        (false, true) => amounts.at("averageUtilization").if_set().map(|amount| format!("{}%", amount.int())),
        (false, false) => amounts.at("value").if_set().map(|amount| amount.str().to_owned()),
    };
    let current = measured.and_then(|measured| show(measured.at(field).at("current")));
    let both = format!("{}/{}", current.as_deref().unwrap_or("<unknown>"), show(source.at("target"))?);
    Some(match field {
        _ if is_resource => format!("{}: {both}", source.at("name").str()),
        "object" | "external" if is_average => format!("{both} (avg)"),
        _ => both,
    })
}

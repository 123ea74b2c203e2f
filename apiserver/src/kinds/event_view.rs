//! Event, as `events.k8s.io` serves it: the core group's objects, with some fields renamed and with stricter rules.

use serde_json::Value;

use super::strategy::Conversion;
use super::{Propagation, Selectable, Strategy, event};
use crate::cursor::Cursor;

pub(super) static STRATEGY: Strategy = Strategy {
    propagation: Propagation::Unsupported,
    creates_on_update: true,
    conversion: Some(Conversion {
        stored_as: ("", "v1"),
        to_stored: |event| rename(event, RENAMED),
        from_stored: |event| rename(event, RENAMED.map(|(here, stored)| (stored, here))),
    }),
    validate,
    selectable: &[
        Selectable::string("regarding.kind", &["involvedObject", "kind"]),
        Selectable::string("regarding.namespace", &["involvedObject", "namespace"]),
        Selectable::string("regarding.name", &["involvedObject", "name"]),
        Selectable::string("regarding.uid", &["involvedObject", "uid"]),
        Selectable::string("regarding.apiVersion", &["involvedObject", "apiVersion"]),
        Selectable::string("regarding.resourceVersion", &["involvedObject", "resourceVersion"]),
        Selectable::string("regarding.fieldPath", &["involvedObject", "fieldPath"]),
        Selectable::string("reason", &["reason"]),
        Selectable::string("reportingController", &["reportingComponent"]),
        Selectable::string("type", &["type"]),
    ],
    columns: event::COLUMNS,
    ..Strategy::NONE
};

/// Each field's name here, and in the core group.
const RENAMED: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
    ("deprecatedCount", "count"),
];

fn rename(event: &mut Value, names: [(&str, &str); 7]) {
    let Some(fields) = event.as_object_mut() else { return };
    for (from, to) in names {
        if let Some(value) = fields.remove(from) {
            fields.insert(to.to_owned(), value);
        }
    }
}

fn validate(event: Cursor, old: Option<Cursor>) {
    event::validate(event, ["regarding", "reportingController", "note"]);
    let series = event.at("series");
    if series.is_set() && !old.is_some_and(|old| series.equals(old.at("series"))) {
        series.at("count").at_least(2);
        series.at("lastObservedTime").required();
    }
    if let Some(old) = old {
        // Only the series of an Event may change, which counts its repeats.
        let is_fixed = |field: &&str| !matches!(*field, "apiVersion" | "kind" | "metadata" | "series");
        for field in event.changed_fields(old).filter(is_fixed) {
            event.at(field).immutable(old.at(field));
        }
        return;
    }
    event.at("eventTime").required();
    event.at("type").expected().among(&["Normal", "Warning"]);
    for (field, _) in RENAMED.into_iter().filter(|(field, _)| field.starts_with("deprecated")) {
        event.at(field).must(event.at(field).is_empty(), "must be left out of a new Event");
    }
}

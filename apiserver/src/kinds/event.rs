//! Event, as the core group serves it.
//!
//! Events have two generations of fields. The first has a `source`, timestamps and a `count`, and almost no rules. The
//! second has an `eventTime`, a `reportingComponent` and a `series`, and an Event that uses it has stricter rules.

use jiff::Timestamp;
use kicksled_model::names::{path_segment, qualified_name};
use serde_json::Value;

use super::table::age;
use super::{Column, Propagation, Selectable, Strategy};
use crate::cursor::Cursor;

pub(super) static STRATEGY: Strategy = Strategy {
    propagation: Propagation::Unsupported,
    name: path_segment,
    bare_finalizers: true,
    creates_on_update: true,
    validate: |event, _| validate(event, ["involvedObject", "reportingComponent", "message"]),
    selectable: &[
        Selectable::string("involvedObject.kind", &["involvedObject", "kind"]),
        Selectable::string("involvedObject.namespace", &["involvedObject", "namespace"]),
        Selectable::string("involvedObject.name", &["involvedObject", "name"]),
        Selectable::string("involvedObject.uid", &["involvedObject", "uid"]),
        Selectable::string("involvedObject.apiVersion", &["involvedObject", "apiVersion"]),
        Selectable::string("involvedObject.resourceVersion", &["involvedObject", "resourceVersion"]),
        Selectable::string("involvedObject.fieldPath", &["involvedObject", "fieldPath"]),
        Selectable::string("reason", &["reason"]),
        Selectable::string("reportingComponent", &["reportingComponent"]),
        Selectable::string("source", &["source", "component"]),
        Selectable::string("source", &["reportingComponent"]),
        Selectable::string("type", &["type"]),
    ],
    columns: COLUMNS,
    ..Strategy::NONE
};

pub(super) const COLUMNS: &[Column] = &[
    Column::new("Last Seen", |event, now| age(last_seen(event), now).into()),
    Column::new("Type", |event, _| event.at("type").str().into()),
    Column::new("Reason", |event, _| event.at("reason").str().into()),
    Column::new("Object", object),
    Column::new("Subobject", |event, _| event.at("involvedObject").at("fieldPath").str().into()).wide(),
    Column::new("Source", source).wide(),
    Column::new("Message", |event, _| event.at("message").str().trim().into()),
    Column::new("First Seen", |event, now| age(first_seen(event), now).into()).wide(),
    Column::new("Count", count).wide(),
    Column::NAME.wide(),
];

/// The two groups have different names for the object that an Event is about, its reporter and its message.
pub(super) fn validate(event: Cursor, [object, reporter, message]: [&'static str; 3]) {
    let (home, involved) = (event.at("metadata").at("namespace").str(), event.at(object).at("namespace"));
    let is_modern = event.at("eventTime").is_set();
    let is_at_home = match involved.str() {
        // The Events of a cluster-scoped object go in one of these namespaces.
        "" => home == "default" || (is_modern && home == "kube-system"),
        namespace => is_modern || namespace == home,
    };
    if !is_at_home {
        involved.invalid("does not match the Event's namespace");
    }
    if is_modern {
        event.at(reporter).required().is(qualified_name);
        for field in ["reportingInstance", "action", "reason"].map(|name| event.at(name)) {
            field.required().must(field.str().len() <= 128, "can have at most 128 characters");
        }
        event.at(message).must(event.at(message).str().len() <= 1024, "can have at most 1024 characters");
    }
}

fn first_seen(event: Cursor) -> Option<Timestamp> {
    event.at("firstTimestamp").time().or(event.at("eventTime").time())
}

fn last_seen(event: Cursor) -> Option<Timestamp> {
    event.at("series").at("lastObservedTime").time().or(event.at("lastTimestamp").time()).or(first_seen(event))
}

fn count(event: Cursor, _: Timestamp) -> Value {
    event.at("series").at("count").if_set().or(event.at("count").if_set()).map_or(1, Cursor::int).into()
}

fn object(event: Cursor, _: Timestamp) -> Value {
    let kind = event.at("involvedObject").at("kind").str().to_lowercase();
    match event.at("involvedObject").at("name").str() {
        "" => kind.into(),
        name => format!("{kind}/{name}").into(),
    }
}

fn source(event: Cursor, _: Timestamp) -> Value {
    let either = |first, second| event.at("source").at(first).if_set().unwrap_or(event.at(second)).str();
    match (either("component", "reportingComponent"), either("host", "reportingInstance")) {
        (component, "") => component.into(),
        (component, instance) => format!("{component}, {instance}").into(),
    }
}

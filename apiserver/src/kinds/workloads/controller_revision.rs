//! ControllerRevision: a past template of a StatefulSet or a DaemonSet, kept for rolling back to.

use crate::cursor::Cursor;
use crate::kinds::strategy::is_owned_by_stateful_set;
use crate::kinds::{Column, Strategy};

pub(super) static STRATEGY: Strategy = Strategy {
    is_recreated: is_owned_by_stateful_set,
    validate,
    columns: &[
        Column::NAME,
        Column::new("Controller", |revision, _| controller(revision).into()),
        Column::new("Revision", |revision, _| revision.at("revision").int().into()),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn validate(revision: Cursor, old: Option<Cursor>) {
    let data = revision.at("data");
    revision.at("revision").at_least(0);
    match old {
        Some(old) => _ = data.immutable(old.at("data")),
        None if !data.is_set() => data.missing(""),
        None if !data.value().is_object() => data.missing("must be a JSON object"),
        None => {}
    }
}

/// As in `daemonset.apps/logs`.
fn controller(revision: Cursor) -> String {
    let mut owners = revision.at("metadata").at("ownerReferences").items();
    let Some(owner) = owners.find(|owner| owner.at("controller").is_true()) else { return "<none>".to_owned() };
    let (kind, name) = (owner.at("kind").str().to_lowercase(), owner.at("name").str());
    match owner.at("apiVersion").str().split_once('/') {
        Some((group, _)) => format!("{kind}.{group}/{name}"),
        None => format!("{kind}/{name}"),
    }
}

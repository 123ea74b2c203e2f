//! `-f`: manifests that are applied as the cluster starts.
//!
//! It is all or nothing. Every file is [read], and every write is [rehearsed](plan) on a private copy of the snapshot,
//! before the first is made. Only what a webhook must see is [deferred] until the cluster runs.

mod apply;
mod deferred;
mod files;
mod normalize;
mod order;
mod rehearsal;

use serde_json::{Value, json};

pub(crate) use self::apply::apply_now;
pub(crate) use self::files::read;
pub(crate) use self::rehearsal::{Plan, plan};
use crate::Error;
use crate::error::Context;

/// How many faults one message lists.
const MAX_FAULTS: usize = 20;

pub(crate) struct Manifest {
    /// Such as `web.yaml, document 2`.
    place: String,
    value: Value,
    /// The paths of the keys that were given twice.
    duplicates: Vec<String>,
    /// It is to be read as kubectl would, and not as a program's server-side apply.
    is_from_file: bool,
    /// A later manifest is of the same object.
    is_superseded: bool,
}

impl Manifest {
    fn duplicates_warning(&self) -> Option<String> {
        let Self { place, duplicates, .. } = self;
        let hint = if duplicates.iter().any(|path| path == "kind") { "; is a '---' missing?" } else { "" };
        let warning = || format!("{place}: duplicate fields {duplicates:?}: only the last of each is used{hint}");
        (!duplicates.is_empty()).then(warning)
    }

    /// Such as `ConfigMap "web"`.
    fn subject(&self) -> String {
        format!("{} {}", kicksled_model::json::text(&self.value["kind"]), self.value["metadata"]["name"])
    }
}

/// The manifests in what a program has serialised: one object, a List, or a sequence of either.
pub(crate) fn of_value(name: &str, value: Result<Value, String>) -> Result<Vec<Manifest>, Error> {
    let value = value.context(format!("{name} cannot be written as JSON"))?;
    let list = if value.is_array() { json!({"apiVersion": "v1", "kind": "List", "items": value}) } else { value };
    let manifests = files::parse(name, list.to_string().as_bytes()).map_err(Error::new)?;
    Ok(manifests.into_iter().map(|manifest| Manifest { is_from_file: false, ..manifest }).collect())
}

/// Reports all that is wrong at once, a line each.
fn refuse(mut faults: Vec<String>) -> Result<(), Error> {
    if faults.len() > MAX_FAULTS {
        let more = faults.drain(MAX_FAULTS..).count();
        faults.push(format!("and {more} more"));
    }
    // A field's path may hold a line break from the manifest.
    let lines: Vec<String> = faults.iter().map(|fault| fault.replace('\n', r"\n")).collect();
    if lines.is_empty() { Ok(()) } else { Err(Error::new(lines.join("\n"))) }
}

//! `-f`: manifests that are applied as the cluster starts.
//!
//! It is all or nothing. Every file is [read], and every write is [tried](plan) on a private copy of the snapshot,
//! before the first is made. Only what a webhook must see is [deferred] until the cluster runs.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod apply;
mod deferred;
mod dry_run;
mod files;
mod normalize;
mod order;

use serde_json::{Value, json};

pub use self::apply::apply_now;
pub use self::dry_run::{Plan, plan};
pub use self::files::read;

/// How many errors one message lists.
const MAX_ERRORS: usize = 20;

pub struct Manifest {
    /// Such as `web.yaml, document 2`.
    location: String,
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
        let Self { location, duplicates, .. } = self;
        let hint = if duplicates.iter().any(|path| path == "kind") { "; is a '---' missing?" } else { "" };
        let warning = || format!("{location}: duplicate fields {duplicates:?}: only the last of each is used{hint}");
        (!duplicates.is_empty()).then(warning)
    }

    /// Such as `ConfigMap "web"`.
    fn subject(&self) -> String {
        format!("{} {}", kicksled_model::json::text(&self.value["kind"]), self.value["metadata"]["name"])
    }
}

/// The manifests in what a program has serialised: one object, a List, or a sequence of either.
pub fn of_value(name: &str, value: Result<Value, String>) -> Result<Vec<Manifest>, String> {
    let value = value.map_err(|why| format!("{name} cannot be written as JSON: {why}"))?;
    let list = if value.is_array() { json!({"apiVersion": "v1", "kind": "List", "items": value}) } else { value };
    let manifests = files::parse(name, list.to_string().as_bytes())?;
    Ok(manifests.into_iter().map(|manifest| Manifest { is_from_file: false, ..manifest }).collect())
}

/// Reports all that is wrong at once, a line each.
fn refuse(mut errors: Vec<String>) -> Result<(), String> {
    if errors.len() > MAX_ERRORS {
        let more = errors.drain(MAX_ERRORS..).count();
        errors.push(format!("and {more} more"));
    }
    // A field's path may hold a line break from the manifest.
    let lines: Vec<String> = errors.iter().map(|error| error.replace('\n', r"\n")).collect();
    if lines.is_empty() { Ok(()) } else { Err(lines.join("\n")) }
}

//! `-f`: manifests that are applied before the cluster starts.
//!
//! It is all or nothing. Every file is [read], and every write is [rehearsed](plan) on a private copy of the snapshot,
//! before the first is made.

mod apply;
mod files;

use serde_json::{Value, json};

pub(crate) use self::apply::{apply_now, plan};
pub(crate) use self::files::read;
use crate::Error;
use crate::error::Context;

/// How many faults one message lists.
const MOST_FAULTS: usize = 20;

pub(crate) struct Manifest {
    /// Such as `web.yaml, document 2`.
    place: String,
    value: Value,
    duplicates: Vec<String>,
}

/// The manifests in what a program has serialised: one object, a List, or a sequence of either.
pub(crate) fn of_value(name: &str, value: Result<Value, String>) -> Result<Vec<Manifest>, Error> {
    let value = value.context(format!("{name} cannot be written as JSON"))?;
    let list = if value.is_array() { json!({"apiVersion": "v1", "kind": "List", "items": value}) } else { value };
    files::parse(name, list.to_string().as_bytes()).map_err(Error::new)
}

/// Reports all that is wrong at once, a line each.
fn refuse(mut faults: Vec<String>) -> Result<(), Error> {
    if faults.len() > MOST_FAULTS {
        let more = faults.drain(MOST_FAULTS..).count();
        faults.push(format!("and {more} more"));
    }
    // A field's path may hold a line break from the manifest.
    let lines: Vec<String> = faults.iter().map(|fault| fault.replace('\n', r"\n")).collect();
    if lines.is_empty() { Ok(()) } else { Err(Error::new(lines.join("\n"))) }
}

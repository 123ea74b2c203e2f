//! The log, in words.
//!
//! A [`Line`] tells one change. A [`Filter`] picks lines, and a [`Trace`] arranges them by cause. Every line is made by
//! [`Line::of`], which hides a Secret's values before anything else sees them.

mod diff;
mod filter;
mod gist;
mod secrets;
mod trace;

use jiff::Timestamp;
use kicksled_apiserver::Catalog;
use kicksled_model::time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::diff::Field;
pub(crate) use self::filter::Filter;
pub(crate) use self::trace::at;
pub use self::trace::{Trace, TraceStep};
use crate::{Change, Name};

/// For one change.
const MOST_FIELDS: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    pub revision: u64,
    pub time: String,
    pub writer: String,
    /// `create`, `update` or `delete`.
    pub verb: String,
    pub object: Name,
    /// The revisions that the writer was reacting to.
    pub causes: Vec<u64>,
    pub summary: String,
    /// Only on request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    /// How many more have changed than `fields` has room for.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_fields: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Line {
    pub fn of(catalog: &Catalog, change: &Change, with_fields: bool) -> Self {
        let [mut before, mut after] =
            [&change.before, &change.after].map(|version| version.as_ref().map_or(Value::Null, |it| it.value.view()));
        secrets::hide(&change.key, &mut before, &mut after);
        let is_update = change.versions().count() == 2;
        let mut fields = if is_update || with_fields { diff::fields(&before, &after) } else { Vec::new() };
        let summary = gist::summary(change, &fields);
        let more_fields = if with_fields { fields.len().saturating_sub(MOST_FIELDS) } else { 0 };
        fields.truncate(if with_fields { MOST_FIELDS } else { 0 });
        let verb = match (&change.before, &change.after) {
            (None, _) => "create",
            (_, None) => "delete",
            _ => "update",
        };
        Self {
            revision: change.revision.0,
            time: time::micros(Timestamp::try_from(change.time).unwrap_or_default()),
            writer: change.origin.writer.to_string(),
            verb: verb.to_owned(),
            object: Name::of(catalog, &change.key),
            causes: change.origin.causes.iter().map(|cause| cause.0).collect(),
            summary,
            fields,
            more_fields,
        }
    }
}

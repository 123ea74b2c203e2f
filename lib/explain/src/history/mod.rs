//! The log, in words.
//!
//! A [`Line`] tells one change. A `Filter` picks lines, and a [`Trace`] arranges them by cause. Every line is made by
//! [`Line::of`], which hides a Secret's values before anything else sees them.

mod diff;
mod filter;
mod secrets;
mod summary;
mod trace;
mod tree;

use jiff::Timestamp;
use kicksled_apiserver::{ApiError, Catalog, StatusReason};
use kicksled_model::time;
use kicksled_store::Revision;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::diff::Field;
pub(crate) use self::filter::Filter;
pub use self::trace::{Trace, TraceStep};
use crate::{Change, Name, Snapshot};

/// How many fields are listed for one change.
const MAX_FIELDS: usize = 200;

/// One change, as it is shown.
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
    /// These are filled in only on request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    /// How many more have changed than `fields` lists.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_fields: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Line {
    /// `with_fields` adds what differs between the object's two versions.
    pub fn of(catalog: &Catalog, change: &Change, with_fields: bool) -> Self {
        let [mut before, mut after] =
            [&change.before, &change.after].map(|version| version.as_ref().map_or(Value::Null, |it| it.value.view()));
        secrets::hide(&change.key, &mut before, &mut after);
        let is_update = change.versions().count() == 2;
        let mut fields = if is_update || with_fields { diff::fields(&before, &after) } else { Vec::new() };
        let summary = summary::summary(change, &fields);
        let more_fields = if with_fields { fields.len().saturating_sub(MAX_FIELDS) } else { 0 };
        fields.truncate(if with_fields { MAX_FIELDS } else { 0 });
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

    /// Of those revisions that are still in the log.
    pub(crate) fn of_causes(catalog: &Catalog, cluster: &Snapshot, causes: &[Revision]) -> Vec<Self> {
        let changes = causes.iter().filter_map(|&cause| cluster.change(cause));
        changes.map(|change| Self::of(catalog, change, false)).collect()
    }
}

/// The change that made a revision.
pub(crate) fn change_at(cluster: &Snapshot, revision: Revision) -> Result<&Change, ApiError> {
    cluster.change(revision).map(|change| &**change).ok_or_else(|| {
        let (first, last) = (cluster.compacted().0 + 1, cluster.revision());
        let why = format!("revision {revision} is not in the log, which has {first} to {last}");
        ApiError::new(StatusReason::NotFound, why)
    })
}

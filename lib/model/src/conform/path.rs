//! Where a walk is, such as `spec.ports[0].name`.
//!
//! A path is a list linked through the call stack. So a step allocates nothing, and the path becomes a string only if
//! something is wrong.

use std::fmt;

use serde_json::{Map, Value};

use super::{ConformError, Result};
use crate::field_error::abridged;
use crate::json::MAX_DEPTH;

pub(crate) struct Path<'a> {
    last: Option<(&'a Path<'a>, Segment<'a>)>,
    depth: usize,
}

enum Segment<'a> {
    Key(&'a str),
    /// A key of a declared map. Upstream writes it as any other, or in some errors in brackets, as `{:#}` does.
    Entry(&'a str),
    /// A key that is shown as it is, because it is already short enough.
    Verbatim(&'a str),
    Index(usize),
}

impl<'a> Path<'a> {
    pub(crate) const ROOT: Self = Self { last: None, depth: 0 };

    /// How many objects and lists lie around the value.
    pub(crate) fn depth(&self) -> usize {
        self.depth
    }

    pub(crate) fn is_root(&self) -> bool {
        self.depth == 0
    }

    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self { last: Some((self, Segment::Key(key))), depth: self.depth + 1 }
    }

    pub(crate) fn entry(&'a self, key: &'a str) -> Self {
        Self { last: Some((self, Segment::Entry(key))), depth: self.depth + 1 }
    }

    /// For the report of duplicates, which shows any label key whole. The longest has 317 bytes.
    pub(crate) fn long_key(&'a self, key: &'a str) -> Self {
        Self { last: Some((self, Segment::Verbatim(&key[..key.floor_char_boundary(320)]))), depth: self.depth + 1 }
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self { last: Some((self, Segment::Index(index))), depth: self.depth + 1 }
    }

    pub(super) fn check_depth(&self, value: &Value) -> Result {
        let nests = value.is_object() || value.is_array();
        if nests && self.depth >= MAX_DEPTH { Err(self.error("is nested too deeply")) } else { Ok(()) }
    }

    /// serde_json takes such keys for messages to itself, and could not read the stored object back.
    pub(crate) fn check_keys(&self, map: &Map<String, Value>) -> Result {
        let reserved = map.keys().find(|key| key.starts_with("$serde_json::private::"));
        reserved.map_or(Ok(()), |key| Err(self.key(key).error("is a reserved key; choose another")))
    }

    pub(super) fn error(&self, problem: &'static str) -> ConformError {
        ConformError { path: self.to_string(), problem }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((parent, step)) = &self.last else { return Ok(()) };
        parent.fmt(f)?;
        let dot = if parent.is_root() { "" } else { "." };
        match step {
            // Each of many errors repeats the keys above it, so a long key is cut.
            Segment::Entry(key) if f.alternate() => write!(f, "[{}]", abridged(key)),
            Segment::Key(key) | Segment::Entry(key) => write!(f, "{dot}{}", abridged(key)),
            Segment::Verbatim(key) => write!(f, "{dot}{key}"),
            Segment::Index(index) => write!(f, "[{index}]"),
        }
    }
}

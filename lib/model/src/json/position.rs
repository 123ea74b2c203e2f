//! Where in a document a reader is, and the duplicate keys that it has passed.

use std::fmt::Write;

/// With [`MAX_KEY_BYTES`], this keeps the report from outgrowing the document: each path repeats the keys above it.
const MAX_DUPLICATES: usize = 100;
/// How much of a key is shown. The longest label key has 317 bytes.
const MAX_KEY_BYTES: usize = 320;

#[derive(Default)]
pub(crate) struct Position {
    path: String,
    /// The length of `path` before each step.
    steps: Vec<usize>,
    duplicates: Vec<String>,
}

impl Position {
    /// How many objects and lists lie around the current value.
    pub(crate) fn depth(&self) -> usize {
        self.steps.len()
    }

    pub(crate) fn enter_field(&mut self, key: &str) {
        self.steps.push(self.path.len());
        if self.steps.len() > 1 {
            self.path.push('.');
        }
        self.path.push_str(&key[..key.floor_char_boundary(MAX_KEY_BYTES)]);
    }

    pub(crate) fn enter_item(&mut self, index: usize) {
        self.steps.push(self.path.len());
        write!(self.path, "[{index}]").expect("a String takes any text");
    }

    pub(crate) fn leave(&mut self) {
        self.path.truncate(self.steps.pop().unwrap_or(0));
    }

    /// Notes that the current field has been given before.
    pub(crate) fn note_duplicate(&mut self) {
        if self.duplicates.len() < MAX_DUPLICATES {
            self.duplicates.push(self.path.clone());
        }
    }

    /// Each path once, in the order of the document.
    pub(crate) fn into_duplicates(mut self) -> Vec<String> {
        let mut seen = std::collections::BTreeSet::new();
        self.duplicates.retain(|path| seen.insert(path.clone()));
        self.duplicates
    }
}

//! Keys have three parts, `collection/scope/name`, and sort as that text does. So a collection, and a scope within
//! it, are each one run of the ordered map.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

/// Names one entry. Cheap to clone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    /// `scope` may be empty. Neither it nor `collection` may hold a slash.
    pub fn new(collection: &str, scope: &str, name: &str) -> Self {
        Self([collection, scope, name].join("/").into())
    }

    /// The key with this one's scope and name in another collection.
    pub fn in_collection(&self, collection: &str) -> Self {
        Self::new(collection, self.scope(), self.name())
    }

    pub fn collection(&self) -> &str {
        first_part(&self.0).0
    }

    pub fn scope(&self) -> &str {
        first_part(first_part(&self.0).1).0
    }

    pub fn name(&self) -> &str {
        first_part(first_part(&self.0).1).1
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// As in `pods/`, `pods/default/` and `pods/default/web`.
    pub(crate) fn prefixes_and_whole(&self) -> [&str; 3] {
        let name_starts = self.0.len() - self.name().len();
        [self.0.get(..=self.collection().len()).unwrap_or_default(), &self.0[..name_starts], &self.0]
    }

    pub(crate) fn from_text(text: &str) -> Self {
        Self(text.into())
    }
}

/// What comes before the first slash, and after it. Parts are so short that a plain loop beats `split_once`.
fn first_part(text: &str) -> (&str, &str) {
    text.bytes().position(|byte| byte == b'/').map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scope() {
            "" => write!(f, "{}/{}", self.collection(), self.name()),
            _ => f.write_str(&self.0),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A run of keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix(Key);

impl Prefix {
    pub fn everything() -> Self {
        Self(Key::from_text(""))
    }

    pub fn collection(collection: &str) -> Self {
        Self(Key(format!("{collection}/").into()))
    }

    pub fn scope(collection: &str, scope: &str) -> Self {
        Self(Key::new(collection, scope, ""))
    }

    pub fn contains(&self, key: &Key) -> bool {
        key.as_str().starts_with(self.0.as_str())
    }

    /// Sorts after every key of the run, and before every later one: `0` is the character after the slash. It has too few
    /// parts to be a key itself.
    pub(crate) fn end(&self) -> Option<Key> {
        self.0.as_str().strip_suffix('/').map(|stem| Key([stem, "0"].concat().into()))
    }

    /// Sorts before every key of the run.
    pub(crate) fn start(&self) -> &Key {
        &self.0
    }
}

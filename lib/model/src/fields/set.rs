//! A set of paths into an object, held as a tree of steps.
//!
//! A step is spelt as in `fieldsV1`: `f:NAME` for a field, `k:{"port":80}` for the list item with that key, `v:"a"` for
//! that value in a set. A path can be a member without the paths below it, and they without it. In JSON a member is
//! `{}`, or has a `"."` among its children: `{"f:labels": {".": {}, "f:app": {}}}` holds `.labels` and `.labels.app`.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::field_error::abridged;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct FieldSet {
    /// Whether the path that leads here is in the set.
    pub(super) is_member: bool,
    /// None of them is empty.
    children: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    pub(super) fn is_empty(&self) -> bool {
        !self.is_member && self.children.is_empty()
    }

    pub(super) fn get(&self, step: &str) -> Option<&Self> {
        self.children.get(step)
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = &str> {
        self.children.keys().map(String::as_str)
    }

    pub(super) fn take(&mut self, step: &str) -> Option<Self> {
        self.children.remove(step)
    }

    pub(super) fn put(&mut self, step: String, child: Self) {
        if !child.is_empty() {
            self.children.insert(step, child);
        }
    }

    /// Drops the field that these names lead to, and all below it.
    pub(super) fn cut(&mut self, names: &[&str]) {
        let [name, rest @ ..] = names else {
            *self = Self::default();
            return;
        };
        self.children.retain(|step, child| {
            if step.strip_prefix("f:") == Some(name) {
                child.cut(rest);
            }
            !child.is_empty()
        });
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.is_member |= other.is_member;
        for (step, child) in &other.children {
            self.children.entry(step.clone()).or_default().add(child);
        }
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.is_member &= !other.is_member;
        self.children.retain(|step, child| {
            if let Some(theirs) = other.get(step) {
                child.subtract(theirs);
            }
            !child.is_empty()
        });
    }

    /// The paths that are in both sets, for people to read.
    pub(super) fn shared_paths(&self, other: &Self, max_paths: usize) -> Vec<String> {
        let mut paths = Vec::from_iter((self.is_member && other.is_member && max_paths > 0).then(String::new));
        for (step, child) in &self.children {
            let room = max_paths - paths.len();
            let below = other.get(step).map(|theirs| child.shared_paths(theirs, room)).unwrap_or_default();
            if !below.is_empty() {
                let step = abridged(&show(step));
                paths.extend(below.into_iter().map(|path| format!("{step}{path}")));
            }
        }
        paths
    }

    /// Reads `fieldsV1`. `None` if it is not that.
    pub(super) fn from_json(json: &Value) -> Option<Self> {
        let mut set = Self::default();
        for (step, json) in json.as_object()? {
            if step == "." {
                set.is_member = true;
                continue;
            }
            let mut child = Self::from_json(json)?;
            child.is_member |= child.children.is_empty();
            match step.split_at_checked(2)? {
                ("f:", _) => set.put(step.clone(), child),
                // Steps are compared as text, and a client may have spelt this one its own way.
                (prefix @ ("k:" | "v:"), text) => {
                    let mut key: Value = serde_json::from_str(text).ok()?;
                    key.sort_all_objects();
                    set.put(format!("{prefix}{key}"), child);
                }
                _ => return None,
            }
        }
        Some(set)
    }

    pub(super) fn into_json(self) -> Value {
        let itself = (self.is_member && !self.children.is_empty()).then(|| (".".to_owned(), json!({})));
        let children = self.children.into_iter().map(|(step, child)| (step, child.into_json()));
        Value::Object(itself.into_iter().chain(children).collect())
    }
}

/// Such as `.name`, `[port=53,protocol="TCP"]` or `[="a"]`.
fn show(step: &str) -> String {
    match step.split_once(':') {
        Some(("k", key)) => {
            let key: Map<String, Value> = serde_json::from_str(key).unwrap_or_default();
            format!("[{}]", key.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","))
        }
        Some(("v", value)) => format!("[={value}]"),
        Some((_, name)) => format!(".{name}"),
        None => step.to_owned(),
    }
}

//! A workload as one plan sees it, and what its children take from it: names, references and templates.

use jiff::Timestamp;
use kicksled_model::Object;
use kicksled_model::selector::LabelSelector;
use kicksled_store::Key;
use serde_json::{Value, json};

use super::Kind;
use super::fields::number;
use crate::machinery::references::owner_reference;
use crate::{Entry, Snapshot};

pub(super) struct Workload<'a> {
    pub kind: &'static Kind,
    pub cluster: &'a Snapshot,
    pub entry: &'a Entry,
    pub now: Timestamp,
    pub metadata: Value,
    pub spec: Value,
    pub status: Value,
    pub selector: Option<LabelSelector>,
}

impl<'a> Workload<'a> {
    pub(super) fn new(kind: &'static Kind, cluster: &'a Snapshot, entry: &'a Entry, now: Timestamp) -> Self {
        let mut tree: Value = entry.value.view();
        let [metadata, spec, status] = ["metadata", "spec", "status"].map(|field| tree[field].take());
        let selector = LabelSelector::from_field(&spec["selector"]);
        Self { kind, cluster, entry, now, metadata, spec, status, selector }
    }

    pub(super) fn name(&self) -> &'a str {
        self.entry.key.name()
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.entry.value.is_deleting()
    }

    pub(super) fn replicas(&self) -> i64 {
        number(&self.spec["replicas"])
    }

    pub(super) fn selects(&self, object: &Object) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(|key| object.label(key)))
    }

    /// A key in the same namespace.
    pub(super) fn neighbour(&self, collection: &str, name: &str) -> Key {
        Key::new(collection, self.entry.key.scope(), name)
    }

    /// The workload's name and a suffix, within a length.
    pub(super) fn child_name(&self, suffix: &str, longest: usize) -> String {
        let stem = self.name().get(..longest.saturating_sub(suffix.len() + 1)).unwrap_or(self.name());
        format!("{}-{suffix}", stem.trim_end_matches('.'))
    }

    /// What its children have in `ownerReferences`.
    pub(super) fn reference(&self) -> Value {
        owner_reference(self.kind.api_version, self.kind.type_name, self.entry)
    }

    /// A child as a template describes it. It has no name yet.
    pub(super) fn child_from(&self, template: &Value) -> Value {
        let given = &template["metadata"];
        let metadata = json!({
            "labels": given["labels"], "annotations": given["annotations"], "finalizers": given["finalizers"],
            "ownerReferences": [self.reference()],
        });
        json!({"metadata": metadata, "spec": template["spec"]})
    }

    /// Tells the template from the others that the workload has had. Should two share a hash, the status counts a
    /// collision, and that gives another.
    pub(super) fn template_hash(&self) -> String {
        let text = format!("{}{}", self.spec["template"], number(&self.status["collisionCount"]));
        spell(crc32fast::hash(text.as_bytes()), 7)
    }
}

/// A number as a part of a name. There are no vowels, so that no word is spelt by chance.
pub(super) fn spell(number: u32, length: u32) -> String {
    const LETTERS: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    (0..length).map(|place| char::from(LETTERS[(number / 27_u32.pow(place) % 27) as usize])).collect()
}

//! A workload as one plan sees it, and what its children take from it: names, references and templates.

use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, Write};
use kicksled_model::Object;
use kicksled_model::api::{ObjectMeta, OwnerReference, Resource};
use kicksled_model::selector::LabelSelector;
use kicksled_store::Key;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Kind;
use super::child::Child;
use crate::{Entry, Snapshot};

/// What is read alike from every kind.
pub(super) struct Workload<'a> {
    pub kind: &'static Kind,
    pub cluster: &'a Snapshot,
    pub entry: &'a Entry,
    pub now: Timestamp,
    pub shared: SharedSpec,
    pub selector: Option<LabelSelector>,
}

/// The fields that several kinds have in their specs. The templates stay JSON, to be hashed and copied exactly.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SharedSpec {
    pub replicas: i64,
    pub min_ready_seconds: i64,
    pub revision_history_limit: i64,
    /// A ReplicationController's is a plain map of labels.
    pub selector: Value,
    #[serde(alias = "jobTemplate")]
    pub template: Value,
    pub volume_claim_templates: Vec<Value>,
}

impl SharedSpec {
    pub(super) fn of(workload: &Entry) -> Self {
        #[derive(Deserialize)]
        struct Fields {
            spec: SharedSpec,
        }
        workload.value.view::<Fields>().spec
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: ObjectMeta,
    spec: Value,
}

impl<'a> Workload<'a> {
    pub(super) fn new(kind: &'static Kind, cluster: &'a Snapshot, entry: &'a Entry, now: Timestamp) -> Self {
        let shared = SharedSpec::of(entry);
        let selector = LabelSelector::from_field(&shared.selector);
        Self { kind, cluster, entry, now, shared, selector }
    }

    pub(super) fn name(&self) -> &'a str {
        self.entry.key.name()
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.entry.value.is_deleting()
    }

    pub(super) fn selects(&self, object: &Object) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(|key| object.label(key)))
    }

    /// A key in the same namespace.
    pub(super) fn key_in(&self, collection: &str, name: &str) -> Key {
        Key::new(collection, self.entry.key.scope(), name)
    }

    /// Whether an object in the same namespace has this name.
    pub(super) fn is_taken(&self, collection: &str, name: &str) -> bool {
        self.cluster.get(&self.key_in(collection, name)).is_some()
    }

    /// The workload's name and a suffix, within a length.
    pub(super) fn child_name(&self, suffix: &str, longest: usize) -> String {
        let stem = self.name().get(..longest.saturating_sub(suffix.len() + 1)).unwrap_or(self.name());
        format!("{}-{suffix}", stem.trim_end_matches('.'))
    }

    /// What its children have in `ownerReferences`.
    pub(super) fn reference(&self) -> OwnerReference {
        (self.kind.reference)(self.entry)
    }

    /// A child as a template describes it. It has no name yet.
    pub(super) fn child_from<C: Resource>(&self, template: &Value) -> Child<C> {
        let Template { metadata, spec } = Template::deserialize(template).unwrap_or_default();
        let ObjectMeta { labels, annotations, finalizers, .. } = metadata;
        let (mut child, owner_references) = (Child::<C>::new(json!({"spec": spec})), vec![self.reference()]);
        *child.metadata_mut() = ObjectMeta { labels, annotations, finalizers, owner_references, ..Default::default() };
        child
    }

    pub(super) fn creation<C: Resource>(&self, child: &Child<C>) -> Write {
        Write::new(self.key_in(C::COLLECTION, &child.metadata().name), Action::Create(child.json()))
    }

    /// The hash that tells the template from the others that the workload has had, and the name of the child that
    /// holds it. If that name is taken, a collision is counted instead, which gives the next plan another hash.
    pub(super) fn hash_and_name(&self, collection: &str, collisions: &mut Option<i32>) -> Option<(String, String)> {
        let count = collisions.unwrap_or(0);
        let hash = encode_suffix(crc32fast::hash(format!("{}{count}", self.shared.template).as_bytes()), 7);
        let name = self.child_name(&hash, 253);
        if self.is_taken(collection, &name) {
            *collisions = Some(count.saturating_add(1));
            return None;
        }
        Some((hash, name))
    }
}

/// A number as a part of a name. There are no vowels, so that no word is spelt by chance.
pub(super) fn encode_suffix(number: u32, length: u32) -> String {
    const LETTERS: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    (0..length).map(|place| char::from(LETTERS[(number / 27_u32.pow(place) % 27) as usize])).collect()
}

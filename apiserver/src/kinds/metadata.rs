//! The rules of `metadata`, which every kind has.

use std::collections::HashSet;

use kicksled_model::names::{dns_label, qualified_name};

use super::{Strategy, labels};
use crate::cursor::{Cursor, Edit, Form};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// Controllers that add an owner without looking would otherwise list it again and again.
pub(super) fn prepare(mut metadata: Edit) {
    let mut seen = HashSet::new();
    metadata.retain("ownerReferences", |owner| seen.insert(owner.value().clone()));
}

pub(super) fn validate(metadata: Cursor, old: Option<Cursor>, strategy: &Strategy) {
    metadata.at("generateName").is(|prefix| name_prefix(prefix, strategy.name));
    if metadata.at("name").is(strategy.name).is_empty() {
        metadata.at("name").missing("name or generateName is required");
    }
    validate_all_but_name(metadata);
    if !strategy.bare_finalizers {
        metadata.at("finalizers").each_is(owned_finalizer);
    }
    if let Some(old) = old {
        update(metadata, old);
    }
}

pub(super) fn validate_all_but_name(metadata: Cursor) {
    metadata.at("namespace").is(dns_label);
    metadata.at("generation").at_least(0);
    metadata.at("labels").with(labels::validate);
    metadata.at("annotations").with(annotations);
    metadata.at("ownerReferences").with(owner_references);
    metadata.at("finalizers").with(finalizers);
}

fn update(metadata: Cursor, old: Cursor) {
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        metadata.at(field).immutable(old.at(field));
    }
    if old.at("deletionTimestamp").is_set() {
        let had: HashSet<_> = old.at("finalizers").strs().collect();
        let none_new = metadata.at("finalizers").strs().all(|finalizer| had.contains(finalizer));
        metadata.at("finalizers").only_if(none_new, "no new finalizers can be added if the object is being deleted");
    }
}

/// A prefix may end in a dash, since more will follow.
fn name_prefix(prefix: &str, form: Form) -> Result<(), &'static str> {
    match prefix.strip_suffix('-') {
        Some(stem) if !stem.is_empty() => form(&format!("{stem}a")),
        _ => form(prefix),
    }
}

pub(super) fn annotations(annotations: Cursor) {
    for (key, _) in annotations.entries() {
        annotations.part_is(key, |key| qualified_name(&key.to_ascii_lowercase()));
    }
    if annotations.entries().map(|(key, value)| key.len() + value.str().len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        annotations.too_long(MAX_ANNOTATION_BYTES);
    }
}

fn owner_references(owners: Cursor) {
    for owner in owners.items() {
        owner.at("apiVersion").is(api_version);
        for field in ["kind", "name", "uid"] {
            owner.at(field).expected();
        }
        let is_event = owner.at("apiVersion").str() == "v1" && owner.at("kind").str() == "Event";
        owners.must(!is_event, "an Event cannot be an owner");
    }
    let controllers = owners.items().filter(|owner| owner.at("controller").is_true()).count();
    owners.must(controllers <= 1, "Only one reference can have Controller set to true");
}

fn api_version(text: &str) -> Result<(), &'static str> {
    let version = text.split_once('/').map_or(text, |(_, version)| version);
    if version.is_empty() || version.contains('/') { Err("must be VERSION or GROUP/VERSION") } else { Ok(()) }
}

fn finalizers(finalizers: Cursor) {
    for finalizer in finalizers.strs() {
        finalizers.part_is(finalizer, qualified_name);
    }
    let has = |name| finalizers.strs().any(|finalizer| finalizer == name);
    finalizers.must(!(has("orphan") && has("foregroundDeletion")), "orphan and foregroundDeletion exclude each other");
}

/// A finalizer names who will remove it, unless that is Kubernetes itself.
pub(super) fn owned_finalizer(name: &str) -> Result<(), &'static str> {
    let is_owned = name.contains('/') || matches!(name, "kubernetes" | "orphan" | "foregroundDeletion");
    if is_owned { Ok(()) } else { Err("must begin with a domain, as example.com/cleanup does") }
}

/// Adds a random suffix, as `generateName` does.
pub(crate) fn generate_name(prefix: &str, random: &mut fastrand::Rng) -> String {
    // No vowels, so that no word is spelt by chance.
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix = (0..5).map(|_| char::from(LETTERS[random.usize(..LETTERS.len())]));
    prefix.chars().take(58).chain(suffix).collect()
}

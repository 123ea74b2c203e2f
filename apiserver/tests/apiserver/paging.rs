//! Pages join to one list whatever is written between them, and no continue token shows more than its selection.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::registry::{
    Action, DeleteOptions, Page, Paging, ReadAt, Registry, Request, Selection, Write, decode_stored,
};
use kicksled_apiserver::{ApiError, Kind};
use kicksled_model::Object;
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Key, Origin, Retention, Revision, Snapshot, Writer};
use serde_json::{Value, json};

/// Some are prefixes of others, and `-` sorts before the `/` of a key.
const NAMES: [&str; 4] = ["a", "a-b", "ab", "b"];

/// A namespace, a label selector, a field selector, and the same said of a key. `app` is a name's first letter.
type Question = (&'static str, &'static str, &'static str, fn(&Key) -> bool);

const QUESTIONS: [Question; 7] = [
    ("", "", "", |_| true),
    ("a", "", "", |key| key.scope() == "a"),
    ("", "app=a", "", |key| key.name() != "b"),
    ("ab", "app=a", "", |key| key.scope() == "ab" && key.name() != "b"),
    ("", "app!=b", "metadata.namespace!=a", |key| key.scope() != "a" && key.name() != "b"),
    ("", "", "metadata.name=ab", |key| key.name() == "ab"),
    ("b", "", "metadata.name=a", |key| key.scope() == "b" && key.name() == "a"),
];

struct Cluster {
    registry: Registry,
    snapshot: Snapshot<Object>,
    random: Rng,
}

impl Cluster {
    fn with_some_config_maps(seed: u64) -> Self {
        let writer =
            Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default()).unwrap();
        let registry = Registry::new("10.96.0.0/16".parse().unwrap());
        let mut cluster = Self { registry, snapshot: writer.snapshot().clone(), random: Rng::with_seed(seed) };
        for name in NAMES {
            cluster.toggle(Key::new("namespaces", "", name));
        }
        for _ in 0..30 {
            cluster.change_something();
        }
        cluster
    }

    fn kind(&self, collection: &str) -> Arc<Kind> {
        self.registry.catalog().by_collection(collection).unwrap().clone()
    }

    fn change_something(&mut self) {
        let mut name = || self.random.choice(NAMES).unwrap();
        let key = Key::new("configmaps", name(), name());
        self.toggle(key);
    }

    /// Creates the object, or deletes it if it exists.
    fn toggle(&mut self, key: Key) {
        let action = match self.snapshot.get(&key) {
            Some(_) => Action::Delete(DeleteOptions::default()),
            None => Action::Create(json!({"metadata": {"name": key.name(), "labels": {"app": key.name()[..1]}}})),
        };
        let request = Request::new(self.kind(key.collection()), Write::new(key, action), Origin::new("test"));
        let prepared = self.registry.prepare(&self.snapshot, &request, Timestamp::UNIX_EPOCH, &mut self.random);
        self.snapshot.rehearse(prepared.unwrap().transaction.unwrap()).unwrap();
    }

    fn page(&self, question: Question, limit: Option<usize>, resume: Option<String>) -> Result<Page, ApiError> {
        let (namespace, labels, fields, _) = question;
        let selection = Selection::new(self.kind("configmaps"), namespace, labels, fields).unwrap();
        selection.page(&self.snapshot, ReadAt::AtLeast(Revision(0)), &Paging { limit, resume })
    }

    fn expected(&self, (.., selects): Question, revision: Revision) -> Vec<Key> {
        let then = self.snapshot.at(revision).unwrap();
        then.under(&self.kind("configmaps").prefix("")).map(|entry| entry.key.clone()).filter(selects).collect()
    }
}

fn keys(page: &Page) -> Vec<Key> {
    page.items.iter().map(|entry| entry.key.clone()).collect()
}

#[test]
fn pages_of_any_size_join_to_the_list_as_it_was_at_the_first() {
    let mut cluster = Cluster::with_some_config_maps(1);
    for (limit, question) in (1..=17).flat_map(|limit| QUESTIONS.map(|question| (limit, question))) {
        let revision = cluster.snapshot.revision();
        let whole = cluster.expected(question, revision);
        let (mut joined, mut resume) = (Vec::new(), None);
        for _ in 0..whole.len().div_ceil(limit).max(1) {
            let page = cluster.page(question, Some(limit), resume).unwrap();
            joined.extend(keys(&page));
            let is_counted = matches!(question, (_, "", "", _)) && page.resume.is_some();
            assert_eq!((page.revision, page.remaining), (revision, is_counted.then(|| whole.len() - joined.len())));
            resume = page.resume;
            cluster.change_something();
        }
        assert_eq!((joined, resume), (whole, None), "{question:?} in pages of {limit}");
    }
}

#[test]
fn a_changed_token_is_refused_or_shows_the_end_of_the_selection() {
    let cluster = Cluster::with_some_config_maps(2);
    let token = cluster.page(QUESTIONS[0], Some(2), None).unwrap().resume.unwrap();
    let mut random = Rng::with_seed(3);
    let mut codes = std::collections::BTreeSet::new();
    for _ in 0..2000 {
        let (question, token) = (random.choice(QUESTIONS).unwrap(), changed(&token, &mut random));
        match cluster.page(question, None, Some(token.clone())) {
            Ok(page) => assert!(cluster.expected(question, page.revision).ends_with(&keys(&page)), "{token}"),
            Err(error) => drop(codes.insert(error.code())),
        }
    }
    // Not a token, and a token from the future.
    assert_eq!(Vec::from_iter(codes), [400, 504]);
}

/// The token cut short, with another letter, or with another value in one of its fields.
fn changed(token: &str, random: &mut Rng) -> String {
    let (before, after) = token.split_at(random.usize(..token.len()));
    match random.u8(..4) {
        0 => before.into(),
        1 => format!("{before}{}{}", random.alphanumeric(), &after[1..]),
        _ => {
            let mut inside: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
            let values = json!([0, 20, u64::MAX, -1, null, "", "/", "a/b", "../secrets", "ab", "\u{10ffff}"]);
            let field = random.choice(inside.as_object_mut().unwrap().values_mut()).unwrap();
            *field = random.choice(values.as_array().unwrap()).unwrap().clone();
            URL_SAFE_NO_PAD.encode(inside.to_string())
        }
    }
}

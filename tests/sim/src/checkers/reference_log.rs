//! Every change that was ever sent to the disk, and the whole state after each. Nothing is compacted, shared or
//! indexed, so it is plainly right, and what the real store shows can be compared with it.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use kicksled_store::disk::Record;
use kicksled_store::{Key, Revision};
use serde_json::Value;

/// Which revision wrote each key that exists.
pub(crate) type State = BTreeMap<Key, Revision>;

pub(crate) struct Line {
    pub record: Record,
    /// The state after it.
    state: State,
    tree: OnceCell<Value>,
}

#[derive(Default)]
pub(crate) struct ReferenceLog {
    lines: Vec<Line>,
    nothing: State,
}

impl ReferenceLog {
    pub(crate) fn push(&mut self, record: Record) {
        let mut state = self.current().clone();
        match record.value {
            Some(_) => state.insert(record.key.clone(), record.revision),
            None => state.remove(&record.key),
        };
        self.lines.push(Line { record, state, tree: OnceCell::new() });
    }

    pub(crate) fn head(&self) -> Revision {
        Revision(self.lines.len() as u64)
    }

    pub(crate) fn line(&self, revision: Revision) -> Option<&Line> {
        self.lines.get(usize::try_from(revision.0).ok()?.checked_sub(1)?)
    }

    pub(crate) fn state(&self, revision: Revision) -> &State {
        self.line(revision).map_or(&self.nothing, |line| &line.state)
    }

    pub(crate) fn current(&self) -> &State {
        self.state(self.head())
    }

    /// The object that a revision wrote; null for a deletion.
    pub(crate) fn tree(&self, revision: Revision) -> &Value {
        self.line(revision).map_or(&Value::Null, |line| {
            let parse = || serde_json::from_slice(line.record.value.as_ref()?).ok();
            line.tree.get_or_init(|| parse().unwrap_or_default())
        })
    }

    /// The objects of a collection as they are now.
    pub(crate) fn all<'a>(&'a self, collection: &'a str) -> impl Iterator<Item = (&'a Key, &'a Value)> {
        let found = self.current().iter().filter(move |(key, _)| key.collection() == collection);
        found.map(|(key, revision)| (key, self.tree(*revision)))
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&Value> {
        self.current().get(key).map(|revision| self.tree(*revision))
    }

    /// Every change, a line each.
    pub(crate) fn text(&self) -> String {
        let describe = |Line { record: Record { revision, key, origin, time, value }, .. }: &Line| {
            let value = value.as_deref().map_or("deleted".into(), String::from_utf8_lossy);
            format!("{revision} {time:?} {} {:?} {key} {value}\n", origin.writer, origin.causes)
        };
        self.lines.iter().map(describe).collect()
    }
}

//! A store of plain texts. A word that starts with `#` is an index term, one that starts with `!` is a unique key,
//! and one such as `cpu=2` adds to a sum.

use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;
use kicksled_store::disk::{self, Contents, NullDisk, OpenError};
use kicksled_store::{Commit, Guard, Indexed, Key, Origin, Outcome, Prefix, Retention, Snapshot, Transaction, Writer};

/// From `collection/scope/name`, or `collection/name`.
pub(crate) fn key(text: &str) -> Key {
    match text.split('/').collect::<Vec<_>>()[..] {
        [collection, name] => Key::new(collection, "", name),
        [collection, scope, name] => Key::new(collection, scope, name),
        _ => panic!("{text} is no key"),
    }
}

pub(crate) fn decode(_: &Key, bytes: Bytes) -> Result<Indexed<String>, String> {
    let value = String::from_utf8(bytes.into()).map_err(|error| error.to_string())?;
    let words = |mark| value.split(' ').filter(|word| word.starts_with(mark)).map(Into::into).collect();
    let amounts = value.split(' ').filter_map(|word| word.split_once('='));
    let amounts = amounts.filter_map(|(sum, amount)| Some((sum.into(), amount.parse().ok()?))).collect();
    Ok(Indexed { terms: words('#'), unique_keys: words('!'), amounts, value })
}

pub(crate) fn put(at: &str, text: &str) -> Commit<String> {
    Commit { value: Some(decode(&key(at), text.to_owned().into()).unwrap()), ..delete(at) }
}

pub(crate) fn delete(at: &str) -> Commit<String> {
    Commit { key: key(at), value: None, guards: Vec::new(), origin: Origin::new("test"), rebase: None }
}

pub(crate) fn guarded(commit: Commit<String>, guard: Guard) -> Commit<String> {
    Commit { guards: vec![guard], ..commit }
}

pub(crate) fn keeping(changes: u64) -> Retention {
    Retention { changes, ..Retention::default() }
}

pub(crate) fn in_memory(retention: Retention) -> Writer<String> {
    Writer::load(Box::new(NullDisk), Contents::default(), decode, retention).unwrap()
}

pub(crate) fn open(path: &Path, retention: Retention) -> Result<Writer<String>, OpenError> {
    let (disk, contents) = disk::open(path)?;
    Writer::load(disk, contents, decode, retention)
}

/// One batch, all of which must land.
pub(crate) fn write(writer: &mut Writer<String>, commits: impl IntoIterator<Item = Commit<String>>) {
    for outcome in attempt(writer, commits) {
        outcome.unwrap();
    }
}

pub(crate) fn attempt(
    writer: &mut Writer<String>,
    commits: impl IntoIterator<Item = impl Into<Transaction<String>>>,
) -> Vec<Outcome<String>> {
    writer.commit(commits.into_iter().collect(), SystemTime::now())
}

/// A line for each entry, such as `pods/a=text@3`.
pub(crate) fn contents(snapshot: &Snapshot<String>) -> Vec<String> {
    snapshot
        .under(&Prefix::everything())
        .map(|entry| format!("{}={}@{}", entry.key, entry.value, entry.revision))
        .collect()
}

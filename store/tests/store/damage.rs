//! Particular accidents. `tests/cli` has the random ones, and the real kills.

use std::fs;
use std::path::Path;

use kicksled_store::disk::OpenError;
use kicksled_store::{Retention, Revision};
use tempfile::TempDir;

use crate::text::*;

/// Three revisions, each in a batch of its own.
fn three_pods() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = open(folder.path(), Retention::default()).unwrap();
    for name in ["first", "second", "third"] {
        write(&mut writer, [put(&format!("pods/{name}"), "")]);
    }
    folder
}

fn revision(path: &Path) -> Result<Revision, OpenError> {
    open(path, Retention::default()).map(|writer| writer.snapshot().revision())
}

#[test]
fn a_refused_log_is_left_as_it_was_so_that_repairing_the_damage_brings_everything_back() {
    let folder = three_pods();
    let db = folder.path().join("sled/db");
    let flip = |at: usize| {
        let mut bytes = fs::read(&db).unwrap();
        bytes[at] ^= 1;
        fs::write(&db, bytes).unwrap();
    };
    let at = fs::read(&db).unwrap().windows(6).position(|bytes| bytes == b"second").unwrap();

    flip(at);
    let error = revision(folder.path()).unwrap_err().to_string();
    assert!(error.starts_with("is damaged (its log ends at revision 1, but 3 was written); restore it"), "{error}");

    flip(at);
    assert_eq!(revision(folder.path()).unwrap(), Revision(3));
}

#[test]
fn what_an_interrupted_opening_leaves_behind_is_not_taken_for_damage() {
    let folder = three_pods();
    fs::write(folder.path().join("sled/snap.7FFFFFFFFFFFFFFF.generating"), "").unwrap();
    fs::write(folder.path().join("sled/conf"), "segment_size: 52").unwrap();
    fs::create_dir(folder.path().join("sled.spare")).unwrap();
    fs::write(folder.path().join("sled.spare/db"), "half a copy").unwrap();

    assert_eq!(revision(folder.path()).unwrap(), Revision(3));
    assert!(!folder.path().join("sled.spare").exists());
}

/// With no history kept, the batch that deletes the last key also removes every record.
#[test]
fn a_crash_anywhere_in_a_compaction_whose_newest_change_is_a_delete_does_not_lower_the_revision() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    let mut writer = open(folder.path(), keeping(0)).unwrap();
    write(&mut writer, [put("pods/a", "1"), put("pods/a", "2")]);
    let (before, mark) = (read("sled/db").len(), read("mark"));
    write(&mut writer, [delete("pods/a")]);
    let after = read("sled/db");

    for written in (before..after.len()).step_by(7).chain([after.len()]) {
        let crashed = tempfile::tempdir().unwrap();
        fs::create_dir(crashed.path().join("sled")).unwrap();
        for (name, bytes) in [("sled/db", &after[..written]), ("mark", &mark), ("format", &read("format"))] {
            fs::write(crashed.path().join(name), bytes).unwrap();
        }

        let writer = open(crashed.path(), keeping(0)).unwrap();

        let expected = if written < after.len() { (2, vec!["pods/a=2@2".to_owned()]) } else { (3, Vec::new()) };
        assert_eq!((writer.snapshot().revision().0, contents(writer.snapshot())), expected, "cut at {written}");
    }
}

//! The space of deleted values goes back to the disk.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use kicksled_store::{Store, Writer};

use crate::text::*;

fn size(folder: &Path) -> u64 {
    fs::metadata(folder.join("sled/db")).map_or(u64::MAX, |file| file.len())
}

/// Has had 20 MB, and keeps two values and three changes.
fn mostly_deleted(folder: &Path) -> Writer<String> {
    let mut writer = open(folder, keeping(3)).unwrap();
    write(&mut writer, (0..200).map(|number| put(&format!("secrets/{number}"), &"x".repeat(100_000))));
    write(&mut writer, [put("pods/a", "1")]);
    write(&mut writer, (1..200).map(|number| delete(&format!("secrets/{number}"))));
    assert!(size(folder) > 20_000_000);
    writer
}

#[tokio::test]
async fn a_running_store_shrinks_and_its_later_writes_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let writer = mostly_deleted(folder.path());
    fs::write(folder.path().join("sled/notes"), "the user's").unwrap();
    let store = Store::start(writer).unwrap();

    // Nothing announces it.
    let began = Instant::now();
    while size(folder.path()) > 3 << 20 {
        assert!(began.elapsed() < Duration::from_secs(120), "{} bytes", size(folder.path()));
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    store.commit(put("pods/b", "2")).await.unwrap();
    store.close();

    let reopened = open(folder.path(), keeping(3)).unwrap();
    assert!(contents(reopened.snapshot()) == contents(&store.snapshot()));
    assert_eq!(reopened.snapshot().history().count(), 3);
    assert_eq!(fs::read_to_string(folder.path().join("sled/notes")).unwrap(), "the user's");
}

#[test]
fn a_start_shrinks_what_the_last_run_had_no_time_for() {
    let folder = tempfile::tempdir().unwrap();
    let before = contents(mostly_deleted(folder.path()).snapshot());

    for _ in 0..2 {
        assert!(contents(open(folder.path(), keeping(3)).unwrap().snapshot()) == before);
        assert!(size(folder.path()) < 3 << 20, "{} bytes", size(folder.path()));
    }
}

#[test]
fn a_crash_at_any_step_of_a_rewrite_loses_nothing_and_leaves_nothing() {
    // Where the whole log is, and where a part of one.
    for (whole, partial) in [("sled", "sled.rewriting"), ("sled.replaced", "sled.rewriting"), ("sled", "sled.replaced")]
    {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        write(&mut open(folder.path(), keeping(3)).unwrap(), [put("pods/a", "1")]);
        fs::rename(path("sled"), path(whole)).unwrap();
        fs::create_dir(path(partial)).unwrap();
        fs::write(path(partial).join("db"), "half of it").unwrap();

        assert_eq!(contents(open(folder.path(), keeping(3)).unwrap().snapshot()), ["pods/a=1@1"]);
        assert!(!path("sled.rewriting").exists() && !path("sled.replaced").exists());
    }
}

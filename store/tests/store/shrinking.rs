//! The space of deleted values goes back to the disk.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, io};

use kicksled_store::disk::{self, Batch, Disk};
use kicksled_store::{Store, Writer};

use crate::text::*;

fn size(folder: &Path) -> u64 {
    fs::metadata(folder.join("sled/db")).map_or(u64::MAX, |file| file.len())
}

/// A real disk that says when it has shrunk.
struct Announcing(Box<dyn Disk>, mpsc::Sender<()>);

impl Disk for Announcing {
    fn write(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        self.0.write(batch)
    }

    fn can_shrink(&self) -> bool {
        self.0.can_shrink()
    }

    fn shrink(&mut self) -> io::Result<()> {
        self.0.shrink().inspect(|()| self.1.send(()).unwrap())
    }
}

/// Has had 20 MB, and keeps two values and three changes. The receiver hears when its disk has shrunk.
fn mostly_deleted(folder: &Path) -> (Writer<String>, mpsc::Receiver<()>) {
    let ((disk, contents), (sender, shrunk)) = (disk::open(folder).unwrap(), mpsc::channel());
    let mut writer = Writer::load(Box::new(Announcing(disk, sender)), contents, decode, keeping(3)).unwrap();
    write(&mut writer, (0..200).map(|number| put(&format!("secrets/{number}"), &"x".repeat(100_000))));
    write(&mut writer, [put("pods/a", "1")]);
    write(&mut writer, (1..200).map(|number| delete(&format!("secrets/{number}"))));
    assert!(size(folder) > 20_000_000);
    (writer, shrunk)
}

#[tokio::test]
async fn a_running_store_shrinks_and_its_later_writes_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (writer, shrunk) = mostly_deleted(folder.path());
    fs::write(folder.path().join("sled/notes"), "the user's").unwrap();
    let store = Store::start(writer).unwrap();

    shrunk.recv_timeout(Duration::from_secs(120)).unwrap();
    assert!(size(folder.path()) <= 3 << 20, "{} bytes", size(folder.path()));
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
    let before = contents(mostly_deleted(folder.path()).0.snapshot());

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

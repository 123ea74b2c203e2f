use std::fs;

use kicksled_store::disk::{self, OpenError};
use kicksled_store::{Commit, Origin, Prefix, Retention, Revision};

use crate::text::*;

#[test]
fn a_restart_keeps_who_wrote_what_and_rebuilds_the_index_and_the_unique_keys() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = open(folder.path(), Retention::default()).unwrap();
    let origin = Origin { writer: "endpoints".into(), causes: vec![Revision(1)] };
    write(&mut writer, [put("services/a", "#web !ip"), Commit { origin: origin.clone(), ..put("endpoints/a", "") }]);
    let time = writer.snapshot().changes_after(Revision(1)).unwrap().next().unwrap().time;
    drop(writer);

    let writer = open(folder.path(), Retention::default()).unwrap();

    let change = writer.snapshot().changes_after(Revision(1)).unwrap().next().unwrap();
    assert_eq!(change.origin, origin);
    assert_eq!(time.duration_since(change.time).unwrap().as_micros(), 0);
    assert_eq!(writer.snapshot().holder("!ip"), Some(&key("services/a")));
    assert_eq!(writer.snapshot().with(&Prefix::everything(), "#web").count(), 1);
}

#[test]
fn the_revision_survives_the_compaction_of_every_record() {
    let folder = tempfile::tempdir().unwrap();
    write(&mut open(folder.path(), keeping(0)).unwrap(), [put("pods/a", ""), delete("pods/a")]);

    let (_, contents) = disk::open(folder.path()).unwrap();

    assert_eq!((contents.records.len(), contents.head), (0, Revision(2)));
}

#[test]
fn only_the_history_and_what_it_replaced_stay_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = open(folder.path(), keeping(5)).unwrap();
    write(&mut writer, [put("pods/old", "")]);
    (0..20).for_each(|_| write(&mut writer, [put("pods/a", &"x".repeat(10_000))]));
    drop(writer);

    let (_, contents) = disk::open(folder.path()).unwrap();

    assert_eq!(
        contents.records.iter().map(|record| record.revision.0).collect::<Vec<_>>(),
        [1, 16, 17, 18, 19, 20, 21]
    );
}

#[test]
fn large_values_stay_out_of_the_files_that_sled_never_syncs() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = open(folder.path(), Retention::default()).unwrap();
    let large: String = (0..300_000).map(|number| format!("{number},")).collect();
    write(&mut writer, [put("secrets/a", &large), put("secrets/b", &large[..16 << 10])]);
    write(&mut writer, (0..200).map(|number| put(&format!("pods/{number}"), &large[..4000])));
    drop(writer);

    assert_eq!(fs::read_dir(folder.path().join("sled/blobs")).unwrap().count(), 0);
    let writer = open(folder.path(), Retention::default()).unwrap();
    assert!(writer.snapshot().get(&key("secrets/a")).unwrap().value == large);
}

#[test]
fn a_folder_has_one_user_at_a_time_and_is_free_as_soon_as_that_one_has_gone() {
    let folder = tempfile::tempdir().unwrap();
    for round in 0..20 {
        let mut writer = open(folder.path(), Retention::default()).unwrap();
        assert!(matches!(disk::open(folder.path()), Err(OpenError::InUse)));
        assert_eq!(writer.snapshot().revision(), Revision(round));
        write(&mut writer, [put("pods/a", "")]);
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("format"), "2\n").unwrap();

    let error = disk::open(folder.path()).err().unwrap();

    assert_eq!(error.to_string(), "has format 2, and this program reads only up to format 1; use a newer release");
    assert!(!folder.path().join("sled").exists());
}

#[test]
fn endless_updates_to_a_few_keys_do_not_fill_the_disk() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = open(folder.path(), keeping(100)).unwrap();

    // 40 MB in all, of which 0.4 MB matter at any time.
    for _ in 0..1000 {
        write(&mut writer, (0..10).map(|number| put(&format!("leases/{number}"), &"x".repeat(4000))));
    }

    let size = fs::metadata(folder.path().join("sled/db")).unwrap().len();
    assert!(size < 16 << 20, "{size}");
}

#[test]
fn without_its_mark_a_log_is_refused_until_the_user_accepts_it() {
    for lose in [fs::remove_file, |mark| fs::write(mark, "")] {
        let folder = tempfile::tempdir().unwrap();
        write(&mut open(folder.path(), Retention::default()).unwrap(), [put("pods/a", "1")]);
        lose(folder.path().join("mark")).unwrap();

        let error = disk::open(folder.path()).err().unwrap().to_string();
        assert!(error.contains("`mark` is lost") && error.contains("deleting `store/format`"), "{error}");

        fs::remove_file(folder.path().join("format")).unwrap();
        assert_eq!(contents(open(folder.path(), Retention::default()).unwrap().snapshot()), ["pods/a=1@1"]);
    }
}

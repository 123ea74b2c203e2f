use kicksled_store::{Cursor, OutOfRange, Retention, Revision, Snapshot};

use crate::text::*;

/// A line for each change that the cursor has yet to see, such as `3: a->b`.
fn drain(cursor: &mut Cursor, snapshot: &Snapshot<String>) -> Result<Vec<String>, OutOfRange> {
    let mut seen = Vec::new();
    while let Some(change) = cursor.next(snapshot)? {
        let [before, after] =
            [&change.before, &change.after].map(|entry| entry.as_ref().map_or("", |entry| &entry.value));
        seen.push(format!("{}: {before}->{after}", change.revision));
    }
    Ok(seen)
}

#[test]
fn every_revision_in_the_history_reads_as_it_was_through_compaction_and_restarts() {
    for seed in 0..6 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let mut writer = open(folder.path(), keeping(12)).unwrap();
        let mut states = vec![Vec::new()];
        for round in 0..60 {
            let batch: Vec<_> = (0..random.usize(1..20))
                .map(|_| match format!("pods/{}", random.u8(..6)) {
                    at if random.u8(..3) == 0 => delete(&at),
                    at => put(&at, &format!("!{} {}", random.u8(..9), "x".repeat([0, 9000][random.usize(..2)]))),
                })
                .collect();
            let mut model = writer.snapshot().clone();
            for commit in batch.clone() {
                if model.rehearse(commit).is_ok() {
                    states.push(contents(&model));
                }
            }
            attempt(&mut writer, batch);
            if round % 10 == 9 {
                drop(writer);
                writer = open(folder.path(), keeping(12)).unwrap();
            }

            let (snapshot, head) = (writer.snapshot(), states.len() as u64 - 1);
            assert_eq!((snapshot.revision().0, snapshot.compacted().0), (head, head.saturating_sub(12)), "seed {seed}");
            for revision in snapshot.compacted().0..=head {
                assert!(
                    contents(&snapshot.at(Revision(revision)).unwrap()) == states[revision as usize],
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn a_read_outside_the_history_says_which_side() {
    let mut writer = in_memory(keeping(2));
    write(&mut writer, ["1", "2", "3", "4"].map(|text| put("pods/a", text)));
    let at = |revision| writer.snapshot().at(Revision(revision)).map(|snapshot| contents(&snapshot));

    assert_eq!(at(1), Err(OutOfRange::Compacted { asked: Revision(1), oldest: Revision(2) }));
    assert_eq!(at(2), Ok(vec!["pods/a=2@2".to_owned()]));
    assert_eq!(at(5), Err(OutOfRange::Future { asked: Revision(5), newest: Revision(4) }));
}

#[test]
fn the_history_is_bounded_in_bytes_too() {
    let mut writer = in_memory(Retention { changes: 1000, bytes: 25 });
    write(&mut writer, (0..10).map(|_| put("pods/a", "ten bytes.")));

    assert_eq!(writer.snapshot().compacted(), Revision(8));
}

#[test]
fn a_cursor_sees_its_own_collection_with_each_value_before_and_after() {
    let mut writer = in_memory(Retention::default());
    write(&mut writer, [put("pods/a", "x"), put("podtemplates/a", "y"), put("pods/a", "z"), delete("pods/a")]);
    let mut cursor = Cursor::new(writer.snapshot(), "pods", Revision(0)).unwrap();

    assert_eq!(drain(&mut cursor, writer.snapshot()).unwrap(), ["1: ->x", "3: x->z", "4: z->"]);
    assert_eq!(drain(&mut cursor, writer.snapshot()).unwrap(), [""; 0]);
}

#[test]
fn compaction_fails_only_a_cursor_that_has_missed_something() {
    let mut writer = in_memory(keeping(3));
    write(&mut writer, [put("services/a", "1")]);
    let [mut quiet, mut passed] =
        ["services", "pods"].map(|name| Cursor::new(writer.snapshot(), name, Revision(1)).unwrap());

    write(&mut writer, (0..10).map(|_| put("pods/a", "churn")));
    write(&mut writer, [put("services/a", "2"), put("pods/a", "churn")]);

    assert_eq!(drain(&mut quiet, writer.snapshot()).unwrap(), ["12: 1->2"]);
    assert_eq!(quiet.position(), Revision(13));
    assert!(matches!(drain(&mut passed, writer.snapshot()), Err(OutOfRange::Compacted { .. })));
}

#[test]
fn a_delete_at_the_compaction_point_is_either_behind_a_cursor_or_fails_it() {
    let mut writer = in_memory(keeping(1));
    write(&mut writer, [put("pods/a", "x"), delete("pods/a"), put("pods/b", "y")]);
    let snapshot = writer.snapshot();
    let resume = |after| drain(&mut Cursor::new(snapshot, "pods", Revision(after))?, snapshot);

    assert_eq!(snapshot.compacted(), Revision(2));
    assert_eq!(resume(1), Err(OutOfRange::Compacted { asked: Revision(1), oldest: Revision(2) }));
    assert_eq!(resume(2).unwrap(), ["3: ->y"]);
    assert_eq!(contents(&snapshot.at(Revision(2)).unwrap()), [""; 0]);
}

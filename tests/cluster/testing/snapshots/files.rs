//! The files of volumes, in a snapshot.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{CWD, Mode, mkfifoat};
use tar::{EntryType, Header};

use super::{from, refusal, save};
use crate::harness::TestCluster;

/// All that a snapshot must keep of each file but the sockets.
fn describe(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let it = fs::symlink_metadata(&path).unwrap();
        if it.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        }
        let sum = it.is_file().then(|| crc32fast::hash(&fs::read(&path).unwrap()));
        let facts = (it.mode(), it.uid(), it.gid(), it.nlink(), it.modified().unwrap(), sum, fs::read_link(&path).ok());
        if !it.file_type().is_socket() {
            found.insert(path.strip_prefix(root).unwrap().to_owned(), format!("{facts:?}"));
        }
    }
    found
}

#[tokio::test]
async fn a_restored_volume_has_the_same_files_modes_links_owners_and_times() {
    let first = TestCluster::start().await;
    let volume = first.claim_a_folder("data").await;
    let (path, long) = (|name: &str| volume.join(name), "ü\n".repeat(60));
    for folder in ["empty", "read-only", "a", &long] {
        fs::create_dir(path(folder)).unwrap();
    }
    fs::write(path("read-only/rows"), "42".repeat(100_000)).unwrap();
    for name in ["a/b", "a.b", "a-b"] {
        fs::write(path(name), "").unwrap();
    }
    fs::hard_link(path("read-only/rows"), path(&long).join("same")).unwrap();
    for (name, target) in [("out", "/etc"), ("untidy", ".//a/../nothing/"), ("far", &long)] {
        symlink(target, path(name)).unwrap();
    }
    mkfifoat(CWD, path("fifo"), Mode::RWXU).unwrap();
    // A socket's own path must be short.
    let sockets = tempfile::tempdir().unwrap();
    drop(UnixListener::bind(sockets.path().join("s")).unwrap());
    fs::rename(sockets.path().join("s"), path("socket")).unwrap();
    // Anybody else can keep only their own.
    if rustix::process::geteuid().is_root() {
        ["a/b", "out", "empty"].into_iter().for_each(|name| lchown(path(name), Some(999), Some(70)).unwrap());
    }
    for (name, mode) in [("a/b", 0o4750), ("read-only", 0o555), ("empty", 0o1777), ("", 0o750)] {
        fs::set_permissions(path(name), PermissionsExt::from_mode(mode)).unwrap();
    }

    let (folder, file) = save(&first);
    assert!(first.call("GET", "/kicksled/v1/snapshot").await.bytes == fs::read(&file).unwrap());

    for builder in [from(&file), from(&file).data_dir(folder.path().join("restored")).port(0)] {
        let copy = TestCluster::of(builder).await;
        let restored = copy.folder_of("data").await;
        assert_eq!(describe(&restored), describe(&volume));

        copy.objects("PersistentVolumeClaim").delete("data").await;
        copy.settled().await;
        assert!(!restored.exists() && volume.exists());
    }
}

#[tokio::test]
async fn the_holes_in_a_file_take_no_space_in_the_snapshot_or_the_copy() {
    const MIB: u64 = 1 << 20;
    let first = TestCluster::start().await;
    let volume = first.claim_a_folder("data").await;
    let long = "n".repeat(200);
    let files = [("hollow", &[][..]), ("ends", &[0, 16 * MIB - 4]), (&long, &[MIB + 1, 9 * MIB])];
    for (name, offsets) in files {
        let file = File::create(volume.join(name)).unwrap();
        file.set_len(16 * MIB).unwrap();
        offsets.iter().for_each(|offset| file.write_all_at(b"rows", *offset).unwrap());
    }

    let (_folder, file) = save(&first);
    let copy = TestCluster::of(from(&file)).await;

    let restored = copy.folder_of("data").await;
    assert_eq!(describe(&restored), describe(&volume));
    let used = |root: &Path| files.iter().map(|(name, _)| fs::metadata(root.join(name)).unwrap().blocks() * 512).sum();
    let (before, after): (u64, u64) = (used(&volume), used(&restored));
    assert!(fs::metadata(&file).unwrap().len().max(after) < before + MIB);
}

#[tokio::test]
async fn a_file_that_shrinks_while_it_is_saved_is_not_filled_up() {
    let first = TestCluster::start().await;
    let (rows, is_done) = (first.claim_a_folder("data").await.join("rows"), AtomicBool::new(false));
    fs::write(&rows, "").unwrap();

    let saved = std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..1000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                io::copy(&mut io::repeat(b'x').take(4 << 20), &mut File::create(&rows).unwrap()).unwrap();
            }
        });
        let saved = [(); 8].map(|()| save(&first));
        is_done.store(true, Ordering::Relaxed);
        saved
    });

    for (_folder, file) in saved {
        let copy = TestCluster::of(from(&file).controllers("none")).await;
        assert!(!fs::read(copy.folder_of("data").await.join("rows")).unwrap().contains(&0));
    }
}

#[tokio::test]
async fn an_archive_that_leads_outside_is_refused_before_anything_is_written() {
    use EntryType::{Block, Directory, Link, Regular, Symlink};
    let (folder, file) = save(&TestCluster::bare().await);
    let whole = fs::read(&file).unwrap();
    // It ends with an empty archive, and the checksum.
    let objects = &whole[..whole.len() - 1024 - 4];
    let outside = folder.path().to_str().unwrap();
    let absolute = format!("{outside}/planted");
    let volume = (Directory, "v", "");
    let cases: [&[(EntryType, &str, &str)]; 9] = [
        &[(Regular, "../../planted", "")],
        &[(Regular, &absolute, "")],
        &[(Directory, "..", "")],
        &[(Symlink, "v", outside), (Regular, "v/planted", "")],
        &[volume, (Symlink, "v/a", outside), (Regular, "v/a/planted", "")],
        &[volume, (Symlink, "v/a", outside), (Directory, "v/a/", "")],
        &[volume, (Link, "v/a", "../../saved")],
        &[volume, (Symlink, "v/a", outside), (Link, "v/b", "v/a/saved")],
        &[volume, (Block, "v/disk", "")],
    ];
    for entries in cases {
        let mut archive = tar::Builder::new(objects.to_vec());
        for (kind, path, link) in entries {
            let mut header = Header::new_gnu();
            header.set_metadata(&fs::metadata(outside).unwrap());
            header.set_entry_type(*kind);
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_link_name_literal(link).unwrap();
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
        }
        let bytes = archive.into_inner().unwrap();
        fs::write(&file, [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat()).unwrap();

        let refusal = refusal(from(&file).data_dir(folder.path().join("restored")).port(0)).await;

        assert!(
            refusal.contains("out of place") || refusal.contains("its type is not valid"),
            "{entries:?}: {refusal}"
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "{entries:?}");
    }
}

/// A volume is marked for containers before it is known whether they can run.
#[tokio::test]
async fn without_containers_a_volume_that_was_made_ready_for_them_is_saved() {
    let first = TestCluster::start().await;
    let volume = first.claim_a_folder("data").await;
    fs::write(volume.join("rows"), "42").unwrap();
    let markers = volume.join("../../store/folders/mounted");
    fs::create_dir(&markers).unwrap();
    fs::write(markers.join(volume.file_name().unwrap()), "").unwrap();

    let (_folder, file) = save(&first);

    let copy = TestCluster::of(from(&file)).await;
    assert_eq!(describe(&copy.folder_of("data").await), describe(&volume));
}

/// Outside a user namespace, a container's root would be the host's.
#[tokio::test]
async fn without_containers_their_files_are_restored_as_the_users_and_lend_no_rights() {
    let (folder, file) = save(&TestCluster::bare().await);
    let whole = fs::read(&file).unwrap();
    let mut archive = tar::Builder::new(whole[..whole.len() - 1024 - 4].to_vec());
    archive.append_pax_extensions([("KICKSLED.container-ids", &b"1"[..])]).unwrap();
    let entries =
        [(EntryType::Directory, "v", 999), (EntryType::Regular, "v/rows", 999), (EntryType::Regular, "v/su", 0)];
    for (kind, path, owner) in entries {
        let mut header = Header::new_gnu();
        header.set_metadata(&fs::metadata(folder.path()).unwrap());
        header.set_entry_type(kind);
        header.set_mode(if kind.is_dir() { 0o700 } else { 0o6750 });
        header.set_uid(owner);
        header.set_gid(owner);
        archive.append_data(&mut header, path, io::empty()).unwrap();
    }
    let bytes = archive.into_inner().unwrap();
    fs::write(&file, [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat()).unwrap();

    let _copy = TestCluster::of(from(&file).data_dir(folder.path().join("restored")).port(0)).await;

    for name in ["rows", "su"] {
        let found = fs::metadata(folder.path().join("restored/volumes/v").join(name)).unwrap();
        assert_eq!((found.uid(), found.mode() & 0o7777), (rustix::process::geteuid().as_raw(), 0o750), "{name}");
    }
}

/// `tests/data/README.md` says what is in it.
#[tokio::test]
async fn a_snapshot_of_format_2_starts_with_its_objects_and_files() {
    let cluster = TestCluster::of(from(Path::new("tests/data/snapshot-2"))).await;

    let volume = cluster.folder_of("data").await;
    let rows = fs::metadata(volume.join("tables/rows")).unwrap();
    assert_eq!((rows.mode() & 0o7777, rows.nlink(), rows.mtime(), rows.mtime_nsec()), (0o640, 2, 1_700_000_000, 5));
    assert_eq!(fs::read_link(volume.join("latest")).unwrap(), Path::new("tables/rows"));
    assert_eq!(fs::read_to_string(volume.join("same")).unwrap(), "42\n");
    assert!(volume.join("empty").is_dir());
    assert_eq!(cluster.pods().names("").await.len(), 2);
}

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::*;
use crate::ErrorKind::InvalidImage;
use crate::layers::OPAQUE;

/// The layer is `layer` in the folder that is returned, beside `outside/secret`.
fn unpack(archive: impl FnOnce(&str) -> Tar) -> (TempDir, Result<(), Error>) {
    let folder = tempfile::tempdir().unwrap();
    let [layer, outside] = ["layer", "outside"].map(|name| folder.path().join(name));
    fs::create_dir(&layer).and(fs::create_dir(&outside)).unwrap();
    fs::write(outside.join("secret"), "kept").unwrap();
    let result = unpack_all(&mut &archive(outside.to_str().unwrap()).finish()[..], &layer);
    (folder, result)
}

fn xattr(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 64];
    rustix::fs::lgetxattr(path, name, &mut value).ok().map(|length| value[..length].to_vec())
}

#[test]
fn keeps_modes_times_links_and_attributes_and_skips_devices() {
    let (folder, result) = unpack(|_| {
        let archive = Tar::default().folder("./").folder("bin/").xattr("user.note", b"a=b");
        let archive = archive.entry(EntryType::Regular, "bin/su", 0o4755, "", b"su").hard_link("bin/sudo", "./bin/su");
        let archive = archive.symlink("sbin", "/bin").file("sbin/through", "link").file("/a/b/implied", "");
        archive.entry(EntryType::Char, "null", 0o666, "", b"").entry(EntryType::Fifo, "pipe", 0o620, "", b"")
    });
    result.unwrap();
    let path = |path: &str| folder.path().join("layer").join(path);
    let found = |name| path(name).symlink_metadata().unwrap();
    let modes = ["bin", "bin/su", "pipe", "a/b"].map(|name| found(name).mode() & 0o7777);
    assert_eq!(modes, [0o750, 0o4755, 0o620, 0o755]);
    assert_eq!(["bin", "bin/su", "sbin"].map(|name| found(name).mtime()), [1_000_000; 3]);
    assert_eq!(found("bin/su").ino(), found("bin/sudo").ino());
    assert_eq!(xattr(&path("bin/su"), "user.note").unwrap(), b"a=b");
    assert_eq!(fs::read(path("bin/through")).unwrap(), b"link");
    assert!(found("pipe").file_type().is_fifo() && !path("null").exists());
}

#[test]
fn whiteouts_hide_only_lower_layers_and_the_images_own_overlay_attributes_are_dropped() {
    let (folder, result) = unpack(|_| {
        let archive = Tar::default().file(".wh.gone", "").file("emptied/.wh..wh..opq", "").folder("emptied");
        let archive = archive.file(".wh.before", "").file("before/new", "").folder("after").file(".wh.after", "");
        let archive = archive.file("stays", "new").file(".wh.stays", "").xattr(OPAQUE, b"y").folder("forged");
        archive.xattr("user.overlay.redirect", b"/etc").folder("moved")
    });
    result.unwrap();
    let path = |path: &str| folder.path().join("layer").join(path);
    let gone = path("gone").metadata().unwrap();
    assert!(gone.file_type().is_char_device() && gone.rdev() == 0);
    let is_opaque = |name| xattr(&path(name), OPAQUE).is_some();
    assert_eq!(["emptied", "before", "after", "forged"].map(is_opaque), [true, true, true, false]);
    assert_eq!(xattr(&path("moved"), "user.overlay.redirect"), None);
    assert_eq!(fs::read(path("stays")).unwrap(), b"new");
    assert!(children(&path("emptied")).unwrap().is_empty());
}

#[test]
fn a_later_entry_replaces_an_earlier_one() {
    let (folder, result) = unpack(|_| Tar::default().folder("x").file("x/y/z", "").file("x", "1").file("x", "2"));
    result.unwrap();
    assert_eq!(fs::read(folder.path().join("layer/x")).unwrap(), b"2");
}

#[test]
fn nothing_leads_outside_the_layer() {
    let archives: [fn(&str) -> Tar; 12] = [
        |_| Tar::default().file("../outside/secret", "x"),
        |outside| Tar::default().file(&format!("{outside}/secret"), "x"),
        |outside| Tar::default().symlink("out", outside).file("out/secret", "x"),
        |_| Tar::default().symlink("out", "../outside").file("out/new", "x"),
        |_| Tar::default().symlink("up", "..").file("up/outside/.wh.secret", ""),
        |outside| Tar::default().symlink("out", outside).file("out/.wh..wh..opq", ""),
        |outside| Tar::default().symlink("out", outside).file(".wh.out", ""),
        |outside| Tar::default().symlink("out", &format!("{outside}/secret")).file("out", "x"),
        |outside| Tar::default().folder("out").symlink("out", outside),
        |outside| Tar::default().symlink("out", outside).hard_link("copy", "out/secret"),
        |_| Tar::default().hard_link("copy", "../outside/secret"),
        |_| Tar::default().file(".wh...", ""),
    ];
    for (index, archive) in archives.into_iter().enumerate() {
        let (folder, result) = unpack(archive);
        assert!(result.as_ref().err().is_none_or(|error| error.kind() == InvalidImage), "{index}: {result:?}");
        let outside = folder.path().join("outside");
        let (secret, parent) = (outside.join("secret").metadata().unwrap(), outside.metadata().unwrap());
        assert_eq!((secret.len(), secret.nlink(), children(&outside).unwrap().len()), (4, 1, 1), "{index}");
        assert!(parent.mtime() != 1_000_000 && xattr(&outside, OPAQUE).or(xattr(folder.path(), OPAQUE)).is_none());
    }
}

#[test]
fn refuses_what_is_too_large_before_it_is_read() {
    let mut header = tar::Header::new_gnu();
    header.set_path("large").unwrap();
    header.set_size(33 << 30);
    header.set_cksum();
    assert_fails(unpack(|_| Tar(header.as_bytes().to_vec())).1, InvalidImage, "limit of 32 GiB");

    header.set_entry_type(EntryType::GNULongName);
    header.set_cksum();
    let endless = &mut header.as_bytes().chain(io::repeat(b'a'));
    assert_fails(crate::archive::for_each_entry(endless, |_, _| Ok(())), InvalidImage, "limit of 1 MiB");
}

#[test]
fn refuses_too_many_entries() {
    struct Endless(Vec<u8>);
    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            (&self.0[..]).read(buffer)
        }
    }
    let endless = &mut Endless(Tar::default().file("x", "").0);
    assert_fails(crate::archive::for_each_entry(endless, |_, _| Ok(())), InvalidImage, "entries");
}

//! Puts a snapshot in a file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use kicksled_store::disk::archive;
use rustix::fs::{AtFlags, CWD};

use super::BUFFER_BYTES;

/// Replaces the file whole or not at all, with one that only its owner can read: it has the Secrets in it.
pub fn write(path: &Path, snapshot: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), String> {
    let write = || -> io::Result<()> {
        // A link is followed, so that it stays a link.
        let path = path.canonicalize().or_else(|_| {
            let path = std::path::absolute(path)?;
            Ok::<_, io::Error>(fs::read_link(&path).map_or(path.clone(), |target| path.with_file_name("").join(target)))
        })?;
        check_replaceable(&path)?;
        let folder = path.parent().unwrap_or(&path);
        // The draft has no name until it is whole, so that a kill leaves nothing behind.
        let mut draft = tempfile::tempfile_in(folder).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            // tempfile's errors name the draft, which would only confuse.
            kind => kind.into(),
        })?;
        draft.set_permissions(PermissionsExt::from_mode(0o600))?;
        let mut output = BufWriter::with_capacity(BUFFER_BYTES, &mut draft);
        snapshot(&mut output).and_then(|()| output.flush())?;
        drop(output);
        archive::verify(&mut draft).map_err(|why| io::Error::other(format!("what the cluster sent {why}")))?;
        draft.sync_all()?;
        check_replaceable(&path)?;
        tempfile::Builder::new().make_in(folder, |name| give_name(&mut draft, name))?.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(|why| format!("cannot write the snapshot {}: {why}", path.display()))
}

/// Where the system cannot link a file that has no name, it is copied.
fn give_name(draft: &mut File, name: &Path) -> io::Result<()> {
    let own_path = format!("/proc/self/fd/{}", draft.as_raw_fd());
    rustix::fs::linkat(CWD, own_path, CWD, name, AtFlags::SYMLINK_FOLLOW).or_else(|_| {
        let mut copy = File::options().write(true).create_new(true).mode(0o600).open(name)?;
        let copied = draft.rewind().and_then(|()| io::copy(draft, &mut copy)).and_then(|_| copy.sync_all());
        copied.or_else(|error| fs::remove_file(name).and(Err(error)))
    })
}

fn check_replaceable(path: &Path) -> io::Result<()> {
    let mut beginning = Vec::new();
    let is_replaceable = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => true,
        found => {
            found?.is_file()
                && (File::open(path)?.take(64).read_to_end(&mut beginning)? == 0 || archive::is_archive(&beginning))
        }
    };
    let refusal = || io::Error::other("it is there already and is not a snapshot; choose another path");
    if is_replaceable { Ok(()) } else { Err(refusal()) }
}

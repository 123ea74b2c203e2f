//! Saves and restores the volumes that containers have used, in a helper process that has the containers' ids.
//!
//! There every file can be read, and shows the owner that a container sees. So a snapshot says "uid 999" whichever
//! subordinate id that is here, and the copy gives the file to whichever it is there. The helper's `/` is the folder
//! that it works on, so a container that swaps a folder for a link cannot lead it to the user's files.

use std::ffi::OsString;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::Path;
use std::process::{Child, ExitCode};

use kicksled_sandbox::Inside;

use super::pack::Volume;
use super::{BUFFER_BYTES, unpack};

pub(super) const CHECK: &str = "check-volume";
pub(super) const PACK: &str = "pack-volume";
const UNPACK: &str = "unpack-volumes";

/// Carries out a helper's task, if it is one of this crate's.
pub fn run_task(name: &str, arguments: &[OsString]) -> Option<ExitCode> {
    let volume = |name, shown| Volume { name, folder: "/".into(), shown, has_container_ids: true };
    let done = match (name, arguments) {
        (CHECK, [name, shown]) => volume(name.into(), shown.into()).check(),
        (PACK, [name, shown]) => {
            let mut output = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
            volume(name.into(), shown.into()).pack_alone(&mut output).and_then(|()| output.flush())
        }
        (UNPACK, []) => unpack::unpack_inside(BufReader::with_capacity(BUFFER_BYTES, io::stdin().lock())),
        _ => return None,
    };
    Some(done.map_or_else(report, |()| ExitCode::SUCCESS))
}

fn report(error: io::Error) -> ExitCode {
    // If the parent has gone, there is nobody to tell.
    drop(writeln!(io::stderr(), "{error}"));
    ExitCode::FAILURE
}

pub(super) fn start(inside: &Inside, task: &str, volume: &Volume) -> io::Result<Child> {
    inside.spawn(task, &[volume.name.as_os_str(), volume.shown.as_os_str()], &volume.folder)
}

/// Writes the volume's entries, and not the end of the archive.
pub(super) fn pack(mut helper: Child, output: &mut dyn Write) -> io::Result<()> {
    let copied = helper.stdout.take().map_or(Ok(0), |mut entries| io::copy(&mut entries, output));
    let finished = finish(helper);
    copied.and(finished)
}

/// Starts the helper that fills the folders in `root`, which [`unpack`] then feeds.
pub(super) fn start_unpacking(inside: &Inside, root: &Path) -> io::Result<Child> {
    inside.spawn(UNPACK, &[], root)
}

pub(super) fn unpack(mut helper: Child, mut archive: impl Read) -> io::Result<()> {
    let copied = helper.stdin.take().map_or(Ok(0), |mut input| io::copy(&mut archive, &mut input));
    // It stops reading when it fails, and at the first of the two blocks that end an archive.
    finish(helper).and(copied.map(drop).or_else(|it| if it.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(it) }))
}

pub(super) fn finish(helper: Child) -> io::Result<()> {
    let output = helper.wait_with_output()?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(()),
        "" => Err(io::Error::other(format!("its helper process has ended with {}", output.status))),
        why => Err(io::Error::other(why.to_owned())),
    }
}

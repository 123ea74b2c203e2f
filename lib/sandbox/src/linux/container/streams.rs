//! A process's standard streams. They are made in the container and belong to its user, so that it can open them again
//! as `/dev/stdout`, and its terminal has a name there.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags, Uid, fchown};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::{Context, Stdio};

/// Returns the server's ends: a terminal's master, or else the output, the errors and perhaps the input.
pub(super) fn create(stdio: Stdio, owner: u32) -> io::Result<Vec<OwnedFd>> {
    let give = |fd: &OwnedFd| fchown(fd, Some(Uid::from_raw(owner)), None);
    if stdio == Stdio::Terminal {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = rustix::fs::open("/dev/pts/ptmx", flags, Mode::empty()).context("cannot make a terminal")?;
        unlockpt(&master)?;
        let terminal = ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        give(&terminal)?;
        return adopt(&[&terminal; 3]).map(|()| vec![master]);
    }
    let pipe = || pipe_with(PipeFlags::CLOEXEC).and_then(|ends| give(&ends.0).map(|()| ends));
    let (output, errors) = (pipe()?, pipe()?);
    let (input, to_input) = match stdio {
        Stdio::InputAndOutput => pipe().map(|(read, write)| (read, Some(write)))?,
        _ => (File::open("/dev/null").context("cannot open /dev/null")?.into(), None),
    };
    adopt(&[input, output.1, errors.1])?;
    Ok([output.0, errors.0].into_iter().chain(to_input).collect())
}

/// Makes them this process's standard streams, if there are three.
pub(super) fn adopt(streams: &[impl AsFd]) -> io::Result<()> {
    let [input, output, errors] = streams else { return Ok(()) };
    Ok(dup2_stdin(input).and(dup2_stdout(output)).and(dup2_stderr(errors))?)
}

pub(super) fn current() -> io::Result<Vec<OwnedFd>> {
    [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()].iter().map(|fd| fd.try_clone_to_owned()).collect()
}

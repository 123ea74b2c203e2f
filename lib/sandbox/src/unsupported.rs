//! Stands in for `linux/` on other systems, where every way to a container ends in the same error.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use crate::{Finding, Status};

const CAUSE: &str = "containers need Linux";

fn unsupported<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, CAUSE))
}

pub fn check(_: &Path) -> Vec<Finding> {
    let fix = "Run kicksled in a Linux virtual machine.".to_owned();
    vec![Finding { subject: "user namespaces".to_owned(), status: Status::Failed, detail: CAUSE.to_owned(), fix }]
}

pub fn quick_check(_: &Path) -> Result<(), String> {
    Err(CAUSE.to_owned())
}

pub(crate) fn unshare_user() -> io::Result<()> {
    unsupported()
}

pub(crate) fn become_root() -> io::Result<()> {
    unsupported()
}

pub(crate) fn run_task(_: &str, _: &[OsString]) -> Option<io::Result<()>> {
    None
}

pub(crate) fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    unsupported()
}

pub(crate) fn send(_: &impl AsFd, _: &impl serde::Serialize, _: &[OwnedFd]) -> io::Result<()> {
    unsupported()
}

pub(crate) fn receive<T>(_: &impl AsFd) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    unsupported()
}

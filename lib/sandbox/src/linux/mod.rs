//! Everything that only Linux has: the node process, and the containers that it forks.

mod cgroup;
mod check;
mod container;
mod files;
mod node;
mod wire;

use std::ffi::OsString;
use std::io;

use rustix::io::Errno;
use rustix::process::{Gid, Uid};
use rustix::thread::{UnshareFlags, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

pub use self::check::{check, quick_check};
pub(crate) use self::wire::{receive, send, socket_pair};
use crate::{Context, sys};

pub(crate) fn unshare_user() -> io::Result<()> {
    sys::unshare(UnshareFlags::NEWUSER).context("cannot make a user namespace")
}

/// Takes the ids of the user namespace's root. Helpers have one thread, so the thread's ids are the process's.
pub(crate) fn become_root() -> io::Result<()> {
    match set_thread_groups(&[]) {
        // With one id, the system lets no process leave its groups.
        Ok(()) | Err(Errno::PERM) => {}
        Err(error) => return Err(error).context("cannot leave the user's groups"),
    }
    set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT)
        .and_then(|()| set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT))
        .context("cannot become root of the user namespace")
}

pub(crate) fn run_task(name: &str, args: &[OsString]) -> Option<io::Result<()>> {
    match (name, args) {
        ("check", []) => Some(check::run()),
        ("quick-check", []) => Some(check::run_quickly()),
        ("node", []) => Some(node::run()),
        _ => None,
    }
}

//! Runs images that start as root and drop to a user, where the user namespace has only one id.
//!
//! There is then no other user to give a file to, or to become. So a seccomp filter has those calls succeed and do
//! nothing, which is enough for a server whose workers drop their rights. But an entrypoint that runs itself again as
//! its user would find that it is still root, and loop. So when the main process asks to become user N, the node
//! process starts the container again, on the same files, in a namespace that shows the one id as N.

use std::os::fd::OwnedFd;
use std::{fs, io};

use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF, c_long};
use rustix::process::Pid;

use super::Container;
use super::seccomp::{Filter, returning};
use crate::{Context, sys};

const CHANGE_OWNER: &[c_long] = &[
    libc::SYS_fchown,
    libc::SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];
const CHANGE_GROUP: &[c_long] = &[libc::SYS_setgid, libc::SYS_setregid, libc::SYS_setresgid, libc::SYS_setgroups];
const CHANGE_USER: &[c_long] = &[libc::SYS_setuid, libc::SYS_setreuid, libc::SYS_setresuid];

/// Programs that run the real main process as their child.
const WRAPPERS: [&str; 7] = ["tini", "tini-static", "dumb-init", "docker-init", "catatonit", "su", "runuser"];

/// Adds the filter, if the container started as root. For its main process, this returns the listener on which the node
/// process hears of each change of user.
pub(super) fn pretend(container: &Container, uid: u32, is_main: bool) -> io::Result<Option<OwnedFd>> {
    if uid != 0 && container.dropped_to.is_none() {
        return Ok(None);
    }
    let mut filter = Filter::new(SECCOMP_RET_ALLOW)?;
    filter.on(CHANGE_OWNER, returning(0));
    filter.on(CHANGE_GROUP, returning(0));
    if uid == 0 {
        filter.on(CHANGE_USER, if is_main { SECCOMP_RET_USER_NOTIF } else { returning(0) });
    }
    sys::add_filter(&filter.allow_the_rest(), uid == 0 && is_main).context("cannot add the filter for one id")
}

/// Answers one change of user, or else returns the user as whom the container has to start again.
pub(in crate::linux) fn answer_call(listener: &OwnedFd, main: Pid) -> Option<u32> {
    // Both calls fail only if the caller was interrupted or killed.
    let call = sys::receive_call(listener).ok()?;
    // In all three, the first argument is the real user. Leaving that alone, with -1, is not meant to last.
    let uid = call.data.args[0] as u32;
    if uid != 0 && uid != u32::MAX && is_main(call.pid, main) {
        return Some(uid);
    }
    _ = sys::fake_success(listener, &call);
    None
}

fn is_main(thread: u32, main: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{thread}/status")).unwrap_or_default();
    let names_main = |field| status.lines().any(|line| line == format!("{field}:\t{main}"));
    let is_wrapper = || fs::read_to_string(format!("/proc/{main}/comm")).is_ok_and(|it| WRAPPERS.contains(&it.trim()));
    names_main("Tgid") || (names_main("PPid") && is_wrapper())
}

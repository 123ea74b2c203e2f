//! The system calls that have no safe wrapper. This is the only `unsafe` code in kicksled.
//!
//! Only helpers call these, and a helper never starts a thread.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{mem, ptr};

use libc::{c_long, syscall};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    Some(result.into()).filter(|result| *result >= 0).ok_or_else(io::Error::last_os_error)
}

pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: Only unsharing the table of descriptors is unsound, and that flag is removed.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Runs `child` in a copy of this process, which exits with the code that it returns.
pub(crate) fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: With one thread, the copy holds no lock that another thread would have released.
    after_fork(checked(unsafe { libc::fork() })?, child)
}

/// The same, but the copy is a child of this process's parent.
pub(crate) fn fork_sibling(sibling: impl FnOnce() -> i32) -> io::Result<Pid> {
    let (flags, none) = (c_long::from(libc::CLONE_PARENT | libc::SIGCHLD), ptr::null::<u8>());
    // SAFETY: As above. Nothing is shared, and with no new stack the copy goes on from here, as after `fork`.
    after_fork(checked(unsafe { syscall(libc::SYS_clone, flags, none, none, none, none) })?, sibling)
}

fn after_fork(result: c_long, copy: impl FnOnce() -> i32) -> io::Result<Pid> {
    match Pid::from_raw(result as i32) {
        Some(pid) => Ok(pid),
        // SAFETY: It ends the process, so the copy never returns into the original's code.
        None => unsafe { libc::_exit(catch_unwind(AssertUnwindSafe(copy)).unwrap_or(128)) },
    }
}

/// Closes every descriptor but the standard streams and those to keep. The caller must never use or drop another that
/// it had, so this is for the start of a process, or for a child of [`fork`], which drops nothing of its parent's.
pub(crate) fn close_all_but(keep: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut kept = Vec::from_iter(keep.iter().map(|fd| fd.as_raw_fd() as u32).chain([u32::MAX]));
    kept.sort_unstable();
    let mut first = 3;
    for fd in kept {
        if first < fd {
            // SAFETY: See above.
            checked(unsafe { syscall(libc::SYS_close_range, first, fd - 1, 0) })?;
        }
        first = first.max(fd.saturating_add(1));
    }
    Ok(())
}

/// Ignored and blocked signals are inherited, even through `exec`.
pub(crate) fn reset_signals() {
    // SAFETY: No handler is installed, and an empty set is all zeros. The calls fail only for signals that are fixed.
    unsafe {
        (1..=64).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
        libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
    }
}

/// Has the system reap this process's children.
pub(crate) fn ignore_children() {
    // SAFETY: No handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// A descriptor that is readable once a child has ended.
pub(crate) fn watch_children() -> io::Result<OwnedFd> {
    // SAFETY: An empty set is all zeros, and the new descriptor has no other owner.
    unsafe {
        let mut signals = mem::zeroed();
        libc::sigaddset(&mut signals, libc::SIGCHLD);
        checked(libc::sigprocmask(libc::SIG_BLOCK, &signals, ptr::null_mut()))?;
        Ok(OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &signals, libc::SFD_CLOEXEC))? as RawFd))
    }
}

/// Unlike rustix's, this takes real-time signals, which some images stop on.
pub(crate) fn kill(pid: Pid, signal: i32) -> io::Result<()> {
    // SAFETY: It takes no pointer.
    checked(unsafe { libc::kill(pid.as_raw_pid(), signal) }).map(drop)
}

/// Leaves the keyring of the user's login, which may hold keys. A kernel may have no keyrings.
pub(crate) fn leave_session_keyring() {
    // SAFETY: A null name asks for a new keyring.
    unsafe { syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, ptr::null::<u8>()) };
}

/// Affects one mount, and not those below it.
pub(crate) fn make_read_only(mount: impl AsFd) -> io::Result<()> {
    set_read_only(mount, libc::AT_EMPTY_PATH)
}

pub(crate) fn make_tree_read_only(mount: impl AsFd) -> io::Result<()> {
    set_read_only(mount, libc::AT_EMPTY_PATH | libc::AT_RECURSIVE)
}

fn set_read_only(mount: impl AsFd, flags: libc::c_int) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, size) = (mount.as_fd().as_raw_fd(), size_of_val(&change));
    // SAFETY: The path and the structure outlive the call, which is told the structure's size.
    checked(unsafe { syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &change, size) }).map(drop)
}

/// Adds a seccomp filter. With `listen`, it returns the descriptor on which the filter's notifications arrive.
pub(crate) fn add_filter(filter: &[libc::sock_filter], listen: bool) -> io::Result<Option<OwnedFd>> {
    let length = filter.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len: length, filter: filter.as_ptr().cast_mut() };
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW | if listen { libc::SECCOMP_FILTER_FLAG_NEW_LISTENER } else { 0 };
    // SAFETY: The kernel only copies the program. With that flag, the result is a descriptor that has no other owner.
    unsafe {
        let result = checked(syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
        Ok(listen.then(|| OwnedFd::from_raw_fd(result as RawFd)))
    }
}

/// The next system call that a filter has held up.
pub(crate) fn receive_call(listener: &OwnedFd) -> io::Result<libc::seccomp_notif> {
    // SAFETY: The structure is plain numbers, and is the one that this request writes.
    unsafe {
        let mut call: libc::seccomp_notif = mem::zeroed();
        checked(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call))?;
        Ok(call)
    }
}

/// Lets a call that was held up return 0, without being made.
pub(crate) fn fake_success(listener: &OwnedFd, call: &libc::seccomp_notif) -> io::Result<()> {
    let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
    // SAFETY: The structure is the one that this request reads.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) }).map(drop)
}

//! The system calls that have no safe wrapper. This is the only `unsafe` code in kicksled.

#![allow(unsafe_code)]

use std::io;

use rustix::thread::UnshareFlags;

pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: Only unsharing the table of descriptors is unsound, and that flag is removed.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

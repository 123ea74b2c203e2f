//! Runs containers without root. It knows Linux's mechanisms, and nothing of Kubernetes.
//!
//! A process with threads cannot enter a user namespace, so the server runs its own binary again as a *helper*:
//!
//! - The *node process* owns the user namespace and the Pod network, and forks each container. It is process 1 of a PID
//!   namespace, and exits when its socket to the server closes, so nothing outlives the server. [`NodeProcess`] is the
//!   server's handle on it.
//! - [`Inside`] runs one task on files that may belong to a container's users, such as unpacking a layer.
//!
//! The binary's `main` must call [`task`] before it starts any thread, and pass what that returns to [`run_task`].
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "some parts serve only Linux's"))]

mod client;
mod ids;
mod inside;
#[cfg(target_os = "linux")]
mod linux;
pub mod net;
mod process;
mod protocol;
mod spec;
#[cfg(target_os = "linux")]
mod sys;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::fmt::Display;
use std::io;

pub use self::client::{Config, NodeProcess};
pub use self::ids::Ids;
pub use self::inside::{Inside, run_task, task};
#[cfg(target_os = "linux")]
use self::linux as platform;
pub use self::platform::{check, quick_check};
pub use self::process::{Process, signal_number};
pub use self::spec::*;
#[cfg(not(target_os = "linux"))]
use self::unsupported as platform;

/// Says which step failed, since the system's error alone rarely does.
trait Context<T> {
    fn context(self, step: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, step: impl Display) -> io::Result<T> {
        self.map_err(Into::into).map_err(|error| io::Error::new(error.kind(), format!("{step}: {error}")))
    }
}

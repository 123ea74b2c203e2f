//! Reserves some file descriptors, so that unauthenticated clients cannot use them all up.
//!
//! Descriptors are what a proxy runs out of first: one for a listener, two for a connection, one for a UDP flow. The API,
//! the store and process Pods need them too, and so may other clusters and the program that embeds them.
//!
//! Nothing is counted. The kernel always gives out the lowest free number, so a new descriptor's number says that all
//! below it are in use, by whomever. The proxy keeps none whose number is too high. With a limit of 1,024:
//!
//! ```text
//!    0 ..  640   listeners, and all that follows
//!  640 ..  704   clients, UDP flows and pipes, so that listeners cannot take them all
//!  704 ..  768   connections to backends, so that a client who was accepted can be served
//!  768 .. 1024   never the proxy's
//! ```

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::lock;

/// Nothing tells when a descriptor is closed, so those who wait for one look again after this long.
pub(crate) const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// What macOS grants, though it says that there is no limit.
const MAX_WITHOUT_A_HARD_LIMIT: u64 = 10_240;

/// Whether descriptors were running short when one was last opened. Until then, accepting a client costs no extra
/// system call. This is global because descriptors are the whole process's.
static IS_SHORT: AtomicBool = AtomicBool::new(false);
static LAST_WARNING: Mutex<Option<Instant>> = Mutex::new(None);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// What a descriptor is for. Each number is how many sixteenths of the limit may be in use.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Listener = 10,
    Client = 11,
    Backend = 12,
}

/// The process's limit on descriptors, as it was when this was made.
#[derive(Clone, Copy)]
pub(crate) struct Budget(u64);

impl Budget {
    pub(crate) fn new() -> Self {
        Self(limit())
    }

    /// Gives a new descriptor back, or closes it if too many are in use.
    pub(crate) fn admit<T: AsFd>(self, opened: T, purpose: Purpose) -> io::Result<T> {
        if self.allows(&opened, purpose) { Ok(opened) } else { Err(Errno::MFILE.into()) }
    }

    /// Whether a new descriptor may be kept.
    pub(crate) fn allows(self, opened: &impl AsFd, purpose: Purpose) -> bool {
        if !self.has_room(opened, Purpose::Listener) {
            IS_SHORT.store(true, Ordering::Relaxed);
        }
        self.has_room(opened, purpose)
    }

    /// Whether another client may be accepted from a listener.
    pub(crate) fn may_accept(self, listener: impl AsFd) -> bool {
        if !IS_SHORT.load(Ordering::Relaxed) {
            return true;
        }
        // A copy gets the number that the client would get.
        let next = rustix::io::fcntl_dupfd_cloexec(listener, 0).ok();
        let has_room = |purpose| next.as_ref().is_some_and(|next| self.has_room(next, purpose));
        if has_room(Purpose::Listener) {
            IS_SHORT.store(false, Ordering::Relaxed);
        } else if !has_room(Purpose::Client) && is_time_to_warn() {
            tracing::warn!(
                "clients of Services must wait, since most of the limit of {} open files is in use and the rest is kept \
                 for the API; close idle connections, or raise the limit (ulimit -n)",
                self.0
            );
        }
        has_room(Purpose::Client)
    }

    fn has_room(self, descriptor: &impl AsFd, purpose: Purpose) -> bool {
        u64::from(descriptor.as_fd().as_raw_fd().unsigned_abs()) < self.0 / 16 * purpose as u64
    }
}

/// Whether a descriptor was refused, by the [`Budget`] or by the kernel.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::MFILE)
}

/// Lets the clients that were just accepted dial their backends, before more are accepted and use up the descriptors.
pub(crate) async fn yield_if_short() {
    if IS_SHORT.load(Ordering::Relaxed) {
        tokio::task::yield_now().await;
    }
}

fn is_time_to_warn() -> bool {
    let mut last = lock(&LAST_WARNING);
    let is_due = last.is_none_or(|then| then.elapsed() >= WARNING_INTERVAL);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}

/// Raises the whole process's soft limit, often only 1,024, to its hard limit. Returns the new one.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let raised = maximum.unwrap_or_else(|| limit().max(MAX_WITHOUT_A_HARD_LIMIT));
    setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum })?;
    Ok(raised)
}

/// A quarter of the limit: the share by which each table that clients can fill is bounded.
pub fn quarter() -> usize {
    usize::try_from(limit() / 4).unwrap_or(usize::MAX)
}

fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(MAX_WITHOUT_A_HARD_LIMIT)
}

//! Moving large amounts of data between two sockets without copying it. Linux's `splice` hands the kernel's own buffers
//! from a socket to a pipe, and from there to another socket.
//!
//! That takes as many system calls as copying, and each costs more, so it pays only for bulk transfers. A user's pipes
//! may hold only so much memory, so they are few, and a connection borrows one just while its sender has more to give.
//! None outlasts the connections that have carried bulk.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::descriptors::{Budget, Purpose};
use crate::lock;

const MAX_PIPES: usize = 16;
const MAX_IDLE: usize = 4;
const PIPE_BYTES: usize = 1 << 20;

/// How long to wait after failing to make a pipe. The user's quota or the descriptors have run out, and will not be
/// back at once.
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Pipes {
    pool: Mutex<Weak<PipePool>>,
    unlent: Semaphore,
    failed_at: Mutex<Option<Instant>>,
    budget: Budget,
}

/// Empty pipes: each one's end to read from, and its end to write to. Those who have borrowed one share it.
#[derive(Default)]
pub(super) struct PipePool(Mutex<Vec<(OwnedFd, OwnedFd)>>);

/// If it is dropped and not given back, whatever it holds goes with it.
pub(super) struct Pipe<'a> {
    ends: (OwnedFd, OwnedFd),
    held: usize,
    pool: &'a PipePool,
    _loan: SemaphorePermit<'a>,
}

impl Pipes {
    pub(super) fn new(budget: Budget) -> Self {
        Self { pool: Mutex::default(), unlent: Semaphore::new(MAX_PIPES), failed_at: Mutex::default(), budget }
    }

    pub(super) fn pool(&self) -> Arc<PipePool> {
        let mut known = lock(&self.pool);
        let pool = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&pool);
        pool
    }

    /// `None` if all are in use or none can be made. Copying still works then.
    pub(super) fn lend<'a>(&'a self, pool: &'a PipePool) -> Option<Pipe<'a>> {
        let loan = self.unlent.try_acquire().ok()?;
        let idle = lock(&pool.0).pop();
        Some(Pipe { ends: idle.or_else(|| self.make())?, held: 0, pool, _loan: loan })
    }

    fn make(&self) -> Option<(OwnedFd, OwnedFd)> {
        let mut failed_at = lock(&self.failed_at);
        if failed_at.is_some_and(|then| then.elapsed() < RETRY_DELAY) {
            return None;
        }
        let made = pipe().and_then(|(read, write)| Ok((read, self.budget.admit(write, Purpose::Client)?)));
        let made = made.inspect_err(|error| tracing::debug!("copying, for lack of a pipe: {error}"));
        *failed_at = made.is_err().then(Instant::now);
        made.ok()
    }
}

impl Pipe<'_> {
    /// Takes what has arrived, without waiting. Says how much that was.
    pub(super) fn fill(&mut self, from: &TcpStream) -> io::Result<usize> {
        self.held = match from.try_io(Interest::READABLE, || splice(from, &self.ends.1, PIPE_BYTES)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            moved => moved?,
        };
        Ok(self.held)
    }

    pub(super) async fn empty(&mut self, to: &TcpStream) -> io::Result<()> {
        while self.held > 0 {
            self.held -= to.async_io(Interest::WRITABLE, || splice(&self.ends.0, to, self.held)).await?;
        }
        Ok(())
    }

    pub(super) fn give_back(self) {
        let mut idle = lock(&self.pool.0);
        if self.held == 0 && idle.len() < MAX_IDLE {
            idle.push(self.ends);
        }
    }
}

#[cfg(target_os = "linux")]
fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    use rustix::pipe::PipeFlags;
    let ends = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    rustix::pipe::fcntl_setpipe_size(&ends.0, PIPE_BYTES)?;
    Ok(ends)
}

#[cfg(target_os = "linux")]
fn splice(from: impl AsFd, to: impl AsFd, max: usize) -> io::Result<usize> {
    Ok(rustix::pipe::splice(from, None, to, None, max, rustix::pipe::SpliceFlags::NONBLOCK)?)
}

#[cfg(not(target_os = "linux"))]
fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
fn splice(_: impl AsFd, _: impl AsFd, _: usize) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

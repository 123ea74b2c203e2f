//! The signals that ask a program to stop.

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

use crate::error::{Context, Error};

/// From the moment that this exists, they no longer kill the process, and wait to be read.
pub(super) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: Option<unix::Signal>,
}

impl Signals {
    pub(super) fn catch() -> Result<Self, Error> {
        let catch = |kind| unix::signal(kind).context("cannot catch signals");
        // A write past `ulimit -f` should fail as on a full disk, and not kill. The handler outlives its listener.
        drop(catch(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
            // Catching it would undo `nohup`, which ignores it.
            hangup: (!kicksled_kubelet::is_ignored(Signal::HUP)).then(|| catch(SignalKind::hangup())).transpose()?,
        })
    }

    pub(super) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::HUP,
        }
    }
}

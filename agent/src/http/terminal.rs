//! The pseudo-terminal behind `kubectl exec -t`. The agent reads and writes its near end, and the command takes the far
//! end for a screen and a keyboard.

use std::io;
use std::os::fd::OwnedFd;

use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::Value;

use super::channel::Input;

/// The near end and the far end. No other process that is started meanwhile inherits either.
#[cfg(target_os = "linux")]
pub(super) fn open() -> io::Result<(OwnedFd, OwnedFd)> {
    use rustix::fs::{Mode, OFlags};
    use rustix::pty::{self, OpenptFlags};

    let near = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::grantpt(&near)?;
    pty::unlockpt(&near)?;
    let name = pty::ptsname(&near, Vec::new())?;
    let far = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    Ok((near, far))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn open() -> io::Result<(OwnedFd, OwnedFd)> {
    Err(io::Error::other("kicksled opens terminals only on Linux"))
}

/// Keeps a terminal as large as the client says that its window is.
pub(super) async fn resize(terminal: OwnedFd, mut sizes: Input) {
    while let Some(message) = sizes.0.recv().await {
        let size: Value = serde_json::from_slice(&message).unwrap_or_default();
        let read = |name| size[name].as_u64().and_then(|number| number.try_into().ok()).unwrap_or(0);
        let size = Winsize { ws_row: read("Height"), ws_col: read("Width"), ws_xpixel: 0, ws_ypixel: 0 };
        if let Err(error) = tcsetwinsize(&terminal, size) {
            tracing::debug!("a terminal keeps its size: {error}");
        }
    }
}

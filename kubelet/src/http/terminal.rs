//! The pseudo-terminal behind `kubectl exec -t`. The kubelet reads and writes its master end, and the command uses the
//! slave end as its terminal.

use std::io;
use std::os::fd::OwnedFd;

use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// Far more than `{"Width":80,"Height":24}` takes.
const MAX_SIZE_BYTES: u64 = 1024;

/// The master end and the slave end. No other process that is started meanwhile inherits either.
#[cfg(target_os = "linux")]
pub(super) fn open() -> io::Result<(OwnedFd, OwnedFd)> {
    use rustix::fs::{Mode, OFlags};
    use rustix::pty::{self, OpenptFlags};

    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let name = pty::ptsname(&master, Vec::new())?;
    let slave = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    Ok((master, slave))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn open() -> io::Result<(OwnedFd, OwnedFd)> {
    Err(io::Error::other("kicksled opens terminals only on Linux"))
}

/// Keeps a terminal as large as the client says that its window is.
pub(super) async fn resize(terminal: &OwnedFd, sizes: impl AsyncRead + Unpin) {
    let (mut sizes, mut text) = (BufReader::new(sizes), Vec::new());
    while let Ok(1..) = (&mut sizes).take(MAX_SIZE_BYTES).read_until(b'}', &mut text).await {
        // Go reads a field's name in any case, and clients rely on that.
        let size: Value = serde_json::from_slice(&text.to_ascii_lowercase()).unwrap_or_default();
        text.clear();
        let read = |name| size[name].as_u64().and_then(|number| number.try_into().ok()).unwrap_or(0);
        let size = Winsize { ws_row: read("height"), ws_col: read("width"), ws_xpixel: 0, ws_ypixel: 0 };
        if let Err(error) = tcsetwinsize(terminal, size) {
            tracing::debug!("a terminal keeps its size: {error}");
        }
    }
}

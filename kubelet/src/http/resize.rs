//! The size of the terminal behind `kubectl exec -t` and `kubectl attach -t`.

use std::os::fd::OwnedFd;

use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// Far more than `{"Width":80,"Height":24}` takes.
const MAX_SIZE_BYTES: u64 = 1024;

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

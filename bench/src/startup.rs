//! The time from spawning a cluster on a new data directory until it is ready.
//!
//! kicksled is ready when its kubeconfig appears, by when its controllers have settled. Upstream is let off earlier,
//! when `/readyz` answers and before its controller manager has started.

use std::io;
use std::path::Path;

use crate::failed;
use crate::report::{Judged, Measurement};

pub(crate) const MEASUREMENT: Measurement = Measurement {
    name: "Start to ready (ms)",
    take: |running| Ok(running.time_to_ready.as_secs_f64() * 1000.0),
    target: "median at most 25",
    judged: Judged::Figure,
    meets_target: |spread| spread.median <= 25.0,
};

/// Much of a start is syncing, which costs nothing in memory.
pub(crate) fn check_is_on_disk(folder: &Path) -> io::Result<()> {
    let file_system = rustix::fs::statfs(folder).map_err(io::Error::from).map_err(failed("use", folder))?;
    // The number that Linux gives to tmpfs.
    if file_system.f_type == 0x0102_1994 {
        return Err(io::Error::other(format!("{} is in memory; choose a folder on a real disk", folder.display())));
    }
    Ok(())
}

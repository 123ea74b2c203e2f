//! How often an idle cluster's threads run, counted as context switches. A program that never polls has none.
//!
//! sled 0.34 keeps seven threads that each wake once a second to look for work, and has no setting to stop them. They
//! would hide a timer of kicksled's own, so there is a second count without them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io, thread};

use crate::contender::{Running, Status};
use crate::failed;
use crate::report::{Judged, Measurement};

const WINDOW: Duration = Duration::from_secs(5);

pub(crate) const MEASUREMENT: Measurement = Measurement {
    name: "Idle wake-ups per second",
    take: |running| per_second(running, |_| true),
    target: "sled's 7",
    // The window may catch one more of each thread's.
    judged: Judged::Figure,
    meets_target: |spread| spread.most <= 7.0 + 7.0 / WINDOW.as_secs_f64(),
};

pub(crate) const WITHOUT_SLED: Measurement = Measurement {
    name: "Idle wake-ups per second, without sled's threads",
    take: |running| per_second(running, |name| !name.starts_with("sled-io-")),
    target: "always 0",
    judged: Judged::Figure,
    meets_target: |spread| spread.most == 0.0,
};

fn per_second(running: &Running, is_counted: fn(&str) -> bool) -> io::Result<f64> {
    let mut before = switches(&running.pids, is_counted)?;
    thread::sleep(WINDOW);
    let after = switches(&running.pids, is_counted)?;
    let since = |(thread, count): (&PathBuf, &u64)| count.saturating_sub(before.remove(thread).unwrap_or(0));
    let counted: u64 = after.iter().map(since).sum();
    // A thread that has ended took its count with it, but it woke at least once.
    Ok((counted + before.len() as u64) as f64 / WINDOW.as_secs_f64())
}

/// The count so far of each thread whose name `is_counted`.
fn switches(pids: &[u32], is_counted: fn(&str) -> bool) -> io::Result<BTreeMap<PathBuf, u64>> {
    let mut counts = BTreeMap::new();
    for pid in pids {
        let threads = PathBuf::from(format!("/proc/{pid}/task"));
        for thread in fs::read_dir(&threads).map_err(failed("list", &threads))? {
            let thread = thread?.path();
            let status = match Status::read(&thread) {
                // It has ended since it was listed.
                Err(_) if !thread.exists() => continue,
                status => status?,
            };
            let count = status.number("voluntary_ctxt_switches")? + status.number("nonvoluntary_ctxt_switches")?;
            if is_counted(status.text("Name")?) {
                counts.insert(thread, count);
            }
        }
    }
    Ok(counts)
}

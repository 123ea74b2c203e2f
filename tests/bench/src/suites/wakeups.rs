//! How often an idle cluster's threads run, counted as context switches. A program that never polls has none.
//!
//! sled 0.34 keeps seven threads that each wake once a second to look for work, and has no setting to stop them. They
//! would hide a timer of kicksled's own, so there is a second count without them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::process::{Status, threads};

const WINDOW: Duration = Duration::from_secs(5);

/// The window may catch one more of each thread's.
pub(super) const SLEDS_OWN: f64 = 7.0 + 7.0 / WINDOW.as_secs_f64();

/// Of all threads, and of those that are not sled's.
pub(super) fn per_second(pids: &[u32]) -> Result<[f64; 2]> {
    let before = switches(pids)?;
    thread::sleep(WINDOW);
    let after = switches(pids)?;
    let rate = |is_counted: fn(&str) -> bool| {
        let counted = |(_, (name, _)): &(&PathBuf, &(String, u64))| is_counted(name);
        let since = |(thread, (_, count)): (&PathBuf, &(String, u64))| count - before.get(thread).map_or(0, |it| it.1);
        // A thread that has ended took its count with it, but it woke at least once.
        let ended = before.iter().filter(counted).filter(|(thread, _)| !after.contains_key(*thread)).count();
        (after.iter().filter(counted).map(since).sum::<u64>() + ended as u64) as f64 / WINDOW.as_secs_f64()
    };
    Ok([rate(|_| true), rate(|name| !name.starts_with("sled-io-"))])
}

/// Each thread's name, and its count so far.
fn switches(pids: &[u32]) -> Result<BTreeMap<PathBuf, (String, u64)>> {
    let mut counts = BTreeMap::new();
    for thread in threads(pids)? {
        let status = match Status::read(&thread) {
            // It has ended since it was listed.
            Err(_) if !thread.exists() => continue,
            status => status?,
        };
        let count = status.number("voluntary_ctxt_switches")? + status.number("nonvoluntary_ctxt_switches")?;
        counts.insert(thread, (status.text("Name")?.to_owned(), count));
    }
    Ok(counts)
}

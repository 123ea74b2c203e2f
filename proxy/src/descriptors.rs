//! Descriptors are what a proxy runs out of first: one for a listener, two for a connection, one for a UDP flow.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// What macOS grants, though it says that there is no limit.
const MOST_WITHOUT_A_HARD_LIMIT: u64 = 10_240;

/// Raises the whole process's soft limit, often only 1,024, to its hard limit. Returns the new one.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let raised = maximum.unwrap_or_else(|| limit().max(MOST_WITHOUT_A_HARD_LIMIT));
    setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum })?;
    Ok(raised)
}

/// A quarter of the limit: the share by which each table that clients can fill is bounded.
pub(crate) fn quarter() -> usize {
    usize::try_from(limit() / 4).unwrap_or(usize::MAX)
}

fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(MOST_WITHOUT_A_HARD_LIMIT)
}

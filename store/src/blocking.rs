//! Long work must not hold up short work.
//!
//! Requests, proxied connections and plans share a few threads, and none of them is ever interrupted. That is the quickest
//! way while each is short. But a plan or a list may read a hundred thousand objects. Such work keeps the thread that it
//! is on, and the other tasks move to a new one, so that the kernel divides the cores between them.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Moving costs some tens of microseconds, and reading this many objects a few milliseconds.
const MAX_INLINE_READS: usize = 1000;

/// Does work that may read this many entries or changes.
pub fn blocking_work<T>(max_reads: usize, work: impl FnOnce() -> T) -> T {
    let can_move = || Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
    if max_reads > MAX_INLINE_READS && can_move() { tokio::task::block_in_place(work) } else { work() }
}

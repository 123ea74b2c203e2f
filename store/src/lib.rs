//! One log, and the state at each point of it.
//!
//! Every change to every key gets the next [`Revision`]. One [`Writer`] takes the [`Transaction`]s that are waiting,
//! checks their [`Guard`]s, numbers them, makes them durable, and only then publishes a new [`Snapshot`].
//!
//! A snapshot is immutable and costs a pointer to take. It holds everything that a reader could want: the entries,
//! an index over them, who holds each unique key, running sums, and the recent changes. So a watch is only a [`Cursor`] into it,
//! an older state is the same snapshot with changes undone, and no reader keeps a copy of the world that could go
//! stale.
//!
//! The writer is a plain function of its inputs. [`Store`] runs it on a thread, and lets tasks wait: for a commit, for
//! a change, or for every [`Subscriber`] to have settled. A subscriber can be paused with its [`PauseGate`].
//!
//! Nothing here knows Kubernetes. This crate is a part of `kicksled`, and its interface is not stable.

#[cfg(not(unix))]
compile_error!("kicksled needs a Unix system, and is tested only on Linux");

mod blocking;
mod change;
mod commit;
mod cursor;
pub mod disk;
mod key;
mod pause;
mod settle;
mod signal;
mod snapshot;
mod store;
mod writer;

pub use blocking::blocking_work;
pub use change::{Change, Entry, Indexed, Origin, Revision};
pub use commit::{Commit, Guard, Rebase, Refusal, Transaction};
pub use cursor::Cursor;
pub use key::{Key, Prefix};
pub use pause::{PauseGate, Permit, PlannedStep};
pub use settle::{Activity, Hints, Subscriber, SubscriberStatus, Unsettled};
pub use signal::{Bookmark, Interest, Signal};
pub use snapshot::{OutOfRange, Snapshot};
pub use store::{Store, lock};
pub use writer::{CommitHook, Decode, Outcome, Retention, Writer};

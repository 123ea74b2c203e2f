//! The store through its public interface, on real sled.

// Clippy excuses `unwrap` inside a test, but not in the functions that tests share.
#![allow(clippy::unwrap_used)]

mod commits;
mod damage;
mod history;
mod on_disk;
mod settling;
mod shrinking;
mod signals;
mod text;

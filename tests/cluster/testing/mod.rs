//! What a user's own tests ask of a cluster: the library, snapshots and faults.

mod faults;
mod library;
mod many;
mod snapshots;

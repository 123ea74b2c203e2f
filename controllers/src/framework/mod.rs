//! The code that all controllers share. Nothing here is a controller itself.
//!
//! | Module | Its job |
//! |---|---|
//! | [`controller`], [`watches`] | say what a controller and a plan are |
//! | [`writes`], [`events`], [`references`], [`addresses`] | make the things that plans are built of |
//! | [`runner`], [`timers`], [`failures`] | decide which key is planned next, with no I/O |
//! | [`panics`] | keeps a controller's panic from stopping anything else |
//! | [`driver`], [`clock`] | step a runner against a live store and the wall clock |
//! | [`admission`] | takes a plan through its admission webhooks |
//! | [`mutation`], [`repeats`] | keep a mutating webhook from making a controller write without end |

pub(crate) mod addresses;
mod admission;
mod clock;
mod controller;
mod driver;
pub(crate) mod events;
mod failures;
mod mutation;
mod panics;
pub(crate) mod references;
pub(crate) mod refusal;
mod repeats;
mod runner;
mod timers;
mod watches;
pub(crate) mod writes;

pub use clock::sleep_until;
pub use controller::{Controller, Plan, Refused};
pub use driver::run;
pub(crate) use runner::request;
pub use runner::{Attempt, Runner, pending_writes};
pub use watches::Watches;

//! What every controller stands on. Nothing here is a controller itself.
//!
//! | Module | Its job |
//! |---|---|
//! | [`controller`] | says what a controller and a plan are |
//! | [`writes`], [`events`], [`references`], [`addresses`] | make the things that plans are built of |
//! | [`runner`], [`timers`] | decide which key is planned next, with no I/O |
//! | [`driver`] | steps a runner against a live store |
//! | [`admission`] | sees a plan past its webhooks |

pub(crate) mod addresses;
mod admission;
mod controller;
mod driver;
pub(crate) mod events;
pub(crate) mod references;
mod runner;
mod timers;
pub(crate) mod writes;

pub(crate) use controller::itself_if_in;
pub use controller::{Controller, Plan, Refused};
pub use driver::run;
pub use runner::{Attempt, Runner, owed};

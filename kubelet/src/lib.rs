//! The part of the kubelet that does I/O.
//!
//! The kubelet's controller, which writes each Pod's status, and the rules of a container's life are in
//! `kicksled_controllers`, since they are pure. What a Pod does besides having a status happens here:
//!
//! - a simulated Pod has a [stand-in](StandIns) that answers for it;
//! - any other Pod has a worker, which the [`Kubelet`] starts, and which applies those rules to a runtime;
//! - all have logs, and can be reached through the API's [streaming routes](Kubelet::routes).
//!
//! The runtimes are `container` and `process`. They share `pod`, which makes variables and files from the cluster's
//! objects, and `run`, which follows a container from its start to its exit.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod container;
mod context;
mod firewall;
mod folders;
mod http;
mod kubelet;
mod logs;
mod network;
mod pod;
mod probes;
mod process;
mod run;
mod stand_in;
mod worker;

pub use container::ContainerSettings;
pub use context::Context;
pub use folders::{Folders, Reclaimer, Restore, TemporaryFolder, is_provisioned};
pub use http::end_stale_swaps;
pub use kubelet::Kubelet;
pub use logs::Logs;
pub use process::environment::proxy_variables;
pub use run::supervised::supervised;
pub use run::supervisor::{Mode, SUPERVISE, is_ignored, supervise};
pub use stand_in::StandIns;

type Snapshot = kicksled_store::Snapshot<kicksled_model::Object>;
type Entry = kicksled_store::Entry<kicksled_model::Object>;

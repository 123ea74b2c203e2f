//! The Service proxy: what makes a ClusterIP an address that answers.
//!
//! It only reads, in three layers:
//!
//! 1. [`routes`] says which listeners one Service wants, and where each leads. It is a pure function of a snapshot.
//! 2. [`RouteTable`] follows the log, asks again for the Services that a change touches, and says what to close, open
//!    and update. It has no I/O and no clock.
//! 3. [`run`] moves real sockets toward the table, and carries the traffic.
//!
//! A change only ever says where to look again. So nothing depends on the order in which Services and their slices
//! change, and a proxy that has run for a year wants what one started now would.
//!
//! Beside them, [`dns`] and the [`gateway`] let a Service be reached by name. Each answers from the newest snapshot.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

pub mod accept;
mod balancer;
mod bulletin;
mod descriptors;
mod dialer;
mod directory;
pub mod dns;
mod driver;
pub mod gateway;
mod health;
mod listeners;
mod pairing;
mod pipes;
mod probe;
mod problem;
mod relay;
mod routes;
mod socket;
mod table;
mod tcp;
mod traffic;
mod udp;

pub use bulletin::{Bulletin, Closed, Deed, Listening};
pub use descriptors::raise_descriptor_limit;
pub use dialer::{Connection, Dialer, StandIns};
pub use directory::{MOST_ALIASES, addresses_of, is_name, slices as slices_of};
pub use driver::run;
pub use problem::{Problem, Reporter};
pub use routes::{
    Affinity, Forwarding, Listener, Node, OTHER_PROXY_LABEL, Protocol, Role, Route, Routes, Target, endpoints_of,
    routes,
};
pub use table::{HealthCheck, RouteTable, Step};

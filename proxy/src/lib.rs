//! The Service proxy: what makes a ClusterIP an address that answers.
//!
//! It only reads, in three layers, each with a folder:
//!
//! 1. `routes/` decides, with no I/O and no clock. [`routes()`] says which listeners one Service wants, and where each
//!    leads. [`RouteTable`] follows the log, asks again for the Services that a change touches, and says what to close,
//!    open and update.
//! 2. `driver/` [moves](run) real sockets toward the table, and tells how that went.
//! 3. `traffic/` carries what arrives at those sockets, and the [`Dialer`] makes every outgoing connection.
//!
//! A change only ever says where to look again. So nothing depends on the order in which Services and their slices
//! change, and a proxy that has run for a year wants what one started now would.
//!
//! Beside them, [`dns`] and the [`gateway`] let a Service be reached by name. Each answers from the newest snapshot.
//! Real containers have a network of their own, and all that they need beyond the above is in [`pods`].
//! What NetworkPolicies allow them is in [`policy`].
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

pub mod accept;
mod descriptors;
mod dialer;
mod directory;
pub mod dns;
mod driver;
mod extra_port;
pub mod gateway;
pub mod pods;
pub mod policy;
mod routes;
mod socket;
mod traffic;

use kicksled_store::lock;

pub use descriptors::{quarter as quarter_of_descriptors, raise_descriptor_limit};
pub use dialer::{Connection, Dialer, StandIns};
pub use directory::{MAX_ALIASES, addresses_of, is_name, slices_of, swapped_ports};
pub use driver::problem::{Problem, Reporter};
pub use driver::proxy_status::{Closed, Listening, ProxyEvent, ProxyStatus};
pub use driver::run;
pub use extra_port::ExtraPorts;
pub use routes::route::{Affinity, Forwarding, Listener, Protocol, Role, Route, Routes, Target};
pub use routes::table::{RouteChanges, RouteTable};
pub use routes::{NodeAddress, OTHER_PROXY_LABEL, endpoints_of, routes};

type Snapshot = kicksled_store::Snapshot<kicksled_model::Object>;

//! A Kubernetes control plane in one small binary, or in your test's own process.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), kicksled::Error> {
//! let cluster = kicksled::Cluster::builder().manifests("examples/hello.yaml").start().await?;
//!
//! // Hand this to any Kubernetes client.
//! assert!(cluster.kubeconfig().contains(cluster.url()));
//!
//! // After a write, wait for its consequences instead of sleeping.
//! cluster.settled().await?;
//! # Ok(())
//! # }
//! ```
//!
//! This crate only wires the others together: the store, the API server, the controllers, the proxy, and
//! what explains them.
//! `docs/architecture.md` follows one `kubectl apply` through all of them.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod cli;
mod cluster;
mod error;

pub use cluster::{Builder, Cluster};
pub use error::{Error, ErrorKind};
pub use kicksled_apiserver::{Effect, Fault};

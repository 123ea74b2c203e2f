//! Pulls, loads, stores and unpacks container images.
//!
//! Start with `store.rs`, which describes the folder that all of a user's clusters share. `pull.rs` fills it from a
//! registry, `load.rs` from an archive, and `remove.rs` empties it. Each layer passes through `layers.rs`, which
//! verifies it, to `unpack.rs`, which runs in a helper process in the containers' user namespace.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod archive;
mod credentials;
mod digest;
mod download;
mod error;
mod helper;
mod http;
mod implied;
mod layers;
mod load;
mod locks;
mod manifest;
mod mirror;
mod pull;
mod reference;
mod registry;
mod remove;
mod store;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod tls;
#[cfg(target_os = "linux")]
mod unpack;

pub use self::credentials::{Credential, credentials_for};
pub use self::error::{Error, ErrorKind};
pub use self::helper::run_task;
pub use self::manifest::Config;
pub use self::mirror::Mirror;
pub use self::pull::Progress;
pub use self::reference::Reference;
pub use self::remove::Listed;
pub use self::store::{Image, Store};

/// How many of one image's layers are fetched and unpacked at once.
const MAX_PARALLEL_LAYERS: usize = 4;

//! The API server: one path for every request, whatever its kind.
//!
//! - [`registry`] says what a request means. It is synchronous, and knows no HTTP.
//! - `kinds` holds each kind's defaults, validation and columns, written with a `cursor`.
//! - `access` says who may do what: RBAC, and the tokens of ServiceAccounts.
//! - [`Api`] commits what the registry prepares.
//! - [`Server`] speaks HTTP over TLS.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod access;
mod api;
mod catalog;
mod credentials;
mod cursor;
mod error;
mod export;
mod http;
mod kinds;
pub mod registry;
mod user;
mod x509;

pub use access::default_roles;
pub use access::token::Token;
pub use api::Api;
pub use catalog::{Catalog, Kind};
pub use credentials::{Credentials, CredentialsError};
pub use error::ApiError;
pub use http::{Params, Server};
pub(crate) use user::User;

/// The release whose API is served. The suffix is build metadata, which version constraints ignore.
pub const KUBERNETES_VERSION: &str = "v1.34.3+kicksled";

/// This machine, under the names that Go gives it.
pub const OPERATING_SYSTEM: &str = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
pub const ARCHITECTURE: &str = match std::env::consts::ARCH.as_bytes() {
    b"x86_64" => "amd64",
    b"aarch64" => "arm64",
    _ => std::env::consts::ARCH,
};

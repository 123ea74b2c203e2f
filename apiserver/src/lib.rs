//! The API server: one path for every request, whatever its kind.
//!
//! - [`registry`] says what a request means. It is synchronous, and knows no HTTP.
//! - `kinds` holds each kind's strategy: its defaults, validation and columns, written with a `cursor`.
//! - [`admission`] is the chain of plugins that may change or refuse a request.
//! - `access` says who is calling and what they may do: certificates, tokens and RBAC.
//! - `custom` has the kinds that users define, `establish` grants their names, and `webhooks` calls their servers.
//! - `aggregation` passes the requests for some groups to other API servers.
//! - [`Api`] commits what the registry prepares.
//! - `http` has the [`Server`], which speaks HTTP over TLS.
//! - `faults` injects failures on request, and `export` turns the cluster back into manifests.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod access;
pub mod admission;
mod aggregation;
mod api;
mod catalog;
mod cursor;
mod custom;
mod derived;
mod error;
mod establish;
mod export;
mod faults;
mod headers;
mod http;
mod kind;
mod kinds;
pub mod registry;
mod resource_names;
mod webhooks;
mod write;

pub use access::credentials::{Credentials, CredentialsError, FRONT_PROXY_NAME, GivenTls};
pub use access::default_roles;
pub use access::token::{Token, TokenOrigin};
pub(crate) use access::user::User;
pub use admission::admission_plugins;
pub use aggregation::{
    AGGREGATOR, API_SERVICES, AggregatedKind, Check, Discovery, Extension, ExtensionNetwork, Extensions, Occasion,
};
pub use api::Api;
pub use catalog::Catalog;
pub use error::{ApiError, StatusReason};
pub use establish::establish;
pub use faults::{Effect, Fault, Faults};
pub use headers::header_items;
pub use http::{MessageType, Params, Server, Upgrade, WebSocket, Wire};
pub use kind::Kind;
pub use webhooks::{Call, Connection, Destination, Network, Stop, Unreached};

/// The release whose API is served. The suffix is build metadata, which version constraints ignore.
pub const KUBERNETES_VERSION: &str = "v1.34.3+kicksled";

/// The largest size of a request's body, or of an object.
const MAX_BYTES: usize = 3 << 20;

/// The writer of a CustomResourceDefinition's status. It is a part of the API, and cannot be switched off.
pub const DEFINITION_CONTROLLER: &str = "definitions";

/// This machine's system, under the name that Go gives it.
pub const OPERATING_SYSTEM: &str = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
/// This machine's processor, under the name that Go gives it.
pub const ARCHITECTURE: &str = match std::env::consts::ARCH.as_bytes() {
    b"x86_64" => "amd64",
    b"aarch64" => "arm64",
    _ => std::env::consts::ARCH,
};

/// The controller that fills in token Secrets, under whose name those fields are managed.
pub const TOKEN_CONTROLLER: &str = "serviceaccount-token";

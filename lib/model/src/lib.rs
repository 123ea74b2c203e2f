//! The Kubernetes vocabulary: objects, their schemas and encodings, selectors and patches.
//!
//! Everything here is a pure function of its arguments. There is no I/O and no clock, so the API server,
//! the controllers and the proxy can all use it, and each part can be tested alone.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

pub mod api;
pub mod conditions;
mod conform;
pub mod field_error;
pub mod fields;
pub mod format;
pub mod index;
pub mod json;
pub mod jsonpath;
pub mod manifest;
pub mod names;
mod object;
pub mod openapi;
pub mod patch;
pub mod pattern;
pub mod protobuf;
mod quantity;
pub mod schedule;
pub mod schema;
pub mod selector;
mod status;
pub mod time;
pub mod views;
pub mod well_known;
pub mod yaml;

pub use conform::{ConformError, conform};
pub use object::{NotAnObject, Object, append_json};
pub use quantity::{Quantity, QuantityError};
pub use status::Status;

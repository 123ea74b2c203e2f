//! Narrow readings of stored objects, for where parsing a whole [API type](crate::api) would cost too much.
//!
//! A view must fit whatever the schema allows, so that reading one cannot fail: every field has a default, and numbers
//! are as wide as the schema's.

mod definition;
mod pod_inputs;
mod pod_requests;
mod pod_summary;

use serde::Deserialize;

pub use self::definition::{DefinedVersion, Definition, KindNames};
pub use self::pod_inputs::{Input, PodInputs};
pub use self::pod_requests::resource_amount;
pub use self::pod_summary::{Digest, PodSummary};
use crate::api::ObjectMeta;

/// An object of any kind.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PartialObjectMetadata {
    pub metadata: ObjectMeta,
}

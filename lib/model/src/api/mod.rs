//! Rust types for the kinds that controllers, the proxy and the kubelet act on.
//!
//! The build script generates them from `schema/`, by the rules in `generate.rs`. The names are upstream's, with
//! fields in snake case. A field that is absent reads as empty, and is an `Option` only where absence has a meaning
//! of its own. The other files here add methods.
//!
//! An object stays JSON at rest. [`Resource::read`] parses it, and [`Json::write_changes`] writes back only what was
//! changed, so a typed write cannot drop or alter any other field. Code that reads every object of a large collection
//! uses the narrower [views](crate::views).

mod conditions;
mod container;
mod endpoints;
mod json;
mod lookup;
mod pod;
mod service;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use self::conditions::Conditions;
pub use self::json::Json;
use self::json::api_struct;
pub use self::lookup::{Lookup, Stored};
pub(crate) use self::pod::{is_finished, is_sidecar};
use crate::{Object, Quantity};

/// A kind of object that the store holds.
pub trait Resource: Json + Clone + DeserializeOwned {
    const API_VERSION: &'static str;
    const KIND: &'static str;
    /// Where the store keeps the kind: its plural, and its group if it has one.
    const COLLECTION: &'static str;

    /// Parses an object of this kind. This cannot fail, because a stored object conforms to the same schema.
    fn read(object: &Object) -> Self;

    fn metadata(&self) -> &ObjectMeta;

    fn metadata_mut(&mut self) -> &mut ObjectMeta;

    /// `None` if the kind's status has none.
    fn conditions_mut(&mut self) -> Option<&mut Conditions> {
        None
    }
}

macro_rules! api_resource {
    ($name:ident, $api_version:literal, $collection:literal $(, $status:ident)?) => {
        impl $name {
            pub const COLLECTION: &'static str = $collection;
        }

        impl Resource for $name {
            const API_VERSION: &'static str = $api_version;
            const KIND: &'static str = stringify!($name);
            const COLLECTION: &'static str = $collection;

            fn read(object: &Object) -> Self {
                let read = str::from_utf8(object.as_ref()).ok().and_then(|text| Self::parse(text).ok());
                read.expect("a stored object conforms to its schema")
            }

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }

            $(fn conditions_mut(&mut self) -> Option<&mut Conditions> {
                Some(&mut self.$status.conditions)
            })?
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/api.rs"));

/// A port's number or name, or a count or a percentage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IntOrString {
    Int(i32),
    String(String),
}

impl Default for IntOrString {
    fn default() -> Self {
        Self::Int(0)
    }
}

/// A string is in quotes.
impl fmt::Display for IntOrString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::String(text) => write!(f, "{text:?}"),
        }
    }
}

/// A time that is written to the microsecond. A plain `Timestamp` is written to the second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MicroTime(pub Timestamp);

/// Bytes, which JSON holds in base64.
#[derive(Clone, Default, PartialEq)]
pub struct ByteString(pub Vec<u8>);

/// Shows no content, since it may be a Secret's.
impl fmt::Debug for ByteString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.0.len())
    }
}

impl Default for Quantity {
    fn default() -> Self {
        "0".parse().expect("zero is a quantity")
    }
}

impl Node {
    pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

    pub fn has_evicting_taint(&self) -> bool {
        self.spec.taints.iter().any(|taint| taint.effect == "NoExecute")
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.is_true("Ready")
    }
}

fn write_port(f: &mut fmt::Formatter<'_>, number: i32, protocol: &str, name: &str) -> fmt::Result {
    if name.is_empty() { write!(f, "{number}/{protocol}") } else { write!(f, "{number}/{protocol} ({name})") }
}

/// A port number, if it is one.
pub fn port_number(number: i32) -> Option<u16> {
    u16::try_from(number).ok().filter(|&port| port != 0)
}

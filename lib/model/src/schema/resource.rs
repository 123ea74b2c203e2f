//! What discovery says about a resource.

use std::borrow::Cow::{self, Borrowed};

/// Built-in resources borrow their names from the binary, and custom ones own theirs.
type Name = Cow<'static, str>;

/// A collection that the API can serve, such as `services`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// Empty for the core group.
    pub group: Name,
    pub version: Name,
    pub kind: Name,
    pub plural: Name,
    pub singular: Name,
    pub namespaced: bool,
    pub short_names: Cow<'static, [Name]>,
    pub categories: Cow<'static, [Name]>,
    pub verbs: &'static [&'static str],
    pub subresources: Cow<'static, [Subresource]>,
}

/// A path below an object, such as `status`. Its group, version and kind are those of its body, which need not be
/// the object's: a Deployment's `scale` is an `autoscaling/v1` Scale.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subresource {
    pub name: &'static str,
    pub group: Name,
    pub version: Name,
    pub kind: Name,
    pub verbs: &'static [&'static str],
}

/// Every resource that Kubernetes serves by default, by group and version, with the core group first.
pub static RESOURCES: &[Resource] = include!(concat!(env!("OUT_DIR"), "/resources.rs"));

impl Resource {
    /// The `apiVersion` of its objects, such as `v1` or `apps/v1`.
    pub fn api_version(&self) -> String {
        api_version(&self.group, &self.version)
    }
}

impl Subresource {
    /// The `apiVersion` of its body.
    pub fn api_version(&self) -> String {
        api_version(&self.group, &self.version)
    }
}

pub(crate) fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

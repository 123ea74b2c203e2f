//! How schemas are stored.
//!
//! Types refer to one another by index, so a type can contain itself and nothing needs a reference count. Every
//! string and slice is a `Cow`: the built-in table borrows them all from the binary, and a table built at run time
//! can own them and be dropped like any other value.

use std::borrow::Cow;

use super::declared::Declared;

#[derive(Debug)]
pub(crate) struct Table {
    pub(super) nodes: Cow<'static, [SchemaNode]>,
    pub(super) structs: Cow<'static, [Struct]>,
    pub(super) declared: Vec<Declared>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NodeId(pub(super) u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct StructId(pub(super) u32);

/// A type as one field uses it: two lists of the same struct may merge by different keys.
#[derive(Clone, Debug)]
pub(super) struct SchemaNode {
    pub(super) shape: Shape,
    /// Most nodes have none, so a list is smaller than a field for each. A fact with several values repeats.
    pub(super) facts: Cow<'static, [(Fact, Cow<'static, str>)]>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Bool,
    Int32,
    Int64,
    Float64,
    String,
    /// Base64 in JSON.
    Bytes,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// Any JSON at all.
    Json,
    List(NodeId),
    /// A list that protobuf wraps in a message, since a map's value cannot repeat.
    WrappedList(NodeId),
    Map(NodeId),
    Struct(StructId),
    /// A struct in protobuf. JSON holds just one of its fields, and the value's type tells which.
    Union(StructId),
    /// What a user has declared, by its place in the table.
    Declared(u32),
    /// Stands for a node of the built-in table, and is never seen through a `Schema`.
    Builtin(NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fact {
    PatchStrategy,
    PatchMergeKey,
    ListType,
    ListMapKey,
    MapType,
    /// As JSON text.
    Default,
    Enum,
}

#[derive(Clone, Debug)]
pub(crate) struct Struct {
    /// Its name in OpenAPI, such as `io.k8s.api.core.v1.Pod`.
    pub(crate) name: Cow<'static, str>,
    /// Server-side apply replaces it whole.
    pub(crate) atomic: bool,
    /// In the order of their numbers.
    pub(crate) fields: Cow<'static, [Field]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) name: Cow<'static, str>,
    /// Its number in protobuf, or 0 if only JSON carries it.
    pub(crate) number: u32,
    pub(crate) node: NodeId,
    pub(crate) presence: Presence,
    pub(crate) required: bool,
}

/// How JSON shows a field that is unset or empty. Upstream gets this from its Go types and their tags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Presence {
    /// Left out when unset. A zero is kept: `replicas: 0` is not the same as no `replicas`.
    Optional,
    /// Left out when unset, zero or empty.
    OmitEmpty,
    /// `null` when unset.
    Nullable,
    /// Its zero value when unset.
    Always,
    /// A struct whose fields JSON shows as its owner's.
    Inline,
}

//! What each kind looks like: its fields, their types, and how they merge.
//!
//! Upstream knows this through a Go struct for each type, and generated code for each job. Here it is data, and each
//! job is one walk over a JSON tree with a [`Schema`] beside it: checking a body, reading protobuf, merging a patch,
//! writing OpenAPI. The built-in schemas come from the tables in `lib/model/schema`, compiled into the binary, and
//! a custom kind's is a [`DeclaredSchema`].
//!
//! ```
//! use kicksled_model::schema::Schema;
//!
//! let ports = Schema::builtin("v1", "Service").and_then(|service| service.field("spec")?.field("ports"));
//! assert_eq!(ports.and_then(Schema::patch_merge_key), Some("port"));
//! ```

mod declared;
mod resource;
mod table;

use std::fmt;

use serde_json::Value;

pub use declared::DeclaredSchema;
pub(crate) use resource::api_version;
pub use resource::{RESOURCES, Resource, Subresource};
pub(crate) use table::{Fact, Field, NodeId, Presence, Shape, Struct, StructId};
use table::{SchemaNode, Table};

/// `TABLE`, and `KINDS`: each kind's name, API version (`*` for any) and node, sorted.
mod builtin {
    use std::borrow::Cow::Borrowed;

    use super::table::{Fact, Field, NodeId, Presence, SchemaNode, Shape, Struct, StructId, Table};

    include!(concat!(env!("OUT_DIR"), "/types.rs"));
}

/// The schema of one value: a whole object, or anything inside one.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    table: &'a Table,
    node: &'a SchemaNode,
}

impl Schema<'static> {
    /// The schema of a built-in kind or of its list. `DeleteOptions` and `Status` belong to every API version.
    pub fn builtin(api_version: &str, kind: &str) -> Option<Self> {
        let first = builtin::KINDS.partition_point(|&(name, ..)| name < kind);
        let mut versions = builtin::KINDS[first..].iter().take_while(|&&(name, ..)| name == kind);
        let &(.., node) = versions.find(|&&(_, version, _)| version == api_version || version == "*")?;
        Some(Schema::new(&builtin::TABLE, node))
    }

    fn metadata_node() -> Option<NodeId> {
        let schema = Self::builtin("v1", "Secret")?;
        let Shape::Struct(id) = schema.shape() else { return None };
        schema.find_field(id, "metadata").map(|field| field.node)
    }
}

impl<'a> Schema<'a> {
    /// A struct's field, or any value of a map. `None` if there is no such field.
    pub fn field(self, name: &str) -> Option<Self> {
        match self.shape() {
            Shape::Struct(id) => self.find_field(id, name).map(|field| self.at(field.node)),
            Shape::Map(values) => Some(self.at(values)),
            Shape::Declared(_) => self.declared()?.field(name).map(|node| self.at(node)),
            _ => None,
        }
    }

    /// A list's items. `None` if this is not a list.
    pub fn items(self) -> Option<Self> {
        match self.shape() {
            Shape::List(items) | Shape::WrappedList(items) => Some(self.at(items)),
            Shape::Declared(_) => self.declared()?.items.map(|node| self.at(node)),
            _ => None,
        }
    }

    /// Whether the value may take more than one shape, so that [`field`](Self::field) cannot say what is inside.
    pub fn is_free_form(self) -> bool {
        matches!(self.shape(), Shape::Json | Shape::Union(_) | Shape::Declared(_))
    }

    /// For a union, the schema of the member that this value is. Otherwise the schema itself.
    pub fn taken_by(self, value: &Value) -> Self {
        let Shape::Union(id) = self.shape() else { return self };
        self.choose(id, value).map_or(self, |field| self.at(field.node))
    }

    /// Whether a strategic merge patch merges into this list. Other lists are replaced.
    pub fn patch_merges(self) -> bool {
        self.facts(Fact::PatchStrategy).any(|strategy| strategy == "merge")
    }

    /// Whether a strategic merge patch replaces this object whole. Other objects are merged.
    pub fn patch_replaces(self) -> bool {
        self.facts(Fact::PatchStrategy).any(|strategy| strategy == "replace")
    }

    /// The field by which a strategic merge patch tells this list's items apart.
    pub fn patch_merge_key(self) -> Option<&'a str> {
        self.facts(Fact::PatchMergeKey).next()
    }

    fn new(table: &'a Table, node: NodeId) -> Self {
        match &table.nodes[node.0 as usize] {
            &SchemaNode { shape: Shape::Builtin(node), .. } => Self::new(&builtin::TABLE, node),
            node => Self { table, node },
        }
    }

    pub(crate) fn shape(self) -> Shape {
        self.node.shape
    }

    pub(crate) fn facts(self, wanted: Fact) -> impl Iterator<Item = &'a str> {
        self.node.facts.iter().filter(move |(fact, _)| *fact == wanted).map(|(_, value)| &**value)
    }

    /// Another node of the same table.
    pub(crate) fn at(self, node: NodeId) -> Self {
        Self::new(self.table, node)
    }

    /// A struct of the same table.
    pub(crate) fn structure(self, id: StructId) -> &'a Struct {
        &self.table.structs[id.0 as usize]
    }

    /// The struct that a field inlines, if it does.
    pub(crate) fn inlined(self, field: &Field) -> Option<StructId> {
        if field.presence != Presence::Inline {
            return None;
        }
        let Shape::Struct(id) = self.at(field.node).shape() else { return None };
        Some(id)
    }

    /// The field that JSON knows by this name.
    pub(crate) fn find_field(self, id: StructId, name: &str) -> Option<&'a Field> {
        self.structure(id).fields.iter().find_map(|field| match self.inlined(field) {
            Some(inlined) => self.find_field(inlined, name),
            None => (field.name == name).then_some(field),
        })
    }

    /// The field of a union that a value of this JSON type stands for.
    pub(crate) fn choose(self, id: StructId, value: &Value) -> Option<&'a Field> {
        self.structure(id).fields.iter().find(|field| match self.at(field.node).shape() {
            Shape::Bool => value.is_boolean(),
            Shape::List(_) => value.is_array(),
            _ => value.is_object(),
        })
    }
}

/// Shows the one node, not the whole table behind it.
impl fmt::Debug for Schema<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.fmt(f)
    }
}

//! The schemas that users declare, in CustomResourceDefinitions.
//!
//! An `openAPIV3Schema` compiles to a [`Table`] like the built-in one, so whatever walks a [`Schema`] works on custom
//! objects too. A declared node differs in two ways. A value of the wrong type is not refused on the way in, but
//! [reported](check) with all else that is wrong. And the node carries defaults and constraints, which a built-in kind
//! has as code.

mod check;
mod constraint;
mod defaults;
mod prune;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use self::constraint::Constraint;
use super::table::{SchemaNode, Table};
use super::{Fact, NodeId, Schema, Shape};
use crate::conform::Path;
use crate::json::items;

/// Accepts any value, and prunes nothing.
const OPEN: NodeId = NodeId(0);
/// Accepts any value, and prunes all of its fields.
const CLOSED: NodeId = NodeId(1);
const METADATA: NodeId = NodeId(2);

/// The schema of one version of a custom kind.
#[derive(Debug)]
pub struct DeclaredSchema(Table, NodeId);

/// What one level of an `openAPIV3Schema` says.
#[derive(Debug, Default)]
pub(crate) struct Declared {
    /// It is a whole or an embedded resource, so it has `apiVersion`, `kind` and `metadata` even if it omits them.
    is_resource: bool,
    is_nullable: bool,
    properties: BTreeMap<Box<str>, NodeId>,
    /// For the fields that are no properties. Without it they are pruned.
    others: Option<NodeId>,
    pub(super) items: Option<NodeId>,
    /// With its length as JSON.
    default: Option<(Value, usize)>,
    constraints: Vec<Constraint>,
}

impl DeclaredSchema {
    /// Takes any `JSONSchemaProps`. Invalid parts are ignored here, since validation reports them.
    pub fn compile(source: &Value) -> Self {
        let mut compiler = Compiler::default();
        compiler.push(Declared { is_nullable: true, others: Some(OPEN), ..Declared::default() }, Vec::new());
        compiler.push(Declared { is_nullable: true, ..Declared::default() }, Vec::new());
        let metadata = Schema::metadata_node().expect("a Secret has metadata");
        compiler.nodes.push(SchemaNode { shape: Shape::Builtin(metadata), facts: Cow::Borrowed(&[]) });

        let root = compiler.add(source, false);
        if let Some(root) = compiler.declared.last_mut() {
            root.is_resource = true;
        }
        Self(Table { nodes: compiler.nodes.into(), structs: Cow::Borrowed(&[]), declared: compiler.declared }, root)
    }

    /// The schema of a whole object.
    pub fn root(&self) -> Schema<'_> {
        Schema::new(&self.0, self.1)
    }
}

impl Declared {
    pub(super) fn field(&self, name: &str) -> Option<NodeId> {
        let declared = self.properties.get(name).copied();
        match name {
            "metadata" if self.is_resource => Some(METADATA),
            "apiVersion" | "kind" if self.is_resource => declared.or(Some(CLOSED)),
            _ => declared.or(self.others),
        }
    }

    fn step<'a>(&self, path: &'a Path, name: &'a str) -> Path<'a> {
        if self.names(name) { path.key(name) } else { path.entry(name) }
    }

    /// Whether this is a field of a struct, as against a key of a map.
    pub(crate) fn names(&self, name: &str) -> bool {
        self.properties.contains_key(name) || (self.is_resource && matches!(name, "apiVersion" | "kind" | "metadata"))
    }
}

#[derive(Default)]
struct Compiler {
    nodes: Vec<SchemaNode>,
    declared: Vec<Declared>,
}

impl Compiler {
    /// A list that keeps unknown fields has its items keep theirs.
    fn add(&mut self, source: &Value, is_in_open_list: bool) -> NodeId {
        let is_open = is_in_open_list || source["x-kubernetes-preserve-unknown-fields"] == true;
        let properties = source["properties"].as_object().into_iter().flatten();
        let declared = Declared {
            is_resource: source["x-kubernetes-embedded-resource"] == true,
            is_nullable: source["nullable"] == true,
            properties: properties.map(|(name, property)| (name.as_str().into(), self.add(property, false))).collect(),
            others: match &source["additionalProperties"] {
                values @ Value::Object(_) => Some(self.add(values, false)),
                Value::Bool(_) => Some(CLOSED),
                _ => is_open.then_some(OPEN),
            },
            items: source["items"].is_object().then(|| self.add(&source["items"], is_open)),
            default: source.get("default").filter(|it| !it.is_null()).map(|it| (it.clone(), it.to_string().len())),
            constraints: Constraint::read(source, |nested| self.add(nested, false)),
        };

        let fact = |fact, value: &Value| Some((fact, Cow::Owned(value.as_str()?.to_owned())));
        let keys = items(&source["x-kubernetes-list-map-keys"]).map(|key| fact(Fact::ListMapKey, key));
        // A value that may be of any type cannot be divided between managers.
        let map_type = if source["type"].is_null() { &"atomic".into() } else { &source["x-kubernetes-map-type"] };
        let merging = [fact(Fact::ListType, &source["x-kubernetes-list-type"]), fact(Fact::MapType, map_type)];
        let facts = keys.chain(merging).flatten().collect();
        self.push(declared, facts)
    }

    fn push(&mut self, declared: Declared, facts: Vec<(Fact, Cow<'static, str>)>) -> NodeId {
        self.nodes.push(SchemaNode { shape: Shape::Declared(self.declared.len() as u32), facts: facts.into() });
        self.declared.push(declared);
        NodeId(self.nodes.len() as u32 - 1)
    }
}

impl<'a> Schema<'a> {
    pub(crate) fn declared(self) -> Option<&'a Declared> {
        let Shape::Declared(index) = self.shape() else { return None };
        self.table.declared.get(index as usize)
    }

    /// A field as the user declared it, even if it is a resource's `metadata`, of which they may constrain the name.
    fn stated_field(self, name: &str) -> Option<Self> {
        let declared = self.declared()?;
        let others = declared.others.filter(|_| !declared.names(name));
        declared.properties.get(name).copied().or(others).map(|node| self.at(node))
    }
}

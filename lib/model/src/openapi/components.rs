//! Schemas in OpenAPI's words. Each struct is written once, under upstream's name for it, and referred to elsewhere.

use serde_json::{Map, Value, json};

use super::v2::{self, PRESERVES_UNKNOWN};
use super::{Kind, Version, descriptions};
use crate::json::items;
use crate::schema::{Fact, Schema, Shape, StructId, api_version};

const QUANTITY: &str = "api.resource.Quantity";
const INT_STR: &str = "util.intstr.IntOrString";

/// The named schemas that the document has referred to so far.
pub(super) struct Components {
    pub(super) version: Version,
    pub(super) schemas: Map<String, Value>,
}

impl Components {
    /// A reference to a kind's schema, marked so that clients can find it by that kind.
    pub(super) fn kind(&mut self, kind: Kind) -> Value {
        if self.schemas.contains_key(&custom_name(kind)) {
            return self.reference(&custom_name(kind));
        }
        let schema = Schema::builtin(&api_version(kind.group, kind.version), kind.kind);
        let Some((schema, Shape::Struct(id))) = schema.map(|schema| (schema, schema.shape())) else { return json!({}) };
        let reference = self.structure(schema, id);
        let described = &mut self.schemas[&*schema.structure(id).name];
        described["x-kubernetes-group-version-kind"] = json!([kind.to_json()]);
        describe_root(described);
        reference
    }

    /// Adds a custom kind and its list.
    pub(super) fn declare(&mut self, kind: Kind, list: Kind, schema: Value) {
        let metadata = |of| Schema::builtin("v1", of).and_then(|schema| schema.field("metadata"));
        let [object_metadata, list_metadata] =
            ["Secret", "SecretList"].map(|of| metadata(of).map(|schema| self.describe(schema)).unwrap_or_default());
        let items = json!({"type": "array", "items": self.reference(&custom_name(kind))});
        let list_schema = json!({"type": "object", "required": ["items"], "properties": {"items": items}});
        let mut schema = if schema.is_object() { schema } else { json!({"type": "object"}) };
        if self.version == Version::V2 {
            v2::convert(&mut schema);
        }
        complete_embedded(&mut schema, &object_metadata, self.version);
        for (kind, mut schema, metadata) in [(kind, schema, &object_metadata), (list, list_schema, &list_metadata)] {
            if self.version.can_list_fields(&schema) {
                complete(&mut schema, metadata);
            } else {
                schema = json!({"type": "object"});
            }
            schema["x-kubernetes-group-version-kind"] = json!([kind.to_json()]);
            self.schemas.insert(custom_name(kind), schema);
        }
    }

    fn describe(&mut self, schema: Schema) -> Value {
        let mut described = self.shape(schema);
        // OpenAPI 3.0 ignores whatever stands beside a `$ref`.
        if self.version == Version::V3 && described.get("$ref").is_some() {
            described = json!({"allOf": [described]});
        }
        for (fact, key) in [
            (Fact::PatchStrategy, "x-kubernetes-patch-strategy"),
            (Fact::PatchMergeKey, "x-kubernetes-patch-merge-key"),
            (Fact::ListType, "x-kubernetes-list-type"),
            (Fact::ListMapKey, "x-kubernetes-list-map-keys"),
            (Fact::MapType, "x-kubernetes-map-type"),
            (Fact::Default, "default"),
            (Fact::Enum, "enum"),
        ] {
            let values = Vec::from_iter(schema.facts(fact));
            described[key] = match (fact, &values[..]) {
                (_, []) => continue,
                (Fact::Default, _) if self.version == Version::V2 => continue,
                (Fact::ListMapKey | Fact::Enum, _) => values.into(),
                (Fact::Default, [text]) => serde_json::from_str(text).expect("the table holds defaults as JSON"),
                _ => values.join(",").into(),
            };
        }
        described
    }

    fn shape(&mut self, schema: Schema) -> Value {
        let (time, is_v2) = (|| json!({"type": "string", "format": "date-time"}), self.version == Version::V2);
        match schema.shape() {
            Shape::Bool => json!({"type": "boolean"}),
            Shape::Int32 => json!({"type": "integer", "format": "int32"}),
            Shape::Int64 => json!({"type": "integer", "format": "int64"}),
            Shape::Float64 => json!({"type": "number", "format": "double"}),
            Shape::String => json!({"type": "string"}),
            Shape::Bytes => json!({"type": "string", "format": "byte"}),
            Shape::Time => self.leaf("apis.meta.v1.Time", time()),
            Shape::MicroTime => self.leaf("apis.meta.v1.MicroTime", time()),
            Shape::Quantity if is_v2 => self.leaf(QUANTITY, json!({"type": "string"})),
            Shape::Quantity => self.leaf(QUANTITY, json!({"oneOf": [{"type": "string"}, {"type": "number"}]})),
            Shape::IntOrString if is_v2 => self.leaf(INT_STR, json!({"type": "string", "format": "int-or-string"})),
            Shape::IntOrString => self
                .leaf(INT_STR, json!({"format": "int-or-string", "oneOf": [{"type": "integer"}, {"type": "string"}]})),
            Shape::Json | Shape::Union(_) | Shape::Declared(_) | Shape::Builtin(_) if is_v2 => json!({}),
            Shape::Json | Shape::Union(_) | Shape::Declared(_) | Shape::Builtin(_) => json!({PRESERVES_UNKNOWN: true}),
            Shape::List(items) | Shape::WrappedList(items) => {
                json!({"type": "array", "items": self.describe(schema.at(items))})
            }
            Shape::Map(values) => json!({"type": "object", "additionalProperties": self.describe(schema.at(values))}),
            Shape::Struct(id) => self.structure(schema, id),
        }
    }

    /// These have names of their own so that `kubectl explain` says `<Quantity>`.
    fn leaf(&mut self, name: &str, described: Value) -> Value {
        let name = format!("io.k8s.apimachinery.pkg.{name}");
        self.schemas.entry(&name).or_insert(described);
        self.reference(&name)
    }

    fn structure(&mut self, schema: Schema, id: StructId) -> Value {
        let structure = schema.structure(id);
        let name = &*structure.name;
        if !self.schemas.contains_key(name) {
            // Claim the name first: a struct may contain itself.
            self.schemas.insert(name.to_owned(), Value::Null);
            let mut described = json!({"type": "object"});
            let mut required = Vec::new();
            self.add_fields(schema, id, &mut described, &mut required);
            if !required.is_empty() {
                described["required"] = required.into();
            }
            if structure.atomic {
                described["x-kubernetes-map-type"] = "atomic".into();
            }
            self.schemas[name] = described;
        }
        self.reference(name)
    }

    fn add_fields<'a>(&mut self, schema: Schema<'a>, id: StructId, described: &mut Value, required: &mut Vec<&'a str>) {
        for field in schema.structure(id).fields.iter() {
            match schema.inlined(field) {
                Some(inlined) => self.add_fields(schema, inlined, described, required),
                None => described["properties"][&*field.name] = self.describe(schema.at(field.node)),
            }
            if let Some(text) = descriptions::of(&schema.structure(id).name, &field.name) {
                described["properties"][&*field.name]["description"] = text.into();
            }
            if field.required {
                required.push(&field.name);
            }
        }
    }

    fn reference(&self, name: &str) -> Value {
        let section = if self.version == Version::V2 { "definitions" } else { "components/schemas" };
        json!({"$ref": format!("#/{section}/{name}")})
    }
}

/// As in `com.example.v1.Widget`.
fn custom_name(kind: Kind) -> String {
    Vec::from_iter(kind.group.rsplit('.').chain([kind.version, kind.kind])).join(".")
}

/// Adds the fields that every resource has without declaring them.
fn complete(schema: &mut Value, metadata: &Value) {
    for name in ["apiVersion", "kind"] {
        schema["properties"][name] = json!({"type": "string"});
    }
    schema["properties"]["metadata"] = metadata.clone();
    describe_root(schema);
}

fn describe_root(schema: &mut Value) {
    let is_list = schema["properties"]["metadata"].to_string().contains(".ListMeta");
    for (name, field) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if let Some(text) = descriptions::of_root(name, is_list) {
            field["description"] = text.into();
        }
    }
}

fn complete_embedded(schema: &mut Value, metadata: &Value, version: Version) {
    nested_schemas(schema).for_each(|nested| complete_embedded(nested, metadata, version));
    if schema["x-kubernetes-embedded-resource"] == true && version.can_list_fields(schema) {
        complete(schema, metadata);
        let stated = items(&schema["required"]).filter(|name| *name != "kind" && *name != "apiVersion").cloned();
        schema["required"] = stated.chain(["kind".into(), "apiVersion".into()]).collect();
    } else if version == Version::V3 && schema["x-kubernetes-int-or-string"] == true && schema["anyOf"].is_null() {
        schema["anyOf"] = json!([{"type": "integer"}, {"type": "string"}]);
    }
}

/// The schemas of a schema's fields, items or values.
pub(super) fn nested_schemas(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    schema.as_object_mut().into_iter().flatten().flat_map(|(keyword, value)| match (&**keyword, value) {
        ("properties", Value::Object(all)) => Vec::from_iter(all.values_mut()),
        ("items" | "additionalProperties", nested) => vec![nested],
        _ => Vec::new(),
    })
}

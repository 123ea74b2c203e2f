//! Fits a JSON tree to its schema.
//!
//! Upstream decodes each body into a Go struct, and encodes that struct for every answer. Much of what clients see is
//! a side effect of that trip: unknown fields vanish, `"labels": {}` disappears while `"resources": {}` appears, `0.5`
//! CPUs become `"500m"`. [`conform`] has the same effect, in place. Afterwards equal objects are equal trees, and
//! every field has the type that its schema promises, so no later step has to check a type.

mod leaf;
mod path;

use serde_json::{Map, Value};

pub(crate) use self::leaf::whole;
pub(crate) use self::path::Path;
use crate::schema::{Field, Presence, Schema, Shape, StructId};

/// As upstream. A path may be long, so a body full of unknown fields must not cost a path for each.
const MAX_UNKNOWN_REPORTED: usize = 100;

/// A value that its field cannot hold. The value is not repeated, as it may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{} {problem}", if path.is_empty() { "the object" } else { path })]
#[non_exhaustive]
pub struct ConformError {
    /// Such as `spec.ports[0].port`. Empty for the object itself.
    pub path: String,
    /// Such as `must be a string`.
    pub problem: &'static str,
}

pub(crate) type Result<T = ()> = std::result::Result<T, ConformError>;

/// Makes `value` what upstream would hold after decoding it, and returns the sorted paths of the unknown fields that
/// this removed (at most 100). The outermost `apiVersion` and `kind` are left alone. A second run changes nothing.
///
/// ```
/// use kicksled_model::{conform, schema::Schema};
/// use serde_json::json;
///
/// let mut quota = json!({"spec": {"hard": {"cpu": 0.5}, "scopes": [], "hrad": {}}});
/// let unknown = conform(Schema::builtin("v1", "ResourceQuota").unwrap(), &mut quota).unwrap();
///
/// assert_eq!(quota, json!({"metadata": {}, "spec": {"hard": {"cpu": "500m"}}, "status": {}}));
/// assert_eq!(unknown, ["spec.hrad"]);
/// ```
pub fn conform(schema: Schema<'_>, value: &mut Value) -> Result<Vec<String>> {
    let mut walk = Walk { unknown: Vec::new() };
    walk.value(schema, value, &Path::ROOT)?;
    walk.unknown.sort();
    Ok(walk.unknown)
}

pub(crate) struct Walk {
    unknown: Vec<String>,
}

impl Walk {
    pub(crate) fn value(&mut self, schema: Schema, value: &mut Value, path: &Path) -> Result {
        let shape = schema.shape();
        if value.is_null() {
            *value = zero(shape);
        }
        path.check_depth(value)?;
        if let Some(declared) = schema.declared() {
            return declared.prune(self, schema, value, path);
        }
        match (shape, value) {
            (_, Value::Null) => Ok(()),
            (Shape::Struct(id), Value::Object(object)) => self.structure(schema, id, object, path),
            (Shape::Union(id), value) => self.union(schema, id, value, path),
            // Whatever is inside free-form JSON is free-form too.
            (Shape::Map(_) | Shape::Json, Value::Object(map)) => {
                path.check_keys(map)?;
                map.sort_keys();
                let values = schema.field("").unwrap_or(schema);
                map.iter_mut().try_for_each(|(key, value)| self.value(values, value, &path.key(key)))
            }
            (Shape::List(_) | Shape::WrappedList(_) | Shape::Json, Value::Array(list)) => {
                let items = schema.items().unwrap_or(schema);
                list.iter_mut().enumerate().try_for_each(|(index, item)| self.value(items, item, &path.index(index)))
            }
            (_, value) => leaf::conform(shape, value).ok_or_else(|| path.error(expectation(shape))),
        }
    }

    pub(crate) fn note_unknown(&mut self, path: &Path) {
        if self.unknown.len() < MAX_UNKNOWN_REPORTED {
            self.unknown.push(path.to_string());
        }
    }

    fn structure(&mut self, schema: Schema, id: StructId, object: &mut Map<String, Value>, path: &Path) -> Result {
        let known = self.fields(schema, id, object, path)?;
        // Keys are sorted already, unless another crate turns on serde_json's feature `preserve_order`.
        object.sort_keys();
        if known < object.len() {
            object.retain(|name, _| {
                let is_known = schema.find_field(id, name).is_some();
                if !is_known {
                    self.note_unknown(&path.key(name));
                }
                is_known
            });
        }
        Ok(())
    }

    /// Conforms each field of the struct, and counts those that the object then holds.
    fn fields(&mut self, schema: Schema, id: StructId, object: &mut Map<String, Value>, path: &Path) -> Result<usize> {
        let mut held = 0;
        for field in schema.structure(id).fields.iter() {
            held += match schema.inlined(field) {
                Some(inlined) => self.fields(schema, inlined, object, path)?,
                None if path.is_root() && matches!(&*field.name, "apiVersion" | "kind") => {
                    usize::from(object.contains_key(&*field.name))
                }
                None => usize::from(self.field(schema.at(field.node), field, object, path)?),
            };
        }
        Ok(held)
    }

    /// Conforms one field, and tells whether the object then holds it.
    fn field(&mut self, schema: Schema, field: &Field, object: &mut Map<String, Value>, path: &Path) -> Result<bool> {
        let name = &*field.name;
        let value = match (object.get_mut(name), field.presence) {
            (Some(value), _) => value,
            (None, Presence::Always | Presence::Nullable) => object.entry(name).or_insert(Value::Null),
            (None, _) => return Ok(false),
        };
        if !value.is_null() || field.presence == Presence::Always {
            self.value(schema, value, &path.key(name))?;
        }
        let left_out = match field.presence {
            Presence::Optional => value.is_null(),
            Presence::OmitEmpty => value.is_null() || *value == zero(schema.shape()),
            _ => false,
        };
        if left_out {
            object.remove(name);
        }
        Ok(!left_out)
    }

    fn union(&mut self, schema: Schema, id: StructId, value: &mut Value, path: &Path) -> Result {
        let choice = schema.choose(id, value).ok_or_else(|| path.error(expectation(schema.shape())))?;
        // Upstream drops the unknown fields inside a union without a word, even when asked to be strict.
        let reported = self.unknown.len();
        self.value(schema.at(choice.node), value, path)?;
        self.unknown.truncate(reported);
        if value.as_array().is_some_and(Vec::is_empty) {
            *value = Value::Null;
        }
        Ok(())
    }
}

/// What a value is when nobody has set it.
fn zero(shape: Shape) -> Value {
    match shape {
        Shape::Bool => false.into(),
        Shape::Int32 | Shape::Int64 | Shape::Float64 | Shape::IntOrString => 0.into(),
        Shape::String | Shape::Bytes => "".into(),
        Shape::Quantity => "0".into(),
        Shape::Time | Shape::MicroTime | Shape::Json | Shape::Union(_) => Value::Null,
        Shape::Declared(_) | Shape::Builtin(_) => Value::Null,
        Shape::List(_) | Shape::WrappedList(_) => Value::Array(Vec::new()),
        Shape::Map(_) | Shape::Struct(_) => Value::Object(Map::new()),
    }
}

fn expectation(shape: Shape) -> &'static str {
    match shape {
        Shape::Bool => "must be true or false",
        Shape::Int32 => "must be an integer that fits in 32 bits",
        Shape::Int64 => "must be an integer that fits in 64 bits",
        Shape::Float64 => "must be a number",
        Shape::String => "must be a string",
        Shape::Bytes => "must be a string of base64",
        Shape::Time => "must be a time such as 2024-05-06T07:08:09Z",
        Shape::MicroTime => "must be a time with microseconds, such as 2024-05-06T07:08:09.000000Z",
        Shape::Quantity => "must be a quantity, such as 2, 100m, 1.5Gi or 1e6",
        Shape::IntOrString => "must be a string, or an integer that fits in 32 bits",
        Shape::List(_) | Shape::WrappedList(_) => "must be a list",
        _ => "must be an object",
    }
}

//! An OpenAPI schema as CEL sees it: a type for each place, and how large its value can get.
//!
//! Where the schema sets no bound, the size of a request does: three megabytes hold at most 1.5 million numbers, but
//! far fewer objects that each require a long field.

use std::borrow::Cow;
use std::sync::Arc;

use kicksled_model::json;
use serde_json::Value;

use crate::types::Type;

pub(crate) const MAX_REQUEST: u64 = 3 << 20;
/// A request, less the quotes or brackets around its one value.
const MAX_CONTENT: u64 = MAX_REQUEST - 2;

const RESERVED: &str = "true false null in as break const continue else for function if import let loop package \
    namespace return var void while";
const ESCAPES: [(&str, &str); 4] = [("__underscores__", "__"), ("__dot__", "."), ("__dash__", "-"), ("__slash__", "/")];

/// For JSON that has no schema.
pub(crate) static DYNAMIC: Shape = Shape { kind: Kind::Dynamic, max_size: MAX_CONTENT, min_json: 1 };

pub(crate) struct Shape {
    pub(crate) kind: Kind,
    /// The most items, entries or bytes. Zero for numbers and objects.
    pub(crate) max_size: u64,
    /// The length of the shortest value, written as JSON.
    pub(crate) min_json: u64,
}

pub(crate) enum Kind {
    /// Has no type, so a rule cannot name it.
    Hidden,
    Dynamic,
    /// With the name of its type.
    Scalar(&'static str),
    List(Arc<Shape>, Identity),
    Map(Arc<Shape>),
    /// Sorted by name.
    Object(Vec<(Box<str>, Arc<Shape>)>),
}

/// What makes an item of one list the same item as one of another: `x-kubernetes-list-type`.
pub(crate) enum Identity {
    Position,
    Value,
    Keys(Vec<String>),
}

impl Identity {
    pub(crate) fn of(schema: &Value) -> Self {
        match schema["x-kubernetes-list-type"].as_str() {
            Some("set") => Self::Value,
            Some("map") => Self::Keys(strings(&schema["x-kubernetes-list-map-keys"]).map(str::to_owned).collect()),
            _ => Self::Position,
        }
    }

    /// The values of an item's keys as one text, if this is a list with keys.
    pub(crate) fn key(&self, item: &serde_json::Map<String, Value>) -> Option<String> {
        let Self::Keys(keys) = self else { return None };
        Some(keys.iter().map(|key| format!("{},", item.get(key).unwrap_or(&Value::Null))).collect())
    }
}

impl Shape {
    pub(crate) fn new(schema: &Value, is_root: bool) -> Arc<Self> {
        let max_length = bound(schema, "maxLength");
        // A character may take four bytes.
        let max_bytes = max_length.map(|length| length.saturating_mul(4));
        let (kind, max_size, min_json) = match (schema["type"].as_str(), schema["format"].as_str()) {
            _ if schema["x-kubernetes-int-or-string"] == true => (Kind::Dynamic, max_bytes.unwrap_or(MAX_CONTENT), 1),
            (Some("boolean"), _) => (Kind::Scalar("bool"), 0, 4),
            (Some("integer"), _) => (Kind::Scalar("int"), 0, 1),
            (Some("number"), _) => (Kind::Scalar("double"), 0, 1),
            (Some("string"), Some("byte")) => (Kind::Scalar("bytes"), max_length.unwrap_or(MAX_CONTENT), 2),
            (Some("string"), Some("duration")) => (Kind::Scalar("duration"), 32, 3),
            (Some("string"), Some("date")) => (Kind::Scalar("timestamp"), 12, 12),
            (Some("string"), Some("date-time")) => (Kind::Scalar("timestamp"), 32, 21),
            (Some("string"), _) => {
                let longest_choice = strings(&schema["enum"]).map(|choice| choice.len() as u64).max();
                (Kind::Scalar("string"), max_bytes.or(longest_choice).unwrap_or(MAX_CONTENT), 2)
            }
            (Some("array"), _) => {
                let items = Self::new(&schema["items"], false);
                let max_size = bound(schema, "maxItems").unwrap_or(MAX_CONTENT / (items.min_json + ",".len() as u64));
                (Kind::List(items, Identity::of(schema)), max_size, 2)
            }
            (Some("object"), _) if schema["additionalProperties"].is_object() => {
                let values = Self::new(&schema["additionalProperties"], false);
                let max_size = bound(schema, "maxProperties").unwrap_or(MAX_CONTENT / (values.min_json + 6));
                (Kind::Map(values), max_size, 2)
            }
            (Some("object"), _) => return Self::object(schema, is_root),
            _ => (Kind::Hidden, 0, 1),
        };
        Arc::new(Self { kind, max_size, min_json })
    }

    fn object(schema: &Value, is_root: bool) -> Arc<Self> {
        let properties = &schema["properties"];
        let mut fields = Vec::new();
        for (name, property) in properties.as_object().into_iter().flatten() {
            fields.push((name.as_str().into(), Self::new(property, false)));
        }
        if is_root || schema["x-kubernetes-embedded-resource"] == true {
            show_identity(properties, &mut fields);
        }
        fields.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let mut object = Self { kind: Kind::Object(fields), max_size: 0, min_json: 2 };
        // The shortest object has just the fields that a client must send.
        let sent = strings(&schema["required"]).filter(|name| properties[name]["default"].is_null());
        let sent = sent.filter_map(|name| Some((name, object.property(name).filter(|field| field.ty().is_some())?)));
        object.min_json +=
            sent.map(|(name, field)| (name.len() + r#""":,"#.len()) as u64 + field.min_json).sum::<u64>();
        Arc::new(object)
    }

    pub(crate) fn ty(&self) -> Option<Type<'_>> {
        Some(match &self.kind {
            Kind::Hidden => return None,
            Kind::Dynamic => Type::Dyn,
            Kind::Scalar(name) => Type::Named(name),
            Kind::List(items, _) => Type::list(items.ty()?),
            Kind::Map(values) => Type::map(Type::STRING, values.ty()?),
            Kind::Object(_) => Type::Object(self),
        })
    }

    /// The shape of a list's items or a map's values.
    pub(crate) fn element(&self) -> Option<&Arc<Self>> {
        match &self.kind {
            Kind::List(element, _) | Kind::Map(element) => Some(element),
            _ => None,
        }
    }

    /// By the name that it has in JSON.
    pub(crate) fn property(&self, name: &str) -> Option<&Arc<Self>> {
        let Kind::Object(fields) = &self.kind else { return None };
        fields.binary_search_by(|(known, _)| (**known).cmp(name)).ok().map(|index| &fields[index].1)
    }
}

/// A resource's rules see what it is and what it is called, and no other metadata. The schema's own bounds on these
/// count only if it declares all four.
fn show_identity(properties: &Value, fields: &mut Vec<(Box<str>, Arc<Shape>)>) {
    let names = &properties["metadata"]["properties"];
    let declared = [&properties["apiVersion"], &properties["kind"], &names["name"], &names["generateName"]];
    if declared.iter().all(|schema| schema["type"] == "string") {
        return;
    }
    let string = Arc::new(Shape { kind: Kind::Scalar("string"), max_size: MAX_CONTENT, min_json: 2 });
    let named = |name: &str| (name.into(), string.clone());
    let metadata = Shape { kind: Kind::Object(vec![named("generateName"), named("name")]), max_size: 0, min_json: 2 };
    fields.retain(|(name, _)| !matches!(&**name, "apiVersion" | "kind" | "metadata"));
    fields.extend([named("apiVersion"), named("kind"), ("metadata".into(), Arc::new(metadata))]);
}

/// The property that an identifier stands for: `max__dash__age` for `max-age`, `__if__` or plain `if` for `if`.
pub(crate) fn unescape(identifier: &str) -> Option<Cow<'_, str>> {
    if !identifier.contains("__") {
        return Some(identifier.into());
    }
    let word = identifier.strip_prefix("__").and_then(|rest| rest.strip_suffix("__"));
    if let Some(word) = word.filter(|word| is_reserved(word)) {
        return Some(word.into());
    }
    let (mut name, mut rest) = (String::new(), identifier);
    while let Some(first) = rest.chars().next() {
        if let Some((escape, meaning)) = ESCAPES.iter().find(|(escape, _)| rest.starts_with(escape)) {
            name.push_str(meaning);
            rest = &rest[escape.len()..];
        } else if rest.starts_with("__") && !ESCAPES.iter().any(|(escape, _)| rest[1..].starts_with(escape)) {
            return None;
        } else {
            name.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    Some(name.into())
}

pub(crate) fn is_reserved(word: &str) -> bool {
    RESERVED.split(' ').any(|reserved| reserved == word)
}

/// Such as `maxItems`.
pub(crate) fn bound(schema: &Value, name: &str) -> Option<u64> {
    schema[name].as_i64().map(|bound| bound.try_into().unwrap_or(0))
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    json::items(list).filter_map(Value::as_str)
}

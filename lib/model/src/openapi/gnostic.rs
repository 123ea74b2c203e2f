//! An OpenAPI v2 document as protobuf, which is how Go's clients ask for it.
//!
//! The messages are those of gnostic's `openapi.v2` package. Each has a table here: a key of the JSON, the number of
//! its field, and its type. Only what our documents hold is listed.

use prost::encoding::{bool, bytes, double, int64, string};
use serde_json::Value;

/// The document's `openapi.v2.Document`.
pub fn to_protobuf(document: &Value) -> Vec<u8> {
    contents(&DOCUMENT, document)
}

/// How a JSON value is written as a field.
enum Type {
    /// A string, a boolean or a whole number, as it comes.
    Scalar,
    Double,
    /// A string of YAML. It is written as JSON, which is valid YAML.
    Yaml,
    /// One field for each item of a list.
    Repeated(&'static Type),
    /// A message whose only field has this number.
    Wrapped(u32, &'static Type),
    /// A message whose first field holds the key, and second the value, for each entry of an object. Each is a field of
    /// this number.
    Entries(u32, &'static Type),
    /// The fields, and the number of the one that lists the keys which begin with `x-`.
    Message(&'static [(&'static str, u32, &'static Type)], u32),
    /// Depends on the value.
    OneOf(fn(&Value) -> &'static Type),
}

use Type::{Double, Entries, Message, OneOf, Repeated, Scalar, Wrapped, Yaml};

static DOCUMENT: Type = Message(
    &[
        ("swagger", 1, &Scalar),
        ("info", 2, &Message(&[("title", 1, &Scalar), ("version", 2, &Scalar)], 7)),
        ("paths", 8, &Entries(2, &PATH)),
        ("definitions", 9, &Entries(1, &SCHEMA)),
    ],
    16,
);

static PATH: Type = Message(
    &[
        ("get", 2, &OPERATION),
        ("put", 3, &OPERATION),
        ("post", 4, &OPERATION),
        ("delete", 5, &OPERATION),
        ("patch", 8, &OPERATION),
        ("parameters", 9, &PARAMETERS),
    ],
    10,
);

static OPERATION: Type = Message(
    &[
        ("operationId", 5, &Scalar),
        ("produces", 6, &Repeated(&Scalar)),
        ("consumes", 7, &Repeated(&Scalar)),
        ("parameters", 8, &PARAMETERS),
        ("responses", 9, &Entries(1, &Wrapped(1, &RESPONSE))),
    ],
    13,
);

static RESPONSE: Type = Message(&[("description", 1, &Scalar), ("schema", 2, &Wrapped(1, &SCHEMA))], 5);

static PARAMETERS: Type = Repeated(&Wrapped(
    1,
    &OneOf(|parameter| match parameter["in"].as_str() {
        Some("body") => &IN_BODY,
        Some("query") => &IN_QUERY,
        _ => &IN_PATH,
    }),
));

static IN_BODY: Type = Wrapped(
    1,
    &Message(&[("name", 2, &Scalar), ("in", 3, &Scalar), ("required", 4, &Scalar), ("schema", 5, &SCHEMA)], 6),
);

static IN_QUERY: Type =
    Wrapped(2, &Wrapped(3, &Message(&[("in", 2, &Scalar), ("name", 4, &Scalar), ("type", 6, &Scalar)], 23)));

static IN_PATH: Type = Wrapped(
    2,
    &Wrapped(
        4,
        &Message(&[("required", 1, &Scalar), ("in", 2, &Scalar), ("name", 4, &Scalar), ("type", 5, &Scalar)], 22),
    ),
);

static SCHEMA: Type = Message(
    &[
        ("$ref", 1, &Scalar),
        ("format", 2, &Scalar),
        ("title", 3, &Scalar),
        ("description", 4, &Scalar),
        ("multipleOf", 6, &Double),
        ("maximum", 7, &Double),
        ("exclusiveMaximum", 8, &Scalar),
        ("minimum", 9, &Double),
        ("exclusiveMinimum", 10, &Scalar),
        ("maxLength", 11, &Scalar),
        ("minLength", 12, &Scalar),
        ("pattern", 13, &Scalar),
        ("maxItems", 14, &Scalar),
        ("minItems", 15, &Scalar),
        ("uniqueItems", 16, &Scalar),
        ("maxProperties", 17, &Scalar),
        ("minProperties", 18, &Scalar),
        ("required", 19, &Repeated(&Scalar)),
        ("enum", 20, &Repeated(&ANY)),
        ("additionalProperties", 21, &OneOf(|value| if value.is_boolean() { &Wrapped(2, &Scalar) } else { &INNER })),
        ("type", 22, &Wrapped(1, &Scalar)),
        ("items", 23, &INNER),
        ("properties", 25, &Entries(1, &SCHEMA)),
    ],
    31,
);

static INNER: Type = Wrapped(1, &SCHEMA);
static ANY: Type = Wrapped(2, &Yaml);

fn field(out: &mut Vec<u8>, number: u32, of: &Type, value: &Value) {
    match (of, value) {
        (Scalar, Value::String(text)) => string::encode(number, text, out),
        (Scalar, Value::Bool(flag)) => bool::encode(number, flag, out),
        (Scalar, _) => int64::encode(number, &value.as_i64().unwrap_or_default(), out),
        (Double, _) => double::encode(number, &value.as_f64().unwrap_or_default(), out),
        (Yaml, _) => string::encode(number, &value.to_string(), out),
        (Repeated(item), _) => crate::json::items(value).for_each(|value| field(out, number, item, value)),
        _ => bytes::encode(number, &contents(of, value), out),
    }
}

/// The fields of a message.
fn contents(of: &Type, value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    let entries = value.as_object().into_iter().flatten();
    match of {
        OneOf(choose) => return contents(choose(value), value),
        Wrapped(number, inner) => field(&mut out, *number, inner, value),
        Entries(number, inner) => entries.for_each(|entry| named(&mut out, *number, inner, entry)),
        Message(fields, extensions) => {
            for (key, number, inner) in *fields {
                value.get(key).into_iter().for_each(|value| field(&mut out, *number, inner, value));
            }
            entries
                .filter(|(key, _)| key.starts_with("x-"))
                .for_each(|entry| named(&mut out, *extensions, &ANY, entry));
        }
        Scalar | Double | Yaml | Repeated(_) => {}
    }
    out
}

fn named(out: &mut Vec<u8>, number: u32, of: &Type, (name, value): (&String, &Value)) {
    let mut entry = Vec::new();
    string::encode(1, name, &mut entry);
    field(&mut entry, 2, of, value);
    bytes::encode(number, &entry, out);
}

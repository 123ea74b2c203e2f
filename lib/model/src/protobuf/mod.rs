//! Kubernetes' protobuf encoding, to and from JSON trees.
//!
//! kubectl and Go's typed clients send protobuf and do not fall back, so a server has to read it. Upstream generates
//! a codec for each of some 600 messages. Here one walk reads them all, with the [`Schema`] telling it each field's
//! number and type, and the rest of the server sees only JSON.
//!
//! ```text
//! "k8s\0"  1: { 1: "v1", 2: "Service" }  2: { 1: metadata, 2: spec, 3: status }
//!  magic   the type                      the object, which does not repeat its type
//! ```

mod decode;
mod encode;

use serde_json::Value;

use crate::schema::Schema;
use crate::{ConformError, conform, json};

/// The `Content-Type` of this encoding.
pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

const MAGIC: &[u8] = b"k8s\0";

/// Why an object cannot be read from protobuf, or written to it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the body is not Kubernetes protobuf: it does not start with \"k8s\\0\"")]
    NoEnvelope,
    #[error("kind {kind:?} of {api_version:?} has no protobuf encoding: use JSON")]
    UnknownKind { api_version: String, kind: String },
    #[error("malformed protobuf: {0}")]
    Malformed(String),
    #[error("malformed protobuf: {0}")]
    Wire(#[from] prost::DecodeError),
    #[error(transparent)]
    Invalid(#[from] ConformError),
}

type Result<T = ()> = std::result::Result<T, Error>;

/// Reads an object of a built-in kind. The tree has its `apiVersion` and `kind`, and is conformed to its schema.
pub fn decode(body: &[u8]) -> Result<Value> {
    let envelope: Envelope = prost::Message::decode(body.strip_prefix(MAGIC).ok_or(Error::NoEnvelope)?)?;
    let schema = envelope.type_meta.schema()?;
    let mut object = Value::Null;
    decode::message(schema, &envelope.raw, &mut object, 0)?;
    object["apiVersion"] = envelope.type_meta.api_version.into();
    object["kind"] = envelope.type_meta.kind.into();
    // Go sends every field that is not a pointer, set or not. This drops the empty ones again.
    conform(schema, &mut object)?;
    Ok(object)
}

/// Writes an object of a built-in kind, which its `apiVersion` and `kind` name. Unknown fields are left out.
pub fn encode(object: &Value) -> Result<Vec<u8>> {
    let text = |name: &str| json::text(&object[name]).to_owned();
    let type_meta = TypeMeta { api_version: text("apiVersion"), kind: text("kind") };
    let schema = type_meta.schema()?;
    let mut object = object.clone();
    conform(schema, &mut object)?;
    let envelope = Envelope { type_meta, raw: encode::message(schema, &object) };
    Ok([MAGIC, &prost::Message::encode_to_vec(&envelope)].concat())
}

// The few messages that JSON does not show as objects. `required` makes prost write a field even when it is zero, as
// Go does.

/// Upstream's `runtime.Unknown`.
#[derive(prost::Message)]
struct Envelope {
    #[prost(message, required, tag = 1)]
    type_meta: TypeMeta,
    #[prost(bytes, required, tag = 2)]
    raw: Vec<u8>,
}

#[derive(prost::Message)]
struct TypeMeta {
    #[prost(string, required, tag = 1)]
    api_version: String,
    #[prost(string, required, tag = 2)]
    kind: String,
}

impl TypeMeta {
    fn schema(&self) -> Result<Schema<'static>> {
        Schema::builtin(&self.api_version, &self.kind)
            .ok_or_else(|| Error::UnknownKind { api_version: self.api_version.clone(), kind: self.kind.clone() })
    }
}

/// Since 1970. A time that is not set is an empty message.
#[derive(prost::Message)]
struct Time {
    #[prost(int64, required, tag = 1)]
    seconds: i64,
    #[prost(int32, required, tag = 2)]
    nanos: i32,
}

impl Time {
    const EPOCH: jiff::civil::DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
}

#[derive(prost::Message)]
struct IntOrString {
    #[prost(bool, required, tag = 1)]
    is_string: bool,
    #[prost(int32, required, tag = 2)]
    int: i32,
    #[prost(string, required, tag = 3)]
    string: String,
}

/// A quantity as its text, or free-form JSON as its text.
#[derive(prost::Message)]
struct Text {
    #[prost(string, optional, tag = 1)]
    text: Option<String>,
}

//! An object at rest: its JSON, encoded once, and the few fields that are read all the time.
//!
//! Only a write builds a tree. A list or a watch copies the bytes, and a controller reads an [API type](crate::api) or
//! a [view](crate::views). The bytes lack `apiVersion`, `kind` and `resourceVersion`, which the store's key and
//! revision already say. `metadata` comes first, so those three can be spliced in without parsing:
//!
//! ```text
//! stored  {                                   "metadata":{                      "name":"a"},"data":{}}
//! served  {"kind":"Secret","apiVersion":"v1", "metadata":{"resourceVersion":"7","name":"a"},"data":{}}
//! ```
//!
//! All other keys are sorted, so equal objects have equal bytes. A custom kind's objects may be stored in any of
//! its versions, so each ends with its `apiVersion`, which is cut off again when it is served.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::api::OwnerReference;
use crate::views::PodSummary;

const OPENING: &[u8] = br#"{"metadata":"#;
const VERSION_KEY: &[u8] = br#","apiVersion":""#;
const ROOM_FOR_REVISION: usize = 48;

/// An object of any kind, as the store holds it. It never changes.
#[derive(Clone)]
pub struct Object {
    json: Bytes,
    metadata_len: usize,
    /// Up to its version, or else its last brace.
    served_len: usize,
    uid: Box<str>,
    /// Sorted by key.
    labels: Box<[(Box<str>, Box<str>)]>,
    owners: Box<[OwnerReference]>,
    is_deleting: bool,
    has_finalizers: bool,
    pod: OnceLock<Box<PodSummary>>,
}

/// The part of `metadata` that is parsed when the object is stored.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    uid: Box<str>,
    #[serde(default)]
    labels: BTreeMap<Box<str>, Box<str>>,
    #[serde(default)]
    owner_references: Box<[OwnerReference]>,
    deletion_timestamp: Option<IgnoredAny>,
    finalizers: Option<IgnoredAny>,
}

#[derive(Debug, thiserror::Error)]
#[error("not an object that begins with metadata and has a uid")]
pub struct NotAnObject;

impl Object {
    /// Encodes a tree that has been conformed, and given its `uid`.
    pub fn from_tree(tree: Value) -> Result<Self, NotAnObject> {
        Self::encode(tree, None)
    }

    /// The same, for an object that must remember its [version](Self::api_version).
    pub fn in_version(tree: Value, api_version: &str) -> Result<Self, NotAnObject> {
        Self::encode(tree, Some(api_version))
    }

    fn encode(mut tree: Value, api_version: Option<&str>) -> Result<Self, NotAnObject> {
        tree.sort_all_objects();
        let Value::Object(mut fields) = tree else { return Err(NotAnObject) };
        let Some(Value::Object(metadata)) = fields.get_mut("metadata") else { return Err(NotAnObject) };
        metadata.retain(|name, _| name != "resourceVersion");

        let mut json = OPENING.to_vec();
        append_json(&mut json, metadata);
        let rest = fields.iter().filter(|(name, _)| !matches!(name.as_str(), "metadata" | "apiVersion" | "kind"));
        for (name, value) in rest {
            json.push(b',');
            append_json(&mut json, name);
            json.push(b':');
            append_json(&mut json, value);
        }
        if let Some(api_version) = api_version {
            json.extend([VERSION_KEY, api_version.as_bytes(), b"\""].concat());
        }
        json.push(b'}');
        Self::from_stored(json.into_boxed_slice().into())
    }

    /// Takes back what [`Object::as_ref`] gave.
    pub fn from_stored(json: Bytes) -> Result<Self, NotAnObject> {
        let rest = json.strip_prefix(OPENING).filter(|rest| rest.starts_with(b"{")).ok_or(NotAnObject)?;
        let mut stream = serde_json::Deserializer::from_slice(rest).into_iter::<Header>();
        let header = stream.next().and_then(Result::ok).ok_or(NotAnObject)?;
        let ending = version_in(&json).map_or(1, |version| VERSION_KEY.len() + version.len() + r#""}"#.len());
        Ok(Self {
            served_len: json.len() - ending,
            metadata_len: stream.byte_offset(),
            uid: header.uid,
            labels: header.labels.into_iter().collect(),
            owners: header.owner_references,
            is_deleting: header.deletion_timestamp.is_some(),
            has_finalizers: header.finalizers.is_some(),
            pod: OnceLock::new(),
            json,
        })
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// The version that it is stored in, if it remembers one.
    pub fn api_version(&self) -> Option<&str> {
        version_in(&self.json)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let index = self.labels.binary_search_by(|(other, _)| (**other).cmp(key)).ok()?;
        Some(&self.labels[index].1)
    }

    /// Sorted by key.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.labels.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn owners(&self) -> &[OwnerReference] {
        &self.owners
    }

    /// Whether it has been deleted, and only waits for its finalizers or its grace period.
    pub fn is_deleting(&self) -> bool {
        self.is_deleting
    }

    pub fn has_finalizers(&self) -> bool {
        self.has_finalizers
    }

    /// Reads the fields that `T` names, and skips the rest. `T` must fit every object that the kind's schema allows;
    /// [`Value`] gives the whole tree.
    pub fn view<T: DeserializeOwned>(&self) -> T {
        read(&self.json)
    }

    /// Only of a Pod. It is read once, and without the metadata, which is the larger half.
    pub fn pod(&self) -> &PodSummary {
        let rest = &self.json[OPENING.len() + self.metadata_len..];
        self.pod.get_or_init(|| read(&[b"{", rest.strip_prefix(b",").unwrap_or(rest)].concat()))
    }

    /// The scalar at a path, as a field selector sees it.
    pub fn field(&self, path: &[&str]) -> Option<String> {
        let mut json: &[u8] = &self.json;
        for name in path {
            let fields: BTreeMap<std::borrow::Cow<'_, str>, &RawValue> = serde_json::from_slice(json).ok()?;
            json = fields.get(*name)?.get().as_bytes();
        }
        match serde_json::from_slice(json).ok()? {
            Value::String(text) => Some(text),
            scalar @ (Value::Bool(_) | Value::Number(_)) => Some(scalar.to_string()),
            _ => None,
        }
    }

    /// Appends the object as clients see it. `type_fields` is JSON text such as `"kind":"Pod","apiVersion":"v1",`.
    pub fn write(&self, out: &mut Vec<u8>, type_fields: &str, resource_version: Option<u64>) {
        self.write_up_to(self.served_len, out, type_fields, resource_version);
    }

    /// The same, with nothing but `metadata`.
    pub fn write_metadata(&self, out: &mut Vec<u8>, type_fields: &str, resource_version: Option<u64>) {
        self.write_up_to(OPENING.len() + self.metadata_len, out, type_fields, resource_version);
    }

    fn write_up_to(&self, end: usize, out: &mut Vec<u8>, type_fields: &str, resource_version: Option<u64>) {
        out.reserve(type_fields.len() + end + ROOM_FOR_REVISION);
        out.push(b'{');
        out.extend_from_slice(type_fields.as_bytes());
        out.extend_from_slice(br#""metadata":{"#);
        if let Some(resource_version) = resource_version {
            out.extend_from_slice(br#""resourceVersion":""#);
            append_json(out, &resource_version);
            out.extend_from_slice(br#"","#);
        }
        out.extend_from_slice(&self.json[OPENING.len() + 1..end]);
        out.push(b'}');
    }
}

fn version_in(json: &[u8]) -> Option<&str> {
    let rest = json.strip_suffix(b"\"}")?;
    let (before, version) = rest.split_at(memchr::memrchr(b'"', rest)? + 1);
    str::from_utf8(version).ok().filter(|_| before.ends_with(VERSION_KEY))
}

fn read<T: DeserializeOwned>(json: &[u8]) -> T {
    // To check all of the text at once is quicker than to have each string checked.
    let read = str::from_utf8(json).ok().and_then(|text| serde_json::from_str(text).ok());
    read.expect("a stored object conforms to its schema, which its view follows")
}

/// Appends a value that has only text for keys.
pub fn append_json(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("writing JSON to memory cannot fail");
}

impl AsRef<[u8]> for Object {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

/// Shows no content, since the object may be a Secret.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object").field("uid", &self.uid).finish_non_exhaustive()
    }
}

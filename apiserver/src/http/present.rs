//! From stored objects to an answer's bytes, in the form that `Accept` asks for: whole, metadata only, or as the rows
//! of the table that `kubectl get` prints.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::http::HeaderMap;
use futures_util::StreamExt;
use jiff::Timestamp;
use kicksled_model::{Object, append_json};
use kicksled_store::Revision;
use serde_json::{Value, json};

use super::accept::{choices, takes_only_protobuf};
use super::params::Params;
use super::{JSON, PROTOBUF};
use crate::registry::Page;
use crate::webhooks::Replies;
use crate::{ApiError, Kind, StatusReason};

/// Many small pieces cost a TLS record and a system call each.
pub(super) const CHUNK_BYTES: usize = 64 << 10;

/// The versions in which a Table or bare metadata can be asked for. Both have the same fields.
const META_VERSIONS: [(&str, &str); 2] = [
    ("meta.k8s.io/v1", r#""kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","#),
    ("meta.k8s.io/v1beta1", r#""kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1beta1","#),
];

/// How each object is shown.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Object,
    Metadata,
    /// In a table, an object stands beside its row's cells, and may be left out.
    Null,
}

pub(super) struct Presenter {
    kind: Arc<Kind>,
    form: Form,
    is_table: bool,
    meta_version: &'static str,
    /// The type fields of bare metadata.
    metadata_type: &'static str,
}

impl Presenter {
    pub(super) fn negotiate(kind: Arc<Kind>, headers: &HeaderMap, params: &Params) -> Result<Self, ApiError> {
        let refuse = |why: String| Err(ApiError::new(StatusReason::NotAcceptable, why));
        for choice in choices(headers).filter(|choice| choice.takes_json() || choice.media_type() == PROTOBUF) {
            let form = match choice.parameter("as") {
                None if kind.as_custom().is_some() && takes_only_protobuf(headers) => {
                    return refuse(format!("a custom kind's objects come only as {JSON}"));
                }
                None => Form::Object,
                Some(_) if !matches!(choice.parameter("v"), Some("v1" | "v1beta1")) => continue,
                Some("PartialObjectMetadata" | "PartialObjectMetadataList") => Form::Metadata,
                Some("Table") => match params.text("includeObject") {
                    None | Some("Metadata") => Form::Metadata,
                    Some("Object") => Form::Object,
                    Some("None") => Form::Null,
                    Some(_) => return Err(ApiError::bad_request("includeObject must be None, Metadata or Object")),
                },
                Some(_) => continue,
            };
            let (meta_version, metadata_type) = META_VERSIONS[usize::from(choice.parameter("v") == Some("v1beta1"))];
            return Ok(Self {
                kind,
                form,
                is_table: choice.parameter("as") == Some("Table"),
                meta_version,
                metadata_type,
            });
        }
        refuse(format!("answers come as {JSON} or {PROTOBUF}"))
    }

    /// One object on its own.
    pub(super) fn object(&self, out: &mut Vec<u8>, object: &Object, revision: Option<Revision>) {
        if self.is_table {
            let metadata = revision.map_or(json!({}), |revision| json!({"resourceVersion": revision.to_string()}));
            self.open_list(out, &metadata);
            self.item(out, object, revision);
            out.extend_from_slice(b"]}");
        } else {
            self.bare(out, object, revision, &self.kind.type_fields);
        }
    }

    /// Stands for no object, and carries only `metadata`.
    pub(super) fn bookmark(&self, out: &mut Vec<u8>, metadata: &Value) {
        if self.is_table {
            self.open_list(out, metadata);
            out.extend_from_slice(b"]}");
        } else {
            let type_fields = if self.form == Form::Metadata { self.metadata_type } else { &self.kind.type_fields };
            out.extend_from_slice(format!(r#"{{{type_fields}"metadata":{metadata}}}"#).as_bytes());
        }
    }

    /// A list is encoded as the client reads it, so a large one takes little memory and holds up nobody.
    pub(super) fn list(self, page: Page) -> Body {
        let mut metadata = json!({"resourceVersion": page.revision.to_string()});
        // A plain list of a custom kind has the field even on its last page, where it is empty.
        let always_has_token = self.kind.as_custom().is_some() && !self.is_table && self.form == Form::Object;
        if page.resume.is_some() || always_has_token {
            metadata["continue"] = page.resume.unwrap_or_default().into();
        }
        if let Some(count) = page.remaining {
            metadata["remainingItemCount"] = count.into();
        }
        let mut opening = Vec::new();
        self.open_list(&mut opening, &metadata);

        let mut items = page.items.into_iter().enumerate();
        let mut next = Some(opening);
        let chunks = std::iter::from_fn(move || {
            let mut out = next.take()?;
            for (index, entry) in items.by_ref() {
                out.extend((index > 0).then_some(b','));
                self.item(&mut out, &entry.value, Some(entry.revision));
                if out.len() >= CHUNK_BYTES {
                    next = Some(Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 4));
                    return Some(out);
                }
            }
            out.extend_from_slice(b"]}");
            Some(out)
        });
        Body::from_stream(futures_util::stream::iter(chunks).then(yield_after_chunk))
    }

    fn open_list(&self, out: &mut Vec<u8>, metadata: &Value) {
        let (kind, api_version) = match self.form {
            _ if self.is_table => ("Table".to_owned(), self.meta_version),
            Form::Metadata => ("PartialObjectMetadataList".to_owned(), self.meta_version),
            _ => (self.kind.list_kind(), &*self.kind.api_version),
        };
        let columns = self.is_table.then(|| format!(r#""columnDefinitions":{},"rows""#, self.kind.columns()));
        let items = columns.as_deref().unwrap_or(r#""items""#);
        out.extend(
            format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{metadata},{items}:["#).bytes(),
        );
    }

    fn item(&self, out: &mut Vec<u8>, object: &Object, revision: Option<Revision>) {
        if self.is_table {
            out.extend_from_slice(br#"{"cells":"#);
            append_json(out, &self.kind.cells(object, revision, Timestamp::now()));
            out.extend_from_slice(br#","object":"#);
            self.bare(out, object, revision, &self.kind.type_fields);
            out.push(b'}');
        } else {
            // A built-in list's own kind says what its items are.
            self.bare(out, object, revision, self.kind.as_custom().map_or("", |_| &self.kind.type_fields));
        }
    }

    fn bare(&self, out: &mut Vec<u8>, object: &Object, revision: Option<Revision>, type_fields: &str) {
        let version = revision.map(|revision| revision.0);
        let converted = self.kind.stored_as().and_then(|_| {
            let tree = self.kind.read(object, &Replies::default());
            let converted = tree.and_then(|tree| Ok(Object::from_tree(tree).map_err(ApiError::internal)?));
            converted.inspect_err(|error| tracing::error!("one of {} does not convert: {error}", self.kind)).ok()
        });
        let object = converted.as_ref().unwrap_or(object);
        match self.form {
            Form::Object => object.write(out, type_fields, version),
            Form::Metadata => object.write_metadata(out, self.metadata_type, version),
            Form::Null => out.extend_from_slice(b"null"),
        }
    }
}

/// A client that reads as fast as it is sent to never makes the server wait, so others get a turn after each full chunk.
pub(super) async fn yield_after_chunk(chunk: Vec<u8>) -> Result<Vec<u8>, Infallible> {
    if chunk.len() >= CHUNK_BYTES {
        tokio::task::yield_now().await;
    }
    Ok(chunk)
}

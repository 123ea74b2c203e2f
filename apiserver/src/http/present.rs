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

use super::accept::{Choice, choices, takes_only_protobuf};
use super::params::Params;
use super::{JSON, PROTOBUF};
use crate::registry::Page;
use crate::webhooks::Replies;
use crate::{ApiError, Kind, StatusReason};

/// Many small pieces cost a TLS record and a system call each.
pub(super) const CHUNK_BYTES: usize = 64 << 10;

const METADATA_TYPE: &str = r#""kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","#;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Object,
    Metadata,
}

/// What one choice in `Accept` asks for.
#[derive(Clone, Copy)]
enum AcceptedMediaType {
    Object,
    Metadata,
    Table,
}

impl AcceptedMediaType {
    /// `None` for a form that is not served.
    fn of(choice: &Choice<'_>) -> Option<Self> {
        match choice.parameter("as") {
            None => Some(Self::Object),
            Some(_) if choice.parameter("v") != Some("v1") => None,
            Some("Table") => Some(Self::Table),
            Some("PartialObjectMetadata" | "PartialObjectMetadataList") => Some(Self::Metadata),
            Some(_) => None,
        }
    }
}

pub(super) struct Presenter {
    kind: Arc<Kind>,
    /// How each object is shown. In a table it stands beside its row's cells, and may be left out.
    form: Option<Form>,
    is_table: bool,
}

impl Presenter {
    pub(super) fn negotiate(kind: Arc<Kind>, headers: &HeaderMap, params: &Params) -> Result<Self, ApiError> {
        let mut choices = choices(headers).peekable();
        let chosen = match choices.peek() {
            None => Some(AcceptedMediaType::Object),
            Some(_) => choices
                .filter(|choice| choice.takes_json() || choice.media_type() == PROTOBUF)
                .find_map(|choice| AcceptedMediaType::of(&choice)),
        };
        let (is_table, form) = match (chosen, params.text("includeObject")) {
            (Some(AcceptedMediaType::Table), None | Some("Metadata")) => (true, Some(Form::Metadata)),
            (Some(AcceptedMediaType::Table), Some("Object")) => (true, Some(Form::Object)),
            (Some(AcceptedMediaType::Table), Some("None")) => (true, None),
            (Some(AcceptedMediaType::Table), Some(_)) => {
                return Err(ApiError::bad_request("includeObject must be None, Metadata or Object"));
            }
            (Some(AcceptedMediaType::Metadata), _) => (false, Some(Form::Metadata)),
            (Some(AcceptedMediaType::Object), _) if kind.as_custom().is_some() && takes_only_protobuf(headers) => {
                return Err(ApiError::new(
                    StatusReason::NotAcceptable,
                    format!("a custom kind's objects come only as {JSON}"),
                ));
            }
            (Some(AcceptedMediaType::Object), _) => (false, Some(Form::Object)),
            (None, _) => {
                return Err(ApiError::new(
                    StatusReason::NotAcceptable,
                    format!("answers come as {JSON} or {PROTOBUF}"),
                ));
            }
        };
        Ok(Self { kind, form, is_table })
    }

    /// One object on its own.
    pub(super) fn object(&self, out: &mut Vec<u8>, object: &Object, revision: Option<Revision>) {
        if self.is_table {
            self.open_list(
                out,
                &revision.map_or(json!({}), |revision| json!({"resourceVersion": revision.to_string()})),
            );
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
            let type_fields = if self.form == Some(Form::Metadata) { METADATA_TYPE } else { &self.kind.type_fields };
            out.extend_from_slice(format!(r#"{{{type_fields}"metadata":{metadata}}}"#).as_bytes());
        }
    }

    /// A list is encoded as the client reads it, so a large one takes little memory and holds up nobody.
    pub(super) fn list(self, page: Page) -> Body {
        let mut metadata = json!({"resourceVersion": page.revision.to_string()});
        // A plain list of a custom kind has the field even on its last page, where it is empty.
        let always_has_token = self.kind.as_custom().is_some() && !self.is_table && self.form == Some(Form::Object);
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
        let opening = if self.is_table {
            let columns = self.kind.columns();
            format!(
                r#"{{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":{metadata},"columnDefinitions":{columns},"rows":["#
            )
        } else {
            let (kind, api_version) = match self.form {
                Some(Form::Metadata) => ("PartialObjectMetadataList".to_owned(), "meta.k8s.io/v1"),
                _ => (self.kind.list_kind(), &*self.kind.api_version),
            };
            format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{metadata},"items":["#)
        };
        out.extend_from_slice(opening.as_bytes());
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
            Some(Form::Object) => object.write(out, type_fields, version),
            Some(Form::Metadata) => object.write_metadata(out, METADATA_TYPE, version),
            None => out.extend_from_slice(b"null"),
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

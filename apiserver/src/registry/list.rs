//! Lists: which objects a read is about, and their pages.
//!
//! The server remembers nothing between pages. A continue token names a revision and the last key sent, and the next
//! page is read from the snapshot as it was then. A token expires when its revision leaves the history, or five minutes
//! after the first page. The refusal then carries another token, which reads the rest from the newest snapshot.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use kicksled_model::selector::{FieldSelector, LabelSelector};
use kicksled_model::{Object, index};
use kicksled_store::{Entry, Interest, Key, OutOfRange, Prefix, Revision, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{ApiError, Kind, StatusReason};

/// Upstream compacts its history at this interval, so clients expect no token to last longer.
pub(super) const CONTINUE_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

/// The objects of one kind that a namespace and two selectors let through.
#[derive(Clone)]
pub struct Selection {
    pub(crate) kind: Arc<Kind>,
    prefix: Prefix,
    namespace: String,
    name: Option<String>,
    labels: LabelSelector,
    fields: FieldSelector,
}

/// The revision that a list shows.
#[derive(Clone, Copy, Debug)]
pub enum ReadAt {
    /// The newest, which must be no older than this.
    AtLeast(Revision),
    Exactly(Revision),
}

/// Which part of a list is wanted. By default, all of it.
#[derive(Clone, Debug, Default)]
pub struct Paging {
    pub limit: Option<usize>,
    /// The token from the page before.
    pub resume: Option<String>,
}

/// Part of a list, in the order of its keys.
pub struct Page {
    pub revision: Revision,
    pub items: Vec<Arc<Entry<Object>>>,
    /// The token for the next page, if there is one.
    pub resume: Option<String>,
    /// How many objects are still to come. Counted only where there is no selector.
    pub remaining: Option<usize>,
}

impl Selection {
    /// An empty namespace means all of them.
    pub fn new(kind: Arc<Kind>, namespace: &str, labels: &str, fields: &str) -> Result<Self, ApiError> {
        let refuse = |phrase, error| ApiError::bad_request(format!("{phrase}: {error}"));
        let labels: LabelSelector = labels.parse().map_err(|error| refuse("unable to parse requirement", error))?;
        let fields: FieldSelector = fields.parse().map_err(|error| refuse("invalid selector", error))?;
        let known = || {
            ["metadata.name"]
                .into_iter()
                .chain((kind.resource.namespaced || kind.as_custom().is_none()).then_some("metadata.namespace"))
                .chain(kind.strategy.selectable.iter().map(|field| field.name))
                .chain(kind.as_custom().into_iter().flat_map(|custom| custom.selectable()))
        };
        if let Some(unknown) = fields.fields().find(|field| !known().any(|name| name == *field)) {
            let mut known = Vec::from_iter(known());
            known.dedup();
            let known = format!("\"{}\"", known.join("\", \""));
            // Upstream has the second phrase for the built-in kinds that offer no fields of their own.
            return Err(ApiError::bad_request(if kind.strategy.selectable.is_empty() && kind.as_custom().is_none() {
                format!("{unknown:?} is not a known field selector: only {known}")
            } else {
                format!("field label not supported: {unknown}; {kind} have {known}")
            }));
        }
        let name = fields.equals("metadata.name").map(str::to_owned);
        Ok(Self { prefix: kind.prefix(namespace), namespace: namespace.to_owned(), name, kind, labels, fields })
    }

    /// Whether it asks about any field.
    pub(crate) fn reads_fields(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Narrows it to the objects of one name.
    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// The keys that it could select.
    pub(crate) fn interest(&self) -> Interest {
        let is_in_one_scope = !self.namespace.is_empty() || !self.kind.resource.namespaced;
        match self.name.as_ref().filter(|_| is_in_one_scope) {
            Some(name) => Interest::Only(self.kind.key(&self.namespace, name)),
            None => Interest::Under(self.prefix.clone()),
        }
    }

    /// How many objects finding its own may have to look at.
    pub(crate) fn max_scanned(&self, snapshot: &Snapshot<Object>) -> usize {
        if matches!(self.interest(), Interest::Only(_)) { 1 } else { snapshot.count(self.kind.collection()) }
    }

    /// Fields cannot be told from bytes that have yet to be [served](crate::Api::serve). Such an object passes, and is
    /// [looked at again](Self::has_fields) afterwards.
    pub(crate) fn matches(&self, entry: &Entry<Object>) -> bool {
        self.prefix.contains(&entry.key) && self.narrows_to(entry)
    }

    /// The same, of one that is known to be in its namespace. With no selector, this does not even look at it.
    fn narrows_to(&self, entry: &Entry<Object>) -> bool {
        self.name.as_ref().is_none_or(|name| name == entry.key.name())
            && self.labels.matches(|key| entry.value.label(key))
            && (self.kind.as_custom().is_some_and(|custom| !custom.serves_as_stored(entry)) || self.has_fields(entry))
    }

    pub(crate) fn has_fields(&self, entry: &Entry<Object>) -> bool {
        self.fields.matches(|name| self.field(entry, name))
    }

    fn field(&self, entry: &Entry<Object>, name: &str) -> String {
        // A name that is listed twice has the first value that the object has.
        let mut listed = self.kind.strategy.selectable.iter().filter(|field| field.name == name).peekable();
        match (name, listed.peek().map(|field| field.absent)) {
            (_, Some(absent)) => {
                listed.find_map(|field| entry.value.field(field.path)).unwrap_or_else(|| absent.to_owned())
            }
            ("metadata.name", _) => entry.key.name().to_owned(),
            ("metadata.namespace", _) => entry.key.scope().to_owned(),
            _ => entry.value.field(&Vec::from_iter(name.split('.'))).unwrap_or_default(),
        }
    }

    /// The selected objects after a key, in order. An index narrows the search wherever a selector pins a value.
    pub(crate) fn entries<'a>(
        &'a self,
        snapshot: &'a Snapshot<Object>,
        after: Option<&'a Key>,
    ) -> impl Iterator<Item = &'a Arc<Entry<Object>>> {
        let mut terms: Vec<String> = self.labels.equalities().map(|(key, value)| index::labelled(key, value)).collect();
        if let Some((field, term)) = self.kind.strategy.indexed_field {
            terms.extend(self.fields.equals(field).map(term));
        }
        let candidates: Box<dyn Iterator<Item = _>> = if let Interest::Only(key) = self.interest() {
            Box::new(snapshot.get(&key).filter(|entry| Some(&entry.key) > after).into_iter())
        } else if terms.is_empty() {
            Box::new(snapshot.under_after(&self.prefix, after))
        } else {
            let found = snapshot.with_rarest(&self.prefix, terms).into_iter();
            Box::new(found.skip_while(move |entry| Some(&entry.key) <= after))
        };
        candidates.filter(|entry| self.narrows_to(entry))
    }

    /// A page for a reader that has no clock, whose tokens last as long as their revision.
    pub fn page(&self, newest: &Snapshot<Object>, at: ReadAt, paging: &Paging) -> Result<Page, ApiError> {
        self.page_at_time(newest, at, paging, Timestamp::UNIX_EPOCH)
    }

    /// The revision in a continue token goes before `at`.
    pub(crate) fn page_at_time(
        &self,
        newest: &Snapshot<Object>,
        at: ReadAt,
        paging: &Paging,
        now: Timestamp,
    ) -> Result<Page, ApiError> {
        let token = paging.resume.as_deref().map(ContinueToken::decode).transpose()?;
        let began = token.as_ref().and_then(|token| token.began).unwrap_or(now.as_second());
        if let Some(token) = &token
            && now.as_second().saturating_sub(began) > CONTINUE_TIMEOUT.as_secs()
        {
            return Err(token.expired());
        }
        let snapshot = match token.as_ref().map_or(at, ContinueToken::read_at) {
            ReadAt::AtLeast(revision) => not_older_than(newest, revision).map(|()| newest.clone())?,
            ReadAt::Exactly(revision) => newest.at(revision).map_err(|error| refuse_revision(error, token.as_ref()))?,
        };
        let after = token.as_ref().map(|token| self.kind.key(&token.namespace, &token.name));
        let mut rest = self.entries(&snapshot, after.as_ref()).peekable();
        let items: Vec<_> = rest.by_ref().take(paging.limit.unwrap_or(usize::MAX)).cloned().collect();

        let revision = snapshot.revision();
        let Some(last) = items.last().filter(|_| rest.peek().is_some()) else {
            return Ok(Page { revision, items, resume: None, remaining: None });
        };
        // Counted for the first page only; the token carries the count on.
        let remaining = match token.and_then(|token| token.remaining) {
            Some(before) => Some(before.saturating_sub(items.len())),
            None => (self.labels.is_empty() && self.fields.is_empty()).then(|| rest.count()),
        };
        let (namespace, name) = (last.key.scope().to_owned(), last.key.name().to_owned());
        let resume =
            Some(ContinueToken { revision: revision.0, namespace, name, remaining, began: Some(began) }.encode());
        Ok(Page { revision, items, resume, remaining })
    }
}

/// Every answered write is in the newest snapshot. A later revision must come from another cluster, so it is no use
/// waiting for it.
pub(crate) fn not_older_than(newest: &Snapshot<Object>, asked: Revision) -> Result<(), OutOfRange> {
    if asked <= newest.revision() { Ok(()) } else { Err(OutOfRange::Future { asked, newest: newest.revision() }) }
}

fn refuse_revision(error: OutOfRange, token: Option<&ContinueToken>) -> ApiError {
    match (error, token) {
        (OutOfRange::Compacted { .. }, Some(token)) => token.expired(),
        (OutOfRange::Compacted { .. }, None) => {
            ApiError::new(StatusReason::Expired, "The resourceVersion for the provided list is too old.")
        }
        _ => error.into(),
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct ContinueToken {
    /// 0 for the newest, in the token that replaces an expired one.
    revision: u64,
    namespace: String,
    name: String,
    remaining: Option<usize>,
    /// When the first page of this revision was read, in seconds.
    began: Option<i64>,
}

impl ContinueToken {
    fn expired(&self) -> ApiError {
        let resume = Self { revision: 0, remaining: None, began: None, ..self.clone() }.encode();
        let why = "The provided continue parameter is too old to display a consistent list result. List again from \
                   the start, or go on with the token in this answer, which shows the rest as it is now.";
        ApiError::new(StatusReason::Expired, why).with("metadata", json!({"continue": resume}))
    }

    fn read_at(&self) -> ReadAt {
        let revision = Revision(self.revision);
        if self.revision == 0 { ReadAt::AtLeast(revision) } else { ReadAt::Exactly(revision) }
    }

    fn encode(&self) -> String {
        URL_SAFE_NO_PAD.encode(json!(self).to_string())
    }

    fn decode(text: &str) -> Result<Self, ApiError> {
        let token = URL_SAFE_NO_PAD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
        token.ok_or_else(|| {
            ApiError::bad_request("invalid continue token: continue key is not valid: this server did not give it out")
        })
    }
}

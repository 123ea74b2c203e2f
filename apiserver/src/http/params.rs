//! A request's query parameters, and the rules for combining them.

use std::str::FromStr;

use axum::http::Uri;
use kicksled_store::Revision;

use super::target::Target;
use crate::ApiError;
use crate::cursor::{FieldError, Reason};
use crate::registry::{FieldValidation, Paging, ReadAt, Selection, Start};

/// A query, decoded. Of a name that is given twice the first counts, except to [`all`](Self::all).
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn of(uri: &Uri) -> Self {
        Self(form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()).into_owned().collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| &**value)
    }

    /// An empty value counts as none.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    /// As upstream, anything but `0` and `false` is true. Python's client sends `True`.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.all(name).next().map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    /// `None` if it is absent, and a 400 if it is not a number of this type.
    pub fn number<N: FromStr>(&self, name: &str) -> Result<Option<N>, ApiError> {
        let refuse = |text| ApiError::bad_request(format!("{name} must be a whole number in range, not {text:?}"));
        self.text(name).map(|text| text.parse().map_err(|_| refuse(text))).transpose()
    }

    /// `0` means "any revision", like none at all.
    pub(super) fn resource_version(&self) -> Result<Option<Revision>, ApiError> {
        Ok(self.number("resourceVersion")?.filter(|&number| number != 0).map(Revision))
    }

    pub(super) fn selection(&self, target: &Target) -> Result<Selection, ApiError> {
        let (labels, fields) = (self.text("labelSelector").unwrap_or(""), self.text("fieldSelector").unwrap_or(""));
        let selection = Selection::new(target.kind.clone(), &target.namespace, labels, fields)?;
        Ok(if target.name.is_empty() { selection } else { selection.named(&target.name) })
    }

    pub(super) fn list(&self) -> Result<(ReadAt, Paging), ApiError> {
        let limit =
            self.number::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|&limit| limit > 0);
        let paging = Paging { limit, resume: self.text("continue").map(str::to_owned) };
        let (version, matching) = (self.resource_version()?, self.text("resourceVersionMatch"));
        if self.flag("sendInitialEvents").is_some() {
            return Err(forbidden("sendInitialEvents", "only a watch can send initial events"));
        }
        if matching.is_some() && (self.text("resourceVersion").is_none() || paging.resume.is_some()) {
            return Err(forbidden("resourceVersionMatch", "needs a resourceVersion, and no continue token"));
        }
        if version.is_some() && paging.resume.is_some() {
            return Err(ApiError::bad_request("a continue token names its own revision; leave out resourceVersion"));
        }
        let at = match (matching, version) {
            (Some("Exact"), None) => return Err(forbidden("resourceVersionMatch", "revision 0 cannot be exact")),
            (Some("Exact"), Some(revision)) => ReadAt::Exactly(revision),
            // How an exact read was asked for before there was a parameter for it.
            (None, Some(revision)) if limit.is_some() => ReadAt::Exactly(revision),
            (None | Some("NotOlderThan"), _) => ReadAt::AtLeast(version.unwrap_or_default()),
            (Some(_), _) => return Err(unsupported("ListOptions", "resourceVersionMatch", "Exact or NotOlderThan")),
        };
        Ok((at, paging))
    }

    pub(super) fn watch(&self) -> Result<Start, ApiError> {
        let version = self.resource_version()?;
        let at_least = version.unwrap_or_default();
        match (self.flag("sendInitialEvents"), self.text("resourceVersionMatch")) {
            (None, None) => Ok(version.map_or(Start::Existing { at_least, marked: false }, Start::After)),
            (Some(false), Some("NotOlderThan")) => Ok(version.map_or(Start::Now, Start::After)),
            (Some(true), Some("NotOlderThan")) => Ok(Start::Existing { at_least, marked: self.wants_bookmarks() }),
            (Some(_), _) => Err(forbidden("resourceVersionMatch", "sendInitialEvents needs this to be NotOlderThan")),
            (None, Some(_)) => Err(forbidden("resourceVersionMatch", "a watch takes this only with sendInitialEvents")),
        }
    }

    pub(super) fn wants_bookmarks(&self) -> bool {
        self.flag("allowWatchBookmarks") == Some(true)
    }

    /// `options` names the request's options in an error, as in `CreateOptions`.
    pub(super) fn field_validation(&self, options: &str) -> Result<FieldValidation, ApiError> {
        match self.text("fieldValidation") {
            Some("Strict") => Ok(FieldValidation::Strict),
            Some("Warn") | None => Ok(FieldValidation::Warn),
            Some("Ignore") => Ok(FieldValidation::Ignore),
            Some(_) => Err(unsupported(options, "fieldValidation", "Strict, Warn or Ignore")),
        }
    }
}

/// Whether the `dryRun` values of a query or a body ask for one.
pub(super) fn dry_run<'a>(options: &str, mut values: impl Iterator<Item = &'a str>) -> Result<bool, ApiError> {
    values
        .try_fold(false, |_, value| if value == "All" { Ok(true) } else { Err(unsupported(options, "dryRun", "All")) })
}

fn forbidden(field: &str, why: &str) -> ApiError {
    ApiError::invalid_option("ListOptions", FieldError::new(field, Reason::Forbidden, format!("Forbidden: {why}")))
}

fn unsupported(options: &str, field: &str, supported: &str) -> ApiError {
    let error = FieldError::new(field, Reason::NotSupported, format!("Unsupported value: use {supported}"));
    ApiError::invalid_option(options, error)
}

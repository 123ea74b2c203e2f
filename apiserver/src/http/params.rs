//! A request's query parameters, and the rules for combining them.

use std::str::FromStr;

use axum::http::Uri;
use kicksled_store::Revision;

use super::target::Target;
use crate::ApiError;
use crate::cursor::Reason;
use crate::registry::{DeleteOptions, FieldValidation, Paging, Preconditions, ReadAt, Selection, Start};

const MATCH: &str = "resourceVersionMatch";

/// A query, decoded. Of a name that is given twice the first counts, except to [`all`](Self::all).
#[derive(Default)]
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
        let number = self.number("resourceVersion");
        let number = number.map_err(|error| ApiError::bad_request(format!("invalid resource version: {error}")))?;
        Ok(number.filter(|&number| number != 0).map(Revision))
    }

    pub(super) fn selection(&self, target: &Target<'_>) -> Result<Selection, ApiError> {
        let (labels, fields) = (self.text("labelSelector").unwrap_or(""), self.text("fieldSelector").unwrap_or(""));
        let selection = Selection::new(target.kind.clone(), &target.info.namespace, labels, fields)?;
        Ok(if target.info.name.is_empty() { selection } else { selection.named(&target.info.name) })
    }

    pub(super) fn list(&self) -> Result<(ReadAt, Paging), ApiError> {
        // No list takes that long, but the value must be a number all the same.
        self.number::<i64>("timeoutSeconds")?;
        let limit =
            self.number::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|&limit| limit > 0);
        let paging = Paging { limit, resume: self.text("continue").map(str::to_owned) };
        let (version, matching) = (self.resource_version()?, self.text(MATCH));
        let at = match (matching, version) {
            _ if self.flag("sendInitialEvents").is_some() => {
                Err(forbidden("sendInitialEvents", "sendInitialEvents is forbidden for list"))
            }
            (Some(_), _) if self.text("resourceVersion").is_none() => {
                Err(forbidden_match("unless resourceVersion is provided"))
            }
            (Some(_), _) if paging.resume.is_some() => Err(forbidden_match("when continue is provided")),
            (_, Some(_)) if paging.resume.is_some() => {
                Err(ApiError::bad_request("specifying resource version is not allowed when using continue"))
            }
            (Some("Exact"), None) => {
                Err(forbidden(MATCH, r#"resourceVersionMatch "exact" is forbidden for resourceVersion "0""#))
            }
            (Some("Exact"), Some(revision)) => Ok(ReadAt::Exactly(revision)),
            // How an exact read was asked for before there was a parameter for it.
            (None, Some(revision)) if limit.is_some() => Ok(ReadAt::Exactly(revision)),
            (None | Some("NotOlderThan"), _) => Ok(ReadAt::AtLeast(version.unwrap_or_default())),
            (Some(other), _) => {
                Err(ApiError::unsupported_option("ListOptions", MATCH, other, &["Exact", "NotOlderThan", ""]))
            }
        };
        Ok((at?, paging))
    }

    pub(super) fn watch(&self) -> Result<Start, ApiError> {
        let version = self.resource_version()?;
        let at_least = version.unwrap_or_default();
        match (self.flag("sendInitialEvents"), self.text(MATCH)) {
            (_, Some(_)) if self.text("continue").is_some() => Err(forbidden_match("when continue is provided")),
            (None, None) => Ok(version.map_or(Start::Existing { at_least, marked: false }, Start::After)),
            (Some(false), Some("NotOlderThan")) => Ok(version.map_or(Start::Now, Start::After)),
            (Some(true), Some("NotOlderThan")) => Ok(Start::Existing { at_least, marked: self.wants_bookmarks() }),
            (Some(_), _) => {
                Err(forbidden(MATCH, "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan"))
            }
            (None, Some(_)) => Err(forbidden_match("for watch unless sendInitialEvents is provided")),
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
            Some(other) => {
                let supported = &["", "Ignore", "Strict", "Warn"];
                Err(ApiError::unsupported_option(options, "fieldValidation", other, supported))
            }
        }
    }

    /// Those of a delete that has no body.
    pub(super) fn delete_options(&self) -> Result<DeleteOptions, ApiError> {
        let [uid, resource_version, propagation_policy] =
            ["uid", "resourceVersion", "propagationPolicy"].map(|name| self.text(name).map(str::to_owned));
        let has_preconditions = uid.is_some() || resource_version.is_some();
        Ok(DeleteOptions {
            disruption: None,
            grace_period_seconds: self.number("gracePeriodSeconds")?,
            preconditions: has_preconditions.then_some(Preconditions { uid, resource_version }),
            propagation_policy,
            orphan_dependents: self.flag("orphanDependents"),
        })
    }
}

fn forbidden(field: &str, why: &str) -> ApiError {
    ApiError::invalid_option("ListOptions", field, Reason::Forbidden, None, why)
}

fn forbidden_match(when: &str) -> ApiError {
    forbidden(MATCH, &format!("resourceVersionMatch is forbidden {when}"))
}

//! Which objects a path is about:
//!
//! ```text
//! /api/v1                    [/watch] [/namespaces/NAMESPACE] /PLURAL [/NAME [/SUBRESOURCE]]
//! /apis/GROUP/VERSION
//! ```

use std::borrow::Cow;
use std::sync::Arc;

use axum::http::Method;
use kicksled_store::Key;
use percent_encoding::percent_decode_str;

use crate::registry::Subresource;
use crate::{ApiError, Catalog, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

pub(super) struct Target {
    pub kind: Arc<Kind>,
    /// Empty for all of them.
    pub namespace: String,
    /// Empty for the whole collection.
    pub name: String,
    pub subresource: Subresource,
    /// The path itself asks for a watch, as it did before there was a parameter for that.
    is_watch: bool,
    verbs: &'static [&'static str],
}

impl Target {
    pub(super) fn parse(catalog: &Catalog, path: &str) -> Result<Self, ApiError> {
        let decoded = segments(path);
        let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        if segments.iter().any(|segment| segment.is_empty() || segment.contains('/')) {
            return Err(ApiError::no_such_path());
        }
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return Err(ApiError::no_such_path()),
        };
        let (is_watch, rest) = rest.strip_prefix(&["watch"]).map_or((false, rest), |rest| (true, rest));
        let (namespace, plural, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] if group.is_empty() => ("", "namespaces", &rest[1..]),
            ["namespaces", namespace, plural, rest @ ..] => (*namespace, *plural, rest),
            [plural, rest @ ..] => ("", *plural, rest),
            [] => return Err(ApiError::no_such_path()),
        };
        // The oldest way to bind a Pod, which names it in the body alone.
        let is_binding = (group, plural) == ("", "bindings") && rest.is_empty();
        let plural = if is_binding { "pods" } else { plural };
        let kind = catalog.by_path(group, version, plural).ok_or_else(ApiError::no_such_path)?;
        let name = rest.first().copied().unwrap_or("");
        let is_scoped_rightly =
            if kind.resource.namespaced { !namespace.is_empty() || name.is_empty() } else { namespace.is_empty() };
        if !is_scoped_rightly {
            return Err(ApiError::no_such_path());
        }

        let (subresource, verbs) = match rest.get(1) {
            None if is_binding => (Subresource::Binding, &["create"][..]),
            None => (Subresource::None, kind.resource.verbs),
            Some(wanted) => {
                let known = kind.resource.subresources.iter().find(|subresource| subresource.name == *wanted);
                let known = known.ok_or_else(ApiError::no_such_path)?;
                let unserved = || ApiError::method_not_allowed(format!("kicksled does not serve {plural}/{wanted}"));
                (Subresource::named(wanted).ok_or_else(unserved)?, known.verbs)
            }
        };
        if rest.len() > 2 {
            return Err(ApiError::no_such_path());
        }
        Ok(Self { namespace: namespace.to_owned(), name: name.to_owned(), kind, subresource, is_watch, verbs })
    }

    pub(super) fn key(&self) -> Key {
        self.kind.key(&self.namespace, &self.name)
    }

    /// What a method means on this path, if it is allowed here.
    pub(super) fn verb(&self, method: &Method, asks_to_watch: bool) -> Result<Verb, ApiError> {
        let refusal = || ApiError::method_not_allowed(format!("{method} is not allowed on this path"));
        let is_collection = self.name.is_empty();
        let (verb, name) = match *method {
            Method::GET if self.is_watch || (is_collection && asks_to_watch) => (Verb::Watch, "watch"),
            Method::GET if is_collection => (Verb::List, "list"),
            Method::GET => (Verb::Get, "get"),
            _ if self.is_watch || (self.kind.resource.namespaced && self.namespace.is_empty()) => return Err(refusal()),
            Method::POST if is_collection || self.subresource != Subresource::None => (Verb::Create, "create"),
            Method::PUT if !is_collection => (Verb::Update, "update"),
            Method::PATCH if !is_collection => (Verb::Patch, "patch"),
            Method::DELETE if is_collection => (Verb::DeleteCollection, "deletecollection"),
            Method::DELETE => (Verb::Delete, "delete"),
            _ => return Err(refusal()),
        };
        if self.verbs.contains(&name) { Ok(verb) } else { Err(refusal()) }
    }
}

pub(super) fn segments(path: &str) -> Vec<Cow<'_, str>> {
    path.split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect()
}

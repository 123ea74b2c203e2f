//! Routing for objects: the kind and the subresource that serve a request, if any do.

use std::sync::Arc;

use axum::http::Method;
use kicksled_store::Key;

use super::request_info::{RequestInfo, Verb};
use crate::registry::Subresource;
use crate::{ApiError, Catalog, Kind};

pub(super) struct Target<'a> {
    pub info: &'a RequestInfo,
    pub kind: Arc<Kind>,
    pub subresource: Subresource,
    verbs: &'static [&'static str],
}

impl<'a> Target<'a> {
    pub(super) fn resolve(catalog: &Catalog, info: &'a RequestInfo) -> Result<Self, ApiError> {
        let RequestInfo { group, version, namespace, resource, name, .. } = info;
        let alias = Subresource::of_alias(group, resource).filter(|_| name.is_empty());
        let kind = catalog.by_path(group, version, alias.map_or(resource, |(plural, _)| plural));
        let is_in_scope = |kind: &Arc<Kind>| {
            if kind.resource.namespaced { !namespace.is_empty() || name.is_empty() } else { namespace.is_empty() }
        };
        let kind = kind.filter(|kind| !info.is_malformed && is_in_scope(kind)).ok_or_else(ApiError::no_such_path)?;

        let (subresource, verbs) = match (alias, &*info.subresource) {
            (Some((_, subresource)), _) => (subresource, &["create"][..]),
            (None, "") => (Subresource::None, kind.resource.verbs),
            (None, wanted) => {
                let known = kind.resource.subresources.iter().find(|subresource| subresource.name == wanted);
                let known = known.ok_or_else(ApiError::no_such_path)?;
                let unserved = || ApiError::method_not_allowed(format!("kicksled does not serve {resource}/{wanted}"));
                (Subresource::named(wanted).ok_or_else(unserved)?, known.verbs)
            }
        };
        if info.rest.is_empty() { Ok(Self { info, kind, subresource, verbs }) } else { Err(ApiError::no_such_path()) }
    }

    pub(super) fn key(&self) -> Key {
        self.kind.key(&self.info.namespace, &self.info.name)
    }

    /// The request's verb, if it is allowed on this path.
    pub(super) fn verb(&self) -> Result<Verb, ApiError> {
        let RequestInfo { method, namespace, name, is_watch_path, .. } = self.info;
        let fits_path = |verb: &Verb| match verb {
            Verb::Get | Verb::List | Verb::Watch => method == Method::GET,
            _ if *is_watch_path || (self.kind.resource.namespaced && namespace.is_empty()) => false,
            Verb::Create => name.is_empty() || self.subresource != Subresource::None,
            Verb::Update | Verb::Patch => !name.is_empty(),
            Verb::Delete | Verb::DeleteCollection => true,
        };
        let verb = self.info.verb.filter(|verb| fits_path(verb) && self.verbs.contains(&verb.name()));
        verb.ok_or_else(|| ApiError::method_not_allowed(format!("{method} is not allowed on this path")))
    }
}

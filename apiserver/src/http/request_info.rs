//! What a request asks for, read once from its method and URL. Authorisation, routing, faults and admission all go by
//! this, so they cannot disagree.
//!
//! ```text
//! /api/VERSION               [/watch] [/namespaces/NAMESPACE] /RESOURCE [/NAME [/SUBRESOURCE [/...]]]
//! /apis/GROUP/VERSION
//! ```

use axum::http::{Method, Uri};
use kicksled_model::selector::FieldSelector;
use percent_encoding::percent_decode_str;

use super::Params;
use crate::access::Attributes;
use crate::kinds::NAMESPACES;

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

impl Verb {
    /// As RBAC and discovery name it.
    pub(super) fn name(self) -> &'static str {
        ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"][self as usize]
    }
}

/// A part that the path does not have is empty.
#[derive(Default)]
pub(super) struct RequestInfo {
    pub method: Method,
    /// `None` for a method that means nothing to a resource.
    pub verb: Option<Verb>,
    /// The whole path, if it is not that of a resource.
    pub non_resource_path: Option<String>,
    pub group: String,
    pub version: String,
    pub namespace: String,
    pub resource: String,
    pub name: String,
    pub subresource: String,
    /// What follows the subresource, such as the path that a proxy is to fetch.
    pub rest: Vec<String>,
    /// The path itself asks for a watch, as it did before there was a parameter for that.
    pub is_watch_path: bool,
    /// A segment is empty, or holds an escaped slash, so the path names no object.
    pub is_malformed: bool,
    pub params: Params,
}

impl RequestInfo {
    pub(super) fn parse(method: &Method, uri: &Uri) -> Self {
        let (method, params) = (method.clone(), Params::of(uri));
        let decoded =
            Vec::from_iter(uri.path().split('/').skip(1).map(|it| percent_decode_str(it).decode_utf8_lossy()));
        let segments = Vec::from_iter(decoded.iter().map(AsRef::as_ref));
        let (group, version, path) = match segments[..] {
            ["api", version, ref path @ ..] if !path.is_empty() => ("", version, path),
            ["apis", group, version, ref path @ ..] if !path.is_empty() => (group, version, path),
            _ => {
                let non_resource_path = Some(format!("/{}", segments.join("/")));
                return Self { method, params, non_resource_path, ..Self::default() };
            }
        };
        let (is_watch_path, path) = path.strip_prefix(&["watch"]).map_or((false, path), |path| (true, path));
        let (namespace, path) = match path {
            [NAMESPACES, _, "status" | "finalize", ..] if group.is_empty() => ("", path),
            [NAMESPACES, namespace, path @ ..] if !path.is_empty() => (*namespace, path),
            _ => ("", path),
        };
        let [resource, name, subresource] = [0, 1, 2].map(|index| path.get(index).copied().unwrap_or("").to_owned());
        let is_watch = is_watch_path || (name.is_empty() && params.flag("watch") == Some(true));
        let verb = match method {
            Method::GET | Method::HEAD if is_watch => Some(Verb::Watch),
            Method::GET | Method::HEAD => Some(if name.is_empty() { Verb::List } else { Verb::Get }),
            Method::POST => Some(Verb::Create),
            Method::PUT => Some(Verb::Update),
            Method::PATCH => Some(Verb::Patch),
            Method::DELETE => Some(if name.is_empty() { Verb::DeleteCollection } else { Verb::Delete }),
            _ => None,
        };
        Self {
            method,
            verb,
            non_resource_path: None,
            group: group.to_owned(),
            version: version.to_owned(),
            namespace: namespace.to_owned(),
            resource,
            name,
            subresource,
            rest: path.iter().skip(3).map(|segment| (*segment).to_owned()).collect(),
            is_watch_path,
            is_malformed: segments.iter().any(|segment| segment.is_empty() || segment.contains('/')),
            params,
        }
    }

    /// What the user must be allowed to do.
    pub(super) fn authorization_attributes(&self) -> Attributes {
        if self.non_resource_path.is_some() {
            let verb = self.method.as_str().to_lowercase();
            return Attributes { verb, path: self.non_resource_path.clone(), ..Attributes::default() };
        }
        // A Namespace counts as being within itself, so a binding there can give the right to read it.
        let is_namespace = self.group.is_empty() && self.resource == NAMESPACES && self.namespace.is_empty();
        let namespace = if is_namespace { &self.name } else { &self.namespace };
        // A list that selects one name can show nothing else, so the right to that name is enough.
        let is_list = self.name.is_empty() && matches!(self.verb, Some(Verb::List | Verb::Watch));
        let selector =
            self.params.text("fieldSelector").filter(|_| is_list).and_then(|it| it.parse::<FieldSelector>().ok());
        let name = selector.as_ref().and_then(|selector| selector.equals("metadata.name")).unwrap_or(&self.name);
        let attributes =
            Attributes::new(self.verb.map_or("", Verb::name), &self.group, &self.resource, namespace, name);
        Attributes { subresource: self.subresource.clone(), ..attributes }
    }
}

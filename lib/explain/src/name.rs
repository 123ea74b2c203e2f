//! Objects as people name them.

use std::fmt;
use std::sync::Arc;

use kicksled_apiserver::{ApiError, Catalog, Kind};
use kicksled_store::Key;
use serde::{Deserialize, Serialize};

/// An object's kind, namespace and name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Name {
    pub kind: String,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl Name {
    pub(crate) fn of(catalog: &Catalog, key: &Key) -> Self {
        Self { kind: kind_of(catalog, key), namespace: key.scope().to_owned(), name: key.name().to_owned() }
    }
}

/// A custom kind may well be called Service, and is then told apart by its group.
fn kind_of(catalog: &Catalog, key: &Key) -> String {
    let Some(kind) = catalog.by_collection(key.collection()) else { return key.collection().to_owned() };
    let resource = &kind.resource;
    match catalog.by_name(&resource.kind) {
        Ok(first) if first.collection() != kind.collection() => format!("{}.{}", resource.kind, resource.group),
        _ => resource.kind.to_string(),
    }
}

/// As in `Service default/web`.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// Reads `svc/web` or `deployments.apps` as kubectl does.
pub(crate) fn parse<'a>(catalog: &Catalog, text: &'a str) -> Result<(Arc<Kind>, Option<&'a str>), ApiError> {
    let (word, name) = text.split_once('/').map_or((text, None), |(word, name)| (word, Some(name)));
    let kind = catalog.by_name(word).map_err(|error| match name {
        None => ApiError::bad_request(format!("{error}; for an object of that name, write KIND/{word}")),
        Some(_) => error,
    })?;
    Ok((kind, name.filter(|name| !name.is_empty())))
}

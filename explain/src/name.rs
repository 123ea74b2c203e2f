//! Objects as people name them.

use std::fmt;
use std::sync::Arc;

use kicksled_apiserver::{ApiError, Catalog, Kind};
use kicksled_store::Key;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Name {
    pub kind: String,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl Name {
    pub(crate) fn of(catalog: &Catalog, key: &Key) -> Self {
        let kind = catalog
            .by_collection(key.collection())
            .map_or_else(|| key.collection().to_owned(), |kind| kind.resource.kind.to_string());
        Self { kind, namespace: key.scope().to_owned(), name: key.name().to_owned() }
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
    let lower = word.to_lowercase();
    let (bare, group) = lower.split_once('.').map_or((&*lower, None), |(bare, group)| (bare, Some(group)));
    let found = catalog.kinds().find(|kind| {
        let resource = &kind.resource;
        let is_named =
            [&resource.plural, &resource.singular].into_iter().chain(&*resource.short_names).any(|it| *it == bare);
        is_named && group.is_none_or(|group| group == resource.group)
    });
    let unknown = || format!("there is no kind {word:?}; write a kind as kubectl does, as in `pods` or `svc/web`");
    Ok((found.ok_or_else(|| ApiError::bad_request(unknown()))?, name.filter(|name| !name.is_empty())))
}

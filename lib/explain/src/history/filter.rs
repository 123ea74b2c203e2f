//! Which changes are asked for.

use std::collections::BTreeSet;

use kicksled_apiserver::{ApiError, Catalog, Params};
use kicksled_store::Revision;

use crate::{Change, Snapshot, name};

/// An empty set lets everything through.
pub(crate) struct Filter {
    /// Each a collection, and perhaps a name in it.
    objects: Vec<(String, Option<String>)>,
    writers: BTreeSet<String>,
    namespace: Option<String>,
    /// A part of the kind, the object's name or the writer's.
    text: String,
}

impl Filter {
    pub(crate) fn of(catalog: &Catalog, params: &Params) -> Result<Self, ApiError> {
        let object = |text| {
            name::parse(catalog, text).map(|(kind, name)| (kind.collection().to_owned(), name.map(str::to_owned)))
        };
        Ok(Self {
            objects: params.all("object").map(object).collect::<Result<_, _>>()?,
            writers: params.all("writer").map(str::to_owned).collect(),
            namespace: params.text("namespace").map(str::to_owned),
            text: params.text("search").unwrap_or_default().trim().to_lowercase(),
        })
    }

    pub(crate) fn matches(&self, Change { key, origin, .. }: &Change) -> bool {
        let is_it = |(collection, name): &(String, Option<String>)| {
            collection == key.collection() && name.as_ref().is_none_or(|name| name == key.name())
        };
        // kubectl writes under many names, such as `kubectl-edit`.
        let is_writer = |name: &String| {
            origin.writer.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        (self.objects.is_empty() || self.objects.iter().any(is_it))
            && (self.writers.is_empty() || self.writers.iter().any(is_writer))
            && self.namespace.as_ref().is_none_or(|namespace| namespace == key.scope())
            && (key.as_str().contains(&self.text) || origin.writer.to_lowercase().contains(&self.text))
    }

    /// The revision after which the last `count` matching changes come.
    pub(crate) fn start_of_tail(&self, cluster: &Snapshot, count: usize) -> Revision {
        let matching = cluster.history().filter(|change| self.matches(change));
        matching.rev().nth(count).map_or(cluster.compacted(), |change| change.revision)
    }
}

//! The kinds that a cluster serves: the built-in ones, and those that one snapshot defines.

use std::sync::Arc;

use kicksled_model::Object;
use kicksled_model::schema::{RESOURCES, Resource};
use kicksled_model::views::Definition;
use kicksled_store::{Entry, Key, Prefix, Snapshot};

use crate::derived::Derived;
use crate::{ApiError, Kind};

/// Finds a kind by any of its names. Cheap to clone.
#[derive(Clone)]
pub struct Catalog {
    builtin: Arc<[Arc<Kind>]>,
    custom: Arc<Derived<Arc<Kind>>>,
    snapshot: Option<Snapshot<Object>>,
}

impl Catalog {
    /// With no custom kinds, until it is put [at](Self::at) a snapshot.
    pub fn builtin() -> Self {
        let builtin = RESOURCES.iter().filter_map(Kind::builtin).map(Arc::new).collect();
        Self { builtin, custom: Arc::new(Derived::by(Kind::defined_by)), snapshot: None }
    }

    /// With the custom kinds of a snapshot.
    pub fn at(&self, snapshot: &Snapshot<Object>) -> Self {
        Self { builtin: self.builtin.clone(), custom: self.custom.clone(), snapshot: Some(snapshot.clone()) }
    }

    /// The built-in kinds by group and version, with the core group first, and then the custom ones.
    pub fn kinds(&self) -> impl Iterator<Item = Arc<Kind>> {
        self.served_or_not().filter(|kind| kind.is_served())
    }

    /// One kind for each collection: the one that its objects are stored as.
    pub fn stored_kinds(&self) -> impl Iterator<Item = Arc<Kind>> {
        self.served_or_not().filter(|kind| !kind.is_converted())
    }

    /// By the `apiVersion` and `kind` of a manifest.
    pub fn by_type(&self, api_version: &str, kind: &str) -> Option<Arc<Kind>> {
        let is_it = |found: &Kind| found.resource.kind == kind && found.api_version == api_version && found.is_served();
        self.find(is_it, |snapshot| {
            let term = Definition::of_kind(api_version.split_once('/')?.0, kind);
            snapshot.with(&Prefix::collection(Definition::COLLECTION), &term).next()
        })
    }

    /// The kind that a collection is stored as.
    pub fn by_collection(&self, collection: &str) -> Option<Arc<Kind>> {
        let is_it = |found: &Kind| found.collection() == collection && !found.is_converted();
        self.find(is_it, |snapshot| snapshot.get(&Key::new(Definition::COLLECTION, "", collection)))
    }

    /// Reads `svc`, `Pod` or `deployments.apps` as kubectl does.
    pub fn by_name(&self, word: &str) -> Result<Arc<Kind>, ApiError> {
        let lower = word.to_lowercase();
        let (bare, group) = lower.split_once('.').map_or((&*lower, None), |(bare, group)| (bare, Some(group)));
        let found = self.kinds().find(|kind| {
            let Resource { plural, singular, short_names, .. } = &kind.resource;
            let is_named = [plural, singular].into_iter().chain(&**short_names).any(|name| name == bare);
            is_named && group.is_none_or(|group| group == kind.resource.group)
        });
        let advice = "write a kind as kubectl does, as in `pods` or `svc`";
        found.ok_or_else(|| ApiError::bad_request(format!("there is no kind {word:?}; {advice}")))
    }

    pub(crate) fn by_path(&self, group: &str, version: &str, plural: &str) -> Option<Arc<Kind>> {
        let is_it = |found: &Kind| {
            let resource = &found.resource;
            resource.plural == plural && resource.group == group && resource.version == version && found.is_served()
        };
        self.find(is_it, |snapshot| snapshot.get(&Key::new(Definition::COLLECTION, "", &format!("{plural}.{group}"))))
    }

    /// The refusal for an object that a collection does not have.
    pub(crate) fn not_found(&self, collection: &str, name: &str) -> ApiError {
        self.by_collection(collection)
            .map_or_else(ApiError::no_such_path, |kind| ApiError::not_found(&kind.resource, name))
    }

    /// Every view of a kind's objects, itself included.
    pub(crate) fn views_of(&self, kind: &Kind) -> Vec<Arc<Kind>> {
        match kind.as_custom() {
            Some(custom) => {
                let definition = self.snapshot.as_ref().and_then(|snapshot| snapshot.get(&custom.definition().key));
                definition.map(|definition| self.defined_by(definition)).unwrap_or_default()
            }
            None => self.builtin.iter().filter(|other| other.collection() == kind.collection()).cloned().collect(),
        }
    }

    /// Whether a kind's definition has been changed or deleted since the kind was looked up.
    pub(crate) fn has_replaced(&self, kind: &Kind) -> bool {
        let Some(known) = kind.as_custom() else { return false };
        self.views_of(kind).first().and_then(|it| it.as_custom()).is_none_or(|found| !found.is_defined_like(known))
    }

    /// Whether a name such as `ingresses.networking.k8s.io` is not for a definition to take.
    pub(crate) fn is_builtin(&self, name: &str) -> bool {
        // Reviews count too, though they are not stored.
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        RESOURCES.iter().any(|resource| resource.plural == plural && resource.group == group)
    }

    fn served_or_not(&self) -> impl Iterator<Item = Arc<Kind>> {
        let definitions = self.snapshot.iter().flat_map(|it| it.under(&Prefix::collection(Definition::COLLECTION)));
        self.builtin.iter().cloned().chain(definitions.flat_map(|definition| self.defined_by(definition)))
    }

    fn find<'a>(
        &'a self,
        is_it: impl Fn(&Kind) -> bool,
        definition: impl FnOnce(&'a Snapshot<Object>) -> Option<&'a Arc<Entry<Object>>>,
    ) -> Option<Arc<Kind>> {
        let builtin = self.builtin.iter().find(|kind| is_it(kind)).cloned();
        builtin.or_else(|| self.defined_by(definition(self.snapshot.as_ref()?)?).into_iter().find(|kind| is_it(kind)))
    }

    fn defined_by(&self, definition: &Arc<Entry<Object>>) -> Vec<Arc<Kind>> {
        let snapshot = self.snapshot.as_ref().filter(|_| !self.is_builtin(definition.key.name()));
        snapshot.map(|snapshot| self.custom.of(snapshot, definition).to_vec()).unwrap_or_default()
    }
}

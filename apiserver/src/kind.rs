//! A kind is data: its names, its schema and its strategy. No code is written for one.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use kicksled_model::schema::{RESOURCES, Resource, Schema};
use kicksled_model::{Object, conform};
use kicksled_store::{Entry, Key, Prefix, Revision};
use serde_json::{Value, json};

use crate::custom::{self, Custom};
use crate::error::qualified;
use crate::kinds::{self, Strategy};
use crate::webhooks::Replies;
use crate::{ApiError, Stop};

/// One resource in one version, built in or custom. It is displayed as in `deployments.apps`.
pub struct Kind {
    /// Its names, verbs and subresources, as discovery shows them.
    pub resource: Resource,
    pub(crate) api_version: String,
    pub(crate) strategy: &'static Strategy,
    /// `"kind":"Pod","apiVersion":"v1",`, ready to be spliced into stored JSON.
    pub(crate) type_fields: String,
    /// As in `endpointslices.discovery.k8s.io`.
    pub(crate) name: String,
    source: Source,
}

enum Source {
    Builtin {
        schema: Schema<'static>,
        /// The kind that its objects are stored as, if that is another.
        stored_as: Option<Box<Kind>>,
    },
    Custom(Custom),
}

impl Kind {
    pub(crate) fn builtin(resource: &Resource) -> Option<Self> {
        let strategy = kinds::strategy(&resource.group, &resource.version, &resource.plural)?;
        let stored_as = strategy.conversion.as_ref().and_then(|conversion| {
            let is_it =
                |it: &&Resource| it.plural == resource.plural && (&*it.group, &*it.version) == conversion.stored_as;
            RESOURCES.iter().find(is_it).and_then(Self::builtin).map(Box::new)
        });
        let schema = Schema::builtin(&resource.api_version(), &resource.kind)?;
        Some(Self::new(resource.clone(), strategy, Source::Builtin { schema, stored_as }))
    }

    /// A kind for each version of a CustomResourceDefinition.
    pub(crate) fn defined_by(definition: &Arc<Entry<Object>>) -> Vec<Arc<Self>> {
        let kind = |custom: Custom| Self::new(custom.resource(), &kinds::CUSTOM_STRATEGY, Source::Custom(custom));
        custom::versions_of(definition).into_iter().map(kind).map(Arc::new).collect()
    }

    fn new(resource: Resource, strategy: &'static Strategy, source: Source) -> Self {
        let (Resource { group, kind, plural, .. }, api_version) = (&resource, resource.api_version());
        let type_fields = format!(r#""kind":"{kind}","apiVersion":"{api_version}","#);
        let name = qualified(plural, group);
        Self { resource, api_version, strategy, type_fields, name, source }
    }

    /// Where the store keeps its objects.
    pub fn collection(&self) -> &str {
        &self.stored().name
    }

    /// A kind that has no namespaces ignores the one given.
    pub fn key(&self, namespace: &str, name: &str) -> Key {
        Key::new(self.collection(), if self.resource.namespaced { namespace } else { "" }, name)
    }

    /// Its objects in one namespace, or with an empty name in all.
    pub fn prefix(&self, namespace: &str) -> Prefix {
        match namespace {
            "" => Prefix::collection(self.collection()),
            _ => Prefix::scope(self.collection(), namespace),
        }
    }

    /// Whether it is only another view of some other kind's objects.
    pub(crate) fn is_converted(&self) -> bool {
        self.as_custom().map_or(self.stored_as().is_some(), |custom| !custom.version().storage)
    }

    pub(crate) fn is_served(&self) -> bool {
        self.as_custom().is_none_or(|custom| custom.version().served)
    }

    pub(crate) fn has_status(&self) -> bool {
        self.resource.subresources.iter().any(|subresource| subresource.name == "status")
    }

    pub(crate) fn as_custom(&self) -> Option<&Custom> {
        let Source::Custom(custom) = &self.source else { return None };
        Some(custom)
    }

    pub(crate) fn schema(&self) -> Schema<'_> {
        match &self.source {
            Source::Builtin { schema, .. } => *schema,
            Source::Custom(custom) => custom.schema(),
        }
    }

    pub(crate) fn list_kind(&self) -> String {
        self.as_custom().map_or_else(|| format!("{}List", self.resource.kind), |custom| custom.list_kind().to_owned())
    }

    /// The headings of its Table.
    pub(crate) fn columns(&self) -> Value {
        let builtin = self.stored().strategy.columns.iter().map(|column| {
            json!({"name": column.name, "type": column.kind, "format": column.format, "priority": column.priority, "description": ""})
        });
        self.as_custom().map_or_else(|| builtin.collect(), Custom::columns)
    }

    /// An object's row in that Table.
    pub(crate) fn cells(&self, object: &Object, revision: Option<Revision>, now: Timestamp) -> Vec<Value> {
        let stored = self.stored();
        match self.as_custom() {
            Some(custom) => {
                let mut tree: Value = object.view();
                self.set_type(&mut tree);
                tree["metadata"]["resourceVersion"] = revision.map(|revision| revision.to_string()).into();
                custom.cells(&tree, now)
            }
            None => stored.strategy.cells(&object.view(), stored.schema(), now),
        }
    }

    /// A stored object in this kind's shape, with no `resourceVersion`.
    pub(crate) fn read(&self, object: &Object, replies: &Replies) -> Result<Value, Stop> {
        match self.as_custom() {
            Some(custom) => Ok(custom.read(&[object], replies)?.pop().unwrap_or_default()),
            None => self.reshape(self.stored(), object.view(), replies),
        }
    }

    pub(crate) fn store(&self, tree: Value, replies: &Replies) -> Result<Object, Stop> {
        match self.as_custom() {
            Some(custom) => custom.store(tree, replies),
            None => Ok(Object::from_tree(self.stored().reshape(self, tree, replies)?).map_err(ApiError::internal)?),
        }
    }

    /// Gives this kind's shape to a tree that has that of another view of the same objects.
    pub(crate) fn reshape(&self, from: &Self, mut tree: Value, replies: &Replies) -> Result<Value, Stop> {
        if let Some(custom) = self.as_custom() {
            custom.convert(std::slice::from_mut(&mut tree), replies)?;
        } else if from.api_version != self.api_version {
            from.strategy.conversion.iter().for_each(|conversion| (conversion.to_stored)(&mut tree));
            self.strategy.conversion.iter().for_each(|conversion| (conversion.from_stored)(&mut tree));
            conform(self.schema(), &mut tree).map_err(ApiError::bad_request)?;
        }
        self.set_type(&mut tree);
        Ok(tree)
    }

    pub(crate) fn stored_as(&self) -> Option<&Self> {
        let Source::Builtin { stored_as, .. } = &self.source else { return None };
        stored_as.as_deref()
    }

    /// The built-in kind that its objects are stored as, which for most is itself.
    fn stored(&self) -> &Self {
        self.stored_as().unwrap_or(self)
    }

    fn set_type(&self, tree: &mut Value) {
        tree["apiVersion"] = self.api_version.as_str().into();
        tree["kind"] = self.resource.kind.as_ref().into();
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

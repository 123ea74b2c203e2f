//! The kinds that users define.
//!
//! Nothing is registered when a CustomResourceDefinition arrives. Its name is its objects' collection, so the catalog
//! finds it in the snapshot like any other object, and compiles it to a [`Kind`](crate::Kind) for each version. From
//! there a custom object takes the path that all objects take. What it needs on the way is in these modules:
//!
//! - `versions` has the conversion to and from the version that it is stored in.
//! - `validation` validates it against its schema and its CEL rules.
//! - `columns` prints it.

mod columns;
mod validation;
mod versions;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use kicksled_model::Object;
use kicksled_model::json::text;
use kicksled_model::names::{dns_1035_label, dns_subdomain};
use kicksled_model::openapi::Declaration;
use kicksled_model::schema::{DeclaredSchema, Resource, Schema, Subresource};
use kicksled_model::views::{DefinedVersion, Definition, KindNames};
use kicksled_store::Entry;
use serde_json::Value;

use self::columns::PrinterColumn;
pub(crate) use self::versions::precedence;
use crate::webhooks::Endpoint;

const VERBS: &[&str] = &["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"];
const TERMINATING_VERBS: &[&str] = &["delete", "deletecollection", "get", "list", "watch"];
const SUBRESOURCE_VERBS: &[&str] = &["get", "patch", "update"];

/// One version of a custom kind.
pub(crate) struct Custom {
    shared: Arc<SharedDefinition>,
    index: usize,
}

/// What the versions share.
struct SharedDefinition {
    entry: Arc<Entry<Object>>,
    definition: Definition,
    /// A schema may be a megabyte long, and discovery needs none, so each is compiled when it is first used.
    compiled: Vec<OnceLock<Compiled>>,
    converter: Option<Arc<Endpoint>>,
}

struct Compiled {
    schema: DeclaredSchema,
    rules: kicksled_cel::Rules,
    columns: Vec<PrinterColumn>,
}

/// Each version, served or not; or none, if the definition has not been granted its names.
pub(crate) fn versions_of(entry: &Arc<Entry<Object>>) -> Vec<Custom> {
    let definition: Definition = entry.value.view();
    if !definition.is_established() || !is_servable(&definition, &definition.status.accepted_names) {
        return Vec::new();
    }
    let shared = Arc::new(SharedDefinition {
        entry: entry.clone(),
        compiled: definition.spec.versions.iter().map(|_| OnceLock::new()).collect(),
        converter: Endpoint::of_conversion(&definition.spec.conversion).map(Arc::new),
        definition,
    });
    (0..shared.compiled.len()).map(|index| Custom { shared: shared.clone(), index }).collect()
}

/// Validation ensures this, but a data directory may hold definitions that were stored without it.
pub(crate) fn is_servable(definition: &Definition, names: &KindNames) -> bool {
    let (spec, is_word) = (&definition.spec, |name: &String| dns_1035_label(&name.to_ascii_lowercase()).is_ok());
    let words = [&names.plural, &names.kind, &names.list_kind].into_iter();
    definition.metadata.name == format!("{}.{}", names.plural, spec.group)
        && dns_subdomain(&spec.group).is_ok()
        && words.chain(spec.versions.iter().map(|version| &version.name)).all(is_word)
        && spec.versions.iter().filter(|version| version.storage).count() == 1
}

impl Custom {
    /// The definition that this was compiled from.
    pub(crate) fn definition(&self) -> &Entry<Object> {
        &self.shared.entry
    }

    /// Whether the two come from the same spec.
    pub(crate) fn is_defined_like(&self, other: &Self) -> bool {
        let [one, other] =
            [self, other].map(|it| (it.definition().value.uid(), it.shared.definition.metadata.generation));
        one == other
    }

    pub(crate) fn version(&self) -> &DefinedVersion {
        &self.shared.definition.spec.versions[self.index]
    }

    /// As discovery shows it. A kind that is being deleted still takes updates, so that finalizers can be removed.
    pub(crate) fn advertised(&self) -> Resource {
        Resource {
            verbs: if self.definition().value.is_deleting() { TERMINATING_VERBS } else { VERBS },
            ..self.resource()
        }
    }

    pub(crate) fn list_kind(&self) -> &str {
        &self.names().list_kind
    }

    pub(crate) fn schema(&self) -> Schema<'_> {
        self.compiled().schema.root()
    }

    pub(crate) fn declaration(&self) -> Declaration {
        Declaration { schema: self.source(), list_kind: self.list_kind().to_owned() }
    }

    /// What field selectors may name, such as `spec.zone`.
    pub(crate) fn selectable(&self) -> impl Iterator<Item = &str> {
        self.version().selectable_fields.iter().map(|field| text(&field["jsonPath"]).trim_start_matches('.'))
    }

    /// Where `scale` finds the replicas that are wanted, those that exist, and the selector: each as `.spec.n`.
    pub(crate) fn scale_paths(&self) -> [&str; 3] {
        let scale = &self.version().subresources["scale"];
        ["specReplicasPath", "statusReplicasPath", "labelSelectorPath"].map(|name| text(&scale[name]))
    }

    /// The warning on every answer in a deprecated version.
    pub(crate) fn deprecation(&self) -> Option<String> {
        let (version, spec, kind) = (self.version(), &self.shared.definition.spec, &self.names().kind);
        let usual = || {
            let fit = spec.versions.iter().filter(|other| other.served && !other.deprecated).map(|other| &other.name);
            let best = fit.min_by_key(|name| precedence(name)).filter(|it| precedence(it) < precedence(&version.name));
            let advice = best.map(|best| format!("; use {}/{best} {kind}", spec.group)).unwrap_or_default();
            format!("{} {kind} is deprecated{advice}", self.api_version())
        };
        version.deprecated.then(|| version.deprecation_warning.clone().unwrap_or_else(usual))
    }

    fn names(&self) -> &KindNames {
        &self.shared.definition.status.accepted_names
    }

    fn api_version(&self) -> String {
        format!("{}/{}", self.shared.definition.spec.group, self.version().name)
    }

    fn source(&self) -> Value {
        self.definition().value.view::<Value>()["spec"]["versions"][self.index]["schema"]["openAPIV3Schema"].take()
    }

    fn compiled(&self) -> &Compiled {
        self.shared.compiled[self.index].get_or_init(|| {
            let source = self.source();
            Compiled {
                schema: DeclaredSchema::compile(&source),
                // A rule that does not compile was refused with its definition, or else fails each time it is checked.
                rules: kicksled_cel::Rules::compile(&source).0,
                columns: PrinterColumn::all_of(&self.version().additional_printer_columns),
            }
        })
    }

    pub(crate) fn resource(&self) -> Resource {
        let (spec, names, version) = (&self.shared.definition.spec, self.names(), self.version());
        let own = |name: &String| Cow::Owned(name.clone());
        let verbs = SUBRESOURCE_VERBS;
        let subresource = |name, [group, version, kind]: [_; 3]| Subresource { name, group, version, kind, verbs };
        let subresources = [
            subresource("status", [&spec.group, &version.name, &names.kind].map(own)),
            subresource("scale", ["autoscaling", "v1", "Scale"].map(Cow::Borrowed)),
        ];
        Resource {
            group: own(&spec.group),
            version: own(&version.name),
            kind: own(&names.kind),
            plural: own(&names.plural),
            singular: own(&names.singular),
            namespaced: spec.scope == "Namespaced",
            short_names: names.short_names.iter().map(own).collect(),
            categories: names.categories.iter().map(own).collect(),
            verbs: VERBS,
            subresources: subresources.into_iter().filter(|it| !version.subresources[it.name].is_null()).collect(),
        }
    }
}

//! A CustomResourceDefinition, without its schemas, which are large.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::api::{Condition, ObjectMeta};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Definition {
    pub metadata: ObjectMeta,
    pub spec: DefinitionSpec,
    pub status: DefinitionStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct DefinitionSpec {
    pub group: String,
    pub scope: String,
    pub names: KindNames,
    #[serde(deserialize_with = "nullable")]
    pub versions: Vec<DefinedVersion>,
    pub conversion: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DefinitionStatus {
    pub accepted_names: KindNames,
    #[serde(deserialize_with = "nullable")]
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KindNames {
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub kind: String,
    pub list_kind: String,
    pub categories: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DefinedVersion {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    pub deprecated: bool,
    pub deprecation_warning: Option<String>,
    pub subresources: Value,
    pub additional_printer_columns: Vec<Value>,
    pub selectable_fields: Vec<Value>,
}

impl Definition {
    pub const COLLECTION: &str = "customresourcedefinitions.apiextensions.k8s.io";
    /// The index term of those that lack a name which they ask for.
    pub const WAITING: &str = "waiting for a name";

    pub fn is_established(&self) -> bool {
        self.status.conditions.iter().any(|it| it.r#type == "Established" && it.status == "True")
    }

    /// Its index terms: one for each name that it has been granted within its group.
    pub(crate) fn terms(&self) -> impl Iterator<Item = String> {
        let KindNames { plural, singular, short_names, kind, list_kind, .. } = &self.status.accepted_names;
        let resources = [plural, singular].into_iter().chain(short_names).filter(|name| !name.is_empty());
        let kinds = [kind, list_kind].into_iter().filter(|name| !name.is_empty());
        let group = &self.spec.group;
        let held =
            resources.map(|name| Self::of_resource(group, name)).chain(kinds.map(|name| Self::of_kind(group, name)));
        held.chain((self.spec.names != self.status.accepted_names).then(|| Self::WAITING.to_owned()))
    }

    /// The term of the definition that holds a plural, a singular or a short name.
    pub fn of_resource(group: &str, name: &str) -> String {
        format!("defines resource {name}.{group}")
    }

    /// The term of the definition that holds the name of a kind or of its list.
    pub fn of_kind(group: &str, name: &str) -> String {
        format!("defines kind {name}.{group}")
    }
}

/// Go writes an empty list as `null` where the field is never omitted.
fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de>>(json: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or_default())
}

//! One rule of a role: what it allows.

use kicksled_model::json::items;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Attributes;

const ALL: &str = "*";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rule {
    pub verbs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

impl Rule {
    /// The role must have been fitted to its schema, as any is that has been stored or decoded.
    pub(crate) fn all_of(role: &Value) -> Vec<Self> {
        let without_nulls = |rule: &Value| {
            let fields = rule.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            Value::from_iter(fields.map(|(name, value)| (name.clone(), value.clone())))
        };
        let read = |rule| Self::deserialize(without_nulls(rule)).expect("a rule's fields are lists of texts");
        items(&role["rules"]).map(read).collect()
    }

    /// Those of `cluster-admin`.
    pub(crate) fn everything() -> [Self; 2] {
        let all = || vec![ALL.to_owned()];
        [
            Self { verbs: all(), api_groups: all(), resources: all(), ..Self::default() },
            Self { verbs: all(), paths: all(), ..Self::default() },
        ]
    }

    /// A `*` that is asked for is just another name, which only a `*` in the rule allows.
    pub(super) fn allows(&self, asked: &Attributes) -> bool {
        let has_object =
            || self.has_group(&asked.group) && self.has_resource(&asked.full_resource()) && self.has_name(&asked.name);
        self.has_verb(&asked.verb) && asked.path.as_ref().map_or_else(has_object, |path| self.has_path(path))
    }

    pub(super) fn has_verb(&self, verb: &str) -> bool {
        has(&self.verbs, verb)
    }

    pub(super) fn has_group(&self, group: &str) -> bool {
        has(&self.api_groups, group)
    }

    pub(super) fn has_path(&self, path: &str) -> bool {
        self.paths.iter().any(|own| own == path || (own.ends_with('*') && path.starts_with(own.trim_end_matches('*'))))
    }

    /// `*/scale` stands for that subresource of anything.
    pub(super) fn has_resource(&self, resource: &str) -> bool {
        let is_subresource = |own: &String| {
            own.strip_prefix("*/").is_some_and(|own| resource.split_once('/').is_some_and(|it| it.1 == own))
        };
        has(&self.resources, resource) || self.resources.iter().any(is_subresource)
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.resource_names.is_empty() || self.resource_names.iter().any(|own| own == name)
    }
}

fn has(list: &[String], wanted: &str) -> bool {
    list.iter().any(|own| own == ALL || own == wanted)
}

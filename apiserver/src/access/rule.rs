//! One rule of a role: what it allows, and whether others allow all of that too.

use kicksled_model::json::items;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Deed;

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
    /// A rule with no verbs allows nothing, and is left out.
    pub(crate) fn all_of(role: &Value) -> Vec<Self> {
        items(&role["rules"]).filter_map(|rule| Self::deserialize(rule).ok()).collect()
    }

    /// Those of `cluster-admin`.
    pub(crate) fn everything() -> [Self; 2] {
        let all = || vec![ALL.to_owned()];
        [
            Self { verbs: all(), api_groups: all(), resources: all(), ..Self::default() },
            Self { verbs: all(), paths: all(), ..Self::default() },
        ]
    }

    /// A `*` in the deed is just another name, which only a `*` in the rule allows.
    pub(super) fn allows(&self, deed: &Deed) -> bool {
        has(&self.verbs, &deed.verb)
            && match &deed.path {
                Some(path) => self.has_path(path),
                None => {
                    has(&self.api_groups, &deed.group)
                        && self.has_resource(&deed.full_resource())
                        && self.has_name(&deed.name)
                }
            }
    }

    fn has_path(&self, path: &str) -> bool {
        self.paths.iter().any(|own| own == path || (own.ends_with('*') && path.starts_with(own.trim_end_matches('*'))))
    }

    /// `*/scale` stands for that subresource of anything.
    fn has_resource(&self, resource: &str) -> bool {
        let is_part = |own: &String| {
            own.strip_prefix("*/").is_some_and(|own| resource.split_once('/').is_some_and(|it| it.1 == own))
        };
        has(&self.resources, resource) || self.resources.iter().any(is_part)
    }

    fn has_name(&self, name: &str) -> bool {
        self.resource_names.is_empty() || self.resource_names.iter().any(|own| own == name)
    }

    /// The first deed that this rule allows, and none of the others does.
    ///
    /// A rule stands for the product of its lists, which a small role can make vast. So each list is first cut down to
    /// the items that the others tell apart: of all verbs that the same rules have, one speaks for the rest.
    pub(super) fn first_beyond(&self, others: &[Self], namespace: &str) -> Option<Deed> {
        let telling = |list: &[String], has: fn(&Self, &str) -> bool| {
            let mut seen = std::collections::BTreeSet::new();
            let is_new = |item: &&String| seen.insert(Vec::from_iter(others.iter().map(|other| has(other, item))));
            Vec::from_iter(list.iter().filter(is_new).cloned())
        };
        let verbs = telling(&self.verbs, |rule, verb| has(&rule.verbs, verb));
        let groups = telling(&self.api_groups, |rule, group| has(&rule.api_groups, group));
        let (resources, paths) = (telling(&self.resources, Self::has_resource), telling(&self.paths, Self::has_path));
        // To allow every name takes a rule that lists none, and no object has this one.
        let names = if self.resource_names.is_empty() {
            vec!["/".to_owned()]
        } else {
            telling(&self.resource_names, Self::has_name)
        };

        let is_beyond = |deed: &Deed| {
            let may = |other: &Self| other.allows(deed) && (deed.name != "/" || other.resource_names.is_empty());
            !others.iter().any(may)
        };
        verbs.iter().find_map(|verb| {
            let of_paths =
                paths.iter().map(|path| Deed { verb: verb.clone(), path: Some(path.clone()), ..Deed::default() });
            let places = groups.iter().flat_map(|group| resources.iter().map(move |resource| (group, resource)));
            let of_objects = places.flat_map(|(group, resource)| {
                names.iter().map(move |name| Deed::new(verb, group, resource, namespace, name))
            });
            of_paths.chain(of_objects).find(is_beyond)
        })
    }
}

fn has(list: &[String], wanted: &str) -> bool {
    list.iter().any(|own| own == ALL || own == wanted)
}

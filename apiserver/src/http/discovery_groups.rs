//! The versions of groups that [discovery](super::discovery) lists, in order of preference: built in, custom or
//! aggregated. Of two kinds with one name, kubectl takes the first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use kicksled_model::json::text;
use kicksled_model::schema::{RESOURCES, Resource};
use serde_json::{Value, json};

use crate::Api;
use crate::aggregation::{Check, Discovery, Extension};
use crate::custom::precedence;

/// Upstream's priorities of the built-in groups, by the first word of their names.
const PRIORITIES: [(&str, i64); 21] = [
    ("", 18000),
    ("apiregistration", 18000),
    ("apps", 17800),
    ("events", 17750),
    ("authentication", 17700),
    ("authorization", 17600),
    ("autoscaling", 17500),
    ("batch", 17400),
    ("certificates", 17300),
    ("networking", 17200),
    ("policy", 17100),
    ("rbac", 17000),
    ("storage", 16800),
    ("admissionregistration", 16700),
    ("apiextensions", 16700),
    ("scheduling", 16600),
    ("coordination", 16500),
    ("node", 16300),
    ("discovery", 16200),
    ("resource", 16200),
    ("flowcontrol", 16100),
];

/// Those of a group and of a version.
const CUSTOM_PRIORITIES: (i64, i64) = (1000, 100);
const BUILT_IN_VERSION_PRIORITY: i64 = 15;

pub(super) struct GroupVersion {
    pub group: String,
    pub version: String,
    pub source: Source,
    priorities: (i64, i64),
}

pub(super) enum Source {
    Local(Vec<Resource>),
    /// With the server's latest check, if it has had one.
    Extension(Option<Arc<Check>>),
}

impl GroupVersion {
    /// By group, and then with the best version first.
    pub(super) fn all(api: &Api) -> Vec<Self> {
        let snapshot = api.store.snapshot();
        let catalog = api.registry.catalog().at(&snapshot);
        // What cannot be watched is never stored, and is answered without a kind in the catalog.
        let is_served = |resource: &&Resource| {
            !resource.verbs.contains(&"watch")
                || catalog.by_path(&resource.group, &resource.version, &resource.plural).is_some()
        };
        let custom = catalog.kinds().filter_map(|kind| Some(kind.as_custom()?.advertised()));
        let mut local = BTreeMap::<_, Vec<_>>::new();
        for resource in RESOURCES.iter().filter(is_served).cloned().chain(custom) {
            local.entry((resource.group.to_string(), resource.version.to_string())).or_default().push(resource);
        }

        let mut all = Vec::new();
        for extension in Extension::all(&snapshot) {
            let check = api.extensions.as_ref().and_then(|extensions| extensions.check_of(&extension));
            let Extension { group, version, group_priority, version_priority, .. } = extension;
            local.remove(&(group.clone(), version.clone()));
            if check.as_ref().is_none_or(|check| check.discovery != Discovery::Simulated) {
                let priorities = (group_priority, version_priority);
                all.push(Self { group, version, source: Source::Extension(check), priorities });
            }
        }
        for ((group, version), resources) in local {
            let is_builtin = RESOURCES.iter().any(|resource| resource.group == group);
            let builtin = PRIORITIES.iter().find(|(word, _)| is_builtin && group.split('.').next() == Some(word));
            let priorities = builtin.map_or(CUSTOM_PRIORITIES, |(_, priority)| (*priority, BUILT_IN_VERSION_PRIORITY));
            all.push(Self { group, version, source: Source::Local(resources), priorities });
        }

        // A group has the highest priority that any of its versions asks for.
        all.sort_by_key(|it| it.priorities.0);
        let of_group = BTreeMap::from_iter(all.iter().map(|it| (it.group.clone(), it.priorities.0)));
        all.sort_by_cached_key(|Self { group, version, priorities, .. }| {
            (Reverse(of_group[group]), group.clone(), Reverse(priorities.1), precedence(version))
        });
        all
    }

    pub(super) fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// As in `apis/apps/v1`.
    pub(super) fn path(&self) -> String {
        format!("{}/{}", if self.group.is_empty() { "api" } else { "apis" }, self.api_version())
    }

    /// An extension's are not known in this form.
    pub(super) fn local_resources(&self) -> &[Resource] {
        if let Source::Local(resources) = &self.source { resources } else { &[] }
    }

    /// An extension's resources in the aggregated form, from the older one in which it has given them.
    pub(super) fn aggregate(&self, resources: &[Value]) -> Vec<Value> {
        let kind = |resource: &Value| {
            let or_own =
                |field: &str, own| Some(text(&resource[field])).filter(|it| !it.is_empty()).unwrap_or(own).to_owned();
            let [group, version] = [or_own("group", &self.group), or_own("version", &self.version)];
            json!({"group": group, "version": version, "kind": text(&resource["kind"])})
        };
        // One field of the wrong type would make clients refuse the answer for every group.
        let words = |list: &Value| Value::from_iter(list.as_array().into_iter().flatten().filter_map(Value::as_str));
        let mut found = BTreeMap::new();
        for resource in resources {
            let (plural, subresource) = text(&resource["name"]).split_once('/').unzip();
            let plural = plural.unwrap_or(text(&resource["name"]));
            let scope = if resource["namespaced"] == true { "Namespaced" } else { "Cluster" };
            // Some servers list only subresources. Clients pass over a parent whose kind is empty.
            let entry = found.entry(plural).or_insert_with(|| {
                json!({"resource": plural, "responseKind": {}, "scope": scope, "singularResource": "", "verbs": [], "subresources": []})
            });
            let (kind, verbs) = (kind(resource), words(&resource["verbs"]));
            if let Some((name, others)) = subresource.zip(entry["subresources"].as_array_mut()) {
                others.push(json!({"subresource": name, "responseKind": kind, "verbs": verbs}));
                continue;
            }
            (entry["responseKind"], entry["verbs"]) = (kind, verbs);
            entry["singularResource"] = text(&resource["singularName"]).into();
            (entry["shortNames"], entry["categories"]) =
                (words(&resource["shortNames"]), words(&resource["categories"]));
        }
        found.into_values().collect()
    }
}

//! Roles, which list what may be done, and bindings, which say by whom. Each comes for one namespace and for the whole
//! cluster, and the two differ in a rule or two.

use jiff::Timestamp;
use kicksled_model::names::{dns_subdomain, path_segment};
use serde_json::Value;

use super::table::Column;
use super::{Strategy, labels};
use crate::cursor::{Cursor, Edit};

const GROUP: &str = "rbac.authorization.k8s.io";

const ROLE: Strategy = Strategy {
    authorize: super::escalation::check_role,
    name: path_segment,
    creates_on_update: true,
    default: default_role,
    columns: &[Column::NAME, Column::CREATED_AT],
    ..Strategy::NONE
};

pub(super) static ROLE_STRATEGY: Strategy =
    Strategy { validate: |role, _| _ = role.at("rules").each(|rule| validate_rule(rule, Scope::Namespace)), ..ROLE };

pub(super) static CLUSTER_ROLE_STRATEGY: Strategy = Strategy { validate: validate_cluster_role, ..ROLE };

const BINDING: Strategy = Strategy {
    authorize: super::escalation::check_binding,
    default: default_binding,
    columns: &[
        Column::NAME,
        Column::new("Role", role),
        Column::AGE,
        Column::new("Users", |binding, _| subjects(binding, "User")).wide(),
        Column::new("Groups", |binding, _| subjects(binding, "Group")).wide(),
        Column::new("ServiceAccounts", |binding, _| subjects(binding, "ServiceAccount")).wide(),
    ],
    ..ROLE
};

pub(super) static BINDING_STRATEGY: Strategy =
    Strategy { validate: |binding, old| validate_binding(binding, old, Scope::Namespace), ..BINDING };

pub(super) static CLUSTER_BINDING_STRATEGY: Strategy =
    Strategy { validate: |binding, old| validate_binding(binding, old, Scope::Cluster), ..BINDING };

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Namespace,
    Cluster,
}

/// No rules are written as null, whether they came as that or as an empty list.
fn default_role(mut role: Edit) {
    if role.get("rules").is_empty() {
        role.remove("rules");
    }
}

fn validate_cluster_role(role: Cursor, _: Option<Cursor>) {
    role.at("rules").each(|rule| validate_rule(rule, Scope::Cluster));
    if let Some(aggregation) = role.at("aggregationRule").if_set() {
        for selector in aggregation.at("clusterRoleSelectors").required().items() {
            selector.must(selector.passes(labels::selector), "is not a valid label selector");
        }
    }
}

fn validate_rule(rule: Cursor, scope: Scope) {
    rule.at("verbs").required();
    if let Some(urls) = rule.at("nonResourceURLs").if_set() {
        let is_alone = ["apiGroups", "resources", "resourceNames"].iter().all(|field| rule.at(field).is_empty());
        urls.must(scope == Scope::Cluster, "only a ClusterRole may have these");
        urls.must(is_alone, "a rule is for resources or for other URLs, not for both");
    } else {
        rule.at("apiGroups").required();
        rule.at("resources").required();
    }
}

fn default_binding(mut binding: Edit) {
    binding.at("roleRef").default_if_empty("apiGroup", GROUP);
    for mut subject in binding.each("subjects") {
        if matches!(subject.get("kind").str(), "User" | "Group") {
            subject.default("apiGroup", GROUP);
        }
    }
}

fn validate_binding(binding: Cursor, old: Option<Cursor>, scope: Scope) {
    let role = binding.at("roleRef");
    role.at("apiGroup").one_of(&[GROUP]);
    role.at("kind").one_of(if scope == Scope::Cluster { &["ClusterRole"] } else { &["Role", "ClusterRole"] });
    role.at("name").required().is(path_segment);
    if old.is_some_and(|old| !role.equals(old.at("roleRef"))) {
        role.invalid_whole("cannot change roleRef");
    }
    for subject in binding.at("subjects").items() {
        let name = subject.at("name").required();
        match subject.at("kind").one_of(&["ServiceAccount", "User", "Group"]).str() {
            "ServiceAccount" => {
                name.is(dns_subdomain);
                subject.at("apiGroup").one_of(&[""]);
                subject.at("namespace").required_if(scope == Scope::Cluster);
            }
            "User" | "Group" => _ = subject.at("apiGroup").one_of(&[GROUP]),
            _ => {}
        }
    }
}

fn role(binding: Cursor, _: Timestamp) -> Value {
    format!("{}/{}", binding.at("roleRef").at("kind").str(), binding.at("roleRef").at("name").str()).into()
}

fn subjects(binding: Cursor, kind: &str) -> Value {
    let of_kind = binding.at("subjects").items().filter(|subject| subject.at("kind").str() == kind);
    let names = of_kind.map(|subject| match (kind, subject.at("name").str()) {
        ("ServiceAccount", name) => format!("{}/{name}", subject.at("namespace").str()),
        (_, name) => name.to_owned(),
    });
    names.collect::<Vec<_>>().join(", ").into()
}

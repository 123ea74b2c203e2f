//! Who may do what.
//!
//! A request is boiled down to a [`Deed`], and RBAC says whether a user may do it. Like everything else, the answer is a
//! function of one snapshot: bindings are indexed by their subjects, and roles are read where they lie. So a grant holds
//! from the moment that its write returns, and a deleted one not a moment longer. The same goes for a ServiceAccount's
//! [tokens](token), which are checked against the account each time that they are used.

mod defaults;
mod rule;
pub(crate) mod token;

use std::fmt;

use kicksled_model::well_known::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES};
use kicksled_model::{Object, index};
use kicksled_store::{Entry, Key, Prefix, Snapshot};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::defaults::BOOTSTRAP_LABEL;
pub use self::defaults::default_roles;
pub(crate) use self::rule::Rule;
use crate::{ApiError, User, error};

/// One thing that somebody wants to do. The fields are those of an access review's attributes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Deed {
    pub verb: String,
    /// Only for a request that is about no resource, which then has none of the others.
    pub path: Option<String>,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    /// Empty for all of them, or for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl Deed {
    pub(crate) fn new(verb: &str, group: &str, resource: &str, namespace: &str, name: &str) -> Self {
        let [verb, group, resource, namespace, name] = [verb, group, resource, namespace, name].map(str::to_owned);
        Self { verb, group, resource, namespace, name, ..Self::default() }
    }

    /// As a rule names it: `pods`, or `pods/log`.
    fn full_resource(&self) -> String {
        if self.subresource.is_empty() {
            self.resource.clone()
        } else {
            format!("{}/{}", self.resource, self.subresource)
        }
    }

    /// Programs search for these words, so they are upstream's.
    pub(crate) fn refusal(&self, user: &User) -> ApiError {
        let (dot, name) = (if self.group.is_empty() { "" } else { "." }, &self.name);
        let subject = match self.path {
            Some(_) => String::new(),
            None if name.is_empty() => format!("{}{dot}{} is ", self.resource, self.group),
            None => format!("{}{dot}{} {name:?} is ", self.resource, self.group),
        };
        ApiError::new(403, "Forbidden", format!("{subject}forbidden: User {:?} cannot {self}", user.name))
            .detailed(error::details(&self.group, &self.resource, name))
    }
}

impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            return write!(f, "{} path {path:?}", self.verb);
        }
        write!(f, "{} resource {:?} in API group {:?} ", self.verb, self.full_resource(), self.group)?;
        match &*self.namespace {
            "" => write!(f, "at the cluster scope"),
            namespace => write!(f, "in the namespace {namespace:?}"),
        }
    }
}

/// A user's rights, as one snapshot has them.
#[derive(Clone, Copy)]
pub(crate) struct Rights<'a> {
    pub snapshot: &'a Snapshot<Object>,
    pub user: &'a User,
}

impl<'a> Rights<'a> {
    pub(crate) fn require(self, deed: &Deed) -> Result<(), ApiError> {
        self.reason_for(deed).map(drop).ok_or_else(|| deed.refusal(self.user))
    }

    /// What allows it, if anything does.
    pub(crate) fn reason_for(self, deed: &Deed) -> Option<String> {
        if self.user.is_master() {
            return Some("members of system:masters may do everything".to_owned());
        }
        let (binding, _) =
            self.grants(&deed.namespace).find(|(_, rules)| rules.iter().any(|rule| rule.allows(deed)))?;
        Some(format!("allowed by {}", binding.key))
    }

    /// All that the user may do in a namespace or, with an empty name, everywhere.
    pub(crate) fn rules(self, namespace: &str) -> Vec<Rule> {
        self.grants(namespace).flat_map(|(_, rules)| rules).collect()
    }

    /// The first of the deeds that some rules allow, and that the user may not do.
    pub(crate) fn first_lacking(self, wanted: &[Rule], namespace: &str) -> Option<Deed> {
        if self.user.is_master() {
            return None;
        }
        let held = self.rules(namespace);
        wanted.iter().find_map(|rule| rule.first_beyond(&held, namespace))
    }

    pub(crate) fn is_cluster_admin(self) -> bool {
        self.first_lacking(&Rule::everything(), "").is_none()
    }

    /// Each binding that names the user, with the rules of its role.
    fn grants(self, namespace: &str) -> impl Iterator<Item = (&'a Entry<Object>, Vec<Rule>)> + use<'a> {
        let groups = self.user.groups.iter().map(|group| index::bound("Group", group));
        let terms = Vec::from_iter([index::bound("User", &self.user.name)].into_iter().chain(groups));
        let places = [Prefix::collection(CLUSTER_ROLE_BINDINGS), Prefix::scope(ROLE_BINDINGS, namespace)];
        let mut bindings =
            Vec::from_iter(places.iter().flat_map(|at| terms.iter().flat_map(|it| self.snapshot.with(at, it))));
        bindings.sort_by_key(|binding| &binding.key);
        bindings.dedup_by_key(|binding| &binding.key);
        bindings.into_iter().filter_map(move |binding| {
            let role = self.snapshot.get(&role_of(&binding.value.view(), binding.key.scope()))?;
            Some((&**binding, Rule::all_of(&role.value.view())))
        })
    }
}

/// The role that a binding in a namespace, or in none, refers to.
pub(crate) fn role_of(binding: &Value, namespace: &str) -> Key {
    let name = binding["roleRef"]["name"].as_str().unwrap_or_default();
    if binding["roleRef"]["kind"] == "Role" {
        Key::new(ROLES, namespace, name)
    } else {
        Key::new(CLUSTER_ROLES, "", name)
    }
}

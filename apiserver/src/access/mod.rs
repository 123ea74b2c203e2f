//! Who is calling, and what they may do.
//!
//! A caller shows a certificate or a token that goes back to the cluster's [`credentials`], and so becomes a [`User`].
//!
//! A request is reduced to its [`Attributes`], and RBAC says whether a user may do it. Like everything else, the answer
//! is a function of one snapshot: bindings are indexed by their subjects, and roles are read where they lie. So a grant
//! holds from the moment that its write returns, and a deleted one not a moment longer. The same goes for a
//! ServiceAccount's [tokens](token), which are checked against the account each time that they are used.

mod coverage;
pub(crate) mod credentials;
mod defaults;
pub(crate) mod issuer;
mod rule;
pub(crate) mod token;
pub(crate) mod user;
pub(crate) mod x509;

use std::fmt;

use kicksled_model::json::{items, text};
use kicksled_model::well_known::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES};
use kicksled_model::{Object, index};
use kicksled_store::{Entry, Key, Prefix, Snapshot};
use serde::Deserialize;
use serde_json::Value;

use self::coverage::Coverage;
pub(crate) use self::coverage::TooComplex;
pub use self::defaults::default_roles;
pub(crate) use self::rule::Rule;
use crate::{ApiError, StatusReason, User, error};

/// One thing that somebody wants to do. The fields are those of an access review's attributes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Attributes {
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

impl Attributes {
    pub(crate) fn new(verb: &str, group: &str, resource: &str, namespace: &str, name: &str) -> Self {
        let [verb, group, resource, namespace, name] = [verb, group, resource, namespace, name].map(str::to_owned);
        Self { verb, group, resource, namespace, name, ..Self::default() }
    }

    /// As a rule names it: `pods`, or `pods/log`.
    pub(crate) fn full_resource(&self) -> String {
        match &*self.subresource {
            "" => self.resource.clone(),
            subresource => format!("{}/{subresource}", self.resource),
        }
    }

    /// These routes show or hold the whole cluster, so no rule about paths is enough for them.
    fn is_kicksleds_own(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.starts_with("/kicksled/"))
    }

    /// Programs search for these words, so they are upstream's.
    fn refusal(&self, user: &User, hint: &str) -> ApiError {
        let (resource, name) = (error::qualified(&self.resource, &self.group), &self.name);
        let subject = match self.path {
            Some(_) => String::new(),
            None if name.is_empty() => format!("{resource} is "),
            None => format!("{resource} {name:?} is "),
        };
        ApiError::new(StatusReason::Forbidden, format!("{subject}forbidden: User {:?} cannot {self}{hint}", user.name))
            .with("details", error::details(&self.group, &self.resource, name))
    }
}

impl fmt::Display for Attributes {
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
    pub(crate) fn require(self, asked: &Attributes) -> Result<(), ApiError> {
        if self.reason_for(asked).is_some() {
            return Ok(());
        }
        let mut roles = self.bindings(&asked.namespace).into_iter().map(|it| role_of(&it.value.view(), it.key.scope()));
        let hint = match roles.find(|role| self.snapshot.get(role).is_none()) {
            _ if asked.is_kicksleds_own() => ", which needs the role cluster-admin".to_owned(),
            Some(role) => {
                let kind = if role.collection() == ROLES { "role" } else { "clusterrole" };
                format!(": RBAC: {kind}.rbac.authorization.k8s.io {:?} not found", role.name())
            }
            None => String::new(),
        };
        Err(asked.refusal(self.user, &hint))
    }

    /// What allows the thing that a SubjectAccessReview's spec asks about, if anything does.
    pub(crate) fn review(snapshot: &Snapshot<Object>, spec: &Value) -> Result<Option<String>, ApiError> {
        let attributes = spec.get("resourceAttributes").unwrap_or(&spec["nonResourceAttributes"]);
        let mut asked = Attributes::deserialize(attributes).map_err(ApiError::bad_request)?;
        if spec.get("resourceAttributes").is_none() {
            asked.path.get_or_insert_default();
        }
        let groups = items(&spec["groups"]).map(|group| text(group).to_owned()).collect();
        let user = &User { name: text(&spec["user"]).to_owned(), groups, ..User::default() };
        Ok(Rights { snapshot, user }.reason_for(&asked))
    }

    /// What allows it, if anything does.
    pub(crate) fn reason_for(self, asked: &Attributes) -> Option<String> {
        if self.user.is_master() {
            return Some("members of system:masters may do everything".to_owned());
        } else if asked.is_kicksleds_own() {
            let is_admin = self.lacking(&Rule::everything(), "").is_ok_and(|gaps| gaps.is_empty());
            return is_admin.then(|| "a cluster admin may do everything".to_owned());
        }
        let allows = |binding: &&Entry<Object>| self.rules_of(binding).iter().any(|rule| rule.allows(asked));
        self.bindings(&asked.namespace).into_iter().find(allows).map(|binding| format!("allowed by {}", binding.key))
    }

    /// All that the user may do in a namespace or, with an empty name, everywhere.
    pub(crate) fn rules(self, namespace: &str) -> Vec<Rule> {
        self.bindings(namespace).into_iter().flat_map(|binding| self.rules_of(binding)).collect()
    }

    /// For each of the rules that allows more than the user may do, an example.
    pub(crate) fn lacking(self, wanted: &[Rule], namespace: &str) -> Result<Vec<Attributes>, TooComplex> {
        let mut held = Coverage::of(self.rules(namespace));
        let gaps = wanted.iter().filter_map(|rule| held.gap(rule).transpose());
        gaps.map(|gap| gap.map(|gap| Attributes { namespace: namespace.to_owned(), ..gap })).collect()
    }

    /// Those that name the user, and hold in a namespace.
    fn bindings(self, namespace: &str) -> Vec<&'a Entry<Object>> {
        let groups = self.user.groups.iter().map(|group| index::bound("Group", group));
        let terms = Vec::from_iter([index::bound("User", &self.user.name)].into_iter().chain(groups));
        let places = [Prefix::collection(CLUSTER_ROLE_BINDINGS), Prefix::scope(ROLE_BINDINGS, namespace)];
        let found = places.iter().flat_map(|at| terms.iter().flat_map(|it| self.snapshot.with(at, it)));
        let mut bindings = Vec::from_iter(found.map(|binding| &**binding));
        bindings.sort_by_key(|binding| &binding.key);
        bindings.dedup_by_key(|binding| &binding.key);
        bindings
    }

    fn rules_of(self, binding: &Entry<Object>) -> Vec<Rule> {
        let role = self.snapshot.get(&role_of(&binding.value.view(), binding.key.scope()));
        role.map(|role| Rule::all_of(&role.value.view())).unwrap_or_default()
    }
}

/// The role that a binding in a namespace, or in none, refers to.
pub(crate) fn role_of(binding: &Value, namespace: &str) -> Key {
    let name = text(&binding["roleRef"]["name"]);
    if binding["roleRef"]["kind"] == "Role" {
        Key::new(ROLES, namespace, name)
    } else {
        Key::new(CLUSTER_ROLES, "", name)
    }
}

//! Who is calling. Every request that reaches a handler carries a [`User`] among its extensions.

use std::collections::BTreeMap;

use serde::Serialize;

pub(crate) const AUTHENTICATED: &str = "system:authenticated";
pub(crate) const MASTERS: &str = "system:masters";

/// Serialises as a review's `userInfo`.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct User {
    #[serde(rename = "username")]
    pub name: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// Whoever holds the cluster's own token.
    pub(crate) fn admin() -> Self {
        Self::authenticated("kicksled-admin".to_owned(), vec![MASTERS.to_owned()])
    }

    pub(crate) fn authenticated(name: String, mut groups: Vec<String>) -> Self {
        groups.push(AUTHENTICATED.to_owned());
        Self { name, groups, ..Self::default() }
    }

    pub(crate) fn of_account(namespace: &str, name: &str) -> Self {
        let groups = vec!["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")];
        Self::authenticated(kicksled_model::names::account_user(namespace, name), groups)
    }

    /// Such a user needs no binding, so nobody can lock the cluster's owner out.
    pub(crate) fn is_master(&self) -> bool {
        self.groups.iter().any(|group| group == MASTERS)
    }
}

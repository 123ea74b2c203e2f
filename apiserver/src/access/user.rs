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

    /// Who upstream's counterpart of one of the cluster's own writers would be. Webhooks tell them apart by this.
    pub(crate) fn of_controller(name: &str) -> Self {
        match name {
            "kicksled" => Self::admin(),
            "scheduler" => Self::authenticated("system:kube-scheduler".to_owned(), Vec::new()),
            "node" | "kubelet" => {
                Self::authenticated("system:node:kicksled".to_owned(), vec!["system:nodes".to_owned()])
            }
            "garbagecollector" => Self::of_account("kube-system", "generic-garbage-collector"),
            "replicationcontroller" => Self::of_account("kube-system", "replication-controller"),
            "endpoints" => Self::of_account("kube-system", "endpoint-controller"),
            "daemonset" => Self::of_account("kube-system", "daemon-set-controller"),
            _ => Self::of_account("kube-system", &format!("{name}-controller")),
        }
    }

    /// Such a user needs no binding, so nobody can lock the cluster's owner out.
    pub(crate) fn is_master(&self) -> bool {
        self.groups.iter().any(|group| group == MASTERS)
    }
}

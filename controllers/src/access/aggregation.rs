//! Keeps the rules of a ClusterRole that has an `aggregationRule` equal to those of the roles that it selects.
//!
//! A selected role may gather others in turn, as `admin` does `edit`, and `edit` does `view`. Each is planned from the
//! roles at the ends of such chains. So all are right after one round of writes, and a rule that is taken away does not
//! survive in a cycle of roles.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kicksled_apiserver::registry::selected;
use kicksled_model::api::{ClusterRole, Json, Resource};
use kicksled_model::index;
use kicksled_model::selector::LabelSelector;
use kicksled_model::well_known::CLUSTER_ROLES;
use kicksled_store::{Key, Prefix};

use crate::framework::writes::edit;
use crate::{Controller, Entry, Plan, Snapshot, Watches};

pub(crate) struct RoleAggregation;

impl Controller for RoleAggregation {
    fn name(&self) -> &'static str {
        "clusterrole-aggregation"
    }

    fn watches(&self) -> Watches {
        let aggregating = |cluster: &Snapshot, _: &Entry| {
            cluster.with(&Prefix::collection(CLUSTER_ROLES), index::AGGREGATING).map(|role| role.key.clone()).collect()
        };
        Watches::default().map(CLUSTER_ROLES, aggregating).listed_at_start()
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let Some(role) = cluster.get(key).filter(|role| role.has_term(index::AGGREGATING)) else {
            return Plan::nothing();
        };
        let (mut rules, mut known) = (Vec::new(), BTreeSet::new());
        let (mut seen, mut waiting) = (BTreeSet::from([key]), vec![&**role]);
        while let Some(entry) = waiting.pop() {
            let part = ClusterRole::read(&entry.value);
            if !entry.has_term(index::AGGREGATING) {
                rules.extend(part.rules.into_iter().filter(|rule| known.insert(rule.to_json().to_string())));
            }
            let selectors = part.aggregation_rule.iter().flat_map(|rule| &rule.cluster_role_selectors);
            let selectors = selectors.filter_map(|selector| LabelSelector::from_field(&selector.to_json()));
            let parts = selectors.flat_map(|selector| selected(cluster, &Prefix::collection(CLUSTER_ROLES), &selector));
            let parts = Vec::from_iter(parts.filter(|part| seen.insert(&part.key)));
            waiting.extend(parts.into_iter().rev());
        }
        let is_right = ClusterRole::read(&role.value).rules == rules;
        Plan::of((!is_right).then(|| edit(role, |role: &mut ClusterRole| role.rules = rules)))
    }
}

//! Once writes stop, each aggregated ClusterRole has the rules that it selects, each approved request its verdict,
//! and each token Secret a token of its account.

use std::collections::BTreeSet;

use kicksled_model::well_known::CLUSTER_ROLES;
use serde_json::Value;

use super::{Checked, Convergent};
use crate::checkers::naive::{has_condition, items};
use crate::checkers::reference_log::ReferenceLog;
use crate::clients::{CSRS, ROBOT};

pub(super) fn check(log: &ReferenceLog) -> Checked {
    let selector = |role: &Value| role["aggregationRule"]["clusterRoleSelectors"][0]["matchLabels"]["app"].clone();
    let rules = |role: &Value| BTreeSet::from_iter(items(&role["rules"]).iter().map(Value::to_string));
    let roles = Vec::from_iter(log.all(CLUSTER_ROLES));
    for (key, role) in roles.iter().filter(|(_, role)| !selector(role).is_null()) {
        // No chain of roles is longer than their list.
        let (mut selected, mut wanted) = (vec![selector(role)], BTreeSet::new());
        for (_, part) in roles.iter().cycle().take(roles.len().pow(2)) {
            match selector(part) {
                _ if !selected.contains(&part["metadata"]["labels"]["app"]) => {}
                Value::Null => wanted.extend(rules(part)),
                further => selected.push(further),
            }
        }
        Convergent.expects(format_args!("the rules of {key}"), wanted, rules(role))?;
    }
    for (key, secret) in log.all("secrets").filter(|(key, _)| key.name() == ROBOT) {
        let account = log.get(&key.in_collection("serviceaccounts")).map(|account| &account["metadata"]["uid"]);
        let found = Some(&secret["metadata"]["annotations"]["kubernetes.io/service-account.uid"]);
        Convergent.expects(
            format_args!("the account of {key}"),
            (account, true),
            (found, secret["data"]["token"].is_string()),
        )?;
    }
    log.all(CSRS).try_for_each(|(key, request)| {
        let is = |wanted: &str| has_condition(request, wanted);
        let is_sound = request["spec"]["usages"][0] == "client auth";
        Convergent.expects(
            format_args!("whether {key} has a certificate, and whether it has failed"),
            (is("Approved") && is_sound, is("Approved") && !is_sound),
            (request["status"]["certificate"].is_string(), is("Failed")),
        )
    })
}

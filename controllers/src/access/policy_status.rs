//! Reports in a ValidatingAdmissionPolicy's status which of its expressions do not fit the kinds that it names.

use jiff::Timestamp;
use kicksled_apiserver::Catalog;
use kicksled_apiserver::admission::{ADMISSION_POLICIES, expression_warnings};
use kicksled_store::Key;
use serde_json::{Value, json};

use crate::framework::writes::put_status;
use crate::{Controller, Plan, Snapshot, Watches};

pub(crate) struct PolicyStatus(pub Catalog);

impl Controller for PolicyStatus {
    fn name(&self) -> &'static str {
        "validatingadmissionpolicy-status"
    }

    fn watches(&self) -> Watches {
        Watches::of(ADMISSION_POLICIES)
    }

    /// As upstream, each generation is checked once, against the kinds that are served at that time.
    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key) else { return Plan::nothing() };
        let policy: Value = entry.value.view();
        let generation = &policy["metadata"]["generation"];
        if policy["status"]["observedGeneration"].as_i64() >= generation.as_i64() {
            return Plan::nothing();
        }
        let warnings = expression_warnings(&self.0.at(cluster), &policy);
        let (write, _) = put_status(entry, &|tree| {
            tree["status"]["observedGeneration"] = generation.clone();
            tree["status"]["typeChecking"] = json!({"expressionWarnings": warnings});
        });
        Plan::of([write])
    }
}

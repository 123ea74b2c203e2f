//! What every namespace is given: a ServiceAccount for Pods that name none, and the certificate with which they could
//! verify the API. Each is keyed by the object that it keeps, and puts it back if it is deleted.

use jiff::Timestamp;
use kicksled_apiserver::registry::NAMESPACES;
use kicksled_model::well_known::ROOT_CA;
use kicksled_store::Key;
use serde_json::{Value, json};

use crate::machinery::writes::{delete, put};
use crate::{Controller, Plan, Snapshot, Watches};

const DESCRIPTION: &str = "The certificate of the authority that signed this cluster's API server certificate.";

pub(crate) struct DefaultServiceAccounts;

impl Controller for DefaultServiceAccounts {
    fn name(&self) -> &'static str {
        "serviceaccount"
    }

    fn watches(&self) -> Watches {
        one_in_each_namespace("serviceaccounts", "default")
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        Plan::of(cluster.get(key).is_none().then(|| put(key, None, |_| {})))
    }
}

pub(crate) struct RootCaPublisher {
    pub certificate: String,
}

impl Controller for RootCaPublisher {
    fn name(&self) -> &'static str {
        "root-ca-cert-publisher"
    }

    fn watches(&self) -> Watches {
        one_in_each_namespace("configmaps", ROOT_CA)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let (current, data) = (cluster.get(key).map(|entry| &**entry), json!({"ca.crt": self.certificate}));
        match current.map(|entry| (entry, entry.value.view::<Value>())) {
            Some((entry, found)) if found["data"] == data || entry.value.is_deleting() => Plan::nothing(),
            Some((entry, found)) if found["immutable"] == true => Plan::of([delete(entry)]),
            _ => Plan::of([put(key, current, |config_map| {
                config_map["metadata"]["annotations"]["kubernetes.io/description"] = DESCRIPTION.into();
                (config_map["data"], config_map["binaryData"]) = (data, Value::Null);
            })]),
        }
    }
}

/// Plans the object of this collection and name when it changes, and when its Namespace does.
fn one_in_each_namespace(collection: &'static str, name: &'static str) -> Watches {
    Watches::default()
        .map(NAMESPACES, move |_, namespace| vec![Key::new(collection, namespace.key.name(), name)])
        .listed_at_start()
        .map(collection, move |_, object| Vec::from_iter((object.key.name() == name).then(|| object.key.clone())))
}

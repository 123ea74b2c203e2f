//! What every namespace is given: a ServiceAccount for Pods that name none, and the certificate with which they could
//! verify the API. Each is keyed by the object that it keeps, and puts it back if it is deleted.

use jiff::Timestamp;
use kicksled_apiserver::registry::NAMESPACES;
use kicksled_model::api::{ConfigMap, Lookup, ServiceAccount};
use kicksled_model::well_known::ROOT_CA;
use kicksled_store::Key;

use crate::framework::writes::{create, create_or_edit, delete};
use crate::{Controller, Plan, Snapshot, Watches};

const DESCRIPTION: &str = "The certificate of the authority that signed this cluster's API server certificate.";

pub(crate) struct DefaultServiceAccounts;

impl Controller for DefaultServiceAccounts {
    fn name(&self) -> &'static str {
        "serviceaccount"
    }

    fn watches(&self) -> Watches {
        one_in_each_namespace(ServiceAccount::COLLECTION, "default")
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        Plan::of(cluster.get(key).is_none().then(|| create(key, &ServiceAccount::default())))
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
        one_in_each_namespace(ConfigMap::COLLECTION, ROOT_CA)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let data = [("ca.crt".to_owned(), self.certificate.clone())].into();
        match cluster.read::<ConfigMap>(key) {
            Some(found) if found.data == data || found.entry.value.is_deleting() => Plan::nothing(),
            Some(found) if found.immutable => Plan::of([delete(found.entry)]),
            current => Plan::of([create_or_edit(key, current.map(|it| it.entry), |it: &mut ConfigMap| {
                it.metadata.annotations.insert("kubernetes.io/description".into(), DESCRIPTION.into());
                it.data = data;
                it.binary_data.clear();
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

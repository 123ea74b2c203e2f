//! What every namespace is given: a ServiceAccount for Pods that name none, and the certificate with which they could
//! verify the API. Each is keyed by the object that it keeps, and puts it back if it is deleted.
//!
//! `kube-system` is also given what extension API servers need to know who is calling them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kicksled_apiserver::FRONT_PROXY_NAME;
use kicksled_apiserver::registry::NAMESPACES;
use kicksled_model::api::{ConfigMap, Lookup, ServiceAccount};
use kicksled_model::well_known::ROOT_CA;
use kicksled_store::Key;

use crate::framework::writes::{create, create_or_edit, delete};
use crate::{Controller, Plan, Snapshot, Watches};

const DESCRIPTION: &str = "The certificate of the authority that signed this cluster's API server certificate.";

const EXTENSION_AUTHENTICATION: &str = "extension-apiserver-authentication";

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
    pub front_proxy: String,
}

impl Controller for RootCaPublisher {
    fn name(&self) -> &'static str {
        "root-ca-cert-publisher"
    }

    fn watches(&self) -> Watches {
        one_in_each_namespace(ConfigMap::COLLECTION, ROOT_CA)
            .map(NAMESPACES, |_, namespace| {
                let key = Key::new(ConfigMap::COLLECTION, namespace.key.name(), EXTENSION_AUTHENTICATION);
                Vec::from_iter(is_for_extensions(&key).then_some(key))
            })
            .listed_at_start()
            .map(ConfigMap::COLLECTION, |_, it| Vec::from_iter(is_for_extensions(&it.key).then(|| it.key.clone())))
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let data = match key.name() {
            ROOT_CA => [("ca.crt".to_owned(), self.certificate.clone())].into(),
            _ => self.for_extensions(),
        };
        match cluster.read::<ConfigMap>(key) {
            Some(found) if found.data == data || found.entry.value.is_deleting() => Plan::nothing(),
            Some(found) if found.immutable => Plan::of([delete(found.entry)]),
            current => Plan::of([create_or_edit(key, current.map(|it| it.entry), |it: &mut ConfigMap| {
                if key.name() == ROOT_CA {
                    it.metadata.annotations.insert("kubernetes.io/description".into(), DESCRIPTION.into());
                }
                it.data = data;
                it.binary_data.clear();
            })]),
        }
    }
}

impl RootCaPublisher {
    fn for_extensions(&self) -> BTreeMap<String, String> {
        let lists = [
            ("allowed-names", FRONT_PROXY_NAME),
            ("username-headers", "X-Remote-User"),
            ("uid-headers", "X-Remote-Uid"),
            ("group-headers", "X-Remote-Group"),
            ("extra-headers-prefix", "X-Remote-Extra-"),
        ];
        let mut data =
            BTreeMap::from(lists.map(|(name, item)| (format!("requestheader-{name}"), format!("[{item:?}]"))));
        data.insert("requestheader-client-ca-file".into(), self.front_proxy.clone());
        data.insert("client-ca-file".into(), self.certificate.clone());
        data
    }
}

fn is_for_extensions(key: &Key) -> bool {
    (key.scope(), key.name()) == ("kube-system", EXTENSION_AUTHENTICATION)
}

/// Plans the object of this collection and name when it changes, and when its Namespace does.
fn one_in_each_namespace(collection: &'static str, name: &'static str) -> Watches {
    Watches::default()
        .map(NAMESPACES, move |_, namespace| vec![Key::new(collection, namespace.key.name(), name)])
        .listed_at_start()
        .map(collection, move |_, object| Vec::from_iter((object.key.name() == name).then(|| object.key.clone())))
}

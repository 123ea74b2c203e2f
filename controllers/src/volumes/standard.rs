//! Gives a cluster its default StorageClass, once. From then on the class is the user's, to change or delete.
//!
//! An annotation records that this has been done. It is on the Namespace `kube-system`, which lasts as long as the
//! cluster.

use jiff::Timestamp;
use kicksled_apiserver::registry::{NAMESPACES, default_storage_class};
use kicksled_model::api::{Lookup, Namespace, StorageClass};
use kicksled_model::well_known::{
    FOLDER_PROVISIONER, STANDARD_CLASS, STANDARD_CLASS_OFFERED as OFFERED, STORAGE_CLASSES,
};
use kicksled_store::{Guard, Key};

use crate::framework::writes::{create_or_edit, edit};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

pub(crate) struct StandardClass;

impl Controller for StandardClass {
    fn name(&self) -> &'static str {
        "default-storage-class"
    }

    fn switch(&self) -> Option<&'static str> {
        Some(super::NAME)
    }

    fn watches(&self) -> Watches {
        let kube_system =
            |_: &Snapshot, it: &Entry| Vec::from_iter((it.key.name() == "kube-system").then(|| it.key.clone()));
        Watches::default().map(NAMESPACES, kube_system).listed_at_start()
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let namespace = cluster.read::<Namespace>(key).filter(|it| !it.metadata.annotations.contains_key(OFFERED));
        let Some(namespace) = namespace.map(|it| it.entry) else { return Plan::nothing() };
        let class = Key::new(STORAGE_CLASSES, "", STANDARD_CLASS);
        let is_needed = cluster.get(&class).is_none() && default_storage_class(cluster).is_none();
        let creation = is_needed.then(|| {
            create_or_edit(&class, None, |class: &mut StorageClass| {
                class.metadata.annotations.insert("storageclass.kubernetes.io/is-default-class".into(), "true".into());
                class.provisioner = FOLDER_PROVISIONER.into();
            })
        });
        let note = edit(namespace, |it: &mut Namespace| {
            it.metadata.annotations.insert(OFFERED.into(), "offered".into());
        });
        Plan::of(creation.into_iter().chain([note])).provided(&Guard::unchanged(namespace))
    }
}

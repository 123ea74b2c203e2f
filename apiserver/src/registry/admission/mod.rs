//! What the cluster adds to an object on its way in, from other objects: a Pod's service account, priority and
//! runtime, a claim's default class. A kind's own rules cannot do this, since they see nothing but the object.

mod pod;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kicksled_model::well_known::{
    CLAIM_PROTECTION, FOLDER_PROVISIONER, STANDARD_CLASS, STORAGE_CLASSES, VOLUME_PROTECTION,
};
use kicksled_model::{Object, Quantity};
use kicksled_store::{Key, Prefix, Snapshot};
use serde_json::{Value, json};

use super::{Attempt, meta};
use crate::ApiError;
use crate::access::credentials;

const PRIORITY_CLASSES: &str = "priorityclasses.scheduling.k8s.io";

impl Attempt<'_> {
    pub(super) fn admit(&mut self, new: &mut Value, old: Option<&Value>) -> Result<(), ApiError> {
        let admitted = match (self.kind.collection(), old) {
            ("pods", _) => self.admit_pod(new, old),
            ("persistentvolumeclaims", Some(old)) => self.check_expansion(new, old),
            ("certificatesigningrequests.certificates.k8s.io", None) if asks_for_masters(&new["spec"]) => {
                Err("a certificate for system:masters could never be revoked; bind cluster-admin instead".to_owned())
            }
            (PRIORITY_CLASSES, _) => self.check_one_default_priority(new),
            (collection, None) => {
                self.complete(collection, new);
                Ok(())
            }
            _ => Ok(()),
        };
        admitted.map_err(|why| ApiError::forbidden(self.kind, meta(new, "name"), &why))
    }

    fn complete(&self, collection: &str, new: &mut Value) {
        match collection {
            "persistentvolumeclaims" => {
                add_once(&mut new["metadata"]["finalizers"], CLAIM_PROTECTION.into());
                if new["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].is_null() {
                    let class = default_storage_class(self.snapshot).into();
                    set_if_absent(&mut new["spec"]["storageClassName"], class);
                }
            }
            "persistentvolumes" => add_once(&mut new["metadata"]["finalizers"], VOLUME_PROTECTION.into()),
            "ingresses.networking.k8s.io"
                if new["metadata"]["annotations"]["kubernetes.io/ingress.class"].is_null() =>
            {
                let class = newest(defaults(self.snapshot, "ingressclasses.networking.k8s.io", "ingressclass")).into();
                set_if_absent(&mut new["spec"]["ingressClassName"], class);
            }
            // Whoever approves it must be able to trust who asked.
            "certificatesigningrequests.certificates.k8s.io" => {
                let (spec, user) = (&mut new["spec"], self.request.user.as_ref());
                (spec["username"], spec["groups"]) =
                    (json!(user.map(|user| &user.name)), json!(user.map(|user| &user.groups)));
                (spec["uid"], spec["extra"]) = (json!(user.map(|user| &user.uid)), json!(user.map(|user| &user.extra)));
            }
            _ => {}
        }
    }

    fn check_expansion(&self, new: &Value, old: &Value) -> Result<(), String> {
        let size = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].as_str()?.parse::<Quantity>().ok();
        let class = old["spec"]["storageClassName"].as_str().unwrap_or_default();
        let class = self.snapshot.get(&Key::new(STORAGE_CLASSES, "", class));
        let may_grow = class.is_some_and(|class| class.value.view::<Value>()["allowVolumeExpansion"] == true);
        if old["status"]["phase"] == "Bound" && size(new) > size(old) && !may_grow {
            return Err("a claim can grow only if its StorageClass has allowVolumeExpansion".to_owned());
        }
        Ok(())
    }

    fn check_one_default_priority(&self, new: &Value) -> Result<(), String> {
        if new["globalDefault"] == true
            && let Some(other) = self.default_priorities().find(|other| meta(other, "name") != meta(new, "name"))
        {
            let name = meta(&other, "name");
            return Err(format!("PriorityClass {name} is the default already, and there can be only one"));
        }
        Ok(())
    }

    fn default_priorities(&self) -> impl Iterator<Item = Value> {
        all(self.snapshot, PRIORITY_CLASSES).filter(|class| class["globalDefault"] == true)
    }
}

fn asks_for_masters(spec: &Value) -> bool {
    let user = || credentials::requested_user(&BASE64_STANDARD.decode(spec["request"].as_str()?).ok()?);
    spec["signerName"] == "kubernetes.io/kube-apiserver-client" && user().is_some_and(|user| user.is_master())
}

/// The built-in class gives way to any other default, even an older one.
pub fn default_storage_class(snapshot: &Snapshot<Object>) -> Option<String> {
    let (built_in, others) = defaults(snapshot, STORAGE_CLASSES, "storageclass")
        .into_iter()
        .partition(|class| meta(class, "name") == STANDARD_CLASS && class["provisioner"] == FOLDER_PROVISIONER);
    newest(others).or(newest(built_in))
}

/// The classes that are marked as the default.
fn defaults(snapshot: &Snapshot<Object>, collection: &str, singular: &str) -> Vec<Value> {
    let marks = ["", ".beta"].map(|stage| format!("{singular}{stage}.kubernetes.io/is-default-class"));
    let is_marked = |class: &Value| marks.iter().any(|mark| class["metadata"]["annotations"][mark] == "true");
    all(snapshot, collection).filter(is_marked).collect()
}

fn newest(classes: Vec<Value>) -> Option<String> {
    let newest = classes.iter().min_by(|a, b| meta(b, "creationTimestamp").cmp(meta(a, "creationTimestamp")));
    newest.map(|class| meta(class, "name").to_owned())
}

fn all(snapshot: &Snapshot<Object>, collection: &str) -> impl Iterator<Item = Value> {
    snapshot.under(&Prefix::collection(collection)).map(|entry| entry.value.view())
}

fn set_if_absent(field: &mut Value, value: Value) {
    if field.is_null() {
        *field = value;
    }
}

fn add_once(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) if items.contains(&item) => {}
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

//! Gives the default StorageClass to a PersistentVolumeClaim that names none.

use kicksled_model::Object;
use kicksled_model::well_known::{FOLDER_PROVISIONER, STANDARD_CLASS, STORAGE_CLASSES};
use kicksled_store::{Prefix, Snapshot};
use serde_json::Value;

use super::fields::{meta, newest_default};
use super::{Attributes, Context, Operation, Plugin, Stop};

pub(super) struct DefaultStorageClass;

impl Plugin for DefaultStorageClass {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Create, "persistentvolumeclaims")
    }

    fn mutate(&self, _: &Attributes<'_>, claim: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let annotated = &claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"];
        if annotated.is_null() && claim["spec"]["storageClassName"].is_null() {
            claim["spec"]["storageClassName"] = choose(cx.list(STORAGE_CLASSES)).into();
        }
        Ok(())
    }
}

/// The name of the class that a new claim would get.
pub fn default_storage_class(snapshot: &Snapshot<Object>) -> Option<String> {
    choose(snapshot.under(&Prefix::collection(STORAGE_CLASSES)).map(|entry| entry.value.view()).collect())
}

/// The built-in class gives way to any other default, even an older one.
fn choose(classes: Vec<Value>) -> Option<String> {
    let (built_in, others): (Vec<_>, Vec<_>) = classes
        .into_iter()
        .partition(|class| meta(class, "name") == STANDARD_CLASS && class["provisioner"] == FOLDER_PROVISIONER);
    newest_default(&others, "storageclass").or_else(|| newest_default(&built_in, "storageclass"))
}

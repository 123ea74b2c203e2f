//! Adds the finalizers that keep a volume or a claim while it is in use.

use kicksled_model::well_known::{CLAIM_PROTECTION, VOLUME_PROTECTION};
use serde_json::Value;

use super::fields::add_once;
use super::{Attributes, Context, Operation, Plugin, Stop};

pub(super) struct StorageObjectInUseProtection;

impl Plugin for StorageObjectInUseProtection {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Create, "persistentvolumes") || request.is(Operation::Create, "persistentvolumeclaims")
    }

    fn mutate(&self, request: &Attributes<'_>, object: &mut Value, _: &mut Context<'_>) -> Result<(), Stop> {
        let finalizer =
            if request.kind.collection() == "persistentvolumes" { VOLUME_PROTECTION } else { CLAIM_PROTECTION };
        add_once(&mut object["metadata"]["finalizers"], finalizer.into());
        Ok(())
    }
}

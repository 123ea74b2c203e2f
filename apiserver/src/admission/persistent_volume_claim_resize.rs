//! Lets a bound claim grow only if its StorageClass allows that.

use kicksled_model::Quantity;
use kicksled_model::json::text;
use kicksled_model::well_known::STORAGE_CLASSES;
use kicksled_store::Key;
use serde_json::Value;

use super::{Attributes, Context, Operation, Plugin, Stop};

pub(super) struct PersistentVolumeClaimResize;

impl Plugin for PersistentVolumeClaimResize {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Update, "persistentvolumeclaims") && request.old["status"]["phase"] == "Bound"
    }

    fn validate(&self, request: &Attributes<'_>, claim: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let size = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].as_str()?.parse::<Quantity>().ok();
        let class = Key::new(STORAGE_CLASSES, "", text(&request.old["spec"]["storageClassName"]));
        if size(claim) > size(request.old)
            && cx.get(&class).is_none_or(|class| class.value.view::<Value>()["allowVolumeExpansion"] != true)
        {
            return Err(request.forbid(claim, "a claim can grow only if its StorageClass has allowVolumeExpansion"));
        }
        Ok(())
    }
}

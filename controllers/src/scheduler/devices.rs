//! What a Pod's ResourceClaims require of its node. No devices are allocated here, so a Pod waits until somebody else
//! has written each claim's allocation.

use kicksled_model::api::{NodeSelector, Pod};
use kicksled_store::Key;
use serde::Deserialize;

use crate::Snapshot;

pub(super) const DEVICE_CLAIMS: &str = "resourceclaims.resource.k8s.io";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claim {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocation: Option<Allocation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Allocation {
    node_selector: Option<NodeSelector>,
}

/// The nodes that can reach each claim's devices, or why the Pod cannot be given any node.
pub(super) fn node_selectors(cluster: &Snapshot, pod: &Pod) -> Result<Vec<NodeSelector>, String> {
    let (namespace, mut selectors) = (&pod.metadata.namespace, Vec::new());
    for wanted in &pod.spec.resource_claims {
        let generated = pod.status.resource_claim_statuses.iter().find(|it| it.name == wanted.name);
        let name = match (&wanted.resource_claim_name, generated.map(|it| &it.resource_claim_name)) {
            (Some(name), _) | (None, Some(Some(name))) => name,
            // Its template turned out to need no claim.
            (None, Some(None)) => continue,
            (None, None) => {
                return Err(format!("pod \"{namespace}/{}\": ResourceClaim not created yet", pod.metadata.name));
            }
        };
        let claim = cluster.get(&Key::new(DEVICE_CLAIMS, namespace, name));
        let claim = claim.ok_or_else(|| format!("could not find ResourceClaim \"{namespace}/{name}\""))?;
        if claim.value.is_deleting() {
            return Err(format!("resourceclaim {name:?} is being deleted"));
        }
        let allocation = claim.value.view::<Claim>().status.allocation;
        let unallocated = || format!("cannot allocate all claims: resourceclaim {name:?} has no allocation");
        selectors.extend(allocation.ok_or_else(unallocated)?.node_selector);
    }
    Ok(selectors)
}

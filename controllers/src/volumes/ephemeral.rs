//! Generic ephemeral volumes. Each gets a claim named `POD-VOLUME`, which its Pod owns. From there on it is a claim
//! like any other, and the garbage collector deletes it with the Pod.

use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::api::{ObjectMeta, PersistentVolumeClaim, Pod, Resource, Volume};
use kicksled_model::well_known::{CLAIMS, CONTROLLER_MANAGER};
use kicksled_store::{Guard, Key};

use crate::framework::events::Event;
use crate::framework::references::{controller, controller_reference};
use crate::framework::writes::create;
use crate::{Controller, Entry, Plan, Refused, Snapshot, Watches};

const NAME: &str = "ephemeral-volume";

pub(crate) struct EphemeralVolumes;

impl Controller for EphemeralVolumes {
    fn name(&self) -> &'static str {
        NAME
    }

    fn watches(&self) -> Watches {
        Watches::default()
            .map(Pod::COLLECTION, |_, pod| Vec::from_iter(pod.value.pod().has_claims.then(|| pod.key.clone())))
            .listed_at_start()
            .map(CLAIMS, |cluster, claim| possible_owners(cluster, &claim.key).map(|pod| pod.key.clone()).collect())
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let is_live = |pod: &Entry| !pod.value.is_deleting() && !pod.value.pod().is_finished;
        let Some(entry) = cluster.get(key).filter(|pod| is_live(pod)) else { return Plan::nothing() };
        let pod = Pod::read(&entry.value);
        let writes = pod.spec.volumes.iter().filter_map(|volume| {
            let template = volume.ephemeral.as_ref()?.volume_claim_template.clone()?;
            let key = Key::new(CLAIMS, key.scope(), &claim_name(&pod, volume)?);
            if let Some(claim) = cluster.get(&key) {
                // The claim of an earlier Pod of this name is about to be collected, which needs no warning.
                let is_namesakes =
                    controller(claim).is_some_and(|it| it.kind == Pod::KIND && it.name == pod.metadata.name);
                let why = not_owned(claim, &pod).filter(|_| !is_namesakes)?;
                return warn(cluster, entry, &format!("ephemeral volume {}: {why}", volume.name), now);
            }
            let ObjectMeta { labels, annotations, .. } = template.metadata;
            let owner_references = vec![controller_reference::<Pod>(entry)];
            let metadata = ObjectMeta { labels, annotations, owner_references, ..ObjectMeta::default() };
            Some(create(&key, &PersistentVolumeClaim { metadata, spec: template.spec, ..Default::default() }))
        });
        Plan::of(writes).provided(&Guard::unchanged(entry)).managed_by(CONTROLLER_MANAGER)
    }

    fn report_refusal(&self, cluster: &Snapshot, key: &Key, refused: &Refused, now: Timestamp) -> Option<Plan> {
        let message = format!("ephemeral volume: create PVC {}: {}", refused.key.name(), refused.why);
        Some(Plan::of(warn(cluster, cluster.get(key)?, &message, now)))
    }
}

fn warn(cluster: &Snapshot, pod: &Entry, message: &str, now: Timestamp) -> Option<Write> {
    Event { r#type: "Warning", reason: "FailedBinding", message, source: NAME }.once(cluster, Pod::KIND, pod, now)
}

/// `None` unless the volume is an ephemeral one.
pub(crate) fn claim_name(pod: &Pod, volume: &Volume) -> Option<String> {
    volume.ephemeral.as_ref().map(|_| format!("{}-{}", pod.metadata.name, volume.name))
}

/// Why a Pod may not take this claim for its ephemeral volume: it would get somebody else's data.
pub(crate) fn not_owned(claim: &Entry, pod: &Pod) -> Option<String> {
    let ObjectMeta { namespace, name, uid, .. } = &pod.metadata;
    controller(claim).is_none_or(|owner| owner.uid != *uid).then(|| {
        format!("PVC {namespace}/{} was not created for pod {namespace}/{name} (pod is not owner)", claim.key.name())
    })
}

/// The Pods whose ephemeral volume could have a claim of this name.
pub(crate) fn possible_owners<'a>(cluster: &'a Snapshot, claim: &Key) -> impl Iterator<Item = &'a Entry> {
    let names = claim.name().match_indices('-').map(|(index, _)| &claim.name()[..index]);
    let pods = names.filter_map(|name| cluster.get(&Key::new(Pod::COLLECTION, claim.scope(), name)));
    pods.map(|pod| &**pod).filter(|pod| pod.value.pod().has_claims)
}

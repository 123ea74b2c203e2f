//! What keeps a Pod from starting: a ConfigMap, a Secret or a claim that is not there yet. The messages are upstream's.

use std::collections::BTreeMap;

use kicksled_model::api::{PersistentVolumeClaim, Pod, Resource, StorageClass, Volume};
use kicksled_model::index;
use kicksled_model::views::Input;
use kicksled_model::well_known::{CLAIMS, FOLDER_PROVISIONER, ROOT_CA, STORAGE_CLASSES};
use kicksled_store::{Key, Prefix};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::volumes::ephemeral;
use crate::{Entry, Snapshot};

/// Why a Pod must wait.
pub(crate) struct Missing {
    pub message: String,
    /// It is a claim that kicksled is about to give a volume, which is no cause for a warning.
    pub is_expected: bool,
}

impl From<String> for Missing {
    fn from(message: String) -> Self {
        Self { message, is_expected: false }
    }
}

/// Where the objects are that a Pod can wait for.
pub(super) const COLLECTIONS: [&str; 3] = ["configmaps", "secrets", CLAIMS];

/// The Pods that have not started, and need this object.
pub(super) fn waiting_for<'a>(cluster: &'a Snapshot, entry: &Entry) -> Vec<&'a Entry> {
    let (collection, scope) = (entry.key.collection(), entry.key.scope());
    if !COLLECTIONS.contains(&collection) {
        return Vec::new();
    }
    let pods = Prefix::scope(Pod::COLLECTION, scope);
    let mut found =
        Vec::from_iter(cluster.with(&pods, &index::needing(collection, entry.key.name())).map(|pod| &**pod));
    if collection == CLAIMS {
        found.extend(ephemeral::possible_owners(cluster, &entry.key));
    }
    found
}

/// One Pod's inputs, as one snapshot has them. Every runtime asks here, so all give the same messages.
pub struct Inputs<'a> {
    cluster: &'a Snapshot,
    namespace: &'a str,
    pod: &'a Pod,
}

/// The keys of a ConfigMap or a Secret.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Keys {
    data: BTreeMap<String, IgnoredAny>,
    binary_data: BTreeMap<String, IgnoredAny>,
}

impl<'a> Inputs<'a> {
    pub fn of(cluster: &'a Snapshot, pod: &'a Pod) -> Self {
        Self { cluster, namespace: &pod.metadata.namespace, pod }
    }

    /// The name of the claim behind a volume, if it has one.
    pub fn claim_name(&self, volume: &Volume) -> Option<String> {
        let named = volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone());
        named.or_else(|| ephemeral::claim_name(self.pod, volume))
    }

    /// Why a volume cannot be mounted. Until all are, the Pod has no address.
    pub(super) fn mount_failure(&self) -> Option<Missing> {
        let spec = &self.pod.spec;
        // Every Pod mounts the authority's certificate, and starts even if the controller that publishes it is off.
        let mut needed = spec.mount_inputs().filter(|(_, it)| (it.collection, it.name) != ("configmaps", ROOT_CA));
        let failure = needed.find_map(|(volume, input)| self.failure(volume, &input));
        failure.or_else(|| spec.volumes.iter().find_map(|volume| self.ephemeral_failure(volume)))
    }

    /// Why one volume cannot be mounted, or brought up to date.
    pub fn volume_failure(&self, name: &str) -> Option<String> {
        let spec = &self.pod.spec;
        let mut needed = spec.mount_inputs().filter(|(volume, _)| *volume == name);
        let failure = needed.find_map(|(volume, input)| self.failure(volume, &input));
        let of_ephemeral = || self.ephemeral_failure(spec.volumes.iter().find(|volume| volume.name == name)?);
        failure.or_else(of_ephemeral).map(|missing| missing.message)
    }

    fn ephemeral_failure(&self, volume: &Volume) -> Option<Missing> {
        let input = Input { collection: CLAIMS, name: &ephemeral::claim_name(self.pod, volume)?, keys: Vec::new() };
        self.lacks_own_claim(volume, &input).or_else(|| self.failure(&volume.name, &input))
    }

    /// An ephemeral volume can use only the claim that was made for it.
    fn lacks_own_claim(&self, volume: &Volume, input: &Input) -> Option<Missing> {
        volume.ephemeral.as_ref()?;
        if let Some(claim) = self.get(input) {
            return ephemeral::not_owned(claim, self.pod).map(Missing::from);
        }
        let message =
            format!("waiting for ephemeral volume controller to create the persistentvolumeclaim {:?}", input.name);
        Some(Missing { message, is_expected: true })
    }

    fn failure(&self, volume: &str, input: &Input) -> Option<Missing> {
        let Missing { message, is_expected } = match (self.get(input), input.collection) {
            (None, _) => not_found(input).into(),
            (Some(claim), CLAIMS) => Missing {
                is_expected: is_ours(&self.class_if_unbound(claim)?),
                message: format!("error processing PVC {}/{}: PVC is not bound", self.namespace, input.name),
            },
            (Some(holder), collection) => {
                let Keys { data, binary_data } = holder.value.view();
                let key =
                    input.keys.iter().find(|key| !data.contains_key(**key) && !binary_data.contains_key(**key))?;
                match collection {
                    "secrets" => format!("references non-existent secret key: {key}").into(),
                    _ => format!("configmap references non-existent config key: {key}").into(),
                }
            }
        };
        Some(Missing { message: format!("MountVolume.SetUp failed for volume {volume:?} : {message}"), is_expected })
    }

    /// For each container whose environment cannot be made, why not.
    pub fn config_errors(&self) -> BTreeMap<&str, String> {
        let (mut errors, mut read) = (BTreeMap::new(), BTreeMap::new());
        for (container, input) in self.pod.spec.environment_inputs() {
            let error = match self.get(&input) {
                None => Some(not_found(&input)),
                Some(holder) => input.keys.first().and_then(|key| {
                    let keys: &Keys = read.entry(&holder.key).or_insert_with(|| holder.value.view());
                    let kind = if input.collection == "secrets" { "Secret" } else { "ConfigMap" };
                    let is_there = keys.data.contains_key(*key);
                    (!is_there).then(|| format!("couldn't find key {key} in {kind} {}/{}", self.namespace, input.name))
                }),
            };
            if let Some(error) = error {
                errors.entry(container).or_insert(error);
            }
        }
        errors
    }

    fn get(&self, input: &Input) -> Option<&'a Entry> {
        self.cluster.get(&Key::new(input.collection, self.namespace, input.name)).map(|entry| &**entry)
    }

    /// The StorageClass of a claim that has no volume yet, which is empty if it has no class either.
    fn class_if_unbound(&self, claim: &Entry) -> Option<StorageClass> {
        let PersistentVolumeClaim { spec, status, .. } = Resource::read(&claim.value);
        let class = self.cluster.get(&Key::new(STORAGE_CLASSES, "", &spec.storage_class_name.unwrap_or_default()));
        (status.phase != "Bound").then(|| class.map(|class| StorageClass::read(&class.value)).unwrap_or_default())
    }
}

fn is_ours(class: &StorageClass) -> bool {
    class.provisioner == FOLDER_PROVISIONER
}

fn not_found(input: &Input) -> String {
    format!("{} {:?} not found", input.collection.trim_end_matches('s'), input.name)
}

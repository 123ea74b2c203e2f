//! The ConfigMaps, Secrets and claims that a Pod names.

use serde::Deserialize;

use crate::api::{ConfigMap, Container, KeyToPath, PodSpec, Secret, Volume};
use crate::well_known::CLAIMS;

const CONFIG_MAPS: &str = ConfigMap::COLLECTION;
const SECRETS: &str = Secret::COLLECTION;

/// A Pod, read for what it takes from other objects. Its metadata and status are skipped.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodInputs {
    spec: PodSpec,
}

/// An object in the Pod's namespace.
pub struct Input<'a> {
    pub collection: &'static str,
    pub name: &'a str,
    /// The keys that a ConfigMap or a Secret must have.
    pub keys: Vec<&'a str>,
}

impl PodInputs {
    pub fn all(&self) -> impl Iterator<Item = Input<'_>> {
        self.spec.inputs()
    }
}

impl PodSpec {
    /// All that it requires. Optional references are left out.
    pub fn inputs(&self) -> impl Iterator<Item = Input<'_>> {
        self.volumes.iter().flat_map(volume_inputs).chain(self.all_containers().flat_map(environment_inputs))
    }

    /// What the volumes that some container uses are made from, each with its volume's name.
    pub fn mount_inputs(&self) -> impl Iterator<Item = (&str, Input<'_>)> {
        let mounts = self.all_containers().flat_map(|it| &it.volume_mounts).map(|mount| &mount.name);
        let devices = self.all_containers().flat_map(|it| &it.volume_devices).map(|device| &device.name);
        let used = std::collections::BTreeSet::from_iter(mounts.chain(devices));
        let mounted = self.volumes.iter().filter(move |volume| used.contains(&volume.name));
        mounted.flat_map(|volume| volume_inputs(volume).map(|input| (&*volume.name, input)))
    }

    /// What each container's environment is made from, with the container's name.
    pub fn environment_inputs(&self) -> impl Iterator<Item = (&str, Input<'_>)> {
        let containers = self.all_containers().chain(&self.ephemeral_containers);
        containers.flat_map(|container| environment_inputs(container).map(|input| (&*container.name, input)))
    }
}

fn required<'a>(collection: &'static str, name: &'a str, keys: Vec<&'a str>, optional: bool) -> Option<Input<'a>> {
    (!optional).then_some(Input { collection, name, keys })
}

fn environment_inputs(container: &Container) -> impl Iterator<Item = Input<'_>> {
    let whole = container.env_from.iter().flat_map(|source| {
        let map = source.config_map_ref.iter().flat_map(|it| required(CONFIG_MAPS, &it.name, vec![], it.optional));
        map.chain(source.secret_ref.iter().flat_map(|it| required(SECRETS, &it.name, vec![], it.optional)))
    });
    let single = container.env.iter().flat_map(|variable| &variable.value_from).flat_map(|source| {
        let (map, secret) = (source.config_map_key_ref.iter(), source.secret_key_ref.iter());
        let map = map.flat_map(|it| required(CONFIG_MAPS, &it.name, vec![&it.key], it.optional));
        map.chain(secret.flat_map(|it| required(SECRETS, &it.name, vec![&it.key], it.optional)))
    });
    whole.chain(single)
}

fn volume_inputs(volume: &Volume) -> impl Iterator<Item = Input<'_>> {
    fn keys(items: &[KeyToPath]) -> Vec<&str> {
        items.iter().map(|item| &*item.key).collect()
    }
    let direct = [
        volume.config_map.as_ref().and_then(|it| required(CONFIG_MAPS, &it.name, keys(&it.items), it.optional)),
        volume.secret.as_ref().and_then(|it| required(SECRETS, &it.secret_name, keys(&it.items), it.optional)),
        volume.persistent_volume_claim.as_ref().and_then(|it| required(CLAIMS, &it.claim_name, vec![], false)),
    ];
    let projected = volume.projected.iter().flat_map(|projected| &projected.sources).flat_map(|source| {
        let map = source.config_map.iter().flat_map(|it| required(CONFIG_MAPS, &it.name, keys(&it.items), it.optional));
        map.chain(source.secret.iter().flat_map(|it| required(SECRETS, &it.name, keys(&it.items), it.optional)))
    });
    direct.into_iter().flatten().chain(projected)
}

//! The ConfigMaps, Secrets and claims that a Pod names.

use serde::Deserialize;

use super::nullable;
use crate::well_known::CLAIMS;

/// A Pod, read for what it takes from other objects.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodInputs {
    spec: Spec,
}

/// An object in the Pod's namespace.
pub struct Input<'a> {
    pub collection: &'static str,
    pub name: &'a str,
    /// The keys that a ConfigMap or a Secret must have.
    pub keys: Vec<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    init_containers: Vec<Container>,
    #[serde(deserialize_with = "nullable")]
    containers: Vec<Container>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    env_from: Vec<Source>,
    env: Vec<Variable>,
    volume_mounts: Vec<Named>,
    volume_devices: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    value_from: Source,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Volume {
    name: String,
    #[serde(flatten)]
    source: Source,
    projected: Projected,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projected {
    #[serde(deserialize_with = "nullable")]
    sources: Vec<Source>,
}

/// The API has a type for each place where these are named, and they differ only in the names of their fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Reference>,
    #[serde(alias = "secretRef", alias = "secretKeyRef")]
    secret: Option<Reference>,
    persistent_volume_claim: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    #[serde(alias = "secretName", alias = "claimName")]
    name: String,
    key: Option<String>,
    items: Vec<Item>,
    optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    key: String,
}

impl PodInputs {
    /// All that it cannot do without.
    pub fn all(&self) -> impl Iterator<Item = Input<'_>> {
        self.spec.volumes.iter().flat_map(Volume::inputs).chain(self.containers().flat_map(Container::inputs))
    }

    /// What the volumes that some container uses are made from, each with its volume's name.
    pub fn of_mounts(&self) -> impl Iterator<Item = (&str, Input<'_>)> {
        let uses = || self.containers().flat_map(|it| it.volume_mounts.iter().chain(&it.volume_devices));
        let used = std::collections::BTreeSet::from_iter(uses().map(|mount| &mount.name));
        let mounted = self.spec.volumes.iter().filter(move |volume| used.contains(&volume.name));
        mounted.flat_map(|volume| volume.inputs().map(|input| (&*volume.name, input)))
    }

    /// What each container's environment is made from, with the container's name.
    pub fn of_environments(&self) -> impl Iterator<Item = (&str, Input<'_>)> {
        self.containers().flat_map(|container| container.inputs().map(|input| (&*container.name, input)))
    }

    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.init_containers.iter().chain(&self.spec.containers)
    }
}

impl Container {
    fn inputs(&self) -> impl Iterator<Item = Input<'_>> {
        self.env_from.iter().chain(self.env.iter().map(|variable| &variable.value_from)).flat_map(Source::inputs)
    }
}

impl Volume {
    fn inputs(&self) -> impl Iterator<Item = Input<'_>> {
        [&self.source].into_iter().chain(&self.projected.sources).flat_map(Source::inputs)
    }
}

impl Source {
    fn inputs(&self) -> impl Iterator<Item = Input<'_>> {
        let each =
            [("configmaps", &self.config_map), ("secrets", &self.secret), (CLAIMS, &self.persistent_volume_claim)];
        each.into_iter().filter_map(|(collection, reference)| {
            let Reference { name, key, items, .. } = reference.as_ref().filter(|reference| !reference.optional)?;
            let keys = key.as_deref().into_iter().chain(items.iter().map(|item| &*item.key)).collect();
            Some(Input { collection, name, keys })
        })
    }
}

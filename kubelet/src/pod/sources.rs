//! What a Pod may read into a variable or a file: ConfigMaps, Secrets and, through the downward API, itself.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_controllers::Inputs;
use kicksled_model::Quantity;
use kicksled_model::api::{
    ConfigMap, Container, DownwardAPIVolumeFile, Lookup, Node, ObjectFieldSelector, Pod, PodSpec, Resource,
    ResourceFieldSelector, Secret, ServiceAccount, Volume,
};
use kicksled_store::Key;
use serde_json::Value;

use crate::context::Context;
use crate::{Entry, Snapshot};

type Data = BTreeMap<String, Vec<u8>>;

pub(crate) struct Sources<'a> {
    pub context: &'a Context,
    pub cluster: &'a Snapshot,
    pub pod: Pod,
}

/// The keys of all the objects whose change matters to a Pod, including its own.
pub(crate) fn of_pod(entry: &Entry, pod: &Pod) -> BTreeSet<Key> {
    let needed = pod.spec.inputs().map(|input| Key::new(input.collection, entry.key.scope(), input.name));
    needed.chain(pod.spec.volumes.iter().flat_map(|volume| of_volume(pod, volume))).chain([entry.key.clone()]).collect()
}

/// The keys of the objects that a volume's files are made from.
pub(crate) fn of_volume(pod: &Pod, volume: &Volume) -> Vec<Key> {
    let sources = volume.projections().map(|(sources, _)| sources).unwrap_or_default();
    let names = sources.iter().flat_map(|source| {
        [
            source.config_map.as_ref().map(|it| (ConfigMap::COLLECTION, &it.name)),
            source.secret.as_ref().map(|it| (Secret::COLLECTION, &it.name)),
            source
                .downward_api
                .as_ref()
                .filter(|it| it.items.iter().any(can_change))
                .map(|_| (Pod::COLLECTION, &pod.metadata.name)),
            source.service_account_token.as_ref().map(|_| (ServiceAccount::COLLECTION, &pod.spec.service_account_name)),
        ]
    });
    names.flatten().map(|(collection, name)| Key::new(collection, &pod.metadata.namespace, name)).collect()
}

/// Most Pods' only such file holds their namespace, and is not worth a look at each change of their status.
fn can_change(file: &DownwardAPIVolumeFile) -> bool {
    file.field_ref.as_ref().is_none_or(|field| field.field_path != "metadata.namespace")
}

/// A container's own limit on a resource, or else its Pod's. Zero is no limit.
pub(crate) fn limit<'a>(spec: &'a PodSpec, container: &'a Container, name: &str) -> Option<&'a Quantity> {
    let mut all = [&container.resources].into_iter().chain(&spec.resources);
    all.find_map(|resources| resources.limits.get(name).filter(|amount| **amount != Quantity::default()))
}

impl<'a> Sources<'a> {
    /// Of the newest version of a Pod, or of this one if it has gone.
    pub(crate) fn new(context: &'a Context, cluster: &'a Snapshot, pod: &'a Entry) -> Self {
        let newest = cluster.get(&pod.key).filter(|it| it.value.uid() == pod.value.uid()).map_or(pod, |it| &**it);
        Self { context, cluster, pod: Pod::read(&newest.value) }
    }

    /// Says what is missing. The other methods read that as empty.
    pub(crate) fn inputs(&self) -> Inputs<'_> {
        Inputs::of(self.cluster, &self.pod)
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.pod.metadata.namespace
    }

    /// An object in the Pod's namespace, which is empty if it is missing.
    pub(crate) fn get<T: Resource>(&self, name: &str) -> T {
        self.cluster.find(self.namespace(), name).map(|found| found.object).unwrap_or_default()
    }

    pub(crate) fn volume(&self, name: &str) -> Result<&Volume, String> {
        let found = self.pod.spec.volumes.iter().find(|volume| volume.name == name);
        found.ok_or_else(|| format!("there is no volume {name:?}"))
    }

    pub(crate) fn config_map(&self, name: &str) -> Data {
        let ConfigMap { data, binary_data, .. } = self.get(name);
        let binary = binary_data.into_iter().map(|(key, value)| (key, value.0));
        data.into_iter().map(|(key, value)| (key, value.into())).chain(binary).collect()
    }

    pub(crate) fn secret(&self, name: &str) -> Data {
        self.get::<Secret>(name).data.into_iter().map(|(key, value)| (key, value.0)).collect()
    }

    pub(crate) fn field(&self, selector: &ObjectFieldSelector) -> String {
        let Pod { metadata, spec, status } = &self.pod;
        let path = &*selector.field_path;
        let subscript = path.strip_suffix("']").and_then(|path| path.split_once("['"));
        let read = |map: &BTreeMap<String, String>| match subscript {
            Some((_, key)) => map.get(key).cloned().unwrap_or_default(),
            None => Vec::from_iter(map.iter().map(|(key, it)| format!("{key}={}", Value::from(&**it)))).join("\n"),
        };
        match subscript.map_or(path, |(map, _)| map) {
            "metadata.labels" => read(&metadata.labels),
            "metadata.annotations" => read(&metadata.annotations),
            "metadata.name" => metadata.name.clone(),
            "metadata.namespace" => metadata.namespace.clone(),
            "metadata.uid" => metadata.uid.clone(),
            "spec.nodeName" | "spec.host" => spec.node_name.clone(),
            "spec.serviceAccountName" => spec.service_account_name.clone(),
            "status.podIP" | "status.podIPs" => status.pod_ip.clone(),
            "status.hostIP" | "status.hostIPs" => status.host_ip.clone(),
            _ => String::new(),
        }
    }

    /// `own` is the container that is meant if the selector names none.
    pub(crate) fn resource(&self, selector: &ResourceFieldSelector, own: Option<&Container>) -> Result<String, String> {
        let container = self.pod.spec.all_containers().find(|other| other.name == selector.container_name).or(own);
        let (side, name) = selector.resource.split_once('.').unwrap_or_default();
        let allocatable =
            || self.cluster.find::<Node>("", &self.pod.spec.node_name)?.object.status.allocatable.remove(name);
        let amount = match side {
            "requests" => {
                container.and_then(|it| it.resources.requests.get(name).cloned()).or_else(|| "0".parse().ok())
            }
            // Without a limit, a process may use all of the machine.
            _ => container.and_then(|it| limit(&self.pod.spec, it, name).cloned()).or_else(|| match name {
                "cpu" => std::thread::available_parallelism().map_or(1, usize::from).to_string().parse().ok(),
                _ => allocatable().or_else(|| "1Ti".parse().ok()),
            }),
        };
        let divisor =
            Some(selector.divisor.clone()).filter(|it| *it != Quantity::default()).or_else(|| "1".parse().ok());
        let units = amount.zip(divisor).and_then(|(amount, divisor)| amount.in_units_of(&divisor));
        units.map(|units| units.to_string()).ok_or_else(|| format!("{} is too large", selector.resource))
    }
}

//! What a Pod may read into a variable or a file: ConfigMaps, Secrets and, through the downward API, itself.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kicksled_model::Quantity;
use kicksled_model::json::{items, text};
use kicksled_store::Key;
use serde_json::Value;

use crate::{Entry, Snapshot};

pub(crate) struct Sources<'a> {
    pub cluster: &'a Snapshot,
    pub pod: Value,
}

#[derive(Clone, Copy)]
pub(super) enum Holder {
    ConfigMap,
    Secret,
}

impl<'a> Sources<'a> {
    /// Of the newest version of a Pod, or of this one if it has gone.
    pub(crate) fn new(cluster: &'a Snapshot, pod: &Entry) -> Self {
        let newest = cluster.get(&pod.key).map(|it| &it.value).filter(|newest| newest.uid() == pod.value.uid());
        Self { cluster, pod: newest.unwrap_or(&pod.value).view() }
    }

    pub(super) fn namespace(&self) -> &str {
        text(&self.pod["metadata"]["namespace"])
    }

    /// The keys and values of what a reference names; none if that is missing but optional.
    pub(super) fn data(&self, holder: Holder, reference: &Value) -> Result<BTreeMap<String, Vec<u8>>, String> {
        let (kind, collection, encoded) = match holder {
            Holder::ConfigMap => ("ConfigMap", "configmaps", "binaryData"),
            Holder::Secret => ("Secret", "secrets", "data"),
        };
        let name = text(reference.get("secretName").unwrap_or(&reference["name"]));
        let object: Value = match self.cluster.get(&Key::new(collection, self.namespace(), name)) {
            Some(entry) => entry.value.view(),
            None if reference["optional"] == true => Value::Null,
            None => return Err(format!("{kind} {name:?} not found")),
        };
        let entries = |field| object[field].as_object().into_iter().flatten();
        let plain = entries("data").map(|(key, value)| (key.clone(), text(value).into()));
        let decoded =
            entries(encoded).filter_map(|(key, value)| Some((key.clone(), BASE64_STANDARD.decode(text(value)).ok()?)));
        Ok(plain.chain(decoded).collect())
    }

    /// The value of a `fieldRef` or a `resourceFieldRef`, whichever the selector has.
    pub(super) fn downward(&self, selector: &Value, container: &Value) -> Result<String, String> {
        if let Some(reference) = selector.get("resourceFieldRef") {
            return self.resource(reference, container);
        }
        let (pod, path) = (&self.pod, text(&selector["fieldRef"]["fieldPath"]));
        if let Some((map, key)) =
            path.strip_suffix("']").and_then(|path| path.strip_prefix("metadata.")?.split_once("['"))
        {
            return Ok(text(&pod["metadata"][map][key]).to_owned());
        }
        let path = match path {
            "spec.host" => "spec.nodeName",
            "status.podIPs" | "status.hostIPs" => path.trim_end_matches('s'),
            _ => path,
        };
        Ok(match path.split('.').fold(pod, |value, field| &value[field]) {
            Value::Object(map) => Vec::from_iter(map.iter().map(|(key, value)| format!("{key}={value}"))).join("\n"),
            value => text(value).to_owned(),
        })
    }

    fn resource(&self, reference: &Value, container: &Value) -> Result<String, String> {
        let spec = &self.pod["spec"];
        let mut all = items(&spec["containers"]).chain(items(&spec["initContainers"]));
        let container = all.find(|other| other["name"] == reference["containerName"]).unwrap_or(container);
        let resource = text(&reference["resource"]);
        let (side, name) = resource.split_once('.').unwrap_or_default();
        // Without a limit, a process may use all of the machine.
        let cores = std::thread::available_parallelism().map_or(1, usize::from).to_string();
        let amount = container["resources"][side][name].as_str().unwrap_or(match (side, name) {
            ("requests", _) => "0",
            (_, "cpu") => &cores,
            _ => "1Ti",
        });
        let divisor = reference["divisor"].as_str().filter(|divisor| *divisor != "0").unwrap_or("1");
        let units = || amount.parse::<Quantity>().ok()?.in_units_of(&divisor.parse().ok()?);
        units().map(|units| units.to_string()).ok_or_else(|| format!("{resource} is too large"))
    }
}

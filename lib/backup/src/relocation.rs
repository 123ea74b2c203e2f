//! Fits a cluster's objects to another block of addresses, or another folder.
//!
//! Each address that the cluster gave out is moved to the same place in the new block. What users wrote into their own
//! data, such as a ConfigMap, is left alone.

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::path::Path;

use ipnet::Ipv4Net;
use kicksled_apiserver::registry::decode_stored;
use kicksled_model::Object;
use kicksled_model::well_known::VOLUMES;
use kicksled_store::{Commit, Key, Origin, Prefix, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Each collection in which the cluster writes addresses, with the fields that they are in.
const ADDRESSED: [(&str, &[&str]); 6] = [
    ("services", &["/spec/clusterIP", "/spec/clusterIPs", "/spec/loadBalancerIP", "/spec/externalIPs", "/status"]),
    ("endpoints", &["/subsets"]),
    ("endpointslices.discovery.k8s.io", &["/endpoints"]),
    ("ingresses.networking.k8s.io", &["/status"]),
    ("nodes", &["/status"]),
    ("pods", &["/status"]),
];

/// The addresses and the folder that a cluster's objects refer to.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setting {
    pub block: Ipv4Net,
    pub services: Ipv4Net,
    pub nodes: u8,
    /// The folder of its provisioned volumes.
    pub volumes: String,
    /// Whether a Pod with no RuntimeClass runs its images. Snapshots that do not say so simulate.
    #[serde(default)]
    pub runs_containers: bool,
}

/// The commits that move a data directory's objects from its former settings. They are also applied to `cluster`.
pub fn plan(cluster: &mut Snapshot<Object>, former: &[Setting], new: &Setting) -> Result<Vec<Commit<Object>>, String> {
    let mut commits = Vec::new();
    for old in former {
        let before = cluster.clone();
        let collections = ADDRESSED.iter().map(|(name, _)| *name).chain([VOLUMES]);
        for entry in collections.flat_map(|name| before.under(&Prefix::collection(name))) {
            let failed = |why: &dyn Display| format!("cannot move {} to this cluster's addresses: {why}", entry.key);
            let Some(bytes) = moved(&entry.key, entry.value.as_ref(), old, new).map_err(|why| failed(&why))? else {
                continue;
            };
            let value = Some(decode_stored(&entry.key, bytes.into()).map_err(|why| failed(&why))?);
            let commit = Commit {
                key: entry.key.clone(),
                value,
                guards: Vec::new(),
                origin: Origin::new("kicksled"),
                rebase: None,
            };
            cluster.rehearse(commit.clone()).map_err(|why| failed(&why))?;
            commits.push(commit);
        }
    }
    Ok(commits)
}

/// A stored object as it must be in the new setting, if that is any different.
pub(super) fn moved(key: &Key, stored: &[u8], old: &Setting, new: &Setting) -> Result<Option<Vec<u8>>, String> {
    let has_moved = (old.block, old.services) != (new.block, new.services);
    let fields = ADDRESSED.iter().find(|(name, _)| has_moved && *name == key.collection()).map(|(_, fields)| *fields);
    if fields.is_none() && key.collection() != VOLUMES {
        return Ok(None);
    }
    let before: Value = serde_json::from_slice(stored).map_err(|error| error.to_string())?;
    let mut object = before.clone();
    for field in fields.unwrap_or_default() {
        object.pointer_mut(field).map_or(Ok(()), |value| move_addresses(value, old, new))?;
    }
    if key.collection() == VOLUMES {
        move_folder(key.name(), &mut object, old, new);
    }
    if object == before {
        return Ok(None);
    }
    Ok(Some(Object::from_tree(object).map_err(|error| error.to_string())?.as_ref().to_vec()))
}

/// Otherwise a copy's volume would name the first cluster's folder.
fn move_folder(name: &str, volume: &mut Value, old: &Setting, new: &Setting) {
    let is_provisioned = Object::from_tree(volume.clone()).is_ok_and(|it| kicksled_kubelet::is_provisioned(name, &it));
    for field in ["/spec/hostPath/path", "/spec/local/path"] {
        let Some(Value::String(path)) = volume.pointer_mut(field) else { continue };
        let within = Path::new(path).strip_prefix(&old.volumes).ok().filter(|_| !old.volumes.is_empty());
        if let Some(within) = within.or(is_provisioned.then_some(Path::new(name))) {
            *path = Path::new(&new.volumes).join(within).to_string_lossy().into_owned();
        }
    }
}

fn move_addresses(value: &mut Value, old: &Setting, new: &Setting) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| move_addresses(item, old, new)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| move_addresses(field, old, new)),
        Value::String(text) => {
            let ranges = [(old.services, new.services), (old.block, new.block)];
            let Ok(address) = text.parse::<Ipv4Addr>() else { return Ok(()) };
            let Some((from, to)) = ranges.into_iter().find(|(from, _)| from.contains(&address)) else { return Ok(()) };
            let offset = address.to_bits() - from.network().to_bits();
            if offset > to.hostmask().to_bits() {
                return Err(format!(
                    "its address {address} has no counterpart in {to}; give a --service-cidr as large as {from}"
                ));
            }
            *text = Ipv4Addr::from_bits(to.network().to_bits() | offset).to_string();
            Ok(())
        }
        _ => Ok(()),
    }
}

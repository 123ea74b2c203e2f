//! Which entries of a kubeconfig are one cluster's own.
//!
//! A cluster has a cluster, a user and a context, all of one name: `kicksled` or, where that is taken, `kicksled-2` and
//! so on. An extension of the cluster entry, which kubectl keeps, records whose they are.

use std::path::PathBuf;

use kicksled_model::json::{items, text};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{KubeconfigFile, NAME};

const LISTS: [&str; 3] = ["clusters", "users", "contexts"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    data_dir: Option<PathBuf>,
    /// The process of an ephemeral cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    /// Whether that process runs a command, which may be reading this file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_command: bool,
    /// The contexts that were current before an ephemeral cluster's, newest first. All but the last are ephemeral too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    previous_contexts: Vec<String>,
}

impl Record {
    fn of(config: &Value, name: &str) -> Self {
        let extension = named(&named(&config["clusters"], name)["cluster"]["extensions"], NAME);
        Self::deserialize(&extension["extension"]).unwrap_or_default()
    }

    /// Whether its cluster can never come back.
    fn is_abandoned(&self) -> bool {
        let pid = self.pid.and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
        pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
            || self.data_dir.as_ref().is_some_and(|dir| matches!(dir.join("store").try_exists(), Ok(false)))
    }
}

/// Adds the entries of `own`, a kubeconfig for one cluster. Where the cluster has entries already, only its address and
/// credentials are set, so that a namespace or whatever else the user has put there stays.
///
/// Its context becomes current, unless it is for a command and that would send another's command to the wrong cluster.
pub(super) fn add(config: &mut Value, own: &Value, file: &KubeconfigFile) {
    let current = text(&config["current-context"]);
    let current_record = Record::of(config, current);
    let leaves_current = file.has_command && current_record.has_command && !current_record.is_abandoned();
    let mut record = match &file.data_dir {
        // A path that is not text could not be written.
        Some(data_dir) => Record { data_dir: data_dir.to_str().map(Into::into), ..Record::default() },
        None => {
            let previous_contexts = [current.to_owned()].into_iter().chain(current_record.previous_contexts).collect();
            Record { pid: Some(std::process::id()), has_command: file.has_command, previous_contexts, data_dir: None }
        }
    };
    let name = name_in_use(config, own, file).unwrap_or_else(|| free_name(config));
    record.previous_contexts.retain(|previous| *previous != name);

    let cluster = &mut entry(&mut config["clusters"], &name)["cluster"];
    merge(cluster, &own["clusters"][0]["cluster"]);
    entry(&mut cluster["extensions"], NAME)["extension"] = json!(record);
    merge(&mut entry(&mut config["users"], &name)["user"], &own["users"][0]["user"]);
    merge(&mut entry(&mut config["contexts"], &name)["context"], &json!({"cluster": name, "user": name}));
    if !leaves_current {
        config["current-context"] = name.into();
    }
}

pub(super) fn is_current(config: &Value, own: &Value) -> bool {
    has_token(config, text(&config["current-context"]), own)
}

/// Takes an ephemeral cluster's entries out, and goes back to the context that was current before.
pub(super) fn remove(config: &mut Value, own: &Value) {
    let Some(name) = names(config).find(|name| has_token(config, name, own)) else { return };
    let previous = Record::of(config, &name).previous_contexts;
    remove_named(config, &name);
    if config["current-context"] == name {
        let remaining = previous.iter().find(|name| !named(&config["contexts"], name).is_null());
        // The last may be defined in another of the files that KUBECONFIG lists.
        config["current-context"] = remaining.or(previous.last()).map_or("", |name| name).into();
    }
}

pub(super) fn is_empty(config: &Value) -> bool {
    LISTS.iter().all(|list| items(&config[list]).next().is_none())
}

/// The name of the entries that an earlier start of this cluster made.
fn name_in_use(config: &Value, own: &Value, file: &KubeconfigFile) -> Option<String> {
    let data_dir = file.data_dir.as_deref()?;
    // In the data directory's own file, the first name is always this cluster's.
    if file.path == data_dir.join("kubeconfig") {
        return Some(NAME.to_owned());
    }
    names(config).find(|name| {
        let record = Record::of(config, name);
        // A directory that has been moved has the same token. So has a copy, but its original is still there.
        let may_have_moved = record.data_dir.is_none() || record.is_abandoned();
        record.data_dir.as_deref() == Some(data_dir) || (may_have_moved && has_token(config, name, own))
    })
}

/// The first name that is free, or whose cluster has gone for good.
fn free_name(config: &mut Value) -> String {
    let is_free = |name: &str| LISTS.iter().all(|list| named(&config[list], name).is_null());
    let mut candidates = [NAME.to_owned()].into_iter().chain((2..).map(|number| format!("{NAME}-{number}")));
    let name = candidates.find(|name| is_free(name) || Record::of(config, name).is_abandoned()).unwrap_or_default();
    remove_named(config, &name);
    name
}

/// The names of the users that a kicksled cluster may have added. Users copy a token to entries of their own too.
fn names(config: &Value) -> impl Iterator<Item = String> {
    let is_ours = |name: &&str| {
        *name == NAME || name.rsplit_once('-').is_some_and(|(stem, it)| stem == NAME && it.parse::<u32>().is_ok())
    };
    items(&config["users"]).map(|user| text(&user["name"])).filter(is_ours).map(str::to_owned)
}

fn has_token(config: &Value, name: &str, own: &Value) -> bool {
    named(&config["users"], name)["user"]["token"] == own["users"][0]["user"]["token"]
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    items(list).find(|entry| entry["name"] == name).unwrap_or(&Value::Null)
}

/// The entry of this name, which is added if the list has none.
fn entry<'a>(list: &'a mut Value, name: &str) -> &'a mut Value {
    let mut entries = Vec::from_iter(items(list).cloned());
    let index = entries.iter().position(|entry| entry["name"] == name).unwrap_or(entries.len());
    if index == entries.len() {
        entries.push(json!({"name": name}));
    }
    *list = entries.into();
    &mut list[index]
}

fn merge(into: &mut Value, fields: &Value) {
    let mut merged = into.as_object().cloned().unwrap_or_default();
    merged.extend(fields.as_object().cloned().unwrap_or_default());
    *into = merged.into();
}

fn remove_named(config: &mut Value, name: &str) {
    for list in LISTS {
        if let Some(Value::Array(entries)) = config.get_mut(list) {
            entries.retain(|entry| entry["name"] != name);
        }
    }
}

//! Snapshots: a cluster saved at one revision, and the copies that start from it.
//!
//! A copy has the same objects, with their uids and revisions. But it has a block of addresses of its own, so each address
//! that the first cluster gave out is moved to the same place in the copy's. What users wrote into their own data, such as
//! a ConfigMap, is left alone. The credentials are not saved.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use ipnet::Ipv4Net;
use kicksled_apiserver::ApiError;
use kicksled_model::Object;
use kicksled_store::Store;
use kicksled_store::disk::{Contents, Record, archive};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Error;
use crate::error::Context;

pub(crate) const PATH: &str = "/kicksled/v1/snapshot";

/// Each collection in which the cluster writes addresses, with the fields that they are in.
const ADDRESSED: [(&str, &[&str]); 6] = [
    ("services", &["/spec/clusterIP", "/spec/clusterIPs", "/spec/loadBalancerIP", "/status"]),
    ("endpoints", &["/subsets"]),
    ("endpointslices.discovery.k8s.io", &["/endpoints"]),
    ("ingresses.networking.k8s.io", &["/status"]),
    ("nodes", &["/status"]),
    ("pods", &["/status"]),
];

/// What a cluster's objects take for granted about where it is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Setting {
    pub block: Ipv4Net,
    pub services: Ipv4Net,
    pub nodes: u8,
    /// The folder of its provisioned volumes.
    pub volumes: String,
}

#[derive(Clone)]
pub(super) struct Saver {
    pub store: Store<Object>,
    pub setting: Setting,
}

impl Saver {
    pub(super) fn new(store: Store<Object>, setting: Setting, _: kicksled_agent::Folders) -> Self {
        Self { store, setting }
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        archive::write(&self.store.snapshot(), serde_json::json!(self.setting).to_string().as_bytes())
    }

    pub(super) fn routes(self) -> Router {
        let save = async move || {
            let bytes = tokio::task::spawn_blocking(move || self.bytes()).await;
            bytes
                .map(|bytes| ([(CONTENT_TYPE, "application/octet-stream")], bytes))
                .map_err(|error| ApiError::new(500, "InternalError", error))
        };
        Router::new().route(PATH, get(save))
    }
}

/// Replaces the file whole or not at all, with one that only its owner can read: it has the Secrets in it.
pub(crate) fn write(path: &Path, snapshot: &[u8]) -> Result<(), Error> {
    archive::read(snapshot).map_err(|why| Error::new(format!("what the cluster sent {why}")))?;
    let write = || -> io::Result<()> {
        // A link is followed, so that it stays a link.
        let path = path.canonicalize().or_else(|_| {
            let path = std::path::absolute(path)?;
            Ok::<_, io::Error>(fs::read_link(&path).map_or(path.clone(), |target| path.with_file_name("").join(target)))
        })?;
        if fs::metadata(&path).is_ok_and(|found| !found.is_file()) || !is_replaceable(&path)? {
            return Err(io::Error::other("it is there already and is not a snapshot; choose another path"));
        }
        let folder = path.parent().unwrap_or(&path);
        // tempfile's errors name the draft, which would only confuse.
        let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            kind => kind.into(),
        })?;
        draft.write_all(snapshot)?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().context(format!("cannot write the snapshot {}", path.display()))
}

fn is_replaceable(path: &Path) -> io::Result<bool> {
    let mut beginning = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        file => file?.take(64).read_to_end(&mut beginning).map(|count| count == 0 || archive::is_archive(&beginning)),
    }
}

pub(super) struct Saved {
    path: PathBuf,
    pub setting: Setting,
    contents: Contents,
}

impl Saved {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let file = fs::read(path).context(format!("cannot read the snapshot {}", path.display()))?;
        let (note, contents) = archive::read(&file).map_err(|why| Error::new(format!("{} {why}", path.display())))?;
        let setting = serde_json::from_slice(note).context(format!("{} is damaged", path.display()))?;
        Ok(Self { path: path.to_owned(), setting, contents })
    }

    /// The objects, as they must be in another setting.
    pub(super) fn moved_to(mut self, new: &Setting) -> Result<Contents, Error> {
        for record in &mut self.contents.records {
            move_record(record, &self.setting, new).context(format!(
                "{} cannot be started: {}",
                self.path.display(),
                record.key
            ))?;
        }
        Ok(self.contents)
    }
}

fn move_record(record: &mut Record, old: &Setting, new: &Setting) -> Result<(), String> {
    let collection = record.key.collection();
    let fields = ADDRESSED.iter().find(|(name, _)| *name == collection).map(|(_, fields)| *fields);
    let Some(bytes) = record.value.as_mut().filter(|_| fields.is_some() || collection == "persistentvolumes") else {
        return Ok(());
    };
    let mut object: Value = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
    for field in fields.unwrap_or_default() {
        object.pointer_mut(field).map_or(Ok(()), |value| move_addresses(value, old, new))?;
    }
    // Otherwise the copies would all share the first cluster's folder.
    let folder = |setting: &Setting| Path::new(&setting.volumes).join(record.key.name()).to_string_lossy().into_owned();
    if let Some(path) = object.pointer_mut("/spec/hostPath/path").filter(|path| **path == folder(old)) {
        *path = folder(new).into();
    }
    *bytes = Object::from_tree(object).map_err(|error| error.to_string())?.as_ref().to_vec().into();
    Ok(())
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

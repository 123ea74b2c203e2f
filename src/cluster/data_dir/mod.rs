//! A data directory: the log in `store/`, and the cluster's [`identity`]. The kubelet adds
//! [folders](kicksled_kubelet::Folders) for Pods and volumes.

mod identity;

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use ipnet::Ipv4Net;
use kicksled_apiserver::registry::{NAMESPACES, decode_stored};
use kicksled_backup::Setting;
use kicksled_controllers::KubernetesService;
use kicksled_kubelet::Folders;
use kicksled_model::Object;
use kicksled_store::disk::{self, Contents, Disk, NullDisk, OpenError};
use kicksled_store::{Key, Retention, Writer};
use serde_json::Value;

use self::identity::IDENTITY_FILE;
pub(super) use self::identity::Identity;
use super::Runtime;
use super::addresses::Block;
use crate::error::{Context, Error, ErrorKind};

const STORE: &str = "store";

pub(super) struct Opened {
    pub log: Log,
    pub new_store: Option<NewStore>,
    pub identity: Identity,
    pub block: Block,
}

/// A new directory's store. Making it is mostly waiting for syncs, and it will be empty, so the start goes on meanwhile.
pub(super) struct NewStore {
    path: PathBuf,
    thread: Option<JoinHandle<Result<DiskAndContents, OpenError>>>,
}

type DiskAndContents = (Box<dyn Disk>, Contents);

/// What the store will start from.
pub(super) struct Log {
    path: PathBuf,
    disk: Box<dyn Disk>,
    contents: Contents,
}

/// Takes the directory's lock, and reads it. With no directory, a new cluster that keeps nothing.
pub(super) fn open(path: Option<&Path>, is_for_test: bool) -> Result<Opened, Error> {
    let (shown, mut new_store) = (path.unwrap_or(Path::new("")), None);
    let (disk, contents): DiskAndContents = match path {
        Some(path) if has_store(path)? => disk::open(&path.join(STORE)).map_err(|error| refusal(path, &error))?,
        _ => {
            new_store = path.map(NewStore::start).transpose()?;
            (Box::new(NullDisk), Contents::default())
        }
    };
    let log = Log { path: shown.to_owned(), disk, contents };

    let old = path.filter(|_| new_store.is_none());
    let saved = old.map(|path| Identity::load(path, log.has_objects())).transpose()?.flatten();
    let is_persistent = path.is_some() && !is_for_test;
    let Some(mut identity) = saved.map(Ok).or_else(|| log.infer_identity()).transpose()? else {
        let block = Block::any(is_persistent)?;
        return Ok(Opened { log, new_store, identity: Identity::new(block.range)?, block });
    };
    let uid = log.object(&cluster_uid_key());
    let uid = uid.as_ref().and_then(|namespace| namespace["metadata"]["uid"].as_str());
    let block = Block::again(identity.block, uid).map_or_else(|| move_copy(&mut identity, shown, is_persistent), Ok)?;
    Ok(Opened { log, new_store, identity, block })
}

/// The object whose uid is the cluster's. Copies of a data directory share it.
pub(super) fn cluster_uid_key() -> Key {
    Key::new(NAMESPACES, "", "kube-system")
}

/// Says whether there is a store to open. If not, this is a first start, and nothing may have the names that it needs.
fn has_store(directory: &Path) -> Result<bool, Error> {
    let is_unused = |name: &str| {
        let path = directory.join(name);
        fs::symlink_metadata(&path).is_err() || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
    };
    if !is_unused(STORE) && (disk::is_store_or_empty(&directory.join(STORE)) || Identity::is_in(directory)) {
        return Ok(true);
    }
    // The identity is saved after the store has been made, so this is a loss and not a first start.
    if Identity::is_in(directory) {
        return Err(refusal(directory, &OpenError::Damaged("its folder `store` is gone".into())));
    }
    let taken = [STORE].into_iter().chain(Folders::NAMES).find(|name| !is_unused(name));
    match taken.or(fs::symlink_metadata(directory.join(IDENTITY_FILE)).is_ok().then_some(IDENTITY_FILE)) {
        None => Ok(false),
        Some(name) => Err(ErrorKind::InvalidOption.error(format!(
            "the data directory {} holds `{name}` already, and a new cluster needs that name; choose another directory",
            directory.display()
        ))),
    }
}

/// Gives a new block to a copy of a cluster that is running. In the old one, its traffic would go to that cluster.
fn move_copy(identity: &mut Identity, directory: &Path, is_persistent: bool) -> Result<Block, Error> {
    let (old, block) = (identity.block, Block::any(is_persistent)?);
    let services = identity.service_cidr.unwrap_or(Block::services_in(old));
    identity.former.push(Setting { block: old, services, nodes: 0, volumes: String::new(), runs_containers: false });
    identity.block = block.range;
    // A range outside loopback has no listeners, so copies can share it.
    identity.service_cidr.take_if(|range| range.network().is_loopback());
    let (directory, new) = (directory.display(), block.range);
    tracing::warn!("another copy of {directory} is running, so the addresses of this one move from {old} to {new}");
    Ok(block)
}

impl NewStore {
    fn start(path: &Path) -> Result<Self, Error> {
        let store = path.join(STORE);
        let thread = thread::Builder::new().spawn(move || disk::open(&store)).context("cannot start a thread")?;
        Ok(Self { path: path.to_owned(), thread: Some(thread) })
    }

    pub(super) fn finish(mut self) -> Result<Box<dyn Disk>, Error> {
        let made = self.thread.take().and_then(|thread| thread.join().ok());
        match made.ok_or_else(|| Error::new(format!("cannot make a store in {}", self.path.display())))? {
            Ok((disk, contents)) if contents.head.0 == 0 && !self.path.join(IDENTITY_FILE).exists() => Ok(disk),
            // Another cluster has got there first.
            Ok(_) => Err(refusal(&self.path, &OpenError::InUse)),
            Err(error) => Err(refusal(&self.path, &error)),
        }
    }
}

/// A start that has been refused for some other reason must not go on holding the lock.
impl Drop for NewStore {
    fn drop(&mut self) {
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl Log {
    /// If it starts from a snapshot, nothing is on the disk until the writer is told to fill it.
    pub(super) fn load(self, snapshot: Option<Contents>) -> Result<Writer<Object>, Error> {
        let load = |disk, contents| Writer::load(disk, contents, decode_stored, Retention::default());
        let Some(snapshot) = snapshot else {
            return load(self.disk, self.contents).map_err(|error| refusal(&self.path, &error));
        };
        if self.has_objects() {
            let (path, advice) = (self.path.display(), "start it without the snapshot, or choose a new directory");
            let why = format!("the data directory {path} holds a cluster already; {advice}");
            return Err(ErrorKind::InvalidOption.error(why));
        }
        load(self.disk, snapshot).map_err(|error| ErrorKind::InvalidSnapshot.error(format!("the snapshot {error}")))
    }

    fn has_objects(&self) -> bool {
        self.contents.head.0 > 0
    }

    fn object(&self, key: &Key) -> Option<Value> {
        let newest = self.contents.records.iter().rfind(|record| record.key == *key)?;
        serde_json::from_slice(newest.value.as_ref()?).ok()
    }

    /// Where no settings have been kept, the objects show the block, the Service range, the nodes, their runtime and the
    /// API's port.
    fn infer_identity(&self) -> Option<Result<Identity, Error>> {
        let field = |key: &Key, path: &str| self.object(key)?.pointer_mut(path).map(Value::take);
        let block = |key: &Key, path: &str| Block::around(field(key, path)?.as_str()?.parse().ok()?);
        let (node, service) = (|name: &str| Key::new("nodes", "", name), KubernetesService::key());
        let block = block(&node("kicksled"), "/status/addresses/0/address").or(block(&service, "/spec/clusterIP"))?;
        let nodes =
            (2..u8::MAX).take_while(|number| self.object(&node(&format!("kicksled-{number}"))).is_some()).last();
        let port = field(&service.in_collection("endpoints"), "/subsets/0/ports/0/port");
        let port = port.and_then(|port| port.as_u64()?.try_into().ok());
        let service_cidr = self.infer_service_cidr().filter(|range| *range != Block::services_in(block));
        let version = field(&node("kicksled"), "/status/nodeInfo/containerRuntimeVersion").unwrap_or_default();
        let runtime = Some(Runtime::new(version.as_str().is_some_and(|it| it.starts_with("kicksled://"))));
        Some(Identity::new(block).map(|identity| Identity { nodes, port, service_cidr, runtime, ..identity }))
    }

    /// The API's Service has the first address. The range is taken to be of the default size, or as near to that as
    /// its beginning and the other Services allow.
    fn infer_service_cidr(&self) -> Option<Ipv4Net> {
        let address = |service: Value| service["spec"]["clusterIP"].as_str()?.parse::<Ipv4Addr>().ok();
        let key = KubernetesService::key();
        let network = Ipv4Addr::from_bits(address(self.object(&key)?)?.to_bits().checked_sub(1)?);
        let services = self.contents.records.iter().filter(|record| record.key.collection() == key.collection());
        let used = Vec::from_iter(services.filter_map(|it| address(serde_json::from_slice(it.value.as_ref()?).ok()?)));
        let ranges = (18..=30).chain((8..18).rev()).map(|length| Ipv4Net::new_assert(network, length));
        ranges.filter(|range| range.network() == network).find(|range| used.iter().all(|it| range.contains(it)))
    }
}

/// Stands in for the data directory of a cluster that keeps nothing. It is made only if a Pod or a volume needs it.
pub(super) struct TemporaryFolders(pub Folders);

impl Drop for TemporaryFolders {
    fn drop(&mut self) {
        self.0.remove_if_temporary();
    }
}

fn refusal(directory: &Path, error: &OpenError) -> Error {
    let in_use = "; add to that one with `kubectl apply -f`, or start another with --ephemeral or --data-dir";
    let (kind, advice) = match error {
        OpenError::InUse => (ErrorKind::DataDirInUse, in_use),
        OpenError::Damaged(_) => (ErrorKind::DataDirDamaged, ""),
        _ => (ErrorKind::Other, ""),
    };
    kind.error(format!("the data directory {} {error}{advice}", directory.display()))
}

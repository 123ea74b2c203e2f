//! A data directory: the log in `store/`, and in `identity.json` what else makes a restarted cluster the same one.
//! The node agent adds [folders](kicksled_agent::Folders) for Pods and volumes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use ipnet::Ipv4Net;
use kicksled_apiserver::Credentials;
use kicksled_apiserver::registry::decode_stored;
use kicksled_model::Object;
use kicksled_store::disk::{self, Contents, Disk, Nowhere, OpenError};
use kicksled_store::{Retention, Writer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::addresses::Block;
use crate::Error;
use crate::error::Context;

const STORE: &str = "store";
const IDENTITY_FILE: &str = "identity.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Identity {
    pub credentials: Credentials,
    block: Ipv4Net,
    /// As last given; by default it is a part of the block.
    pub service_cidr: Option<Ipv4Net>,
    pub port: Option<u16>,
    pub gateway_port: Option<u16>,
    pub dns_port: Option<u16>,
    pub nodes: Option<u8>,
}

pub(super) struct Opened {
    pub log: Log,
    pub making: Option<Making>,
    pub identity: Identity,
    pub block: Block,
}

/// A new directory's store. Making it is mostly waiting for syncs, and it will be empty, so the start goes on meanwhile.
pub(super) struct Making {
    path: PathBuf,
    thread: Option<JoinHandle<Result<Disked, OpenError>>>,
}

type Disked = (Box<dyn Disk>, Contents);

/// What the store will start from.
pub(super) struct Log {
    path: PathBuf,
    disk: Box<dyn Disk>,
    contents: Contents,
}

/// Takes the directory's lock, and reads it. With no directory, a new cluster that keeps nothing.
pub(super) fn open(path: Option<&Path>, is_passing: bool) -> Result<Opened, Error> {
    let mut making = None;
    let opened = match path {
        Some(path) if path.join(STORE).exists() => disk::open(&path.join(STORE)),
        // The identity is saved after the store has been made, so this is a loss and not a first start.
        Some(path) if path.join(IDENTITY_FILE).exists() => Err(OpenError::Damaged("its folder `store` is gone".into())),
        _ => {
            making = path.map(Making::start).transpose()?;
            Ok((Box::new(Nowhere) as Box<dyn Disk>, Contents::default()))
        }
    };
    let shown = path.unwrap_or(Path::new(""));
    let (disk, contents) = opened.map_err(|error| refusal(shown, &error))?;
    let log = Log { path: shown.to_owned(), disk, contents };

    let old = path.filter(|_| making.is_none());
    if let Some(identity) = old.map(|path| Identity::load(path, log.has_objects())).transpose()?.flatten() {
        return Ok(Opened { log, making, block: Block::again(identity.block), identity });
    }
    let block = Block::any(path.is_some() && !is_passing)?;
    let credentials = Credentials::generate().map_err(Error::new)?;
    let (service_cidr, port, gateway_port, dns_port, nodes) = Default::default();
    let identity = Identity { credentials, block: block.range(), service_cidr, port, gateway_port, dns_port, nodes };
    Ok(Opened { log, making, identity, block })
}

impl Making {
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
impl Drop for Making {
    fn drop(&mut self) {
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl Log {
    pub(super) fn load(self) -> Result<Writer<Object>, Error> {
        Writer::load(self.disk, self.contents, decode_stored, Retention::default())
            .map_err(|error| refusal(&self.path, &error))
    }

    /// Starts from a snapshot instead. Nothing is on the disk until the writer is told to fill it.
    pub(super) fn load_from(self, contents: Contents) -> Result<Writer<Object>, Error> {
        if self.has_objects() {
            let advice = "start it without the snapshot, or choose a new directory";
            return Err(Error::new(format!(
                "the data directory {} holds a cluster already; {advice}",
                self.path.display()
            )));
        }
        Writer::load(self.disk, contents, decode_stored, Retention::default())
            .map_err(|error| Error::new(format!("the snapshot {error}")))
    }

    fn has_objects(&self) -> bool {
        self.contents.head.0 > 0
    }
}

/// Stands in for the data directory of a cluster that keeps nothing. It is made only if a Pod or a volume needs it.
pub(super) struct Scratch(pub PathBuf);

impl Scratch {
    pub(super) fn new() -> Result<Self, Error> {
        let secret = ring::rand::generate(&ring::rand::SystemRandom::new()).context("cannot name a folder")?;
        Ok(Self(std::env::temp_dir().join(format!("kicksled-{:016x}", u64::from_ne_bytes(secret.expose())))))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        kicksled_agent::Folders::new(self.0.clone()).remove_all();
    }
}

impl Identity {
    fn load(directory: &Path, has_objects: bool) -> Result<Option<Self>, Error> {
        let path = directory.join(IDENTITY_FILE);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                if has_objects {
                    tracing::warn!("{} is missing, so the cluster gets new credentials and addresses", path.display());
                }
                Ok(None)
            }
            read => {
                Self::decode(&read.context(format!("cannot read {}", path.display()))?).map(Some).ok_or_else(|| {
                    let advice = "restore it from a backup, or delete it to get new credentials and keep the objects";
                    Error::new(format!("{} is damaged; {advice}", path.display()))
                })
            }
        }
    }

    /// Gives no reason, since serde's could quote a secret.
    fn decode(json: &[u8]) -> Option<Self> {
        let mut fields: Value = serde_json::from_slice(json).ok()?;
        let stated = fields.as_object_mut()?.remove("checksum")?;
        (stated == checksum(&mut fields)).then(|| serde_json::from_value(fields).ok())?
    }

    fn encode(&self) -> serde_json::Result<Vec<u8>> {
        let mut fields = serde_json::to_value(self)?;
        fields["checksum"] = checksum(&mut fields).into();
        serde_json::to_vec_pretty(&fields)
    }

    /// Replaces the file whole or not at all, and only if it would change.
    pub(super) fn save(&self, directory: &Path) -> Result<(), Error> {
        let path = directory.join(IDENTITY_FILE);
        let save = || -> io::Result<()> {
            let json = self.encode()?;
            if fs::read(&path).is_ok_and(|saved| saved == json) {
                return Ok(());
            }
            // The draft's name is fixed, so that kills leave no trail of keys behind.
            let draft = path.with_extension("new");
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&json)?;
            file.sync_all()?;
            fs::rename(draft, &path)?;
            File::open(directory)?.sync_all()
        };
        save().map_err(|error| refusal(directory, &error.into()))
    }
}

/// A changed letter in a key or an address is still JSON, and would give a cluster that starts but cannot be reached.
fn checksum(fields: &mut Value) -> u32 {
    fields.sort_all_objects();
    crc32fast::hash(fields.to_string().as_bytes())
}

fn refusal(directory: &Path, error: &OpenError) -> Error {
    let advice = match error {
        OpenError::InUse => {
            "; add to that one with `kubectl apply -f`, or start another with --ephemeral or --data-dir"
        }
        _ => "",
    };
    Error::new(format!("the data directory {} {error}{advice}", directory.display()))
}

//! `identity.json`: what makes a restarted cluster the same one, besides its objects.
//!
//! To delete the file is the way to get new credentials. So all the rest of it has a copy beside the log.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use ipnet::Ipv4Net;
use kicksled_apiserver::Credentials;
use kicksled_backup::Setting;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::refusal;
use crate::cluster::Runtime;
use crate::error::{Context, Error, ErrorKind};

pub(super) const IDENTITY_FILE: &str = "identity.json";

/// Its name is fixed, so that kills leave no trail of keys behind.
const DRAFT_FILE: &str = "identity.json.kicksled-draft";

/// The identity without its credentials.
const SETTINGS_FILE: &str = "store/settings.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::cluster) struct Identity {
    pub credentials: Credentials,
    pub(super) block: Ipv4Net,
    /// As last given; by default it is a part of the block.
    pub service_cidr: Option<Ipv4Net>,
    pub port: Option<u16>,
    pub gateway_port: Option<u16>,
    pub dns_port: Option<u16>,
    pub nodes: Option<u8>,
    /// `None` if it has never started.
    #[serde(default = "simulated")]
    pub runtime: Option<Runtime>,
    /// Where the volumes' folders were at the last start.
    pub(super) volumes: Option<String>,
    /// The settings that some objects may still be in. It is emptied once they have been moved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<Setting>,
}

impl Identity {
    pub(super) fn new(block: Ipv4Net) -> Result<Self, Error> {
        let credentials = Credentials::generate().map_err(Error::new)?;
        let (service_cidr, port, gateway_port, dns_port, nodes, volumes, former) = Default::default();
        Ok(Self {
            credentials,
            block,
            service_cidr,
            port,
            gateway_port,
            dns_port,
            nodes,
            runtime: None,
            volumes,
            former,
        })
    }

    /// `None` if there is neither the file nor a sound copy of its settings.
    pub(super) fn load(directory: &Path, has_objects: bool) -> Result<Option<Self>, Error> {
        let path = directory.join(IDENTITY_FILE);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                if has_objects {
                    tracing::warn!("{} is missing, so the cluster gets new credentials", path.display());
                }
                let settings = fs::read(directory.join(SETTINGS_FILE)).ok().and_then(|json| decode(&json));
                let Some(mut fields) = settings else { return Ok(None) };
                fields["credentials"] = serde_json::json!(Credentials::generate().map_err(Error::new)?);
                Ok(serde_json::from_value(fields).ok())
            }
            read => {
                let fields = decode(&read.context(format!("cannot read {}", path.display()))?);
                // No reason is given, since serde's could quote a secret.
                let saved: Self = fields.and_then(|fields| serde_json::from_value(fields).ok()).ok_or_else(|| {
                    let advice = "restore it from a backup, or delete it to get new credentials and keep the objects";
                    ErrorKind::DataDirDamaged.error(format!("{} is damaged; {advice}", path.display()))
                })?;
                Ok(Some(Self { credentials: saved.credentials.completed().map_err(Error::new)?, ..saved }))
            }
        }
    }

    /// Whether a directory has the file, and kicksled wrote it.
    pub(super) fn is_in(directory: &Path) -> bool {
        let path = directory.join(IDENTITY_FILE);
        path.is_file() && fs::read_to_string(path).is_ok_and(|text| text.contains("\"authorityCertificate\""))
    }

    /// Notes where the cluster is now. If its directory has been moved or copied, its volumes must follow.
    pub(in crate::cluster) fn record_setting(&mut self, setting: &Setting) -> Result<(), Error> {
        let is_shared = |old: &Setting| old.block != setting.block && old.services == setting.services;
        if setting.services.network().is_loopback() && self.former.iter().any(is_shared) {
            let range = setting.services;
            return Err(ErrorKind::InvalidOption.error(format!(
                "the cluster that this one is a copy of has the Services in {range}; give another --service-cidr, or none"
            )));
        }
        let volumes = self.volumes.replace(setting.volumes.clone()).unwrap_or_default();
        if volumes != setting.volumes {
            self.former.push(Setting { volumes, ..setting.clone() });
        }
        Ok(())
    }

    /// Replaces the file whole or not at all, and only if it would change.
    pub(in crate::cluster) fn save(&self, directory: &Path) -> Result<(), Error> {
        let write_if_changed = |path: &Path, target: &Path, json: Vec<u8>| {
            if fs::read(target).is_ok_and(|saved| saved == json) {
                return Ok(None);
            }
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
            file.write_all(&json).map(|()| Some(file))
        };
        let save = || -> io::Result<()> {
            let [path, draft, settings] = [IDENTITY_FILE, DRAFT_FILE, SETTINGS_FILE].map(|name| directory.join(name));
            let mut fields = serde_json::to_value(self)?;
            if let Some(file) = write_if_changed(&draft, &path, encode(fields.clone())?)? {
                file.sync_all()?;
                fs::rename(draft, path)?;
                File::open(directory)?.sync_all()?;
            }
            // Each start repairs the copy, so it is not synced.
            fields["credentials"].take();
            write_if_changed(&settings, &settings, encode(fields)?).map(drop)
        };
        save().map_err(|error| refusal(directory, &error.into()))
    }
}

/// A directory that does not name its runtime was written when Pods could only be simulated.
fn simulated() -> Option<Runtime> {
    Some(Runtime::Simulated)
}

fn decode(json: &[u8]) -> Option<Value> {
    let mut fields: Value = serde_json::from_slice(json).ok()?;
    let stated = fields.as_object_mut()?.remove("checksum")?;
    (stated == checksum(&mut fields)).then_some(fields)
}

fn encode(mut fields: Value) -> serde_json::Result<Vec<u8>> {
    fields["checksum"] = checksum(&mut fields).into();
    serde_json::to_vec_pretty(&fields)
}

/// A changed letter in a key or an address is still JSON, and would give a cluster that starts but cannot be reached.
fn checksum(fields: &mut Value) -> u32 {
    fields.sort_all_objects();
    crc32fast::hash(fields.to_string().as_bytes())
}

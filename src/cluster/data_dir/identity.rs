//! `identity.json`: what makes a restarted cluster the same one, besides its objects.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use ipnet::Ipv4Net;
use kicksled_apiserver::Credentials;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::refusal;
use crate::Error;
use crate::error::Context;

pub(super) const IDENTITY_FILE: &str = "identity.json";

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
}

impl Identity {
    pub(super) fn new(block: Ipv4Net) -> Result<Self, Error> {
        let credentials = Credentials::generate().map_err(Error::new)?;
        Ok(Self { credentials, block, service_cidr: None, port: None, gateway_port: None, dns_port: None, nodes: None })
    }

    pub(super) fn load(directory: &Path, has_objects: bool) -> Result<Option<Self>, Error> {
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
    pub(in crate::cluster) fn save(&self, directory: &Path) -> Result<(), Error> {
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

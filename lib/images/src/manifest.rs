//! The JSON documents of an image. An *index* lists a manifest for each platform, and a *manifest* lists a config and
//! layers. The *config* says how to run the image, and gives each layer's *diff ID*, its digest when decompressed.
//!
//! Docker's and OCI's formats agree on every field that is read here.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::digest::Digest;
use crate::error::invalid;
use crate::{Error, ErrorKind};

pub(crate) const MAX_DOCUMENT_BYTES: u64 = 8 << 20;
/// How many indexes may lead to a manifest.
pub(crate) const MAX_INDEX_DEPTH: usize = 4;
const MAX_LAYERS: usize = 128;

/// An index or a manifest.
#[derive(Deserialize)]
pub(crate) struct Manifest {
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) manifests: Vec<Descriptor>,
    /// An index has none.
    pub(crate) config: Option<Descriptor>,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) layers: Vec<Descriptor>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Descriptor {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    pub(crate) platform: Option<Platform>,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) annotations: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

/// How an image asks to be run. A text that the image does not set is empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Config {
    #[serde(deserialize_with = "nullable")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub cmd: Vec<String>,
    /// Each is `NAME=value`.
    #[serde(deserialize_with = "nullable")]
    pub env: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub user: String,
    #[serde(deserialize_with = "nullable")]
    pub working_dir: String,
    #[serde(deserialize_with = "nullable")]
    pub stop_signal: String,
    #[serde(deserialize_with = "keys")]
    pub volumes: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct ConfigFile {
    #[serde(flatten)]
    platform: Platform,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) config: Config,
    pub(crate) rootfs: RootFs,
}

#[derive(Deserialize)]
pub(crate) struct RootFs {
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) diff_ids: Vec<Digest>,
}

/// Go writes an empty list as `null`.
pub(crate) fn nullable<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

fn keys<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(nullable::<_, BTreeMap<String, IgnoredAny>>(input)?.into_keys().collect())
}

pub(crate) fn parse<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, Error> {
    check_size(what, bytes.len() as u64)?;
    serde_json::from_slice(bytes).map_err(|error| invalid(format!("{what} is not that of a container image: {error}")))
}

pub(crate) fn check_size(what: &str, size: u64) -> Result<(), Error> {
    if size > MAX_DOCUMENT_BYTES {
        return Err(invalid(format!("{what} is larger than the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20)));
    }
    Ok(())
}

impl ConfigFile {
    /// Checks the config of a new image, whose manifest lists so many layers.
    pub(crate) fn check(&self, layers: usize) -> Result<(), Error> {
        let (platform, listed) = (&self.platform, self.rootfs.diff_ids.len());
        if listed != layers {
            return Err(invalid(format!("the manifest lists {layers} layers, but the config lists {listed}")));
        }
        if layers > MAX_LAYERS {
            return Err(invalid(format!("the image has {layers} layers, and the limit is {MAX_LAYERS}")));
        }
        if !matches!(platform.os.as_str(), "linux" | "") {
            return Err(no_platform([platform]));
        }
        // As upstream, this accepts it, since the kernel may have an emulator.
        if !platform.architecture.is_empty() && platform.rank().is_none() {
            tracing::warn!(
                "the image is for {:?}, but this machine is linux/{}",
                platform.name(),
                architectures()[0].0
            );
        }
        Ok(())
    }
}

/// The architectures and variants that this machine runs, by Go's names, the best first.
pub(crate) fn architectures() -> &'static [(&'static str, &'static str)] {
    match std::env::consts::ARCH {
        "x86_64" => &[("amd64", ""), ("amd64", "v1"), ("amd64", "v2"), ("386", "")],
        "aarch64" => &[("arm64", ""), ("arm64", "v8")],
        "arm" => &[("arm", "v7"), ("arm", ""), ("arm", "v6"), ("arm", "v5")],
        "x86" => &[("386", "")],
        "powerpc64" => &[("ppc64le", "")],
        "loongarch64" => &[("loong64", "")],
        _ => &[(std::env::consts::ARCH, "")],
    }
}

impl Platform {
    fn rank(&self) -> Option<usize> {
        let own = (self.architecture.as_str(), self.variant.as_deref().unwrap_or_default());
        architectures().iter().position(|known| *known == own).filter(|_| self.os == "linux")
    }

    fn name(&self) -> String {
        let variant = self.variant.as_ref().map(|variant| format!("/{variant}")).unwrap_or_default();
        format!("{}/{}{variant}", self.os, self.architecture)
    }
}

/// The entry of an index that suits this machine best. One that names no platform is the last choice.
pub(crate) fn for_this_machine(entries: &[Descriptor]) -> Result<&Descriptor, Error> {
    if entries.is_empty() {
        return Err(invalid("the manifest lists no image; Docker's obsolete schema 1 is not supported"));
    }
    let rank = |entry: &Descriptor| entry.platform.as_ref().map_or(Some(usize::MAX), Platform::rank);
    let best = entries.iter().filter(|entry| rank(entry).is_some()).min_by_key(|entry| rank(entry));
    best.ok_or_else(|| no_platform(entries.iter().filter_map(|entry| entry.platform.as_ref())))
}

fn no_platform<'a>(offered: impl IntoIterator<Item = &'a Platform>) -> Error {
    // Attestations are listed as images for the platform `unknown`.
    let offered =
        Vec::from_iter(offered.into_iter().filter(|other| other.os != "unknown").take(20).map(Platform::name));
    let (own, offered) = (architectures()[0].0, offered.join(", "));
    ErrorKind::NotFound.error(format!("no match for platform linux/{own} in manifest: the image is for {offered}"))
}

//! Whether a cluster's Pods run their images, and what it needs to run them.

use std::io;
use std::path::{Path, PathBuf};

use ipnet::Ipv4Net;
use kicksled_controllers::{CONTAINER_PODS, PodRuntime};
use kicksled_images::Store;
use kicksled_kubelet::ContainerSettings;
use serde::{Deserialize, Serialize};

use super::Options;
use crate::ErrorKind::InvalidOption;
use crate::error::Error;

/// How the Pods run whose RuntimeClass does not say.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Runtime {
    Containers,
    Simulated,
}

impl Runtime {
    pub(super) fn new(runs_containers: bool) -> Self {
        if runs_containers { Self::Containers } else { Self::Simulated }
    }
}

impl From<Runtime> for PodRuntime {
    fn from(runtime: Runtime) -> Self {
        match runtime {
            Runtime::Containers => Self::Container,
            Runtime::Simulated => Self::Simulated,
        }
    }
}

impl Options {
    /// What was asked for outranks what a data directory or a snapshot remembers. Without the binary there is no choice.
    pub(super) fn choose_runtime(&self, remembered: Option<Runtime>, services: Ipv4Net) -> Result<Runtime, Error> {
        if self.internal.binary.is_none() {
            return Ok(Runtime::Simulated);
        }
        match (self.runtime.or(remembered).unwrap_or(Runtime::Containers), overlap(services)) {
            (Runtime::Containers, Some(why)) => Err(InvalidOption.error(format!("{why}, or --runtime simulated"))),
            (runtime, _) => Ok(runtime),
        }
    }

    /// Why no Pod of this cluster can run containers, whatever the machine allows, and what to do about it.
    pub(super) fn container_obstacle(&self, services: Ipv4Net) -> Option<String> {
        if self.internal.binary.is_none() {
            return Some("this cluster only simulates; use `kicksled up`, or Builder::containers".to_owned());
        }
        let no_home = "there is no home directory to keep images in; set XDG_CACHE_HOME";
        overlap(services).or_else(|| Store::default_folder().is_none().then(|| no_home.to_owned()))
    }

    /// Nothing is opened or started until the first container.
    pub(super) fn container_settings(&self) -> Option<ContainerSettings> {
        let binary = self.internal.binary.clone()?;
        let images = Store::open(Store::default_folder()?, binary.clone()).with_mirrors(self.registry_mirror.clone());
        Some(ContainerSettings { binary, images, host_paths: self.allow_host_paths.clone() })
    }

    /// The folders of `--allow-host-paths`. A Pod may name each as it was given, or by its real path.
    pub(super) fn host_paths(&self) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::new();
        for path in &self.allow_host_paths {
            let refusal = |error| InvalidOption.error(format!("--allow-host-paths {}: {error}", path.display()));
            paths.extend(names_of_folder(path).map_err(refusal)?);
        }
        paths.dedup();
        Ok(paths)
    }
}

fn overlap(services: Ipv4Net) -> Option<String> {
    (services.contains(&CONTAINER_PODS) || CONTAINER_PODS.contains(&services)).then(|| {
        format!(
            "the Service range {services} overlaps {CONTAINER_PODS}, which containers use; give another --service-cidr"
        )
    })
}

fn names_of_folder(path: &Path) -> io::Result<[PathBuf; 2]> {
    let real = path.canonicalize()?;
    if !real.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    // No hostPath may have a `..` in it.
    let given = if path.iter().any(|part| part == "..") { real.clone() } else { std::path::absolute(path)? };
    Ok([real, given])
}

/// The machine's cores, and its bytes of memory.
#[cfg(target_os = "linux")]
pub(super) fn machine_size() -> Option<(usize, u64)> {
    let memory = rustix::system::sysinfo();
    let bytes = u128::from(memory.totalram) * u128::from(memory.mem_unit);
    Some((std::thread::available_parallelism().ok()?.get(), bytes.try_into().ok()?))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn machine_size() -> Option<(usize, u64)> {
    None
}

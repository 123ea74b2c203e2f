//! How a program that uses this crate sets a cluster's [options](super::options).

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::{Cluster, Options, Runtime};
use crate::error::{Context, Error, ErrorKind};

/// Says how a [`Cluster`] should be.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    /// It cannot allow processes, since they need the binary as their supervisor.
    options: Options,
    /// Each as JSON, or why it could not be made so.
    objects: Vec<Result<Value, String>>,
}

impl Builder {
    /// Keeps the cluster's objects, credentials and addresses in this directory, and continues with what is there.
    pub fn data_dir(self, path: impl Into<PathBuf>) -> Self {
        self.with(|options| options.data_dir = Some(path.into()))
    }

    /// The API's port on 127.0.0.1; 0 picks a free one. Otherwise a cluster with a data directory tries the port that
    /// it had before.
    pub fn port(self, port: u16) -> Self {
        self.with(|options| options.port = Some(port))
    }

    /// Applies a file of manifests, or those in a folder, before the cluster starts. May be given many times.
    pub fn manifests(self, path: impl Into<PathBuf>) -> Self {
        self.with(|options| options.manifests.push(path.into()))
    }

    /// Applies an object, or a sequence of them, along with the [manifests](Self::manifests). Anything will do that
    /// serialises as a manifest, such as `serde_json::json!` or a type from any version of `k8s-openapi`.
    pub fn object(mut self, object: impl Serialize) -> Self {
        self.objects.push(serde_json::to_value(object).map_err(|error| error.to_string()));
        self
    }

    /// Starts as a copy of the cluster that a [snapshot](Cluster::save_snapshot) was taken of, with addresses and
    /// credentials of its own. A data directory must be new.
    #[allow(clippy::wrong_self_convention, reason = "it reads as `--from` does")]
    pub fn from_snapshot(self, path: impl Into<PathBuf>) -> Self {
        self.with(|options| options.snapshot = Some(path.into()))
    }

    /// The range of ClusterIPs, such as `10.96.0.0/12`. Outside loopback, only containers reach them.
    pub fn service_cidr(self, cidr: impl Into<String>) -> Self {
        self.with(|options| options.service_cidr = Some(cidr.into()))
    }

    /// Which controllers run: `*`, `none`, `endpoints,proxy` or `*,-node`.
    pub fn controllers(self, list: impl Into<String>) -> Self {
        self.with(|options| options.controllers = Some(list.into()))
    }

    /// How many nodes there are, from 1 to 250. Otherwise a cluster with a data directory has as many as before.
    pub fn nodes(self, count: usize) -> Self {
        self.with(|options| options.nodes = Some(count))
    }

    /// Runs the Pods' images in containers, which needs the path of the `kicksled` program of this same version.
    /// Otherwise every Pod is simulated.
    pub fn containers(self, binary: impl Into<PathBuf>) -> Self {
        self.with(|options| {
            (options.runtime, options.internal.binary) = (Some(Runtime::Containers), Some(binary.into()))
        })
    }

    /// Lets the `hostPath` volumes of [containers](Self::containers) reach this folder. May be given many times.
    pub fn allow_host_paths(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|options| options.allow_host_paths.push(folder.into()))
    }

    /// Simulated Pods cannot pull the images that match a pattern, such as `*:broken`. May be given many times.
    pub fn missing_image(self, pattern: impl Into<String>) -> Self {
        self.with(|options| options.missing_image.push(pattern.into()))
    }

    /// Passes over the webhooks whose Service has no ready endpoint but simulated Pods, instead of failing on them.
    pub fn skip_simulated_webhooks(self) -> Self {
        self.with(|options| options.skip_simulated_webhooks = true)
    }

    /// Returns once the API answers, and the controllers and the proxy have acted on what is there.
    pub async fn start(mut self) -> Result<Cluster, Error> {
        if let Some(binary) = &mut self.options.internal.binary {
            let refusal =
                |why| ErrorKind::InvalidOption.error(format!("cannot find the binary {}: {why}", binary.display()));
            *binary = binary.canonicalize().map_err(refusal)?;
        }
        let mut manifests = kicksled_manifests::read(&self.options.manifests).kind(ErrorKind::InvalidManifest)?;
        for (object, number) in self.objects.into_iter().zip(1..) {
            let found = kicksled_manifests::of_value(&format!("object {number}"), object);
            manifests.extend(found.kind(ErrorKind::InvalidManifest)?);
        }
        self.options.start(manifests).await
    }

    fn with(mut self, set: impl FnOnce(&mut Options)) -> Self {
        set(&mut self.options);
        self
    }
}

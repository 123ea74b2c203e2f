//! The options that a cluster is given before it [starts](super::start).

use std::path::PathBuf;

use ipnet::IpNet;
use kicksled_apiserver::GivenTls;
use serde::Serialize;
use serde_json::Value;

use super::Cluster;
use crate::error::Context;
use crate::{Error, ErrorKind};

/// Says how a [`Cluster`] should be.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) kubeconfig_file: Option<PathBuf>,
    pub(crate) port: Option<u16>,
    pub(crate) manifests: Vec<PathBuf>,
    /// Each as JSON, or why it could not be made so.
    pub(crate) objects: Vec<Result<Value, String>>,
    pub(crate) snapshot: Option<PathBuf>,
    /// It has a data directory, but only for a test, and so must not take addresses that are for persistent clusters.
    pub(crate) is_for_test: bool,
    /// It runs for one command, which can be given a kubeconfig of its own.
    pub(crate) has_command: bool,
    pub(crate) given_tls: GivenTls,
    /// As under envtest, which disables `ServiceAccount` since no controller would make the accounts.
    pub(crate) disabled_admission_plugins: Vec<String>,
    /// As under envtest with `--enable-garbage-collector=false`.
    pub(crate) omits_deletion_finalizers: bool,
    pub(crate) service_cidr: Option<String>,
    pub(crate) controllers: Option<String>,
    pub(crate) nodes: Option<usize>,
    pub(crate) missing_images: Vec<String>,
    pub(crate) gateway_port: Option<u16>,
    pub(crate) dns_port: Option<u16>,
    pub(crate) dashboard_port: Option<u16>,
    pub(crate) skips_simulated_webhooks: bool,
    pub(crate) allowed_endpoints: Vec<IpNet>,
    /// Only the command line can set this, since processes need the binary as their supervisor.
    pub(crate) process_namespaces: Vec<String>,
    /// Whether the process is in a network namespace in which the Service range is local.
    pub(crate) is_isolated: bool,
}

impl Builder {
    /// Keeps the cluster's objects, credentials and addresses in this directory, and continues with what is there.
    pub fn data_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(path.into()), ..self }
    }

    /// The API's port on 127.0.0.1; 0 picks a free one. Otherwise a cluster with a data directory tries the port that
    /// it had before.
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// Applies a file of manifests, or those in a folder, before the cluster starts. May be given many times.
    pub fn manifests(mut self, path: impl Into<PathBuf>) -> Self {
        self.manifests.push(path.into());
        self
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
        Self { snapshot: Some(path.into()), ..self }
    }

    /// The range of ClusterIPs, such as `10.96.0.0/12`. Only loopback addresses carry traffic.
    pub fn service_cidr(self, cidr: impl Into<String>) -> Self {
        Self { service_cidr: Some(cidr.into()), ..self }
    }

    /// Which controllers run: `*`, `none`, `endpoints,proxy` or `*,-node`.
    pub fn controllers(self, list: impl Into<String>) -> Self {
        Self { controllers: Some(list.into()), ..self }
    }

    /// How many nodes there are, from 1 to 250. Otherwise a cluster with a data directory has as many as before.
    pub fn nodes(self, count: usize) -> Self {
        Self { nodes: Some(count), ..self }
    }

    /// Simulated Pods cannot pull the images that match a pattern, such as `*:broken`. May be given many times.
    pub fn missing_image(mut self, pattern: impl Into<String>) -> Self {
        self.missing_images.push(pattern.into());
        self
    }

    /// Passes over the webhooks whose Service has no ready endpoint but simulated Pods, instead of failing on them.
    pub fn skip_simulated_webhooks(self) -> Self {
        Self { skips_simulated_webhooks: true, ..self }
    }

    /// Returns once the API answers, and the controllers and the proxy have acted on what is there.
    pub async fn start(self) -> Result<Cluster, Error> {
        let mut manifests = kicksled_manifests::read(&self.manifests).kind(ErrorKind::InvalidManifest)?;
        for (index, object) in self.objects.iter().enumerate() {
            let found = kicksled_manifests::of_value(&format!("object {}", index + 1), object.clone());
            manifests.extend(found.kind(ErrorKind::InvalidManifest)?);
        }
        self.start_with(manifests).await
    }
}

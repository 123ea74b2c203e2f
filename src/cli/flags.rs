//! The flags that describe a cluster.

use std::path::PathBuf;

use clap::Args;
use ipnet::IpNet;
use kicksled_kubelet::TemporaryFolder;

use super::names::namespace_name;
use super::signals::Signals;
use crate::cluster::{Switches, parse_service_cidr};
use crate::error::Context;
use crate::{Builder, Cluster, Error};

#[derive(Args, Default)]
pub(super) struct ClusterFlags {
    /// Where the cluster is kept [default for `up`: ~/.local/share/kicksled]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,

    /// Where to write the kubeconfig; other clusters in that file are kept [default: in the data directory, or a temporary folder]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The API's port on 127.0.0.1; 0 picks a free one [default: the last one, 6443, or any that is free]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,

    /// Keep nothing on disk [default for `run`]
    #[arg(long, conflicts_with = "data_dir")]
    pub ephemeral: bool,

    /// Apply the manifests in a file, in a folder, or with `-` on standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR")]
    manifests: Vec<PathBuf>,

    /// Start as a copy of a snapshot, with addresses and credentials of its own; it keeps nothing unless given a new --data-dir
    #[arg(long = "from", value_name = "FILE")]
    pub snapshot: Option<PathBuf>,

    /// The range of ClusterIPs; only loopback carries traffic [default: the last one, or a block in 127.0.0.0/8]
    #[arg(long, value_name = "CIDR", value_parser = |text: &str| parse_service_cidr(text).map(|_| text.to_owned()))]
    pub service_cidr: Option<String>,

    /// Which controllers run, as in `*`, `none`, `endpoints,proxy` or `*,-node` [default: *]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| text.parse::<Switches>().map(|_| text.to_owned()))]
    controllers: Option<String>,

    /// How many nodes there are, up to 250 [default: as many as last time, or 1]
    #[arg(long, value_name = "N")]
    nodes: Option<usize>,

    /// Simulated Pods cannot pull the images that match, as in '*:broken'; may be repeated
    #[arg(long, value_name = "GLOB")]
    missing_image: Vec<String>,

    /// Run Pods with `runtimeClassName: process` in these namespaces. Whoever can create one there has your shell
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',', value_parser = namespace_name)]
    pub allow_processes: Vec<String>,

    /// Send traffic to endpoints in these ranges too, besides loopback
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    allow_endpoints: Vec<IpNet>,

    /// Pass over webhooks whose Service has no ready endpoint but simulated Pods, as after installing an add-on
    #[arg(long)]
    skip_simulated_webhooks: bool,

    /// The gateway's port on 127.0.0.1; 0 picks a free one [default: the last one, 7080, or any that is free]
    #[arg(long, value_name = "N")]
    pub gateway_port: Option<u16>,

    /// The port of cluster DNS on 127.0.0.1; 0 picks a free one [default: the last one, 7053, or any that is free]
    #[arg(long, value_name = "N")]
    pub dns_port: Option<u16>,

    /// The dashboard's port on 127.0.0.1; 0 picks a free one [default: 7090, or any that is free]
    #[arg(long, value_name = "N")]
    pub dashboard_port: Option<u16>,

    #[arg(skip)]
    pub is_isolated: bool,

    #[arg(skip)]
    pub has_command: bool,
}

/// A cluster whose kubeconfig is in a file.
pub(super) struct Started {
    pub cluster: Cluster,
    pub kubeconfig: PathBuf,
    pub signals: Signals,
    _scratch: Option<TemporaryFolder>,
}

impl ClusterFlags {
    pub(super) async fn start(self) -> Result<Started, Error> {
        let Self { data_dir, kubeconfig, .. } = self;
        // Before signals are caught, so that Ctrl-C still ends a wait for standard input.
        let manifests = kicksled_manifests::read(&self.manifests).map_err(Error::new)?;
        let signals = Signals::catch()?;

        let (kubeconfig, scratch) = match kubeconfig.or_else(|| data_dir.as_ref().map(|dir| dir.join("kubeconfig"))) {
            Some(path) => (path, None),
            None => {
                let scratch = super::private_folder()?;
                (scratch.path().join("kubeconfig"), Some(scratch))
            }
        };
        let kubeconfig = std::path::absolute(&kubeconfig).context(format!("cannot find {}", kubeconfig.display()))?;
        let builder = Builder {
            data_dir,
            kubeconfig_file: Some(kubeconfig.clone()),
            port: self.port,
            service_cidr: self.service_cidr,
            controllers: self.controllers,
            nodes: self.nodes,
            missing_images: self.missing_image,
            gateway_port: self.gateway_port,
            dns_port: self.dns_port,
            dashboard_port: self.dashboard_port,
            skips_simulated_webhooks: self.skip_simulated_webhooks,
            allowed_endpoints: self.allow_endpoints,
            process_namespaces: self.allow_processes,
            is_isolated: self.is_isolated,
            has_command: self.has_command,
            snapshot: self.snapshot,
            ..Builder::default()
        };
        Ok(Started { cluster: builder.start_with(manifests).await?, kubeconfig, signals, _scratch: scratch })
    }
}

pub(super) fn default_data_dir() -> Result<PathBuf, Error> {
    let base = super::xdg_folder("XDG_DATA_HOME", ".local/share");
    base.map(|base| base.join("kicksled")).ok_or_else(|| Error::new("there is no home directory; give --data-dir"))
}

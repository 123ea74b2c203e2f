//! The options that a cluster [starts](super::start) with. They are the flags of `up` and `run`, and a
//! [`Builder`](super::Builder) sets some of them.

use std::path::PathBuf;

use ipnet::IpNet;
use kicksled_apiserver::GivenTls;
use kicksled_apiserver::admission::AdmissionFlags;
use kicksled_images::Mirror;

use super::addresses::parse_service_cidr;
use super::{Runtime, Switches};

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Options {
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
    pub manifests: Vec<PathBuf>,

    /// Start as a copy of a snapshot, with addresses and credentials of its own; it keeps nothing unless given a new --data-dir
    #[arg(long = "from", value_name = "FILE")]
    pub snapshot: Option<PathBuf>,

    /// The range of ClusterIPs; outside loopback, only containers reach them [default: the last one, or a block in 127.0.0.0/8]
    #[arg(long, value_name = "CIDR", value_parser = |text: &str| parse_service_cidr(text).map(|_| text.to_owned()))]
    pub service_cidr: Option<String>,

    /// Which controllers run, as in `*`, `none`, `endpoints,proxy` or `*,-node` [default: *]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| text.parse::<Switches>().map(|_| text.to_owned()))]
    pub controllers: Option<String>,

    /// How many nodes there are, up to 250 [default: as many as last time, or 1]
    #[arg(long, value_name = "N")]
    pub nodes: Option<usize>,

    /// Whether Pods run their images, unless their runtimeClassName says [default: $KICKSLED_RUNTIME, the last one, or containers]
    #[arg(long)]
    pub runtime: Option<Runtime>,

    /// Let hostPath volumes reach this folder of your machine; may be repeated. Whoever can create a Pod can change its files
    #[arg(long, value_name = "DIR")]
    pub allow_host_paths: Vec<PathBuf>,

    /// Pull a registry's images from a mirror; may be repeated [default: $KICKSLED_REGISTRY_MIRRORS]
    #[arg(long, value_name = "REGISTRY=URL")]
    pub registry_mirror: Vec<Mirror>,

    /// Simulated Pods cannot pull the images that match, as in '*:broken'; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub missing_image: Vec<String>,

    /// Run Pods with `runtimeClassName: process` in these namespaces. Whoever can create one there has your shell
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',', value_parser = namespace_name)]
    pub allow_processes: Vec<String>,

    /// Send traffic to endpoints in these ranges too, besides loopback
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    pub allow_endpoints: Vec<IpNet>,

    /// Pass over webhooks whose Service has no ready endpoint but simulated Pods, as after installing an add-on
    #[arg(long)]
    pub skip_simulated_webhooks: bool,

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
    pub internal: InternalOptions,
}

/// What a command sets for itself, with no flag.
#[derive(Clone, Debug, Default)]
pub(crate) struct InternalOptions {
    /// The `kicksled` program, which containers are started with. Without it, every Pod is simulated.
    pub binary: Option<PathBuf>,
    /// It has a data directory, but only for a test, and so must not take addresses that are for persistent clusters.
    pub is_for_test: bool,
    /// It runs for one command, which can be given a kubeconfig of its own.
    pub has_command: bool,
    /// Whether the process is in a network namespace in which the Service range is local.
    pub is_isolated: bool,
    pub given_tls: GivenTls,
    /// As under envtest: the issuer that ServiceAccounts' tokens name, and the file with the key that signs them.
    pub token_issuer: Option<String>,
    pub token_key_file: Option<PathBuf>,
    /// As under envtest, which disables `ServiceAccount` since no controller would make the accounts.
    pub admission: AdmissionFlags,
    /// As under envtest with `--enable-garbage-collector=false`.
    pub omits_deletion_finalizers: bool,
}

/// Checks the name of a namespace. A Service's name takes the same form.
pub(crate) fn namespace_name(text: &str) -> Result<String, &'static str> {
    kicksled_model::names::dns_label(text).map(|()| text.to_owned())
}

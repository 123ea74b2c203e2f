//! Starting a cluster. Whatever can be refused is tried first, so a failed start has written no object.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use kicksled_agent::Folders;
use kicksled_apiserver::registry::Registry;
use kicksled_apiserver::{Api, GivenTls};
use kicksled_controllers::{Nodes, Processes};
use kicksled_explain::Dashboard;
use kicksled_store::Store;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

use super::addresses::{Block, SIMULATED_PODS};
use super::data_dir::{self, Identity, Opened, Scratch};
use super::saved::{Saved, Setting};
use super::sockets::{Bound, Choice};
use super::wiring::{Names, Parts, Wiring};
use super::{Cluster, Switches, parse_service_cidr};
use crate::Error;
use crate::error::Context;
use crate::kubeconfig::{self, KubeconfigFile};
use crate::manifests::{self, Manifest};

/// A controller that cannot finish must not keep the user from the API, with which they could mend things.
const START_PATIENCE: Duration = Duration::from_secs(10);

/// Where a lasting cluster's API, gateway and DNS listen, if they can.
const USUAL_PORTS: [u16; 3] = [6443, 7080, 7053];

/// And its dashboard. No file names this port, so it is not remembered.
const USUAL_DASHBOARD_PORT: u16 = 7090;

/// Each has the next address in one /24.
const MOST_NODES: u8 = 250;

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
    /// It has a data directory, but only for a test, and so must not take addresses that are for lasting clusters.
    pub(crate) is_passing: bool,
    pub(crate) given_tls: GivenTls,
    /// As under envtest, where no controller would make the accounts.
    pub(crate) omits_service_accounts: bool,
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
    /// Keeps the cluster's objects, credentials and addresses in this directory, and takes up what is there.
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
        let mut manifests = manifests::read(&self.manifests)?;
        for (index, object) in self.objects.iter().enumerate() {
            manifests.extend(manifests::of_value(&format!("object {}", index + 1), object.clone())?);
        }
        self.start_with(manifests).await
    }

    pub(crate) async fn start_with(self, manifests: Vec<Manifest>) -> Result<Cluster, Error> {
        // Usually it is 1,024, which would be used up by some dozens of clusters.
        if let Err(error) = kicksled_proxy::raise_descriptor_limit() {
            tracing::warn!("cannot raise the limit on open files, which bounds Services and connections: {error}");
        }
        let switches: Switches = self.controllers.as_deref().unwrap_or("*").parse().map_err(Error::new)?;
        let service_cidr = self.service_cidr.as_deref().map(parse_service_cidr).transpose().map_err(Error::new)?;

        let in_range = |count| u8::try_from(count).ok().filter(|count| (1..=MOST_NODES).contains(count));
        let out_of_range = |count| Error::new(format!("a cluster has from 1 to {MOST_NODES} nodes, not {count}"));
        let node_count = self.nodes.map(|count| in_range(count).ok_or_else(|| out_of_range(count))).transpose()?;

        let saved = self.snapshot.as_deref().map(Saved::read).transpose()?;
        let Opened { log, making, mut identity, block } = data_dir::open(self.data_dir.as_deref(), self.is_passing)?;
        let (listener, names) = self.listen(&mut identity, switches.is_on("proxy"))?;
        let preferred = self.data_dir.is_some().then_some(USUAL_DASHBOARD_PORT);
        let page = Choice { flag: "--dashboard-port", given: self.dashboard_port, preferred }.tcp()?;
        let dashboard = Dashboard::new(page.address).context("cannot make the dashboard's token")?;
        let former = saved.as_ref().map(|saved| &saved.setting);
        identity.nodes = node_count.or(former.map(|former| former.nodes.clamp(1, MOST_NODES))).or(identity.nodes);
        // A range outside loopback has no listeners, so copies can share it.
        let inherited = former.map(|former| former.services).filter(|range| !range.network().is_loopback());
        identity.service_cidr = service_cidr.or(inherited).or(identity.service_cidr);
        let services = identity.service_cidr.unwrap_or(block.services());
        let scratch = self.data_dir.is_none().then(Scratch::new).transpose()?;
        let files = scratch.iter().map(|scratch| &scratch.0).chain(&self.data_dir).collect::<PathBuf>();
        let folders = Folders::new(std::path::absolute(files).context("cannot find the working directory")?);
        let volumes = folders.volumes().to_string_lossy().into_owned();
        let setting = Setting { block: block.range(), services, nodes: identity.nodes.unwrap_or(1), volumes };

        let mut writer = match saved {
            Some(saved) => log.load_from(saved.moved_to(&setting)?)?,
            None => log.load()?,
        };
        let registry = Registry::new(services).giving_service_accounts(!self.omits_service_accounts);
        let commits = manifests::plan(&registry, writer.snapshot().clone(), manifests)?;
        if let Some(making) = making {
            writer.move_to(making.finish()?);
        }
        // The last thing that can be refused, since it takes out entries that may be a running cluster's.
        let reserve = |path: &PathBuf| KubeconfigFile::reserve(path, self.data_dir.is_some());
        let kubeconfig_file = self.kubeconfig_file.as_ref().map(reserve).transpose()?;
        if let Some(path) = &self.data_dir {
            identity.save(path)?;
            if self.snapshot.is_some() {
                writer.fill_disk().context(format!("cannot write to the data directory {}", path.display()))?;
            }
        }

        let store = Store::start(writer).context("cannot start the store")?;
        let api = Api::new(Arc::new(registry), store);
        let url = format!("https://{}", listener.address);
        let kubeconfig = kubeconfig::text(&url, &identity.credentials);
        let stop = watch::Sender::new(false);
        let wiring = Wiring::new(Parts {
            api: api.clone(),
            nodes: self.describe_nodes(&block, setting.nodes),
            credentials: identity.credentials,
            load_balancers: block.load_balancers(),
            allowed_endpoints: self.allowed_endpoints,
            skips_simulated_webhooks: self.skips_simulated_webhooks,
            is_isolated: self.is_isolated,
            folders,
            given_tls: self.given_tls,
            setting,
            dashboard: (dashboard, page.socket),
            stop: stop.subscribe(),
            switches,
            services,
            listener,
            names,
        });
        let mut cluster = Cluster {
            overseer: wiring.overseer(),
            api: wiring.explainer.api.clone(),
            explainer: wiring.explainer.clone(),
            stop,
            thread: None,
            doors: None,
            saver: wiring.saver(),
            _block: block,
            _scratch: scratch,
            kubeconfig,
            kubeconfig_file,
            url,
        };
        // Nobody else writes yet, so these land as they were rehearsed: all, in one batch, or on a failing disk none.
        for outcome in api.store.commit_all(commits).await {
            outcome.context("cannot store the first objects")?;
        }
        kicksled_agent::end_stale_swaps(&api).await;
        (cluster.thread, cluster.doors) = Some(wiring.start()?).unzip();

        if let Err(unsettled) = api.store.settled(START_PATIENCE).await {
            tracing::warn!("{unsettled}");
        }
        if let Some(file) = &mut cluster.kubeconfig_file {
            file.publish(&cluster.kubeconfig)?;
        }
        Ok(cluster)
    }

    /// Notes the ports that it got, for the next start.
    fn listen(&self, last: &mut Identity, has_proxy: bool) -> Result<(Bound<TcpListener>, Option<Names>), Error> {
        let [api, gateway, dns] = USUAL_PORTS.map(|port| self.data_dir.is_some().then_some(port));
        let api = Choice { flag: "--port", given: self.port, preferred: last.port.or(api) }.tcp()?;
        last.port = Some(api.address.port());
        if !has_proxy {
            return Ok((api, None));
        }
        let gateway =
            Choice { flag: "--gateway-port", given: self.gateway_port, preferred: last.gateway_port.or(gateway) };
        let dns = Choice { flag: "--dns-port", given: self.dns_port, preferred: last.dns_port.or(dns) };
        let names = Names { gateway: gateway.tcp()?, dns: dns.tcp_and_udp()? };
        (last.gateway_port, last.dns_port) = (Some(names.gateway.address.port()), Some(names.dns.address.port()));
        Ok((api, Some(names)))
    }

    fn describe_nodes(&self, block: &Block, count: u8) -> Nodes {
        let processes = || Arc::new(Processes::new(self.process_namespaces.clone(), block.process_pods()));
        Nodes {
            missing_images: self.missing_images.clone(),
            processes: (!self.process_namespaces.is_empty()).then(processes),
            ..Nodes::new(block.nodes(count), SIMULATED_PODS)
        }
    }
}

//! Starting a cluster. Whatever can be refused is tried first, so a failed start has written no object.
//! Only a webhook can refuse later.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use kicksled_apiserver::registry::Registry;
use kicksled_apiserver::{Api, Credentials};
use kicksled_backup::{Backup, BackupFiles, Saver, Setting, relocation};
use kicksled_controllers::{Nodes, ProcessPods};
use kicksled_explain::Dashboard;
use kicksled_images::Mirror;
use kicksled_kubeconfig::KubeconfigFile;
use kicksled_kubelet::{Folders, Reclaimer, TemporaryFolder};
use kicksled_manifests::{Manifest, Plan};
use kicksled_model::Object;
use kicksled_model::api::{Pod, Resource};
use kicksled_store::{Commit, Entry, Store, Writer};

use super::addresses::{Block, SIMULATED_PODS};
use super::data_dir::{self, Identity, Opened, TemporaryFolders};
use super::runtime::machine_size;
use super::sockets::{Bound, bind, tcp, tcp_and_udp};
use super::wiring::{Names, Parts, Wiring};
use super::{Cluster, Options, Runtime, Switches, parse_service_cidr};
use crate::ErrorKind::{InvalidManifest, InvalidOption, InvalidSnapshot};
use crate::error::{Context, Error};

/// A controller that cannot finish must not keep the user from the API, with which they could fix things.
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a persistent cluster's API, gateway and DNS listen, if they can.
const USUAL_PORTS: [u16; 3] = [6443, 7080, 7053];

/// And its dashboard. No file names this port, so it is not remembered.
const USUAL_DASHBOARD_PORT: u16 = 7090;

/// Each has the next address in one /24.
const MAX_NODES: u8 = 250;

impl Options {
    pub(crate) async fn start(mut self, manifests: Vec<Manifest>) -> Result<Cluster, Error> {
        // Usually it is 1,024, which would be used up by some dozens of clusters.
        if let Err(error) = kicksled_proxy::raise_descriptor_limit() {
            tracing::warn!("cannot raise the limit on open files, which bounds Services and connections: {error}");
        }
        let switches: Switches = self.controllers.as_deref().unwrap_or("*").parse().kind(InvalidOption)?;
        let service_cidr = self.service_cidr.as_deref().map(parse_service_cidr).transpose().kind(InvalidOption)?;
        let node_count = self.nodes.map(node_count).transpose()?;
        self.allow_host_paths = self.host_paths()?;
        if self.registry_mirror.is_empty() && self.internal.binary.is_some() {
            self.registry_mirror = Mirror::from_environment().kind(InvalidOption)?;
        }

        let binary = self.internal.binary.clone();
        let sweep = thread::Builder::new().spawn(move || TemporaryFolder::remove_abandoned_with(binary.as_deref()));
        let sweep = sweep.context("cannot start a thread")?;
        let backup = self.snapshot.as_deref().map(Backup::read).transpose().kind(InvalidSnapshot)?;
        let Opened { log, new_store, mut identity, mut block } =
            data_dir::open(self.data_dir.as_deref(), self.internal.is_for_test)?;
        let credentials = self.with_given_issuer(&identity.credentials)?;
        let (listener, names) = self.listen(&mut identity, switches.is_on("proxy"))?;
        let usual_port = self.data_dir.is_some().then_some(USUAL_DASHBOARD_PORT);
        let page = bind(tcp, "--dashboard-port", self.dashboard_port, usual_port)?;
        let dashboard = (Dashboard::new(page.address).context("cannot make the dashboard's token")?, page.socket);

        let former = backup.as_ref().map(|backup| &backup.setting);
        identity.nodes = node_count.or(former.map(|former| former.nodes.clamp(1, MAX_NODES))).or(identity.nodes);
        // A range outside loopback has no listeners, so copies can share it.
        let inherited = former.map(|former| former.services).filter(|range| !range.network().is_loopback());
        identity.service_cidr = service_cidr.or(inherited).or(identity.service_cidr);
        let services = identity.service_cidr.unwrap_or(Block::services_in(block.range));
        let remembered = former.map(|former| Runtime::new(former.runs_containers)).or(identity.runtime);
        let runtime = self.choose_runtime(remembered, services)?;
        // A start that had no choice does not change what the directory remembers.
        identity.runtime = remembered.filter(|_| self.internal.binary.is_none()).or(Some(runtime));
        let folders = match &self.data_dir {
            Some(path) => std::path::absolute(path).map(Folders::new).context("cannot find the working directory")?,
            None => Folders::temporary().context("cannot name a temporary folder")?,
        };
        let folders = folders.with_binary(self.internal.binary.clone());
        let scratch = self.data_dir.is_none().then(|| TemporaryFolders(folders.clone()));
        let volumes = folders.volumes().to_string_lossy().into_owned();
        let (nodes, runs_containers) = (identity.nodes.unwrap_or(1), runtime == Runtime::Containers);
        let setting = Setting { block: block.range, services, nodes, volumes, runs_containers };
        identity.record_setting(&setting)?;

        let moved = backup.map(|backup| backup.moved_to(&setting));
        let (contents, files) = moved.transpose().kind(InvalidSnapshot)?.unzip();
        let mut writer = log.load(contents)?;
        if remembered.is_some_and(|former| former != runtime) && writer.snapshot().count(Pod::COLLECTION) > 0 {
            let now = if runtime == Runtime::Containers { "run their images" } else { "are simulated" };
            tracing::warn!("new Pods {now}, but those that have started keep their runtime until they are replaced");
        }
        let mut dry_run = writer.snapshot().clone();
        let moves = relocation::plan(&mut dry_run, &identity.former, &setting).kind(InvalidOption)?;
        let registry = Registry::new(services)
            .reserving(block.reserved_ranges())
            .with_admission_flags(&self.internal.admission)
            .propagating_deletion(!self.internal.omits_deletion_finalizers);
        let plan = kicksled_manifests::plan(&registry, dry_run, manifests).kind(InvalidManifest)?;
        if let Some(new_store) = new_store {
            writer.move_to(new_store.finish()?);
        }
        let reserve = |it: &PathBuf| KubeconfigFile::reserve(it, self.data_dir.as_deref(), self.internal.has_command);
        let kubeconfig_file = self.kubeconfig.as_ref().map(reserve).transpose().map_err(Error::new)?;
        self.prepare_storage(&mut writer, &mut identity, moves, files, &folders)?;
        if self.data_dir.is_some() {
            let key = data_dir::cluster_uid_key();
            let mut writes = plan.commits.iter().flat_map(|transaction| &transaction.writes);
            let made = writes.find(|commit| commit.key == key).and_then(|commit| commit.value.as_ref());
            let holder = writer.snapshot().get(&key).map(|entry| &entry.value).or(made.map(|made| &made.value));
            holder.inspect(|holder| _ = block.reserve_for(holder.uid()));
        }
        let nodes = self.describe_nodes(&block, &setting, runtime);
        let will_run = |pod: &Entry<Object>| {
            switches.is_on("kubelet") && nodes.of(pod).is_some() && nodes.has_worker(&Pod::read(&pod.value))
        };
        writer.set_hook(Box::new(Reclaimer::start(folders.clone(), writer.snapshot(), will_run)));

        let store = Store::start(writer).context("cannot start the store")?;
        let saver = Saver { store: store.clone(), setting, folders };
        let api = Api::new(Arc::new(registry), store);
        let url = format!("https://{}", listener.address);
        let kubeconfig = kicksled_kubeconfig::text(&url, &credentials.authority_certificate, &credentials.token);
        let wiring = Wiring::new(Parts {
            options: self,
            api: api.clone(),
            nodes,
            credentials,
            load_balancers: block.load_balancers(),
            saver: saver.clone(),
            dashboard,
            switches,
            listener,
            names,
        });
        let cluster = Cluster {
            status_reporter: wiring.status_reporter(),
            api: wiring.explainer.api.clone(),
            explainer: wiring.explainer.clone(),
            thread: None,
            port_forwarder: Default::default(),
            saver,
            _block: block,
            _scratch: scratch,
            kubeconfig,
            kubeconfig_file,
            url,
        };
        let launched = launch(wiring, cluster, &api, plan).await;
        drop(sweep.join());
        launched
    }

    /// Writes what must be on disk before the store starts: the identity, a snapshot's files and objects, and the moves
    /// of a directory that has been copied or moved. After a kill at any point, the same start can be made again.
    fn prepare_storage(
        &self,
        writer: &mut Writer<Object>,
        identity: &mut Identity,
        moves: Vec<Commit<Object>>,
        files: Option<BackupFiles>,
        folders: &Folders,
    ) -> Result<(), Error> {
        let restore = files.map(|files| files.restore(folders, self.data_dir.is_some()));
        let restore = restore.transpose().map_err(Error::new)?;
        if let Some(path) = &self.data_dir {
            let attempt = format!("cannot write to the data directory {}", path.display());
            if !moves.is_empty() {
                identity.save(path)?;
                Result::<Vec<_>, _>::from_iter(writer.commit(moves, SystemTime::now())).context(&attempt)?;
            }
            identity.former.clear();
            identity.save(path)?;
            if restore.is_some() {
                writer.fill_disk().context(&attempt)?;
            }
        }
        restore.map_or(Ok(()), |restore| restore.keep(writer.snapshot())).context("cannot keep the restored volumes")
    }

    /// A key that cannot be used stops nothing, since few tests care which key signs their tokens.
    fn with_given_issuer(&self, own: &Credentials) -> Result<Credentials, Error> {
        let read = |path: &PathBuf| std::fs::read(path).context(format!("cannot read {}", path.display()));
        let (url, key) = (self.internal.token_issuer.as_deref(), self.internal.token_key_file.as_ref().map(read));
        let given = own.clone().issuing_tokens_as(url, key.transpose()?.as_deref());
        let given = given.inspect_err(|why| tracing::warn!("kicksled signs tokens with a key of its own: {why}"));
        given.or_else(|_| own.clone().issuing_tokens_as(url, None)).map_err(Error::new)
    }

    /// Notes the ports that it got, for the next start.
    fn listen(&self, last: &mut Identity, has_proxy: bool) -> Result<(Bound<TcpListener>, Option<Names>), Error> {
        let [api, gateway, dns] = USUAL_PORTS.map(|port| self.data_dir.is_some().then_some(port));
        let api = bind(tcp, "--port", self.port, last.port.or(api))?;
        last.port = Some(api.address.port());
        if !has_proxy {
            return Ok((api, None));
        }
        let gateway = bind(tcp, "--gateway-port", self.gateway_port, last.gateway_port.or(gateway))?;
        let dns = bind(tcp_and_udp, "--dns-port", self.dns_port, last.dns_port.or(dns))?;
        (last.gateway_port, last.dns_port) = (Some(gateway.address.port()), Some(dns.address.port()));
        Ok((api, Some(Names { gateway, dns })))
    }

    fn describe_nodes(&self, block: &Block, setting: &Setting, runtime: Runtime) -> Nodes {
        let processes =
            || Arc::new(ProcessPods { namespaces: self.allow_processes.clone(), range: block.process_pods() });
        Nodes {
            missing_images: self.missing_image.clone(),
            process_pods: (!self.allow_processes.is_empty()).then(processes),
            default_runtime: runtime.into(),
            container_obstacle: self.container_obstacle(setting.services),
            machine: (runtime == Runtime::Containers).then(machine_size).flatten(),
            ..Nodes::new(block.nodes(setting.nodes), SIMULATED_PODS)
        }
    }
}

fn node_count(wanted: usize) -> Result<u8, Error> {
    let count = u8::try_from(wanted).ok().filter(|count| (1..=MAX_NODES).contains(count));
    count.ok_or_else(|| InvalidOption.error(format!("a cluster has from 1 to {MAX_NODES} nodes, not {wanted}")))
}

/// Stores the first objects, sets every part going, and publishes the kubeconfig once they have acted.
async fn launch(wiring: Wiring, mut cluster: Cluster, api: &Api, plan: Plan) -> Result<Cluster, Error> {
    // Nobody else writes yet, so these land as they did in the dry run: all, in one batch, or on a failing disk none.
    for outcome in api.store.commit_all(plan.commits).await {
        outcome.context("cannot store the first objects")?;
    }
    kicksled_kubelet::end_stale_swaps(api).await;
    (cluster.thread, cluster.port_forwarder.runtime) = Some(wiring.start()?).unzip();

    if let Err(unsettled) = api.store.settled(START_TIMEOUT).await {
        tracing::warn!("{unsettled}");
    }
    plan.deferred
        .apply(&cluster.api, &cluster.explainer.dialer, &cluster.explainer.nodes)
        .await
        .kind(InvalidManifest)?;
    if let Some(file) = &mut cluster.kubeconfig_file {
        file.publish(&cluster.kubeconfig).map_err(Error::new)?;
    }
    Ok(cluster)
}

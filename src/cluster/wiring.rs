//! The one place where the parts meet. Each knows only the store; what it needs of another, it is handed here.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{io, net};

use ipnet::Ipv4Net;
use kicksled_apiserver::registry::Registry;
use kicksled_apiserver::{AGGREGATOR, Api, Credentials, Extensions, Server};
use kicksled_backup::Saver;
use kicksled_controllers::{Aggregator, CONTAINER_PODS, Controller, KubernetesService, Nodes, ProxyProblems, Settings};
use kicksled_explain::{Component, Dashboard, Explainer, PROXY, proxy_nodes};
use kicksled_kubelet::{Kubelet, Logs, StandIns};
use kicksled_model::Object;
use kicksled_proxy::pods::Addresses;
use kicksled_proxy::{Dialer, Problem, Reporter};
use kicksled_store::{Hints, Key, Subscriber};
use tokio::net::{TcpListener, UdpSocket};
use tokio::runtime::Handle;

use super::overview::StatusReporter;
use super::sockets::Bound;
use super::webhooks::Webhooks;
use super::{Cluster, Options, Switches};
use crate::error::{Context, Error};

/// More threads than this only cost memory, above all where tests run many clusters.
const MAX_WORKERS: usize = 8;

/// What was decided and opened at start.
pub(super) struct Parts {
    pub options: Options,
    pub api: Api,
    pub credentials: Credentials,
    /// It holds the cluster's setting and folders, which other parts need too.
    pub saver: Saver,
    pub switches: Switches,
    pub nodes: Nodes,
    pub load_balancers: Ipv4Net,
    pub listener: Bound<net::TcpListener>,
    /// `None` if the proxy is switched off.
    pub names: Option<Names>,
    pub dashboard: (Dashboard, net::TcpListener),
}

/// The two ways to reach a Service by its name.
pub(super) struct Names {
    pub gateway: Bound<net::TcpListener>,
    pub dns: Bound<(net::TcpListener, net::UdpSocket)>,
}

/// Everything that follows the log, subscribed but not yet running.
pub(super) struct Wiring {
    parts: Parts,
    pub explainer: Arc<Explainer>,
    kubelet: Arc<Kubelet>,
    controllers: Vec<(Arc<dyn Controller>, Subscriber<Object>)>,
    /// The subscriber that runs Pods, and its way to wake the kubelet's controller; `None` if that is switched off.
    runtime: Option<(Subscriber<Object>, Hints)>,
    aggregator: (Aggregator, Subscriber<Object>),
    proxy: Option<(Subscriber<Object>, Arc<ProxyProblems>)>,
}

impl Wiring {
    pub(super) fn new(mut parts: Parts) -> Self {
        let Parts { api, nodes, .. } = &parts;
        let logs = Logs::new(api.store.clone());
        let stand_ins = StandIns { store: api.store.clone(), nodes: nodes.clone(), logs: logs.clone() };
        let mut dialer = Dialer::new(nodes.simulated_range, Arc::new(stand_ins))
            .allowing(&parts.options.allow_endpoints)
            .isolated(parts.options.internal.is_isolated.then_some(parts.saver.setting.services));
        if nodes.container_obstacle.is_none() {
            dialer = dialer.with_containers(Addresses {
                pods: CONTAINER_PODS,
                nodes: nodes.list.iter().map(|node| node.address).collect(),
                services: vec![parts.saver.setting.services, parts.load_balancers],
                processes: nodes.process_pods.as_ref().map(|it| it.range),
                has_proxy: parts.names.is_some(),
            });
        }
        let skips_simulated = parts.options.skip_simulated_webhooks;
        let webhooks =
            Webhooks { store: api.store.clone(), dialer: dialer.clone(), nodes: nodes.clone(), skips_simulated };
        let webhooks = Arc::new(webhooks);
        let extensions = Extensions::new(webhooks.clone(), parts.credentials.clone());
        parts.api = api.clone().calling_through(webhooks);
        parts.api.extensions = Some(extensions.clone());

        let Parts { api, nodes, switches, saver, names, .. } = &parts;
        let gateway = names.as_ref().map_or(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0), |names| names.gateway.address);
        let mut proxy_events = names.is_some().then(|| api.store.subscribe(ProxyProblems::NAME));
        let problems = ProxyProblems::new(proxy_events.as_ref().map(Subscriber::hints).unwrap_or_default());
        let (mut known, mut controllers) = (Vec::new(), Vec::new());
        let settings = Settings {
            max_pods: Settings::MAX_PODS,
            nodes: nodes.clone(),
            services: saver.setting.services,
            load_balancers: parts.load_balancers,
            registry: Registry::clone(&api.registry),
            api: parts.listener.address,
            gateway,
            volumes: saver.folders.volumes(),
            authority: parts.credentials.authority_certificate.clone(),
            front_proxy: parts.credentials.front_proxy_certificate.clone(),
            aggregated: Default::default(),
            signer: Arc::new(parts.credentials.clone()),
            proxy_problems: problems.clone(),
        };
        for controller in kicksled_controllers::all(&settings) {
            let name = controller.name();
            let subscriber = match name {
                ProxyProblems::NAME if names.is_none() => continue,
                ProxyProblems::NAME => proxy_events.take(),
                // Without a gateway, an Ingress has no address to be given.
                "ingress" if names.is_none() => None,
                _ => switches.is_on(name).then(|| api.store.subscribe(name)),
            };
            controllers.extend(subscriber.map(|subscriber| (controller.clone(), subscriber)));
            // An IPAddress is no step on the way from a Service to its traffic, so it is written even during a pause.
            if name != "ipaddress" {
                let group = controller.switch().unwrap_or(name);
                known.push(Component { name, group, controller: Some(controller) });
            }
        }
        // Last, since plans that have the same cause are stepped in this order.
        known.push(Component { name: PROXY, group: PROXY, controller: None });

        let hints =
            |name| controllers.iter().find(|(it, _)| it.name() == name).map(|(_, subscriber)| subscriber.hints());
        let runtime = hints("kubelet").map(|hints| (api.store.subscribe("kubelet-runtime"), hints));
        let aggregator = Aggregator {
            api: api.clone(),
            extensions,
            posted: settings.aggregated.clone(),
            namespace_controller: hints("namespace"),
            garbage_collector: hints("garbagecollector"),
        };
        let aggregator = (aggregator, api.store.subscribe(AGGREGATOR));
        let proxy = names.is_some().then(|| (api.store.subscribe(PROXY), Arc::new(problems)));

        let context = kicksled_kubelet::Context {
            api: api.clone(),
            nodes: nodes.clone(),
            dialer: dialer.clone(),
            folders: saver.folders.clone(),
            credentials: parts.credentials.clone(),
            api_address: parts.listener.address,
            logs,
            gateway,
        };
        let kubelet = Kubelet::with_containers(context, parts.options.container_settings());
        let explainer = Arc::new(Explainer {
            api: api.clone(),
            nodes: nodes.clone(),
            parts: known,
            dialer,
            proxy_status: Arc::default(),
            gateway: names.is_some().then_some(gateway),
            stepping: Default::default(),
            stop: Default::default(),
        });
        Self { parts, explainer, kubelet, controllers, runtime, aggregator, proxy }
    }

    pub(super) fn status_reporter(&self) -> StatusReporter {
        StatusReporter {
            explainer: self.explainer.clone(),
            api: self.parts.listener.address,
            gateway: self.explainer.gateway,
            dns: self.parts.names.as_ref().map(|names| names.dns.address),
            dashboard: self.parts.dashboard.0.link(),
            problems: self.proxy.as_ref().map(|(_, problems)| problems.clone()),
        }
    }

    /// Runs it all, with the API, until it is told to stop. When the thread has ended, so has every task and process.
    pub(super) fn start(self) -> Result<(JoinHandle<()>, Handle), Error> {
        let Parts { api, credentials, options, saver, .. } = &self.parts;
        let server = Server::with_tls(api.clone(), credentials.clone(), &options.internal.given_tls);
        let routes =
            [self.kubelet.routes(), self.status_reporter().routes(), self.explainer.routes(), saver.clone().routes()];
        let server = routes.into_iter().fold(server.context("cannot serve the API")?, Server::with);
        let workers = thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
        let runtime = runtime.context("cannot start a thread")?;
        let handle = runtime.handle().clone();
        let thread = thread::Builder::new().name("cluster".into()).spawn(move || {
            if let Err(error) = runtime.block_on(self.run(server)) {
                tracing::error!("the cluster failed: {error}");
            }
        });
        Ok((thread.context("cannot start a thread")?, handle))
    }

    async fn run(self, server: Server) -> io::Result<()> {
        let Parts { api, nodes, listener, names, dashboard: (dashboard, page), .. } = self.parts;
        let (dialer, proxy_status) = (self.explainer.dialer.clone(), self.explainer.proxy_status.clone());
        let stop = self.explainer.stop.clone();
        let stopped = || stop.clone().cancelled_owned();
        let lessons = kicksled_lessons::routes::<LessonCluster>;
        tokio::spawn(dashboard.serve(TcpListener::from_std(page)?, self.explainer, lessons));
        for (controller, subscriber) in self.controllers {
            tokio::spawn(kicksled_controllers::run(controller, api.clone(), subscriber));
        }
        let (aggregator, subscriber) = self.aggregator;
        tokio::spawn(aggregator.run(subscriber));
        if let Some(Names { gateway, dns: Bound { socket: (tcp, udp), .. } }) = names {
            let (store, gateway) = (&api.store, TcpListener::from_std(gateway.socket)?);
            tokio::spawn(kicksled_proxy::gateway::serve(gateway, store.clone(), dialer.clone()));
            let (udp, tcp) = (UdpSocket::from_std(udp)?, TcpListener::from_std(tcp)?);
            tokio::spawn(kicksled_proxy::dns::serve(udp, tcp, store.clone()));
        }
        if let Some((subscriber, problems)) = self.proxy {
            let (nodes, events) = (proxy_nodes(&nodes), Arc::new(Events(problems)));
            tokio::spawn(kicksled_proxy::run(subscriber, nodes, dialer, events, proxy_status, stopped()));
        }
        let follow = |(subscriber, hints)| tokio::spawn(self.kubelet.follow(subscriber, hints, stopped()));
        let kubelet = self.runtime.map(follow);
        tokio::spawn(server.serve(TcpListener::from_std(listener.socket)?, Box::pin(stopped()))).await?;
        if let Some(kubelet) = kubelet {
            kubelet.await?;
        }
        Ok(())
    }
}

/// Lets the proxy, which writes nothing, have Events written.
struct Events(Arc<ProxyProblems>);

impl Reporter for Events {
    fn report(&self, service: &Key, problems: Vec<Problem>) {
        // Nobody asked for this Service, and only root can open its port, so that is no news.
        if *service == KubernetesService::key() {
            return;
        }
        let posted = |Problem { reason, message, listener }| kicksled_controllers::Problem {
            reason,
            message,
            address: listener.map(|listener| listener.address),
        };
        self.0.post(service, problems.into_iter().map(posted).collect());
    }
}

/// What a lesson is played on.
pub(crate) struct LessonCluster(Cluster);

impl kicksled_lessons::LiveCluster for LessonCluster {
    async fn start() -> Result<Self, kicksled_lessons::Error> {
        Ok(Self(Cluster::builder().start().await?))
    }

    fn explainer(&self) -> &Explainer {
        &self.0.explainer
    }
}

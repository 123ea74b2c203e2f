//! A store and a running proxy, on a block of addresses that no other test has, in this process or another.

use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, RwLock, RwLockReadGuard};
use std::time::Duration;

use kicksled_model::Object;
use kicksled_proxy::{Dialer, NodeAddress, Problem, Reporter, StandIns};
use kicksled_store::{Key, Retention, Store};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::manifests::{Manifest, PORT, at, deletion, key, service, slice, writer};
use crate::wire::{self, soon};

/// Simulated Pods answer on port 80 with their own address and the client's.
pub(crate) const POD: Ipv4Addr = Ipv4Addr::new(127, 128, 0, 1);

/// A new process holds a copy of every socket for a moment, which would keep a closed listener open. So each cluster
/// holds this to read, and whoever starts a process takes it to write.
pub(crate) static SOCKETS: RwLock<()> = RwLock::new(());

thread_local! {
    /// Kept until the test's thread ends, since its runtime holds sockets for longer than its cluster lives.
    static BLOCK: Cell<Option<(UdpSocket, RwLockReadGuard<'static, ()>)>> = const { Cell::new(None) };
}

pub(crate) struct Cluster {
    pub(crate) node: Ipv4Addr,
    pub(crate) dialer: Dialer,
    pub(crate) proxy: JoinHandle<()>,
    pub(crate) store: Store<Object>,
    reports: Arc<Reports>,
    shutdown: Option<oneshot::Sender<()>>,
    last_host: Cell<u8>,
}

#[derive(Default)]
struct Reports(watch::Sender<Vec<(Key, Vec<Problem>)>>);

impl Reporter for Reports {
    fn report(&self, service: &Key, problems: Vec<Problem>) {
        self.0.send_modify(|all| all.push((service.clone(), problems)));
    }
}

struct Pods;

impl StandIns for Pods {
    fn connect(&self, pod: SocketAddr, client: IpAddr) -> Option<DuplexStream> {
        let (near, mut far) = tokio::io::duplex(1024);
        let answer = self.answer(pod, client)?;
        tokio::spawn(async move { far.write_all(&answer).await });
        Some(near)
    }

    fn answer(&self, pod: SocketAddr, client: IpAddr) -> Option<Vec<u8>> {
        (pod.port() == 80).then(|| format!("{} for {client}", pod.ip()).into())
    }
}

pub(crate) fn dialer() -> Dialer {
    Dialer::new("127.128.0.0/16".parse().unwrap(), Arc::new(Pods))
}

impl Cluster {
    pub(crate) fn start() -> Self {
        Self::start_with(|_| dialer())
    }

    /// The dialer is made from the node's address.
    pub(crate) fn start_with(dialer: impl FnOnce(Ipv4Addr) -> Dialer) -> Self {
        BLOCK.take();
        let sockets = SOCKETS.read().unwrap();
        // Whoever holds a socket on a block's first address has the block.
        let mut nodes = (100..=254).map(|block| Ipv4Addr::new(127, 0, block, 1));
        let (node, block) = nodes.find_map(|node| Some((node, UdpSocket::bind((node, 29_999)).ok()?))).unwrap();
        BLOCK.set(Some((block, sockets)));
        let store = Store::start(writer(Retention::default())).unwrap();
        let (reports, (shutdown, asked)) = (Arc::<Reports>::default(), oneshot::channel());
        let here = vec![NodeAddress { name: "here".into(), address: node }];
        let asked = async { drop(asked.await) };
        let dialer = dialer(node);
        let proxy = tokio::spawn(kicksled_proxy::run(
            store.subscribe("proxy"),
            here,
            dialer.clone(),
            reports.clone(),
            Arc::default(),
            asked,
        ));
        Self { node, dialer, proxy, store, reports, shutdown: Some(shutdown), last_host: Cell::new(1) }
    }

    /// An address that nobody has yet.
    pub(crate) fn ip(&self) -> Ipv4Addr {
        self.last_host.set(self.last_host.get() + 1);
        Ipv4Addr::new(127, 0, self.node.octets()[2], self.last_host.get())
    }

    /// Where a backend could be. Nothing listens there yet.
    pub(crate) fn vacancy(&self) -> SocketAddr {
        at(self.ip(), 18_080)
    }

    pub(crate) async fn backend(&self, name: &'static str) -> SocketAddr {
        wire::serve(name, self.vacancy()).await
    }

    /// Creates the Service `web`, and returns where it answers.
    pub(crate) async fn web(&self, backends: &[SocketAddr]) -> SocketAddr {
        self.web_over("TCP", backends).await
    }

    pub(crate) async fn web_over(&self, protocol: &str, backends: &[SocketAddr]) -> SocketAddr {
        let ip = self.ip();
        self.apply([service("web", ip).over(protocol), slice("web", backends).over(protocol)]).await;
        at(ip, PORT)
    }

    /// Commits them together, and waits for the proxy.
    pub(crate) async fn apply(&self, manifests: impl IntoIterator<Item = Manifest>) {
        for outcome in self.store.commit_all(manifests.into_iter().map(Manifest::commit).collect()).await {
            outcome.unwrap();
        }
        self.store.settled(wire::TIMEOUT).await.unwrap();
    }

    pub(crate) async fn delete(&self, service: &str) {
        self.store.commit(deletion(key(service))).await.unwrap();
        self.store.settled(wire::TIMEOUT).await.unwrap();
    }

    /// The reasons in each report about a Service so far.
    pub(crate) fn reports(&self, service: &str) -> Vec<Vec<&'static str>> {
        let all = self.reports.0.borrow();
        let own = all.iter().filter(|(other, _)| *other == key(service));
        own.map(|(_, problems)| problems.iter().map(|problem| problem.reason).collect()).collect()
    }

    /// The message of the one problem in the last report.
    pub(crate) fn complaint(&self) -> String {
        let all = self.reports.0.borrow();
        let [problem] = &all.last().unwrap().1[..] else { panic!("not one problem: {all:?}") };
        problem.message.clone()
    }

    /// All of the newest report.
    pub(crate) fn complaints(&self) -> Vec<String> {
        self.reports.0.borrow().last().unwrap().1.iter().map(|problem| problem.message.clone()).collect()
    }

    /// Lets the proxy's timer run until it reports that some Service's problems are over.
    pub(crate) async fn recovered(&self) {
        let mut reports = self.reports.0.subscribe();
        skip(Duration::from_secs(10)).await;
        soon(reports.wait_for(|all| all.last().is_some_and(|(_, problems)| problems.is_empty()))).await.unwrap();
    }

    pub(crate) async fn shut_down(&mut self) {
        self.shutdown.take().unwrap().send(()).unwrap();
        soon(&mut self.proxy).await.unwrap();
    }
}

/// Runs the clock forward, firing each timer in its turn. It is not left paused, since it would then jump whenever a
/// test waits for the store's thread.
pub(crate) async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::sleep(time).await;
    tokio::time::resume();
}

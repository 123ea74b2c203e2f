//! The network namespaces, and sockets of each.
//!
//! A network namespace belongs to a thread, and a socket stays in the one that it was made in. So each function here
//! moves the calling thread into a namespace, and back out before it returns. A namespace lasts while a process, a
//! socket or a descriptor refers to it. The kernel then removes its link and route, so there is nothing to detach.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use ipnet::Ipv4Net;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::socket::{setsockopt, sockopt};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::firewall::Firewall;
use super::links::{Links, Route};
use super::{Config, Request, Rule, SocketKind, intercept};

/// The index of every Pod's `eth0`. Lower ones may be taken by tunnel devices that the kernel gives each namespace.
const POD_DEVICE: u32 = 100;
/// The index of both ends of the link that [`connect_to_hub`] makes.
const CALLER_DEVICE: u32 = 101;

/// A new namespace copies some settings from the host, so all that matter are given.
const HUB_SYSCTLS: [(&str, &str); 7] = [
    ("ipv4/ip_forward", "1"),
    ("ipv4/conf/all/route_localnet", "1"),
    // A Pod can send only from its own address. The proxy trusts that address to say who its client is.
    ("ipv4/conf/all/rp_filter", "1"),
    ("ipv4/conf/default/rp_filter", "1"),
    // The hub would otherwise answer a ping to any address in the world.
    ("ipv4/icmp_echo_ignore_all", "1"),
    // Every refused datagram is reported to its sender.
    ("ipv4/icmp_ratemask", "0"),
    ("ipv4/ip_unprivileged_port_start", "0"),
];
const POD_SYSCTLS: [(&str, &str); 2] =
    [("ipv4/conf/all/route_localnet", "1"), ("ipv4/ip_unprivileged_port_start", "0")];

/// Keeps a Pod's or a node's network namespace. Its descriptor is for `setns`.
#[derive(Clone, Debug)]
pub struct Namespace(Arc<OwnedFd>);

/// The namespace that routes between all the others.
pub struct Hub {
    config: Config,
    namespace: OwnedFd,
    /// The parts of 127.0.0.0/8 that are the cluster's, and not each Pod's own.
    shared_loopback: Vec<Ipv4Net>,
    /// Never used twice, since the kernel removes an old link some time after its namespace has gone.
    next_device: AtomicU32,
    pods: Mutex<BTreeMap<Ipv4Addr, Weak<OwnedFd>>>,
    nodes: Mutex<BTreeMap<Ipv4Addr, Namespace>>,
    firewall: Mutex<Firewall>,
}

impl Hub {
    /// Makes the hub of the calling thread's network namespace, which must be new. `/proc` must be writable, for as
    /// long as the hub is used.
    pub fn new(config: &Config) -> io::Result<Self> {
        set_sysctls(&HUB_SYSCTLS)?;
        let mut links = Links::new();
        links.raise_loopback()?;
        links.add_address(Links::LOOPBACK, config.hub().into())?;
        // This covers the address of a Pod that has gone too. Its clients get a reset at once, whereas the kernel would say
        // "unreachable" only once a second.
        links.add_route(Ipv4Net::default(), Route::Local)?;
        intercept::add_rules(config)?;

        let nodes = config.nodes.iter().map(|&node| node.into());
        let ranges = config.services.iter().chain(&config.host_pods).copied().chain(nodes);
        Ok(Self {
            config: config.clone(),
            namespace: current()?,
            shared_loopback: Ipv4Net::aggregate(&ranges.filter(|range| range.network().is_loopback()).collect()),
            next_device: AtomicU32::new(CALLER_DEVICE + 1),
            pods: Mutex::default(),
            nodes: Mutex::default(),
            firewall: Mutex::default(),
        })
    }

    /// A new namespace for the Pod at an address, which takes that address from any older one. For a node's address it
    /// is always the same namespace, which `hostNetwork` Pods share.
    pub fn attach(&self, address: Ipv4Addr) -> io::Result<Namespace> {
        if self.config.nodes.contains(&address) {
            let mut nodes = lock(&self.nodes);
            let node = nodes.get(&address).cloned().map_or_else(|| self.create(address), Ok)?;
            nodes.insert(address, node.clone());
            return Ok(node);
        }
        let namespace = self.create(address)?;
        lock(&self.pods).insert(address, Arc::downgrade(&namespace.0));
        Ok(namespace)
    }

    /// Answers the server's request. Unless it is the first for a node, this takes a few microseconds.
    pub fn open(&self, request: Request) -> io::Result<OwnedFd> {
        let Request::Socket { namespace, kind, is_listener } = request else { return self.namespace.try_clone() };
        let open = || socket(kind, is_listener);
        match namespace {
            None => open(),
            Some(address) => visit(self.find(address)?.as_fd(), self.namespace.as_fd(), open),
        }
    }

    /// Replaces the firewall's rules. A new connection must get through every list, and in each the first rule that
    /// matches decides. What matches none is allowed, and so is all that the hub's own sockets send.
    pub fn set_firewall(&self, lists: &[Vec<Rule>]) -> io::Result<()> {
        lock(&self.firewall).replace(lists)
    }

    fn find(&self, address: Ipv4Addr) -> io::Result<Namespace> {
        if self.config.nodes.contains(&address) {
            return self.attach(address);
        }
        let pod = lock(&self.pods).get(&address).and_then(Weak::upgrade).map(Namespace);
        pod.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, format!("no running Pod has the address {address}")))
    }

    fn create(&self, address: Ipv4Addr) -> io::Result<Namespace> {
        unshare(CloneFlags::CLONE_NEWNET)?;
        let prepared = set_sysctls(&POD_SYSCTLS).and_then(|()| {
            let mut links = Links::new();
            links.raise_loopback().and_then(|()| Ok((current()?, links)))
        });
        setns(&self.namespace, CloneFlags::CLONE_NEWNET)?;
        let (namespace, mut pod) = prepared?;

        let (mut hub, device) = (Links::new(), self.next_device.fetch_add(1, Ordering::Relaxed));
        hub.add_veth(device, POD_DEVICE, namespace.as_fd(), address)?;
        let gateway = Route::Gateway { device: POD_DEVICE, gateway: self.config.hub(), source: address };
        pod.raise(POD_DEVICE)?;
        pod.add_address(POD_DEVICE, address.into())?;
        pod.add_default_route(gateway)?;
        // A node's own address is among these, and must stay its own.
        for &range in self.shared_loopback.iter().filter(|&&range| range != address.into()) {
            pod.add_route(range, gateway)?;
        }
        hub.add_route(address.into(), Route::Device { device, source: self.config.hub() })?;
        hub.await_carrier(device)?;
        Ok(Namespace(Arc::new(namespace)))
    }
}

impl AsFd for Namespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Links the caller's own network to a hub, so that programs in it reach the Pods, from the address before the hub's.
/// The caller must be privileged in its network, as it is under `--isolate`.
pub fn connect_to_hub(hub_namespace: BorrowedFd<'_>, config: &Config) -> io::Result<()> {
    let (mut own, address) = (Links::new(), config.pods.network());
    // The link to an earlier hub may not have gone yet.
    own.remove(CALLER_DEVICE)?;
    own.add_veth(CALLER_DEVICE, CALLER_DEVICE, hub_namespace, address)?;
    own.add_address(CALLER_DEVICE, address.into())?;
    visit(hub_namespace, current()?.as_fd(), || {
        let mut hub = Links::new();
        hub.raise(CALLER_DEVICE)?;
        hub.add_route(address.into(), Route::Device { device: CALLER_DEVICE, source: config.hub() })
    })?;
    own.add_route(config.pods, Route::Device { device: CALLER_DEVICE, source: address })?;
    own.await_carrier(CALLER_DEVICE)
}

fn socket(kind: SocketKind, is_listener: bool) -> io::Result<OwnedFd> {
    let (family, style) = match kind {
        SocketKind::Tcp => (AddressFamily::INET, SocketType::STREAM),
        SocketKind::Tcp6 => (AddressFamily::INET6, SocketType::STREAM),
        SocketKind::Udp => (AddressFamily::INET, SocketType::DGRAM),
    };
    let socket = rustix::net::socket_with(family, style, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    if is_listener {
        setsockopt(&socket, sockopt::IpTransparent, &true)?;
        setsockopt(&socket, sockopt::Ipv4OrigDstAddr, &(kind == SocketKind::Udp))?;
    }
    Ok(socket)
}

/// Does some work in another namespace, and then returns `home`.
fn visit<T>(other: BorrowedFd<'_>, home: BorrowedFd<'_>, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    setns(other, CloneFlags::CLONE_NEWNET)?;
    let done = work();
    setns(home, CloneFlags::CLONE_NEWNET)?;
    done
}

fn current() -> io::Result<OwnedFd> {
    File::open("/proc/thread-self/ns/net").map(OwnedFd::from)
}

/// Those of the calling thread's namespace.
fn set_sysctls(settings: &[(&str, &str)]) -> io::Result<()> {
    // Devices other than `lo` get no IPv6, which would only send discovery packets. A kernel may lack it altogether.
    let no_ipv6 = fs::exists("/proc/sys/net/ipv6")?.then_some(&("ipv6/conf/default/disable_ipv6", "1"));
    settings.iter().chain(no_ipv6).try_for_each(|(name, value)| {
        let path = format!("/proc/sys/net/{name}");
        fs::write(&path, value).map_err(|error| io::Error::new(error.kind(), format!("cannot set {path}: {error}")))
    })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

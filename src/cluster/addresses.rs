//! How clusters share 127.0.0.0/8, all of which Linux treats as this machine.
//!
//! Each cluster holds a /17 of its own. So a ClusterIP is an address that `curl` reaches, with no root and no routing,
//! and two clusters can both have a Service on port 8080.
//!
//! | Addresses | For |
//! |---|---|
//! | 127.0.0.0/16 | everything else on the machine |
//! | 127.1 to 127.63 | the blocks of persistent clusters |
//! | 127.64 to 127.239 | the blocks of ephemeral clusters |
//! | 127.240.0.0/12 | simulated Pods, which hold no sockets, and so can be shared |

use std::io;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::os::unix::net::UnixDatagram;

use ipnet::Ipv4Net;
use kicksled_controllers::{CONTAINER_PODS, Node};

use crate::error::{Context, Error};

pub(super) const SIMULATED_PODS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(127, 240, 0, 0), 12);

/// Counted in blocks from 127.0.0.0.
const PERSISTENT: Range<u32> = 2..128;
const EPHEMERAL: Range<u32> = 128..480;

pub(super) struct Block {
    pub range: Ipv4Net,
    /// A socket named after the block. The kernel frees it however the process ends.
    _hold: Option<UnixDatagram>,
    /// Another, which also names the cluster. By this, a copy of its data directory knows that it is running.
    cluster_hold: Option<UnixDatagram>,
}

impl Block {
    /// Any block that no running cluster holds. The choice is random, so that persistent clusters which are seldom up
    /// together are still unlikely to share one.
    pub(super) fn any(is_persistent: bool) -> Result<Self, Error> {
        let mut pool: Vec<u32> = if is_persistent { PERSISTENT } else { EPHEMERAL }.collect();
        fastrand::shuffle(&mut pool);
        for index in &pool {
            let range = Ipv4Net::new_assert(Ipv4Addr::from_bits(127 << 24 | index << 15), 17);
            match hold(&range.to_string()) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                held => {
                    let held = held.context("cannot reserve loopback addresses")?;
                    return Ok(Self { range, _hold: Some(held), cluster_hold: None });
                }
            }
        }
        Err(Error::new(format!("all {} blocks of loopback addresses are in use; stop another cluster", pool.len())))
    }

    /// The block that a persistent cluster had before, where its Services have their addresses. `None` if the same
    /// cluster is running there already, from another copy of its data directory.
    pub(super) fn again(range: Ipv4Net, cluster_uid: Option<&str>) -> Option<Self> {
        let mut block = Self { range, _hold: None, cluster_hold: None };
        if cluster_uid.is_some_and(|uid| !block.reserve_for(uid)) {
            return None;
        }
        let held = hold(&range.to_string()).inspect_err(|error| {
            tracing::warn!("cannot reserve {range}, so this cluster's Services may clash with another's: {error}");
        });
        Some(Self { _hold: held.ok(), ..block })
    }

    /// Says whether no other cluster with this uid has the block.
    pub(super) fn reserve_for(&mut self, cluster_uid: &str) -> bool {
        if self.cluster_hold.is_some() {
            return true;
        }
        let held = hold(&format!("{}/{cluster_uid}", self.range));
        let is_taken = held.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse);
        self.cluster_hold = held.ok();
        !is_taken
    }

    /// The range of the block that an address is in, if it is in one.
    pub(super) fn around(address: Ipv4Addr) -> Option<Ipv4Net> {
        let index = address.to_bits().wrapping_sub(127 << 24) >> 15;
        (PERSISTENT.start..EPHEMERAL.end).contains(&index).then(|| Ipv4Net::new_assert(address, 17).trunc())
    }

    /// Where the ClusterIPs of the block with this range are, by default.
    pub(super) fn services_in(range: Ipv4Net) -> Ipv4Net {
        Ipv4Net::new_assert(range.network(), 18)
    }

    pub(super) fn load_balancers(&self) -> Ipv4Net {
        Ipv4Net::new_assert(self.at(64 << 8), 20)
    }

    /// The first is `kicksled`, and the others `kicksled-2` and so on.
    pub(super) fn nodes(&self, count: u8) -> Vec<Node> {
        let name = |number| if number == 1 { "kicksled".to_owned() } else { format!("kicksled-{number}") };
        (1..=count).map(|number| Node { name: name(number), address: self.at(80 << 8 | u32::from(number)) }).collect()
    }

    pub(super) fn process_pods(&self) -> Ipv4Net {
        Ipv4Net::new_assert(self.at(96 << 8), 19)
    }

    /// A ClusterIP in one of these would take the traffic of whatever else has that address.
    pub(super) fn reserved_ranges(&self) -> Vec<(Ipv4Net, &'static str)> {
        vec![
            (CONTAINER_PODS, "Pods of containers"),
            (SIMULATED_PODS, "simulated Pods"),
            (self.process_pods(), "process Pods"),
            (Ipv4Net::new_assert(self.at(80 << 8), 24), "nodes"),
            (self.load_balancers(), "load balancers"),
            (Ipv4Addr::LOCALHOST.into(), "the API and node ports"),
        ]
    }

    fn at(&self, offset: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.range.network().to_bits() | offset)
    }
}

#[cfg(target_os = "linux")]
fn hold(name: &str) -> io::Result<UnixDatagram> {
    use std::os::linux::net::SocketAddrExt;
    UnixDatagram::bind_addr(&std::os::unix::net::SocketAddr::from_abstract_name(format!("kicksled/{name}"))?)
}

/// Elsewhere only 127.0.0.1 can be listened on, so there is nothing to share out.
#[cfg(not(target_os = "linux"))]
fn hold(_: &str) -> io::Result<UnixDatagram> {
    UnixDatagram::unbound()
}

pub(crate) fn parse_service_cidr(text: &str) -> Result<Ipv4Net, String> {
    let range = text.parse::<Ipv4Net>().map(|range| range.trunc());
    let range = range.map_err(|_| format!("{text:?} is not an IPv4 range such as 10.96.0.0/12"))?;
    if !(8..=30).contains(&range.prefix_len()) {
        return Err(format!("a Service range must be between a /8 and a /30, which {range} is not"));
    }
    if range.contains(&SIMULATED_PODS) || SIMULATED_PODS.contains(&range) {
        return Err(format!("the Service range {range} overlaps {SIMULATED_PODS}, which simulated Pods use"));
    }
    Ok(range)
}

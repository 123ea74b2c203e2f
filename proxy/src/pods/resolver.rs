//! Asks the host's name servers about a name outside the cluster, on a Pod's behalf. Nothing is cached.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::{Message, MessageType, ResponseCode};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::PodNetwork;
use crate::descriptors::{Budget, Purpose};
use crate::{dns, socket};

const DNS_PORT: u16 = 53;
/// For each server. Clients ask again after five seconds, and by then a second server must have had its turn.
const TIMEOUT: Duration = Duration::from_secs(2);
/// As many as the C library uses.
const MAX_SERVERS: usize = 3;
const MAX_REPLY_BYTES: usize = 4096;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Resolver {
    network: Arc<dyn PodNetwork>,
    budget: Budget,
}

impl Resolver {
    pub(super) fn new(network: Arc<dyn PodNetwork>) -> Self {
        Self { network, budget: Budget::new() }
    }

    /// Where Pods ask.
    pub(crate) fn address(&self) -> Ipv4Addr {
        *self.network.name_server().ip()
    }

    /// The reply of the first server that can say whether the name exists.
    pub(crate) async fn ask(&self, query: &Message) -> Option<Message> {
        for server in self.network.outside_name_servers() {
            match timeout(TIMEOUT, self.ask_one(server, query)).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(reply) if matches!(reply.metadata.response_code, ResponseCode::NoError | ResponseCode::NXDomain) => {
                    return Some(reply);
                }
                Ok(reply) => tracing::debug!("the name server {server} says {}", reply.metadata.response_code),
                Err(error) => tracing::debug!("the name server {server} does not answer: {error}"),
            }
        }
        None
    }

    async fn ask_one(&self, server: SocketAddr, query: &Message) -> io::Result<Message> {
        let bytes = query.to_vec().map_err(io::Error::other)?;
        let as_reply = |bytes: &[u8]| {
            Message::from_vec(bytes).ok().filter(|reply| {
                let header = &reply.metadata;
                (header.id, header.message_type) == (query.metadata.id, MessageType::Response)
                    && reply.queries == query.queries
            })
        };
        let any: IpAddr = if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let udp = self.budget.admit(socket::udp((any, 0).into())?, Purpose::Backend)?;
        udp.connect(server).await?;
        udp.send(&bytes).await?;
        let mut space = vec![0; MAX_REPLY_BYTES];
        loop {
            let length = udp.recv(&mut space).await?;
            match as_reply(&space[..length]) {
                Some(reply) if reply.metadata.truncation => break,
                Some(reply) => return Ok(reply),
                None => {}
            }
        }
        drop(udp);
        let mut tcp = self.budget.admit(socket::tcp(server)?, Purpose::Backend)?.connect(server).await?;
        tcp.write_all(&dns::framed(&bytes)?).await?;
        as_reply(&dns::read_framed(&mut tcp).await?).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}

/// The file is read for each question, since a laptop changes networks while its cluster runs.
pub(super) fn servers_of_host() -> Vec<SocketAddr> {
    servers_in(&std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default())
}

/// With none listed, it is the machine itself, as for the C library.
fn servers_in(resolv_conf: &str) -> Vec<SocketAddr> {
    let listed = resolv_conf.lines().filter_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        ["nameserver", address, ..] => server_at(address),
        _ => None,
    });
    let servers = Vec::from_iter(listed.take(MAX_SERVERS));
    if servers.is_empty() { vec![(Ipv4Addr::LOCALHOST, DNS_PORT).into()] } else { servers }
}

/// A link-local address is followed by its device's name or index, as in `fe80::1%wlan0`.
fn server_at(address: &str) -> Option<SocketAddr> {
    let Some((ip, device)) = address.split_once('%') else {
        return Some(SocketAddr::new(address.parse().ok()?, DNS_PORT));
    };
    let index = std::fs::read_to_string(format!("/sys/class/net/{device}/ifindex"));
    let index = index.as_deref().unwrap_or(device).trim().parse().ok()?;
    Some(SocketAddrV6::new(ip.parse().ok()?, DNS_PORT, 0, index).into())
}

#[cfg(test)]
mod tests {
    use super::servers_in;

    #[test]
    fn the_first_three_name_servers_are_read_as_the_c_library_reads_them() {
        let read = |text| Vec::from_iter(servers_in(text).iter().map(ToString::to_string)).join(" ");
        let file = "# nameserver 192.0.2.9\nsearch example\nnameserver 192.0.2.1 # first\nnameserver\t2001:db8::1\n\
                    nameserver nonsense\nnameserver 127.0.0.53\nnameserver 192.0.2.4\n";
        assert_eq!(read(file), "192.0.2.1:53 [2001:db8::1]:53 127.0.0.53:53");
        assert_eq!(read("nameserver fe80::1%7"), "[fe80::1%7]:53");
        #[cfg(target_os = "linux")]
        assert_eq!(read("nameserver fe80::1%lo"), "[fe80::1%1]:53");
        assert_eq!(read("options ndots:2"), "127.0.0.1:53");
    }
}

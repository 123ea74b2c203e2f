//! The hub's nftables rules, which hand the server a Pod's traffic to any address and port.
//!
//! In the words of `nft`, they are:
//!
//! ```text
//! ip daddr { Pods, nodes, Services, link-local } accept    routed to a Pod, taken by a listener, or refused
//! tproxy to ip daddr accept                                a listener on an external IP
//! tproxy to 127.0.0.1:1                                    all the rest
//! ```
//!
//! `tproxy` gives a packet to a socket without changing it, so the socket still shows where it was going.

use std::ffi::CStr;
use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsRawFd, BorrowedFd};

use ipnet::Ipv4Net;
use netlink_bindings::nftables::PayloadBase;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg};

use super::nftables::{Batches, DESTINATION_OFFSET};
use super::{Config, INTERCEPTOR};

const TABLE: &CStr = c"kicksled";
const CHAIN: &CStr = c"intercept";
const LINK_LOCAL: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16);

/// What a rule does with packets to its range. If there is no such listener, the next rule is tried.
#[derive(Clone, Copy)]
enum Action {
    Accept,
    ToListenerAtDestination,
    ToInterceptor,
}

fn rules(config: &Config) -> Vec<(Ipv4Net, Action)> {
    let everything = Ipv4Net::default();
    let nodes = Ipv4Net::aggregate(&config.nodes.iter().map(|&node| node.into()).collect());
    let direct = [&[config.pods, LINK_LOCAL], &*config.services, &nodes].concat();
    let intercepted = if config.has_egress { vec![everything] } else { config.host_pods.clone() };
    let direct = direct.into_iter().map(|range| (range, Action::Accept));
    let intercepted = intercepted.into_iter().map(|range| (range, Action::ToInterceptor));
    direct.chain([(everything, Action::ToListenerAtDestination)]).chain(intercepted).collect()
}

pub(super) fn add_rules(config: &Config) -> io::Result<()> {
    let mut batches = Batches::new("nf_tables and nft_tproxy");
    batches.add_table(TABLE)?;
    batches.add_chain(TABLE, CHAIN, Some(libc::NF_IP_PRI_MANGLE))?;
    for (range, action) in rules(config) {
        batches.add_rule(TABLE, CHAIN, |rule| {
            let destination = rule.load_header(PayloadBase::NetworkHeader, DESTINATION_OFFSET, 4);
            let rule = destination.between(&range.network().octets(), &range.broadcast().octets());
            match action {
                Action::Accept => rule.accept(),
                Action::ToListenerAtDestination => rule.tproxy().accept(),
                Action::ToInterceptor => rule.tproxy_to(INTERCEPTOR).accept(),
            }
        })?;
    }
    batches.commit()
}

/// Takes a datagram from a listener. Returns its length, its sender, and the address that it was sent to.
pub fn receive_intercepted(
    socket: BorrowedFd<'_>,
    space: &mut [u8],
) -> io::Result<(usize, SocketAddrV4, SocketAddrV4)> {
    let (mut parts, mut control) = ([IoSliceMut::new(space)], nix::cmsg_space!(libc::sockaddr_in));
    let message = recvmsg::<SockaddrIn>(socket.as_raw_fd(), &mut parts, Some(&mut control), MsgFlags::empty())?;
    let destination = message.cmsgs()?.find_map(|control| match control {
        ControlMessageOwned::Ipv4OrigDstAddr(address) => Some(SockaddrIn::from(address)),
        _ => None,
    });
    let (sender, destination) = message.address.zip(destination).ok_or(io::ErrorKind::InvalidData)?;
    Ok((message.bytes, sender.into(), destination.into()))
}

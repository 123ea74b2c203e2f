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
use netlink_bindings::nftables::{Chained, CmpOps, Nfgenmsg, PayloadBase, PushExprListAttrs, Registers, VerdictCode};
use netlink_bindings::traits::Pusher;
use netlink_socket2::NetlinkSocket;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg};

use super::links::failed;
use super::{Config, INTERCEPTOR};

const TABLE: &CStr = c"kicksled";
const CHAIN: &CStr = c"intercept";
const LINK_LOCAL: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16);
/// Where the destination address is in an IPv4 header.
const DESTINATION_OFFSET: u32 = 16;
const ADDRESS: u32 = Registers::Reg1 as u32;
const PORT: u32 = Registers::Reg2 as u32;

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
    let mut socket = NetlinkSocket::new();
    let mut batch = Chained::new(socket.reserve_seq(256));
    let (mut subsystem, ipv4) = (Nfgenmsg::new(), Nfgenmsg { nfgen_family: libc::AF_INET as u8, ..Nfgenmsg::new() });
    subsystem.set_res_id(libc::NFNL_SUBSYS_NFTABLES as u16);

    batch.request().op_batch_begin_do(&subsystem);
    batch.request().set_create().op_newtable_do(&ipv4).encode().push_name(TABLE);
    (batch.request().set_create().op_newchain_do(&ipv4).encode())
        .push_table(TABLE)
        .push_name(CHAIN)
        .push_type(c"filter")
        .nested_hook()
        .push_num(libc::NF_INET_PRE_ROUTING as u32)
        .push_priority(libc::NF_IP_PRI_MANGLE);
    for (range, action) in rules(config) {
        let mut request = batch.request().set_create().set_append().op_newrule_do(&ipv4);
        let rule = if_bound_for(request.encode().push_table(TABLE).push_chain(CHAIN).nested_expressions(), range);
        accept(match action {
            Action::Accept => rule,
            Action::ToListenerAtDestination => tproxy(rule, None),
            Action::ToInterceptor => {
                let rule = load(rule, ADDRESS, &INTERCEPTOR.ip().octets());
                tproxy(load(rule, PORT, &INTERCEPTOR.port().to_be_bytes()), Some(PORT))
            }
        });
    }
    batch.request().op_batch_end_do(&subsystem);
    let added = socket.request_chained(&batch.finalize())?.recv_all();
    added.map_err(|error| failed("add nftables rules, which need the kernel modules nf_tables and nft_tproxy", error))
}

/// This leaves the packet's destination in the register `ADDRESS`.
fn if_bound_for<P: Pusher>(rule: PushExprListAttrs<P>, range: Ipv4Net) -> PushExprListAttrs<P> {
    let payload = rule.nested_elem().nested_data_payload().push_dreg(ADDRESS);
    let payload = payload.push_base(PayloadBase::NetworkHeader as u32).push_offset(DESTINATION_OFFSET).push_len(4);
    let bounds = [(CmpOps::Gte, range.network()), (CmpOps::Lte, range.broadcast())];
    bounds.into_iter().fold(payload.end_nested().end_nested(), |rule, (operator, bound)| {
        let comparison = rule.nested_elem().nested_data_cmp().push_sreg(ADDRESS).push_op(operator as u32);
        comparison.nested_data().push_value(&bound.octets()).end_nested().end_nested().end_nested()
    })
}

fn load<P: Pusher>(rule: PushExprListAttrs<P>, register: u32, value: &[u8]) -> PushExprListAttrs<P> {
    let immediate = rule.nested_elem().nested_data_immediate().push_dreg(register);
    immediate.nested_data().push_value(value).end_nested().end_nested().end_nested()
}

/// Without a register for the port, it is the packet's own.
fn tproxy<P: Pusher>(rule: PushExprListAttrs<P>, port: Option<u32>) -> PushExprListAttrs<P> {
    let tproxy = rule.nested_elem().nested_data_tproxy().push_family(libc::AF_INET as u32).push_reg_addr(ADDRESS);
    port.into_iter().fold(tproxy, |tproxy, port| tproxy.push_reg_port(port)).end_nested().end_nested()
}

fn accept<P: Pusher>(rule: PushExprListAttrs<P>) {
    let immediate = rule.nested_elem().nested_data_immediate().push_dreg(Registers::RegVerdict as u32);
    immediate.nested_data().nested_verdict().push_code(VerdictCode::Accept as u32);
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

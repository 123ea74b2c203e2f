//! What `ip link`, `ip address` and `ip route` do, as requests to the kernel.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

use ipnet::Ipv4Net;
use netlink_bindings::rt_link::{Ifinfomsg, PushLinkAttrs};
use netlink_bindings::traits::{NetlinkRequest, Pusher};
use netlink_bindings::utils::{finalize_nested_header, push_nested_header};
use netlink_bindings::{rt_addr, rt_link, rt_route};
use netlink_socket2::{NetlinkSocket, ReplyError};

/// Nothing on these links meets a real network, and fewer packets are faster.
const MTU: u32 = 65_520;
/// Both ends of a link have one MAC address, so a packet is addressed correctly without ARP. That saves a round trip,
/// and keeps many Pods from filling the table of neighbours, which all namespaces share with the host.
const UP_WITHOUT_ARP: u32 = (libc::IFF_UP | libc::IFF_NOARP) as u32;
const INET: u8 = libc::AF_INET as u8;

/// The kernel's constants that `libc` lacks.
const VETH_INFO_PEER: u16 = 1;
const RTNH_F_ONLINK: u32 = 4;

/// The devices and routes of the namespace in which the first request is made.
pub(super) struct Links(NetlinkSocket);

/// What becomes of packets to a range.
#[derive(Clone, Copy)]
pub(super) enum Route {
    /// They are for this namespace's own sockets.
    Local,
    Device {
        device: u32,
        source: Ipv4Addr,
    },
    Gateway {
        device: u32,
        gateway: Ipv4Addr,
        source: Ipv4Addr,
    },
}

/// Brings up `lo` in a new namespace, and makes a range local as well.
pub fn raise_loopback(range: Ipv4Net) -> io::Result<()> {
    let mut links = Links::new();
    links.raise_loopback()?;
    match range.hosts().next().filter(|first| !first.is_loopback()) {
        // All of a range that `lo` has an address in is local.
        Some(first) => links.add_address(Links::LOOPBACK, Ipv4Net::new_assert(first, range.prefix_len())),
        None => Ok(()),
    }
}

impl Links {
    pub(super) const LOOPBACK: u32 = 1;

    pub(super) fn new() -> Self {
        Self(NetlinkSocket::new())
    }

    pub(super) fn raise_loopback(&mut self) -> io::Result<()> {
        let header = link(Self::LOOPBACK, libc::IFF_UP as u32);
        self.send("bring up lo", &rt_link::Request::new().op_setlink_do(&header))
    }

    pub(super) fn raise(&mut self, device: u32) -> io::Result<()> {
        self.send("bring up a veth", &rt_link::Request::new().op_setlink_do(&link(device, UP_WITHOUT_ARP)))
    }

    /// Makes a pair of devices. This end is up, and the other is `eth0` in another namespace. Programs derive unique ids
    /// from their MAC address, so that is made from the IP address that the link is for.
    pub(super) fn add_veth(
        &mut self,
        device: u32,
        peer: u32,
        namespace: BorrowedFd<'_>,
        address: Ipv4Addr,
    ) -> io::Result<()> {
        let mut request = rt_link::Request::new().set_create().set_excl().op_newlink_do(&link(device, UP_WITHOUT_ARP));
        let attributes = end_of_veth(request.encode(), &format!("veth{device}"), address);
        let mut info = attributes.nested_linkinfo().push_kind(c"veth");
        // The kernel's specification, from which the bindings are made, does not describe a veth's peer.
        let bytes = info.as_vec_mut();
        let nests = [push_nested_header(bytes, libc::IFLA_INFO_DATA), push_nested_header(bytes, VETH_INFO_PEER)];
        bytes.extend(link(peer, 0).as_slice());
        end_of_veth(PushLinkAttrs::new(&mut *bytes), "eth0", address)
            .push_net_ns_fd(namespace.as_raw_fd().unsigned_abs());
        nests.into_iter().rev().for_each(|nest| finalize_nested_header(bytes, nest));
        drop(info.end_nested());
        self.send("make a veth", &request)
    }

    /// Does nothing if there is no such device.
    pub(super) fn remove(&mut self, device: u32) -> io::Result<()> {
        match self.0.request(&rt_link::Request::new().op_dellink_do(&link(device, 0)))?.recv_ack() {
            Err(error) if error.as_io_error().raw_os_error() != Some(libc::ENODEV) => {
                Err(failed("remove a veth", error))
            }
            _ => Ok(()),
        }
    }

    /// The end of a veth that came up first drops packets until the kernel has noticed that the other is up. Asking
    /// about the device makes it notice now.
    pub(super) fn await_carrier(&mut self, device: u32) -> io::Result<()> {
        let request = rt_link::Request::new().op_getlink_do(&link(device, 0));
        self.0.request(&request)?.recv_one().map(drop).map_err(|error| failed("read a veth's state", error))
    }

    pub(super) fn add_address(&mut self, device: u32, address: Ipv4Net) -> io::Result<()> {
        let (ifa_prefixlen, ifa_index) = (address.prefix_len(), device);
        let header = rt_addr::Ifaddrmsg { ifa_family: INET, ifa_prefixlen, ifa_index, ..Default::default() };
        let mut request = rt_addr::Request::new().set_create().op_newaddr_do(&header);
        request.encode().push_local(address.addr().into());
        self.send("add an address", &request)
    }

    /// It goes in the table `local`, where the kernel has its route for 127.0.0.0/8. So the longer prefix always wins.
    pub(super) fn add_route(&mut self, range: Ipv4Net, route: Route) -> io::Result<()> {
        self.add_to_table(libc::RT_TABLE_LOCAL, range, route)
    }

    /// It goes in the table `main`, where programs look for it.
    pub(super) fn add_default_route(&mut self, route: Route) -> io::Result<()> {
        self.add_to_table(libc::RT_TABLE_MAIN, Ipv4Net::default(), route)
    }

    fn add_to_table(&mut self, rtm_table: u8, range: Ipv4Net, route: Route) -> io::Result<()> {
        let (rtm_type, rtm_scope, rtm_flags) = match route {
            Route::Local => (libc::RTN_LOCAL, libc::RT_SCOPE_HOST, 0),
            Route::Device { .. } => (libc::RTN_UNICAST, libc::RT_SCOPE_LINK, 0),
            Route::Gateway { .. } => (libc::RTN_UNICAST, libc::RT_SCOPE_UNIVERSE, RTNH_F_ONLINK),
        };
        let header = rt_route::Rtmsg {
            rtm_family: INET,
            rtm_dst_len: range.prefix_len(),
            rtm_protocol: libc::RTPROT_BOOT,
            rtm_table,
            rtm_type,
            rtm_scope,
            rtm_flags,
            ..Default::default()
        };
        let mut request = rt_route::Request::new().set_create().set_replace().op_newroute_do(&header);
        let attributes = request.encode().push_dst(range.network().into());
        drop(match route {
            Route::Local => attributes.push_oif(Self::LOOPBACK),
            Route::Device { device, source } => attributes.push_oif(device).push_prefsrc(source.into()),
            Route::Gateway { device, gateway, source } => {
                attributes.push_oif(device).push_gateway(gateway.into()).push_prefsrc(source.into())
            }
        });
        self.send("add a route", &request)
    }

    fn send(&mut self, action: &str, request: &impl NetlinkRequest) -> io::Result<()> {
        self.0.request(request)?.recv_ack().map_err(|error| failed(action, error))
    }
}

/// The header of a request about a device, which sets these flags.
fn link(device: u32, flags: u32) -> Ifinfomsg {
    Ifinfomsg { ifi_index: device.cast_signed(), ifi_flags: flags, ifi_change: flags, ..Default::default() }
}

/// By default, a veth sets aside a queue for each processor.
fn end_of_veth<P: Pusher>(attributes: PushLinkAttrs<P>, name: &str, address: Ipv4Addr) -> PushLinkAttrs<P> {
    let mac_address = [&[0x02, 0][..], &address.octets()].concat();
    let attributes = attributes.push_ifname_bytes(name.as_bytes()).push_address(&mac_address).push_mtu(MTU);
    attributes.push_num_tx_queues(1).push_num_rx_queues(1)
}

pub(super) fn failed(action: &str, error: ReplyError) -> io::Error {
    io::Error::new(error.as_io_error().kind(), format!("cannot {action}: {error}"))
}

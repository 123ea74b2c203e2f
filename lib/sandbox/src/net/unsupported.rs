//! Only Linux has network namespaces. These let the callers compile elsewhere.

use std::io::{self, ErrorKind::Unsupported};
use std::net::SocketAddrV4;
use std::os::fd::BorrowedFd;

pub fn connect_to_hub(_: BorrowedFd<'_>, _: &super::Config) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn raise_loopback(_: ipnet::Ipv4Net) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn receive_intercepted(_: BorrowedFd<'_>, _: &mut [u8]) -> io::Result<(usize, SocketAddrV4, SocketAddrV4)> {
    Err(Unsupported.into())
}

//! Sends a message, with descriptors, as one packet of JSON. A long one travels as a file in memory instead.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_PACKET: usize = 8192;
const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(8));

/// A packet that says that the message is in its last descriptor.
const IN_FILE: &[u8] = b"@";

pub(crate) fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

pub(crate) fn send(socket: &impl AsFd, message: &impl Serialize, fds: &[OwnedFd]) -> io::Result<()> {
    let (mut packet, mut file) = (serde_json::to_vec(message)?, None);
    if packet.len() > MAX_PACKET {
        file.insert(File::from(memfd_create("message", MemfdFlags::CLOEXEC)?)).write_all(&packet)?;
        packet = IN_FILE.to_vec();
    }
    let fds = Vec::from_iter(fds.iter().map(AsFd::as_fd).chain(file.as_ref().map(AsFd::as_fd)));
    let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&fds));
    retry_on_intr(|| sendmsg(socket, &[IoSlice::new(&packet)], &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// `None` once the other end has closed.
pub(crate) fn receive<T: DeserializeOwned>(socket: &impl AsFd) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let (mut packet, mut space) = ([0; MAX_PACKET], [MaybeUninit::uninit(); CONTROL_SIZE]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let read = || recvmsg(socket, &mut [IoSliceMut::new(&mut packet)], &mut control, RecvFlags::CMSG_CLOEXEC);
    let length = match retry_on_intr(read) {
        Err(Errno::CONNRESET) => 0,
        received => received?.bytes,
    };
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            fds.extend(received);
        }
    }
    let message = match &packet[..length] {
        [] => return Ok(None),
        IN_FILE => {
            let (mut file, mut text) = (File::from(fds.pop().ok_or(Errno::MFILE)?), Vec::new());
            file.rewind()?;
            file.read_to_end(&mut text)?;
            serde_json::from_slice(&text)?
        }
        text => serde_json::from_slice(text)?,
    };
    Ok(Some((message, fds)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn carries_short_and_long_messages_with_their_descriptors() {
        let (ours, theirs) = socket_pair().unwrap();
        for length in [1, MAX_PACKET - 2, MAX_PACKET - 1, 3_000_000] {
            let text = "x".repeat(length);
            send(&ours, &text, &[ours.try_clone().unwrap()]).unwrap();
            let (received, fds) = receive::<String>(&theirs).unwrap().unwrap();
            assert_eq!((received == text, fds.len()), (true, 1));
        }
        drop(ours);
        assert!(receive::<String>(&theirs).unwrap().is_none());
    }
}

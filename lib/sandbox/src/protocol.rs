//! The messages between the server and the node process.
//!
//! Requests go over one socket, in order. Each brings a new socket for its answer, so answers need no numbers, a forked
//! child can answer for itself, and the end of the node process ends every wait.

use std::io;
use std::os::fd::OwnedFd;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::net::UnixStream;

use crate::{ContainerSpec, Error, Folders, SandboxSpec, Stdio, VolumeFile, net, platform};

/// The server chooses it, so that it can end a process whose start it no longer waits for.
pub(crate) type ProcessId = u64;

/// The first message. Its answer says whether limits apply.
#[derive(Deserialize, Serialize)]
pub(crate) struct Setup {
    pub folders: Folders,
    pub network: net::Config,
    pub id_count: u32,
    /// Whether the server is the machine's root.
    pub is_root: bool,
}

#[derive(Deserialize, Serialize)]
pub(crate) enum Request {
    CreateSandbox(SandboxSpec),
    RemoveSandbox(String),
    /// Its answer is a sandbox's [`DiskUsage`](crate::DiskUsage).
    Measure(String),
    WriteVolume {
        sandbox: String,
        name: String,
        files: Vec<VolumeFile>,
    },
    /// Brings a second socket, for the [`Exit`](crate::Exit). The answer has the ids and the streams. After it, the first socket
    /// closes as the command is run, or else carries an error.
    Start(ProcessId, Program),
    /// Has no answer.
    Signal(ProcessId, i32),
    Open(net::Request),
    SetFirewall(Vec<Vec<net::Rule>>),
}

#[derive(Deserialize, Serialize)]
pub(crate) enum Program {
    Container(Box<ContainerSpec>),
    Exec { container: ProcessId, command: Vec<String>, stdio: Stdio },
}

/// The server's end of a socket to the node process. The stream serves only to wait until it is ready.
#[derive(Debug)]
pub(crate) struct Channel(UnixStream);

impl Channel {
    /// Also returns the other end.
    pub(crate) fn new() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = platform::socket_pair()?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        Ok((Self(UnixStream::from_std(ours.into())?), theirs))
    }

    pub(crate) async fn send(&self, message: &impl Serialize, fds: &[OwnedFd]) -> io::Result<()> {
        self.0.async_io(Interest::WRITABLE, || platform::send(&self.0, message, fds)).await
    }

    /// Returns [`Error::Ended`] if the other end has closed.
    pub(crate) async fn answer<T: DeserializeOwned>(&self) -> Result<(T, Vec<OwnedFd>), Error> {
        let received = self.0.async_io(Interest::READABLE, || platform::receive::<Result<T, Error>>(&self.0)).await?;
        let (answer, fds) = received.ok_or(Error::Ended)?;
        Ok((answer?, fds))
    }
}

//! A process of either runtime, its streams, and the way to start another beside it.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use kicksled_controllers::pod_lifecycle::Signal;
use kicksled_sandbox::{Exit, NodeProcess, Stdio, Streams};
use rustix::process::Signal as Number;
use tokio::net::unix::pipe;

use super::supervised::{self, Host};
use crate::pod::environment::Variables;

/// Dropping it kills it.
pub(crate) enum Process {
    Host(supervised::Process),
    Container { process: kicksled_sandbox::Process, stop_signal: Option<i32> },
}

impl Process {
    pub(crate) async fn wait(&mut self) -> Exit {
        match self {
            Self::Container { process, .. } => process.wait().await,
            Self::Host(process) => match process.wait().await {
                Ok(code) => Exit { code, ..Exit::default() },
                Err(error) => Exit { code: 128, message: format!("cannot wait for it: {error}"), ..Exit::default() },
            },
        }
    }

    pub(super) fn signal(&self, signal: Signal) {
        match (self, signal) {
            (Self::Host(process), Signal::Terminate) => process.terminate(),
            (Self::Host(process), Signal::Kill) => process.kill(),
            (Self::Container { process, stop_signal }, Signal::Terminate) => {
                process.signal(stop_signal.unwrap_or(Number::TERM.as_raw()));
            }
            (Self::Container { process, .. }, Signal::Kill) => process.signal(Number::KILL.as_raw()),
        }
    }
}

/// Starts more processes in a running container, with its variables, working folder and rights.
#[derive(Clone)]
pub(crate) enum Launcher {
    Host(Host),
    Container { process: kicksled_sandbox::Process, variables: Arc<Variables>, node: NodeProcess },
}

impl Launcher {
    pub(crate) async fn exec(&self, words: &[String], stdio: Stdio) -> io::Result<(Process, Pipes)> {
        let (process, streams) = match self {
            Self::Host(host) => host.exec(words, stdio).map(|(process, streams)| (Process::Host(process), streams))?,
            Self::Container { process, .. } => {
                let (process, streams) = process.exec(words.to_vec(), stdio).await.map_err(io::Error::other)?;
                (Process::Container { process, stop_signal: None }, streams)
            }
        };
        Ok((process, Pipes::new(streams)?))
    }

    /// Those that `$(NAME)` can refer to.
    pub(super) fn variables(&self) -> &Variables {
        match self {
            Self::Host(host) => &host.variables,
            Self::Container { variables, .. } => variables,
        }
    }
}

/// The kubelet's ends of a process's streams, none of which blocks. With a terminal, all are its master end.
pub(crate) struct Pipes {
    pub stdin: Option<OwnedFd>,
    pub stdout: pipe::Receiver,
    /// `None` if its errors are in its output.
    pub stderr: Option<pipe::Receiver>,
    pub terminal: Option<OwnedFd>,
}

impl Pipes {
    pub(crate) fn new(streams: Streams) -> io::Result<Self> {
        match streams {
            Streams::Pipes { stdin, stdout, stderr } => {
                let stderr = Some(pipe::Receiver::from_owned_fd(stderr)?);
                Ok(Self { stdin: stdin.map(non_blocking).transpose()?, stderr, ..Self::of_output(stdout)? })
            }
            Streams::Terminal(master) => {
                let (stdin, terminal) = (Some(master.try_clone()?), Some(master.try_clone()?));
                Ok(Self { stdin, terminal, ..Self::of_output(master)? })
            }
        }
    }

    pub(crate) fn of_output(output: OwnedFd) -> io::Result<Self> {
        let stdout = pipe::Receiver::from_owned_fd_unchecked(non_blocking(output)?)?;
        Ok(Self { stdin: None, stdout, stderr: None, terminal: None })
    }
}

fn non_blocking(stream: OwnedFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    Ok(stream)
}

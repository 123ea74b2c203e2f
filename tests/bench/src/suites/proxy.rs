//! Traffic through a ClusterIP, beside HAProxy in TCP mode with splicing on. Both lead to one backend, which has a thread
//! of its own here.
//!
//! A request is 64 bytes, which say how long the reply should be. The client checks the length of every reply.
//!
//! Copying bulk in and out would cost the two ends three times what it costs a proxy, and hide any difference. So the
//! backend sends it from a file, and the client compares every byte of only some replies, and the last bytes of the others.

use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fs, net, thread};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use rustix::net::RecvFlags;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpListener, TcpStream};

use crate::Flags;
use crate::client::Api;
use crate::contender::Running;
use crate::load::{CONNECTIONS, Until, drive, paired};
use crate::manifests::{create_node, create_pod, create_service, new_namespace};
use crate::process::{Server, cpu_seconds};
use crate::report::{Table, Target, Work};

const TURN: Until = Until::Elapsed(Duration::from_millis(500));

/// The two proxies are close, so the rounds are more and shorter than elsewhere.
const TURNS_IN_A_ROUND: u32 = 3;

const ONE_IN: usize = 16;
const LAST_BYTES: usize = 4096;

const REQUEST_BYTES: usize = 64;
static REPLY: LazyLock<Vec<u8>> = LazyLock::new(|| (0..1 << 20).map(|place: u32| (place % 251) as u8).collect());

#[derive(Clone, Copy)]
pub(super) enum Load {
    Small,
    /// The same, after which the backend hangs up.
    OnlyOne,
    Bulk,
}

impl Load {
    const ALL: [Self; 3] = [Self::Small, Self::OnlyOne, Self::Bulk];

    fn reply(self) -> &'static [u8] {
        if matches!(self, Self::Bulk) { &REPLY } else { &REPLY[..256] }
    }
}

pub(super) async fn measure(flags: &Flags, table: &mut Table) -> Result<()> {
    let kicksled = Running::kicksled(flags)?;
    create_node(&kicksled.api).await?;
    let (ours, backend) = serve(&kicksled.api).await?;
    let (haproxy, theirs) = start_haproxy(kicksled.folder.path(), backend)?;
    let their_pids = [haproxy.pid()];

    for (load, connections, speed_up, rate, unit) in [
        (Load::Small, CONNECTIONS, 1.0, "requests per second on 32 open connections", "request"),
        (Load::OnlyOne, CONNECTIONS, 1.0, "new connections per second, 32 at a time", "connection"),
        (Load::Bulk, 4, 1.3, "MiB per second on 4 connections", "MiB"),
    ] {
        for round in 0..flags.rounds * TURNS_IN_A_ROUND {
            let turn = |address, pids| take_turn(load, connections, address, pids);
            let (ours, theirs) = paired(round, turn(ours, &kicksled.pids), turn(theirs, &their_pids)).await?;
            table.pair(Work::rate(rate, Target::SpeedUp(speed_up)).against("HAProxy"), (ours.0, theirs.0));
            let cost = Work::cost(format!("the proxy's CPU for each {unit} (µs)"), Target::SpeedUp(1.0 / 0.9));
            table.pair(cost.against("HAProxy"), (ours.1, theirs.1));
        }
    }
    Ok(())
}

/// The calls per second, and the proxy's microseconds for each.
async fn take_turn(load: Load, connections: usize, address: SocketAddr, pids: &[u32]) -> Result<(f64, f64)> {
    let mut clients = try_join_all((0..connections).map(|_| Client::connect(address))).await?;
    let before = cpu_seconds(pids)?;
    let call = async |client: &mut Client, _| {
        client.ask(load).await?;
        if matches!(load, Load::OnlyOne) {
            ensure!(client.socket.read(&mut [0]).await? == 0, "a reply is too long");
            client.socket = connect(address).await?;
        }
        Ok(())
    };
    let done = drive(&mut clients, TURN, call).await?;
    Ok((done.per_second(), (cpu_seconds(pids)? - before) * 1e6 / done.milliseconds.len() as f64))
}

pub(super) struct Client {
    socket: TcpStream,
    space: Vec<u8>,
    asked: usize,
}

impl Client {
    pub(super) async fn connect(address: SocketAddr) -> Result<Self> {
        Ok(Self { socket: connect(address).await?, space: vec![0; REPLY.len()], asked: 0 })
    }

    pub(super) async fn ask(&mut self, load: Load) -> Result<()> {
        self.socket.write_all(&[load as u8; REQUEST_BYTES]).await?;
        let mut due = load.reply();
        self.asked += 1;
        while due.len() > LAST_BYTES && !self.asked.is_multiple_of(ONE_IN) {
            let (socket, space) = (&self.socket, &mut self.space[..due.len() - LAST_BYTES]);
            let discard = || Ok(rustix::net::recv(socket, &mut *space, RecvFlags::TRUNC)?.1);
            let length = socket.async_io(Interest::READABLE, discard).await?;
            ensure!(length > 0, "a reply has been cut short");
            due = &due[length..];
        }
        while !due.is_empty() {
            let length = self.socket.read(&mut self.space).await?;
            let rest = due.strip_prefix(&self.space[..length]).filter(|_| length > 0);
            due = rest.context("a reply has been changed or cut short")?;
        }
        Ok(())
    }
}

async fn connect(address: SocketAddr) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true).map(|()| socket)
}

/// Starts a backend, and gives it a Service in a kicksled. Returns the addresses of the Service and of the backend.
pub(super) async fn serve(api: &Api) -> Result<(SocketAddr, SocketAddr)> {
    let listener = net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let (backend, runtime) =
        (listener.local_addr()?, tokio::runtime::Builder::new_current_thread().enable_io().build()?);
    thread::spawn(move || {
        let Err(error) = runtime.block_on(accept(listener));
        eprintln!("bench: the backend has failed: {error}");
    });
    let (namespace, mut to) = (new_namespace(api, "proxy").await?, api.connect().await?);
    let service = create_service(&mut to, &namespace, "web", backend.port()).await?;
    create_pod(&mut to, &namespace, ("web", 0), Ipv4Addr::LOCALHOST).await?;
    api.settled().await.map(|()| (service, backend))
}

async fn accept(listener: net::TcpListener) -> Result<std::convert::Infallible> {
    let (listener, mut reply) = (TcpListener::from_std(listener)?, Arc::new(tempfile::tempfile()?));
    reply.write_all(&REPLY)?;
    loop {
        tokio::spawn(answer(listener.accept().await?.0, reply.clone()));
    }
}

/// A client that hangs up ends it, with an error that is no news.
async fn answer(mut socket: TcpStream, reply: Arc<File>) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    loop {
        let mut request = [0; 2 * REQUEST_BYTES];
        let length = socket.read(&mut request).await?;
        let load = Load::ALL.get(usize::from(request[0])).filter(|_| length == REQUEST_BYTES);
        let load = load.ok_or(std::io::ErrorKind::InvalidData)?;
        let mut sent = 0;
        while matches!(load, Load::Bulk) && sent < REPLY.len() as u64 {
            let send = || Ok(rustix::fs::sendfile(&socket, &*reply, Some(&mut sent), REPLY.len())?);
            socket.async_io(Interest::WRITABLE, send).await?;
        }
        socket.write_all(&load.reply()[sent as usize..]).await?;
        if matches!(load, Load::OnlyOne) {
            return Ok(());
        }
    }
}

fn start_haproxy(folder: &Path, backend: SocketAddr) -> Result<(Server, SocketAddr)> {
    let address = net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let settings = format!(
        "global\n maxconn 1000\nlisten bench\n mode tcp\n option splice-request\n option splice-response\n \
         timeout connect 5s\n timeout client 60s\n timeout server 60s\n bind {address}\n server backend {backend}\n"
    );
    let path = folder.join("haproxy.cfg");
    fs::write(&path, settings)?;
    let is_listening = || net::TcpStream::connect(address).is_ok();
    Ok((Server::start(Command::new("haproxy").args(["-db", "-f"]).arg(path), is_listening)?, address))
}

//! `kicksled swap`: a developer's program takes a Service's traffic for as long as it runs.
//!
//! The swap lasts as long as one connection to the cluster. So however this process ends, the traffic goes back.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::BufRead;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use futures_util::FutureExt;
use rustix::process::Signal;
use serde::Deserialize;
use tokio::net::TcpSocket;

use super::client::query;
use super::names::ServiceFlags;
use super::signals::Signals;
use super::{child, complain};
use crate::error::{Context, Error};

/// After this long, a command that does not listen has probably chosen another port or address.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(super) struct SwapFlags {
    #[command(flatten)]
    service: ServiceFlags,
    /// Which of the Service's ports, by number or name [default: 80, or else its first TCP port]
    #[arg(long, value_name = "PORT")]
    port: Option<String>,
    /// The program, which must listen on 127.0.0.1 or 0.0.0.0 at $PORT; its exit code becomes kicksled's
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Deserialize)]
struct Swapped {
    port: u16,
    variables: BTreeMap<String, String>,
    warning: Option<String>,
}

#[derive(Deserialize)]
struct Caveat {
    caveat: String,
}

pub(super) async fn swap(SwapFlags { service, port, command }: SwapFlags) -> Result<ExitCode, Error> {
    let (client, namespace, service) = service.connect()?;
    // The cluster connects to this listener, to learn whether it could reach the command.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot find a free port")?;
    let address = listener.local_addr().context("cannot find a free port")?;
    let free = address.port().to_string();
    let query = query([("to", free.clone()), ("port", port.unwrap_or_default()), ("listening", "true".to_owned())]);
    let path = format!("/kicksled/v1/namespaces/{namespace}/services/{service}/swap?{query}");
    let mut answer = client.with_extra_timeout(None).stream("POST", &path, "")?;
    drop(listener);
    let mut line = String::new();
    answer.read_line(&mut line).context("no answer from the cluster")?;
    let Swapped { port, variables, warning } =
        serde_json::from_str(&line).context("no usable answer from the cluster")?;

    warning.inspect(|why| complain(&format!("warning: the command goes without the Pods' volumes: {why}")));
    let mut signals = Signals::catch()?;
    complain(&format!("port {port} of Service {namespace}/{service} goes to 127.0.0.1:{free} until the command exits"));
    let mut program = kicksled_kubelet::supervised(&command, kicksled_kubelet::Mode::Foreground);
    let mut program = program.envs(variables).env("PORT", free).spawn().context("cannot start the command")?;

    let (lost, mut is_lost) = tokio::sync::mpsc::channel(1);
    std::thread::spawn(move || {
        for line in answer.lines().map_while(Result::ok) {
            if let Ok(Caveat { caveat }) = serde_json::from_str(&line) {
                complain(&format!("warning: {caveat}"));
            }
        }
        lost.blocking_send(())
    });
    let mut startup = pin!(tokio::time::sleep(STARTUP_TIMEOUT).fuse());
    loop {
        tokio::select! {
            status = program.wait() => return Ok(child::exit_code(status.context("cannot wait for the command")?)),
            signal = signals.next() => if !child::has_reached_it(signal) { child::signal(&program, Signal::TERM) },
            () = &mut startup => if is_free(address) {
                complain(&format!("warning: the command gets no traffic until it listens on {address}, which is in $PORT"));
            },
            Some(()) = is_lost.recv() => {
                complain("the cluster has stopped, so the command is asked to stop too");
                child::signal(&program, Signal::TERM);
            }
        }
    }
}

/// To connect would tell too, but the command would see that. Such a socket does not keep the command from binding.
fn is_free(address: SocketAddr) -> bool {
    TcpSocket::new_v4().and_then(|socket| socket.set_reuseaddr(true).and_then(|()| socket.bind(address))).is_ok()
}

//! `kubectl exec`: another process, with a container's variables and folder.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use axum::http::request::Parts;
use axum::response::Response;
use futures_util::future::{OptionFuture, join, select_all};
use kicksled_apiserver::{ApiError, Params, Wire};
use kicksled_model::Status;
use rustix::fs::OFlags;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::unix::pipe;
use tokio::time::{sleep, timeout};

use super::channel::{self, Channel, DRAIN_TIMEOUT, Output, Purpose, while_feeding};
use super::upgrade::Framing::{Base64, Binary, Spdy};
use super::upgrade::{Protocol, Protocols, upgrade};
use super::{Path, PodContainer, State, spdy, terminal};
use crate::process::supervised::{Launcher, Mode, Process};

/// Version 3 added a terminal's size to SPDY, 4 the Status with the exit code, and 5 the end of the input to WebSockets.
const PROTOCOLS: Protocols = Protocols {
    websocket: &[
        ("v5.channel.k8s.io", Binary.version(5)),
        ("v4.channel.k8s.io", Binary.version(4)),
        ("v4.base64.channel.k8s.io", Base64.version(4)),
        ("channel.k8s.io", Binary.version(1)),
        ("base64.channel.k8s.io", Base64.version(1)),
        ("", Binary.version(1)),
    ],
    spdy: &[
        ("v4.channel.k8s.io", Spdy.version(4)),
        ("v3.channel.k8s.io", Spdy.version(3)),
        ("v2.channel.k8s.io", Spdy.version(2)),
        ("channel.k8s.io", Spdy.version(1)),
    ],
};

/// In the order of their numbers, by their names in SPDY.
const CHANNELS: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];

/// For a SPDY client to open its streams.
const STREAM_CREATION_TIMEOUT: Duration = Duration::from_secs(30);

/// A command, and how the client wants to be connected to it.
struct Exec {
    launcher: Launcher,
    words: Vec<String>,
    protocol: Protocol,
    has_terminal: bool,
    /// Which of the [`CHANNELS`].
    wanted: [bool; 5],
}

pub(super) async fn exec(kubelet: State, path: Path, head: Parts) -> Result<Response, ApiError> {
    let params = Params::of(&head.uri);
    let PodContainer { entry, status, is_process } = kubelet.container(&path, params.text("container"))?;
    if !is_process {
        return Err(ApiError::bad_request(format!(
            "pod {:?} is simulated, so there is no container to run a command in; \
             `kicksled shell` opens a shell in which Services can be reached by name",
            path.1
        )));
    }
    let running = kubelet.launcher(&entry.key, &status.name);
    let launcher = running
        .ok_or_else(|| ApiError::bad_request(format!("container not found ({:?}): it is not running", status.name)))?;
    let words = Vec::from_iter(params.all("command").map(str::to_owned));
    if words.is_empty() {
        return Err(ApiError::bad_request("give a command to run"));
    }
    let asks = |name| params.flag(name) == Some(true);
    let has_terminal = asks("tty");
    let [stdin, stdout, stderr] = [asks("stdin"), asks("stdout"), asks("stderr") && !has_terminal];
    upgrade(&head, &PROTOCOLS, |protocol| {
        if !(stdin || stdout || stderr) {
            return Err(ApiError::bad_request("you must specify at least 1 of stdin, stdout, stderr"));
        }
        let resize = has_terminal && (protocol.framing != Spdy || protocol.version >= 3);
        let exec = Exec { launcher, words, protocol, has_terminal, wanted: [stdin, stdout, stderr, true, resize] };
        Ok(async move |wire| match protocol.framing {
            Spdy => exec.over_spdy(wire).await,
            Binary | Base64 => exec.over_numbered(wire).await,
        })
    })
}

impl Exec {
    async fn over_spdy(&self, wire: Wire) {
        let (mut streams, feeding) = spdy::accept(wire, Purpose::Single);
        let opening = async move {
            let mut channels = [const { None }; 5];
            while channels.iter().zip(self.wanted).any(|(channel, is_wanted)| is_wanted && channel.is_none()) {
                let stream = streams.recv().await?;
                let number = CHANNELS.iter().position(|name| *name == stream.header("streamtype"))?;
                channels[number] = Some(stream.channel);
            }
            Some(channels)
        };
        let session = async {
            let Ok(Some(channels)) = timeout(STREAM_CREATION_TIMEOUT, opening).await else { return };
            // A client of the first version never closes its input, and expects the server to close its own half.
            if let Some(stdin) = channels[0].as_ref().filter(|_| self.protocol.version == 1) {
                stdin.output.finish().await;
            }
            self.run(channels).await;
        };
        while_feeding(feeding, session).await;
    }

    async fn over_numbered(&self, wire: Wire) {
        let (all, feeding) = channel::numbered(wire, self.protocol, 5, Purpose::Single);
        let mut all = all.into_iter();
        let channels = self.wanted.map(|is_wanted| all.next().filter(|_| is_wanted));
        // Clients take an empty message to mean that they are connected.
        if let Some(lowest) = channels[1..].iter().flatten().next() {
            lowest.output.send(&[]).await;
        }
        while_feeding(feeding, self.run(channels)).await;
    }

    /// The command is killed if the client leaves first.
    async fn run(&self, channels: [Option<Channel>; 5]) {
        // Each output is kept to the end, even one that is never written, since its channel lasts only as long.
        let [stdin, stdout, stderr, Some(error), resize] = channels else { return };
        let ((stdin, _stdin), (sizes, _resize)) = (halves(stdin), halves(resize));
        let (stdout, stderr, error) = (halves(stdout).1, halves(stderr).1, error.output);
        let (stdout, stderr, reads_pipe) = (stdout.as_ref(), stderr.as_ref(), stdin.is_some() && !self.has_terminal);
        let running = async {
            match self.has_terminal {
                true => self.on_terminal(stdin, stdout, sizes).await,
                false => self.on_pipes(stdin, stdout, stderr).await,
            }
        };
        let client_left = async {
            select_all([stdout, stderr, Some(&error)].into_iter().flatten().map(|it| Box::pin(it.abandoned()))).await;
            // Before version 5, to leave is the only way to end the input of a command such as `tar x`.
            if reads_pipe {
                sleep(DRAIN_TIMEOUT).await;
            }
        };
        let outcome = tokio::select! {
            outcome = running => outcome,
            () = self.launcher.ended.cancelled() => Ok(137),
            () = client_left => return,
        };
        let status = exit_status(outcome);
        if self.protocol.version >= 4 {
            error.send(Status(status).to_string().as_bytes()).await;
        } else if let Some(message) = status["message"].as_str() {
            error.send(message.as_bytes()).await;
        }
        error.finish().await;
    }

    async fn on_pipes(
        &self,
        stdin: Option<DuplexStream>,
        stdout: Option<&Output>,
        stderr: Option<&Output>,
    ) -> io::Result<i32> {
        let pipe = |is_wanted| if is_wanted { Stdio::piped() } else { Stdio::null() };
        let mut command = self.launcher.command(&self.words, Mode::Detached);
        command.stdin(pipe(stdin.is_some())).stdout(pipe(stdout.is_some())).stderr(pipe(stderr.is_some()));
        let mut process = Process(command.spawn()?);
        let typing = fill(stdin, process.0.stdin.take());
        let running = async {
            join(drain(process.0.stdout.take(), stdout), drain(process.0.stderr.take(), stderr)).await;
            process.wait().await
        };
        while_feeding(typing, running).await
    }

    async fn on_terminal(
        &self,
        stdin: Option<DuplexStream>,
        stdout: Option<&Output>,
        sizes: Option<DuplexStream>,
    ) -> io::Result<i32> {
        let (master, slave) = terminal::open()?;
        let mut command = self.launcher.command(&self.words, Mode::Terminal);
        command.env("TERM", "xterm").stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        let mut process = Process(command.spawn()?);
        // It holds the slave end, and the output ends only once that is closed.
        drop(command);
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK)?;
        let screen = pipe::Receiver::from_owned_fd_unchecked(master.try_clone()?)?;
        let typing = fill(stdin, Some(pipe::Sender::from_owned_fd_unchecked(master.try_clone()?)?));
        let resizing = OptionFuture::from(sizes.map(|sizes| terminal::resize(&master, sizes)));
        let running = async {
            drain(Some(screen), stdout).await;
            process.wait().await
        };
        while_feeding(join(typing, resizing), running).await
    }
}

fn halves(channel: Option<Channel>) -> (Option<DuplexStream>, Option<Output>) {
    channel.map(|Channel { input, output }| (input, output)).unzip()
}

/// Until the client has sent all, or the command takes no more.
async fn fill(input: Option<DuplexStream>, writer: Option<impl AsyncWrite + Unpin>) {
    if let Some((mut input, mut writer)) = input.zip(writer) {
        drop(tokio::io::copy(&mut input, &mut writer).await);
    }
}

/// What the client has not asked for is read all the same, or the command would wait for room.
async fn drain(reader: Option<impl AsyncRead + Unpin>, output: Option<&Output>) {
    match (reader, output) {
        (Some(reader), Some(output)) => {
            output.copy_from(reader).await;
            output.finish().await;
        }
        (Some(mut reader), None) => drop(tokio::io::copy(&mut reader, &mut tokio::io::sink()).await),
        (None, _) => {}
    }
}

/// The Status from which a client reads the exit code.
fn exit_status(outcome: io::Result<i32>) -> Value {
    match outcome {
        Ok(0) => json!({"metadata": {}, "status": "Success"}),
        Ok(code) => json!({
            "metadata": {}, "status": "Failure", "reason": "NonZeroExitCode",
            "message": format!("command terminated with non-zero exit code: {code}"),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
        Err(error) => {
            json!({"metadata": {}, "status": "Failure", "message": format!("cannot run the command: {error}")})
        }
    }
}

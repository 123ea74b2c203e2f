//! The protocol of `exec` and `attach`, which connects a client to a process's standard streams.

use std::io;
use std::time::Duration;

use axum::http::request::Parts;
use axum::response::Response;
use futures_util::future::select_all;
use kicksled_apiserver::{ApiError, Params, Wire};
use kicksled_model::Status;
use serde_json::{Value, json};
use tokio::io::DuplexStream;
use tokio::time::{sleep, timeout};

use super::channel::{self, Channel, DRAIN_TIMEOUT, Output, Purpose, while_feeding};
use super::spdy;
use super::upgrade::Framing::{Base64, Binary, Spdy};
use super::upgrade::{Protocol, Protocols, upgrade};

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

/// The streams that a client has asked for.
pub(super) struct Client<'a> {
    pub has_terminal: bool,
    pub stdin: Option<DuplexStream>,
    pub stdout: Option<&'a Output>,
    pub stderr: Option<&'a Output>,
    /// The sizes of its window.
    pub sizes: Option<DuplexStream>,
}

/// What a client is connected to.
pub(super) trait Command: Send + Sync + 'static {
    /// Returns the exit code. It is dropped if the client leaves first.
    fn run(&self, client: Client<'_>) -> impl Future<Output = io::Result<i32>> + Send;
}

struct Session<C> {
    command: C,
    protocol: Protocol,
    has_terminal: bool,
    /// Which of the [`CHANNELS`].
    wanted: [bool; 5],
}

pub(super) fn serve(head: &Parts, command: impl Command) -> Result<Response, ApiError> {
    let params = Params::of(&head.uri);
    let asks = |name| params.flag(name) == Some(true);
    let has_terminal = asks("tty");
    let [stdin, stdout, stderr] = [asks("stdin"), asks("stdout"), asks("stderr") && !has_terminal];
    upgrade(head, &PROTOCOLS, |protocol| {
        if !(stdin || stdout || stderr) {
            return Err(ApiError::bad_request("you must specify at least 1 of stdin, stdout, stderr"));
        }
        let resize = has_terminal && (protocol.framing != Spdy || protocol.version >= 3);
        let session = Session { command, protocol, has_terminal, wanted: [stdin, stdout, stderr, true, resize] };
        Ok(async move |wire| match protocol.framing {
            Spdy => session.over_spdy(wire).await,
            Binary | Base64 => session.over_numbered(wire).await,
        })
    })
}

impl<C: Command> Session<C> {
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

    async fn run(&self, channels: [Option<Channel>; 5]) {
        // Each output is kept to the end, even one that is never written, since its channel lasts only as long.
        let [stdin, stdout, stderr, Some(error), resize] = channels else { return };
        let ((stdin, _stdin), (sizes, _resize)) = (halves(stdin), halves(resize));
        let (stdout, stderr, error) = (halves(stdout).1, halves(stderr).1, error.output);
        let (stdout, stderr, reads_pipe) = (stdout.as_ref(), stderr.as_ref(), stdin.is_some() && !self.has_terminal);
        let running = self.command.run(Client { has_terminal: self.has_terminal, stdin, stdout, stderr, sizes });
        let client_left = async {
            select_all([stdout, stderr, Some(&error)].into_iter().flatten().map(|it| Box::pin(it.abandoned()))).await;
            // Before version 5, to leave is the only way to end the input of a command such as `tar x`.
            if reads_pipe {
                sleep(DRAIN_TIMEOUT).await;
            }
        };
        let outcome = tokio::select! {
            outcome = running => outcome,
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
}

fn halves(channel: Option<Channel>) -> (Option<DuplexStream>, Option<Output>) {
    channel.map(|Channel { input, output }| (input, output)).unzip()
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

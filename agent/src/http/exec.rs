//! `kubectl exec`: another process, with a container's variables and folder.

use std::io;
use std::process::Stdio;

use axum::extract::Request;
use axum::response::Response;
use futures_util::future::join;
use kicksled_apiserver::{ApiError, Params};
use rustix::fs::OFlags;
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio::net::unix::pipe;

use super::channel::{self, Channel, Input, Output};
use super::upgrade::{Wire, upgrade};
use super::{Path, PodContainer, State, spdy, terminal};
use crate::lock;
use crate::process::Place;
use crate::process::supervised::{Mode, Process};

const PROTOCOLS: (&[&str], &str) = (&["v5.channel.k8s.io", "v4.channel.k8s.io"], "v4.channel.k8s.io");

/// In the order of their numbers, by their names in SPDY.
const CHANNELS: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];

pub(super) async fn exec(agent: State, path: Path, request: Request) -> Result<Response, ApiError> {
    let params = Params::of(request.uri());
    let PodContainer { entry, status, is_process } = agent.container(&path, params.text("container"))?;
    if !is_process {
        return Err(ApiError::bad_request(format!(
            "pod {:?} is simulated, so there is no container to run a command in; \
             `kicksled shell` opens a shell in which Services can be reached by name",
            path.1
        )));
    }
    let running = lock(&agent.pods).get(&entry.key).and_then(|pod| pod.place(&status.name));
    let place = running.ok_or_else(|| ApiError::bad_request(format!("container {:?} is not running", status.name)))?;
    let words = Vec::from_iter(params.all("command").map(str::to_owned));
    if words.is_empty() {
        return Err(ApiError::bad_request("give a command to run"));
    }
    let asks = |name| params.flag(name) == Some(true);
    let wanted = [asks("stdin"), asks("stdout"), asks("stderr") && !asks("tty"), true, asks("tty")];

    upgrade(request, PROTOCOLS, async move |wire| {
        let Some([stdin, stdout, stderr, Some(error), resize]) = open(wire, wanted).await else { return };
        let (stdout, stderr) = (stdout.map(|channel| channel.output), stderr.map(|channel| channel.output));
        let (stdin, resize) = (stdin.map(|channel| channel.input), resize.map(|channel| channel.input));
        let running = async {
            match resize {
                Some(sizes) => on_terminal(&place, &words, stdin, stdout, sizes).await,
                None => on_pipes(&place, &words, stdin, stdout, stderr).await,
            }
        };
        tokio::select! {
            outcome = running => error.output.send(verdict(outcome).to_string().as_bytes()).await,
            () = place.ended.cancelled() => error.output.send(verdict(Ok(137)).to_string().as_bytes()).await,
            () = error.output.abandoned() => {}
        }
        error.output.finish().await;
    })
}

/// The channels that are wanted, in the order of [`CHANNELS`]. `None` if the client does not open them all.
async fn open(wire: Wire, wanted: [bool; 5]) -> Option<[Option<Channel>; 5]> {
    let mut channels = [const { None }; 5];
    if wire.speaks_spdy {
        let mut streams = spdy::accept(wire.incoming, &wire.outgoing);
        while channels.iter().zip(wanted).any(|(channel, is_wanted)| is_wanted && channel.is_none()) {
            let stream = streams.recv().await?;
            let number = CHANNELS.iter().position(|name| *name == stream.header("streamtype"))?;
            channels[number] = Some(stream.channel);
        }
    } else {
        for (number, channel) in channel::numbered(wire, 5).into_iter().enumerate() {
            channels[number] = wanted[number].then_some(channel);
        }
        // Clients take an empty message to mean that they are connected.
        channels[1..].iter().flatten().next()?.output.send(&[]).await;
    }
    Some(channels)
}

async fn on_pipes(
    place: &Place,
    words: &[String],
    stdin: Option<Input>,
    stdout: Option<Output>,
    stderr: Option<Output>,
) -> io::Result<i32> {
    let pipe = |is_wanted| if is_wanted { Stdio::piped() } else { Stdio::null() };
    let mut command = place.command(words, Mode::Detached);
    command.stdin(pipe(stdin.is_some())).stdout(pipe(stdout.is_some())).stderr(pipe(stderr.is_some()));
    let mut process = Process::spawn(&mut command)?;
    let child = process.child();
    if let Some((input, writer)) = stdin.zip(child.stdin.take()) {
        tokio::spawn(input.copy_to(writer));
    }
    join(drain(child.stdout.take(), stdout), drain(child.stderr.take(), stderr)).await;
    process.wait().await
}

async fn on_terminal(
    place: &Place,
    words: &[String],
    stdin: Option<Input>,
    stdout: Option<Output>,
    sizes: Input,
) -> io::Result<i32> {
    let (near, far) = terminal::open()?;
    let mut process = {
        let mut command = place.command(words, Mode::Terminal);
        Process::spawn(command.env("TERM", "xterm").stdin(far.try_clone()?).stdout(far.try_clone()?).stderr(far))?
    };
    rustix::fs::fcntl_setfl(&near, OFlags::NONBLOCK)?;
    let (reader, writer) = (near.try_clone()?, near.try_clone()?);
    if let Some(input) = stdin {
        tokio::spawn(input.copy_to(pipe::Sender::from_owned_fd_unchecked(writer)?));
    }
    tokio::spawn(terminal::resize(near, sizes));
    drain(Some(pipe::Receiver::from_owned_fd_unchecked(reader)?), stdout).await;
    process.wait().await
}

async fn drain(reader: Option<impl AsyncRead + Unpin>, output: Option<Output>) {
    if let Some((reader, output)) = reader.zip(output) {
        output.copy_from(reader).await;
        output.finish().await;
    }
}

/// The Status from which a client reads the exit code.
fn verdict(outcome: io::Result<i32>) -> Value {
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

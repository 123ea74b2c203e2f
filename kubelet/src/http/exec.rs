//! `kubectl exec`, which runs another process in a container, and `kubectl attach`, which joins the container's own.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use axum::response::Response;
use futures_util::future::join;
use kicksled_apiserver::{ApiError, Params};
use kicksled_sandbox::Stdio;
use tokio::io::{AsyncRead, AsyncReadExt, DuplexStream};
use tokio::net::unix::pipe;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::channel::{Output, while_feeding};
use super::remote_command::{Client, Command, serve};
use super::resize::resize;
use super::{Path, PodContainer, State};
use crate::run::{Console, Handle, Launcher};

/// A client whose input has ended stays attached for this long, so that it sees the answer to its last line.
const DETACH_DELAY: Duration = Duration::from_millis(500);
/// How long the children that a command has left behind may add to its output.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);
/// The most that Linux lets a pipe hold.
const MAX_PIPE_BYTES: u64 = 1 << 20;

pub(super) async fn exec(kubelet: State, path: Path, head: Parts) -> Result<Response, ApiError> {
    let params = Params::of(&head.uri);
    let (Handle { launcher, console }, not_running) = find(&kubelet, &path, &params)?;
    let launcher = launcher.ok_or(not_running)?;
    let words = Vec::from_iter(params.all("command").map(str::to_owned));
    if words.is_empty() {
        return Err(ApiError::bad_request("give a command to run"));
    }
    serve(&head, Exec { launcher, console, words })
}

pub(super) async fn attach(kubelet: State, path: Path, head: Parts) -> Result<Response, ApiError> {
    let (Handle { launcher, console }, not_running) = find(&kubelet, &path, &Params::of(&head.uri))?;
    // A short command can exit before `kubectl run -i` has attached to it.
    if launcher.is_none() && !console.awaits_first_client() {
        return Err(not_running);
    }
    serve(&head, Attach(console))
}

/// A container's latest run, and the error to give if that has ended.
fn find(kubelet: &State, path: &Path, params: &Params) -> Result<(Handle, ApiError), ApiError> {
    let PodContainer { entry, status, is_simulated } = kubelet.container(path, params.text("container"))?;
    if is_simulated {
        return Err(ApiError::bad_request(format!(
            "pod {:?} is simulated, so there is no container to run a command in; \
             `kicksled shell` opens a shell in which Services can be reached by name",
            path.1
        )));
    }
    let not_running = ApiError::bad_request(format!("container not found ({:?}): it is not running", status.name));
    match kubelet.running_pod(&entry.key).and_then(|pod| pod.handle(&status.name)) {
        Some(handle) => Ok((handle, not_running)),
        None => Err(not_running),
    }
}

struct Exec {
    launcher: Launcher,
    console: Arc<Console>,
    words: Vec<String>,
}

impl Command for Exec {
    /// The command is killed if the client leaves, or the container ends.
    async fn run(&self, client: Client<'_>) -> io::Result<i32> {
        let stdio = match (client.has_terminal, &client.stdin) {
            (true, _) => Stdio::Terminal,
            (false, Some(_)) => Stdio::InputAndOutput,
            (false, None) => Stdio::Output,
        };
        let (mut process, pipes) = self.launcher.exec(&self.words, stdio).await?;
        let typing = join(fill(client.stdin, pipes.stdin), follow_size(client.sizes, pipes.terminal.as_ref()));
        let running = async {
            let is_over = CancellationToken::new();
            let exit = async {
                process.wait().await;
                sleep(OUTPUT_TIMEOUT).await;
                is_over.cancel();
            };
            let stdout = drain_until(&is_over, Some(pipes.stdout), client.stdout);
            while_feeding(exit, join(stdout, drain_until(&is_over, pipes.stderr, client.stderr))).await;
            process.wait().await.code
        };
        Ok(self.console.ended.run_until_cancelled(while_feeding(typing, running)).await.unwrap_or(137))
    }
}

struct Attach(Arc<Console>);

impl Command for Attach {
    /// As upstream, the exit code is left to the Pod's status.
    async fn run(&self, client: Client<'_>) -> io::Result<i32> {
        let console = &self.0;
        let input = if client.stdin.is_some() { console.input()? } else { None };
        // As upstream, a client whose input ends is detached, unless that ends the container's input too.
        let detaches = input.is_some() && !console.closes_input;
        let typing = async {
            fill(client.stdin, input).await;
            if !detaches {
                std::future::pending().await
            }
            sleep(DETACH_DELAY).await;
        };
        let [stdout, stderr] = console.outputs();
        let showing = join(drain(Some(stdout), client.stdout), drain(Some(stderr), client.stderr));
        tokio::select! {
            _ = while_feeding(follow_size(client.sizes, console.terminal.as_ref()), showing) => {}
            () = typing => {}
        }
        Ok(0)
    }
}

async fn follow_size(sizes: Option<DuplexStream>, terminal: Option<&OwnedFd>) {
    if let Some((terminal, sizes)) = terminal.zip(sizes) {
        resize(terminal, sizes).await;
    }
}

/// Until the client has sent all. What the command no longer takes is dropped.
async fn fill(input: Option<DuplexStream>, writer: Option<OwnedFd>) {
    let Some(mut input) = input else { return };
    if let Some(Ok(mut writer)) = writer.map(pipe::Sender::from_owned_fd_unchecked) {
        drop(tokio::io::copy(&mut input, &mut writer).await);
    }
    drop(tokio::io::copy(&mut input, &mut tokio::io::sink()).await);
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

/// Like [`drain`], for a pipe that a command's children may keep open. However slow the client is, it gets all that
/// was written by the time that `is_over` is cancelled.
async fn drain_until(is_over: &CancellationToken, reader: Option<pipe::Receiver>, output: Option<&Output>) {
    let Some(mut reader) = reader else { return };
    let mut buffer = vec![0; 32 << 10];
    while let Some(Ok(length @ 1..)) = is_over.run_until_cancelled(reader.read(&mut buffer)).await {
        if let Some(output) = output {
            output.send(&buffer[..length]).await;
        }
    }
    let mut unread = Vec::new();
    // This fails as soon as the pipe is empty, since it does not block.
    _ = reader.as_fd().try_clone_to_owned().and_then(|it| File::from(it).take(MAX_PIPE_BYTES).read_to_end(&mut unread));
    drain(Some(&unread[..]), output).await;
    // A child that writes to a closed pipe would be killed.
    tokio::spawn(drain(Some(reader), None));
}

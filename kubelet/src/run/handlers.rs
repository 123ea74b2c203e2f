//! Runs one hook or probe of a container.

use std::time::Duration;

use kicksled_controllers::pod_lifecycle::Handler;
use kicksled_model::api::{LifecycleHandler, Probe};
use kicksled_sandbox::Stdio;
use tokio::io::{AsyncReadExt, copy, sink};
use tokio::net::unix::pipe;
use tokio::time::{sleep, timeout};

use super::process::{Launcher, Process};
use crate::pod::environment::expand;
use crate::probes::{Failure, Target};

/// How much of a failed command's output an Event quotes, from each stream.
const MAX_OUTPUT_BYTES: u64 = 512;
/// For that output, whose pipes a child of the command may be keeping open.
const OUTPUT_TIMEOUT: Duration = Duration::from_millis(100);

/// A hook's command may leave children behind. They live for as long as the process that is returned is kept.
pub(super) async fn run(
    handler: Handler,
    target: &Target<'_>,
    launcher: &Launcher,
) -> Result<Option<Process>, Failure> {
    let lifecycle = &target.container.lifecycle;
    let (hook, probe) = match handler {
        Handler::PostStart => (lifecycle.post_start.as_ref(), None),
        Handler::PreStop => (lifecycle.pre_stop.as_ref(), None),
        Handler::Probe(kind) => (None, kind.of(target.container)),
    };
    if let Some(probe) = probe {
        let limit = Duration::from_secs(probe.timeout_seconds.unsigned_abs().into());
        timeout(limit, run_probe(probe, target, launcher)).await.map_err(|_| format!("no answer in {limit:?}"))??;
    }
    match hook {
        // As upstream, a hook's words are not expanded.
        Some(LifecycleHandler { exec: Some(exec), .. }) => match launcher {
            Launcher::Host(host) => {
                let (process, code) = host.run_hook(&exec.command).await?;
                return if code == 0 { Ok(Some(Process::Host(process))) } else { Err(exited_with(code, "")) };
            }
            Launcher::Container { .. } => run_command(&exec.command, launcher).await?,
        },
        // As upstream, any answer will do.
        Some(LifecycleHandler { http_get: Some(get), .. }) => _ = target.http(get, "kube-lifecycle/1.34").await?,
        Some(LifecycleHandler { tcp_socket: Some(socket), .. }) => target.tcp(socket).await?,
        Some(LifecycleHandler { sleep: Some(action), .. }) => {
            sleep(Duration::from_secs(action.seconds.unsigned_abs())).await;
        }
        _ => {}
    }
    Ok(None)
}

async fn run_probe(probe: &Probe, target: &Target<'_>, launcher: &Launcher) -> Result<(), Failure> {
    match probe {
        Probe { exec: Some(exec), .. } => {
            let words = exec.command.iter().map(|word| expand(word, launcher.variables()));
            run_command(&words.collect::<Result<Vec<_>, _>>()?, launcher).await
        }
        Probe { http_get: Some(get), .. } => match target.http(get, "kube-probe/1.34").await? {
            status if status.is_success() || status.is_redirection() => Ok(()),
            status => Err(format!("it answered {status}").into()),
        },
        Probe { tcp_socket: Some(socket), .. } => target.tcp(socket).await,
        Probe { grpc: Some(grpc), .. } => target.grpc(grpc).await,
        _ => Err("it has no handler".into()),
    }
}

async fn run_command(words: &[String], launcher: &Launcher) -> Result<(), Failure> {
    let (mut process, pipes) = launcher.exec(words, Stdio::Output).await?;
    let output = tokio::spawn(async { tokio::join!(beginning_of(Some(pipes.stdout)), beginning_of(pipes.stderr)) });
    match process.wait().await.code {
        0 => Ok(()),
        code => {
            let (stdout, stderr) = timeout(OUTPUT_TIMEOUT, output).await.ok().and_then(Result::ok).unwrap_or_default();
            Err(exited_with(code, String::from_utf8_lossy(&[stdout, stderr].concat()).trim()))
        }
    }
}

/// Reads to the end all the same, or the command would wait for room.
async fn beginning_of(stream: Option<pipe::Receiver>) -> Vec<u8> {
    let mut beginning = Vec::new();
    if let Some(mut stream) = stream {
        drop((&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(&mut beginning).await);
        drop(copy(&mut stream, &mut sink()).await);
    }
    beginning
}

fn exited_with(code: i32, output: &str) -> Failure {
    match output {
        "" => format!("its command exited with {code}").into(),
        _ => format!("its command exited with {code}: {output:?}").into(),
    }
}

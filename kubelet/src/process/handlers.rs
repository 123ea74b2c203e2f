//! Runs one hook or probe of a container's process.

use std::process::Stdio;
use std::time::Duration;

use kicksled_controllers::pod_lifecycle::Handler;
use kicksled_model::api::{LifecycleHandler, Probe};
use tokio::io::AsyncReadExt;
use tokio::time::{sleep, timeout};

use super::environment::expand;
use super::supervised::{Launcher, Mode, Process};
use crate::probes::{Failure, Target};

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
        Some(LifecycleHandler { exec: Some(exec), .. }) => {
            let mut process = Process(launcher.command(&exec.command, Mode::Hook).stdout(Stdio::piped()).spawn()?);
            let mut report = process.0.stdout.take().ok_or("its supervisor has no output")?;
            let code = match report.read_u8().await {
                Ok(code) => code.into(),
                Err(_) => process.wait().await?,
            };
            return succeeded(code).map(|()| Some(process));
        }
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
            let words = exec.command.iter().map(|word| expand(word, &launcher.variables));
            let words: Vec<_> = words.collect::<Result<_, _>>()?;
            succeeded(Process(launcher.command(&words, Mode::Detached).spawn()?).wait().await?)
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

fn succeeded(code: i32) -> Result<(), Failure> {
    if code == 0 { Ok(()) } else { Err(format!("its command exited with {code}").into()) }
}

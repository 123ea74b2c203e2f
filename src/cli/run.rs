//! `kicksled run`: a cluster that lasts as long as one command. Standard output is the command's alone.

use std::ffi::OsString;
use std::process::ExitCode;

use tokio::process::Command;

use super::child;
use super::flags::ClusterFlags;
use super::isolate::Isolation;
use crate::Error;
use crate::error::Context;

pub(super) async fn run(
    flags: ClusterFlags,
    command: &[OsString],
    isolation: Option<Isolation>,
) -> Result<ExitCode, Error> {
    let (program, arguments) = command.split_first().ok_or_else(|| Error::new("give a command after `--`"))?;
    let mut started = flags.start().await?;

    let mut command = Command::new(program);
    command.args(arguments).env("KUBECONFIG", &started.kubeconfig);
    if let Some(isolation) = isolation {
        isolation.let_outsiders_in().context("cannot serve clients outside the namespace")?;
        // No proxy can be reached from in here, and none is needed.
        for name in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
    }
    // The cluster stays up until the command has ended, since the command may need it to clean up.
    child::run(&mut command, &mut started.signals).await
}

//! `kicksled run`: a cluster that lasts as long as one command. Standard output is the command's alone.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::ExitCode;

use tokio::process::Command;

use super::child;
use super::isolate::Isolation;
use super::launch::Started;
use crate::cluster::Options;
use crate::error::{Context, Error};

pub(super) async fn run(
    mut flags: Options,
    command: &[OsString],
    isolation: Option<Isolation>,
) -> Result<ExitCode, Error> {
    let may_share_file = flags.kubeconfig.is_some() || flags.data_dir.is_some();
    flags.internal.has_command = true;
    let mut started = Started::with(flags).await?;

    // Another command may be using the file's current context.
    let own_text = started.cluster.kubeconfig();
    let needs_own_file = may_share_file && !kicksled_kubeconfig::is_current(&started.kubeconfig, own_text);
    let own_folder = needs_own_file.then(super::private_folder).transpose()?;
    if let Some(folder) = &own_folder {
        started.kubeconfig = folder.path().join("kubeconfig");
        let file = File::options().write(true).create_new(true).mode(0o600).open(&started.kubeconfig);
        file.and_then(|mut file| file.write_all(own_text.as_bytes()))
            .context("cannot write the command's kubeconfig")?;
    }

    let is_isolated = isolation.is_some();
    isolation.map_or(Ok(()), Isolation::let_outsiders_in).context("cannot serve clients outside the namespace")?;
    let set_variables = |command: &mut Command| {
        command.env("KUBECONFIG", &started.kubeconfig);
        // No proxy can be reached from a private network, and none is needed.
        for name in ["http_proxy", "https_proxy", "all_proxy"].into_iter().filter(|_| is_isolated) {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
    };
    // The cluster stays up until the command has ended, since the command may need it to clean up.
    child::run(command, set_variables, &mut started.signals).await
}

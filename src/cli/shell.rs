//! `kicksled shell`: the user's own shell, with the two variables that put it inside the cluster.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use super::client::ClientFlags;
use super::names::NamespaceFlag;
use super::{child, complain};
use crate::Error;
use crate::cluster::overview::{self, Overview};

/// Returns only if it fails, since the shell takes this process's place.
pub(super) fn shell(flags: ClientFlags, namespace: NamespaceFlag, command: &[OsString]) -> Result<ExitCode, Error> {
    let client = flags.connect()?;
    let namespace = namespace.or_that_of(&client);
    let gateway = client.get::<Overview>(overview::PATH)?.gateway;
    let gateway = gateway.ok_or_else(|| Error::new("this cluster has no gateway, since its proxy is switched off"))?;

    let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into());
    let (program, arguments) = command.split_first().unwrap_or((&shell, &[]));
    if command.is_empty() && std::io::stdin().is_terminal() {
        let hint = format!("in this shell, kubectl uses the cluster and http://NAME is a Service of {namespace}");
        complain(&format!("{hint}; `exit` leaves"));
    }
    let variables = kicksled_kubelet::proxy_variables(gateway, &namespace);
    let error = Command::new(program).args(arguments).env("KUBECONFIG", &client.kubeconfig).envs(variables).exec();
    Ok(child::cannot_run(program, &error))
}

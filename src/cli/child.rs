//! Running a user's command, as a shell would.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use kicksled_kubelet::{Mode, supervised};
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::process::{Child, Command};

use super::complain;
use super::signals::Signals;
use crate::error::{Context, Error};

/// Runs a program with its arguments, passes signals on to it, and ends with its exit code. On Linux, neither it nor its
/// descendants survive a `kill -9` of this process.
pub(super) async fn run(
    words: &[OsString],
    set_variables: impl FnOnce(&mut Command),
    signals: &mut Signals,
) -> Result<ExitCode, Error> {
    let (program, arguments) = words.split_first().ok_or_else(|| Error::new("give a command after `--`"))?;
    let mut command = if cfg!(target_os = "linux") { supervised(&[program], Mode::Job) } else { Command::new(program) };
    set_variables(command.args(arguments));
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Ok(cannot_run(program, &error)),
    };
    loop {
        tokio::select! {
            status = child.wait() => return Ok(exit_code(status.context("cannot wait for the command")?)),
            caught = signals.next() => if !has_reached_it(caught) { signal(&child, caught) },
        }
    }
}

pub(super) fn cannot_run(program: &OsStr, error: &io::Error) -> ExitCode {
    complain(&format!("cannot run {}: {error}", program.display()));
    ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}

pub(super) fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Ctrl-C has reached the command already, and many programs take a second one to mean "skip the clean-up".
pub(super) fn has_reached_it(signal: Signal) -> bool {
    signal == Signal::INT && rustix::termios::tcgetpgrp(io::stdin()) == Ok(getpgrp())
}

pub(super) fn signal(child: &Child, signal: Signal) {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?))
        && let Err(error) = kill_process(pid, signal)
    {
        tracing::warn!("cannot pass a signal on to the command: {error}");
    }
}

//! Starting a command under a [supervisor](super::supervisor), and ending it. Signals are all that passes between the
//! two, and the supervisor's exit code is its command's.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::{Pid, Signal};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use super::environment::Variables;
pub(crate) use super::supervisor::Mode;
use super::supervisor::{KILL_ALL, SUPERVISE, send};

/// Runs a program and its arguments under a supervisor, which passes on what the caller sets: variables, folder and
/// standard streams.
pub fn supervised(words: &[impl AsRef<OsStr>], mode: Mode) -> Command {
    let mut command = Command::new(own_binary());
    // The name keeps it from a `pkill kicksled`, which would leave nobody to clean up.
    command.arg0("pod-supervisor");
    command.args([SUPERVISE, "--", &std::process::id().to_string(), &format!("{mode:?}")]).args(words);
    if matches!(mode, Mode::Detached | Mode::Hook) {
        command.process_group(0);
    }
    command
}

/// Linux has a name for the running binary that holds even if its file has since been replaced.
fn own_binary() -> PathBuf {
    if cfg!(target_os = "linux") {
        return "/proc/self/exe".into();
    }
    // Elsewhere the supervisor is started only to say that it needs Linux.
    std::env::current_exe().unwrap_or_else(|_| "kicksled".into())
}

/// Starts processes in one container, all with the same variables and working folder.
#[derive(Clone)]
pub(crate) struct Launcher {
    pub variables: Variables,
    pub folder: PathBuf,
    /// Cancelled when the container's own process has ended, and so the others must.
    pub ended: CancellationToken,
}

impl Launcher {
    /// The command has no input and no output, unless the caller sets them.
    pub(crate) fn command(&self, words: &[String], mode: Mode) -> Command {
        let mut command = supervised(words, mode);
        command.env_clear().envs(&self.variables).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

/// A supervised command. Dropping it kills it.
pub(crate) struct Process(pub Child);

impl Process {
    /// The exit code, as a shell would give it.
    pub(crate) async fn wait(&mut self) -> io::Result<i32> {
        let status = self.0.wait().await?;
        Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
    }

    /// One that has been waited for has no id, and gets nothing.
    pub(super) fn send(&self, signal: Signal) {
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            send(pid, signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.send(KILL_ALL);
    }
}

//! Starting a command under a [supervisor](super::supervisor), and ending it. Signals are all that passes between the
//! two, and the supervisor's exit code is its command's.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

use kicksled_sandbox::{Stdio as Wanted, Streams};
use rustix::process::{Pid, Signal};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::process::Pipes;
use super::supervisor::{KILL_ALL, Mode, SUPERVISE, send};
use crate::pod::environment::Variables;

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

/// Where the processes of one container run: all have the same variables and working folder.
#[derive(Clone)]
pub(crate) struct Host {
    pub variables: Variables,
    pub folder: PathBuf,
}

impl Host {
    /// The command has no input and no output, unless the caller sets them.
    fn command(&self, words: &[String], mode: Mode) -> Command {
        let mut command = supervised(words, mode);
        command.env_clear().envs(&self.variables).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// The container's own process. Its output and its errors share a pipe, which keeps their order.
    pub(crate) fn start(&self, words: &[String]) -> io::Result<(Process, Pipes)> {
        let (output, input) = io::pipe()?;
        let child = self.command(words, Mode::Detached).stdout(input.try_clone()?).stderr(input).spawn()?;
        Ok((Process(child), Pipes::of_output(output.into())?))
    }

    pub(crate) fn exec(&self, words: &[String], stdio: Wanted) -> io::Result<(Process, Streams)> {
        if stdio == Wanted::Terminal {
            let (master, slave) = open_terminal()?;
            let mut command = self.command(words, Mode::Terminal);
            command.env("TERM", "xterm").stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
            return Ok((Process(command.spawn()?), Streams::Terminal(master)));
        }
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let (their_stdin, stdin) = (stdio == Wanted::InputAndOutput).then(io::pipe).transpose()?.unzip();
        let mut command = self.command(words, Mode::Detached);
        command.stdin(their_stdin.map_or(Stdio::null(), Stdio::from)).stdout(their_stdout).stderr(their_stderr);
        let streams = Streams::Pipes { stdin: stdin.map(OwnedFd::from), stdout: stdout.into(), stderr: stderr.into() };
        Ok((Process(command.spawn()?), streams))
    }

    /// Returns its exit code. The children that it leaves behind live for as long as the process is kept.
    pub(crate) async fn run_hook(&self, words: &[String]) -> io::Result<(Process, i32)> {
        let mut process = Process(self.command(words, Mode::Hook).stdout(Stdio::piped()).spawn()?);
        let mut report = process.0.stdout.take().ok_or_else(|| io::Error::other("its supervisor has no output"))?;
        let code = match report.read_u8().await {
            Ok(code) => code.into(),
            Err(_) => process.wait().await?,
        };
        Ok((process, code))
    }
}

/// A supervised command. Dropping it kills it.
pub(crate) struct Process(Child);

impl Process {
    /// The exit code, as a shell would give it.
    pub(crate) async fn wait(&mut self) -> io::Result<i32> {
        let status = self.0.wait().await?;
        Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
    }

    pub(crate) fn terminate(&self) {
        self.send(Signal::TERM);
    }

    /// With all of its descendants.
    pub(crate) fn kill(&self) {
        self.send(KILL_ALL);
    }

    /// One that has been waited for has no id, and gets nothing.
    fn send(&self, signal: Signal) {
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            send(pid, signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A terminal's master and slave ends. No other process that is started meanwhile inherits either.
#[cfg(target_os = "linux")]
fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    use rustix::fs::{Mode, OFlags};
    use rustix::pty::{self, OpenptFlags};

    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let name = pty::ptsname(&master, Vec::new())?;
    let slave = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    Ok((master, slave))
}

#[cfg(not(target_os = "linux"))]
fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    Err(io::Error::other("kicksled opens terminals only on Linux"))
}

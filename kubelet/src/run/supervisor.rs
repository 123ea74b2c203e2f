//! Makes sure that no descendant outlives the cluster, even after `kill -9`.
//!
//! A command is never started directly. The binary starts a small copy of itself, the *supervisor*, which starts the
//! command. Linux is asked for two things: to hand the supervisor every orphan among its descendants, however they have
//! detached themselves, and to signal it when its parent dies. Then, or when the command has ended, it kills its
//! children until it has none.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, WaitOptions, getpid, getppid, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

/// How a command relates to its terminal, and what becomes of its children.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// It shares the caller's, and so its Ctrl-C.
    Foreground,
    /// The same, and as under a shell: it gets SIGINT and SIGHUP as it does SIGTERM, and what it leaves running when
    /// it ends goes on.
    Job,
    /// It has a process group of its own, and so has its supervisor.
    Detached,
    /// The same, but what it leaves running goes on until the supervisor is ended. So the supervisor cannot exit with
    /// the command's code, and writes that to its standard output instead, as one byte.
    Hook,
    /// Its standard input is a terminal, which becomes its own.
    Terminal,
}

/// The hidden subcommand that must lead to [`supervise`], with the arguments that follow its `--`.
pub const SUPERVISE: &str = "supervise";

/// Tells a supervisor to kill everything at once. It passes SIGTERM on to its command.
pub(super) const KILL_ALL: Signal = Signal::USR1;

/// Says whether the signal could be sent.
pub(super) fn send(pid: Pid, signal: Signal) -> bool {
    kill_process(pid, signal).inspect_err(|error| tracing::warn!("cannot signal process {pid}: {error}")).is_ok()
}

/// Runs as the supervisor, and returns its command's exit code.
pub async fn supervise(arguments: &[OsString]) -> io::Result<u8> {
    let [parent, mode, program, arguments @ ..] = arguments else { return Err(ErrorKind::InvalidInput.into()) };
    let catch = |caught: Signal| signal(SignalKind::from_raw(caught.as_raw()));
    let (mut term, mut kill_all, mut child_ended) = (catch(Signal::TERM)?, catch(KILL_ALL)?, catch(Signal::CHILD)?);
    let is_in = |wanted: Mode| *mode == *format!("{wanted:?}");
    let is_job = is_in(Mode::Job);
    // A terminal sends these to the command as well, and what comes of them is the command's business. A job inherits
    // the signals that are ignored, as under `nohup`, and to catch one would undo that.
    let catch_unless_inherited = |caught| (!(is_job && is_ignored(caught))).then(|| catch(caught)).transpose();
    let (mut interrupt, mut hangup) = (catch(Signal::INT)?, catch_unless_inherited(Signal::HUP)?);
    let _quit = catch_unless_inherited(Signal::QUIT)?;
    adopt_orphans_and_watch_parent()?;
    // A parent that died before it was watched has sent no signal.
    let has_parent = || getppid().is_some_and(|pid| *parent == *pid.as_raw_nonzero().to_string());
    if !has_parent() {
        return Ok(137);
    }
    if is_in(Mode::Terminal) {
        rustix::process::setsid()?;
        rustix::process::ioctl_tiocsctty(io::stdin())?;
    }

    let mut command = std::process::Command::new(program);
    let is_hook = is_in(Mode::Hook);
    if is_in(Mode::Detached) || is_hook {
        command.process_group(0);
    }
    if is_hook {
        command.stdout(std::process::Stdio::null());
    }
    let command = match command.args(arguments).spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            let quoted = format!("{program:?}");
            eprintln!("kicksled: cannot run {}: {error}", if is_job { quoted.trim_matches('"') } else { &quoted });
            return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
        }
    };
    if is_job {
        // From here on, signals come only from the parent, and not from the terminal.
        rustix::process::setpgid(None, None)?;
    }
    let mut exit_code = None;
    let code = loop {
        if !has_parent() {
            break 137;
        }
        // Waiting fails once there are no children.
        let has_children = loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == command && exit_code.is_none() => {
                    let code = status.exit_status().unwrap_or(128 + status.terminating_signal().unwrap_or(0));
                    exit_code = Some(code.try_into().unwrap_or(u8::MAX));
                    // If nobody reads this, the supervisor is about to be ended anyway.
                    drop(io::stdout().write_all(exit_code.filter(|_| is_hook).as_slice()).and(io::stdout().flush()));
                }
                Ok(Some(_)) => {}
                result => break result.is_ok(),
            }
        };
        if let Some(code) = exit_code.filter(|_| !(is_hook && has_children)) {
            break code;
        }
        tokio::select! {
            _ = child_ended.recv() => {}
            _ = term.recv(), if exit_code.is_none() => { send(command, Signal::TERM); }
            _ = interrupt.recv(), if is_job => { send(command, Signal::INT); }
            Some(()) = async { hangup.as_mut()?.recv().await }, if is_job => { send(command, Signal::HUP); }
            _ = kill_all.recv() => break 137,
        }
    };
    if !(is_job && has_parent()) {
        kill_descendants();
    }
    Ok(code)
}

/// Whether this process was started with the signal ignored. Where the system cannot say, it is taken to be.
pub fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|mask| mask >> (signal.as_raw() - 1) & 1 != 0)
}

/// Linux also sends the signal when only the thread that started the supervisor has ended. So it is one that merely
/// wakes the supervisor, which then looks whether it still has its parent.
#[cfg(target_os = "linux")]
fn adopt_orphans_and_watch_parent() -> io::Result<()> {
    rustix::process::set_child_subreaper(Some(getpid()))?;
    Ok(rustix::process::set_parent_process_death_signal(Some(Signal::CHILD))?)
}

#[cfg(not(target_os = "linux"))]
fn adopt_orphans_and_watch_parent() -> io::Result<()> {
    Err(io::Error::other("kicksled runs processes only on Linux"))
}

/// Only children are ever signalled, since the id of a child that has not been waited for cannot be anybody else's.
/// Their own children then become the supervisor's.
fn kill_descendants() {
    let own = getpid().as_raw_nonzero().to_string();
    let is_child = |id: &String| {
        let stat = std::fs::read(format!("/proc/{id}/stat")).unwrap_or_default();
        // The name, in brackets, may hold anything. After it come the state and the parent.
        String::from_utf8_lossy(&stat).rsplit(')').next().and_then(|rest| rest.split_whitespace().nth(1)) == Some(&own)
    };
    // This fails once there are no children.
    while let Ok(reaped) = wait(WaitOptions::NOHANG) {
        if reaped.is_none() {
            let children = crate::folders::names_in("/proc".as_ref()).filter(is_child);
            let children = children.filter_map(|id| Pid::from_raw(id.parse().ok()?));
            let killed = children.filter(|child| send(*child, Signal::KILL)).count();
            // What is left has become another user, and is beyond reach.
            if killed == 0 || wait(WaitOptions::empty()).is_err() {
                return;
            }
        }
    }
}

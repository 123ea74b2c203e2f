//! Running other programs, and what Linux says of them.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use nix::time::clock_getcpuclockid;
use rustix::process::{Pid, Signal, kill_process};

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// A child that is stopped when this is dropped.
pub(crate) struct Server(Child);

impl Server {
    pub(crate) fn start(command: &mut Command, is_ready: impl Fn() -> bool) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let mut server = Self(command.stdout(Stdio::null()).spawn().with_context(|| format!("cannot run {program}"))?);
        let deadline = Instant::now() + TIMEOUT;
        while !is_ready() {
            ensure!(server.0.try_wait()?.is_none(), "{program} ended before it was ready");
            ensure!(Instant::now() < deadline, "{program} was not ready in {TIMEOUT:?}");
            thread::sleep(POLL_INTERVAL);
        }
        Ok(server)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let asked = kill_process(Pid::from_child(&self.0), Signal::TERM).map_err(std::io::Error::from);
        if let Err(error) = asked.and_then(|()| self.0.wait()) {
            eprintln!("bench: cannot stop a server: {error}");
        }
    }
}

pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub(crate) fn number<T: FromStr>(text: &str) -> Result<T> {
    text.trim().parse().ok().with_context(|| format!("{text:?} is not a number"))
}

/// The pages of the programs' own code count too.
pub(crate) fn resident_mebibytes(pids: &[u32]) -> Result<f64> {
    let kibibytes = |pid: &u32| Status::read(&Path::new("/proc").join(pid.to_string()))?.number("VmRSS");
    Ok(pids.iter().map(kibibytes).sum::<Result<u64>>()? as f64 / 1024.0)
}

/// How long the processes have run, in the kernel too, and in threads that have ended.
pub(crate) fn cpu_seconds(pids: &[u32]) -> Result<f64> {
    let of = |pid: &u32| clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.cast_signed()))?.now().map(Duration::from);
    Ok(pids.iter().map(of).sum::<nix::Result<Duration>>()?.as_secs_f64())
}

/// Each thread's folder in `/proc`.
pub(crate) fn threads(pids: &[u32]) -> Result<Vec<PathBuf>> {
    let tasks = pids.iter().map(|pid| fs::read_dir(format!("/proc/{pid}/task")).context("a process has ended"));
    tasks.collect::<Result<Vec<_>>>()?.into_iter().flatten().map(|thread| Ok(thread?.path())).collect()
}

/// A process, its children, and theirs.
pub(crate) fn with_descendants(pid: u32) -> Result<Vec<u32>> {
    let mut all = vec![pid];
    for thread in threads(&[pid])? {
        // A thread that has just ended has no children.
        for child in fs::read_to_string(thread.join("children")).unwrap_or_default().split_whitespace() {
            all.extend(with_descendants(number(child)?)?);
        }
    }
    Ok(all)
}

/// The `status` file of a process or a thread.
pub(crate) struct Status(String);

impl Status {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        fs::read_to_string(folder.join("status")).map(Self).with_context(|| format!("cannot read {folder:?}'s status"))
    }

    pub(crate) fn text(&self, name: &str) -> Result<&str> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.map(str::trim).with_context(|| format!("a process has no {name}, so it has ended"))
    }

    pub(crate) fn number(&self, name: &str) -> Result<u64> {
        number(self.text(name)?.trim_end_matches("kB"))
    }
}

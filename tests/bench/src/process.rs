//! Running other programs, and what Linux says of them.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use nix::time::clock_getcpuclockid;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

use crate::{ensure, failed};

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_micros(100);

/// A child that is stopped when this is dropped.
pub(crate) struct Server(Child);

impl Server {
    pub(crate) fn start(command: &mut Command, is_ready: impl Fn() -> bool) -> io::Result<Self> {
        let program = PathBuf::from(command.get_program());
        let mut server = Self(command.stdout(Stdio::null()).spawn().map_err(failed("run", &program))?);
        let (deadline, program) = (Instant::now() + TIMEOUT, program.display());
        while !is_ready() {
            ensure(server.0.try_wait()?.is_none(), || format!("{program} ended before it was ready"))?;
            ensure(Instant::now() < deadline, || format!("{program} was not ready in {TIMEOUT:?}"))?;
            thread::sleep(POLL);
        }
        Ok(server)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let asked = kill_process(Pid::from_child(&self.0), Signal::TERM).map_err(io::Error::from);
        if let Err(error) = asked.and_then(|()| self.0.wait()) {
            eprintln!("bench: cannot stop a server: {error}");
        }
    }
}

pub(crate) fn output_of(command: &mut Command) -> io::Result<String> {
    let output = command.stderr(Stdio::inherit()).output().map_err(failed("run", Path::new(command.get_program())))?;
    ensure(output.status.success(), || format!("{} ended with {}", command.get_program().display(), output.status))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub(crate) fn number<T: FromStr>(text: &str) -> io::Result<T> {
    text.trim().parse().map_err(|_| io::Error::other(format!("{text:?} is not a number")))
}

/// Thousands of watchers each have a connection.
pub(crate) fn raise_descriptor_limit() -> io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

/// The pages of the programs' own code count too.
pub(crate) fn resident_mebibytes(pids: &[u32]) -> io::Result<f64> {
    let kibibytes = |pid: &u32| Status::read(&Path::new("/proc").join(pid.to_string()))?.number("VmRSS");
    Ok(pids.iter().map(kibibytes).sum::<io::Result<u64>>()? as f64 / 1024.0)
}

/// How long the processes have run, in the kernel too, and in threads that have ended.
pub(crate) fn cpu_seconds(pids: &[u32]) -> io::Result<f64> {
    let of = |pid: &u32| clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.cast_signed()))?.now().map(Duration::from);
    Ok(pids.iter().map(of).sum::<nix::Result<Duration>>()?.as_secs_f64())
}

/// Each thread's folder in `/proc`.
pub(crate) fn threads(pids: &[u32]) -> io::Result<Vec<PathBuf>> {
    let mut threads = Vec::new();
    for folder in pids.iter().map(|pid| PathBuf::from(format!("/proc/{pid}/task"))) {
        for thread in fs::read_dir(&folder).map_err(failed("list", &folder))? {
            threads.push(thread?.path());
        }
    }
    Ok(threads)
}

/// The `status` file of a process or a thread.
pub(crate) struct Status(String);

impl Status {
    pub(crate) fn read(folder: &Path) -> io::Result<Self> {
        fs::read_to_string(folder.join("status")).map(Self).map_err(failed("read the status in", folder))
    }

    pub(crate) fn text(&self, name: &str) -> io::Result<&str> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.map(str::trim).ok_or_else(|| io::Error::other(format!("a process has no {name}, so it has ended")))
    }

    pub(crate) fn number(&self, name: &str) -> io::Result<u64> {
        number(self.text(name)?.trim_end_matches("kB"))
    }
}

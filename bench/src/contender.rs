//! Starts either cluster on a new data directory, and stops it when it is dropped.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use tempfile::TempDir;

use crate::failed;

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_micros(100);

pub(crate) enum Contender {
    /// With the path of its binary.
    Kicksled(PathBuf),
    /// etcd, kube-apiserver and kube-controller-manager, with the path of the script that runs them.
    Upstream(PathBuf),
}

pub(crate) struct Running {
    pub time_to_ready: Duration,
    pub pids: Vec<u32>,
    /// Only of a cluster that can run Pods.
    pub kubeconfig: Option<PathBuf>,
    /// The folder in which envtest finds its programs.
    pub assets: PathBuf,
    _processes: Processes,
    /// Last, so that it outlasts the processes.
    _folder: TempDir,
}

enum Processes {
    Child(Child),
    /// With the command that stops them.
    Detached(Command),
}

impl Contender {
    pub(crate) fn start(&self, scratch: &Path) -> io::Result<Running> {
        let folder = TempDir::with_prefix_in("bench-", scratch)?;
        match self {
            Self::Kicksled(binary) => start_kicksled(binary, folder).map_err(failed("start", binary)),
            Self::Upstream(script) => start_upstream(script, folder).map_err(failed("start upstream with", script)),
        }
    }
}

fn start_kicksled(binary: &Path, folder: TempDir) -> io::Result<Running> {
    let data = folder.path().join("data");
    let mut command = Command::new(binary);
    command.args(["up", "--port", "0", "--data-dir"]).arg(&data).stdout(Stdio::null());

    let began = Instant::now();
    let mut child = command.spawn()?;
    let kubeconfig = data.join("kubeconfig");
    let ready = wait_for(&kubeconfig, &mut child).map(|()| began.elapsed());
    let (pids, processes) = (vec![child.id()], Processes::Child(child));
    let assets =
        output_of(Command::new(binary).arg("envtest").env("XDG_CACHE_HOME", std::path::absolute(folder.path())?))?
            .into();
    Ok(Running {
        time_to_ready: ready?,
        pids,
        assets,
        kubeconfig: Some(kubeconfig),
        _processes: processes,
        _folder: folder,
    })
}

fn wait_for(kubeconfig: &Path, child: &mut Child) -> io::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !kubeconfig.exists() {
        if let Some(status) = child.try_wait()? {
            return Err(io::Error::other(format!("it ended with {status}")));
        }
        if Instant::now() > deadline {
            return Err(io::Error::other(format!("it wrote no kubeconfig in {PATIENCE:?}")));
        }
        thread::sleep(POLL);
    }
    Ok(())
}

fn start_upstream(script: &Path, folder: TempDir) -> io::Result<Running> {
    let data = folder.path().join("data");
    let reference = |verb| {
        let mut command = Command::new(script);
        command.arg(verb).arg(&data).stdout(Stdio::null());
        command
    };
    // First, since a start that fails may leave some of them running.
    let processes = Processes::Detached(reference("down"));
    succeed(&mut reference("up"))?;

    let read = |name| fs::read_to_string(data.join(name));
    let time_to_ready = Duration::try_from_secs_f64(number(&read("seconds-to-ready")?)?).map_err(io::Error::other)?;
    let pids = read("pids")?.lines().map(number).collect::<io::Result<_>>()?;
    let assets = output_of(Command::new(script).arg("bin"))?.into();
    Ok(Running { time_to_ready, pids, assets, kubeconfig: None, _processes: processes, _folder: folder })
}

impl Drop for Processes {
    fn drop(&mut self) {
        let stopped = match self {
            Self::Child(child) => child.kill().and_then(|()| child.wait()).map(drop),
            Self::Detached(stop) => succeed(stop),
        };
        if let Err(error) = stopped {
            eprintln!("bench: cannot stop a cluster: {error}");
        }
    }
}

fn succeed(command: &mut Command) -> io::Result<()> {
    let status = command.status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("it ended with {status}"))) }
}

pub(crate) fn output_of(command: &mut Command) -> io::Result<String> {
    let output = command.stderr(Stdio::inherit()).output().map_err(failed("run", Path::new(command.get_program())))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        false => Err(io::Error::other(format!("{} ended with {}", command.get_program().display(), output.status))),
    }
}

pub(crate) fn number<T: FromStr>(text: &str) -> io::Result<T> {
    text.trim().parse().map_err(|_| io::Error::other(format!("{text:?} is not a number")))
}

/// What Linux says of a process or a thread, in the `status` file of its folder in `/proc`.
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

//! Starts either cluster on a new data directory, and stops it when it is dropped. Both sync every write.

use std::any::Any;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use tempfile::TempDir;

use crate::Flags;
use crate::client::Api;
use crate::process::{Server, number, output_of};

const SIMULATED: (&str, &str) = ("KICKSLED_RUNTIME", "simulated");

pub(crate) struct Running {
    pub time_to_ready: Duration,
    pub pids: Vec<u32>,
    pub api: Api,
    /// Dropping this stops them.
    processes: Box<dyn Any>,
    /// Last, so that it outlasts the processes.
    pub folder: TempDir,
}

/// The command that stops upstream.
struct StopOnDrop(Command);

impl Running {
    /// One whose Pods are simulated.
    pub(crate) fn kicksled(flags: &Flags) -> Result<Self> {
        Self::kicksled_in(flags, TempDir::with_prefix_in("bench-", &flags.scratch)?, [SIMULATED])
    }

    /// One whose Pods run their images, from the store in that cache folder.
    pub(crate) fn kicksled_by_default(flags: &Flags, cache: Option<&Path>) -> Result<Self> {
        let cache = cache.map(|cache| ("XDG_CACHE_HOME", cache));
        Self::kicksled_in(flags, TempDir::with_prefix_in("bench-", &flags.scratch)?, cache)
    }

    /// Stops a kicksled, and starts it again on its data.
    pub(crate) fn restarted(self, flags: &Flags) -> Result<Self> {
        drop(self.processes);
        Self::kicksled_in(flags, self.folder, [SIMULATED])
    }

    /// It is ready when its kubeconfig appears, by when its controllers have settled.
    fn kicksled_in(
        flags: &Flags,
        folder: TempDir,
        variables: impl IntoIterator<Item = (&'static str, impl AsRef<OsStr>)>,
    ) -> Result<Self> {
        let data = folder.path().join("data");
        let kubeconfig = data.join("kubeconfig");
        if kubeconfig.exists() {
            fs::remove_file(&kubeconfig)?;
        }
        let mut command = Command::new(&flags.kicksled);
        command.args(["up", "--port", "0", "--data-dir"]).arg(&data).env_remove(SIMULATED.0).envs(variables);

        let began = Instant::now();
        let server = Server::start(&mut command, || kubeconfig.exists())?;
        let (time_to_ready, pids) = (began.elapsed(), vec![server.pid()]);
        Ok(Self { time_to_ready, pids, api: Api::of(&kubeconfig)?, processes: Box::new(server), folder })
    }

    /// etcd, kube-apiserver and kube-controller-manager. They count as ready when `/readyz` answers, which is before
    /// the last of them has started.
    pub(crate) fn upstream(flags: &Flags) -> Result<Self> {
        let folder = TempDir::with_prefix_in("bench-", &flags.scratch)?;
        let data = folder.path().join("data");
        let reference = |verb| {
            let mut command = Command::new(&flags.reference);
            command.arg(verb).arg(&data);
            command
        };
        // First, since a start that fails may leave some of them running.
        let processes = Box::new(StopOnDrop(reference("down")));
        let api = Api::of(Path::new(&output_of(&mut reference("up"))?))?;

        let read = |name| fs::read_to_string(data.join(name));
        let seconds = number(&read("seconds-to-ready")?)?;
        let pids = read("pids")?.lines().map(number).collect::<Result<_>>()?;
        Ok(Self { time_to_ready: Duration::from_secs_f64(seconds), pids, api, processes, folder })
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if let Err(error) = output_of(&mut self.0) {
            eprintln!("bench: cannot stop upstream: {error:#}");
        }
    }
}

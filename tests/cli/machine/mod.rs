//! Starts and stops the binary.
//!
//! A [`Machine`] is a temporary folder that holds all that the binary may touch: its working directory, its home and
//! its temporary folder. A command line is given as one string, and split at its spaces.

pub(crate) mod hardship;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

use crate::api::Api;

/// Only turns a hang into a failure: no test that passes waits for it.
const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) async fn with_timeout<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, future).await.expect("kicksled should not hang")
}

/// Nothing tells of the end of a process that is not one's child, so this has to look again and again.
pub(crate) async fn has_gone(id: &str) {
    with_timeout(async {
        while Path::new("/proc").join(id).exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

/// The long runs name a release build.
fn binary() -> String {
    std::env::var("KICKSLED").unwrap_or_else(|_| env!("CARGO_BIN_EXE_kicksled").to_owned())
}

pub(crate) struct Machine(TempDir);

impl Machine {
    pub(crate) fn new() -> Self {
        let machine = Self(TempDir::new().unwrap());
        for folder in ["home", "tmp"] {
            fs::create_dir(machine.path(folder)).unwrap();
        }
        machine
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The names in a folder, in order.
    pub(crate) fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// For a test that has to add to the command before it [spawns](Process::spawn) it.
    pub(crate) fn command(&self, line: &str) -> Command {
        self.confine(Command::new(binary()), line)
    }

    /// As [`Machine::spawn`], after a shell's `ulimit` or `umask`.
    pub(crate) fn spawn_after(&self, setting: &str, line: &str) -> Process {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"{setting} && exec "$0" "$@""#), &binary()]);
        Process::spawn(&mut self.confine(shell, line))
    }

    fn confine(&self, mut command: Command, line: &str) -> Command {
        command.args(line.split_whitespace()).current_dir(self.path("")).env_clear();
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs([("HOME", "home"), ("XDG_DATA_HOME", "data"), ("TMPDIR", "tmp")].map(|(k, v)| (k, self.path(v))));
        // These tests must need neither user namespaces nor a registry.
        command.env("KICKSLED_RUNTIME", "simulated");
        command
    }

    pub(crate) fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(line))
    }

    /// Runs a command that ends by itself.
    pub(crate) async fn run(&self, line: &str) -> Ended {
        self.spawn(line).wait().await
    }

    /// Runs `kicksled up` with these flags, until it says that it is ready.
    pub(crate) async fn up(&self, flags: &str) -> Up {
        self.spawn(&format!("up {flags}")).ready().await
    }
}

/// The binary, running. It is killed if dropped.
pub(crate) struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
    /// A file, because a pipe that nobody reads would fill.
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(stderr.path()).unwrap());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, stderr }
    }

    /// Writes all of its standard input.
    pub(crate) async fn feed(mut self, input: &str) -> Self {
        self.child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        self
    }

    /// The next line of its standard output.
    pub(crate) async fn line(&mut self) -> String {
        let mut line = String::new();
        let length = with_timeout(self.stdout.read_line(&mut line)).await.unwrap();
        assert_ne!(length, 0, "kicksled ended early: {}", self.stderr());
        line.trim().to_owned()
    }

    /// Reads what `up` prints, and follows its advice on how to connect.
    pub(crate) async fn ready(mut self) -> Up {
        let mut banner = Vec::new();
        while banner.last().is_none_or(|line| line != "Press Ctrl-C to stop.") {
            banner.push(self.line().await);
        }
        let exported = banner.iter().find_map(|line| line.strip_prefix("export KUBECONFIG=")).unwrap();
        let kubeconfig = PathBuf::from(exported.trim_matches('\''));
        Up { api: Api::connect(&kubeconfig).await, kubeconfig, banner, process: self }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.child.id().unwrap().try_into().unwrap()).unwrap(), signal).unwrap();
    }

    /// Waits for it to end, with its standard input left open.
    pub(crate) async fn wait(mut self) -> Ended {
        let mut stdout = String::new();
        with_timeout(self.stdout.read_to_string(&mut stdout)).await.unwrap();
        Ended { status: with_timeout(self.child.wait()).await.unwrap(), stdout, stderr: self.stderr() }
    }

    fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }
}

/// `kicksled up`, ready.
pub(crate) struct Up {
    pub api: Api,
    pub kubeconfig: PathBuf,
    pub banner: Vec<String>,
    process: Process,
}

impl Up {
    pub(crate) async fn create(&self, collection: &str, object: Value) {
        let (code, body) = self.api.send("POST", collection, "application/json", &object.to_string()).await;
        assert_eq!(code, 201, "{body}");
    }

    /// Sends any signal, and waits for the end.
    pub(crate) async fn end(self, signal: Signal) -> Ended {
        self.process.signal(signal);
        self.process.wait().await
    }

    /// Presses Ctrl-C, and expects a clean exit.
    pub(crate) async fn stop(self) -> Ended {
        let ended = self.end(Signal::INT).await;
        assert!(ended.status.success(), "{ended:?}");
        ended
    }
}

#[derive(Debug)]
pub(crate) struct Ended {
    pub status: ExitStatus,
    /// What had not been read yet.
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    /// Why it would not start, which must be one line and all that it said.
    #[track_caller]
    pub(crate) fn refusal(&self) -> &str {
        assert_eq!((self.status.code(), &*self.stdout, self.stderr.lines().count()), (Some(1), "", 1), "{self:?}");
        self.stderr.trim_end().strip_prefix("kicksled: ").unwrap()
    }
}

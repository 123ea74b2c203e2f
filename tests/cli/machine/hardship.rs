//! For tests in which the binary has a hard time: it runs under another program, may be refused, or has its files
//! copied about.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tokio::io::AsyncBufReadExt;
use tokio::process::Command;

use super::{Ended, Machine, Process, Up, with_timeout};

/// Every file below a folder, by its path from there.
pub(crate) type Files = BTreeMap<PathBuf, Vec<u8>>;

pub(crate) fn files_in(folder: &Path) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(files_in(&entry.path()).into_iter().map(|(below, bytes)| (name.join(below), bytes)));
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

/// A number that the environment may set, to make a test longer or to play it with another seed.
pub(crate) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

impl Machine {
    pub(crate) fn with_files(folder: &str, files: &Files) -> Self {
        let machine = Self::new();
        for (name, bytes) in files {
            machine.write(&format!("{folder}/{}", name.display()), bytes);
        }
        machine
    }

    /// Runs the binary through a program that ends by becoming it.
    pub(crate) fn spawn_under(&self, program: &str, arguments: &[&str], line: &str) -> Process {
        let plain = self.command(line).into_std();
        let mut command = Command::new(program);
        command.args(arguments).arg(plain.get_program()).args(plain.get_args()).current_dir(self.path(""));
        command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Process::spawn(&mut command)
    }
}

impl Process {
    pub(crate) async fn ready_or_refused(mut self) -> Result<Up, String> {
        if !with_timeout(self.stdout.fill_buf()).await.unwrap().is_empty() {
            return Ok(self.ready().await);
        }
        let ended = self.wait().await;
        Err(Ended { stderr: ended.log().join("\n"), ..ended }.refusal().to_owned())
    }
}

impl Up {
    pub(crate) fn id(&self) -> u32 {
        self.process.child.id().unwrap()
    }

    /// Sends a signal, and does not wait.
    pub(crate) fn signal(&self, signal: rustix::process::Signal) {
        self.process.signal(signal);
    }
}

impl Ended {
    /// What it logged, but for the warning that another test took its addresses while it was down.
    pub(crate) fn log(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| !line.contains("may clash with another's")).collect()
    }
}

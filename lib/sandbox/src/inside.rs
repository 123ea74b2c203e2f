//! Starts a helper: the same binary, run again as root of a new user namespace.
//!
//! The helper makes the namespace, says so with one byte on its output, and waits for one byte on its input. In
//! between, its parent writes the id mapping, which a process cannot do for itself.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::{env, fs};

use crate::{Context, Ids, platform};

/// The first argument of every helper.
const HELPER: &str = "--container-helper";

/// The byte of both sides of the handshake.
pub(crate) const READY: u8 = 0;

/// Runs tasks on files that may belong to a container's users, which the user cannot read or remove from outside.
#[derive(Clone, Debug)]
pub struct Inside {
    binary: PathBuf,
    ids: Ids,
}

impl Inside {
    pub fn new(binary: impl Into<PathBuf>) -> io::Result<Self> {
        Ok(Self { binary: binary.into(), ids: Ids::detect() })
    }

    pub(crate) fn with_fewest_ids(self) -> Self {
        Self { ids: self.ids.fewest(), ..self }
    }

    pub fn ids(&self) -> &Ids {
        &self.ids
    }

    /// Starts a task whose root is `folder`, with all three streams piped. It blocks for a few milliseconds.
    pub fn spawn(&self, task: &str, args: &[&OsStr], folder: &Path) -> io::Result<Child> {
        let mut command = self.command(task, &std::path::absolute(folder)?);
        let mut child = self.start(command.args(args).stdin(Stdio::piped()).stderr(Stdio::piped()))?;
        child.stdin.as_mut().expect("it is piped").write_all(&[READY])?;
        Ok(child)
    }

    /// Removes a file or a tree, whoever in a container owns it. It need not exist.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let step = format!("cannot remove {}", path.display());
        match remove_tree(path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            result => return result.context(step),
        }
        let path = std::path::absolute(path)?;
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput).context(&step)?;
        let output = self.spawn("remove", &[name], parent).and_then(Child::wait_with_output).context(&step)?;
        let failed = || io::Error::other(format!("{step}: {}", String::from_utf8_lossy(&output.stderr).trim()));
        output.status.success().then_some(()).ok_or_else(failed)
    }

    /// Moves this process, which must have one thread, into a new user namespace. It keeps its ids there, and can still
    /// give containers all of theirs. Only a process outside can write such a map, so a helper makes the namespace.
    #[cfg(target_os = "linux")]
    pub fn enter_unchanged(&self) -> io::Result<()> {
        let mut child = self.command("check", Path::new("")).stdin(Stdio::piped()).spawn()?;
        let mapped = self.await_namespace(&mut child).and_then(|()| self.ids.map_unchanged(child.id()));
        let namespace = mapped.and_then(|()| fs::File::open(format!("/proc/{}/ns/user", child.id())));
        // This closes its input, at which it exits.
        child.wait()?;
        Ok(nix::sched::setns(namespace?, nix::sched::CloneFlags::CLONE_NEWUSER)?)
    }

    /// With an empty `folder`, the task only gets its namespace, and does the rest itself.
    pub(crate) fn command(&self, task: &str, folder: &Path) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg0("kicksled").args([HELPER, task]).arg(folder).env_clear().stdout(Stdio::piped());
        command
    }

    /// Returns a helper that is mapped, and waits for [`READY`].
    pub(crate) fn start(&self, command: &mut Command) -> io::Result<Child> {
        let mut child = command.spawn().context(format_args!("cannot run {}", self.binary.display()))?;
        match self.await_namespace(&mut child).and_then(|()| self.ids.map(child.id())) {
            Ok(()) => Ok(child),
            Err(error) => child.kill().and(child.wait()).and(Err(error)),
        }
    }

    fn await_namespace(&self, child: &mut Child) -> io::Result<()> {
        let (output, mut answer) = (child.stdout.as_mut().expect("it is piped"), Vec::new());
        output.take(1).read_to_end(&mut answer)?;
        match answer[..] {
            [READY] => Ok(()),
            [] => Err(io::Error::other(format!("{} is not this version of kicksled", self.binary.display()))),
            _ => {
                output.take(1000).read_to_end(&mut answer).and(Err(io::Error::other(String::from_utf8_lossy(&answer))))
            }
        }
    }
}

pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    let remove = |found: fs::Metadata| if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match fs::symlink_metadata(path).and_then(remove) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// `None` for an ordinary command line. In a helper, it enters the user namespace and makes the task's folder the root,
/// so that no link leads out of it. Then it returns the task's name and arguments.
pub fn task() -> Option<io::Result<(String, Vec<OsString>)>> {
    let mut words = env::args_os().skip(1);
    words.next().filter(|word| word == HELPER)?;
    let (name, folder) = (words.next()?.into_string().ok()?, PathBuf::from(words.next()?));
    let folder = Some(folder.as_path()).filter(|path| !path.as_os_str().is_empty());
    Some(enter(folder).map(|()| (name, words.collect())))
}

fn enter(folder: Option<&Path>) -> io::Result<()> {
    let go_to = |path: &Path| env::set_current_dir(path).context(format_args!("cannot open {}", path.display()));
    // The machine's root can enter other users' folders only before this, and a user those of subordinate ids only after.
    let is_there = folder.is_some_and(|path| go_to(path).is_ok());
    let unshared = platform::unshare_user();
    let answer = unshared.as_ref().map_or_else(|error| error.to_string().into_bytes(), |()| vec![READY]);
    // Neither stream is buffered here, since the rest of both belongs to the task.
    rustix::io::write(io::stdout(), &answer)?;
    if unshared.is_err() || rustix::io::read(io::stdin(), &mut [0])? == 0 {
        // The parent has the cause, or is gone.
        std::process::exit(1);
    }
    if let Some(path) = folder {
        if !is_there {
            go_to(path)?;
        }
        std::os::unix::fs::chroot(".").context("cannot change the root folder")?;
        platform::become_root()?;
    }
    Ok(())
}

/// Runs one of this crate's own tasks, or returns `None` for any other name.
pub fn run_task(name: &str, args: &[OsString]) -> Option<ExitCode> {
    let result = match (name, args) {
        ("remove", [path]) => remove_tree(path.as_ref()),
        _ => platform::run_task(name, args)?,
    };
    Some(result.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

//! Folders in the system's temporary folder. They hold tokens and Secrets, so not even `kill -9` may leave them behind.
//!
//! Each has a shell beside it, which waits for its owner to die, and removes it. If that is killed too, the user's next
//! cluster does it. A folder is locked for as long as its owner lives, which tells the abandoned ones from the rest.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{is_numbered, names_in, remove_tree, warn_unless_removed};

/// It is followed by 32 random hexadecimal digits, so no user's own folder has such a name.
const PREFIX: &str = "kicksled-tmp-";

/// A folder that only its owner can enter. Dropping it removes it.
pub struct TemporaryFolder {
    path: PathBuf,
    binary: Option<PathBuf>,
    remover: Option<Child>,
    _lock: File,
}

impl TemporaryFolder {
    /// The hidden argument that makes the binary [remove abandoned folders](Self::remove_abandoned_with), and exit.
    pub const SWEEP: &str = "remove-abandoned-folders";

    pub fn new() -> io::Result<Self> {
        Self::at(Self::new_path()?, None)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes those of this user's whose owner has died. With kicksled's binary, containers' files go too.
    pub fn remove_abandoned_with(binary: Option<&Path>) {
        let (parent, user) = (std::env::temp_dir(), rustix::process::geteuid().as_raw());
        for name in names_in(&parent).filter(|name| is_numbered(name, PREFIX, 32)) {
            let path = parent.join(name);
            if fs::symlink_metadata(&path).is_ok_and(|found| found.is_dir() && found.uid() == user)
                && let Ok(folder) = File::open(&path)
                && folder.try_lock().is_ok()
            {
                warn_unless_removed(&path, remove_tree(&path, binary));
            }
        }
    }

    pub(super) fn new_path() -> io::Result<PathBuf> {
        let random = ring::rand::generate(&ring::rand::SystemRandom::new());
        let random = random.map_err(|_| io::Error::other("the system gives no random numbers"))?.expose();
        std::path::absolute(std::env::temp_dir().join(format!("{PREFIX}{:032x}", u128::from_ne_bytes(random))))
    }

    pub(super) fn at(path: PathBuf, binary: Option<PathBuf>) -> io::Result<Self> {
        // Until it is locked, another start may take it for abandoned.
        let lock = loop {
            DirBuilder::new().mode(0o700).create(&path)?;
            let folder = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            // Where nothing can be locked, nothing is taken for abandoned either.
            if let Err(error) = folder.lock() {
                tracing::debug!("cannot lock {}: {error}", path.display());
            }
            if path.exists() {
                break folder;
            }
        };
        let remover = start_remover(&path, binary.as_deref())
            .inspect_err(|error| tracing::debug!("cannot start /bin/sh: {error}"));
        Ok(Self { path, binary, remover: remover.ok(), _lock: lock })
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        warn_unless_removed(&self.path, remove_tree(&self.path, self.binary.as_deref()));
        if let Some(Err(error)) = self.remover.as_mut().map(|remover| remover.kill().and_then(|()| remover.wait())) {
            tracing::debug!("cannot end the shell that waits to remove {}: {error}", self.path.display());
        }
    }
}

/// Its input ends when this process does. It has a group of its own, so that a signal to this one's spares it.
fn start_remover(path: &Path, binary: Option<&Path>) -> io::Result<Child> {
    // Folders may be read-only, and a process that has not been killed yet may still add files. Only the binary
    // can remove what belongs to a container's users.
    const SCRIPT: &str = r#"read -r line
        for attempt in 1 2 3; do
            command -p rm -rf -- "$FOLDER" && exit
            command -p find "$FOLDER" -type d ! -perm -700 -exec /bin/sh -c 'command -p chmod u+rwx "$0"' {} ';'
            [ -x "$BINARY" ] && TMPDIR="${FOLDER%/*}/" "$BINARY" "$SWEEP"
        done"#;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).env_clear().env("FOLDER", path).env("SWEEP", TemporaryFolder::SWEEP);
    // For the shell, `/proc/self/exe` would be the shell. The helper finds `newuidmap` on the PATH.
    shell.env("BINARY", binary.and_then(|binary| binary.canonicalize().ok()).unwrap_or_default());
    shell.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    shell.current_dir("/").process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    spawn_with_file_rights(&mut shell)
}

/// Under `--isolate`, this process may remove containers' files, but a program that it runs would lose that right, and
/// could not start a helper either. Capabilities belong to a thread, so one is made to pass them on.
#[cfg(target_os = "linux")]
fn spawn_with_file_rights(command: &mut Command) -> io::Result<Child> {
    use rustix::thread::{self, CapabilitySet, CapabilitySets};
    let (held, wanted) = (thread::capabilities(None)?, CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER);
    if rustix::process::geteuid().is_root() || !held.permitted.contains(wanted) {
        return command.spawn();
    }
    let spawn = || {
        thread::set_capabilities(None, CapabilitySets { inheritable: wanted, ..held })?;
        wanted.iter().try_for_each(|capability| thread::configure_capability_in_ambient_set(capability, true))?;
        command.spawn()
    };
    std::thread::scope(|scope| scope.spawn(spawn).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(not(target_os = "linux"))]
fn spawn_with_file_rights(command: &mut Command) -> io::Result<Child> {
    command.spawn()
}

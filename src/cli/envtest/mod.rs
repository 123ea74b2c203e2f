//! A drop-in for controller-runtime's envtest.
//!
//! envtest runs two programs from a folder, `etcd` and `kube-apiserver`. Here both are links to this binary, which goes by
//! the name that it was called. As [`etcd`] it only says where the objects are to be kept, and as [`apiserver`] it is
//! the cluster. `kicksled envtest` makes the links, and points a command at them.

mod apiserver;
mod arguments;
mod etcd;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tokio::process::Command;

use self::arguments::Arguments;
use super::output::{complain, say};
use super::signals::Signals;
use super::{block_on, child};
use crate::error::{Context, Error};

const ETCD: &str = "etcd";
const APISERVER: &str = "kube-apiserver";

/// A file beside the links that are made for one command. envtest throws its programs' output away, so an API server
/// notes here whatever its user should hear, and that it has started.
const JOURNAL: &str = "journal";
const STARTED: &str = "started";

/// If this binary was called by one of envtest's names, acts as that program.
pub(super) fn act_as_called() -> Option<Result<(), Error>> {
    let mut words = std::env::args_os();
    let called = PathBuf::from(words.next()?);
    let name = [ETCD, APISERVER].into_iter().find(|name| called.ends_with(name))?;
    let arguments = Arguments::parse(words);
    // envtest searches this for flags that it might add, so none is listed.
    if arguments.wants_help() {
        say([format!("This is kicksled, standing in for {name} under envtest. See `kicksled envtest --help`.")]);
        return Some(Ok(()));
    }
    super::logging::start(0);
    let journal = Journal(File::options().append(true).open(called.with_file_name(JOURNAL)).ok());
    let outcome =
        if name == ETCD { block_on(etcd::serve(arguments)) } else { block_on(apiserver::serve(arguments, &journal)) };
    Some(outcome.inspect_err(|error| journal.note(&format!("{name} could not start: {error}"))))
}

struct Journal(Option<File>);

impl Journal {
    fn note(&self, line: &str) {
        // One write, since many servers may share the file.
        if let Some(Err(error)) = self.0.as_ref().map(|mut file| file.write_all(format!("{line}\n").as_bytes())) {
            tracing::warn!("cannot write to the journal of `kicksled envtest`: {error}");
        }
    }

    fn warn(&self, warning: &str) {
        complain(&format!("warning: {warning}"));
        self.note(&format!("warning: {warning}"));
    }
}

pub(super) fn envtest(command: &[OsString]) -> Result<ExitCode, Error> {
    apiserver::controllers()?;
    let binary = std::env::current_exe().context("cannot find this binary")?;
    if command.is_empty() {
        let folder = cache_folder(&binary)?;
        link(&folder, &binary)?;
        say([folder.to_string_lossy()]);
        return Ok(ExitCode::SUCCESS);
    }

    let scratch = super::private_folder()?;
    let (folder, journal) = (scratch.path(), scratch.path().join(JOURNAL));
    link(folder, &binary)?;
    File::create(&journal).context(format!("cannot make {}", journal.display()))?;
    let set_variables = |command: &mut Command| {
        // A kubebuilder Makefile sets the first itself, and the other two outrank it.
        command.env("KUBEBUILDER_ASSETS", folder);
        command.env("TEST_ASSET_ETCD", folder.join(ETCD)).env("TEST_ASSET_KUBE_APISERVER", folder.join(APISERVER));
    };
    let code = block_on(async { child::run(command, set_variables, &mut Signals::catch()?).await })?;

    let journal = fs::read_to_string(&journal).context(format!("cannot read {}", journal.display()))?;
    let mut notes = BTreeSet::from_iter(journal.lines());
    let has_started = notes.remove(STARTED);
    notes.into_iter().for_each(complain);
    if !has_started && code == ExitCode::SUCCESS {
        return Err(Error::new(
            "the command succeeded, but never started kicksled, so its tests ran on something else or not at all. \
             Look for DownloadBinaryAssets, UseExistingCluster or USE_EXISTING_CLUSTER, or a Path that the suite sets itself",
        ));
    }
    Ok(code)
}

/// One for each binary, so that two releases do not take each other's links.
fn cache_folder(binary: &Path) -> Result<PathBuf, Error> {
    let cache = super::xdg_folder("XDG_CACHE_HOME", ".cache");
    let name = format!("kicksled/envtest/{:08x}", crc32fast::hash(binary.as_os_str().as_encoded_bytes()));
    cache.map(|cache| cache.join(name)).ok_or_else(|| Error::new("there is no home directory; set XDG_CACHE_HOME"))
}

/// envtest also offers its users the folder's kubectl, so one that is on `PATH` is linked too.
fn link(folder: &Path, binary: &Path) -> Result<(), Error> {
    let attempt = format!("cannot make the links in {}", folder.display());
    DirBuilder::new().recursive(true).mode(0o700).create(folder).context(&attempt)?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let searched = std::env::split_paths(&path).filter(|it| it.is_absolute() && it != folder);
    let kubectl = searched.map(|it| it.join("kubectl")).find(|it| it.is_file());
    for (name, target) in [(ETCD, Some(binary)), (APISERVER, Some(binary)), ("kubectl", kubectl.as_deref())] {
        if let Some(target) = target.filter(|target| fs::read_link(folder.join(name)).ok().as_deref() != Some(target)) {
            // Others may be running the link, or making it too.
            let draft = tempfile::Builder::new().make_in(folder, |draft| symlink(target, draft)).context(&attempt)?;
            draft.persist(folder.join(name)).context(&attempt)?;
        }
    }
    Ok(())
}

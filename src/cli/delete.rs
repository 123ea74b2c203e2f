//! `kicksled delete`: remove a stopped cluster's data directory.
//!
//! `rm -r` cannot, once a container has written files as a user other than root. The directory may also hold files of
//! the user's own, so only what kicksled made is removed, by name.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use kicksled_kubelet::{Folders, TemporaryFolder};
use kicksled_model::json::items;
use kicksled_store::disk::is_store_or_empty;

use super::launch::{default_data_dir, own_binary};
use super::output::{printable, say};
use crate::error::{Context, Error};

/// What marks a data directory goes last, so that a `delete` that was interrupted can be run again.
const OWN_NAMES: [&str; 12] = [
    "identity.json",
    "identity.json.kicksled-draft",
    "store/settings.json",
    "store/kicksled-space-check",
    "store/format.new",
    "store/format",
    "store/sled.spare",
    "store/sled.rewriting",
    "store/sled.replaced",
    "store/sled",
    "store/mark",
    "store/lock",
];

#[derive(Args)]
pub(super) struct DeleteFlags {
    /// The cluster's data directory [default: ~/.local/share/kicksled]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn delete(flags: DeleteFlags) -> Result<(), Error> {
    let directory = flags.data_dir.map_or_else(default_data_dir, Ok)?;
    let directory = std::path::absolute(&directory).context(format!("cannot find {}", directory.display()))?;
    let _lock = lock(&directory)?;
    let (folders, shown) = (Folders::new(directory.clone()).with_binary(Some(own_binary()?)), directory.display());
    if !flags.yes {
        confirm(&directory)?;
    }
    folders.remove_all().and_then(|()| remove_files(&directory)).context(format!("cannot delete all of {shown}"))?;

    // These fail if the user has files in them, and for a link.
    for folder in [directory.join("store"), directory.clone()] {
        _ = fs::remove_dir(folder);
    }
    let left = fs::read_dir(&directory).into_iter().flatten().flatten();
    let mut left = Vec::from_iter(left.map(|entry| entry.file_name().to_string_lossy().into_owned()));
    left.sort();
    say([format!("Deleted the cluster in {shown}.")]);
    say((!left.is_empty()).then(|| format!("These stay, since they may hold files of yours: {}", left.join(", "))));
    Ok(())
}

/// Takes the lock that a running cluster holds, so that none can start meanwhile either.
fn lock(directory: &Path) -> Result<File, Error> {
    let (store, shown) = (directory.join("store"), directory.display());
    let is_empty = || fs::read_dir(&store).is_ok_and(|mut entries| entries.next().is_none());
    if let Err(error) = fs::read_dir(directory) {
        return Err(Error::new(format!("there is no cluster to delete in {shown}: {}", error.kind())));
    } else if !is_store_or_empty(&store) || is_empty() {
        return Err(Error::new(format!("{shown} is not a data directory of kicksled's, so nothing was deleted")));
    }
    let attempt = format!("cannot lock the data directory {shown}");
    let lock = File::options().append(true).create(true).open(store.join("lock")).context(&attempt)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::new(format!("the cluster in {shown} is running; stop it first"))),
        locked => locked.context(&attempt).map(|()| lock),
    }
}

fn confirm(directory: &Path) -> Result<(), Error> {
    let question =
        format!("Delete the cluster in {}, with its objects and all its volumes? [y/N] ", directory.display());
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{}", printable(&question)).and_then(|()| io::stdin().read_line(&mut answer));
    asked.context("cannot ask whether to delete the cluster; give --yes")?;
    match &*answer.trim().to_lowercase() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::new("nothing was deleted; answer y, or give --yes")),
    }
}

fn remove_files(directory: &Path) -> io::Result<()> {
    let kubeconfig = has_only_own_entries(&directory.join("kubeconfig")).then_some("kubeconfig");
    for path in kubeconfig.into_iter().chain(OWN_NAMES).map(|name| directory.join(name)) {
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            found if found.as_ref().is_ok_and(|found| found.is_dir()) => fs::remove_dir_all(path)?,
            _ => fs::remove_file(path)?,
        }
    }
    Ok(())
}

/// The user may have added other clusters to it, or made it a link to a kubeconfig of their own.
fn has_only_own_entries(kubeconfig: &Path) -> bool {
    let parsed = fs::read(kubeconfig).ok().and_then(|text| kicksled_model::yaml::parse(&text).ok());
    let Some(config) = parsed.map(|parsed| parsed.value).filter(|_| !kubeconfig.is_symlink()) else { return false };
    ["clusters", "users", "contexts"].iter().all(|list| items(&config[list]).map(|it| &it["name"]).eq(["kicksled"]))
}

/// The shell that outlives a killed ephemeral cluster asks for this, since its `rm` cannot remove containers' files.
pub(super) fn act_as_sweeper() -> Option<Result<ExitCode, Error>> {
    std::env::args_os().skip(1).eq([TemporaryFolder::SWEEP]).then(|| {
        TemporaryFolder::remove_abandoned_with(Some(&own_binary()?));
        Ok(ExitCode::SUCCESS)
    })
}

//! The kubeconfig, and the file that holds it.
//!
//! The file appears whole, and only once the cluster is ready, so a script need only wait for it. It may also be the
//! user's own `~/.kube/config`, or be shared with other clusters, so a cluster changes only its own [entries], and
//! leaves the rest of the [text](edit) as it is.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod edit;
mod entries;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kicksled_model::yaml;
use serde_json::Value;
use tempfile::NamedTempFile;

const NAME: &str = "kicksled";

/// A kubeconfig for one cluster. `authority` is a PEM certificate.
pub fn text(url: &str, authority: &str, token: &str) -> String {
    let authority = STANDARD.encode(authority);
    format!(
        "apiVersion: v1
kind: Config
current-context: {NAME}
clusters:
- name: {NAME}
  cluster:
    server: {url}
    certificate-authority-data: {authority}
users:
- name: {NAME}
  user:
    token: {token}
contexts:
- name: {NAME}
  context:
    cluster: {NAME}
    user: {NAME}
"
    )
}

/// Whether a file's current context is that of the cluster which has this kubeconfig of its own.
pub fn is_current(path: &Path, own_text: &str) -> bool {
    let configs = fs::read_to_string(path).and_then(|text| Ok((parse(&text)?, parse(own_text)?)));
    configs.is_ok_and(|(config, own)| entries::is_current(&config, &own))
}

pub struct KubeconfigFile {
    path: PathBuf,
    data_dir: Option<PathBuf>,
    has_command: bool,
    /// The cluster's own kubeconfig, once its entries are in the file.
    published: Option<Value>,
    has_made_the_file: bool,
}

impl KubeconfigFile {
    /// Makes sure that the file can be written, and changes nothing in it.
    pub fn reserve(path: &Path, data_dir: Option<&Path>, has_command: bool) -> Result<Self, String> {
        let reserve = || {
            let path = std::path::absolute(path)?;
            DirBuilder::new().recursive(true).mode(0o700).create(folder(&path))?;
            let path = resolve(path)?;
            NamedTempFile::new_in(folder(&path))?;
            if let Some((_, text)) = open(&path)? {
                parse(&text)?;
            }
            let data_dir = data_dir.map(Path::canonicalize).transpose()?;
            Ok::<_, io::Error>(Self { path, data_dir, has_command, published: None, has_made_the_file: false })
        };
        let reserved = reserve().map_err(|error| match error.kind() {
            ErrorKind::Other => error,
            // A file stands where the folder should be.
            ErrorKind::AlreadyExists => ErrorKind::NotADirectory.into(),
            // tempfile's errors name the draft, which would only confuse.
            kind => kind.into(),
        });
        reserved.map_err(|why| format!("cannot write the kubeconfig {}: {why}", path.display()))
    }

    /// Adds or updates the cluster's entries, and makes them current. `own_text` is a kubeconfig with only those.
    pub fn publish(&mut self, own_text: &str) -> Result<(), String> {
        let own = parse(own_text).map_err(|why| format!("cannot read our own kubeconfig: {why}"))?;
        let mut is_new = false;
        let published = update(&self.path, |text| {
            is_new = text.is_none();
            let mut text = text.unwrap_or_default().to_owned();
            let mut config = parse(&text)?;
            let is_blank = config.is_null();
            entries::add(&mut config, &own, self);
            if is_blank {
                // It may hold comments.
                text += if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
                text += own_text;
                (config["apiVersion"], config["kind"]) = (own["apiVersion"].clone(), own["kind"].clone());
            }
            edit::rewrite(&text, &config).map(Some)
        });
        published.map_err(|why| format!("cannot write the kubeconfig {}: {why}", self.path.display()))?;
        (self.published, self.has_made_the_file) = (Some(own), is_new);
        Ok(())
    }

    fn remove_entries(&self, own: &Value) -> io::Result<()> {
        update(&self.path, |text| {
            let Some(text) = text else { return Ok(None) };
            let mut config = parse(text)?;
            entries::remove(&mut config, own);
            let is_all_ours = self.has_made_the_file && entries::is_empty(&config) && !text.contains('#');
            if is_all_ours { Ok(None) } else { edit::rewrite(text, &config).map(Some) }
        })
    }
}

impl Drop for KubeconfigFile {
    fn drop(&mut self) {
        if let (None, Some(own)) = (&self.data_dir, &self.published)
            && let Err(error) = self.remove_entries(own)
        {
            tracing::warn!("cannot take this cluster out of the kubeconfig {}: {error}", self.path.display());
        }
    }
}

/// Follows links, even to a file that is not there yet, so that a link stays a link.
fn resolve(path: PathBuf) -> io::Result<PathBuf> {
    match (path.canonicalize(), fs::read_link(&path), path.file_name()) {
        (Err(error), Ok(target), _) if error.kind() == ErrorKind::NotFound => resolve(folder(&path).join(target)),
        (Err(error), _, Some(name)) if error.kind() == ErrorKind::NotFound => {
            Ok(folder(&path).canonicalize()?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

/// Replaces a file's text, whole and one cluster at a time. On either side of `change`, `None` is no file.
fn update(path: &Path, mut change: impl FnMut(Option<&str>) -> io::Result<Option<String>>) -> io::Result<()> {
    loop {
        let locked = open(path)?;
        let before = locked.as_ref().map(|(_, text)| &**text);
        let text = match change(before)? {
            after if after.as_deref() == before => return Ok(()),
            None => return fs::remove_file(path),
            Some(text) => text,
        };
        // A temporary file is private to its owner, and stays so.
        let mut draft = NamedTempFile::new_in(folder(path))?;
        draft.write_all(text.as_bytes())?;
        if locked.is_some() {
            // We can write our own entries again after a power cut, but not anyone else's.
            draft.as_file().sync_all()?;
            return Ok(draft.persist(path).map(drop)?);
        }
        match draft.persist_noclobber(path) {
            Err(lost) if lost.error.kind() == ErrorKind::AlreadyExists => {}
            made => return Ok(made.map(drop)?),
        }
    }
}

/// The file, locked, and its text.
fn open(path: &Path) -> io::Result<Option<(File, String)>> {
    let attempt = || {
        if !fs::metadata(path)?.is_file() {
            return Err(refusal("not a plain file"));
        }
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.lock()?;
        file.read_to_end(&mut bytes)?;
        let text = String::from_utf8(bytes).map_err(|_| refusal("a file that is not a kubeconfig in UTF-8"))?;
        // Whoever had the lock before may have put another file in its place.
        Ok((file.metadata()?.ino() == fs::metadata(path)?.ino()).then_some((file, text)))
    };
    loop {
        match attempt() {
            Ok(None) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => return opened,
        }
    }
}

/// Null for a file with nothing but space and comments.
fn parse(text: &str) -> io::Result<Value> {
    match yaml::parse(text.as_bytes()).map(|parsed| parsed.value) {
        Ok(config) if config.is_null() || config["kind"] == "Config" || config["clusters"].is_array() => Ok(config),
        _ => Err(refusal("a file that is not a kubeconfig")),
    }
}

fn refusal(what: &str) -> io::Error {
    io::Error::other(format!("it is {what}, and would be lost; choose another path"))
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

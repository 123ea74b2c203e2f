//! Volumes as folders. A process sees the host's file system, so nothing can appear at `/etc/config`. Instead each
//! container has a folder that stands for its `/`, and there `etc/config` is a link to the volume's folder.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use kicksled_model::json::{items, text};
use kicksled_model::well_known::{CLAIMS, TOKEN_PATH};
use kicksled_store::Key;
use serde_json::Value;

use super::environment::{Variables, expand};
use super::identity;
use super::projection::{Files, project, write};
use super::sources::Sources;
use crate::{Context, folders};

const KUBECONFIG_FILE: &str = "config";

/// The volumes that hold files made from objects.
const PROJECTIONS: [&str; 4] = ["projected", "configMap", "secret", "downwardAPI"];

/// The mounts of one container.
pub(crate) struct Mounts<'a> {
    pub sources: &'a Sources<'a>,
    pub container: &'a Value,
    pub context: &'a Context,
    /// The Pod's own folder.
    pub pod: PathBuf,
}

struct Link {
    path: PathBuf,
    target: PathBuf,
    /// Whether what it leads to is made from objects, so that the process has no cause to write there.
    is_projected: bool,
}

impl Mounts<'_> {
    /// The folder that stands for the container's `/`.
    pub(crate) fn root(&self) -> PathBuf {
        self.pod.join("containers").join(text(&self.container["name"]))
    }

    /// The variable that names its kubeconfig, if it has one.
    pub(crate) fn kubeconfig_variable(&self) -> Option<(String, String)> {
        let path = self.kubeconfig_folder()?.join(KUBECONFIG_FILE);
        Some(("KUBECONFIG".to_owned(), path.to_string_lossy().into_owned()))
    }

    /// It has one only if it mounts its account's token.
    fn kubeconfig_folder(&self) -> Option<PathBuf> {
        let has_token = items(&self.container["volumeMounts"]).any(|mount| mount["mountPath"] == TOKEN_PATH);
        has_token.then(|| self.pod.join("kubeconfigs").join(text(&self.container["name"])))
    }

    /// Makes them, or brings them up to date.
    pub(crate) fn make(&self, variables: &Variables) -> Result<(), String> {
        let (root, mut links) = (self.root(), Vec::new());
        self.context.folders.make_root().and_then(|()| folders::make(&root)).map_err(cannot_write(&root))?;
        for mount in items(&self.container["volumeMounts"]) {
            let part = match mount["subPathExpr"].as_str() {
                Some(expression) => expand(expression, variables)?,
                None => text(&mount["subPath"]).to_owned(),
            };
            let (volume, is_projected) = self.fill(&mount["name"])?;
            let path = Some(within(&root, text(&mount["mountPath"]))?).filter(|path| *path != root);
            let path = path.ok_or("a process Pod cannot mount a volume at /")?;
            links.push(Link { path, target: within(&volume, &part)?, is_projected });
        }
        // One mount may lie within another, which must then come first.
        links.sort_by(|a, b| a.path.cmp(&b.path));
        for (index, link) in links.iter().enumerate() {
            self.place(link, &links[index + 1..]).map_err(cannot_write(&link.path))?;
        }
        self.write_kubeconfig()
    }

    /// It has whatever token the container finds in the usual place. Without one there, it lets nobody in.
    fn write_kubeconfig(&self) -> Result<(), String> {
        let Some(folder) = self.kubeconfig_folder() else { return Ok(()) };
        let file = within(&self.root(), TOKEN_PATH)?.join("token");
        let token = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| format!("cannot read {}: {error}", file.display()))?,
        };
        let text =
            identity::kubeconfig(self.context, self.sources.namespace(), String::from_utf8_lossy(&token).trim(), &file);
        let files = Files::from([(folder.join(KUBECONFIG_FILE), (text.into(), 0o600))]);
        folders::make(&folder).and_then(|()| write(&folder, &files)).map_err(cannot_write(&folder))
    }

    /// A projected volume with other mounts in it becomes a folder of the container's own, with a link to each file. Any
    /// other volume may be written to, so it must stay one link, and those within it are made in the volume itself.
    fn place(&self, Link { path, target, is_projected }: &Link, later: &[Link]) -> io::Result<()> {
        if !target.exists() {
            folders::make(target)?;
        }
        if *is_projected && later.iter().any(|inner| inner.path.starts_with(path)) {
            folders::make(path)?;
            let names =
                folders::names_in(target).filter(|name| later.iter().all(|inner| inner.path != path.join(name)));
            let mut links =
                names.map(|name| Link { path: path.join(&name), target: target.join(name), is_projected: true });
            return links.try_for_each(|link| self.place(&link, later));
        }
        path.parent().map_or(Ok(()), folders::make)?;
        match fs::read_link(path) {
            Ok(current) if current == *target => Ok(()),
            Ok(current) if current.starts_with(&self.pod) => Err(io::Error::other(
                "it is within a shared volume, where another container has mounted something else",
            )),
            // An earlier Pod has left it in a claim, perhaps when the data directory was somewhere else.
            Ok(current) if current.is_absolute() && current.iter().any(|part| part == "volumes") => {
                fs::remove_file(path).and_then(|()| symlink(target, path))
            }
            Ok(_) => Err(io::Error::other("the volume has a link of its own there")),
            Err(_) => symlink(target, path),
        }
    }

    /// Makes a volume's folder, with the files that it should have, and says whether it is projected.
    fn fill(&self, name: &Value) -> Result<(PathBuf, bool), String> {
        let sources = self.sources;
        let volume =
            items(&sources.pod["spec"]["volumes"]).find(|volume| volume["name"] == *name).unwrap_or(&Value::Null);
        if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
            let entry = sources.cluster.get(&Key::new(CLAIMS, sources.namespace(), claim));
            let bound = entry.filter(|claim| claim.value.field(&["status", "phase"]).as_deref() == Some("Bound"));
            let volume = bound.and_then(|claim| claim.value.field(&["spec", "volumeName"]));
            let volume = volume.ok_or_else(|| format!("the claim {claim:?} is not bound"))?;
            let folder = self.context.folders.volume(&volume);
            return Ok((folder.map_err(|error| format!("cannot make the folder of {volume}: {error}"))?, false));
        }
        let folder = self.pod.join("volumes").join(text(name));
        let projection = PROJECTIONS.iter().find_map(|field| volume.get(field));
        if projection.is_none() && ["emptyDir", "ephemeral"].iter().all(|it| volume[it].is_null()) {
            return Err(format!(
                "volume {name} is of a type that a process Pod cannot have; use a claim or an emptyDir"
            ));
        }
        folders::make(&folder).map_err(cannot_write(&folder))?;
        if let Some(projection) = projection {
            let mut files = Files::new();
            for source in items(&projection["sources"]).chain([volume]) {
                project(self, source, &projection["defaultMode"], &folder, &mut files)?;
            }
            write(&folder, &files).map_err(cannot_write(&folder))?;
        }
        Ok((folder, projection.is_some()))
    }
}

/// A mount, if the path leads into one, and otherwise a folder of the host, where a developer's code is.
pub(super) fn working_folder(root: &Path, path: &str) -> Result<PathBuf, String> {
    let mounted = within(root, path).ok().filter(|folder| folder != root);
    let found = mounted.into_iter().chain([path.into()]).find(|folder| folder.is_dir());
    found.ok_or_else(|| format!("its workingDir, {path:?}, is neither a mount nor a folder on this machine"))
}

/// A manifest's path, absolute or not, as one below a folder.
pub(super) fn within(folder: &Path, path: &str) -> Result<PathBuf, String> {
    Path::new(path).components().try_fold(folder.to_owned(), |below, component| match component {
        Component::Normal(name) => Ok(below.join(name)),
        Component::ParentDir => Err(format!("the path {path:?} may not contain `..`")),
        _ => Ok(below),
    })
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot write {}: {error}", path.display())
}

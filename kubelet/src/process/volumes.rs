//! Volumes as folders. A process sees the host's file system, so nothing can appear at `/etc/config`. Instead each
//! container has a folder that stands for its `/`, and there `etc/config` is a link to the volume's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use kicksled_model::api::{Container, PersistentVolumeClaim, Volume, VolumeMount};
use kicksled_model::well_known::TOKEN_PATH;
use kicksled_store::Key;

use super::{identity, projection};
use crate::folders::{self, Link, LinkUser};
use crate::pod::environment::{Variables, sub_path_of};
use crate::pod::projection::{Files, files, within};
use crate::pod::sources::{self, Sources};

const KUBECONFIG_FILE: &str = "config";

/// The mounts of one run of a container. Dropping it unmounts them.
#[derive(Default)]
pub(crate) struct Mounts {
    container: String,
    /// The Pod's own folder.
    pod: PathBuf,
    specs: Vec<VolumeMount>,
    /// By mount path, so that one comes before those within it.
    mounts: BTreeMap<PathBuf, Mount>,
    links: BTreeMap<PathBuf, Link>,
    /// The real paths of its claims and emptyDirs.
    shared: Vec<PathBuf>,
}

struct Mount {
    user: LinkUser,
    /// Whether its files are made from objects, so that the process has no cause to write there.
    is_projected: bool,
}

impl Mounts {
    pub(crate) fn new(container: &Container, pod: PathBuf) -> Self {
        Self { container: container.name.clone(), pod, specs: container.volume_mounts.clone(), ..Self::default() }
    }

    /// The folder that stands for the container's `/`.
    pub(crate) fn root(&self) -> PathBuf {
        self.pod.join("containers").join(&self.container)
    }

    /// The variable that names its kubeconfig, if it has one.
    pub(crate) fn kubeconfig_variable(&self) -> Option<(String, String)> {
        let path = self.kubeconfig_folder()?.join(KUBECONFIG_FILE);
        Some(("KUBECONFIG".to_owned(), path.to_string_lossy().into_owned()))
    }

    /// It has one only if it mounts its account's token.
    fn kubeconfig_folder(&self) -> Option<PathBuf> {
        let has_token = self.specs.iter().any(|mount| mount.mount_path == TOKEN_PATH);
        has_token.then(|| self.pod.join("kubeconfigs").join(&self.container))
    }

    /// Which object a volume is waiting for. A volume that has been filled keeps its files if its source goes.
    pub(crate) fn missing(&self, sources: &Sources) -> Option<String> {
        let mut unfilled = self.specs.iter().filter(|mount| !self.pod.join("volumes").join(&mount.name).exists());
        unfilled.find_map(|mount| sources.inputs().volume_failure(&mount.name))
    }

    pub(crate) fn mount(&mut self, sources: &Sources, variables: &Variables) -> Result<(), String> {
        let root = self.root();
        sources.context.folders.make_root().and_then(|()| folders::make(&root)).map_err(cannot_write(&root))?;
        for (index, spec) in self.specs.iter().enumerate() {
            let sub_path = sub_path_of(spec, variables)?;
            let volume = sources.volume(&spec.name)?;
            let (mut folder, is_projected) = (self.fill(sources, volume)?, volume.projections().is_some());
            if !is_projected {
                self.shared.push(sources.context.folders.links.remove_stale(&folder).map_err(cannot_write(&folder))?);
            } else if !sub_path.is_empty() {
                // As upstream, a subPath does not follow its source, so the container gets a copy. No volume's name
                // has a dot.
                let copy = folder.with_added_extension(format!("{}.{index}", self.container));
                projection::copy(&folder, &copy).map_err(cannot_write(&copy))?;
                folder = copy;
            }
            let path = Some(within(&root, &spec.mount_path)?).filter(|path| *path != root);
            let path = path.ok_or("a process Pod cannot mount a volume at /")?;
            let (source, target) = (Path::new(&spec.name).join(&sub_path), make_sub_path(&folder, &sub_path)?);
            self.mounts.insert(path, Mount { user: LinkUser { pod: self.pod.clone(), source, target }, is_projected });
        }
        self.link(sources)
    }

    /// Rewrites only the volumes that are made from the objects that have changed.
    pub(super) fn refresh(&mut self, sources: &Sources, changed: &BTreeSet<Key>) -> Result<(), String> {
        let is_stale =
            |volume: &&Volume| sources::of_volume(&sources.pod, volume).iter().any(|it| changed.contains(it));
        let stale =
            Vec::from_iter(self.specs.iter().filter_map(|spec| sources.volume(&spec.name).ok()).filter(is_stale));
        // One that fails must not hold up the others.
        let failures = Vec::from_iter(stale.iter().filter_map(|volume| self.fill(sources, volume).err()));
        if !stale.is_empty() {
            self.link(sources)?;
        }
        failures.into_iter().next().map_or(Ok(()), Err)
    }

    /// Makes a volume's folder, with the files that it should have.
    fn fill(&self, sources: &Sources, volume: &Volume) -> Result<PathBuf, String> {
        if let Some(claim) = sources.inputs().claim_name(volume) {
            let name = sources.get::<PersistentVolumeClaim>(&claim).spec.volume_name;
            let folder = sources.context.folders.volume(&name);
            return folder.map_err(|error| format!("cannot make the folder of {name}: {error}"));
        }
        let (name, folder) = (&volume.name, self.pod.join("volumes").join(&volume.name));
        let files = match volume.projections() {
            Some(_) if sources.inputs().volume_failure(name).is_some() => None,
            Some((projections, mode)) => Some(files(sources, &projections, mode, &folder)?),
            None if volume.empty_dir.is_some() => None,
            None => {
                return Err(format!(
                    "volume {name:?} is of a type that a process Pod cannot have; use a claim or an emptyDir"
                ));
            }
        };
        folders::make(&folder).map_err(cannot_write(&folder))?;
        files.map_or(Ok(()), |files| projection::write(&folder, &files)).map_err(cannot_write(&folder))?;
        Ok(folder)
    }

    /// A projected volume with other mounts in it becomes a folder of the container's own, with a link to each file. Any
    /// other volume may be written to, so it must stay one link, and those within it are made in the volume itself.
    fn link(&mut self, sources: &Sources) -> Result<(), String> {
        let mut wanted = BTreeMap::new();
        for (path, Mount { user, is_projected }) in &self.mounts {
            let mut pending = vec![(path.clone(), user.clone())];
            while let Some((path, user)) = pending.pop() {
                if *is_projected && self.mounts.keys().any(|inner| *inner != path && inner.starts_with(&path)) {
                    let names = folders::names_in(&user.target).filter(|it| !self.mounts.contains_key(&path.join(it)));
                    let file = |name: &str| LinkUser { target: user.target.join(name), ..user.clone() };
                    pending.extend(names.map(|name| (path.join(&name), file(&name))));
                } else {
                    wanted.insert(path, user);
                }
            }
        }
        self.links.retain(|path, _| wanted.remove(path).is_some());
        for (path, user) in wanted {
            path.parent().map_or(Ok(()), folders::make).map_err(cannot_write(&path))?;
            let link = sources.context.folders.links.add(&path, user, &self.shared).map_err(cannot_write(&path))?;
            self.links.insert(path, link);
        }
        self.write_kubeconfig(sources)
    }

    /// It has whatever token the container finds in the usual place. Without one there, it lets nobody in.
    fn write_kubeconfig(&self, sources: &Sources) -> Result<(), String> {
        let Some(folder) = self.kubeconfig_folder() else { return Ok(()) };
        let file = within(&self.root(), TOKEN_PATH)?.join("token");
        let token = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| format!("cannot read {}: {error}", file.display()))?,
        };
        let text =
            identity::kubeconfig(sources.context, sources.namespace(), String::from_utf8_lossy(&token).trim(), &file);
        let files = Files::from([(folder.join(KUBECONFIG_FILE), (text.into(), 0o600))]);
        folders::make(&folder).and_then(|()| projection::write(&folder, &files)).map_err(cannot_write(&folder))
    }
}

/// As upstream, a subPath that does not exist becomes a folder, and none may lead out of its volume through a link.
fn make_sub_path(volume: &Path, sub_path: &str) -> Result<PathBuf, String> {
    let target = within(volume, sub_path)?;
    let existing = target.ancestors().find_map(|path| path.canonicalize().ok());
    if !existing.zip(volume.canonicalize().ok()).is_some_and(|(existing, volume)| existing.starts_with(volume)) {
        return Err(format!("the subPath {sub_path:?} leads out of its volume"));
    }
    if !target.exists() {
        folders::make(&target).map_err(cannot_write(&target))?;
    }
    Ok(target)
}

/// A mount, if the path leads into one, and otherwise a folder of the host, where a developer's code is.
pub(super) fn working_folder(root: &Path, path: &str) -> Result<PathBuf, String> {
    let mounted = within(root, path).ok().filter(|folder| folder != root);
    let found = mounted.into_iter().chain([path.into()]).find(|folder| folder.is_dir());
    found.ok_or_else(|| format!("its workingDir, {path:?}, is neither a mount nor a folder on this machine"))
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot write {}: {error}", path.display())
}

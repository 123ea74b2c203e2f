//! Adds layers to the store, and stacks them for a container.
//!
//! A layer is decompressed, verified and unpacked in one pass as it arrives, and appears only if all three succeed.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::digest::Digest;
use crate::implied::Folders;
use crate::locks::WorkFolder;
use crate::store::if_found;
use crate::{Error, ErrorKind, Store, archive};

/// The attribute by which a folder hides the same folder of lower layers.
pub(crate) const OPAQUE: &str = "user.overlay.opaque";

/// The attribute of a layer that has a file before, or without, the entry of that file's folder.
pub(crate) const IMPLIES_FOLDERS: &str = "user.kicksled.implies-folders";

impl Store {
    /// Makes the folder of the layers that are unpacked for this user's containers, and returns it.
    pub fn layers_folder(&self) -> Result<PathBuf, Error> {
        let folder = self.folder.join("layers").join(self.unpacker().mapping()?);
        if !folder.exists() {
            self.create()?;
            fs::create_dir_all(&folder)?;
            open_to_containers(&folder)?;
        }
        Ok(folder)
    }

    /// Verifies and unpacks what `reader` gives, and then moves `file`, which by then has the same bytes, into the store.
    pub(crate) fn add_layer(
        &self,
        work: &WorkFolder,
        diff_id: &Digest,
        reader: &mut dyn Read,
        file: &Path,
    ) -> Result<(), Error> {
        let mut content = diff_id.verify(archive::decompress(reader)?);
        match self.unpack(work, diff_id, &mut content) {
            // The image is kept, and is unpacked by its first container once the machine has been set up.
            Err(error) if error.kind() == ErrorKind::Unsupported => _ = archive::copy(&mut content, |_| Ok(()))?,
            unpacked => unpacked?,
        }
        File::open(file)?.sync_all()?;
        Ok(fs::rename(file, self.blob_path(diff_id))?)
    }

    fn unpack(&self, work: &WorkFolder, name: &Digest, content: &mut dyn Read) -> Result<(), Error> {
        let target = self.layers_folder()?.join(name.hex());

        // The name is new each time, since the helper of a process that was killed may still be writing.
        let folder = tempfile::tempdir_in(&work.path)?.keep();
        open_to_containers(&folder)?;
        self.unpacker().unpack(content, &folder)?;
        // Otherwise a power cut could leave empty files under the layer's name. One call is quicker than one for each file.
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(File::open(&work.path)?).map_err(std::io::Error::from)?;
        // A layer that has lost its blob may have lost more: `rm -r` removes only the files that the user owns.
        if_found(fs::rename(&target, folder.with_extension("old")))?;
        Ok(fs::rename(folder, target)?)
    }

    /// The folders to mount for an image, the lowest first. Any that is not unpacked yet is unpacked now.
    pub(crate) fn stack(&self, id: &Digest, diff_ids: &[Digest]) -> Result<Vec<String>, Error> {
        let (folder, mut stack) = (self.layers_folder()?, Vec::<String>::new());
        for diff_id in diff_ids {
            let path = folder.join(diff_id.hex());
            self.unpack_stored(diff_id, &path).map_err(|error| error.context(format!("layer {diff_id}")))?;
            // overlayfs ignores the attribute on a layer's root.
            if has_attribute(&path, OPAQUE) {
                stack.clear();
            }
            // It also refuses a folder twice. The higher of the two hides all that the lower has.
            stack.retain(|lower| lower != diff_id.hex());
            stack.push(diff_id.hex().to_owned());
        }
        if stack.iter().skip(1).any(|layer| has_attribute(&folder.join(layer), IMPLIES_FOLDERS)) {
            self.add_top_layer(id, diff_ids, &folder.join(id.hex()))?;
            stack.push(id.hex().to_owned());
        }
        Ok(stack)
    }

    /// The layer that [`crate::implied`] describes. It has the image's ID for a name.
    fn add_top_layer(&self, id: &Digest, diff_ids: &[Digest], target: &Path) -> Result<(), Error> {
        let Some(work) = self.work_unless_done(id, target)? else { return Ok(()) };
        let mut folders = Folders::default();
        for diff_id in diff_ids {
            folders.add_layer(&mut archive::decompress(File::open(self.blob_path(diff_id))?)?)?;
        }
        self.unpack(&work, id, &mut &folders.top_layer()?[..])
    }

    /// Gives nothing if `target` exists, or does once another process has finished with it.
    fn work_unless_done(&self, name: &Digest, target: &Path) -> Result<Option<WorkFolder>, Error> {
        let work = (!target.exists()).then(|| WorkFolder::block_for(self, name.hex())).transpose()?;
        Ok(work.filter(|_| !target.exists()))
    }

    fn unpack_stored(&self, diff_id: &Digest, target: &Path) -> Result<(), Error> {
        let Some(work) = self.work_unless_done(diff_id, target)? else { return Ok(()) };
        let blob = self.blob_path(diff_id);
        let content = archive::decompress(File::open(&blob)?);
        let unpacked = content.and_then(|content| self.unpack(&work, diff_id, &mut diff_id.verify(content)));
        if unpacked.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidImage) {
            // Without it the image counts as missing, so it is pulled again.
            fs::remove_file(blob)?;
        }
        unpacked
    }
}

fn has_attribute(path: &Path, name: &str) -> bool {
    rustix::fs::getxattr(path, name, &mut [0u8; 1]).is_ok()
}

/// When kicksled runs as root, the containers' root is another user.
fn open_to_containers(folder: &Path) -> std::io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}

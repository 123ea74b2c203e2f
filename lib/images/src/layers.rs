//! Adds layers to the store, and stacks them for a container.
//!
//! A layer is decompressed, verified and unpacked in one pass as it arrives, and appears only if all three succeed.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::digest::Digest;
use crate::locks::WorkFolder;
use crate::{Error, ErrorKind, Store, archive};

/// The attribute by which a folder hides the same folder of lower layers.
pub(crate) const OPAQUE: &str = "user.overlay.opaque";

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
        Ok(fs::rename(file, self.blob_path(diff_id))?)
    }

    fn unpack(&self, work: &WorkFolder, diff_id: &Digest, content: &mut dyn Read) -> Result<(), Error> {
        let target = self.layers_folder()?.join(diff_id.hex());
        if target.exists() {
            return archive::copy(content, |_| Ok(())).map(drop);
        }
        // The name is new each time, since the helper of a process that was killed may still be writing.
        let folder = tempfile::tempdir_in(&work.path)?.keep();
        open_to_containers(&folder)?;
        self.unpacker().unpack(content, &folder)?;
        Ok(fs::rename(folder, target)?)
    }

    /// The folders to mount for these layers, the lowest first. Any that is not unpacked yet is unpacked now.
    pub(crate) fn stack(&self, diff_ids: &[Digest]) -> Result<Vec<String>, Error> {
        let (folder, mut stack) = (self.layers_folder()?, Vec::<String>::new());
        for diff_id in diff_ids {
            let path = folder.join(diff_id.hex());
            if !path.exists() {
                self.unpack_stored(diff_id, &path).map_err(|error| error.context(format!("layer {diff_id}")))?;
            }
            // overlayfs ignores the attribute on a layer's root.
            if rustix::fs::getxattr(&path, OPAQUE, &mut [0u8; 1]).is_ok() {
                stack.clear();
            }
            // It also refuses a folder twice. The higher of the two hides all that the lower has.
            stack.retain(|lower| lower != diff_id.hex());
            stack.push(diff_id.hex().to_owned());
        }
        Ok(stack)
    }

    fn unpack_stored(&self, diff_id: &Digest, target: &Path) -> Result<(), Error> {
        let (work, blob) = (WorkFolder::block_for(self, diff_id.hex())?, self.blob_path(diff_id));
        if target.exists() {
            return Ok(());
        }
        let content = archive::decompress(File::open(&blob)?);
        let unpacked = content.and_then(|content| self.unpack(&work, diff_id, &mut diff_id.verify(content)));
        if unpacked.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidImage) {
            // Without it the image counts as missing, so it is pulled again.
            fs::remove_file(blob)?;
        }
        unpacked
    }
}

/// When kicksled runs as root, the containers' root is another user.
fn open_to_containers(folder: &Path) -> std::io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}

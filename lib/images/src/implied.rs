//! Keeps the owner and mode of a folder that a higher layer writes in without listing it.
//!
//! Say that the first layer has `tmp` with mode 1777, and the second has only `tmp/file`. The second is unpacked on its
//! own, so its `tmp` gets 755, and an overlay shows the highest layer's. Such images are rare. Each gets one more
//! layer on top, which has those folders as they were last listed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};

use crate::Error;
use crate::archive::{self, is_folder};

/// The folders of the layers so far, as an overlay of them would have them.
#[derive(Default)]
pub(crate) struct Folders(BTreeMap<PathBuf, Folder>);

struct Folder {
    owner: u64,
    group: u64,
    mode: u32,
    time: u64,
    is_implied_above: bool,
}

impl Folders {
    /// Takes the layers in order, the lowest first.
    pub(crate) fn add_layer(&mut self, content: &mut dyn Read) -> Result<(), Error> {
        let (mut listed, mut parents) = (BTreeMap::new(), BTreeSet::new());
        archive::for_each_entry(content, |path, entry| {
            let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
            match name.as_bytes().strip_prefix(b".wh.") {
                Some(b".wh..opq") => self.remove(parent, |inner| inner != parent),
                Some(hidden) => self.remove(&parent.join(OsStr::from_bytes(hidden)), |_| true),
                None if is_folder(entry) => {
                    let header = entry.header();
                    let [owner, group, time] = [header.uid(), header.gid(), header.mtime()].map(|it| it.unwrap_or(0));
                    let folder =
                        Folder { owner, group, mode: header.mode().unwrap_or(0), time, is_implied_above: false };
                    listed.insert(path.to_owned(), folder);
                }
                None => {
                    self.remove(path, |_| true);
                    listed.remove(path);
                }
            }
            parents.insert(parent.to_owned());
            Ok(())
        })?;
        for path in parents.iter().flat_map(|parent| parent.ancestors()) {
            if let Some(folder) = self.0.get_mut(path) {
                folder.is_implied_above = true;
            }
        }
        self.0.append(&mut listed);
        Ok(())
    }

    fn remove(&mut self, tree: &Path, is_meant: impl Fn(&Path) -> bool) {
        let inside = self.0.range(tree.to_owned()..).map(|(path, _)| path).take_while(|path| path.starts_with(tree));
        for path in Vec::from_iter(inside.filter(|path| is_meant(path)).cloned()) {
            self.0.remove(&path);
        }
    }

    /// The archive of the extra layer. It lists the folders' parents too, or it would reset those.
    pub(crate) fn top_layer(&self) -> Result<Vec<u8>, Error> {
        let implied = self.0.iter().filter(|(_, folder)| folder.is_implied_above);
        let paths = BTreeSet::from_iter(implied.flat_map(|(path, _)| path.ancestors()));
        let mut layer = tar::Builder::new(Vec::new());
        for (path, folder) in paths.into_iter().filter_map(|path| self.0.get_key_value(path)) {
            let mut header = Header::new_gnu();
            header.set_uid(folder.owner);
            header.set_gid(folder.group);
            header.set_mode(folder.mode);
            header.set_mtime(folder.time);
            header.set_entry_type(EntryType::Directory);
            header.set_size(0);
            layer.append_data(&mut header, path, std::io::empty())?;
        }
        Ok(layer.into_inner()?)
    }
}

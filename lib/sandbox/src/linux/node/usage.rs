//! Measures what a sandbox keeps on disk. Only a process with the containers' ids can read all of it.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::Node;
use super::sandbox::entries;
use crate::linux::send;
use crate::{DiskUsage, Error, sys};

impl Node {
    /// A child answers, since the trees may be large.
    pub(super) fn measure(&self, id: &str, socket: &OwnedFd) -> Result<(), Error> {
        let volumes = entries(self.sandbox(id)?.on_disk().join("volumes"));
        let containers = self.running.values().filter(|it| it.sandbox == id).filter_map(|it| it.container.as_ref());
        let measure = || {
            let volumes = volumes.into_iter().filter_map(|it| Some((it.file_name()?.to_str()?.into(), bytes_in(it))));
            let containers = containers.map(|it| (it.spec.name.clone(), bytes_in(it.folder.join("upper"))));
            Ok::<_, Error>(DiskUsage { volumes: volumes.collect(), containers: containers.collect() })
        };
        sys::fork(|| {
            sys::close_all_but(&[socket.as_fd()]).and_then(|()| send(socket, &measure(), &[])).map_or(1, |()| 0)
        })?;
        Ok(())
    }
}

/// As `du` counts them. Files come and go meanwhile, so what cannot be read is left out.
fn bytes_in(folder: PathBuf) -> u64 {
    let (mut pending, mut linked, mut blocks) = (vec![folder], BTreeSet::new(), 0);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            if found.nlink() == 1 || found.is_dir() || linked.insert(found.ino()) {
                blocks += found.blocks();
            }
            pending.extend(found.is_dir().then(|| entry.path()));
        }
    }
    blocks * 512
}

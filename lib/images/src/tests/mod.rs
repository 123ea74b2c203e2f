//! The crate's tests, and the images that they make. Layers are unpacked in this process, so no user namespace is needed.

mod load;
mod mock_registry;
mod names;
mod pull;
mod remove;
mod unpack;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tar::EntryType;
use tempfile::TempDir;

use crate::digest::Digest;
use crate::helper::{Unpacker, unpack_all};
use crate::store::children;
use crate::{Error, Image, Store};

struct InProcess(&'static str);

impl Unpacker for InProcess {
    fn mapping(&self) -> io::Result<String> {
        Ok(self.0.to_owned())
    }

    fn unpack(&self, content: &mut dyn Read, folder: &Path) -> Result<(), Error> {
        unpack_all(content, folder)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        std::fs::remove_dir_all(path)
    }
}

/// Each call gives what another process would have: the same folder, and nothing else in common.
fn open(folder: &TempDir) -> Store {
    Store::with_unpacker(folder.path().join("images"), Arc::new(InProcess("test")))
}

fn new_store() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder);
    (folder, store)
}

fn find(store: &Store, name: &str) -> Option<Image> {
    store.find_blocking(&name.parse().unwrap()).unwrap()
}

/// The numbers of blobs, of unpacked layers and of work folders.
fn counts(store: &Store) -> [usize; 3] {
    let folders = [store.folder.join("blobs"), store.layers_folder().unwrap(), store.work_folders()];
    folders.map(|folder| children(&folder).unwrap().len())
}

/// What the file `content` has in each of an image's layers.
fn contents(store: &Store, image: &Image) -> Vec<String> {
    let path = |layer| -> PathBuf { store.layers_folder().unwrap().join(layer).join("content") };
    image.layers.iter().map(|layer| std::fs::read_to_string(path(layer)).unwrap()).collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: crate::ErrorKind, phrase: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(phrase), "{error:?}");
}

/// Builds an archive, with none of the tar crate's objections to a path.
#[derive(Default)]
struct Tar(Vec<u8>);

impl Tar {
    fn entry(mut self, kind: EntryType, path: &str, mode: u32, target: &str, content: &[u8]) -> Self {
        let mut header = tar::Header::new_ustar();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(rustix::process::geteuid().as_raw().into());
        header.set_gid(rustix::process::getegid().as_raw().into());
        header.set_mtime(1_000_000);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.0.extend(header.as_bytes().iter().chain(content));
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, 0o644, "", content.as_ref())
    }

    fn folder(self, path: &str) -> Self {
        self.entry(EntryType::Directory, path, 0o750, "", b"")
    }

    fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, 0o777, target, b"")
    }

    fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, path, 0o644, target, b"")
    }

    /// For the next entry.
    fn xattr(self, name: &str, value: &[u8]) -> Self {
        let record = [format!(" SCHILY.xattr.{name}=").as_bytes(), value, b"\n"].concat();
        self.entry(EntryType::XHeader, "pax", 0, "", &[(record.len() + 2).to_string().as_bytes(), &record].concat())
    }

    fn finish(mut self) -> Vec<u8> {
        self.0.extend([0; 1024]);
        self.0
    }
}

fn layer(content: &str) -> Vec<u8> {
    Tar::default().file("content", content).finish()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Two frames with one between them that is to be skipped, as in a `zstd:chunked` layer.
fn zstd(bytes: &[u8]) -> Vec<u8> {
    let frame = |part: &[u8]| ruzstd::encoding::compress_to_vec(part, ruzstd::encoding::CompressionLevel::Fastest);
    [frame(&bytes[..600]), vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 7, 7], frame(&bytes[600..])].concat()
}

fn config(layers: &[Vec<u8>]) -> Vec<u8> {
    let rootfs = json!({"type": "layers", "diff_ids": Vec::from_iter(layers.iter().map(|layer| Digest::of(layer)))});
    let config = json!({"Entrypoint": null, "Cmd": ["serve"], "User": "app", "Volumes": {"/data": {}}});
    json!({"os": "linux", "config": config, "rootfs": rootfs}).to_string().into()
}

fn descriptor(blob: &[u8]) -> Value {
    json!({"digest": Digest::of(blob), "size": blob.len()})
}

fn manifest(config: &[u8], blobs: &[Vec<u8>]) -> Vec<u8> {
    let layers = Vec::from_iter(blobs.iter().map(|blob| descriptor(blob)));
    json!({"schemaVersion": 2, "config": descriptor(config), "layers": layers}).to_string().into()
}

/// Lists each manifest for Linux on an architecture.
fn index(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let entry = |(architecture, manifest): &(&str, &[u8])| {
        let platform = json!({"os": "linux", "architecture": architecture});
        json!({"digest": Digest::of(manifest), "size": manifest.len(), "platform": platform})
    };
    json!({"schemaVersion": 2, "manifests": Vec::from_iter(entries.iter().map(entry))}).to_string().into()
}

fn own_architecture() -> &'static str {
    crate::manifest::architectures()[0].0
}

/// One image, as `docker save` wrote it before version 25.
fn docker_archive(names: &[&str], layers: &[Vec<u8>]) -> Vec<u8> {
    let paths = Vec::from_iter((0..layers.len()).map(|index| format!("{index}/layer.tar")));
    let listed = json!([{"Config": "config.json", "RepoTags": names, "Layers": paths}]);
    let archive = paths.iter().zip(layers).fold(Tar::default(), |archive, (path, layer)| archive.file(path, layer));
    archive.file("config.json", config(layers)).file("manifest.json", listed.to_string()).finish()
}

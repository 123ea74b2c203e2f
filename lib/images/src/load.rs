//! Loads the images of an archive.
//!
//! `docker save` lists its images in `manifest.json`, and an OCI archive in `index.json`. Either may come last, and a
//! pipe cannot be read twice, so the archive's files are first written to a work folder. The layers then move into the store.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::Deserialize;
use tar::EntryType;

use crate::digest::Digest;
use crate::error::invalid;
use crate::locks::WorkFolder;
use crate::manifest::{self, Descriptor, MAX_INDEX_DEPTH, Manifest, nullable};
use crate::reference::Version;
use crate::store::Record;
use crate::{Error, MAX_PARALLEL_LAYERS, Reference, Store, archive};

const MAX_LINK_DEPTH: usize = 8;

/// An image as the archive lists it, by the paths of its files.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    config: PathBuf,
    #[serde(default, deserialize_with = "nullable")]
    repo_tags: Vec<String>,
    #[serde(default, deserialize_with = "nullable")]
    layers: Vec<PathBuf>,
    /// Of its manifest or index, which only an OCI archive has.
    #[serde(skip)]
    digest: Option<Digest>,
}

impl Store {
    /// Loads every image that has a name, and returns the names. An archive of one image can be given a `name` instead.
    pub fn load(&self, reader: impl Read, name: Option<&Reference>) -> Result<Vec<String>, Error> {
        self.create()?;
        self.remove_leftovers()?;
        let work = WorkFolder::unique(self)?;
        let files = Files::extract(reader, &work)?;
        let (mut records, mut leases) = (Vec::new(), Vec::new());
        for image in named(files.images()?, name)? {
            let names = image.repo_tags.iter().map(|name| name.parse()).collect::<Result<Vec<Reference>, _>>()?;
            let lease = self.add_config(&work, &files.read(&image.config)?, image.layers.len())?;
            self.load_layers(&files, lease.file.rootfs.diff_ids.iter().zip(&image.layers))?;
            records.extend(names.iter().map(|name| Record {
                name: name.to_string(),
                id: lease.id.clone(),
                repo_digest: image.digest.as_ref().map(|digest| name.at(digest).to_string()),
            }));
            leases.push(lease);
        }
        // No name moves unless the whole archive is good.
        records.into_iter().map(|record| self.add_record(&work, &record).map(|()| record.name)).collect()
    }

    fn load_layers<'a>(
        &self,
        files: &Files,
        layers: impl ExactSizeIterator<Item = (&'a Digest, &'a PathBuf)> + Send,
    ) -> Result<(), Error> {
        let (threads, queue) = (layers.len().min(MAX_PARALLEL_LAYERS), Mutex::new(layers));
        let load_one = |(diff_id, path): (&Digest, &PathBuf)| {
            let work = WorkFolder::block_for(self, diff_id.hex())?;
            if self.blob_path(diff_id).exists() {
                return Ok(());
            }
            let (file, mut reader) = files.open(path)?;
            self.add_layer(&work, diff_id, &mut reader, file).map_err(|error| error.context(format!("layer {path:?}")))
        };
        let load_all = || std::iter::from_fn(|| queue.lock().ok()?.next()).try_for_each(load_one);
        std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(load_all)));
            threads.into_iter().try_for_each(|thread| thread.join().expect("loading a layer does not panic"))
        })
    }
}

fn named(mut images: Vec<Listed>, name: Option<&Reference>) -> Result<Vec<Listed>, Error> {
    let total = images.len();
    let is_one = images.windows(2).all(|pair| pair[0].config == pair[1].config);
    match (name, images.first_mut()) {
        (_, None) => return Err(invalid("the archive lists no image")),
        (Some(_), _) if !is_one => return Err(invalid("the archive has several images, and --name can name only one")),
        (Some(Reference { version: Version::Digest(_), .. }), _) => {
            return Err(invalid("--name takes a tag, since a digest follows from the image itself"));
        }
        (Some(name), Some(image)) => {
            image.repo_tags = vec![name.to_string()];
            images.truncate(1);
            return Ok(images);
        }
        (None, _) => images.retain(|image| !image.repo_tags.is_empty()),
    }
    match images.len() {
        0 => return Err(invalid("the archive gives its image no name; give one, as in `--name example.com/app:1`")),
        count if count < total => {
            tracing::warn!("skipping {} of the archive's images, which have no name", total - count)
        }
        _ => {}
    }
    Ok(images)
}

/// An archive's files. On disk they have numbers for names, so no path or link of the archive is ever followed there.
#[derive(Default)]
struct Files {
    files: HashMap<PathBuf, PathBuf>,
    links: HashMap<PathBuf, PathBuf>,
}

impl Files {
    fn extract(reader: impl Read, work: &WorkFolder) -> Result<Self, Error> {
        let (mut found, mut count, mut content) = (Self::default(), 0, archive::decompress(reader)?);
        archive::for_each_entry(&mut content, |path, entry| {
            let target = entry.link_name().map_err(archive::damaged)?.unwrap_or_default().into_owned();
            let target = match entry.header().entry_type() {
                EntryType::Symlink => path.with_file_name(target),
                EntryType::Link => target,
                EntryType::Regular | EntryType::GNUSparse => {
                    count += 1;
                    let file = work.path.join(count.to_string());
                    archive::copy_entry(entry, File::create(&file)?)?;
                    found.files.insert(path.to_owned(), file);
                    return Ok(());
                }
                _ => return Ok(()),
            };
            found.links.insert(path.to_owned(), archive::normalize(&target)?);
            Ok(())
        })?;
        // This checks the compression's checksum, and spares a pipe's writer an error.
        archive::copy(&mut content, |_| Ok(()))?;
        Ok(found)
    }

    /// Opens a file. If its name is a digest, the reader checks that.
    fn open(&self, path: &Path) -> Result<(&Path, Box<dyn Read>), Error> {
        let path = archive::normalize(path)?;
        let mut targets = std::iter::successors(Some(&path), |link| self.links.get(*link)).take(MAX_LINK_DEPTH);
        let file = targets.find_map(|target| self.files.get(target));
        let file = file.ok_or_else(|| invalid(format!("the archive lacks its file {path:?}")))?;
        let digest = match path.to_string_lossy().strip_prefix("blobs/") {
            Some(rest) => rest.replacen('/', ":", 1),
            None => format!("sha256:{}", path.to_string_lossy().strip_suffix(".json").unwrap_or_default()),
        };
        let reader = File::open(file)?;
        Ok((
            file,
            if let Ok(digest) = digest.parse::<Digest>() { Box::new(digest.verify(reader)) } else { Box::new(reader) },
        ))
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let ((file, mut reader), mut bytes) = (self.open(path)?, Vec::new());
        manifest::check_size(&format!("{path:?}"), fs::metadata(file)?.len())?;
        reader.read_to_end(&mut bytes).map_err(|error| Error::from(error).context(format!("{path:?}")))?;
        Ok(bytes)
    }

    fn parse<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        self.files.contains_key(Path::new(name)).then(|| manifest::parse(name, &self.read(name.as_ref())?)).transpose()
    }

    /// Docker now writes both lists. Its own comes first, since it names only what the archive has.
    fn images(&self) -> Result<Vec<Listed>, Error> {
        match (self.parse::<Vec<Listed>>("manifest.json")?, self.parse::<Manifest>("index.json")?) {
            (Some(images), _) if images.iter().any(|image| !image.repo_tags.is_empty()) => Ok(images),
            (_, Some(index)) if !index.manifests.is_empty() => self.indexed_images(index),
            (None, None) => Err(invalid(
                "it has neither manifest.json nor index.json; make it with `docker save`, or as an OCI archive",
            )),
            (images, _) => Ok(images.unwrap_or_default()),
        }
    }

    fn indexed_images(&self, index: Manifest) -> Result<Vec<Listed>, Error> {
        // Entries that have one name, and a platform each, are one image.
        let mut groups = BTreeMap::<_, Vec<Descriptor>>::new();
        for entry in index.manifests {
            let apart = entry.platform.is_none().then(|| entry.digest.clone());
            groups.entry((name_in(&entry), apart)).or_default().push(entry);
        }
        groups.into_iter().map(|((name, _), entries)| self.indexed_image(name, entries)).collect()
    }

    fn indexed_image(&self, name: Option<String>, mut entries: Vec<Descriptor>) -> Result<Listed, Error> {
        let path_of = |entry: &Descriptor| Path::new("blobs").join(entry.digest.to_string().replace(':', "/"));
        let digest = Some(manifest::for_this_machine(&entries)?.digest.clone());
        for _ in 0..=MAX_INDEX_DEPTH {
            let bytes = self.read(&path_of(manifest::for_this_machine(&entries)?))?;
            let found = manifest::parse::<Manifest>("the manifest", &bytes)?;
            if let Some(config) = &found.config {
                let layers = found.layers.iter().map(path_of).collect();
                return Ok(Listed { config: path_of(config), repo_tags: Vec::from_iter(name), layers, digest });
            }
            entries = found.manifests;
        }
        Err(invalid("its indexes are nested too deeply"))
    }
}

/// OCI's own annotation often has only a tag, such as `latest`, which is no name.
fn name_in(entry: &Descriptor) -> Option<String> {
    let own = entry.annotations.get("org.opencontainers.image.ref.name").filter(|name| name.contains(['/', ':']));
    entry.annotations.get("io.containerd.image.name").or(own).cloned()
}

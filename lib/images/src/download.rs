//! Joins a download, which is asynchronous, to the blocking code that verifies and unpacks it, so that both run at once.

use std::fs::File;
use std::io::{self, Read, Write};

use bytes::{Buf, Bytes};
use futures_util::future::join;
use tokio::sync::mpsc;

use crate::digest::Digest;
use crate::locks::WorkFolder;
use crate::manifest::Descriptor;
use crate::registry::Registry;
use crate::{Error, ErrorKind, Store};

/// How far a download may be ahead of its unpacking.
const MAX_WAITING_CHUNKS: usize = 16;

impl Store {
    pub(crate) async fn download_layer(
        &self,
        registry: &Registry<'_>,
        layer: &Descriptor,
        diff_id: Digest,
        progress: impl Fn(u64),
    ) -> Result<(), Error> {
        let work = WorkFolder::wait_for(self, diff_id.hex()).await?;
        // Another pull may have added it meanwhile.
        if self.blob_path(&diff_id).exists() {
            progress(layer.size);
            return Ok(());
        }
        let add = move |store: &Store, reader: &mut dyn Read| {
            let path = work.path.join("blob");
            let mut saved = Saved { reader, file: File::create(&path)?, failure: None };
            let added = store.add_layer(&work, &diff_id, &mut saved, &path);
            saved.failure.map_or(added, Err)
        };
        self.download(registry, layer, progress, add).await
    }

    /// Downloads a blob while `consume` reads it on another thread. The reader fails at its end if the digest is wrong.
    pub(crate) async fn download<T: Send + 'static>(
        &self,
        registry: &Registry<'_>,
        blob: &Descriptor,
        progress: impl Fn(u64),
        consume: impl FnOnce(&Store, &mut dyn Read) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, chunks) = mpsc::channel(MAX_WAITING_CHUNKS);
        let mut reader = blob.digest.verify(Received { chunks, current: Bytes::new() });
        let consumed = self.blocking(move |store| match consume(store, &mut reader) {
            // A wrong digest is the real cause of whatever else seems wrong with the content.
            Err(error) if error.kind() == ErrorKind::InvalidImage => {
                Err(io::copy(&mut reader, &mut io::sink()).map_or_else(Error::from, |_| error))
            }
            result => result,
        });
        let (downloaded, consumed) = join(registry.download(blob, sender, progress), consumed).await;
        downloaded.and(consumed)
    }
}

/// A download, as a blocking reader.
struct Received {
    chunks: mpsc::Receiver<Bytes>,
    current: Bytes,
}

impl Read for Received {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.current = chunk;
        }
        (&mut self.current).reader().read(buffer)
    }
}

/// Writes to a file all that is read through it.
struct Saved<'a> {
    reader: &'a mut dyn Read,
    file: File,
    /// A decompressor would report a full disk as damaged input.
    failure: Option<Error>,
}

impl Read for Saved<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.file.write_all(&buffer[..count]).map_err(|error| self.failure.insert(error.into()).clone())?;
        Ok(count)
    }
}

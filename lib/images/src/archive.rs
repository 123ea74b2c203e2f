//! Reads tar archives, compressed or not, within limits. A layer is such an archive, and so is what `load` takes.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::Error;
use crate::error::invalid;

/// For one archive, once it is decompressed.
pub(crate) const MAX_ARCHIVE_BYTES: u64 = 32 << 30;
const MAX_ENTRIES: usize = 1_000_000;
/// For one entry's names and attributes, which are held in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_PATH_BYTES: usize = 4096;
/// Removing a tree takes a file descriptor for each level.
const MAX_PATH_DEPTH: usize = 256;
pub(crate) const BUFFER_BYTES: usize = 64 << 10;

pub(crate) type Entry<'a, 'b> = tar::Entry<'a, Limited<'b>>;

/// Goes by the first bytes, since media types and file names are often wrong.
pub(crate) fn decompress<'a>(mut reader: impl Read + 'a) -> Result<Box<dyn Read + 'a>, Error> {
    let mut magic = Vec::new();
    reader.by_ref().take(6).read_to_end(&mut magic).map_err(damaged)?;
    let source = BufReader::with_capacity(BUFFER_BYTES, io::Cursor::new(magic.clone()).chain(reader));
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(Zstd { source, frame: FrameDecoder::new() })
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0] | [b'B', b'Z', b'h', _, b'1', b'A'] => {
            return Err(invalid("xz and bzip2 are not supported; decompress it, or use gzip or zstd"));
        }
        _ => Box::new(source),
    })
}

/// A stream of any number of frames. `zstd:chunked` layers have one for each file, and some that are to be skipped.
struct Zstd<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            let step = if !self.frame.is_finished() {
                self.frame.decode_blocks(&mut self.source, BlockDecodingStrategy::UptoBlocks(1)).map(drop)
            } else if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.frame.reset(&mut self.source)
            };
            match step {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                    io::copy(&mut self.source.by_ref().take(length.into()), &mut io::sink())?;
                }
                step => step.map_err(io::Error::other)?,
            }
        }
        self.frame.read(buffer)
    }
}

/// The error of a read from an archive.
pub(crate) fn damaged(error: io::Error) -> Error {
    // The tar crate quotes the bytes that it cannot parse, which are of no use to a reader.
    let brief = |error: io::Error| String::from_iter(error.to_string().chars().take_while(|c| *c != ':').take(100));
    error.downcast().unwrap_or_else(|error| invalid(format!("it is damaged, or not a tar archive: {}", brief(error))))
}

pub(crate) fn too_large() -> Error {
    invalid(format!("it holds more than the limit of {} GiB", MAX_ARCHIVE_BYTES >> 30))
}

/// Copies all that `reader` gives, and tells a damaged archive from a failed write. Returns the number of bytes.
pub(crate) fn copy(reader: &mut dyn Read, mut write: impl FnMut(&[u8]) -> io::Result<()>) -> Result<u64, Error> {
    let (mut reader, mut total) = (BufReader::with_capacity(BUFFER_BYTES, reader), 0);
    loop {
        let chunk = reader.fill_buf().map_err(damaged)?;
        let count = chunk.len();
        total += count as u64;
        match count {
            0 => return Ok(total),
            _ if total > MAX_ARCHIVE_BYTES => return Err(too_large()),
            _ => write(chunk)?,
        }
        reader.consume(count);
    }
}

/// Copies an entry's content, which must all be there.
pub(crate) fn copy_entry(entry: &mut Entry, mut file: impl io::Write) -> Result<(), Error> {
    let is_whole = copy(entry, |chunk| file.write_all(chunk))? == entry.size();
    is_whole.then_some(()).ok_or_else(|| invalid("the archive is truncated"))
}

/// Fails once it has given as many bytes as its owner allows.
pub(crate) struct Limited<'a> {
    reader: &'a mut dyn Read,
    allowed: &'a Cell<u64>,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let too_long =
            || invalid(format!("an entry's header is larger than the limit of {} MiB", MAX_HEADER_BYTES >> 20));
        self.allowed.set(self.allowed.get().checked_sub(count as u64).ok_or_else(too_long)?);
        Ok(count)
    }
}

/// Calls `visit` with each entry and its path, which is relative and has no `..`.
pub(crate) fn for_each_entry(
    reader: &mut dyn Read,
    mut visit: impl FnMut(&Path, &mut Entry) -> Result<(), Error>,
) -> Result<(), Error> {
    let (allowed, mut total) = (Cell::new(MAX_HEADER_BYTES), 0u64);
    let mut archive = tar::Archive::new(Limited { reader, allowed: &allowed });
    for (index, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        total = total.saturating_add(entry.size());
        if total > MAX_ARCHIVE_BYTES {
            return Err(too_large());
        }
        if index == MAX_ENTRIES {
            return Err(invalid(format!("it has more than the limit of {MAX_ENTRIES} entries")));
        }
        allowed.set(entry.size() + MAX_HEADER_BYTES);
        let path = normalize(&entry.path().map_err(damaged)?)?;
        visit(&path, &mut entry).map_err(|error| error.context(quoted(&path)))?;
        io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        allowed.set(MAX_HEADER_BYTES);
    }
    Ok(())
}

/// Before tar had a type for folders, it marked them with a slash.
pub(crate) fn is_folder(entry: &Entry) -> bool {
    let kind = entry.header().entry_type();
    kind.is_dir() || (kind.is_file() && entry.path_bytes().ends_with(b"/"))
}

/// Takes an absolute path to start at the archive's root, and refuses one that climbs above that.
pub(crate) fn normalize(path: &Path) -> Result<PathBuf, Error> {
    if path.as_os_str().len() > MAX_PATH_BYTES || path.components().count() > MAX_PATH_DEPTH {
        return Err(invalid(format!("the path {} is too long", quoted(path))));
    }
    let mut names = Vec::<&OsStr>::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir if names.pop().is_none() => {
                return Err(invalid(format!("the path {} leads outside the archive", quoted(path))));
            }
            _ => {}
        }
    }
    Ok(names.into_iter().collect())
}

fn quoted(path: &Path) -> String {
    format!("{:?}", String::from_iter(path.to_string_lossy().chars().take(200)))
}

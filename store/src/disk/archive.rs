//! One snapshot as one file, with no history. `docs/storage.md` describes it for users.
//!
//! ```text
//! "kicksled snapshot\n"  version  revision  frame (the writer's note)  frame (a record)...  an empty frame
//! attachment  checksum
//! ```
//!
//! Numbers are big-endian: the version takes 4 bytes, and the revision 8. A frame is a length of 4 bytes and then that
//! many. Records are those of a data directory, oldest first. The attachment is the writer's own, and may be of any
//! size. The checksum is the CRC-32 of all before it. In format 1, it follows the last record.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Take, Write};

use crc32fast::Hasher;

use super::{Contents, Record, format};
use crate::{Prefix, Revision, Snapshot};

const MAGIC: &[u8] = b"kicksled snapshot\n";
const VERSION: u32 = 2;
const CHECKSUM_BYTES: u64 = 4;

/// Each message reads on from the name of the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArchiveError {
    #[error("is not a snapshot; make one with `kicksled snapshot`")]
    Foreign,
    #[error("has format {0}, and this program reads only up to format {VERSION}; use a newer release")]
    NewerFormat(u32),
    #[error("is damaged or cut short; use another copy")]
    Damaged,
    #[error("cannot be read: {0}")]
    Io(#[source] io::Error),
}

impl From<io::Error> for ArchiveError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Damaged } else { Self::Io(error) }
    }
}

/// `note` is whatever else the writer will need to know when it reads the file. If `attach` fails, no checksum is
/// written, so the file cannot be taken for a whole one.
pub fn write<V: Clone + AsRef<[u8]>>(
    output: impl Write,
    snapshot: &Snapshot<V>,
    note: &[u8],
    attach: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = Checksummed { output, hasher: Hasher::new() };
    file.write_all(&[MAGIC, &VERSION.to_be_bytes(), &snapshot.revision().0.to_be_bytes()].concat())?;
    let mut add =
        |frame: &[u8]| file.write_all(&(frame.len() as u32).to_be_bytes()).and_then(|()| file.write_all(frame));
    add(note)?;
    let mut entries = Vec::from_iter(snapshot.under(&Prefix::everything()));
    entries.sort_by_key(|entry| entry.revision);
    entries.into_iter().try_for_each(|entry| add(&format::encode(&Record::of(entry))))?;
    add(&[])?;
    attach(&mut file)?;
    file.output.write_all(&file.hasher.finalize().to_be_bytes())?;
    file.output.flush()
}

/// What a file holds.
pub struct Archive<R> {
    pub note: Vec<u8>,
    /// What a store starts from.
    pub contents: Contents,
    /// The rest of the file, without its checksum. It is empty in format 1.
    pub attachment: Take<BufReader<R>>,
}

/// Checks the whole file, and reads all but its attachment into memory.
pub fn read<R: Read + Seek>(mut file: R) -> Result<Archive<R>, ArchiveError> {
    let length = verify(&mut file)?;
    let start = file.seek(SeekFrom::Start((MAGIC.len() + size_of_val(&VERSION)) as u64))?;
    let mut rest = BufReader::new(file).take(length.saturating_sub(start));
    let head = Revision(u64::from_be_bytes(next(&mut rest)?));
    let (note, mut records) = (frame(&mut rest)?, Vec::new());
    while rest.limit() > 0 {
        match frame(&mut rest)? {
            end if end.is_empty() => break,
            record => records.push(format::decode(&record).ok_or(ArchiveError::Damaged)?),
        }
    }
    Ok(Archive { note, contents: Contents { records, head, compacted: head }, attachment: rest })
}

/// Checks that a file is whole and of a known format, and returns its length without the checksum.
pub fn verify(mut file: impl Read + Seek) -> Result<u64, ArchiveError> {
    let length = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    if length < MAGIC.len() as u64 || !is_archive(&next::<{ MAGIC.len() }>(&mut file)?) {
        return Err(ArchiveError::Foreign);
    }
    let version = u32::from_be_bytes(next(&mut file)?);
    if version > VERSION {
        return Err(ArchiveError::NewerFormat(version));
    }
    file.rewind()?;
    let mut sum = Checksummed { output: io::sink(), hasher: Hasher::new() };
    let length = io::copy(&mut file.by_ref().take(length - CHECKSUM_BYTES), &mut sum)?;
    if next(&mut file)? == sum.hasher.finalize().to_be_bytes() { Ok(length) } else { Err(ArchiveError::Damaged) }
}

/// Whether a file begins as one of these does, of whatever version, whole or not.
pub fn is_archive(beginning: &[u8]) -> bool {
    beginning.starts_with(MAGIC)
}

fn next<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn frame(rest: &mut Take<impl Read>) -> Result<Vec<u8>, ArchiveError> {
    let length = u32::from_be_bytes(next(rest)?);
    if u64::from(length) > rest.limit() {
        return Err(ArchiveError::Damaged);
    }
    let mut frame = vec![0; length as usize];
    rest.read_exact(&mut frame)?;
    Ok(frame)
}

struct Checksummed<W> {
    output: W,
    hasher: Hasher,
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes).inspect(|count| self.hasher.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

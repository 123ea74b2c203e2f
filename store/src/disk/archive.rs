//! One snapshot as one file, with no history. `docs/storage.md` describes it for users.
//!
//! ```text
//! "kicksled snapshot\n"  version  revision  frame (the writer's note)  frame (a record)...  checksum
//! ```
//!
//! Numbers are big-endian: the version takes 4 bytes, and the revision 8. A frame is a length of 4 bytes and then that
//! many. Records are those of a data directory, oldest first. The checksum is the CRC-32 of all before it.

use super::{Contents, Record, format};
use crate::{Prefix, Revision, Snapshot};

const MAGIC: &[u8] = b"kicksled snapshot\n";
const VERSION: u32 = 1;

/// Each message reads on from the name of the file.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArchiveError {
    #[error("is not a snapshot; make one with `kicksled snapshot`")]
    Foreign,
    #[error("has format {0}, and this program reads only up to format {VERSION}; use a newer release")]
    NewerFormat(u32),
    #[error("is damaged or cut short; use another copy")]
    Damaged,
}

/// `note` is whatever else the writer will need to know when it reads the file.
pub fn write<V: AsRef<[u8]>>(snapshot: &Snapshot<V>, note: &[u8]) -> Vec<u8> {
    let mut file = [MAGIC, &VERSION.to_be_bytes(), &snapshot.revision().0.to_be_bytes()].concat();
    let mut add = |frame: &[u8]| {
        file.extend((frame.len() as u32).to_be_bytes());
        file.extend_from_slice(frame);
    };
    add(note);
    let mut entries = Vec::from_iter(snapshot.under(&Prefix::everything()));
    entries.sort_by_key(|entry| entry.revision);
    entries.into_iter().for_each(|entry| add(&format::encode(&Record::of(entry))));
    format::with_checksum(file)
}

/// The note, and what a store starts from.
pub fn read(file: &[u8]) -> Result<(&[u8], Contents), ArchiveError> {
    let rest = file.strip_prefix(MAGIC).ok_or(ArchiveError::Foreign)?;
    let (version, rest) = rest.split_first_chunk().ok_or(ArchiveError::Damaged)?;
    if u32::from_be_bytes(*version) > VERSION {
        return Err(ArchiveError::NewerFormat(u32::from_be_bytes(*version)));
    }
    let header_length = file.len() - rest.len();
    format::without_checksum(file).and_then(|whole| parse(whole.get(header_length..)?)).ok_or(ArchiveError::Damaged)
}

/// Whether a file begins as one of these does, of whatever version, whole or not.
pub fn is_archive(beginning: &[u8]) -> bool {
    beginning.starts_with(MAGIC)
}

fn parse(body: &[u8]) -> Option<(&[u8], Contents)> {
    let (head, mut rest) = body.split_first_chunk()?;
    let (head, note, mut records) = (Revision(u64::from_be_bytes(*head)), frame(&mut rest)?, Vec::new());
    while !rest.is_empty() {
        records.push(format::decode(frame(&mut rest)?)?);
    }
    Some((note, Contents { records, head, compacted: head }))
}

fn frame<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, after) = rest.split_first_chunk()?;
    let frame;
    (frame, *rest) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    Some(frame)
}

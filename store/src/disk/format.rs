//! Format 1: how records become keys and values. `docs/storage.md` describes it for users.
//!
//! | Key | Value |
//! |---|---|
//! | revision 0, chunk 0 | the [`Summary`] |
//! | revision (8 bytes), chunk (4 bytes), both big-endian | up to 4 KiB of a sealed [`StoredRecord`] |
//!
//! *Sealed* means a protobuf message followed by its CRC-32. The checksum catches a record that has changed. The
//! summary, which is rewritten in every batch, catches one that has vanished or come back.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use prost::Message;

use super::Record;
use crate::{Key, Origin, Revision};

pub(super) const VERSION: u32 = 1;

/// sled moves larger pages into files of their own, which it never syncs.
pub(super) const CHUNK_BYTES: usize = 4096;

pub(super) const SUMMARY_KEY: [u8; 12] = [0; 12];

pub(super) fn chunk_key(revision: Revision, chunk: u32) -> [u8; 12] {
    let mut key = [0; 12];
    key[..8].copy_from_slice(&revision.0.to_be_bytes());
    key[8..].copy_from_slice(&chunk.to_be_bytes());
    key
}

pub(super) fn revision_of(chunk_key: &[u8]) -> Option<Revision> {
    chunk_key.first_chunk().map(|bytes| Revision(u64::from_be_bytes(*bytes)))
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Summary {
    #[prost(uint64, tag = "1")]
    pub head: u64,
    #[prost(uint64, tag = "2")]
    pub compacted: u64,
    #[prost(uint64, tag = "3")]
    pub count: u64,
    /// The XOR of every stored revision, scrambled.
    #[prost(fixed64, tag = "4")]
    digest: u64,
}

impl Summary {
    pub(super) fn add(&mut self, revision: Revision) {
        self.count += 1;
        self.digest ^= scramble(revision);
    }

    pub(super) fn remove(&mut self, revision: Revision) {
        self.count -= 1;
        self.digest ^= scramble(revision);
    }

    pub(super) fn describes(&self, records: &[Record]) -> bool {
        let mut found = Self { count: 0, digest: 0, ..*self };
        records.iter().for_each(|record| found.add(record.revision));
        found == *self
    }
}

/// Spreads neighbouring numbers over all 64 bits, so that no small set of them cancels out.
fn scramble(revision: Revision) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let once = revision.0.wrapping_mul(ODD);
    (once ^ (once >> 32)).wrapping_mul(ODD)
}

#[derive(Message)]
struct StoredRecord {
    #[prost(uint64, tag = "1")]
    revision: u64,
    #[prost(string, tag = "2")]
    key: String,
    #[prost(bytes = "bytes", optional, tag = "3")]
    value: Option<Bytes>,
    #[prost(string, tag = "4")]
    writer: String,
    #[prost(uint64, repeated, tag = "5")]
    causes: Vec<u64>,
    #[prost(uint64, tag = "6")]
    unix_micros: u64,
}

pub(super) fn encode(record: &Record<&[u8]>) -> Vec<u8> {
    let since_epoch = record.time.duration_since(UNIX_EPOCH).unwrap_or_default();
    seal(&StoredRecord {
        revision: record.revision.0,
        key: record.key.as_str().to_owned(),
        value: record.value.map(Bytes::copy_from_slice),
        writer: record.origin.writer.to_string(),
        causes: record.origin.causes.iter().map(|cause| cause.0).collect(),
        unix_micros: since_epoch.as_micros().try_into().unwrap_or(u64::MAX),
    })
}

pub(super) fn decode(sealed: &[u8]) -> Option<Record> {
    let stored: StoredRecord = unseal(sealed)?;
    Some(Record {
        revision: Revision(stored.revision),
        key: Key::from_text(&stored.key),
        value: stored.value,
        origin: Origin { writer: stored.writer.into(), causes: stored.causes.into_iter().map(Revision).collect() },
        time: UNIX_EPOCH.checked_add(Duration::from_micros(stored.unix_micros))?,
    })
}

/// A revision and its checksum. The length is fixed, so that one mark can be written over another.
pub(super) fn encode_mark(revision: Revision) -> [u8; 12] {
    chunk_key(revision, crc32fast::hash(&revision.0.to_be_bytes()))
}

pub(super) fn decode_mark(mark: &[u8; 12]) -> Option<Revision> {
    revision_of(mark).filter(|revision| encode_mark(*revision) == *mark)
}

pub(super) fn seal(message: &impl Message) -> Vec<u8> {
    let mut bytes = message.encode_to_vec();
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

/// `None` if the checksum at the end is not that of the rest.
pub(super) fn unseal<M: Message + Default>(sealed: &[u8]) -> Option<M> {
    let (content, checksum) = sealed.split_last_chunk()?;
    (crc32fast::hash(content).to_be_bytes() == *checksum).then(|| M::decode(content).ok())?
}

//! A disk in memory, whose power can be cut.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use kicksled_store::Revision;
use kicksled_store::disk::{Batch, Contents, Disk, Record};

/// The writer holds one handle, and the simulation another.
#[derive(Clone, Default)]
pub(super) struct MemoryDisk(Arc<Mutex<FakeDisk>>);

#[derive(Default)]
struct FakeDisk {
    records: BTreeMap<Revision, Record>,
    head: Revision,
    compacted: Revision,
    /// What has arrived since the ledger last asked.
    fresh: Vec<Record>,
    /// Whether the next write, during which the power fails, still arrives.
    cut: Option<bool>,
}

impl MemoryDisk {
    pub(super) fn cut_power_during_next_write(&self, arrives: bool) {
        self.platter().cut = Some(arrives);
    }

    pub(super) fn take_fresh(&self) -> Vec<Record> {
        std::mem::take(&mut self.platter().fresh)
    }

    /// What a restart finds.
    pub(super) fn power_on(&self) -> Contents {
        let mut platter = self.platter();
        platter.cut = None;
        Contents {
            records: platter.records.values().cloned().collect(),
            head: platter.head,
            compacted: platter.compacted,
        }
    }

    fn platter(&self) -> MutexGuard<'_, FakeDisk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Disk for MemoryDisk {
    fn write(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        let mut platter = self.platter();
        if platter.cut != Some(false) {
            for Record { revision, key, value, origin, time } in batch.append.iter().cloned() {
                let record = Record { revision, key, value: value.map(Bytes::copy_from_slice), origin, time };
                platter.records.insert(revision, record.clone());
                platter.fresh.push(record);
            }
            for revision in &batch.remove {
                platter.records.remove(revision);
            }
            (platter.head, platter.compacted) = (batch.head, batch.compacted);
        }
        if platter.cut.is_some() { Err(io::Error::other("the power failed")) } else { Ok(()) }
    }
}

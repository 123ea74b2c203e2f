//! A disk in memory, whose power can be cut.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use kicksled_store::disk::{Batch, Contents, Disk, Record};
use kicksled_store::{Revision, lock};

/// The writer holds one handle, and the simulation another.
#[derive(Clone, Default)]
pub(super) struct MemoryDisk(Arc<Mutex<FakeDisk>>);

#[derive(Default)]
struct FakeDisk {
    records: BTreeMap<Revision, Record>,
    head: Revision,
    compacted: Revision,
    /// What has arrived since the reference log last asked.
    fresh: Vec<Record>,
    /// Whether the next write, during which the power fails, still arrives.
    cut: Option<bool>,
}

impl MemoryDisk {
    pub(super) fn cut_power_during_next_write(&self, arrives: bool) {
        lock(&self.0).cut = Some(arrives);
    }

    pub(super) fn take_fresh(&self) -> Vec<Record> {
        std::mem::take(&mut lock(&self.0).fresh)
    }

    /// What a restart finds.
    pub(super) fn power_on(&self) -> Contents {
        let mut state = lock(&self.0);
        state.cut = None;
        Contents { records: state.records.values().cloned().collect(), head: state.head, compacted: state.compacted }
    }
}

impl Disk for MemoryDisk {
    fn write(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        let mut state = lock(&self.0);
        if state.cut != Some(false) {
            for Record { revision, key, value, origin, time } in batch.append.iter().cloned() {
                let record = Record { revision, key, value: value.map(Bytes::copy_from_slice), origin, time };
                state.records.insert(revision, record.clone());
                state.fresh.push(record);
            }
            for revision in &batch.remove {
                state.records.remove(revision);
            }
            (state.head, state.compacted) = (batch.head, batch.compacted);
        }
        if state.cut.is_some() { Err(io::Error::other("the power failed")) } else { Ok(()) }
    }
}

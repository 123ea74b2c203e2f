//! The one place where the state changes: check, number, compact, write, and only then show.
//!
//! The writer has no thread, clock or file of its own. It is handed commits, the time and a [`Disk`], so a test can
//! run it one step at a time.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::SystemTime;
use std::{io, iter, thread};

use bytes::Bytes;

use crate::disk::{Batch, Contents, Disk, OpenError, Record};
use crate::{Change, Indexed, Key, Prefix, Refusal, Snapshot, Transaction};

/// What became of one write. If a transaction is refused, each of its writes has that refusal.
pub type Outcome<V> = Result<Arc<Change<V>>, Refusal>;

/// Turns the bytes that a value gave through `AsRef` back into that value.
pub type Decode<V> = fn(&Key, Bytes) -> Result<Indexed<V>, String>;

/// Keeps something outside the log in step with it. Both calls come before anyone has seen the changes. A crash may
/// come between them, so whatever `after` does must also follow from the snapshot at the next start.
pub trait CommitHook<V>: Send {
    /// Called before the changes are written. An error counts as a failure of the disk.
    fn before(&mut self, changes: &[&Change<V>]) -> io::Result<()>;

    /// Called once they are durable.
    fn after(&mut self, changes: &[&Change<V>]);
}

/// How much history is kept. Whichever bound is met first applies.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub changes: u64,
    /// Counts replaced and deleted values, which only the history keeps alive.
    pub bytes: usize,
}

impl Default for Retention {
    fn default() -> Self {
        Self { changes: 10_000, bytes: 32 << 20 }
    }
}

/// Owns the newest snapshot and the disk, and keeps them equal.
pub struct Writer<V> {
    snapshot: Snapshot<V>,
    disk: Box<dyn Disk>,
    hook: Option<Box<dyn CommitHook<V>>>,
    retention: Retention,
    history_bytes: usize,
    failure: Option<Refusal>,
}

impl<V: Clone + AsRef<[u8]> + Send> Writer<V> {
    /// Takes up where `contents`, as read from `disk`, left off.
    pub fn load(
        disk: Box<dyn Disk>,
        contents: Contents,
        decode: Decode<V>,
        retention: Retention,
    ) -> Result<Self, OpenError> {
        let mut snapshot = Snapshot::starting_at(contents.compacted);
        let mut history_bytes = 0;
        let mut records = contents.records;
        let values = decode_all(&mut records, decode);
        for (Record { revision, key, origin, time, .. }, value) in records.into_iter().zip(values) {
            match value.transpose().map_err(|why| OpenError::Damaged(format!("{key} cannot be read: {why}")))? {
                Some(value) if revision <= contents.compacted => snapshot.restore(key, revision, value),
                value if revision == snapshot.revision().next() => {
                    history_bytes += weight(&snapshot.append(key, value, origin, time));
                }
                _ => return Err(OpenError::Damaged(format!("the log has a gap before revision {revision}"))),
            }
        }
        if snapshot.revision() != contents.head {
            return Err(OpenError::Damaged(format!("the log stops short of revision {}", contents.head)));
        }
        Ok(Self { snapshot, disk, hook: None, retention, history_bytes, failure: None })
    }

    /// For a writer that has written nothing, and was loaded while its empty disk was still being made.
    pub fn move_to(&mut self, disk: Box<dyn Disk>) {
        self.disk = disk;
    }

    pub fn set_hook(&mut self, hook: Box<dyn CommitHook<V>>) {
        self.hook = Some(hook);
    }

    /// For a writer that was loaded from an [archive](crate::disk::archive), and whose disk is still empty.
    pub fn fill_disk(&mut self) -> io::Result<()> {
        let append = self.snapshot.under(&Prefix::everything()).map(|entry| Record::of(entry)).collect();
        let head = self.snapshot.revision();
        self.disk.write(&Batch { append, head, compacted: head, ..Batch::default() })
    }

    /// Everything in it is durable.
    pub fn snapshot(&self) -> &Snapshot<V> {
        &self.snapshot
    }

    /// Why no more writes are taken, if so.
    pub fn failure(&self) -> Option<&Refusal> {
        self.failure.as_ref()
    }

    /// Carries out the transactions in order, with one write to disk. Each sees the effect of those before it. There is
    /// one outcome for each write.
    pub fn commit(&mut self, transactions: Vec<impl Into<Transaction<V>>>, now: SystemTime) -> Vec<Outcome<V>> {
        let (mut next, mut outcomes) = (self.snapshot.clone(), Vec::with_capacity(transactions.len()));
        for transaction in transactions.into_iter().map(Into::into) {
            let count = transaction.writes.len();
            match self.failure.clone().map_or_else(|| transaction.apply(&mut next, now), Err) {
                Ok(changes) => outcomes.extend(changes.into_iter().map(Ok)),
                Err(refusal) => outcomes.extend(iter::repeat_n(Err(refusal), count)),
            }
        }
        if next.revision() == self.snapshot.revision() {
            return outcomes;
        }

        let mut batch = Batch::default();
        for change in outcomes.iter().flatten() {
            self.history_bytes += weight(change);
            batch.append.push(record(change));
        }
        self.compact(&mut next, &mut batch);
        (batch.head, batch.compacted) = (next.revision(), next.compacted());

        let changes = Vec::from_iter(outcomes.iter().flatten().map(|change| &**change));
        let prepared = self.hook.as_mut().map_or(Ok(()), |hook| hook.before(&changes));
        if let Err(error) = prepared.and_then(|()| self.disk.write(&batch)) {
            return vec![Err(self.fail(&error)); outcomes.len()];
        }
        if let Some(hook) = &mut self.hook {
            hook.after(&changes);
        }
        self.snapshot = next;
        outcomes
    }

    /// Whether [`Writer::shrink`] would give back enough of the disk to be worth its time.
    pub(crate) fn can_shrink(&self) -> bool {
        self.failure.is_none() && self.disk.can_shrink()
    }

    pub(crate) fn shrink(&mut self) {
        if let Err(error) = self.disk.shrink() {
            self.fail(&error);
        }
    }

    /// What the disk now holds is unknown, and more writes could bury good data under bad.
    fn fail(&mut self, error: &io::Error) -> Refusal {
        let failure = Refusal::DiskFailed(error.to_string().into());
        tracing::error!("{failure}");
        self.failure.insert(failure).clone()
    }

    /// A record must outlive its own place in the history: it is still the current value, or the `before` of a later
    /// change. It goes when its successor leaves the history. A deletion has no successor, and goes at once.
    fn compact(&mut self, next: &mut Snapshot<V>, batch: &mut Batch<'_>) {
        while next.revision().0 - next.compacted().0 > self.retention.changes
            || self.history_bytes > self.retention.bytes
        {
            let Some(change) = next.compact_one() else { return };
            self.history_bytes -= weight(&change);
            batch.removed_bytes += weight(&change);
            batch.remove.extend(change.before.as_ref().map(|before| before.revision));
            batch.remove.extend(change.after.is_none().then_some(change.revision));
        }
    }
}

/// Takes the records' values. Reading them is most of a large store's start, so half is left to another thread.
fn decode_all<V: Send>(
    records: &mut [Record],
    decode: Decode<V>,
) -> impl Iterator<Item = Option<Result<Indexed<V>, String>>> + use<V> {
    const WORTH_A_THREAD: usize = 1000;
    let read = |records: &mut [Record]| -> Vec<_> {
        records.iter_mut().map(|record| record.value.take().map(|bytes| decode(&record.key, bytes))).collect()
    };
    let middle = (records.len() / 2).max(WORTH_A_THREAD).min(records.len());
    let (first, second) = records.split_at_mut(middle);
    thread::scope(|scope| {
        let helper = (!second.is_empty()).then(|| scope.spawn(|| read(second)));
        let first = read(first);
        let second = helper.map(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        first.into_iter().chain(second.unwrap_or_default())
    })
}

/// What a change counts toward [`Retention::bytes`].
fn weight<V: AsRef<[u8]>>(change: &Change<V>) -> usize {
    change.before.as_ref().map_or(0, |before| before.value.as_ref().len())
}

fn record<V: AsRef<[u8]>>(change: &Change<V>) -> Record<&[u8]> {
    Record {
        revision: change.revision,
        key: change.key.clone(),
        value: change.after.as_ref().map(|after| after.value.as_ref()),
        origin: change.origin.clone(),
        time: change.time,
    }
}

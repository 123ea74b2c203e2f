//! What containers have written lately. A log is a ring in memory, and a reader is a cursor into it, so neither a
//! talkative process nor a reader that has stopped can make it grow.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{Stream, stream};
use jiff::Timestamp;
use kicksled_model::Object;
use kicksled_store::{Key, Store, lock};
use tokio::sync::watch;

use crate::Entry;

/// How much is kept of one run of a process, and of a stand-in's requests.
const PROCESS_BYTES: usize = 2 << 20;
const STAND_IN_BYTES: usize = 32 << 10;
/// The time of one write is kept for each so many bytes. If there are more writes, old lines share their times.
const BYTES_PER_TIME: usize = 32;
/// A line whose beginning was dropped is left out, unless more than this remains of it.
const MAX_PARTIAL_LINE: usize = 16 << 10;

const SIMULATED: &str =
    "kicksled: this Pod is simulated, so nothing ran. Its stand-in logs the requests that it answers.\n";

/// The logs of all Pods.
pub struct Logs {
    store: Store<Object>,
    pods: Mutex<BTreeMap<Key, PodLogs>>,
}

struct PodLogs {
    uid: String,
    /// Each container's last two runs, the newer last.
    runs: BTreeMap<String, Vec<Log>>,
}

#[derive(Clone)]
pub(crate) struct Log(watch::Sender<Ring>);

/// An offset counts from the first byte that was ever written.
#[derive(Default)]
struct Ring {
    bytes: VecDeque<u8>,
    capacity: usize,
    /// The offset of the first byte that is kept.
    dropped: usize,
    /// The offset and the time of each write.
    writes: VecDeque<(usize, Timestamp)>,
    is_closed: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Query {
    pub follow: bool,
    pub timestamps: bool,
    pub since: Option<Timestamp>,
    pub tail_lines: Option<usize>,
    pub limit_bytes: Option<usize>,
}

impl Logs {
    pub fn new(store: Store<Object>) -> Arc<Self> {
        Arc::new(Self { store, pods: Mutex::default() })
    }

    /// The log of a new run of a container's process.
    pub(crate) fn begin(&self, pod: &Entry, container: &str) -> Log {
        let log = Log::new(PROCESS_BYTES);
        self.runs(pod, container, |runs| {
            runs.drain(..runs.len().saturating_sub(1));
            runs.push(log.clone());
        });
        log
    }

    /// A process's newest run or, with `back` at 1, the one before.
    pub(crate) fn of_process(&self, pod: &Entry, container: &str, back: usize) -> Option<Log> {
        self.runs(pod, container, |runs| runs.iter().rev().nth(back).cloned())
    }

    /// Made when it is first needed, so that a thousand idle Pods have none.
    pub(crate) fn of_stand_in(&self, pod: &Entry, container: &str) -> Log {
        self.runs(pod, container, |runs| {
            if runs.is_empty() {
                runs.push(Log::simulated());
            }
            runs[0].clone()
        })
    }

    fn runs<T>(&self, pod: &Entry, container: &str, act: impl FnOnce(&mut Vec<Log>) -> T) -> T {
        let (mut pods, uid) = (lock(&self.pods), pod.value.uid());
        if pods.get(&pod.key).is_none_or(|logs| logs.uid != uid) {
            // Nobody would come to remove the logs of a Pod that has gone already.
            if self.store.snapshot().get(&pod.key).is_none_or(|current| current.value.uid() != uid) {
                return act(&mut Vec::new());
            }
            pods.insert(pod.key.clone(), PodLogs { uid: uid.to_owned(), runs: BTreeMap::new() });
        }
        let logs = pods.get_mut(&pod.key).expect("it was there, or has just been added");
        act(logs.runs.entry(container.to_owned()).or_default())
    }

    pub(crate) fn keys(&self) -> Vec<Key> {
        lock(&self.pods).keys().cloned().collect()
    }

    /// Ends the logs of a Pod that has finished, and forgets those of one that has gone.
    pub(crate) fn update(&self, key: &Key) {
        let mut pods = lock(&self.pods);
        let Some(logs) = pods.get(key) else { return };
        let cluster = self.store.snapshot();
        match cluster.get(key).filter(|pod| pod.value.uid() == logs.uid) {
            Some(pod) if pod.value.pod().is_finished => logs.close(),
            Some(_) => {}
            None => drop(pods.remove(key)),
        }
    }
}

impl PodLogs {
    fn close(&self) {
        self.runs.values().flatten().for_each(Log::close);
    }
}

impl Drop for PodLogs {
    fn drop(&mut self) {
        self.close();
    }
}

impl Log {
    fn new(capacity: usize) -> Self {
        Self(watch::Sender::new(Ring { capacity, ..Ring::default() }))
    }

    /// One that says what a simulated Pod is, and no more yet.
    pub(crate) fn simulated() -> Self {
        let log = Self::new(STAND_IN_BYTES);
        log.write(SIMULATED.as_bytes());
        log
    }

    pub(crate) fn write(&self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.0.send_modify(|ring| ring.write(bytes, Timestamp::now()));
        }
    }

    pub(crate) fn close(&self) {
        self.0.send_modify(|ring| ring.is_closed = true);
    }

    /// Its last lines, cut to their last bytes.
    pub(crate) fn tail(&self, lines: usize, max_bytes: usize) -> String {
        let ring = self.0.borrow();
        let start = ring.start(Query { tail_lines: Some(lines), ..Query::default() });
        String::from_utf8_lossy(&ring.text_from(start.max(ring.end().saturating_sub(max_bytes)), false)).into_owned()
    }

    /// A follower that falls behind by more than is kept skips to the oldest that is.
    pub(crate) fn read(&self, query: Query) -> impl Stream<Item = Bytes> + use<> {
        let ring = self.0.subscribe();
        let start = ring.borrow().start(query);
        let reading = Some((ring, start, query.limit_bytes.unwrap_or(usize::MAX)));
        stream::unfold(reading, move |reading| async move {
            let (mut ring, next, max_bytes) = reading?;
            let is_readable = |ring: &Ring| !query.follow || ring.is_closed || ring.end() > next;
            let (mut text, end, is_closed) = {
                let ring = ring.wait_for(is_readable).await.ok()?;
                (ring.text_from(next, query.timestamps), ring.end(), ring.is_closed)
            };
            text.truncate(max_bytes);
            let left = max_bytes - text.len();
            let goes_on = query.follow && !is_closed && left > 0;
            Some((text.into(), goes_on.then_some((ring, end, left))))
        })
    }
}

impl Ring {
    fn end(&self) -> usize {
        self.dropped + self.bytes.len()
    }

    fn write(&mut self, bytes: &[u8], now: Timestamp) {
        self.writes.push_back((self.end(), now));
        self.bytes.extend(bytes);
        self.dropped += self.bytes.drain(..self.bytes.len().saturating_sub(self.capacity)).len();
        while self.writes.get(1).is_some_and(|(offset, _)| *offset <= self.dropped) {
            self.writes.pop_front();
        }
        if self.writes.len() > self.capacity / BYTES_PER_TIME {
            let newer = self.writes.split_off(self.writes.len() / 2);
            self.writes = self.writes.iter().copied().step_by(2).chain(newer).collect();
        }
    }

    fn begins_line(&self, offset: usize) -> bool {
        offset == self.dropped || self.bytes[offset - self.dropped - 1] == b'\n'
    }

    fn start(&self, query: Query) -> usize {
        let lines = |from: usize| (from.max(self.dropped)..self.end()).filter(|offset| self.begins_line(*offset));
        let by_tail = match query.tail_lines {
            Some(0) => self.end(),
            Some(count) => lines(0).nth_back(count - 1).unwrap_or(0),
            None => 0,
        };
        let by_time = query.since.map_or(0, |since| {
            let first = self.writes.get(self.writes.partition_point(|(_, at)| *at < since));
            first.map_or(self.end(), |(offset, _)| *offset)
        });
        let whole = lines(0).nth(1).filter(|second| self.dropped > 0 && second - self.dropped <= MAX_PARTIAL_LINE);
        by_tail.max(by_time).max(whole.unwrap_or(0))
    }

    fn text_from(&self, next: usize, timestamps: bool) -> Vec<u8> {
        let mut offset = next.max(self.dropped);
        let plain = Vec::from_iter(self.bytes.range(offset - self.dropped..).copied());
        if !timestamps {
            return plain;
        }
        let mut text = Vec::new();
        for line in plain.split_inclusive(|byte| *byte == b'\n') {
            if self.begins_line(offset) {
                let (_, at) = self.writes[self.writes.partition_point(|(start, _)| *start <= offset) - 1];
                text.extend(format!("{at:.9} ").bytes());
            }
            text.extend(line);
            offset += line.len();
        }
        text
    }
}

//! Runs the [`Writer`] on a thread of its own, since a sync blocks, and lets tasks wait on it.
//!
//! Commits that arrive during one sync share the next. Nobody tunes this: the slower the disk or the busier the
//! clients, the larger the batches.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};
use std::{io, iter};

use tokio::sync::{oneshot, watch};

use crate::settle::{Progress, ProgressTracker};
use crate::signal::Signals;
use crate::{
    Interest, Outcome, PauseGate, Refusal, Revision, Signal, Snapshot, Subscriber, SubscriberStatus, Transaction,
    Unsettled, Writer,
};

/// Bounds the time that the first commit of a batch waits for the last.
const MAX_COMMITS_IN_A_BATCH: usize = 1024;

/// Deletions come many at a time, and writes wait while the disk shrinks. So it is put off for this long.
const SHRINK_DELAY: Duration = Duration::from_secs(1);

/// A handle to a running store. Cheap to clone.
#[derive(Clone)]
pub struct Store<V> {
    shared: Arc<Shared<V>>,
    queue: mpsc::Sender<Message<V>>,
}

struct Shared<V> {
    head: watch::Sender<Snapshot<V>>,
    signals: Arc<Mutex<Signals<V>>>,
    tracker: ProgressTracker,
    pause_gates: Mutex<BTreeMap<&'static str, PauseGate<V>>>,
    failure: OnceLock<Refusal>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

enum Message<V> {
    Commit(Vec<Transaction<V>>, oneshot::Sender<Vec<Outcome<V>>>),
    Close,
}

impl<V: Clone + AsRef<[u8]> + Send + Sync + 'static> Store<V> {
    pub fn start(writer: Writer<V>) -> io::Result<Self> {
        let (queue, messages) = mpsc::channel();
        let shared = Arc::new(Shared {
            head: watch::Sender::new(writer.snapshot().clone()),
            signals: Arc::new(Mutex::new(Signals::new(writer.snapshot().clone()))),
            tracker: ProgressTracker::default(),
            pause_gates: Mutex::default(),
            failure: OnceLock::new(),
            thread: Mutex::default(),
        });
        let thread = std::thread::Builder::new().name("store".into()).spawn({
            let shared = shared.clone();
            move || write(writer, &messages, &shared)
        })?;
        *lock(&shared.thread) = Some(thread);
        Ok(Self { shared, queue })
    }
}

impl<V: Clone> Store<V> {
    /// The newest state. It holds every commit that has been answered.
    pub fn snapshot(&self) -> Snapshot<V> {
        self.shared.head.borrow().clone()
    }

    /// Returns once the transaction is durable and visible, or has been refused. The outcome is its first write's.
    pub async fn commit(&self, transaction: impl Into<Transaction<V>>) -> Outcome<V> {
        self.commit_all(vec![transaction]).await.into_iter().next().unwrap_or(Err(Refusal::Closed))
    }

    /// Each transaction succeeds or fails alone, but those that succeed become visible together. There is one outcome
    /// for each write.
    pub async fn commit_all(&self, transactions: Vec<impl Into<Transaction<V>>>) -> Vec<Outcome<V>> {
        let commits = Vec::from_iter(transactions.into_iter().map(Into::into));
        let count = count_writes(&commits);
        if count == 0 {
            return Vec::new();
        }
        let (reply, outcomes) = oneshot::channel();
        // If the writer has gone, the reply is dropped with the message, which is noticed below.
        drop(self.queue.send(Message::Commit(commits, reply)));
        outcomes.await.unwrap_or_else(|_| vec![Err(Refusal::Closed); count])
    }

    /// Why the store takes no more writes, if so. Reads go on.
    pub fn failure(&self) -> Option<&Refusal> {
        self.shared.failure.get()
    }

    /// Take it before the snapshot that a cursor starts from. Later snapshots come from its [look](Signal::look).
    pub fn signal(&self, interest: Interest) -> Signal<V> {
        Signal::new(self.shared.signals.clone(), interest)
    }

    /// Joins those whom [`Store::settled`] waits for.
    pub fn subscribe(&self, name: &'static str) -> Subscriber<V> {
        let subscriber = self.shared.tracker.join(name, self.shared.head.subscribe());
        lock(&self.shared.pause_gates).insert(name, subscriber.pause_gate.clone());
        subscriber
    }

    /// Every subscriber, by name.
    pub fn subscriber_statuses(&self) -> Vec<SubscriberStatus<V>> {
        let (pause_gates, head) = (lock(&self.shared.pause_gates).clone(), self.snapshot().revision());
        pause_gates.into_iter().map(|(name, pause_gate)| self.shared.tracker.status(name, pause_gate, head)).collect()
    }

    /// Completes after the first change, or the first report of a subscriber's, that follows this call.
    pub fn news(&self) -> impl Future<Output = ()> + use<V> {
        let (mut head, mut progress) = (self.shared.head.subscribe(), self.shared.tracker.0.subscribe());
        async move {
            tokio::select! {
                _ = head.changed() => {}
                _ = progress.changed() => {}
            }
        }
    }

    /// Waits until every subscriber has acted on everything so far, and on all that their own writes led to.
    /// Returns the revision through which that holds.
    pub async fn settled(&self, timeout: Duration) -> Result<Revision, Unsettled> {
        self.shared.tracker.settled(|| self.snapshot().revision(), timeout, Progress::is_done_with).await
    }

    /// The same, except that it does not wait for work that is held up by a pause or a failure.
    pub async fn at_rest(&self, timeout: Duration) -> Result<Revision, Unsettled> {
        self.shared.tracker.settled(|| self.snapshot().revision(), timeout, Progress::is_at_rest_with).await
    }

    /// Finishes the commits that are waiting, and closes the disk. Later commits are refused.
    pub fn close(&self) {
        drop(self.queue.send(Message::Close));
        if lock(&self.shared.thread).take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the store's writer had panicked");
        }
    }
}

fn count_writes<V>(transactions: &[Transaction<V>]) -> usize {
    transactions.iter().map(|transaction| transaction.writes.len()).sum()
}

/// The writer's thread: takes all that is waiting, commits it as one batch, and answers each sender.
fn write<V: Clone + AsRef<[u8]> + Send>(
    mut writer: Writer<V>,
    messages: &mpsc::Receiver<Message<V>>,
    shared: &Shared<V>,
) {
    let (mut open, mut shrink_at) = (true, None::<Instant>);
    while open {
        if shrink_at.take_if(|time| *time <= Instant::now()).is_some() {
            shared.run_unless_failed(&mut writer, Writer::shrink).unwrap_or_default();
        }
        if shrink_at.is_none() && shared.failure.get().is_none() && writer.can_shrink() {
            shrink_at = Some(Instant::now() + SHRINK_DELAY);
        }
        let received = match shrink_at {
            Some(time) => messages.recv_timeout(time.saturating_duration_since(Instant::now())),
            None => messages.recv().map_err(Into::into),
        };
        let first = match received {
            Ok(first) => first,
            Err(mpsc::RecvTimeoutError::Timeout) => continue,
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
        };
        let (mut commits, mut replies) = (Vec::new(), Vec::new());
        for message in iter::once(first).chain(messages.try_iter()) {
            match message {
                Message::Commit(more, reply) => {
                    replies.push((count_writes(&more), reply));
                    commits.extend(more);
                }
                Message::Close => open = false,
            }
            if commits.len() >= MAX_COMMITS_IN_A_BATCH {
                break;
            }
        }

        let count = count_writes(&commits);
        let outcomes = shared.run_unless_failed(&mut writer, |writer| {
            let outcomes = writer.commit(commits, SystemTime::now());
            shared.publish(writer.snapshot(), &outcomes);
            outcomes
        });

        let mut outcomes = outcomes.unwrap_or_else(|failure| vec![Err(failure); count]).into_iter();
        for (count, reply) in replies {
            // A client that has hung up needs no answer.
            drop(reply.send(outcomes.by_ref().take(count).collect()));
        }
    }
}

impl<V: Clone + AsRef<[u8]> + Send> Shared<V> {
    /// Notes how the work has failed, if it has. The thread outlives a panic, so that it can refuse every later write
    /// and keeps the directory locked; the writer, which may be half changed, is never used again.
    fn run_unless_failed<T>(
        &self,
        writer: &mut Writer<V>,
        work: impl FnOnce(&mut Writer<V>) -> T,
    ) -> Result<T, Refusal> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let result = panic::catch_unwind(AssertUnwindSafe(|| work(writer))).map_err(|_| Refusal::WriterCrashed);
        let crash = result.as_ref().err().inspect(|crash| tracing::error!("{crash}"));
        if let Some(failure) = crash.or(writer.failure()) {
            self.failure.get_or_init(|| failure.clone());
        }
        result
    }

    fn publish(&self, snapshot: &Snapshot<V>, outcomes: &[Outcome<V>]) {
        if outcomes.iter().all(Result::is_err) {
            return;
        }
        // Held across both, so that a signal never shows an older snapshot than one that its owner has taken.
        let mut signals = lock(&self.signals);
        let changes = || outcomes.iter().flatten().map(|change| (&change.key, change.revision));
        self.tracker.announce(changes(), || drop(self.head.send_replace(snapshot.clone())));
        signals.announce(snapshot.clone(), changes());
    }
}

/// Locks a mutex even if a thread panicked while holding it. Use it where a panic cannot leave the data half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

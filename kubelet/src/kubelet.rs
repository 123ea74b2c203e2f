//! Follows the store's log, starts a worker for each Pod whose containers are real, and tells it what has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::{Arc, Mutex};

use kicksled_model::Object;
use kicksled_model::api::{Pod, Resource};
use kicksled_model::well_known::{CLAIMS, PROCESS_RUNTIME};
use kicksled_store::{Activity, Hints, Key, Prefix, Revision, Subscriber, lock};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::context::Context;
use crate::process::supervised::Launcher;
use crate::process::{Launchers, ProcessRuntime, sources};
use crate::worker::{Inbox, Worker};
use crate::{Entry, Snapshot};

const WATCHED: [&str; 5] = [Pod::COLLECTION, "configmaps", "secrets", "serviceaccounts", CLAIMS];

/// One serves all of a cluster's nodes.
pub struct Kubelet {
    pub(crate) context: Arc<Context>,
    /// By the key of the Pod.
    workers: Mutex<BTreeMap<Key, (Arc<Worker>, Launchers)>>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Kubelet {
    pub fn new(context: Context) -> Arc<Self> {
        let (tasks, shutdown) = Default::default();
        Arc::new(Self { context: Arc::new(context), workers: Mutex::default(), tasks, shutdown })
    }

    /// Runs until `shutdown` completes, and then until every process has ended. `controller` is told of their progress.
    pub async fn follow(
        self: Arc<Self>,
        mut subscriber: Subscriber<Object>,
        controller: Hints,
        shutdown: impl Future<Output = ()>,
    ) {
        let mut shutdown = pin!(shutdown);
        let mut read = None;
        subscriber.watch_only(&WATCHED);
        loop {
            let cluster = subscriber.snapshot();
            for key in self.changed_since(&cluster, read.map(|read| subscriber.bookmark().advance(read))) {
                if key.collection() == Pod::COLLECTION {
                    self.context.logs.update(&key);
                    self.update_worker(&cluster, &key, &controller);
                } else {
                    let workers = lock(&self.workers);
                    let readers = workers.values().filter(|(worker, _)| worker.inputs.contains(&key));
                    readers.for_each(|(worker, _)| worker.inbox.changed(&key));
                }
            }
            read = Some(cluster.revision());
            subscriber.report(cluster.revision(), Activity::Idle);
            drop(cluster);
            tokio::select! {
                () = &mut shutdown => break,
                () = subscriber.changed() => {}
            }
        }
        self.shutdown.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// How to start another process in a running container.
    pub(crate) fn launcher(&self, pod: &Key, container: &str) -> Option<Launcher> {
        let (_, launchers) = lock(&self.workers).get(pod)?.clone();
        lock(&launchers).get(container).cloned()
    }

    /// The Pods, and the objects that Pods read, that may have changed. If the log does not go back so far, all may.
    fn changed_since(&self, cluster: &Snapshot, read: Option<Revision>) -> BTreeSet<Key> {
        if let Some(changes) = read.and_then(|read| cluster.changes_after(read).ok()) {
            return changes.filter(|it| WATCHED.contains(&it.key.collection())).map(|it| it.key.clone()).collect();
        }
        let known = Vec::from_iter(lock(&self.workers).values().flat_map(|(it, _)| it.inputs.iter().cloned()));
        let pods = cluster.under(&Prefix::collection(Pod::COLLECTION));
        let candidates = pods.filter(|pod| self.may_run(&pod.key)).map(|pod| pod.key.clone());
        candidates.chain(known).chain(self.context.logs.keys()).collect()
    }

    fn may_run(&self, pod: &Key) -> bool {
        self.context.nodes.processes.as_ref().is_some_and(|processes| processes.are_allowed_in(pod.scope()))
    }

    fn update_worker(&self, cluster: &Snapshot, key: &Key, controller: &Hints) {
        let (mut workers, entry) = (lock(&self.workers), cluster.get(key));
        if let Some((worker, _)) = workers.get(key) {
            worker.inbox.changed(key);
            if entry.is_some_and(|entry| entry.value.uid() == worker.entry.value.uid()) {
                return;
            }
            workers.remove(key);
        }
        let entry = entry.filter(|entry| self.may_run(key) && self.context.nodes.of(entry).is_some());
        workers.extend(entry.and_then(|entry| self.start_worker(entry, controller)).map(|new| (key.clone(), new)));
    }

    /// Chooses the runtime, by the Pod's RuntimeClass. `None` if it is simulated, or has no address yet.
    fn start_worker(&self, entry: &Arc<Entry>, controller: &Hints) -> Option<(Arc<Worker>, Launchers)> {
        let address = entry.value.pod().address?;
        let (pod, inbox) = (Pod::read(&entry.value), Arc::<Inbox>::default());
        let runtime = match &*pod.spec.runtime_class_name {
            PROCESS_RUNTIME => ProcessRuntime::new(self.context.clone(), entry.clone(), address, inbox.clone()),
            _ => return None,
        };
        let worker = Arc::new(Worker {
            store: self.context.api.store.clone(),
            entry: entry.clone(),
            inputs: sources::of_pod(entry, &pod),
            inbox,
            statuses: self.context.nodes.processes.clone()?,
            controller: controller.clone(),
            shutdown: self.shutdown.clone(),
        });
        let launchers = runtime.launchers.clone();
        self.tasks.spawn(worker.clone().run(pod, runtime));
        Some((worker, launchers))
    }
}

//! Moves what runs on this machine toward what the log says. As for a controller, a change only says where to look.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;

use kicksled_model::Object;
use kicksled_model::views::{Pod, View};
use kicksled_model::well_known::CLAIMS;
use kicksled_store::{Activity, Hints, Key, Prefix, Revision, Subscriber};
use tokio_util::task::TaskTracker;

use crate::process::ProcessPod;
use crate::{Agent, Snapshot, lock};

impl Agent {
    /// Runs until `shutdown` completes, and then until every process has ended. `kubelet` is told of their progress.
    pub async fn follow(
        self: Arc<Self>,
        mut subscriber: Subscriber<Object>,
        kubelet: Hints,
        shutdown: impl Future<Output = ()>,
    ) {
        let mut shutdown = pin!(shutdown);
        let tasks = TaskTracker::new();
        let mut read = None;
        subscriber.watch_only(&[Pod::COLLECTION, "configmaps", "secrets", "serviceaccounts", CLAIMS]);
        loop {
            let cluster = subscriber.snapshot();
            for key in self.catch_up(&cluster, read.map(|read| subscriber.bookmark().advance(read))) {
                self.context.logs.review(&key);
                self.review(&cluster, &key, &kubelet, &tasks);
            }
            read = Some(cluster.revision());
            subscriber.report(cluster.revision(), Activity::Idle);
            drop(cluster);
            tokio::select! {
                () = &mut shutdown => break,
                () = subscriber.changed() => {}
            }
        }
        lock(&self.pods).values().for_each(|pod| pod.shut_down());
        tasks.close();
        tasks.wait().await;
    }

    /// Returns the Pods to look at.
    fn catch_up(&self, cluster: &Snapshot, read: Option<Revision>) -> BTreeSet<Key> {
        let Some(changes) = read.and_then(|read| cluster.changes_after(read).ok()) else {
            return self.start_afresh(cluster);
        };
        let mut pods = BTreeSet::new();
        for change in changes {
            match change.key.collection() {
                Pod::COLLECTION => pods.extend([change.key.clone()]),
                "configmaps" | "secrets" | "serviceaccounts" | CLAIMS => {
                    pods.extend(lock(&self.pods).keys().filter(|pod| pod.scope() == change.key.scope()).cloned());
                }
                _ => {}
            }
        }
        pods
    }

    fn start_afresh(&self, cluster: &Snapshot) -> BTreeSet<Key> {
        let known = Vec::from_iter(lock(&self.pods).keys().cloned());
        let pods = cluster.under(&Prefix::collection(Pod::COLLECTION));
        let candidates = pods.filter(|pod| self.may_run(&pod.key)).map(|pod| pod.key.clone());
        candidates.chain(known).chain(self.context.logs.keys()).collect()
    }

    fn may_run(&self, pod: &Key) -> bool {
        self.context.nodes.processes.as_ref().is_some_and(|processes| processes.are_allowed_in(pod.scope()))
    }

    /// Starts, updates or dismisses one Pod's processes, as the snapshot asks.
    fn review(&self, cluster: &Snapshot, key: &Key, kubelet: &Hints, tasks: &TaskTracker) {
        if !self.may_run(key) {
            return;
        }
        let (mut pods, entry) = (lock(&self.pods), cluster.get(key));
        let is_gone = |running: &Arc<ProcessPod>| entry.is_none_or(|entry| entry.value.uid() != running.uid());
        if pods.get(key).is_some_and(is_gone) {
            pods.remove(key).inspect(|running| running.dismiss());
        }
        let Some(entry) = entry.filter(|entry| self.context.nodes.of(entry).is_some()) else { return };
        let pod: Pod = entry.value.view();
        if let Some(running) = pods.get(key) {
            running.update(entry, &pod);
        } else if let Some(new) = ProcessPod::new(&self.context, entry, &pod, kubelet) {
            new.update(entry, &pod);
            tasks.spawn(new.clone().live());
            pods.insert(key.clone(), new);
        }
    }
}

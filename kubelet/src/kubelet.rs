//! Follows the store's log, starts a worker for each Pod whose containers are real, and tells it what has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use kicksled_controllers::PodRuntime;
use kicksled_model::Object;
use kicksled_model::api::{Pod, Resource};
use kicksled_model::well_known::CLAIMS;
use kicksled_store::{Activity, Hints, Key, Prefix, Revision, Subscriber, lock};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::container::{ContainerRuntime, ContainerSettings, Node};
use crate::context::Context;
use crate::pod::sources;
use crate::process::ProcessRuntime;
use crate::run::{RunningPod, Runs};
use crate::worker::Worker;
use crate::{Entry, Snapshot};

const WATCHED: [&str; 5] = [Pod::COLLECTION, "configmaps", "secrets", "serviceaccounts", CLAIMS];

/// One serves all of a cluster's nodes.
pub struct Kubelet {
    pub(crate) context: Arc<Context>,
    /// `None` if the cluster cannot run containers.
    node: Option<Arc<Node>>,
    /// By the key of the Pod.
    workers: Mutex<BTreeMap<Key, Arc<Worker>>>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Kubelet {
    pub fn with_containers(context: Context, containers: Option<ContainerSettings>) -> Arc<Self> {
        let (context, (tasks, shutdown)) = (Arc::new(context), Default::default());
        let node = containers.map(|settings| Arc::new(Node::new(context.clone(), settings)));
        Arc::new(Self { context, node, workers: Mutex::default(), tasks, shutdown })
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
                    let readers = workers.values().filter(|worker| worker.inputs.contains(&key));
                    readers.for_each(|worker| worker.pod.inbox.changed(&key));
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
        if let Some(node) = &self.node {
            node.stop().await;
        }
    }

    pub(crate) fn running_pod(&self, pod: &Key) -> Option<Arc<RunningPod>> {
        lock(&self.workers).get(pod).map(|worker| worker.pod.clone())
    }

    /// The Pods, and the objects that Pods read, that may have changed. If the log does not go back so far, all may.
    fn changed_since(&self, cluster: &Snapshot, read: Option<Revision>) -> BTreeSet<Key> {
        if let Some(changes) = read.and_then(|read| cluster.changes_after(read).ok()) {
            return changes.filter(|it| WATCHED.contains(&it.key.collection())).map(|it| it.key.clone()).collect();
        }
        let known = Vec::from_iter(lock(&self.workers).values().flat_map(|it| it.inputs.iter().cloned()));
        let pods = cluster.under(&Prefix::collection(Pod::COLLECTION));
        let candidates = pods.filter(|pod| self.real_address(pod).is_some()).map(|pod| pod.key.clone());
        candidates.chain(known).chain(self.context.logs.keys()).collect()
    }

    /// Tells simulated Pods from the others without parsing them. `None` also if it has no address yet.
    fn real_address(&self, pod: &Entry) -> Option<Ipv4Addr> {
        let nodes = &self.context.nodes;
        pod.value.pod().address.filter(|address| !nodes.simulated_range.contains(address) && nodes.of(pod).is_some())
    }

    fn update_worker(&self, cluster: &Snapshot, key: &Key, controller: &Hints) {
        let (mut workers, entry) = (lock(&self.workers), cluster.get(key));
        if let Some(worker) = workers.get(key) {
            worker.pod.inbox.changed(key);
            if entry.is_some_and(|entry| entry.value.uid() == worker.pod.entry.value.uid()) {
                return;
            }
            workers.remove(key);
        }
        workers.extend(entry.and_then(|entry| self.start_worker(entry, controller)).map(|new| (key.clone(), new)));
    }

    /// `None` if nothing of the Pod is to run here.
    fn start_worker(&self, entry: &Arc<Entry>, controller: &Hints) -> Option<Arc<Worker>> {
        let (address, nodes) = (self.real_address(entry)?, &self.context.nodes);
        let pod = Some(Pod::read(&entry.value)).filter(|pod| nodes.has_worker(pod))?;
        let worker = Arc::new(Worker {
            pod: Arc::new(RunningPod::new(self.context.clone(), entry.clone(), address)),
            inputs: sources::of_pod(entry, &pod),
            controller: controller.clone(),
            shutdown: self.shutdown.clone(),
        });
        let runs = Runs::new(worker.pod.clone());
        match nodes.runtime_of(&pod) {
            PodRuntime::Simulated => return None,
            PodRuntime::Process => self.tasks.spawn(worker.clone().run(pod, ProcessRuntime::new(runs))),
            PodRuntime::Container => {
                self.tasks.spawn(worker.clone().run(pod, ContainerRuntime::new(runs, self.node.clone()?)))
            }
        };
        Some(worker)
    }
}

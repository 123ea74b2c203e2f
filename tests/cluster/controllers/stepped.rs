//! A cluster whose runners are stepped by hand, so that a test can choose the time.

use std::sync::Arc;
use std::time::SystemTime;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::registry::{Action, Registry, Request, Write, decode_stored};
use kicksled_controllers::{Node, Nodes, Runner, Settings};
use kicksled_model::Object;
use kicksled_model::patch::Patch;
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Activity, Entry, Key, Origin, Prefix, Retention, Writer};
use serde_json::{Value, json};

use crate::harness::{name, named};

/// Second 0 is a Friday, 2027-01-15T08:00:00Z.
pub(super) const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

const RANGE: &str = "10.96.0.0/24";

pub(super) struct Stepped {
    registry: Registry,
    writer: Writer<Object>,
    runners: Vec<Runner>,
    now: Timestamp,
}

fn clock(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + time.as_duration().unsigned_abs()
}

fn runners(nodes: Nodes, registry: &Registry, is_on: fn(&str) -> bool) -> Vec<Runner> {
    let all = kicksled_controllers::all(&Settings {
        nodes,
        services: RANGE.parse().unwrap(),
        load_balancers: RANGE.parse().unwrap(),
        registry: registry.clone(),
        // Enough for one workload to reach its own limit first.
        max_pods: 12_000,
        ..Settings::default()
    });
    all.into_iter().filter(|controller| is_on(controller.name())).map(Runner::new).collect()
}

impl Stepped {
    pub(super) fn new() -> Self {
        Self::with(|_| true)
    }

    pub(super) fn with(is_on: fn(&str) -> bool) -> Self {
        Self::keeping(Retention::default(), is_on)
    }

    pub(super) fn keeping(history: Retention, is_on: fn(&str) -> bool) -> Self {
        let node = Node { name: "node".into(), address: [127, 0, 0, 1].into() };
        Self::start(Nodes::new(vec![node], RANGE.parse().unwrap()), history, is_on)
    }

    pub(super) fn on(nodes: Nodes) -> Self {
        Self::start(nodes, Retention::default(), |_| true)
    }

    /// Keeps the objects, and starts every controller anew.
    pub(super) fn restart_on(&mut self, nodes: Nodes) {
        self.runners = runners(nodes, &self.registry, |_| true);
        self.settle();
    }

    fn start(nodes: Nodes, history: Retention, is_on: fn(&str) -> bool) -> Self {
        let registry = Registry::new(RANGE.parse().unwrap());
        let runners = runners(nodes, &registry, is_on);
        let writer = Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, history).unwrap();
        let mut stepped = Self { registry, writer, runners, now: START };
        stepped.write(Key::new("namespaces", "", "default"), Action::Create(named("default")));
        stepped
    }

    pub(super) fn entry(&self, key: &Key) -> Arc<Entry<Object>> {
        self.writer.snapshot().get(key).unwrap().clone()
    }

    pub(super) fn create(&mut self, collection: &str, manifest: Value) {
        self.write(Key::new(collection, "default", name(&manifest)), Action::Create(manifest));
    }

    pub(super) fn change(&mut self, collection: &str, spec: Value) {
        self.write(Key::new(collection, "default", "web"), Action::Patch(Patch::Merge(json!({"spec": spec}))));
    }

    pub(super) fn all(&self, collection: &str) -> Vec<Value> {
        self.writer.snapshot().under(&Prefix::collection(collection)).map(|entry| entry.value.view()).collect()
    }

    pub(super) fn first(&self, collection: &str) -> Value {
        self.all(collection).remove(0)
    }

    pub(super) fn next_timer(&self) -> Option<Timestamp> {
        self.runners.iter().filter_map(Runner::next_timer).min()
    }

    /// Lets time pass, stopping at each timer on the way.
    pub(super) fn at(&mut self, second: i64) -> &Self {
        let end = START + SignedDuration::from_secs(second);
        while let Some(timer) = self.next_timer().filter(|timer| *timer <= end) {
            self.now = timer;
            self.settle();
        }
        self.now = end;
        self
    }

    /// As if the machine had slept until then.
    pub(super) fn wake_at(&mut self, second: i64) -> &Self {
        self.now = START + SignedDuration::from_secs(second);
        self.settle();
        self
    }

    pub(super) fn write(&mut self, key: Key, action: Action) {
        let kind = self.registry.catalog().by_collection(key.collection()).unwrap().clone();
        let request = Request::new(kind, Write::new(key, action), Origin::new("test"));
        let prepared = self.registry.prepare(self.writer.snapshot(), &request, self.now, &mut Rng::new()).unwrap();
        self.writer.commit(Vec::from_iter(prepared.transaction), clock(self.now)).remove(0).unwrap();
        self.settle();
    }

    /// A runner plans all its keys from one snapshot, as it does in a running cluster.
    fn settle(&mut self) {
        let (now, mut is_busy) = (self.now, true);
        while std::mem::take(&mut is_busy) {
            for runner in &mut self.runners {
                let cluster = self.writer.snapshot().clone();
                runner.observe(&cluster, now);
                let planned =
                    Vec::from_iter(std::iter::from_fn(|| runner.plan(&self.registry, &cluster, now, &mut Rng::new())));
                for (job, commits) in planned {
                    is_busy = true;
                    runner.finish(vec![job], &self.writer.commit(commits, clock(now)), now);
                }
                assert!(!matches!(runner.activity(), Activity::Failing(_)), "{:?}", runner.activity());
                assert_eq!(runner.first_panic(), None);
            }
        }
    }
}

//! The runner, on a store of its own, with plans that go wrong or come too late.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::Api;
use kicksled_apiserver::registry::{Action, DeleteOptions, Request, Write};
use kicksled_controllers::{Controller, Endpoints, Plan, Runner};
use kicksled_model::Object;
use kicksled_store::{Entry, Key, Origin, Snapshot};
use serde_json::json;

use crate::harness::{empty_api, named};

fn key(collection: &str, name: &str) -> Key {
    Key::new(collection, "default", name)
}

async fn start() -> Api {
    let api = empty_api();
    write(&api, Key::new("namespaces", "", "default"), Action::Create(named("default"))).await;
    api
}

async fn write(api: &Api, key: Key, action: Action) {
    let kind = api.registry.catalog().by_collection(key.collection()).unwrap().clone();
    api.write(&Request::new(kind, Write::new(key, action), Origin::new("test"))).await.unwrap();
}

/// Gives each ConfigMap a Secret. Until it is mended, it does something else for the one named `bad`.
struct Faulty {
    fault: fn(Key) -> Plan,
    is_mended: AtomicBool,
    tries: mpsc::Sender<()>,
}

impl Controller for Faulty {
    fn name(&self) -> &'static str {
        "faulty"
    }

    fn concerns(&self, _: &Snapshot<Object>, entry: &Entry<Object>) -> Vec<Key> {
        Vec::from_iter((entry.key.collection() == "configmaps").then(|| entry.key.in_collection("secrets")))
    }

    fn plan(&self, _: &Snapshot<Object>, key: &Key, _: Timestamp) -> Plan {
        if key.name() == "bad" && !self.is_mended.load(Ordering::SeqCst) {
            self.tries.send(()).unwrap();
            return (self.fault)(key.clone());
        }
        Plan::of([Write::new(key.clone(), Action::Create(named(key.name())))])
    }
}

/// Checks that the fault stops no other key and is retried unprompted. Returns what the barrier said meanwhile.
async fn complaint_about(fault: fn(Key) -> Plan) -> String {
    let api = start().await;
    for name in ["bad", "good"] {
        write(&api, key("configmaps", name), Action::Create(named(name))).await;
    }
    let (tries, tried) = mpsc::channel();
    let controller = Arc::new(Faulty { fault, is_mended: false.into(), tries });
    tokio::spawn(kicksled_controllers::run(controller.clone(), api.clone(), api.store.subscribe("faulty")));
    let has_secret = |name| api.store.snapshot().get(&key("secrets", name)).is_some();

    let thrice = move || (0..3).try_for_each(|_| tried.recv_timeout(Duration::from_secs(120))).map(|()| tried);
    let _tried = tokio::task::spawn_blocking(thrice).await.unwrap().unwrap();
    let complaint = api.store.settled(Duration::ZERO).await.unwrap_err().to_string();
    assert!(has_secret("good") && !has_secret("bad"));

    controller.is_mended.store(true, Ordering::SeqCst);
    api.store.settled(Duration::from_secs(120)).await.unwrap();
    assert!(has_secret("bad"));
    complaint
}

#[tokio::test]
async fn a_plan_whose_write_is_refused_is_retried_and_named_by_the_barrier() {
    let complaint = complaint_about(|key| Plan::of([Write::new(key, Action::Create(named("Not_a_name")))])).await;

    assert!(complaint.contains("faulty is failing: secrets/default/bad: "), "{complaint}");
    assert!(complaint.contains("metadata.name"), "{complaint}");
}

#[tokio::test]
async fn a_plan_that_panics_is_retried_and_named_by_the_barrier() {
    let complaint = complaint_about(|_| panic!("as this test intends")).await;

    assert!(complaint.contains("faulty is failing: secrets/default/bad: its plan panicked"), "{complaint}");
}

/// The narrowest interleaving of the *recreate* incident, which a test through the API can only hope to hit.
#[tokio::test]
async fn a_plan_to_delete_endpoints_cannot_land_after_their_service_is_back() {
    let api = start().await;
    let web = json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
    let plan = || {
        let (mut runner, snapshot) = (Runner::new(Arc::new(Endpoints)), api.store.snapshot());
        runner.observe(&snapshot, Timestamp::now());
        runner.plan(&api.registry, &snapshot, Timestamp::now(), &mut Rng::new()).unwrap().1.remove(0)
    };
    write(&api, key("services", "web"), Action::Create(web.clone())).await;
    api.store.commit(plan()).await.unwrap();

    write(&api, key("services", "web"), Action::Delete(DeleteOptions::default())).await;
    let stale = plan();
    write(&api, key("services", "web"), Action::Create(web)).await;

    assert!(api.store.commit(stale).await.is_err_and(|refusal| refusal.is_lost_race()));
    assert!(api.store.snapshot().get(&key("endpoints", "web")).is_some());
}

//! The runner, on a store of its own, with plans that go wrong or come too late.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::Api;
use kicksled_apiserver::registry::{Action, DeleteOptions, Request, Write};
use kicksled_controllers::{Controller, EndpointsController, Plan, Refused, Runner, Settings, Watches};
use kicksled_model::Object;
use kicksled_store::{Activity, Entry, Key, Origin, Snapshot};
use serde_json::json;

use crate::harness::{empty_api, named, with_timeout};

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

    fn watches(&self) -> Watches {
        Panicking("").watches()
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

/// Gives each ConfigMap a Secret, but panics in one of its methods: for the one named `bad`, if it is told of any.
#[derive(Clone, Copy)]
struct Panicking(&'static str);

impl Panicking {
    fn enter(&self, method: &str, name: &str) {
        assert!(self.0 != method || name != "bad", "as this test intends");
    }
}

impl Controller for Panicking {
    fn name(&self) -> &'static str {
        "panicking"
    }

    fn watches(&self) -> Watches {
        let this = *self;
        let secret = move |_: &Snapshot<Object>, entry: &Entry<Object>| {
            this.enter("mapper", entry.key.name());
            vec![entry.key.in_collection("secrets")]
        };
        let watches = Watches::default().map("configmaps", secret).listed_at_start();
        if self.0 == "predicate" { watches.when(|_, _| panic!("as this test intends")) } else { watches }
    }

    fn plan(&self, cluster: &Snapshot<Object>, key: &Key, _: Timestamp) -> Plan {
        self.enter("plan", key.name());
        Plan::of(cluster.get(key).is_none().then(|| Write::new(key.clone(), Action::Create(named(key.name())))))
    }

    fn report_refusal(&self, _: &Snapshot<Object>, key: &Key, _: &Refused, _: Timestamp) -> Option<Plan> {
        self.enter("report_refusal", key.name());
        None
    }
}

#[tokio::test]
async fn a_panic_while_reading_the_log_stops_neither_other_keys_nor_the_barrier() {
    for method in ["mapper", "predicate"] {
        let api = start().await;
        write(&api, key("configmaps", "bad"), Action::Create(named("bad"))).await;
        let subscriber = api.store.subscribe("panicking");
        tokio::spawn(kicksled_controllers::run(Arc::new(Panicking(method)), api.clone(), subscriber));

        let changed = json!({"metadata": {"name": "bad"}, "data": {"a": "b"}});
        write(&api, key("configmaps", "bad"), Action::Replace(changed)).await;
        write(&api, key("configmaps", "good"), Action::Create(named("good"))).await;

        api.store.settled(Duration::from_secs(120)).await.unwrap();
        assert!(api.store.snapshot().get(&key("secrets", "good")).is_some(), "{method}");
    }
}

#[tokio::test]
async fn a_panic_after_a_webhook_has_refused_backs_off_and_is_named_by_the_barrier() {
    let api = start().await;
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]});
    // This API has no network, so every call fails.
    let webhook = json!({
        "name": "a.example.test", "clientConfig": {"url": "https://127.0.0.1:1/"}, "rules": [rule],
        "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    let configuration = Key::new("validatingwebhookconfigurations.admissionregistration.k8s.io", "", "a");
    write(&api, configuration, Action::Create(json!({"metadata": {"name": "a"}, "webhooks": [webhook]}))).await;
    write(&api, key("configmaps", "bad"), Action::Create(named("bad"))).await;
    let subscriber = api.store.subscribe("panicking");
    tokio::spawn(kicksled_controllers::run(Arc::new(Panicking("report_refusal")), api.clone(), subscriber));

    let is_named =
        |activity: &Activity| matches!(activity, Activity::Failing(why) if why.contains("as this test intends"));
    with_timeout("the panic", async {
        loop {
            let news = api.store.news();
            if is_named(&api.store.subscriber_statuses()[0].activity) {
                break;
            }
            news.await;
        }
    })
    .await;
}

/// Panics once in the one call that the runner does not guard.
struct Nameless(AtomicBool);

impl Controller for Nameless {
    fn name(&self) -> &'static str {
        assert!(self.0.swap(true, Ordering::SeqCst), "as this test intends");
        "nameless"
    }

    fn watches(&self) -> Watches {
        Panicking("").watches()
    }

    fn plan(&self, cluster: &Snapshot<Object>, key: &Key, now: Timestamp) -> Plan {
        Panicking("").plan(cluster, key, now)
    }
}

#[tokio::test]
async fn a_driver_that_panics_is_started_again() {
    let api = start().await;
    write(&api, key("configmaps", "a"), Action::Create(named("a"))).await;

    let subscriber = api.store.subscribe("nameless");
    tokio::spawn(kicksled_controllers::run(Arc::new(Nameless(false.into())), api.clone(), subscriber));

    api.store.settled(Duration::from_secs(120)).await.unwrap();
    assert!(api.store.snapshot().get(&key("secrets", "a")).is_some());
}

#[tokio::test]
async fn asking_what_a_controller_owes_gives_its_panic_as_the_reason() {
    let api = start().await;
    write(&api, key("configmaps", "bad"), Action::Create(named("bad"))).await;
    let cluster = api.store.snapshot();
    for method in ["mapper", "plan"] {
        let controller: Arc<dyn Controller> = Arc::new(Panicking(method));
        let entry = cluster.get(&key("configmaps", "bad")).unwrap();

        let pending_writes =
            kicksled_controllers::pending_writes(&controller, &api.registry, &cluster, entry, Timestamp::now());

        assert!(pending_writes.unwrap_err().ends_with("panicked: as this test intends"), "{method}");
    }
}

#[tokio::test]
async fn a_write_wakes_only_the_controllers_that_watch_its_collection() {
    let (api, woken) = (start().await, Arc::new(Mutex::new(BTreeSet::new())));
    let settings = Settings { registry: (*api.registry).clone(), ..Settings::default() };
    // The Service that is left out would need an address in the range of this API.
    for controller in kicksled_controllers::all(&settings).into_iter().filter(|it| it.name() != "kubernetes-service") {
        let (name, woken) = (controller.name(), woken.clone());
        let mut run = Box::pin(kicksled_controllers::run(controller, api.clone(), api.store.subscribe(name)));
        tokio::spawn(std::future::poll_fn(move |context| {
            woken.lock().unwrap().insert(name);
            run.as_mut().poll(context)
        }));
    }
    let woken_by = async |collection| {
        api.store.settled(Duration::from_secs(120)).await.unwrap();
        woken.lock().unwrap().clear();
        write(&api, key(collection, "a"), Action::Create(named("a"))).await;
        api.store.settled(Duration::from_secs(120)).await.unwrap();
        Vec::from_iter(woken.lock().unwrap().clone()).join(" ")
    };

    assert_eq!(woken_by("leases.coordination.k8s.io").await, "definitions garbagecollector namespace");
    assert_eq!(woken_by("secrets").await, "definitions garbagecollector kubelet namespace serviceaccount-token");
}

/// Plans the ConfigMap `bad` at a time, if it is due. Says whether it was.
fn try_at(runner: &mut Runner, api: &Api, now: Timestamp) -> bool {
    let cluster = api.store.snapshot();
    runner.observe(&cluster, now);
    let planned = runner.plan(&api.registry, &cluster, now, &mut Rng::new());
    planned.map(|(attempt, _)| runner.finish(vec![attempt], &[], now)).is_some()
}

#[tokio::test]
async fn the_barrier_gives_up_on_a_plan_that_keeps_panicking_and_the_runner_seldom_tries_it() {
    let (api, mut runner, start) = (start().await, Runner::new(Arc::new(Panicking("plan"))), Timestamp::UNIX_EPOCH);
    write(&api, key("configmaps", "bad"), Action::Create(named("bad"))).await;
    let (mut now, mut tries) = (start, 0);

    while now < start + SignedDuration::from_mins(1) {
        tries += usize::from(try_at(&mut runner, &api, now));
        assert_eq!(runner.activity() == Activity::Idle, now > start + SignedDuration::from_secs(5));
        now = runner.next_timer().unwrap();
    }

    assert_eq!(tries, 14);
}

#[tokio::test]
async fn a_panic_is_logged_once() {
    let (api, mut runner) = (start().await, Runner::new(Arc::new(Panicking("plan"))));
    write(&api, key("configmaps", "bad"), Action::Create(named("bad"))).await;
    let log = tempfile::NamedTempFile::new().unwrap();
    // With only one subscriber, tracing lets the first thread that reaches a message turn it off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());

    tracing::subscriber::with_default(tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish(), || {
        for minute in 0..3 {
            assert!(try_at(&mut runner, &api, Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute)));
        }
    });

    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.lines().count() == 1 && log.contains("panicking has a bug"), "{log}");
}

#[tokio::test]
async fn a_clock_that_is_set_back_does_not_lengthen_a_back_off() {
    let (api, mut runner, now) = (start().await, Runner::new(Arc::new(Panicking("plan"))), Timestamp::now());
    write(&api, key("configmaps", "bad"), Action::Create(named("bad"))).await;
    let earlier = now - SignedDuration::from_hours(8);

    assert_eq!([now, now, earlier].map(|time| try_at(&mut runner, &api, time)), [true, false, true]);
    assert!(runner.next_timer().unwrap() < earlier + SignedDuration::from_secs(1));
}

/// The narrowest interleaving of the *recreate* incident, which a test through the API can only hope to hit.
#[tokio::test]
async fn a_plan_to_delete_endpoints_cannot_land_after_their_service_is_back() {
    let api = start().await;
    let web = json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
    let plan = || {
        let (mut runner, snapshot) = (Runner::new(Arc::new(EndpointsController)), api.store.snapshot());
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

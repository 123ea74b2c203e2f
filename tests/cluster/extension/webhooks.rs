mod servers;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use kicksled::Cluster;
use kicksled_apiserver::registry::{Action, Request, Write};
use kicksled_apiserver::{Connection, Destination, Network, Unreached};
use kicksled_controllers::{Controller, Plan, Watches};
use kicksled_model::Object;
use kicksled_model::well_known::VALIDATING_WEBHOOKS;
use kicksled_store::{Key, Origin, Snapshot};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::hook::{Hook, allowed, configuration, configurations, denied, patched};
use crate::harness::{TestCluster, each, empty_api, items, name, named, text, with_timeout};

fn replica_set(name: &str, replicas: usize) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "a"}]}});
    json!({"metadata": {"name": name}, "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}})
}

/// The Service `hook`, with a simulated Pod behind it.
async fn simulate_its_server(cluster: &TestCluster) {
    cluster.objects("ReplicaSet").create(replica_set("hook", 1)).await;
    let spec = json!({"selector": {"app": "hook"}, "ports": [{"port": 443, "targetPort": 9443}]});
    cluster.services().create(json!({"metadata": {"name": "hook"}, "spec": spec})).await;
    cluster.settled().await;
}

#[tokio::test]
async fn a_slow_webhook_delays_only_its_own_request_and_may_call_back() {
    let (cluster, mut hook) = (TestCluster::bare().await, Hook::start().await);
    cluster.hook("Validating", hook.by_url(), "CREATE", "configmaps").await;
    let maps = cluster.config_maps();
    let create = |name| tokio::spawn(maps.call("POST", "").json(named(name)).into_future());

    let slow = create("slow");
    let held = hook.next().await;
    let quick = create("quick");
    hook.next().await.answer(allowed());
    assert_eq!(quick.await.unwrap().code, 201);
    cluster.objects("Secret").create(named("made-meanwhile")).await;
    assert_eq!(maps.names("").await, ["quick"]);

    held.answer(allowed());
    assert_eq!(slow.await.unwrap().code, 201);
}

#[tokio::test]
async fn what_a_webhook_approved_is_what_is_stored_even_if_the_object_changes_meanwhile() {
    let (cluster, mut hook) = (TestCluster::bare().await, Hook::start().await);
    let maps = cluster.config_maps();
    maps.create(named("a")).await;
    cluster.hook("Validating", hook.by_url(), "UPDATE", "configmaps").await;
    let set =
        |key: &str| tokio::spawn(maps.call("PATCH", "/a").patch("merge", json!({"data": {key: ""}})).into_future());

    let first = set("first");
    let held = hook.next().await;
    let second = set("second");
    hook.next().await.answer(allowed());
    second.await.unwrap().ok();
    held.answer(allowed());

    let again = hook.next().await;
    assert_eq!(again.request["object"]["data"], json!({"first": "", "second": ""}));
    again.answer(denied("not both"));
    assert_eq!(first.await.unwrap().refusal(), (403, "Forbidden"));
    assert_eq!(maps.get("a").await["data"], json!({"second": ""}));
}

#[tokio::test]
async fn a_webhook_is_reached_through_its_service_without_the_proxy() {
    let (cluster, hook) = (TestCluster::bare().await, Hook::start().await);
    cluster.services().create(json!({"metadata": {"name": "hook"}, "spec": {"ports": [{"port": 443}]}})).await;
    cluster.hook("Mutating", hook.by_service(), "CREATE", "configmaps").await;
    let refusal = cluster.config_maps().call("POST", "").json(named("a")).await;
    assert!(refusal.message().contains("has no ready endpoint"), "{}", refusal.message());

    let metadata = json!({"name": "hook", "labels": {"kubernetes.io/service-name": "hook"}});
    let endpoints = json!([{"addresses": ["127.0.0.1"]}]);
    let slice =
        json!({"metadata": metadata, "addressType": "IPv4", "ports": [{"port": hook.port}], "endpoints": endpoints});
    cluster.slices().create(slice).await;
    hook.answer_all(|_| patched(json!({"op": "add", "path": "/data", "value": {"seen": "yes"}})));

    assert_eq!(cluster.config_maps().create(named("a")).await["data"], json!({"seen": "yes"}));
}

#[tokio::test]
async fn a_webhook_at_a_simulated_pod_is_refused_with_the_flag_that_skips_it() {
    let hook = Hook::start().await;
    for skips in [false, true] {
        let builder = if skips { Cluster::builder().skip_simulated_webhooks() } else { Cluster::builder() };
        let cluster = TestCluster::of(builder).await;
        simulate_its_server(&cluster).await;
        cluster.hook("Validating", hook.by_service(), "CREATE", "secrets").await;

        let reply = cluster.objects("Secret").call("POST", "").json(named("a")).await;

        assert_eq!(reply.code, if skips { 201 } else { 500 });
        let says = |words| reply.json["message"].as_str().is_some_and(|message| message.contains(words));
        assert_eq!(says("leads to a simulated Pod") && says("--skip-simulated-webhooks"), !skips, "{}", reply.json);
    }
}

#[tokio::test]
async fn the_flag_does_not_skip_a_real_webhook() {
    let (cluster, hook) = (TestCluster::of(Cluster::builder().skip_simulated_webhooks()).await, Hook::start().await);
    cluster.hook("Validating", hook.by_url(), "CREATE", "secrets").await;
    hook.answer_all(|_| denied("no"));

    assert_eq!(cluster.objects("Secret").call("POST", "").json(named("a")).await.code, 403);
}

#[tokio::test]
async fn a_host_name_from_outside_the_cluster_is_not_looked_up() {
    let cluster = TestCluster::bare().await;
    cluster.hook("Validating", json!({"url": "https://hook.invalid/"}), "CREATE", "secrets").await;

    let refusal = cluster.objects("Secret").call("POST", "").json(named("a")).await;

    assert!(refusal.message().contains(r#"looks up no name such as "hook.invalid""#), "{}", refusal.message());
}

#[tokio::test]
async fn a_controller_goes_on_with_other_objects_while_one_waits_for_a_webhook() {
    let (cluster, mut hook) = (TestCluster::start().await, Hook::start().await);
    cluster.hook("Mutating", hook.by_url(), "CREATE", "pods").await;
    let mut pods = cluster.pods().watch("").await;

    cluster.objects("ReplicaSet").create(replica_set("slow", 1)).await;
    let held = hook.next().await;
    cluster.objects("ReplicaSet").create(replica_set("quick", 1)).await;
    hook.next().await.answer(allowed());
    assert!(name(&pods.next().await.object).starts_with("quick-"));

    assert_eq!(held.request["userInfo"]["username"], "system:serviceaccount:kube-system:replicaset-controller");
    held.answer(patched(json!({"op": "add", "path": "/spec/containers/-", "value": {"name": "side", "image": "b"}})));
    cluster.settled().await;
    let slow = cluster.pods().list("labelSelector=app=slow").await;
    assert_eq!(items(&slow).len(), 1);
    assert_eq!(each(&items(&slow)[0]["status"]["containerStatuses"], "name"), ["main", "side"]);
}

#[tokio::test]
async fn a_refused_pod_is_reported_on_its_owner_and_made_once_the_webhook_has_gone() {
    let (cluster, hook) = (TestCluster::start().await, Hook::start().await);
    cluster.hook("Validating", hook.by_url(), "CREATE", "pods").await;
    // Each refusal is worded differently, which must not keep the cluster from settling.
    let refusals = Arc::new(AtomicUsize::new(0));
    hook.answer_all(move |_| denied(&format!("refusal {}", refusals.fetch_add(1, Ordering::Relaxed))));
    let sets = cluster.objects("ReplicaSet");

    sets.create(replica_set("web", 2)).await;
    cluster.settled().await;
    let condition = sets.get("web").await["status"]["conditions"][0].take();
    assert_eq!([&condition["type"], &condition["reason"]], ["ReplicaFailure", "FailedCreate"]);
    assert!(text(&condition["message"]).contains("denied the request: refusal"), "{condition}");
    assert!(cluster.events_about("web").await.iter().all(|event| event["reason"] == "FailedCreate"));

    cluster.call("DELETE", &format!("{}/a", configurations("Validating"))).await.ok();
    cluster.settled().await;
    assert_eq!(cluster.pods().names("").await.len(), 2);
    assert_eq!(sets.get("web").await["status"]["conditions"], Value::Null);
}

#[tokio::test]
async fn a_namespace_says_which_webhook_keeps_it_from_being_emptied() {
    let (cluster, hook) = (TestCluster::start().await, Hook::start().await);
    cluster.namespaces().create(named("shop")).await;
    cluster.objects("Secret").within("shop").create(named("kept")).await;
    cluster.settled().await;
    cluster.hook("Validating", hook.by_url(), "DELETE", "secrets").await;
    hook.answer_all(|_| denied("keep it"));

    cluster.namespaces().delete("shop").await;
    let mut watch = cluster.namespaces().watch("fieldSelector=metadata.name=shop").await;
    let mut condition = Value::Null;
    while condition.is_null() {
        condition = watch.next().await.object["status"]["conditions"][0].clone();
    }

    assert_eq!([&condition["type"], &condition["status"]], ["NamespaceDeletionContentFailure", "True"]);
    assert!(text(&condition["message"]).ends_with("keep it"), "{condition}");
    assert_eq!(cluster.config_maps().within("shop").names("").await, [""; 0]);
}

#[tokio::test]
async fn the_barrier_names_a_write_that_a_webhook_refuses_if_no_status_can() {
    let (cluster, hook) = (TestCluster::start().await, Hook::start().await);
    cluster.hook("Validating", hook.by_url(), "CREATE", "serviceaccounts").await;
    hook.answer_all(|_| denied("none today"));

    cluster.namespaces().create(named("shop")).await;

    let settle = async || cluster.call("GET", "/kicksled/v1/settle?timeoutSeconds=1").await;
    with_timeout("its first try", async { while !settle().await.message().contains("none today") {} }).await;
    assert_eq!(settle().await.code, 504);
}

#[tokio::test]
async fn pods_start_though_their_events_are_refused() {
    let (cluster, hook) = (TestCluster::start().await, Hook::start().await);
    cluster.hook("Validating", hook.by_url(), "*", "events").await;
    hook.answer_all(|_| denied("no news"));
    let mut pods = cluster.pods().watch("fieldSelector=status.phase=Running").await;

    cluster.objects("ReplicaSet").create(replica_set("web", 1)).await;

    assert!(name(&pods.next().await.object).starts_with("web-"));
    assert_eq!(cluster.events_about("web").await, [(); 0].map(|()| Value::Null));
}

#[tokio::test]
async fn a_refusal_is_reported_without_asking_about_the_whole_batch_of_pods() {
    let (cluster, mut hook) = (TestCluster::start().await, Hook::start().await);
    cluster.hook("Validating", hook.by_url(), "CREATE", "pods").await;
    let mut events = cluster.objects("Event").watch("").await;
    cluster.objects("ReplicaSet").create(replica_set("web", 200)).await;

    let mut answered = 0;
    let report = loop {
        tokio::select! {
            biased;
            event = events.next() => break event,
            review = hook.next(), if answered < 8 => review.answer(denied("no")),
        }
        answered += 1;
    };

    assert_eq!(report.object["reason"], "FailedCreate");
}

#[tokio::test]
async fn a_controller_does_not_fight_for_ever_with_a_webhook_that_undoes_its_writes() {
    let (cluster, hook) = (TestCluster::start().await, Hook::start().await);
    cluster.hook("Mutating", hook.by_url(), "*", "endpoints").await;
    let calls = AtomicUsize::new(0);
    let stamp = move || json!({"op": "add", "path": "/metadata/labels/stamp", "value": calls.fetch_add(1, Ordering::Relaxed).to_string()});
    hook.answer_all(move |_| patched(stamp()));

    simulate_its_server(&cluster).await;

    assert_eq!(each(&cluster.endpoints().get("hook").await, "subsets.addresses").len(), 1);
}

#[tokio::test]
async fn a_pause_recalls_a_plan_that_is_with_a_webhook() {
    let (cluster, mut hook) = (TestCluster::start().await, Hook::start().await);
    cluster.hook("Validating", hook.by_url(), "CREATE", "pods").await;
    cluster.objects("ReplicaSet").create(replica_set("web", 1)).await;
    let held = hook.next().await;

    cluster.call("POST", "/kicksled/v1/pause").await.ok();
    held.answer(allowed());
    cluster.call("POST", "/kicksled/v1/resume").await.ok();

    let again = hook.next().await;
    assert_eq!(cluster.pods().names("").await, [""; 0]);
    again.answer(allowed());
    cluster.settled().await;
    assert_eq!(cluster.pods().names("").await.len(), 1);
}

#[tokio::test]
async fn a_webhook_sees_a_command_before_it_reaches_a_pod() {
    let (cluster, mut hook) = (TestCluster::start().await, Hook::start().await);
    cluster.pod("a").await;
    cluster.hook("Validating", hook.by_url(), "CONNECT", "pods/exec").await;

    let exec = tokio::spawn(cluster.pods().call("POST", "/a/exec?command=ls&command=-l&stdout=true").into_future());
    let review = hook.next().await;

    assert_eq!([&review.request["name"], &review.request["subResource"]], ["a", "exec"]);
    let options = json!({"apiVersion": "v1", "kind": "PodExecOptions", "command": ["ls", "-l"], "stdout": true});
    assert_eq!(review.request["object"], options);
    review.answer(denied("no shells"));
    assert!(exec.await.unwrap().message().ends_with("denied the request: no shells"));
}

#[tokio::test]
async fn a_webhook_can_deny_a_token_request() {
    let (cluster, mut hook) = (TestCluster::start().await, Hook::start().await);
    cluster.hook("Validating", hook.by_url(), "CREATE", "serviceaccounts/token").await;

    let request = cluster.call("POST", "/api/v1/namespaces/default/serviceaccounts/default/token");
    let token = tokio::spawn(request.json(json!({"spec": {}})).into_future());
    let review = hook.next().await;

    assert_eq!([&review.request["name"], &review.request["kind"]["kind"]], ["default", "TokenRequest"]);
    review.answer(denied("no tokens"));
    assert!(token.await.unwrap().message().ends_with("denied the request: no tokens"));
}

/// Gives each ConfigMap a Secret and a ServiceAccount, either both or neither.
struct Pair;

impl Controller for Pair {
    fn name(&self) -> &'static str {
        "pair"
    }

    fn watches(&self) -> Watches {
        Watches::of("configmaps")
    }

    fn plan(&self, cluster: &Snapshot<Object>, key: &Key, _: Timestamp) -> Plan {
        let missing = ["secrets", "serviceaccounts"].map(|it| key.in_collection(it)).into_iter();
        let missing = missing.filter(|key| cluster.get(key).is_none());
        Plan::nothing().and_together(missing.map(|key| Write::new(key.clone(), Action::Create(named(key.name())))))
    }
}

struct Loopback;

impl Network for Loopback {
    fn connect<'a>(&'a self, to: &'a Destination) -> BoxFuture<'a, Result<Box<dyn Connection>, Unreached>> {
        let Destination::Host { port, .. } = to else { panic!("{to:?} is not the test's webhook") };
        Box::pin(async { Ok(Box::new(TcpStream::connect(("127.0.0.1", *port)).await.unwrap()) as _) })
    }
}

#[tokio::test]
async fn writes_that_go_together_land_only_if_the_webhook_allows_each() {
    let (api, mut hook) = (empty_api().calling_through(Arc::new(Loopback)), Hook::start().await);
    let create = async |collection: &str, object: Value| {
        let kind = api.catalog().by_collection(collection).unwrap();
        let write = Write::new(kind.key("default", ""), Action::Create(object));
        api.write(&Request::new(kind, write, Origin::new("test"))).await.unwrap();
    };
    create("namespaces", named("default")).await;
    create(VALIDATING_WEBHOOKS, configuration("Validating", hook.by_url(), "CREATE", "serviceaccounts")).await;
    create("configmaps", named("order")).await;
    tokio::spawn(kicksled_controllers::run(Arc::new(Pair), api.clone(), api.store.subscribe("pair")));
    let counts = || ["secrets", "serviceaccounts"].map(|collection| api.store.snapshot().count(collection));

    // No webhook is asked about the Secret, so only the transaction holds it back.
    hook.next().await.answer(denied("not yet"));
    let retry = hook.next().await;
    assert_eq!(counts(), [0, 0]);

    // The Secret loses a race while the ServiceAccount is under review, which is then planned again by itself.
    create("secrets", named("order")).await;
    retry.answer(allowed());
    let alone = hook.next().await;
    assert_eq!(counts(), [1, 0]);

    hook.answer_all(|_| allowed());
    alone.answer(allowed());
    create("configmaps", named("another")).await;
    api.store.settled(std::time::Duration::from_secs(120)).await.unwrap();
    assert_eq!(counts(), [2, 2]);
}

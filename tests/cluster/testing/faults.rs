use std::time::Duration;

use kicksled::{Effect, Fault};
use serde_json::{Value, json};

use crate::harness::{TestCluster, named};

const FAULTS: &str = "/kicksled/v1/faults";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

impl TestCluster {
    fn inject(&self, fault: Fault) {
        self.inner().inject(fault).unwrap();
    }

    /// The code of the answer to a create.
    async fn create_as(&self, agent: &str, name: &str) -> u16 {
        self.config_maps().call("POST", "").agent(agent).json(named(name)).await.code
    }

    /// Waits until the first fault has struck so often.
    async fn struck(&self, times: u64) {
        crate::harness::with_timeout("a strike", async {
            while self.call("GET", FAULTS).await.ok()[0]["struck"] != times {}
        })
        .await;
    }
}

#[tokio::test]
async fn a_refused_write_has_upstreams_code_and_reason_and_is_not_made() {
    let cluster = TestCluster::bare().await;
    let expected = [
        (Effect::Conflict, (409, "Conflict")),
        (Effect::Throttle, (429, "TooManyRequests")),
        (Effect::Error, (500, "InternalError")),
    ];
    for (effect, refusal) in expected {
        cluster.inject(Fault::new(effect).verb("create").times(1));

        let reply = cluster.config_maps().call("POST", "").json(named("a")).await;

        assert_eq!(reply.refusal(), refusal);
        assert_eq!(reply.header("retry-after"), (effect == Effect::Throttle).then_some("1"));
        assert_eq!(cluster.config_maps().find("a").await, None);
    }
    assert_eq!((cluster.create_as("any", "a").await, cluster.inner().strikes()), (201, 3));
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_made_over_either_protocol() {
    let cluster = TestCluster::bare().await;
    let door = cluster.door();
    cluster.inject(Fault::new(Effect::LoseReply));

    let body = named("one").to_string();
    let head = door.head(&format!("POST {MAPS}"), &format!("Content-Length: {}\r\n", body.len()));
    assert_eq!(door.http1().await.send(&format!("{head}{body}")).await.rest().await, "");
    let (mut http2, mut post) = (door.http2().await, door.get(MAPS));
    (*post.method_mut(), *post.body_mut()) = (http::Method::POST, named("two").to_string());
    assert!(http2.send_request(post).await.is_err());

    assert_eq!(http2.send_request(door.get(MAPS)).await.unwrap().status(), 200);
    assert_eq!(cluster.config_maps().names("").await, ["one", "two"]);
}

#[tokio::test]
async fn a_fault_strikes_only_its_client_kind_and_verb_and_never_a_controller() {
    let cluster = TestCluster::start().await;
    cluster.inject(Fault::new(Effect::Error).client("mine").kind("cm").verb("create"));
    cluster.inject(Fault::new(Effect::Error).kind("serviceaccounts"));

    assert_eq!(cluster.create_as("mine/v1.2 (linux)", "a").await, 500);
    assert_eq!(cluster.create_as("mine-too", "a").await, 201);
    cluster.config_maps().call("DELETE", "/a").agent("mine").await.ok();
    cluster.namespaces().call("POST", "").agent("mine").json(named("shop")).await.ok();
    cluster.settled().await;
    assert_eq!(cluster.objects("ServiceAccount").within("shop").names("").await, ["default"]);

    cluster.inject(Fault::new(Effect::Conflict).client("kicksled-admin"));
    assert_eq!(cluster.create_as("other", "b").await, 201);
    assert_eq!(cluster.config_maps().call("DELETE", "/b").await.code, 409);
}

#[tokio::test]
async fn one_seed_strikes_the_same_writes_whatever_others_do() {
    let codes = async |seed, is_busy| {
        let (cluster, mut codes) = (TestCluster::bare().await, Vec::new());
        cluster.inject(Fault::new(Effect::Error).client("mine").chance(0.5).seed(seed));
        for index in 0..32 {
            codes.push(cluster.create_as("mine", &format!("mine-{index}")).await);
            if is_busy {
                cluster.create_as("other", &format!("other-{index}")).await;
            }
        }
        codes
    };

    let first = codes(7, false).await;

    assert!(first.contains(&201) && first.contains(&500));
    assert_eq!(codes(7, true).await, first);
    assert_ne!(codes(8, false).await, first);
}

#[tokio::test]
async fn a_held_watch_gets_what_existed_and_then_nothing_until_it_is_released_and_loses_nothing() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    maps.create(named("existing")).await;
    cluster.inject(Fault::new(Effect::DelayWatch).client("mine"));
    let mut held = cluster.call("GET", &format!("{MAPS}?watch=true")).agent("mine").watch().await;
    let ending = cluster
        .call("GET", &format!("{MAPS}?watch=true&timeoutSeconds=1&allowWatchBookmarks=true"))
        .agent("mine")
        .watch()
        .await;
    let mut other = maps.watch("").await;

    maps.create(named("a")).await;
    maps.delete("a").await;

    assert_eq!(other.take(3).await, ["ADDED existing", "ADDED a", "DELETED a"]);
    // A last bookmark would make its client skip what was held.
    assert_eq!(ending.rest().await, ["ADDED existing"]);
    cluster.inner().clear_faults();
    assert_eq!(held.take(3).await, ["ADDED existing", "ADDED a", "DELETED a"]);
}

#[tokio::test]
async fn a_delayed_event_comes_by_itself_once_its_time_has_passed() {
    let cluster = TestCluster::bare().await;
    cluster.inject(Fault::new(Effect::DelayWatch).delay(Duration::from_millis(200)));
    let (mut watch, began) = (cluster.config_maps().watch("").await, std::time::Instant::now());

    cluster.config_maps().create(named("a")).await;

    assert_eq!(watch.next().await, "ADDED a");
    assert!(began.elapsed() >= Duration::from_millis(200));
}

#[tokio::test]
async fn a_watch_that_is_held_does_not_keep_the_cluster_from_stopping_cleanly() {
    let cluster = TestCluster::bare().await;
    cluster.inject(Fault::new(Effect::DelayWatch));
    let watch = cluster.config_maps().watch("").await;
    cluster.config_maps().create(named("a")).await;
    cluster.struck(1).await;

    drop(cluster);

    assert_eq!(watch.rest().await, [""; 0]);
}

#[tokio::test]
async fn a_closed_watch_ends_at_once_and_a_new_one_after_its_first_event() {
    let cluster = TestCluster::bare().await;
    let (maps, before) = (cluster.config_maps(), cluster.head().await);
    let open = maps.watch("").await;

    cluster.inject(Fault::new(Effect::CloseWatch).kind("configmaps"));

    assert_eq!(open.rest().await, [""; 0]);
    maps.create(named("a")).await;
    maps.create(named("b")).await;
    assert_eq!(maps.watch_after(before).await.rest().await, ["ADDED a"]);
}

#[tokio::test]
async fn an_expired_watch_ends_with_410_at_once_or_in_the_place_of_an_event() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    let codes =
        |events: Vec<crate::harness::Event>| Vec::from_iter(events.into_iter().map(|it| it.object["code"].clone()));
    let open = maps.watch("").await;

    cluster.inject(Fault::new(Effect::ExpireWatch).times(2));

    assert_eq!(codes(open.rest().await), [410]);
    let later = maps.watch("").await;
    maps.create(named("a")).await;
    assert_eq!(codes(later.rest().await), [410]);
    let mut spared = maps.watch("").await;
    maps.delete("a").await;
    assert_eq!(spared.take(2).await, ["ADDED a", "DELETED a"]);
}

#[tokio::test]
async fn faults_are_added_shown_and_cleared_over_http_and_a_bad_one_is_refused_with_its_cause() {
    let cluster = TestCluster::bare().await;
    let add = async |fault: Value| cluster.call("POST", FAULTS).json(fault).await;
    assert_eq!(cluster.call("GET", "/kicksled/v1/status").await.ok()["faults"], json!([]));

    let id = add(json!({"effect": "conflict", "kind": "configmaps", "verbs": ["create"]})).await.ok()["id"].take();
    assert_eq!(cluster.create_as("any", "a").await, 409);
    assert_eq!(cluster.call("GET", "/kicksled/v1/status").await.ok()["faults"][0]["struck"], 1);
    cluster.call("DELETE", &format!("{FAULTS}/{id}")).await.ok();
    assert_eq!(cluster.call("DELETE", &format!("{FAULTS}/{id}")).await.code, 404);

    for (fault, cause) in [
        (json!({"effect": "explode"}), "unknown variant `explode`"),
        (json!({"effect": "error", "knid": "pods"}), "unknown field `knid`"),
        (json!({"effect": "error", "kind": "pdos"}), r#"no kind "pdos""#),
        (json!({"effect": "error", "chance": 30}), "from 0 to 1"),
        (json!({"effect": "error", "verbs": ["get"]}), "not a verb that writes"),
        (json!({"effect": "error", "delayMillis": 1}), "error takes no delay"),
        (json!({"effect": "close-watch", "verbs": ["create"]}), "takes no verb"),
    ] {
        let refusal = add(fault).await;
        assert!(refusal.code == 400 && refusal.message().contains(cause), "{}", refusal.json);
    }
    assert_eq!(cluster.create_as("any", "a").await, 201);
}

#[tokio::test]
async fn one_seed_strikes_the_same_change_in_every_watch() {
    let lengths = async || {
        let cluster = TestCluster::bare().await;
        cluster.inject(Fault::new(Effect::ExpireWatch).chance(0.1).seed(7));
        let watches = [cluster.config_maps().watch("").await, cluster.config_maps().watch("").await];
        for index in 0..60 {
            cluster.config_maps().create(named(&format!("a{index}"))).await;
        }
        futures_util::future::join_all(watches.map(async |watch| watch.rest().await.len())).await
    };

    let first = lengths().await;

    assert!(first[0] > 1 && first[0] == first[1], "{first:?}");
    assert_eq!(lengths().await, first);
}

#[tokio::test]
async fn a_watch_that_is_held_can_be_expired() {
    let cluster = TestCluster::bare().await;
    cluster.inject(Fault::new(Effect::DelayWatch));
    let watch = cluster.config_maps().watch("").await;
    cluster.config_maps().create(named("a")).await;
    cluster.struck(1).await;

    cluster.inject(Fault::new(Effect::ExpireWatch));

    assert_eq!(watch.rest().await, ["ERROR"]);
}

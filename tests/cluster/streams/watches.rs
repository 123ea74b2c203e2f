//! Watches and logs over WebSocket.

use base64::prelude::{BASE64_STANDARD, Engine};
use kicksled::{Effect, Fault};
use serde_json::{Value, json};

use super::upgraded::{BINARY, CLOSE, TEXT, Upgraded, websocket};
use crate::harness::{TestCluster, named, text};

const PING: u8 = 9;
const PONG: u8 = 10;
const MAPS: &str = "/api/v1/namespaces/default/configmaps?watch=true";
const NORMAL: [u8; 2] = 1000_u16.to_be_bytes();

impl Upgraded {
    /// The next event, which must be one text message.
    pub(crate) async fn event(&mut self) -> Value {
        let (opcode, payload) = self.receive().await.unwrap();
        assert_eq!(opcode, TEXT);
        serde_json::from_slice(&payload).unwrap()
    }

    async fn closes_normally(mut self) {
        assert_eq!([self.receive().await, self.receive().await], [Some((CLOSE, NORMAL.into())), None]);
    }
}

fn summary(event: &Value) -> String {
    format!("{} {}", text(&event["type"]), event["object"]["metadata"]["name"].as_str().unwrap_or("-"))
}

#[tokio::test]
async fn each_event_is_a_message_and_a_timeout_ends_with_a_bookmark_and_a_close() {
    let cluster = TestCluster::bare().await;
    for name in ["a", "b"] {
        cluster.config_maps().create(json!({"metadata": {"name": name}, "data": {"text": "two\nlines"}})).await;
    }

    let path = format!("{MAPS}&allowWatchBookmarks=true&timeoutSeconds=1");
    let mut watch = websocket(&cluster.client(), &path, "").await.unwrap();

    let events = [watch.event().await, watch.event().await, watch.event().await];
    assert_eq!(events.each_ref().map(summary), ["ADDED a", "ADDED b", "BOOKMARK -"]);
    assert_eq!(watch.protocol, "");
    watch.closes_normally().await;
}

#[tokio::test]
async fn a_ping_and_a_close_are_answered_and_other_messages_ignored() {
    let cluster = TestCluster::bare().await;
    let mut watch = websocket(&cluster.client(), MAPS, "").await.unwrap();

    for _ in 0..10 {
        watch.send(TEXT, b"hello").await;
    }
    watch.send(PING, b"there?").await;
    assert_eq!(watch.receive().await, Some((PONG, b"there?".into())));
    cluster.config_maps().create(named("a")).await;
    assert_eq!(summary(&watch.event().await), "ADDED a");

    watch.send(CLOSE, &NORMAL).await;
    watch.closes_normally().await;
}

#[tokio::test]
async fn a_bad_request_is_refused_before_the_upgrade_and_an_expiry_is_an_event() {
    let cluster = TestCluster::bare().await;
    assert_eq!(websocket(&cluster.client(), &format!("{MAPS}&labelSelector=!!"), "").await.err(), Some(400));
    let mut watch = websocket(&cluster.client(), MAPS, "").await.unwrap();

    cluster.inner().inject(Fault::new(Effect::ExpireWatch)).unwrap();
    cluster.config_maps().create(named("a")).await;

    let event = watch.event().await;
    assert_eq!((text(&event["type"]), &event["object"]["code"]), ("ERROR", &json!(410)));
    watch.closes_normally().await;
}

#[tokio::test]
async fn a_watch_is_closed_when_the_cluster_stops() {
    let cluster = TestCluster::bare().await;
    let watch = websocket(&cluster.client(), MAPS, "").await.unwrap();

    drop(cluster);

    watch.closes_normally().await;
}

#[tokio::test]
async fn a_log_is_sent_in_each_of_upstreams_subprotocols() {
    let cluster = TestCluster::start().await;
    let spec = json!({"containers": [{"name": "main", "image": "none"}]});
    cluster.pods().create(json!({"metadata": {"name": "a"}, "spec": spec})).await;
    cluster.settled().await;
    let path = "/api/v1/namespaces/default/pods/a/log?limitBytes=8";
    let base64 = BASE64_STANDARD.encode("kicksled");

    for (offers, chosen, opcode, message) in [
        ("", "", BINARY, "kicksled"),
        ("other, binary.k8s.io", "binary.k8s.io", BINARY, "kicksled"),
        ("base64.binary.k8s.io, binary.k8s.io", "base64.binary.k8s.io", TEXT, &base64),
    ] {
        let mut log = websocket(&cluster.client(), path, offers).await.unwrap();

        assert_eq!(log.protocol, chosen);
        assert_eq!(
            [log.receive().await, log.receive().await],
            [Some((opcode, vec![])), Some((opcode, message.into()))]
        );
        log.closes_normally().await;
    }
    assert_eq!(websocket(&cluster.client(), path, "other").await.err(), Some(403));
}

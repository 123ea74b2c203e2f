//! No resize overcommits a node.

use futures_util::future::join_all;
use serde_json::json;

use super::{pod, why_forbidden};
use crate::harness::TestCluster;

#[tokio::test]
async fn resizes_that_race_get_only_the_room_that_is_left() {
    let cluster = TestCluster::start().await;
    cluster.settled().await;
    let node = cluster.nodes().names("").await.remove(0);
    cluster.nodes().set_status(&node, json!({"capacity": {"cpu": "4"}, "allocatable": {"cpu": "4"}})).await;
    let (pods, sized) = (cluster.pods(), |name: &str, cpu: &str| pod(name, json!({"requests": {"cpu": cpu}})));
    for name in ["a", "b", "c"] {
        pods.create(sized(name, "1")).await;
    }
    cluster.settled().await;
    let resize = async |name, cpu| {
        pods.call("PATCH", &format!("/{name}/resize")).patch("strategic-merge", sized(name, cpu)).await
    };

    let why = "Node didn't have enough resource: cpu, requested: 64000, used: 2000, capacity: 4000";
    assert_eq!(why_forbidden(&resize("a", "64").await), why);
    let mut codes = Vec::from_iter(join_all(["a", "b", "c"].map(|it| resize(it, "2"))).await.iter().map(|it| it.code));
    codes.sort_unstable();
    assert_eq!(codes, [200, 403, 403]);
    resize("a", "500m").await.ok();
}

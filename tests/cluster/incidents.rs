//! Five failures from Kubernetes' history, played with the manifests in `examples/incidents/`.
//! `kicksled lesson` tells each story.

use std::cell::Cell;

use futures_util::future::join;
use kicksled::{Builder, Cluster};
use serde_json::json;

use crate::harness::{Answer, TestCluster, each, health_check, manifests, revision};

fn step(path: &str) -> String {
    format!("{}/examples/incidents/{path}.yaml", env!("CARGO_MANIFEST_DIR"))
}

fn up(path: &str) -> Builder {
    Cluster::builder().manifests(step(path))
}

#[tokio::test]
async fn port_change_the_old_port_closes_with_the_edit_and_the_new_one_with_the_delete() {
    let cluster = TestCluster::of(up("port-change/1-start")).await;
    let web = cluster.existing_service("web").await;
    let old_and_new = async || {
        cluster.settled().await;
        [web.ask(9999).await, web.ask(9998).await]
    };
    assert_eq!(old_and_new().await, [Answer::From("web-1"), Answer::Refused]);

    cluster.apply(step("port-change/2-change-port")).await;
    assert_eq!(old_and_new().await, [Answer::Refused, Answer::From("web-1")]);

    cluster.services().delete("web").await;
    assert_eq!(old_and_new().await, [Answer::Refused, Answer::Refused]);
}

#[tokio::test]
async fn port_rename_the_health_check_answers_throughout_whichever_object_changes_first() {
    let (service, slice) = (step("port-rename/2-rename-in-service"), step("port-rename/3-rename-in-slice"));
    for order in [[&service, &slice], [&slice, &service]] {
        let cluster = TestCluster::of(up("port-rename/1-start")).await;
        let address = cluster.node_port(&cluster.services().get("web").await["spec"]["healthCheckNodePort"]).await;
        let check = async || assert_eq!(health_check(address).await, (200, 2), "{order:?}");
        let is_over = Cell::new(false);

        let load_balancer = async {
            while !is_over.get() {
                check().await;
            }
        };
        let user = async {
            for file in order {
                cluster.apply(file).await;
                cluster.settled().await;
                check().await;
            }
            is_over.set(true);
        };
        join(load_balancer, user).await;

        // The count is still alive, and not merely left over.
        cluster.slices().patch("web", json!({"endpoints": []})).await;
        cluster.settled().await;
        assert_eq!(health_check(address).await, (503, 0));
    }
}

#[tokio::test]
async fn recreate_endpoints_return_after_any_interleaving_of_delete_and_create() {
    let cluster = TestCluster::of(up("recreate/1-start")).await;

    // Upstream's API server deleted a Service's Endpoints behind the controller's back, so that is a move here too.
    // A dot lets the controllers catch up; elsewhere they race.
    for moves in "DC D.C EDC E.DC ED.C DEC D.EC DE.C DCE D.CE DC.E DCDC DCD.C DCEDCE".split(' ') {
        for next in moves.chars() {
            match next {
                'D' => drop(cluster.services().delete("web").await),
                'C' => cluster.apply(step("recreate/2-same-service")).await,
                'E' => assert!(matches!(cluster.endpoints().call("DELETE", "/web").await.code, 200 | 404)),
                _ => cluster.settled().await,
            }
        }
        cluster.settled().await;

        let (web, slices) = (cluster.existing_service("web").await, json!(cluster.slices_of("web").await));
        assert_eq!(each(&cluster.endpoints().get("web").await, "subsets.addresses.targetRef.name"), ["web-1"]);
        assert_eq!(each(&slices, "metadata.ownerReferences.uid"), [&web.object["metadata"]["uid"]], "{moves}");
        assert_eq!(web.ask(8090).await, Answer::From("web-1"), "{moves}");
    }
}

#[tokio::test]
async fn replay_resuming_from_any_event_repeats_nothing_and_misses_nothing() {
    let cluster = TestCluster::of(up("replay/1-start")).await;
    let services = cluster.services();
    let mut watch = services.watch("").await;

    services.delete("mongo").await;
    cluster.apply(step("replay/2-same-service")).await;
    cluster.settled().await;
    let endpoints = cluster.endpoints().get("mongo").await;
    // Its last revision is older than all of the above. A watcher that resumed from there would see `mongo` go again.
    services.delete("bystander").await;
    cluster.service("last").await;

    assert_eq!(watch.take(3).await, ["ADDED bystander", "ADDED kubernetes", "ADDED mongo"]);
    let history = watch.take(4).await;
    assert_eq!(history, ["DELETED mongo", "ADDED mongo", "DELETED bystander", "ADDED last"]);
    assert!(history.is_sorted_by(|a, b| revision(&a.object) < revision(&b.object)), "{history:?}");
    for (index, event) in history.iter().enumerate() {
        let rest = &history[index + 1..];
        assert_eq!(services.watch_after(revision(&event.object)).await.take(rest.len()).await, rest);
    }
    cluster.settled().await;
    assert_eq!(each(&endpoints, "subsets.addresses.targetRef.name"), ["mongo-1"]);
    assert_eq!(cluster.endpoints().get("mongo").await, endpoints);
}

#[tokio::test]
async fn address_move_a_controller_that_slept_through_it_catches_up_in_one_write() {
    let ready = manifests(step("address-move/2-ready")).remove(0)["status"].take();
    let cluster = TestCluster::lasting(up("address-move/1-start")).await;
    cluster.pods().set_status("web-old", ready.clone()).await;
    cluster.settled().await;
    let before = cluster.endpoints().get("web").await;
    assert_eq!(each(&before, "subsets.addresses.nodeName"), ["node-a"]);

    let cluster = cluster.restart("none").await;
    cluster.pods().call("DELETE", "/web-old?gracePeriodSeconds=0").await.ok();
    cluster.apply(step("address-move/3-new-pod")).await;
    let asleep_until = revision(&cluster.pods().set_status("web-new", ready).await);
    assert_eq!(cluster.endpoints().get("web").await, before);

    let cluster = cluster.restart("*").await;
    cluster.settled().await;

    let after = cluster.endpoints().get("web").await;
    assert_eq!(each(&after, "subsets.addresses.ip"), each(&before, "subsets.addresses.ip"));
    assert_eq!(each(&after, "subsets.addresses.nodeName"), ["node-b"]);
    assert_eq!(each(&json!(cluster.slices_of("web").await), "endpoints.nodeName"), ["node-b"]);
    let first_write = cluster.endpoints().watch_after(asleep_until).await.next().await;
    assert_eq!((&*first_write.r#type, first_write.object), ("MODIFIED", after));
}

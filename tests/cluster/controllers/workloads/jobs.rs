use serde_json::{Value, json};

use super::{condition, counts, job, merged};
use crate::harness::{TestCluster, each, name};

/// Nothing runs its Pods, so the test says how each ends.
fn by_hand(spec: Value) -> Value {
    job(merged(json!({"template": {"spec": {"schedulerName": "nobody"}}}), spec))
}

async fn end(cluster: &TestCluster, labels: &str, phase: &str) -> String {
    cluster.settled().await;
    let pod =
        cluster.pods().names(&format!("labelSelector={labels}&fieldSelector=status.phase=Pending")).await.remove(0);
    cluster.pods().set_status(&pod, json!({"phase": phase})).await;
    pod
}

#[tokio::test]
async fn a_job_runs_its_completions_and_lets_its_pods_be_deleted() {
    let cluster = TestCluster::start().await;

    let done = cluster.deploy("Job", job(json!({"completions": 5, "parallelism": 2}))).await;

    assert_eq!((&*condition(&done, "Complete"), counts(&done, ["succeeded"])), ("True CompletionsReached", [5]));
    let pods = cluster.all("Pod").await;
    assert_eq!(pods.len(), 5);
    assert!(pods.iter().all(|pod| pod["metadata"]["finalizers"].is_null()));
}

#[tokio::test]
async fn a_finished_pod_that_is_deleted_at_once_is_counted_once() {
    let cluster = TestCluster::start().await;
    cluster.deploy("Job", by_hand(json!({"completions": 3}))).await;

    for succeeded in 1..=3 {
        cluster.pods().delete(&end(&cluster, "app=web", "Succeeded").await).await;
        assert_eq!(counts(&cluster.web("Job").await, ["succeeded", "failed"]), [succeeded, 0]);
    }
    assert_eq!(cluster.all("Pod").await.len(), 0);
}

#[tokio::test]
async fn a_suspension_deletes_the_pods_and_counts_no_failure() {
    let cluster = TestCluster::start().await;
    cluster.deploy("Job", by_hand(json!({"parallelism": 2, "backoffLimit": 0}))).await;

    let suspended = cluster.change("Job", json!({"suspend": true})).await;
    assert_eq!((&*condition(&suspended, "Suspended"), cluster.all("Pod").await.len()), ("True JobSuspended", 0));

    assert_eq!(counts(&cluster.change("Job", json!({"suspend": false})).await, ["active", "failed"]), [2, 0]);
}

#[tokio::test]
async fn an_indexed_job_numbers_its_pods_and_may_succeed_early() {
    let cluster = TestCluster::start().await;
    let policy = json!({"rules": [{"succeededIndexes": "0,2-3", "succeededCount": 2}]});
    let spec = json!({"completionMode": "Indexed", "completions": 5, "parallelism": 3, "successPolicy": policy});
    cluster.deploy("Job", by_hand(spec)).await;
    assert_eq!(each(&cluster.all("Pod").await.into(), "spec.hostname"), ["web-0", "web-1", "web-2"]);

    for index in [1, 2, 3] {
        assert_eq!(condition(&cluster.web("Job").await, "Complete"), "");
        end(&cluster, &format!("batch.kubernetes.io/job-completion-index={index}"), "Succeeded").await;
    }

    let done = cluster.web("Job").await;
    assert_eq!(done["status"]["completedIndexes"], "1-3");
    assert_eq!((&*condition(&done, "Complete"), counts(&done, ["active"])), ("True SuccessPolicy", [0]));
}

#[tokio::test]
async fn a_failure_policy_can_end_the_job_or_overlook_the_failure() {
    for (action, ending, failed) in [("FailJob", "True PodFailurePolicy", 1), ("Ignore", "", 0)] {
        let cluster = TestCluster::start().await;
        let rule = json!({"action": action, "onExitCodes": {"operator": "In", "values": [42]}});
        let template = json!({"metadata": {"annotations": {"kicksled/exit-code": "42"}}});

        let found =
            cluster.deploy("Job", job(json!({"podFailurePolicy": {"rules": [rule]}, "template": template}))).await;

        assert_eq!((&*condition(&found, "Failed"), counts(&found, ["failed"])), (ending, [failed]));
    }
}

#[tokio::test]
async fn the_pods_of_a_deleted_job_are_not_held_by_its_finalizer() {
    let cluster = TestCluster::start().await;
    cluster.deploy("Job", by_hand(json!({}))).await;

    cluster.objects("Job").delete("web").await;
    cluster.pods().delete(name(&cluster.all("Pod").await[0])).await;

    assert_eq!(cluster.all("Pod").await.len(), 0);
}

#[tokio::test]
async fn a_charts_test_job_fails_at_its_first_pod() {
    let cluster = TestCluster::start().await;
    let mut test = job(json!({}));
    test["metadata"]["annotations"] = json!({"helm.sh/hook": "test"});

    let ended = cluster.deploy("Job", test).await;

    assert_eq!((&*condition(&ended, "Failed"), counts(&ended, ["failed"])), ("True TestDidNotRun", [1]));
}

#[tokio::test]
async fn the_quickest_job_is_seen_to_be_active() {
    let cluster = TestCluster::start().await;
    let mut watch = cluster.objects("Job").watch_after(cluster.head().await).await;

    cluster.deploy("Job", job(json!({}))).await;

    let [added, started] = [watch.next().await.object, watch.next().await.object];
    assert_eq!([counts(&added, ["active"]), counts(&started, ["active"])], [[0], [1]]);
}

/// The messages are those of upstream 1.34.
#[tokio::test]
async fn a_jobs_last_condition_and_its_event_have_upstreams_words() {
    let failing = |spec| merged(json!({"template": {"metadata": {"annotations": {"kicksled/exit-code": "3"}}}}), spec);
    let indexed = |spec| merged(json!({"completionMode": "Indexed", "completions": 1}), spec);
    let rule = json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}});
    for (spec, message, event) in [
        (json!({}), "Reached expected number of succeeded pods", Some("Job completed")),
        (json!({"suspend": true}), "Job suspended", None),
        (
            indexed(json!({"successPolicy": {"rules": [{"succeededCount": 1}]}})),
            "Matched rules at index 0",
            Some("Job completed"),
        ),
        (failing(json!({"backoffLimit": 0})), "Job has reached the specified backoff limit", None),
        (failing(indexed(json!({"backoffLimitPerIndex": 0}))), "Job has failed indexes", None),
        (
            failing(json!({"podFailurePolicy": {"rules": [rule]}})),
            "Container main for pod default/POD failed with exit code 3 matching FailJob rule at index 0",
            None,
        ),
    ] {
        let cluster = TestCluster::start().await;
        let ended = cluster.deploy("Job", job(spec)).await;

        let message = message.replace("POD", cluster.all("Pod").await.first().map_or("", name));
        let last = ended["status"]["conditions"].as_array().unwrap().last().unwrap();
        assert_eq!([&last["message"], &last["lastProbeTime"]], [&json!(message), &last["lastTransitionTime"]]);
        let events = json!(cluster.events_about("web").await);
        assert!(each(&events, "message").contains(&&json!(event.unwrap_or(&message))), "{events}");
    }
}

//! The rules that wait for a time.

use serde_json::{Value, json};

use super::{condition, counts, job, merged, running, web};
use crate::controllers::stepped::Stepped;
use crate::harness::{each, name};

const DEPLOYMENTS: &str = "deployments.apps";
const JOBS: &str = "jobs.batch";
const CRON_JOBS: &str = "cronjobs.batch";

fn annotated(annotation: &str, value: &str) -> Value {
    json!({"template": {"metadata": {"annotations": {annotation: value}}}})
}

fn started(collection: &str, manifest: Value) -> Stepped {
    let mut cluster = Stepped::new();
    cluster.create(collection, manifest);
    cluster
}

/// Due every minute, unless `spec` says otherwise.
fn cron_job(spec: Value, job_spec: Value) -> Stepped {
    let base = json!({"schedule": "* * * * *", "jobTemplate": {"spec": job(job_spec)["spec"]}});
    started(CRON_JOBS, json!({"metadata": {"name": "web"}, "spec": merged(base, spec)}))
}

/// The minute at which each Job was due.
fn runs(cluster: &Stepped) -> Vec<i64> {
    cluster.all(JOBS).iter().map(|job| name(job)["web-".len()..].parse::<i64>().unwrap() - 30_000_000).collect()
}

#[test]
fn a_pod_is_available_once_it_has_been_ready_for_long_enough() {
    let mut cluster = started(DEPLOYMENTS, web(json!({"minReadySeconds": 30})));

    assert_eq!(counts(&cluster.at(29).first(DEPLOYMENTS), ["readyReplicas", "availableReplicas"]), [1, 0]);
    assert_eq!(counts(&cluster.at(30).first(DEPLOYMENTS), ["readyReplicas", "availableReplicas"]), [1, 1]);
}

#[test]
fn a_full_replica_set_leaves_a_new_pod_alone_for_a_moment() {
    let mut cluster = started("replicasets.apps", web(json!({"replicas": 0})));
    cluster.create("pods", merged(web(json!({}))["spec"]["template"].take(), json!({"metadata": {"name": "stray"}})));

    assert_eq!([1, 2].map(|second| cluster.at(second).all("pods").len()), [1, 0]);
}

#[test]
fn a_rollouts_deadline_starts_afresh_after_a_pause() {
    let mut cluster = started(DEPLOYMENTS, web(merged(running("broken"), json!({"progressDeadlineSeconds": 60}))));
    cluster.at(50);
    cluster.change(DEPLOYMENTS, json!({"paused": true}));
    cluster.at(100);
    cluster.change(DEPLOYMENTS, json!({"paused": false}));

    assert_eq!(condition(&cluster.at(160).first(DEPLOYMENTS), "Progressing"), "Unknown DeploymentResumed");
    assert_eq!(condition(&cluster.at(161).first(DEPLOYMENTS), "Progressing"), "False ProgressDeadlineExceeded");
}

#[test]
fn a_failing_job_backs_off_until_its_limit() {
    let mut cluster = started(JOBS, job(merged(annotated("kicksled/exit-code", "1"), json!({"backoffLimit": 2}))));

    assert_eq!([9, 10, 29, 30, 999].map(|second| cluster.at(second).all("pods").len()), [1, 2, 2, 3, 3]);
    assert_eq!(condition(&cluster.first(JOBS), "Failed"), "True BackoffLimitExceeded");
    assert_eq!(counts(&cluster.first(JOBS), ["failed"]), [3]);
}

#[test]
fn restarts_count_as_failures_under_on_failure() {
    let spec = json!({"backoffLimit": 2, "template": {"spec": {"restartPolicy": "OnFailure"}}});
    let failing = merged(annotated("kicksled/exit-code", "1"), annotated("kicksled/run-for", "5s"));
    let mut cluster = started(JOBS, job(merged(failing, spec)));

    assert_eq!(condition(&cluster.at(4).first(JOBS), "Failed"), "");
    assert_eq!(condition(&cluster.at(300).first(JOBS), "Failed"), "True BackoffLimitExceeded");
    assert_eq!(cluster.all("pods").len(), 0);
}

#[test]
fn each_index_may_have_a_limit_of_its_own() {
    let spec = json!({"completionMode": "Indexed", "completions": 3, "parallelism": 3, "backoffLimitPerIndex": 1});
    let mut cluster = started(JOBS, job(merged(annotated("kicksled/exit-code", "1"), spec)));

    assert_eq!([9, 10, 999].map(|second| cluster.at(second).all("pods").len()), [3, 6, 6]);
    let failed = cluster.first(JOBS);
    assert_eq!((&*condition(&failed, "Failed"), counts(&failed, ["failed"])), ("True FailedIndexes", [6]));
    assert_eq!(failed["status"]["failedIndexes"], "0-2");
}

#[test]
fn a_job_is_stopped_at_its_deadline_and_deleted_after_its_time_to_live() {
    let spec = json!({"activeDeadlineSeconds": 60, "ttlSecondsAfterFinished": 30});
    let mut cluster = started(JOBS, job(merged(annotated("kicksled/run-for", "1h"), spec)));

    assert_eq!(counts(&cluster.at(59).first(JOBS), ["active"]), [1]);
    assert_eq!(condition(&cluster.at(60).first(JOBS), "Failed"), "True DeadlineExceeded");
    assert_eq!([89, 90].map(|second| cluster.at(second).all(JOBS).len()), [1, 0]);
}

#[test]
fn a_job_that_is_not_to_be_kept_stays_long_enough_for_its_client_to_find_it() {
    let mut cluster = started(JOBS, job(json!({"ttlSecondsAfterFinished": 0})));
    assert_eq!(condition(&cluster.first(JOBS), "Complete"), "True CompletionsReached");
    assert_eq!([3, 4].map(|second| cluster.at(second).all(JOBS).len()), [1, 0]);

    let mut cluster = cron_job(json!({"successfulJobsHistoryLimit": 0}), json!({}));
    assert_eq!([63, 64].map(|second| runs(cluster.at(second))), [vec![1], vec![]]);
}

#[test]
fn a_suspended_job_keeps_its_start_time_and_its_deadline_begins_again_when_it_is_resumed() {
    let mut cluster =
        started(JOBS, job(merged(annotated("kicksled/run-for", "1h"), json!({"activeDeadlineSeconds": 60}))));
    cluster.change(JOBS, json!({"suspend": true}));
    assert_eq!(cluster.at(120).first(JOBS)["status"]["startTime"], "2027-01-15T08:00:00Z");

    cluster.change(JOBS, json!({"suspend": false}));
    assert_eq!(cluster.first(JOBS)["status"]["startTime"], "2027-01-15T08:02:00Z");
    assert_eq!(
        [179, 180].map(|second| condition(&cluster.at(second).first(JOBS), "Failed")),
        ["", "True DeadlineExceeded"]
    );
}

#[test]
fn a_cron_job_runs_on_time_and_keeps_a_short_history() {
    let mut cluster = cron_job(json!({"successfulJobsHistoryLimit": 2}), json!({}));

    assert_eq!([59, 60, 240].map(|second| runs(cluster.at(second))), [vec![], vec![1], vec![3, 4]]);
    assert_eq!(cluster.first(CRON_JOBS)["status"]["lastSuccessfulTime"], "2027-01-15T08:04:00Z");
}

#[test]
fn the_concurrency_policy_decides_what_becomes_of_a_job_that_is_still_running() {
    for (policy, left) in [("Allow", &[1, 2][..]), ("Forbid", &[1]), ("Replace", &[2])] {
        let mut cluster = cron_job(json!({"concurrencyPolicy": policy}), annotated("kicksled/run-for", "1h"));

        assert_eq!(runs(cluster.at(150)), left);
        assert_eq!(each(&cluster.first(CRON_JOBS), "status.active").len(), left.len());
    }
}

#[test]
fn of_the_times_that_were_missed_only_the_last_is_run_and_only_within_the_deadline() {
    const YEAR: i64 = 365 * 24 * 60;
    for (deadline, made) in [(40, &[YEAR][..]), (20, &[])] {
        let mut cluster = cron_job(json!({"startingDeadlineSeconds": deadline}), json!({}));

        assert_eq!(runs(cluster.wake_at(60 * YEAR + 30)), made);
    }
}

#[test]
fn a_schedule_is_read_in_its_time_zone_and_not_while_it_is_suspended() {
    let mut cluster =
        cron_job(json!({"schedule": "45 13 * * fri", "timeZone": "Asia/Kolkata", "suspend": true}), json!({}));
    assert!(runs(cluster.at(3000)).is_empty());

    cluster.change(CRON_JOBS, json!({"suspend": false}));
    assert_eq!(runs(&cluster), [15]);
}

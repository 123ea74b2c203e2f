//! Workloads that race for a quota, on a made-up clock.

use serde_json::json;

use super::stepped::Stepped;

#[test]
fn a_cron_job_that_loses_the_race_for_a_quota_starts_its_run_when_there_is_room() {
    let mut cluster = Stepped::with(|name| ["cronjob", "resourcequota"].contains(&name));
    cluster.create("resourcequotas", json!({"metadata": {"name": "web"}, "spec": {"hard": {"count/jobs.batch": 1}}}));
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "app"}]}});
    for name in ["a", "b"] {
        let spec = json!({"schedule": "* * * * *", "jobTemplate": {"spec": {"template": pod}}});
        cluster.create("cronjobs.batch", json!({"metadata": {"name": name}, "spec": spec}));
    }

    assert_eq!(cluster.at(61).all("jobs.batch").len(), 1);
    cluster.change("resourcequotas", json!({"hard": {"count/jobs.batch": 2}}));
    assert_eq!(cluster.all("jobs.batch").len(), 2);
}

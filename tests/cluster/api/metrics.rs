//! `/metrics` has true values, and no client can add labels of its own to it.

use serde_json::json;

use crate::harness::{Call, TestCluster, named};

async fn scrape(cluster: &TestCluster, path: &str) -> String {
    let reply = cluster.call("GET", path).await;
    assert_eq!((reply.code, reply.media_type()), (200, "text/plain; version=0.0.4; charset=utf-8"));
    String::from_utf8(reply.bytes).unwrap()
}

/// The values of the samples that have all these words.
fn values(text: &str, words: &[&str]) -> Vec<f64> {
    let samples = text.lines().filter(|line| !line.starts_with('#') && words.iter().all(|word| line.contains(word)));
    samples.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

#[tokio::test]
async fn requests_objects_and_watches_are_counted() {
    let cluster = TestCluster::bare().await;
    let (maps, before) = (cluster.config_maps(), cluster.config_maps().within("").names("").await.len() as f64);
    for name in ["a", "b", "a"] {
        maps.call("POST", "").json(named(name)).await;
    }
    let _watch = maps.watch("").await;

    let text = scrape(&cluster, "/metrics").await;

    let posts = r#"component="apiserver",dry_run="",group="",resource="configmaps",scope="resource",subresource="",verb="POST",version="v1""#;
    assert_eq!(values(&text, &[r#"apiserver_request_total{code="201","#, posts]), [2.0]);
    assert_eq!(values(&text, &[r#"apiserver_request_total{code="409","#, posts]), [1.0]);
    assert_eq!(values(&text, &["apiserver_request_duration_seconds_count", posts]), [3.0]);
    let buckets = values(&text, &["apiserver_request_duration_seconds_bucket", posts]);
    assert!(buckets.is_sorted() && buckets.ends_with(&[3.0, 3.0]), "{buckets:?}");
    assert_eq!(values(&text, &["_objects{", r#"resource="configmaps""#]), [before + 2.0; 2]);
    assert_eq!(values(&text, &["apiserver_longrunning_requests"]), [1.0]);
    assert_eq!(values(&text, &["kubernetes_build_info{", r#"major="1",minor="34""#]), [1.0]);
    if cfg!(target_os = "linux") {
        let age = jiff::Timestamp::now().as_second() as f64 - values(&text, &["process_start_time_seconds"])[0];
        assert!((-2.0..3600.0).contains(&age), "{age}");
        assert!(values(&text, &["process_resident_memory_bytes"])[0] > 1e6);
    }
    let slis = scrape(&cluster, "/metrics/slis").await;
    assert_eq!(values(&slis, &[r#"kubernetes_healthcheck{name="etcd",type="readyz"}"#]), [1.0]);
}

#[tokio::test]
async fn a_path_that_is_not_served_is_counted_without_its_words() {
    let cluster = TestCluster::bare().await;
    for path in ["/zzz", "/api/v1/zzz", "/apis/zzz/v1/pods", "/api/v1/nodes/a/zzz%22%0a", "/api/v1%20nodes%20zzz/a"] {
        assert_eq!(cluster.call("GET", path).await.code, 404);
    }

    let text = scrape(&cluster, "/metrics").await;

    assert_eq!(values(&text, &[r#"apiserver_request_total{code="404""#]).iter().sum::<f64>(), 5.0);
    assert!(!text.contains("zzz"));
}

#[tokio::test]
async fn reading_them_needs_a_role() {
    let cluster = TestCluster::bare().await;
    let mut config = cluster.config();
    config.auth_info.impersonate = Some("ann".into());
    let ann = kube::Client::try_from(config).unwrap();
    assert_eq!(Call::new(ann.clone(), "GET", "/metrics").await.code, 403);

    let (root, metadata) = ("/apis/rbac.authorization.k8s.io/v1", json!({"name": "scrape"}));
    let role = json!({"metadata": metadata, "rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]});
    let (subjects, role_ref) =
        (json!([{"kind": "User", "name": "ann"}]), json!({"kind": "ClusterRole", "name": "scrape"}));
    cluster.call("POST", &format!("{root}/clusterroles")).json(role).await.ok();
    let binding = json!({"metadata": metadata, "subjects": subjects, "roleRef": role_ref});
    cluster.call("POST", &format!("{root}/clusterrolebindings")).json(binding).await.ok();

    assert_eq!(Call::new(ann, "GET", "/metrics").await.code, 200);
}

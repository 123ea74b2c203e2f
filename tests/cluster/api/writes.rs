//! Create, update and patch, alone and in races.

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use crate::harness::{TestCluster, each, name, named, revision};

#[tokio::test]
async fn a_typed_client_can_use_every_verb() {
    let cluster = TestCluster::bare().await;
    let maps: Api<ConfigMap> = Api::default_namespaced(cluster.client());
    let (post, patch, delete) = (PostParams::default(), PatchParams::default(), DeleteParams::default());

    let mut map = maps.create(&post, &serde_json::from_value(named("a")).unwrap()).await.unwrap();
    assert!(map.metadata.uid.is_some() && map.metadata.creation_timestamp.is_some());
    assert_eq!(maps.get("a").await.unwrap(), map);

    map.data = Some([("x".into(), "1".into())].into());
    maps.replace("a", &post, &map).await.unwrap();
    let map = maps.patch("a", &patch, &Patch::Merge(json!({"data": {"y": "2"}}))).await.unwrap();
    assert_eq!(json!(map.data), json!({"x": "1", "y": "2"}));
    assert_eq!(maps.get_metadata("a").await.unwrap().metadata, map.metadata);
    assert_eq!(maps.list(&ListParams::default()).await.unwrap().items, [map]);

    assert!(maps.delete("a", &delete).await.unwrap().unwrap_right().is_success());
    assert_eq!(maps.get_opt("a").await.unwrap(), None);
}

#[tokio::test]
async fn each_mistake_has_its_code_and_reason_and_writes_nothing() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    let stale = maps.create(named("a")).await;
    let head = revision(&maps.patch("a", json!({"data": {"x": "1"}})).await);
    let failing_test = json!([{"op": "test", "path": "/data/x", "value": "2"}]);

    for (call, refusal) in [
        (maps.call("POST", "").json(named("a")), (409, "AlreadyExists")),
        (maps.call("POST", "").json(named("Not_a_name")), (422, "Invalid")),
        (maps.call("POST", "").json(json!({"kind": "Secret", "metadata": {"name": "b"}})), (400, "BadRequest")),
        (maps.call("POST", "").body("application/json", "{"), (400, "BadRequest")),
        (maps.call("POST", "").body("text/plain", "a"), (415, "UnsupportedMediaType")),
        (maps.call("POST", "").body("application/json", vec![b' '; (3 << 20) + 1]), (413, "RequestEntityTooLarge")),
        (maps.within("nowhere").call("POST", "").json(named("b")), (404, "NotFound")),
        (maps.call("PUT", "/a").json(stale.clone()), (409, "Conflict")),
        (maps.call("PUT", "/a").json(named("b")), (400, "BadRequest")),
        (maps.call("PUT", "/b").json(named("b")), (404, "NotFound")),
        (maps.call("PUT", "").json(named("a")), (405, "MethodNotAllowed")),
        (maps.call("PATCH", "/a").patch("merge", stale), (409, "Conflict")),
        (maps.call("PATCH", "/a").patch("json", failing_test), (422, "Invalid")),
        (maps.call("PATCH", "/b").patch("merge", json!({})), (404, "NotFound")),
        (maps.call("DELETE", "/b"), (404, "NotFound")),
    ] {
        let reply = call.await;
        assert_eq!(reply.refusal(), refusal, "{}", reply.message());
    }
    assert_eq!(cluster.head().await, head);
}

#[tokio::test]
async fn an_invalid_object_is_told_of_all_its_faults_by_field() {
    let cluster = TestCluster::bare().await;
    let service = cluster.service("web").spec(json!({"ports": [{"port": 70_000, "targetPort": 80, "protocol": "X"}]}));

    let reply = cluster.services().call("POST", "").json(service.manifest()).await;

    assert_eq!(each(&reply.json, "details.causes.field"), ["spec.ports[0].port", "spec.ports[0].protocol"]);
}

#[tokio::test]
async fn each_form_of_patch_treats_a_list_in_its_own_way() {
    let cluster = TestCluster::bare().await;
    cluster.service("web").spec(json!({"ports": [{"name": "a", "port": 1}]})).await;
    let patched = async |form, patch| {
        let service = cluster.services().call("PATCH", "/web").patch(form, patch).await.ok();
        json!(each(&service, "spec.ports.port"))
    };
    let only = |name, port| json!({"spec": {"ports": [{"name": name, "port": port}]}});

    assert_eq!(patched("merge", only("b", 2)).await, json!([2]));
    assert_eq!(patched("strategic-merge", only("c", 3)).await, json!([3, 2]));
    assert_eq!(patched("json", json!([{"op": "remove", "path": "/spec/ports/1"}])).await, json!([3]));
}

#[tokio::test]
async fn patches_that_race_all_land_each_at_a_revision_of_its_own() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    let first = revision(&maps.create(named("a")).await);

    let answers = join_all((0..40).map(|n| maps.patch("a", json!({"data": {format!("key-{n}"): "x"}})))).await;

    let mut revisions: Vec<u64> = answers.iter().map(revision).collect();
    revisions.sort();
    assert_eq!(revisions, Vec::from_iter(first + 1..=first + 40));
    assert_eq!(maps.get("a").await["data"].as_object().unwrap().len(), 40);
}

#[tokio::test]
async fn of_updates_that_race_from_one_version_exactly_one_wins() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    let seen = maps.create(named("lock")).await;

    let replies = join_all((0..20).map(async |n| {
        maps.call("PUT", "/lock").json(json!({"metadata": seen["metadata"], "data": {"holder": n.to_string()}})).await
    }))
    .await;

    let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.code == 200);
    assert_eq!(Vec::from_iter(won.into_iter().map(|reply| reply.json)), [maps.get("lock").await]);
    assert!(lost.iter().all(|reply| reply.refusal() == (409, "Conflict")));
}

#[tokio::test]
async fn a_write_that_changes_nothing_takes_no_revision() {
    let cluster = TestCluster::bare().await;
    let web = || cluster.service("web").spec(json!({"type": "NodePort"}));
    let created = web().await.object;

    assert_eq!(cluster.services().replace(created.clone()).await, created);
    // Defaults are filled in again, and what was allocated is kept.
    assert_eq!(cluster.services().replace(web().manifest()).await, created);
    assert_eq!(cluster.services().patch("web", json!({"spec": {"type": "NodePort"}})).await, created);
    assert_eq!(cluster.head().await, revision(&created));
}

#[tokio::test]
async fn a_dry_run_answers_as_the_write_would_and_stores_nothing() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    let head = revision(&maps.create(named("a")).await);
    let changed = json!({"metadata": {"name": "a"}, "data": {"x": "1"}});

    assert_eq!(maps.call("POST", "?dryRun=All").json(named("b")).await.code, 201);
    assert_eq!(maps.call("POST", "?dryRun=All").json(named("a")).await.refusal(), (409, "AlreadyExists"));
    assert_eq!(maps.call("PUT", "/a?dryRun=All").json(changed.clone()).await.ok()["data"], changed["data"]);
    assert_eq!(maps.call("PATCH", "/a?dryRun=All").patch("merge", changed.clone()).await.ok()["data"], changed["data"]);
    maps.call("DELETE", "/a").json(json!({"dryRun": ["All"]})).await.ok();
    maps.call("DELETE", "?dryRun=All").await.ok();

    assert_eq!(cluster.head().await, head);
}

#[tokio::test]
async fn a_generated_name_is_the_prefix_and_five_characters() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();

    let created = join_all((0..10).map(|_| maps.create(json!({"metadata": {"generateName": "job-"}})))).await;

    assert!(created.iter().all(|map| name(map).strip_prefix("job-").is_some_and(|suffix| suffix.len() == 5)));
    assert_eq!(maps.names("").await.len(), 10);
}

#[tokio::test]
async fn spec_and_status_are_written_apart_and_only_the_spec_moves_the_generation() {
    let cluster = TestCluster::bare().await;
    cluster.pod("web").await;
    let written = async |path, seconds: u32, message: &str| {
        let both = json!({"spec": {"activeDeadlineSeconds": seconds}, "status": {"message": message}});
        let pod = cluster.pods().call("PATCH", path).patch("merge", both).await.ok();
        json!([pod["spec"]["activeDeadlineSeconds"], pod["status"]["message"], pod["metadata"]["generation"]])
    };

    assert_eq!(written("/web", 60, "first").await, json!([60, null, 2]));
    assert_eq!(written("/web/status", 30, "second").await, json!([60, "second", 2]));
}

#[tokio::test]
async fn unknown_and_repeated_fields_are_refused_or_warned_of_or_ignored_as_asked() {
    let cluster = TestCluster::bare().await;
    let body = r#"{"metadata": {"generateName": "a-", "lables": {}}, "data": {"x": "1", "x": "2"}}"#;
    let send = async |query| cluster.config_maps().call("POST", query).body("application/json", body).await;
    let warnings = [r#"299 - "unknown field \"metadata.lables\"""#, r#"299 - "duplicate field \"data.x\"""#];

    let strict = send("?fieldValidation=Strict").await;
    assert_eq!(strict.refusal(), (400, "BadRequest"));
    assert!(strict.message().contains(r#"unknown field "metadata.lables", duplicate field "data.x""#));

    for (query, wanted) in [("", &warnings[..]), ("?fieldValidation=Warn", &warnings), ("?fieldValidation=Ignore", &[])]
    {
        let reply = send(query).await;
        assert_eq!(reply.warnings(), wanted);
        assert_eq!((&reply.json["data"], &reply.json["metadata"]["lables"]), (&json!({"x": "2"}), &Value::Null));
    }
}

#[tokio::test]
async fn a_create_that_names_a_revision_is_refused_only_when_it_would_be_stored() {
    let cluster = TestCluster::bare().await;
    let create = async |query, name| {
        let object = json!({"metadata": {"name": name, "resourceVersion": "7"}});
        cluster.config_maps().call("POST", query).json(object).await.code
    };

    assert_eq!(
        [create("", "a").await, create("?dryRun=All", "a").await, create("", "Not valid").await],
        [500, 201, 422]
    );
}

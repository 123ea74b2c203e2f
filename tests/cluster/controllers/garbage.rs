//! What becomes of dependents when their owners are deleted.

use serde_json::{Value, json};

use crate::harness::{Objects, TestCluster, each, name, named, text};

fn reference(owner: &Value, blocks: bool) -> Value {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner),
        "uid": owner["metadata"]["uid"], "blockOwnerDeletion": blocks,
    })
}

fn owned(name: &str, references: &[Value]) -> Value {
    json!({"metadata": {"name": name, "ownerReferences": references}})
}

fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

async fn delete(objects: &Objects, name: &str, policy: &str) -> Value {
    objects.call("DELETE", &format!("/{name}")).json(json!({"propagationPolicy": policy})).await.ok()
}

async fn owners_of(objects: &Objects, name: &str) -> Value {
    json!(each(&objects.get(name).await, "metadata.ownerReferences.name"))
}

#[tokio::test]
async fn a_dependent_goes_with_the_last_of_its_owners_and_takes_its_own_along() {
    let cluster = TestCluster::start().await;
    let secrets = cluster.objects("Secret");
    let (a, node) = (secrets.create(named("a")).await, cluster.nodes().create(named("far")).await);
    let child = secrets.create(owned("child", &[reference(&a, false), reference(&node, false)])).await;
    secrets.create(owned("grandchild", &[reference(&child, false)])).await;

    secrets.delete("a").await;
    cluster.settled().await;
    assert_eq!(owners_of(&secrets, "child").await, json!(["far"]));

    cluster.nodes().delete("far").await;
    cluster.settled().await;
    assert_eq!(secrets.names("").await, [""; 0]);
}

#[tokio::test]
async fn an_owner_is_gone_only_if_it_could_have_been_found() {
    let cluster = TestCluster::start().await;
    let secrets = cluster.objects("Secret");
    let real = reference(&secrets.create(named("real")).await, false);
    let but = |field: &str, value: &str| {
        let mut changed = real.clone();
        changed[field] = value.into();
        [changed]
    };
    secrets.create(owned("never-existed", &but("name", "nobody"))).await;
    let mut lower_case = but("kind", "secret");
    lower_case[0]["name"] = "nobody".into();
    secrets.create(owned("lower-case", &lower_case)).await;
    secrets.create(owned("other-uid", &but("uid", "1234"))).await;
    secrets.within("kube-system").create(owned("other-namespace", &but("name", "real"))).await;
    let mut with_slash = but("apiVersion", "/v1");
    with_slash[0]["name"] = "nobody".into();
    secrets.create(owned("with-slash", &with_slash)).await;
    secrets.create(owned("unserved-kind", &but("kind", "Widget"))).await;
    secrets.create(owned("unserved-version", &but("apiVersion", "v9"))).await;
    cluster.nodes().create(owned("no-namespace", &but("name", "nobody"))).await;
    cluster.settled().await;

    assert_eq!(secrets.within("").names("").await, ["real", "unserved-kind", "unserved-version", "with-slash"]);
    assert_eq!(owners_of(&cluster.nodes(), "no-namespace").await, json!(["nobody"]));
}

#[tokio::test]
async fn a_dependent_with_an_unresolvable_reference_is_only_ever_orphaned() {
    let cluster = TestCluster::start().await;
    let secrets = cluster.objects("Secret");
    let unserved = async |name| {
        let mut unserved = reference(&secrets.create(named(name)).await, false);
        unserved["apiVersion"] = "core/v1".into();
        unserved
    };
    let valid = reference(&secrets.create(named("valid")).await, false);
    secrets.create(owned("child", &[unserved("deleted").await, unserved("orphaning").await, valid])).await;

    for (owner, policy) in [("deleted", "Background"), ("valid", "Background"), ("orphaning", "Orphan")] {
        delete(&secrets, owner, policy).await;
    }
    cluster.settled().await;

    assert_eq!(secrets.names("").await, ["child"]);
    assert_eq!(owners_of(&secrets, "child").await, json!(["deleted", "valid"]));
}

#[tokio::test]
async fn an_owner_in_another_namespace_gets_upstreams_warning() {
    let cluster = TestCluster::start().await;
    let secrets = cluster.objects("Secret");
    let owner = secrets.create(named("owner")).await;
    secrets.within("kube-system").create(owned("elsewhere", &[reference(&owner, false)])).await;
    cluster.nodes().create(owned("wide", &[reference(&owner, false)])).await;
    secrets.create(owned("valid", &[reference(&owner, false)])).await;
    cluster.settled().await;
    secrets.delete("owner").await;
    cluster.settled().await;

    let events = cluster.objects("Event").within("").list("fieldSelector=reason=OwnerRefInvalidNamespace").await;
    let uid = text(&owner["metadata"]["uid"]);
    let messages = ["", "kube-system"].map(|it| {
        format!(r#"ownerRef [v1/Secret, namespace: {it}, name: owner, uid: {uid}] does not exist in namespace "{it}""#)
    });
    assert_eq!(json!(each(&events, "items.message")), json!(messages));
    assert_eq!(each(&events, "items.metadata.namespace"), ["default", "kube-system"]);
    assert_eq!(each(&events, "items.involvedObject.name"), ["wide", "elsewhere"]);
    assert_eq!(each(&events, "items.source.component"), ["garbage-collector-controller"; 2]);
    assert_eq!(secrets.within("").names("").await, [""; 0]);
    assert_eq!(owners_of(&cluster.nodes(), "wide").await, json!(["owner"]));
}

#[tokio::test]
async fn an_event_is_not_collected_and_blocks_no_owner() {
    let cluster = TestCluster::start().await;
    let (secrets, events) = (cluster.objects("Secret"), cluster.objects("Event"));
    let mut event = owned("news", &[reference(&secrets.create(named("owner")).await, true)]);
    event["involvedObject"] = json!({"namespace": "default"});
    events.create(event).await;

    delete(&secrets, "owner", "Foreground").await;
    cluster.settled().await;

    assert!(secrets.find("owner").await.is_none() && events.find("news").await.is_some());
}

#[tokio::test]
async fn orphans_stay_and_lose_their_reference() {
    let cluster = TestCluster::start().await;
    let secrets = cluster.objects("Secret");
    let owner = secrets.create(named("owner")).await;
    secrets.create(owned("kept", &[reference(&owner, true)])).await;

    assert_eq!(delete(&secrets, "owner", "Orphan").await["metadata"]["finalizers"], json!(["orphan"]));
    cluster.settled().await;

    assert_eq!(secrets.names("").await, ["kept"]);
    assert_eq!(owners_of(&secrets, "kept").await, json!([]));
}

#[tokio::test]
async fn in_the_foreground_an_owner_waits_for_all_that_block_it_however_deep() {
    let cluster = TestCluster::start().await;
    let secrets = cluster.objects("Secret");
    let owner = secrets.create(named("owner")).await;
    let child = secrets.create(owned("child", &[reference(&owner, true)])).await;
    for (name, reference) in [("blocking", reference(&child, true)), ("loose", reference(&owner, false))] {
        secrets.create(owned(name, &[reference])).await;
        secrets.patch(name, finalizers(&["x.io/hold"])).await;
    }

    delete(&secrets, "owner", "Foreground").await;
    cluster.settled().await;
    assert_eq!(each(&secrets.list("").await, "items.metadata.deletionTimestamp").len(), 4);

    secrets.patch("blocking", finalizers(&[])).await;
    cluster.settled().await;
    assert_eq!(secrets.names("").await, ["loose"]);
}

#[tokio::test]
async fn a_circle_of_owners_stays_until_one_is_deleted_and_then_goes_whole() {
    let cluster = TestCluster::start().await;
    let secrets = cluster.objects("Secret");
    for policy in ["Background", "Foreground"] {
        let a = secrets.create(named("a")).await;
        let b = secrets.create(owned("b", &[reference(&a, true)])).await;
        let c = secrets.create(owned("c", &[reference(&b, true)])).await;
        secrets.patch("a", owned("a", &[reference(&c, true)])).await;
        cluster.settled().await;
        assert_eq!(secrets.names("").await, ["a", "b", "c"]);

        delete(&secrets, "a", policy).await;
        cluster.settled().await;
        assert_eq!(secrets.names("").await, [""; 0], "{policy}");
    }
}

#[tokio::test]
async fn a_later_delete_changes_the_policy_only_if_it_names_one() {
    let cluster = TestCluster::bare().await;
    let secrets = cluster.objects("Secret");
    secrets.create(named("a")).await;
    let after = async |options: Value| {
        secrets.call("DELETE", "/a").json(options).await.ok();
        secrets.find("a").await.map(|secret| secret["metadata"]["finalizers"].clone())
    };

    assert_eq!(after(json!({"orphanDependents": true})).await, Some(json!(["orphan"])));
    assert_eq!(after(json!({})).await, Some(json!(["orphan"])));
    assert_eq!(after(json!({"propagationPolicy": "Foreground"})).await, Some(json!(["foregroundDeletion"])));
    assert_eq!(after(json!({"orphanDependents": false})).await, None);
}

#[tokio::test]
async fn a_service_that_waits_in_the_foreground_gets_no_new_slices() {
    let cluster = TestCluster::start().await;
    let (secrets, web) = (cluster.objects("Secret"), cluster.service("web").await);
    secrets.create(owned("slow", &[reference(&web.object, true)])).await;
    secrets.patch("slow", finalizers(&["x.io/hold"])).await;
    cluster.settled().await;

    delete(&cluster.services(), "web", "Foreground").await;
    cluster.settled().await;

    assert_eq!(cluster.services().get("web").await["metadata"]["finalizers"], json!(["foregroundDeletion"]));
    assert_eq!(cluster.slices_of("web").await, [Value::Null; 0]);
}

#[tokio::test]
async fn a_service_can_leave_its_slices_as_orphans() {
    let cluster = TestCluster::start().await;
    cluster.service("web").await;
    cluster.settled().await;

    delete(&cluster.services(), "web", "Orphan").await;
    cluster.settled().await;

    assert_eq!(cluster.services().find("web").await, None);
    let [slice] = &cluster.slices_of("web").await[..] else { panic!("there should be one slice") };
    assert_eq!(slice["metadata"]["ownerReferences"], Value::Null);
}

#[tokio::test]
async fn a_job_leaves_orphans_unless_it_is_told_otherwise() {
    const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
    let cluster = TestCluster::start().await;
    let secrets = cluster.objects("Secret");
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "app"}]});
    for (name, query) in [("plain", ""), ("told", "?propagationPolicy=Background")] {
        let job = json!({"metadata": {"name": name}, "spec": {"template": {"spec": pod}}});
        let job = cluster.call("POST", JOBS).json(job).await.ok();
        secrets.create(owned(name, &[reference(&job, true)])).await;
        cluster.call("DELETE", &format!("{JOBS}/{name}{query}")).await.ok();
    }
    cluster.settled().await;

    assert_eq!(secrets.names("").await, ["plain"]);
    assert_eq!(cluster.call("GET", JOBS).await.ok()["items"], json!([]));
}

//! The forms that a body and an answer can take.

use kicksled_model::protobuf::{self, MEDIA_TYPE as PROTOBUF};
use serde_json::{Value, json};

use crate::harness::{TestCluster, each, named};

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";

#[tokio::test]
async fn a_go_client_sends_protobuf_and_takes_json() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    // Spelt out, so that this does not rest on our own encoder: the magic, the type, then metadata and data.
    let body = b"k8s\0\x0a\x0f\x0a\x02v1\x12\x09ConfigMap\x12\x0d\x0a\x03\x0a\x01a\x12\x06\x0a\x01x\x12\x011";

    let created = maps.call("POST", "").body(PROTOBUF, body).accept(&format!("{PROTOBUF}, */*")).await;
    assert_eq!(created.media_type(), "application/json");
    assert_eq!(created.ok()["data"], json!({"x": "1"}));

    let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": "another"}});
    let deleted = maps.call("DELETE", "/a").body(PROTOBUF, protobuf::encode(&options).unwrap()).await;
    assert_eq!(deleted.refusal(), (409, "Conflict"));
    assert_eq!(maps.call("POST", "").body(PROTOBUF, &body[..30]).await.refusal(), (400, "BadRequest"));
}

#[tokio::test]
async fn a_client_that_takes_only_protobuf_gets_objects_lists_and_errors_in_it() {
    let cluster = TestCluster::bare().await;
    cluster.service("web").await;

    for path in ["/web", "", "/missing"] {
        let json = cluster.services().call("GET", path).await;
        let proto = cluster.services().call("GET", path).accept(PROTOBUF).await;
        assert_eq!((proto.code, proto.media_type()), (json.code, PROTOBUF));
        assert_eq!(protobuf::decode(&proto.bytes).unwrap(), json.json);
    }
    assert_eq!(cluster.services().call("GET", "").accept("text/html").await.refusal(), (406, "NotAcceptable"));
}

#[tokio::test]
async fn a_body_may_be_yaml() {
    let cluster = TestCluster::bare().await;

    let reply = cluster.config_maps().call("POST", "").body("application/yaml", "metadata: {name: a}\ndata:\n  x: z");

    assert_eq!(reply.await.ok()["data"], json!({"x": "z"}));
}

#[tokio::test]
async fn gets_lists_and_watches_come_as_the_tables_that_kubectl_prints() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    let map = maps.create(json!({"metadata": {"name": "a"}, "data": {"x": "1", "y": "2"}})).await;
    let table = async |rest| maps.call("GET", rest).accept(TABLE).await.ok();

    let watched = maps.call("GET", "?watch=true").accept(TABLE).watch().await.next().await.object;
    for table in [table("/a").await, table("").await, watched] {
        assert_eq!(each(&table, "columnDefinitions.name"), ["Name", "Data", "Age"]);
        assert_eq!(each(&table, "rows.cells")[..2], [&json!("a"), &json!(2)]);
        assert_eq!(each(&table, "rows.object.kind"), ["PartialObjectMetadata"]);
    }
    assert_eq!(table("?includeObject=Object").await["rows"][0]["object"], map);
    assert_eq!(table("?includeObject=None").await["rows"][0]["object"], Value::Null);
}

#[tokio::test]
async fn a_list_can_be_of_metadata_alone() {
    let cluster = TestCluster::bare().await;
    let map = cluster.config_maps().create(named("a")).await;
    let metadata_only = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";

    let list = cluster.config_maps().call("GET", "").accept(metadata_only).await.ok();

    assert_eq!(list["kind"], "PartialObjectMetadataList");
    assert_eq!(
        list["items"],
        json!([{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": map["metadata"]}])
    );
}

#[tokio::test]
async fn a_table_comes_in_the_version_that_is_asked_for_and_a_review_has_none() {
    let cluster = TestCluster::bare().await;
    for version in ["v1", "v1beta1"] {
        let accept = format!("application/json;as=Table;v={version};g=meta.k8s.io");
        let table = cluster.namespaces().call("GET", "").accept(&accept).await.ok();
        let wanted = format!("meta.k8s.io/{version}");
        assert_eq!([&table["apiVersion"], &table["rows"][0]["object"]["apiVersion"]], [&wanted; 2]);

        let review = cluster.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews").json(json!({}));
        assert_eq!(review.accept(&accept).await.refusal(), (406, "NotAcceptable"));
    }
}

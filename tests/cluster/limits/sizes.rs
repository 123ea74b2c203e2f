//! How large and how many.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::{Reply, TestCluster, named, with_timeout};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const MAX_BODY: usize = 3 << 20;

#[track_caller]
fn assert_refused(reply: &Reply, code: u16, limit: &str) {
    assert!(reply.code == code && reply.message().contains(limit), "{}", reply.json);
}

fn body_of(bytes: usize) -> String {
    let object = named("a").to_string();
    " ".repeat(bytes - object.len()) + &object
}

#[tokio::test]
async fn a_body_may_be_three_mebibytes() {
    let cluster = TestCluster::bare().await;
    let post = |bytes| cluster.call("POST", MAPS).body("application/json", body_of(bytes));

    assert_eq!(post(MAX_BODY).await.code, 201);
    assert_refused(&post(MAX_BODY + 1).await, 413, "limit of 3 MiB");
}

#[tokio::test]
async fn a_body_that_says_it_is_too_large_is_refused_before_it_is_sent() {
    let cluster = TestCluster::bare().await;
    let door = cluster.door();
    let head = door.head(&format!("POST {MAPS}"), "Content-Length: 1000000000000\r\n");

    assert_eq!(door.http1().await.send(&head).await.answer().await.0, 413);
}

#[tokio::test]
async fn a_client_that_sends_all_before_it_reads_still_gets_its_refusal() {
    let cluster = TestCluster::bare().await;
    let (door, post, body) = (cluster.door(), format!("POST {MAPS}"), body_of(8 * MAX_BODY));
    let length = format!("Content-Length: {}\r\n", body.len());
    let chunks = format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len());

    for (code, request) in [
        (413, door.head(&post, &length) + &body),
        (413, door.head(&post, &format!("{length}Connection: close\r\n")) + &body),
        (413, door.head(&post, "Transfer-Encoding: chunked\r\n") + &chunks),
        (401, format!("{post} HTTP/1.1\r\n{length}\r\n{body}")),
    ] {
        assert_eq!(door.http1().await.send(&request).await.answer().await.0, code);
    }
}

#[tokio::test]
async fn patches_cannot_grow_an_object_past_the_limit_of_a_body() {
    let cluster = TestCluster::bare().await;
    let template = |field: &str| json!({"template": {"spec": {field: "x".repeat(MAX_BODY / 2)}}});
    let templates = cluster.objects("PodTemplate");
    let mut large = template("schedulerName");
    large["metadata"] = json!({"name": "a"});
    large["template"]["spec"]["containers"] = json!([{"name": "c", "image": "i"}]);
    templates.create(large).await;

    let grown = json!({"template": {"spec": {"containers": [{"name": "c", "image": "x".repeat(MAX_BODY / 2)}]}}});
    assert_refused(&templates.call("PATCH", "/a").patch("merge", grown).await, 413, "limit");
}

#[tokio::test]
async fn json_and_yaml_may_nest_a_hundred_deep() {
    let cluster = TestCluster::bare().await;
    let nested = |depth: usize| {
        format!(r#"{{"metadata": {{"name": "a"}}, "x": {}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
    };

    for media_type in ["application/json", "application/yaml"] {
        let post = |depth| cluster.config_maps().call("POST", "?dryRun=All").body(media_type, nested(depth));
        assert_eq!(post(100).await.code, 201);
        assert_refused(&post(101).await, 400, "100");
        assert_refused(&post(1_000_000).await, 400, "100");
    }
}

#[tokio::test]
async fn yaml_aliases_may_expand_to_sixteen_mebibytes() {
    let cluster = TestCluster::bare().await;
    let post = |copies| {
        let yaml = format!("metadata: {{name: a}}\nx: &x {}\nz: [{}]", "x".repeat(1 << 20), "*x,".repeat(copies));
        cluster.call("POST", MAPS).body("application/yaml", yaml)
    };

    // The anchor is a copy too, and each weighs a little more than its text.
    assert_eq!(post(14).await.code, 201);
    assert_refused(&post(15).await, 400, "16 MiB");
}

#[tokio::test]
async fn a_json_patch_may_have_ten_thousand_operations_and_copy_three_mebibytes() {
    let cluster = TestCluster::bare().await;
    // With its quotes, a quarter of a mebibyte.
    cluster.config_maps().create(json!({"metadata": {"name": "a"}, "data": {"x": "x".repeat((1 << 18) - 2)}})).await;
    let patch = |operation: &Value, count| {
        cluster.config_maps().call("PATCH", "/a").patch("json", json!(vec![operation; count]))
    };
    let add = json!({"op": "add", "path": "/data/y", "value": "y"});
    let copy = json!({"op": "copy", "from": "/data/x", "path": "/data/z"});

    assert_eq!(patch(&add, 10_000).await.code, 200);
    assert_refused(&patch(&add, 10_001).await, 413, "10000 operations");
    assert_eq!(patch(&copy, 12).await.code, 200);
    assert_refused(&patch(&copy, 13).await, 422, "limit of 3 MiB");
}

#[tokio::test]
async fn a_selector_at_its_limit_fits_in_a_request_of_either_version_and_one_past_it_is_named() {
    let cluster = TestCluster::bare().await;
    let door = cluster.door();
    let path =
        |bytes: usize| format!("{MAPS}?labelSelector={}{}", "a,".repeat(30_000), "+".repeat(bytes - 60_001) + "b");

    for (bytes, code) in [(60 << 10, 200), ((60 << 10) + 1, 400)] {
        assert_eq!(cluster.call("GET", &path(bytes)).await.code, code);
        assert_eq!(door.http2().await.send_request(door.get(&path(bytes))).await.unwrap().status(), code);
    }
    assert_refused(&cluster.call("GET", &path((60 << 10) + 1)).await, 400, "limit of 61440 bytes");
}

#[tokio::test]
async fn a_url_and_its_headers_may_come_to_64_kibibytes() {
    let cluster = TestCluster::bare().await;
    let door = cluster.door();

    for (bytes, code) in [(63 << 10, 200), (200 << 10, 431)] {
        let head = door.head("GET /api", &format!("Padding: {}\r\n", "x".repeat(bytes)));
        assert_eq!(door.http1().await.offer(&head).await.answer().await.0, code);
    }
    for (bytes, code) in [(63 << 10, 200), (65 << 10, 431)] {
        let mut request = door.get("/api");
        request.headers_mut().insert("padding", "x".repeat(bytes).parse().unwrap());
        assert_eq!(door.http2().await.send_request(request).await.unwrap().status(), code);
    }
}

#[tokio::test]
async fn twenty_thousand_watches_may_be_open_and_one_that_closes_makes_room() {
    let cluster = TestCluster::bare().await;
    let (door, path) = (cluster.door(), format!("{MAPS}?watch=true"));
    let mut watches = Vec::new();
    for _ in 0..20 {
        let mut connection = door.http2().await;
        watches.extend(join_all((0..1000).map(|_| connection.send_request(door.get(&path)))).await);
    }
    assert!(watches.iter().all(|watch| watch.as_ref().unwrap().status() == 200));

    assert_refused(&cluster.call("GET", &path).await, 429, "limit of 20000 open watches");
    assert_eq!(cluster.call("GET", MAPS).await.code, 200);

    watches.pop();
    let mut connection = door.http2().await;
    let reopen = async { while connection.send_request(door.get(&path)).await.unwrap().status() != 200 {} };
    with_timeout("room for a watch", reopen).await;
}

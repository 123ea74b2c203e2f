//! What a namespace is given.

use serde_json::json;

use crate::harness::{TestCluster, named, text};

const ROOT_CA: &str = "kube-root-ca.crt";

#[tokio::test]
async fn a_namespace_gets_a_service_account_and_the_root_certificate_and_keeps_them() {
    let cluster = TestCluster::start().await;
    let (accounts, maps) = (cluster.objects("ServiceAccount").within("shop"), cluster.config_maps().within("shop"));
    cluster.namespaces().create(named("shop")).await;
    cluster.settled().await;
    let data = maps.get(ROOT_CA).await["data"].take();
    assert!(text(&data["ca.crt"]).starts_with("-----BEGIN CERTIFICATE-----"), "{data}");

    for is_immutable in [false, true] {
        accounts.delete("default").await;
        maps.patch(ROOT_CA, json!({"data": {"ca.crt": "wrong", "more": "x"}, "immutable": is_immutable})).await;
        cluster.settled().await;

        assert_eq!(accounts.names("").await, ["default"]);
        assert_eq!(maps.get(ROOT_CA).await["data"], data);
    }
}

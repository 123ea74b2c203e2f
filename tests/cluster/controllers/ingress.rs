//! What the API says to an Ingress that the gateway cannot serve in full.

use serde_json::json;

use crate::harness::TestCluster;

const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";

#[tokio::test]
async fn an_ingress_that_asks_for_tls_gets_a_warning() {
    let cluster = TestCluster::bare().await;
    let spec = json!({"rules": [{"host": "a.test"}], "tls": [{"hosts": ["a.test"]}]});
    let reply = cluster.call("POST", INGRESSES).json(json!({"metadata": {"name": "web"}, "spec": spec})).await;

    assert!(matches!(reply.warnings()[..], [warning] if warning.contains("TLS")));
}

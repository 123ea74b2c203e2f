//! The objects that the loads are made of. Both clusters get the same.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use anyhow::Result;
use hyper::Method;
use kicksled_model::json::text;
use serde_json::json;

use crate::client::{Api, Connection, read_until};

/// No kubelet runs for this node on either side, so its Pods have the status that they are given.
const NODE: &str = "elsewhere";
const SERVICE_PORT: u16 = 8080;

/// Returns its path, once the controllers have given it its default objects.
pub(crate) async fn new_namespace(api: &Api, name: &str) -> Result<String> {
    let (mut to, path) = (api.connect().await?, format!("/api/v1/namespaces/{name}"));
    to.create("/api/v1/namespaces", json!({"metadata": {"name": name}}).to_string()).await?;
    for (plural, name) in [("serviceaccounts", "default"), ("configmaps", "kube-root-ca.crt")] {
        // A watch that names an object answers as soon as that exists.
        let watch = format!("{path}/{plural}?watch=true&resourceVersion=0&fieldSelector=metadata.name={name}");
        read_until(api.connect().await?.open(Method::GET, &watch, String::new()).await?, |_| Ok(true)).await?;
    }
    Ok(path)
}

pub(crate) async fn create_node(api: &Api) -> Result<()> {
    api.connect().await?.create("/api/v1/nodes", json!({"metadata": {"name": NODE}}).to_string()).await.map(drop)
}

/// One of 1 KB, named `c0` and so on.
pub(crate) async fn create_config_map(to: &mut Connection, path: &str, number: usize) -> Result<()> {
    static DATA: LazyLock<String> = LazyLock::new(|| "0123456789".repeat(100));
    let (name, data) = (format!(r#""name":"c{number}""#), &*DATA);
    let map = format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{{name}}},"data":{{"text":"{data}"}}}}"#);
    to.create(path, map).await?.must_hold(&name)
}

/// One that selects the Pods of the app by its own name. Returns its ClusterIP and port.
pub(crate) async fn create_service(to: &mut Connection, namespace: &str, app: &str, target: u16) -> Result<SocketAddr> {
    let ports = json!([{"port": SERVICE_PORT, "targetPort": target}]);
    let service = json!({"metadata": {"name": app}, "spec": {"selector": {"app": app}, "ports": ports}});
    let created = to.create(&format!("{namespace}/services"), service.to_string()).await?.json()?;
    Ok(SocketAddr::new(text(&created["spec"]["clusterIP"]).parse()?, SERVICE_PORT))
}

/// A Pod of an app that is ready at an address. Returns its path.
pub(crate) async fn create_pod(
    to: &mut Connection,
    namespace: &str,
    (app, number): (&str, usize),
    address: Ipv4Addr,
) -> Result<String> {
    let (name, container) = (format!("{app}-{number}"), json!({"name": "main", "image": "nginx"}));
    let metadata = json!({"name": name, "labels": {"app": app}});
    let pod = json!({"metadata": metadata, "spec": {"nodeName": NODE, "containers": [container]}});
    to.create(&format!("{namespace}/pods"), pod.to_string()).await?;

    let (path, ready) = (format!("{namespace}/pods/{name}"), json!({"type": "Ready", "status": "True"}));
    let status = json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": [ready]});
    to.patch(&format!("{path}/status"), json!({"status": status}).to_string()).await?.must_hold("Running")?;
    Ok(path)
}

pub(crate) async fn set_ready(to: &mut Connection, pod: &str, is_ready: bool) -> Result<()> {
    let status = format!(r#""status":"{}""#, if is_ready { "True" } else { "False" });
    let patch = format!(r#"{{"status":{{"conditions":[{{"type":"Ready",{status}}}]}}}}"#);
    to.patch(&format!("{pod}/status"), patch).await?.must_hold(&status)
}

/// An address of its own for each Pod that nothing connects to, in a part of loopback that no cluster listens in.
pub(crate) fn unused_address(number: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(127, 240, 0, 1).to_bits() + number as u32)
}

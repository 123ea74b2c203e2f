//! The objects that simulated clients put. Names, labels and addresses come from small pools, so that they collide.

use fastrand::Rng;
use kicksled_apiserver::registry::NAMESPACES;
use kicksled_model::well_known::{CLUSTER_ROLES, VOLUMES};
use kicksled_store::Key;
use serde_json::{Value, json};

use super::{
    ACCOUNTS, CONFIG_MAPS, CRDS, CSRS, DRAINING, ENDPOINTS, Kind, NODES, OTHER_NAMESPACE, PODS, RANGES, ROBOT, SECRETS,
    SERVICES, SLICES, WIDGET_VERSION, WIDGETS, pick, workloads,
};

const HOLD: &str = "example.test/hold";

/// The ConfigMap that some Pods mount, and so wait for.
const SETTINGS: &str = "settings";

pub(super) fn manifest(kind: Kind, number: u8, random: &mut Rng) -> (Key, Value) {
    let namespace = if number % 4 == 3 { OTHER_NAMESPACE } else { "default" };
    let (namespace, name, mut manifest) = match kind {
        SERVICES => (namespace, format!("s{number}"), service(random)),
        ENDPOINTS | SLICES => (namespace, format!("s{number}"), endpoints(random)),
        PODS => (namespace, format!("p{number}"), pod(random)),
        NODES => {
            let zone = pick(random, &["east", "west"]);
            let taints = (random.u8(..4) == 0).then(|| json!([{"key": DRAINING, "effect": "NoExecute"}]));
            let node =
                json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}, "spec": {"taints": taints}});
            ("", format!("node-{number}"), node)
        }
        NAMESPACES => ("", OTHER_NAMESPACE.to_owned(), json!({})),
        CONFIG_MAPS => (namespace, SETTINGS.to_owned(), json!({})),
        ACCOUNTS => (namespace, ROBOT.to_owned(), json!({})),
        SECRETS => {
            let metadata = json!({"annotations": {"kubernetes.io/service-account.name": ROBOT}});
            (namespace, ROBOT.to_owned(), json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"}))
        }
        RANGES => ("", "extra".to_owned(), json!({"spec": {"cidrs": ["127.64.0.8/29"]}})),
        CRDS => ("", WIDGETS.to_owned(), definition()),
        WIDGETS => (namespace, format!("w{number}"), json!({"apiVersion": WIDGET_VERSION, "kind": "Widget"})),
        CLUSTER_ROLES => ("", format!("r{number}"), cluster_role(random)),
        CSRS => ("", format!("c{number}"), signing_request(random)),
        _ => {
            let name = kind.split('.').next().unwrap_or(kind).trim_end_matches('s').to_owned();
            let spec = workloads::spec(kind, &name, random);
            (if kind == VOLUMES { "" } else { namespace }, name, json!({"spec": spec}))
        }
    };
    manifest["metadata"]["name"] = name.as_str().into();
    if matches!(kind, SERVICES | PODS | WIDGETS) && random.u8(..10) == 0 {
        manifest["metadata"]["finalizers"] = json!([HOLD]);
    }
    (Key::new(kind, namespace, &name), manifest)
}

pub(super) fn labels(random: &mut Rng) -> Value {
    let app = pick(random, &["a", "a", "b"]);
    if random.u8(..3) == 0 { json!({"app": app, "tier": pick(random, &["x", "y"])}) } else { json!({"app": app}) }
}

fn service(random: &mut Rng) -> Value {
    let r#type = pick(random, &["ClusterIP", "ClusterIP", "NodePort", "LoadBalancer", "LoadBalancer"]);
    let target = if random.bool() { json!(8080) } else { json!("http") };
    let mut ports = vec![json!({"name": "ab", "port": pick(random, &[9998, 9999]), "targetPort": target})];
    if random.u8(..3) == 0 {
        ports.push(json!({"name": "dns", "port": 53, "protocol": pick(random, &["TCP", "UDP"])}));
    }
    let mut spec = json!({"type": r#type, "publishNotReadyAddresses": random.u8(..8) == 0});
    spec["internalTrafficPolicy"] = pick(random, &["Cluster", "Cluster", "Cluster", "Local"]).into();
    if r#type != "ClusterIP" {
        spec["externalTrafficPolicy"] = pick(random, &["Cluster", "Local", "Local"]).into();
        ports[0]["nodePort"] = pick(random, &[0, 0, 30001, 30002]).into();
    }
    match random.u8(..10) {
        0 if r#type == "ClusterIP" => spec["clusterIP"] = "None".into(),
        1 => spec["clusterIP"] = "127.64.0.2".into(),
        2 => spec["clusterIP"] = "127.64.0.10".into(),
        _ => {}
    }
    if random.u8(..5) > 0 {
        spec["selector"] = labels(random);
    }
    spec["ports"] = ports.into();
    json!({"metadata": {"labels": labels(random)}, "spec": spec})
}

fn pod(random: &mut Rng) -> Value {
    let port = json!({"name": pick(random, &["http", "http", "web"]), "containerPort": pick(random, &[8080, 9090])});
    let mount = (json!([{"name": "a", "configMap": {"name": SETTINGS}}]), json!([{"name": "a", "mountPath": "/a"}]));
    let ephemeral = json!([{"name": "a", "ephemeral": {"volumeClaimTemplate": {"spec": workloads::claim()}}}]);
    let (volumes, mounts) = match random.u8(..12) {
        0 | 1 => mount,
        2 => (ephemeral, mount.1),
        _ => Default::default(),
    };
    json!({
        "metadata": {"labels": labels(random)},
        "spec": {
            "nodeName": pick(random, &["", "", "", "node-0", "node-1"]),
            "volumes": volumes,
            "hostname": "host",
            "subdomain": pick(random, &["s0", "s1"]),
            "containers": [{"name": "main", "image": "app", "ports": [port], "volumeMounts": mounts}],
        },
    })
}

fn definition() -> Value {
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"plural": "widgets", "kind": "Widget"});
    json!({"spec": {"group": "example.test", "scope": "Namespaced", "names": names, "versions": [version]}})
}

/// One that has a rule of its own, or gathers those of others, which may gather in turn.
fn cluster_role(random: &mut Rng) -> Value {
    let mut role = json!({"metadata": {"labels": labels(random)}});
    if random.bool() {
        role["aggregationRule"] =
            json!({"clusterRoleSelectors": [{"matchLabels": {"app": pick(random, &["a", "b"])}}]});
    } else {
        role["rules"] = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [pick(random, &["get", "list"])]}]);
    }
    role
}

fn signing_request(random: &mut Rng) -> Value {
    // PEM around three zero bytes, in base64.
    let request =
        "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KQUFBQQotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K";
    let usage = pick(random, &["client auth", "client auth", "server auth"]);
    json!({"spec": {"request": request, "signerName": "kubernetes.io/kube-apiserver-client", "usages": [usage]}})
}

fn endpoints(random: &mut Rng) -> Value {
    let mut addresses = |most: u8| -> Value {
        let address = |_| json!({"ip": format!("127.0.9.{}", random.u8(1..5)), "nodeName": pick(random, &["kicksled", "kicksled-2", "node-0"])});
        (0..most).map(address).collect()
    };
    let mut subset = json!({"addresses": addresses(2), "notReadyAddresses": addresses(1)});
    subset["ports"] = json!([{"name": pick(random, &["ab", "ba"]), "port": 8080}]);
    json!({"subsets": [subset]})
}

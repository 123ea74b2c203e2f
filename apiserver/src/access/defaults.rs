//! The roles and bindings that every cluster has. They allow what upstream's of the same names do, kinds that are long
//! gone included: old charts still name those, and could otherwise not be installed by an `admin`.
//!
//! Upstream's roles for its own components are left out, since kicksled's need none.

use kicksled_model::well_known::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLES};
use kicksled_store::Key;
use serde_json::{Value, json};

use super::Rule;

/// Marks them, as upstream.
const BOOTSTRAP_LABEL: &str = "kubernetes.io/bootstrapping";

const READ: &str = "get list watch";
const WRITE: &str = "create delete deletecollection patch update";

/// The kinds that `view` reads and `edit` writes, by group; and what else `view` reads there.
const EVERYDAY: [(&str, &str, &str); 9] = [
    (
        "",
        "configmaps events persistentvolumeclaims pods replicationcontrollers replicationcontrollers/scale serviceaccounts \
         services",
        "bindings endpoints limitranges namespaces namespaces/status persistentvolumeclaims/status pods/log pods/status \
         replicationcontrollers/status resourcequotas resourcequotas/status services/status",
    ),
    (
        "apps",
        "daemonsets deployments deployments/scale replicasets replicasets/scale statefulsets statefulsets/scale",
        "controllerrevisions daemonsets/status deployments/status replicasets/status statefulsets/status",
    ),
    ("autoscaling", "horizontalpodautoscalers", "horizontalpodautoscalers/status"),
    ("batch", "cronjobs jobs", "cronjobs/status jobs/status"),
    ("discovery.k8s.io", "", "endpointslices"),
    (
        "extensions",
        "daemonsets deployments deployments/scale ingresses networkpolicies replicasets replicasets/scale \
         replicationcontrollers/scale",
        "daemonsets/status deployments/status ingresses/status replicasets/status",
    ),
    ("networking.k8s.io", "ingresses networkpolicies", "ingresses/status"),
    ("policy", "poddisruptionbudgets", "poddisruptionbudgets/status"),
    ("resource.k8s.io", "resourceclaims resourceclaimtemplates", "resourceclaims/status"),
];

const HEALTH: &str = "/healthz /livez /readyz /version /version/";
const MONITORING: &str = "/healthz /healthz/* /livez /livez/* /metrics /metrics/slis /readyz /readyz/*";
const OPENID: &str =
    "/.well-known/openid-configuration /.well-known/openid-configuration/ /openid/v1/jwks /openid/v1/jwks/";

/// Each role and binding, with the key that it is stored at.
pub fn default_roles() -> impl Iterator<Item = (Key, Value)> {
    let both = &format!("{READ} {WRITE}");
    let view = EVERYDAY.map(|(group, written, read)| on(READ, group, &format!("{written} {read}")));
    let edit =
        EVERYDAY.iter().filter(|it| !it.1.is_empty()).map(|(group, written, _)| on(WRITE, group, written)).chain([
            on(both, "", "pods/attach pods/exec pods/portforward pods/proxy secrets services/proxy"),
            on(both, "coordination.k8s.io", "leases"),
            on("create", "", "pods/eviction serviceaccounts/token"),
            on(WRITE, "apps", "deployments/rollback"),
            on(WRITE, "extensions", "deployments/rollback"),
            on("impersonate", "", "serviceaccounts"),
        ]);
    let ask = |group: &str, resources| on("create", &format!("{group}.k8s.io"), resources);
    let admin = [
        ask("authorization", "localsubjectaccessreviews"),
        on(both, "rbac.authorization.k8s.io", "rolebindings roles"),
    ];
    let about_oneself = [
        ask("authorization", "selfsubjectaccessreviews selfsubjectrulesreviews"),
        ask("authentication", "selfsubjectreviews"),
    ];
    let delegator = [ask("authentication", "tokenreviews"), ask("authorization", "subjectaccessreviews")];
    let get = |paths: &str| [Rule { verbs: words("get"), paths: words(paths), ..Rule::default() }];
    let reader = Rule { resource_names: words("extension-apiserver-authentication"), ..on(READ, "", "configmaps") };

    let label = |role: &str| format!("rbac.authorization.k8s.io/aggregate-to-{role}");
    let gathering =
        |role| json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {label(role): "true"}}]}});
    let with = |rules: &[Rule]| json!({"rules": rules});
    // Each a name, a body, the role that it is a part of, and the groups that are bound to it.
    let cluster_roles = [
        ("cluster-admin", with(&Rule::everything()), None, "system:masters"),
        ("admin", gathering("admin"), None, ""),
        ("edit", gathering("edit"), Some("admin"), ""),
        ("view", gathering("view"), Some("edit"), ""),
        ("system:aggregate-to-admin", with(&admin), Some("admin"), ""),
        ("system:aggregate-to-edit", with(&Vec::from_iter(edit)), Some("edit"), ""),
        ("system:aggregate-to-view", with(&view), Some("view"), ""),
        ("system:auth-delegator", with(&delegator), None, ""),
        ("system:basic-user", with(&about_oneself), None, "system:authenticated"),
        (
            "system:discovery",
            with(&get(&format!("/api /api/* /apis /apis/* /openapi /openapi/* {HEALTH}"))),
            None,
            "system:authenticated",
        ),
        ("system:monitoring", with(&get(MONITORING)), None, "system:monitoring"),
        ("system:service-account-issuer-discovery", with(&get(OPENID)), None, "system:serviceaccounts"),
        ("system:public-info-viewer", with(&get(HEALTH)), None, "system:authenticated system:unauthenticated"),
    ];

    let mut all =
        vec![marked(Key::new(ROLES, "kube-system", "extension-apiserver-authentication-reader"), with(&[reader]))];
    for (name, body, whole, groups) in cluster_roles {
        let (key, mut role) = marked(Key::new(CLUSTER_ROLES, "", name), body);
        if let Some(whole) = whole {
            role["metadata"]["labels"][label(whole)] = "true".into();
        }
        all.push((key, role));
        if !groups.is_empty() {
            let subjects = Vec::from_iter(groups.split(' ').map(|group| json!({"kind": "Group", "name": group})));
            let binding = json!({"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects});
            all.push(marked(Key::new(CLUSTER_ROLE_BINDINGS, "", name), binding));
        }
    }
    all.into_iter()
}

fn marked(key: Key, mut object: Value) -> (Key, Value) {
    object["metadata"] = json!({"name": key.name(), "labels": {BOOTSTRAP_LABEL: "rbac-defaults"}});
    (key, object)
}

fn on(verbs: &str, group: &str, resources: &str) -> Rule {
    Rule { verbs: words(verbs), api_groups: vec![group.to_owned()], resources: words(resources), ..Rule::default() }
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

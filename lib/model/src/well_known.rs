//! Names and values that Kubernetes fixes, and that more than one part of a cluster must agree on.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

// The store's collections for kinds that have no view.
pub const BUDGETS: &str = "poddisruptionbudgets.policy";
pub const CLAIMS: &str = "persistentvolumeclaims";
pub const VOLUMES: &str = "persistentvolumes";
pub const STORAGE_CLASSES: &str = "storageclasses.storage.k8s.io";
pub const ROLES: &str = "roles.rbac.authorization.k8s.io";
pub const ROLE_BINDINGS: &str = "rolebindings.rbac.authorization.k8s.io";
pub const CLUSTER_ROLES: &str = "clusterroles.rbac.authorization.k8s.io";
pub const CLUSTER_ROLE_BINDINGS: &str = "clusterrolebindings.rbac.authorization.k8s.io";
pub const MUTATING_WEBHOOKS: &str = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
pub const VALIDATING_WEBHOOKS: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";

/// The finalizer that holds a CustomResourceDefinition until its objects have gone.
pub const DEFINITION_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

/// What `managedFields` calls the controllers of workloads and volumes. Tools know them by this name.
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";

/// The StorageClass that a new cluster is given.
pub const STANDARD_CLASS: &str = "standard";

/// On the Namespace `kube-system`, notes that the cluster has been given that class.
pub const STANDARD_CLASS_OFFERED: &str = "kicksled/default-storage-class";

/// The provisioner whose volumes are folders of the cluster's own.
pub const FOLDER_PROVISIONER: &str = "kicksled/folder";

/// The annotation that names the provisioner which made a volume.
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

/// Marks a claim or a volume whose counterpart was chosen for it, and not by its author.
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

/// The annotation in which kubectl keeps the manifest that it last applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The finalizer that holds a claim while a Pod uses it.
pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";

/// The finalizer that holds a volume while it is bound.
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";

/// The ConfigMap, one in each namespace, with the cluster's CA.
pub const ROOT_CA: &str = "kube-root-ca.crt";

/// Where a container finds its credentials.
pub const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The lifetime of a Pod's mounted token. This exact number marks the volume as the one that admission added.
pub const MOUNTED_TOKEN_SECONDS: i64 = 3607;

/// How the name of the volume with a Pod's credentials begins.
pub const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";

// kicksled's own RuntimeClasses, which need no object.
pub const CONTAINERS_RUNTIME: &str = "containers";
pub const PROCESS_RUNTIME: &str = "process";
pub const SIMULATED_RUNTIME: &str = "simulated";
pub const BUILT_IN_RUNTIMES: [&str; 3] = [CONTAINERS_RUNTIME, PROCESS_RUNTIME, SIMULATED_RUNTIME];

/// Where Pods of containers get their addresses. Each cluster has its own network, so all can use the same range.
pub const CONTAINER_PODS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16);

/// The reason for which a Pod waits while the cluster runs as many Pods of containers as it may.
pub const TOO_MANY_PODS: &str = "TooManyPods";

pub const JOB_UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

/// The labels that a Job's Pods get, each with the field of the Job's metadata that it repeats.
pub const JOB_LABELS: [(&str, &str); 4] =
    [(JOB_UID_LABEL, "uid"), ("controller-uid", "uid"), ("batch.kubernetes.io/job-name", "name"), ("job-name", "name")];

/// The PriorityClasses that every cluster has, with their values.
pub const SYSTEM_PRIORITIES: [(&str, i64); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

/// These let a Pod stay for five minutes on a node that has stopped answering.
pub fn default_tolerations() -> [Value; 2] {
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"]
        .map(|key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}))
}

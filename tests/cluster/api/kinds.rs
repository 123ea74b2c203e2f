//! Every kind at once: the table in `docs/kinds.md` names those that are served, and each goes through its whole life.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{TestCluster, each, items, name, revision, text};

/// Each `apiVersion` that discovery lists, with each of its resources.
async fn discover(cluster: &TestCluster) -> Vec<(String, Value)> {
    let groups = cluster.call("GET", "/apis").await.ok();
    let versions = groups["groups"].as_array().unwrap().iter().flat_map(|group| group["versions"].as_array().unwrap());
    let mut found = Vec::new();
    for version in versions.map(|version| text(&version["groupVersion"])).chain(["v1"]) {
        let listed = cluster.call("GET", &root(version)).await.ok();
        let resources = listed["resources"].as_array().unwrap().iter();
        let whole = resources.filter(|resource| !text(&resource["name"]).contains('/'));
        found.extend(whole.map(|resource| (version.to_owned(), resource.clone())));
    }
    found
}

fn root(version: &str) -> String {
    if version == "v1" { "/api/v1".to_owned() } else { format!("/apis/{version}") }
}

fn is_stored(resource: &Value) -> bool {
    resource["verbs"].as_array().unwrap().contains(&json!("watch"))
}

/// The least that an object of a kind must say, besides its name.
fn minimal(kind: &str) -> Value {
    let pod = |restart| json!({"containers": [{"name": "a", "image": "a"}], "restartPolicy": restart});
    let template = json!({"metadata": {"labels": {"a": "a"}}, "spec": pod("Always")});
    let job = json!({"template": {"spec": pod("Never")}});
    let (modes, size) = (["ReadWriteOnce"], json!({"storage": "1Gi"}));
    let request = "-----BEGIN CERTIFICATE REQUEST-----\nAAAA\n-----END CERTIFICATE REQUEST-----\n";
    match kind {
        "APIService" => {
            json!({"spec": {"group": "b.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}})
        }
        "CSIStorageCapacity" => json!({"storageClassName": "a"}),
        "CertificateSigningRequest" => {
            json!({"spec": {"request": BASE64_STANDARD.encode(request), "signerName": "a.test/a", "usages": ["any"]}})
        }
        "ClusterRoleBinding" | "RoleBinding" => json!({"roleRef": {"kind": "ClusterRole", "name": "a"}}),
        "ControllerRevision" => json!({"data": {"a": 1}, "revision": 1}),
        "CronJob" => json!({"spec": {"schedule": "@daily", "jobTemplate": {"spec": job}}}),
        "CustomResourceDefinition" => {
            let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
            json!({"spec": {"group": "a.test", "scope": "Cluster", "names": {"plural": "least", "kind": "Least"}, "versions": [version]}})
        }
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => {
            json!({"spec": {"selector": {"matchLabels": {"a": "a"}}, "template": template}})
        }
        "EndpointSlice" => json!({"addressType": "IPv4"}),
        "Event" => json!({
            "eventTime": "2026-01-02T03:04:05.000000Z", "type": "Normal", "reason": "A", "action": "A",
            "reportingInstance": "a", "reportingComponent": "a", "reportingController": "a",
        }),
        "FlowSchema" => json!({"spec": {"priorityLevelConfiguration": {"name": "a"}}}),
        "HorizontalPodAutoscaler" => {
            let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"});
            json!({"spec": {"maxReplicas": 1, "scaleTargetRef": target}})
        }
        "IPAddress" => json!({"spec": {"parentRef": {"group": "a.test", "resource": "a", "name": "a"}}}),
        "Ingress" => json!({"spec": {"rules": [{"host": "a.test"}]}}),
        "IngressClass" => json!({"spec": {"controller": "a.test/a"}}),
        "Job" => json!({"spec": job}),
        "PersistentVolume" => json!({"spec": {"accessModes": modes, "capacity": size, "hostPath": {"path": "/a"}}}),
        "PersistentVolumeClaim" => json!({"spec": {"accessModes": modes, "resources": {"requests": size}}}),
        "Pod" => json!({"spec": pod("Always")}),
        "PodTemplate" => json!({"template": template}),
        "PriorityLevelConfiguration" => {
            json!({"spec": {"type": "Limited", "limited": {"limitResponse": {"type": "Reject"}}}})
        }
        "ReplicationController" => json!({"spec": {"template": template}}),
        "RuntimeClass" => json!({"handler": "a"}),
        "Service" => json!({"spec": {"clusterIP": "None"}}),
        "ServiceCIDR" => json!({"spec": {"cidrs": ["10.1.0.0/24"]}}),
        "StorageClass" => json!({"provisioner": "a"}),
        "ValidatingAdmissionPolicy" => {
            let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]});
            json!({"spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]}})
        }
        "ValidatingAdmissionPolicyBinding" => json!({"spec": {"policyName": "a", "validationActions": ["Deny"]}}),
        "VolumeAttachment" => {
            json!({"spec": {"attacher": "a", "nodeName": "a", "source": {"persistentVolumeName": "a"}}})
        }
        "VolumeAttributesClass" => json!({"driverName": "a", "parameters": {"a": "a"}}),
        _ => json!({}),
    }
}

#[tokio::test]
async fn the_table_of_kinds_names_those_in_discovery_and_no_others() {
    let cluster = TestCluster::bare().await;
    let rows = include_str!("../../../docs/kinds.md").lines().filter(|line| line.starts_with("| ")).skip(1);
    let cells = rows.map(|row| Vec::from_iter(row.split('|').map(str::trim)));
    let documented = BTreeSet::from_iter(cells.map(|cells| (cells[1], cells[2], cells[3] != "answered")));

    let discovered = discover(&cluster).await;

    let served = BTreeSet::from_iter(discovered.iter().map(|(version, resource)| {
        (text(&resource["kind"]), version.split_once('/').map_or("core", |(group, _)| group), is_stored(resource))
    }));
    assert_eq!(Vec::from_iter(served.difference(&documented)), [&("", "", false); 0], "missing from the table");
    assert_eq!(Vec::from_iter(documented.difference(&served)), [&("", "", false); 0], "not served");
}

#[tokio::test]
async fn every_stored_kind_can_be_created_listed_watched_patched_and_deleted() {
    let cluster = TestCluster::start().await;
    for (version, resource) in discover(&cluster).await.into_iter().filter(|(_, resource)| is_stored(resource)) {
        let kind = text(&resource["kind"]);
        let scope = if resource["namespaced"] == true { "/namespaces/default" } else { "" };
        let all = format!("{}{scope}/{}", root(&version), text(&resource["name"]));
        let its_name = match kind {
            "APIService" => "v1.b.test",
            "IPAddress" => "10.0.0.1",
            "CustomResourceDefinition" => "least.a.test",
            _ => "least",
        };
        let (one, selected) = (format!("{all}/{its_name}"), format!("{all}?fieldSelector=metadata.name={its_name}"));
        let mut manifest = minimal(kind);
        manifest["metadata"] = json!({"name": its_name});
        let before = revision(&cluster.call("GET", &selected).await.ok());
        let mut watch = cluster.call("GET", &format!("{selected}&watch=1&resourceVersion={before}")).watch().await;

        let created = cluster.call("POST", &all).json(manifest).await.ok();
        let added = watch.next().await;
        let listed = cluster.call("GET", &selected).await.ok();
        let table = cluster.call("GET", &one).accept("application/json;as=Table;v=v1;g=meta.k8s.io").await.ok();
        let patched =
            cluster.call("PATCH", &one).patch("merge", json!({"metadata": {"labels": {"b": "b"}}})).await.ok();
        cluster.call("DELETE", &one).await.ok();
        cluster.settled().await;

        assert_eq!((text(&created["apiVersion"]), text(&created["kind"])), (&*version, kind));
        assert_eq!((&*added.r#type, &added.object), ("ADDED", &created), "{all}");
        assert_eq!(Vec::from_iter(items(&listed).iter().map(name)), [its_name], "{all}");
        assert!(table["rows"][0]["cells"].as_array().unwrap().contains(&json!(its_name)), "{all}");
        assert_eq!(patched["metadata"]["labels"]["b"], "b", "{all}");
        assert_eq!(cluster.call("GET", &one).await.code, 404, "{all}");
    }
}

#[tokio::test]
async fn the_write_that_first_asks_for_what_is_not_done_gets_a_warning() {
    let cluster = TestCluster::bare().await;
    let classes = cluster.objects("StorageClass");

    let created =
        classes.call("POST", "").json(json!({"metadata": {"name": "a"}, "provisioner": "a.test/disks"})).await;
    let labelled = classes.call("PATCH", "/a").patch("merge", json!({"metadata": {"labels": {"a": "b"}}})).await;

    assert_eq!([created, labelled].map(|reply| (reply.code, reply.warnings().len())), [(201, 1), (200, 0)]);
}

#[tokio::test]
async fn a_request_for_a_device_is_for_one_by_default() {
    let cluster = TestCluster::bare().await;
    let spec = json!({"devices": {"requests": [{"name": "a", "exactly": {"deviceClassName": "a"}}]}});
    for (plural, spec, path) in
        [("resourceclaims", spec.clone(), "spec"), ("resourceclaimtemplates", json!({"spec": spec}), "spec.spec")]
    {
        let all = format!("/apis/resource.k8s.io/v1/namespaces/default/{plural}");
        let created = cluster.call("POST", &all).json(json!({"metadata": {"name": "a"}, "spec": spec})).await.ok();
        let expected = json!({"deviceClassName": "a", "allocationMode": "ExactCount", "count": 1});
        assert_eq!(each(&created, &format!("{path}.devices.requests.exactly")), [&expected]);
    }
}

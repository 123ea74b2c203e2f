"""The words of the refusals and warnings that programs match. Each probe counts."""

import re

from custom import define, obj, version, widget
from harness import APPLY, JSON_PATCH, STRATEGIC, configmap, pod, service, template, workload


def says(c, label, answer, phrase=".*"):
    """Compares the whole message, or only the part of it that `phrase` matches."""
    message = answer.get("message", "") if isinstance(answer, dict) else answer
    found = re.search(phrase, message, re.DOTALL)
    # Revisions differ between clusters.
    text = found and re.sub(r"(?:(?<=record \()|(?<=meta: )|(?<=current: ))\d+(?![\w-])", "<revision>", found[0])
    c.see(label, {"code": c.code, "text": text}, go_on=True)


def case_objects(c):
    old = c.create(configmap("a"))
    c.create(workload(replicas=0))
    says(c, "not found", c.get("configmaps/none"))
    says(c, "not found in a group", c.get("deployments/none"))
    says(c, "already exists", c.post(configmap("a")))
    c.create(configmap("held", finalizers=["example.com/hold"]))
    c.delete("configmaps/held")
    says(c, "already exists, and is being deleted", c.post(configmap("held")))
    says(
        c,
        "a new finalizer",
        c.patch("configmaps/held", {"metadata": {"finalizers": ["example.com/other"]}}),
        ".*is being deleted",
    )
    c.patch("configmaps/held", {"metadata": {"finalizers": None}})
    c.patch("configmaps/a", {"data": {"a": "b"}})
    says(c, "stale update", c.put(old))
    says(c, "stale patch", c.patch("configmaps/a", {"metadata": old["metadata"]}))
    scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web", "resourceVersion": "1"}}
    says(c, "stale scale", c.put(scale, at="deployments/web/scale"))
    says(c, "update of another uid", c.put(configmap("a", uid="other")), "Precondition failed.*")
    says(c, "apply to a uid that has gone", c.apply(configmap("gone", uid="other"), "a"))
    says(c, "delete of another uid", c.delete("configmaps/a", uid="other"))
    says(c, "delete of another version", c.delete("configmaps/a", resourceVersion="1"))
    says(c, "delete of another namespace", c.delete(f"namespaces/{c.ns}", uid="other"))
    says(c, "delete of an older namespace", c.delete(f"namespaces/{c.ns}", resourceVersion="1"))
    says(c, "create with a version", c.post(configmap("b", resourceVersion="5")))
    c.create({"kind": "Lease", "metadata": {"name": "a"}})
    says(c, "update without a version", c.put({"kind": "Lease", "metadata": {"name": "a"}}))
    says(c, "another name", c.put(configmap("b"), at="configmaps/a"))
    says(c, "no name in an update", c.put({"kind": "ConfigMap"}, at="configmaps/a"))
    says(c, "another namespace", c.post(configmap("b", namespace="other")))
    says(c, "another kind", c.post({"kind": "Secret"}, at="configmaps"), ".*handled as a ConfigMap")
    says(c, "another version", c.post({**configmap("b"), "apiVersion": "v2"}), ".*handled as a ConfigMap")
    says(c, "a permanent namespace", c.delete("namespaces/default"))
    says(c, "a missing namespace", c.post(configmap("a"), at="/api/v1/namespaces/none/configmaps"))
    says(c, "an unknown resource", c.get("/api/v1/widgets"))
    says(c, "an unknown method", c.call("POST", "configmaps/a", {}), ".*requested resource")
    says(c, "no deletecollection", c.delete("namespaces"), ".*requested resource")
    says(c, "too large", c.post(configmap("b", {"a": "x" * (3 << 20)})), ".*3145728")
    says(c, "an unknown media type", c.call("POST", "configmaps", b"a", headers={"Content-Type": "text/plain"}))
    test = [{"op": "test", "path": "/data/a", "value": "c"}]
    says(c, "a patch's test", c.patch("configmaps/a", test, JSON_PATCH), ".*in our request")
    says(
        c,
        "a patch of nothing",
        c.patch("configmaps/a", [{"op": "remove", "path": "/data/z"}], JSON_PATCH),
        ".*in our request",
    )


def case_terminating_namespace(c):
    c.create(configmap("held", finalizers=["example.com/hold"]))
    c.delete(f"namespaces/{c.ns}")
    refusal = c.post(configmap("a"))
    says(c, "create", refusal)
    says(c, "its cause", refusal["details"]["causes"][0])
    says(c, "create with a generated name", c.post({"kind": "ConfigMap", "metadata": {"generateName": "a-"}}))
    c.patch("configmaps/held", {"metadata": {"finalizers": None}})


def case_decoding(c):
    odd = {**configmap("a"), "junk": 1, "more": 2}
    says(c, "strict create", c.post(odd, fieldValidation="Strict"))
    c.post(odd)
    c.see("warnings", c.headers.get_all("Warning"), go_on=True)
    says(c, "strict update", c.put(odd, fieldValidation="Strict"))
    says(c, "strict patch", c.patch("configmaps/a", {"junk": 1}, fieldValidation="Strict"), "strict decoding.*")
    says(c, "strict apply", c.apply({**configmap("a"), "junk": 1}, "a", fieldValidation="Strict"))
    says(c, "lenient apply", c.apply({**configmap("a"), "junk": 1}, "a"))
    says(c, "apply of a wrong type", c.apply(configmap("a", {"a": 1}), "a"), ".*Kind=ConfigMap")
    twice = b'{"metadata": {"name": "b", "name": "b"}}'
    says(c, "a field twice", c.call("POST", "configmaps", twice, fieldValidation="Strict"))
    says(c, "a wrong type", c.post(configmap("b", {"a": 1})), ".*cannot unmarshal")
    says(c, "bad base64", c.post({"kind": "Secret", "metadata": {"name": "a"}, "data": {"a": "!"}}), ".*base64 data")
    greedy = pod("a")
    greedy["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "much"}}
    says(c, "bad quantity", c.post(greedy), ".*regular expression")
    says(
        c,
        "apply without a kind",
        c.patch("configmaps/a", {"apiVersion": "v1"}, APPLY, fieldManager="a"),
        "invalid object type",
    )
    says(c, "apply with managedFields", c.apply(configmap("a", managedFields=[{"manager": "a"}]), "a"))


def case_options(c):
    c.create(configmap("a"))
    says(c, "apply without a manager", c.patch("configmaps/a", c.typed(configmap("a")), APPLY))
    says(c, "force without apply", c.patch("configmaps/a", {}, force="true"))
    says(c, "dryRun", c.post(configmap("b"), dryRun="Some"))
    says(c, "fieldValidation", c.post(configmap("b"), fieldValidation="Some"))
    says(c, "propagationPolicy", c.delete("configmaps/a", propagationPolicy="Some"))
    says(c, "both policies", c.delete("configmaps/a", propagationPolicy="Orphan", orphanDependents="true"))
    for query in [
        {"sendInitialEvents": "true"},
        {"resourceVersionMatch": "Exact"},
        {"resourceVersionMatch": "Exact", "resourceVersion": "0"},
        {"resourceVersionMatch": "Some", "resourceVersion": "1"},
        {"resourceVersionMatch": "Exact", "resourceVersion": "1", "continue": "a"},
        {"watch": "true", "sendInitialEvents": "true"},
        {"watch": "true", "resourceVersionMatch": "NotOlderThan"},
        {"fieldSelector": "a=b"},
    ]:
        says(c, f"list with {query}", c.get("configmaps", **query))
    says(c, "a bad token", c.get("configmaps", **{"continue": "a"}), ".*key is not valid")
    for name, value in {"labelSelector": "a in", "fieldSelector": "a", "resourceVersion": "a"}.items():
        says(c, f"a bad {name}", c.get("configmaps", **{name: value}), "[^:]*")
    says(c, "a field of Pods", c.get("pods", fieldSelector="a=b"), ".*supported: a")
    says(c, "a version to come", c.get("configmaps", resourceVersion="99999999", resourceVersionMatch="NotOlderThan"))


def case_apply_conflicts(c):
    c.apply(configmap("a", {"a": "1", "b": "1"}), "first")
    says(c, "one", c.apply(configmap("a", {"a": "2"}), "last"))
    says(c, "two", c.apply(configmap("a", {"a": "2", "b": "2"}), "last"))
    c.patch("configmaps/a", {"data": {"c": "1"}}, fieldManager="editor")
    says(c, "two managers", c.apply(configmap("a", {"a": "2", "b": "2", "c": "2"}), "last"))


def case_immutable_fields(c):
    def change(label, ref, patch, phrase=".*"):
        says(c, label, c.patch(ref, patch), phrase)

    c.create({**configmap("a", {"a": "1"}), "immutable": True})
    change("an immutable ConfigMap", "configmaps/a", {"data": {"a": "2"}})
    change("its flag", "configmaps/a", {"immutable": False})
    c.create({"kind": "Secret", "metadata": {"name": "a"}, "immutable": True})
    change("a Secret's type", "secrets/a", {"type": "other"})
    change("an immutable Secret", "secrets/a", {"data": {"a": "YQ=="}})
    c.create(service())
    change("a ClusterIP", "services/web", {"spec": {"clusterIP": "None", "clusterIPs": ["None"]}}, ": may not.*")
    c.create(workload(replicas=0))
    other = {"selector": {"matchLabels": {"app": "b"}}, "template": {"metadata": {"labels": {"app": "b"}}}}
    change("a selector", "deployments/web", {"spec": other})
    c.create(workload("StatefulSet", replicas=0))
    change("a StatefulSet", "statefulsets/web", {"spec": {"serviceName": "other"}}, ".*are forbidden")
    c.create({"kind": "Job", "metadata": {"name": "a"}, "spec": {"template": template(restartPolicy="Never")}})
    change("a Job", "jobs/a", {"spec": {"template": {"spec": {"hostname": "a"}}}}, ": field is immutable$")
    c.create(pod("a"))
    change("a Pod", "pods/a", {"spec": {"hostname": "a"}}, ".*`spec.tolerations`")
    claim = {"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "2Gi"}}}
    c.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "a"}, "spec": claim})
    change("a claim", "persistentvolumeclaims/a", {"spec": {"accessModes": ["ReadWriteMany"]}}, ".*bound claims")
    change(
        "a smaller claim",
        "persistentvolumeclaims/a",
        {"spec": {"resources": {"requests": {"storage": "1Gi"}}}},
        ".*bound claims",
    )
    c.create({"kind": "RoleBinding", "metadata": {"name": "a"}, "roleRef": {"kind": "Role", "name": "a"}})
    change("a binding's role", "rolebindings/a", {"roleRef": {"name": "b"}}, "}: cannot.*")
    c.create({"kind": "StorageClass", "metadata": {"name": c.ns}, "provisioner": "a"})
    for field, value in {"provisioner": "b", "parameters": {"a": "b"}, "reclaimPolicy": "Retain"}.items():
        change(f"a class's {field}", f"storageclasses/{c.ns}", {field: value})
    change("a class's mode", f"storageclasses/{c.ns}", {"volumeBindingMode": "WaitForFirstConsumer"})
    c.create({"kind": "PriorityClass", "metadata": {"name": c.ns}, "value": 1})
    change("a priority", f"priorityclasses/{c.ns}", {"value": 2})
    volume = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/a"}}
    c.create({"kind": "PersistentVolume", "metadata": {"name": c.ns}, "spec": {**volume, "storageClassName": c.ns}})
    change(
        "a volume", f"persistentvolumes/{c.ns}", {"spec": {"hostPath": {"path": "/b"}}}, "Forbidden: .*after creation"
    )
    for plural in ("storageclasses", "priorityclasses", "persistentvolumes"):
        c.delete(f"{plural}/{c.ns}")


def case_invalid_objects(c):
    def refused(label, manifest, phrase=".*"):
        says(c, label, c.post(manifest), phrase)

    refused("no name", {"kind": "ConfigMap"})
    refused("a subdomain", configmap("A"), ".*an alphanumeric character")
    refused("a long subdomain", configmap("a" * 254))
    refused("a label", {"kind": "Namespace", "metadata": {"name": "A"}}, ".*an alphanumeric character")
    refused("a long label", {"kind": "Namespace", "metadata": {"name": "a" * 64}})
    refused("a Service's name", service("1"), ".*an alphanumeric character")
    refused("a label's key", configmap("a", labels={"a b": "c"}), ".*an alphanumeric character")
    refused("a label's value", configmap("a", labels={"a": "b c"}), ".*an alphanumeric character")
    refused("a long label value", configmap("a", labels={"a": "b" * 64}))
    refused("a key", configmap("a", {"a b": "c"}), ".*'_' or '.'")
    refused("long annotations", configmap("a", annotations={"a": "b" * (1 << 18)}))
    refused("long data", configmap("a", {"a": "b" * (1 + (1 << 20))}))
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": n, "uid": n, "controller": True} for n in "ab"]
    refused("two controllers", configmap("a", ownerReferences=owners), "Only one.*set to true")
    refused("two errors", service(ports=[{"port": 0}]))
    refused("no ports", service(ports=[]))
    refused("a port twice", service(ports=[{"name": "a", "port": 80}, {"name": "a", "port": 81}]))
    refused("an unknown type", service(type="Other"))
    refused("no containers", pod("a", containers=[]))
    refused("a port's name", pod("a", ports=[{"name": "a" * 16, "containerPort": 80}]))
    refused("negative replicas", workload(replicas=-1))
    refused("a selector that misses", workload(selector={"matchLabels": {"app": "other"}}), "`selector`.*")
    container = {"name": "a", "image": "a"}
    both = {"name": "A", "value": "a", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    refused("a value and a source", pod("a", containers=[{**container, "env": [both]}]), "may not.*")
    mount = {"name": "none", "mountPath": "/a"}
    refused("a missing volume", pod("a", containers=[{**container, "volumeMounts": [mount]}]), '.*"none"')
    refused("two sources", pod("a", volumes=[{"name": "a", "emptyDir": {}, "hostPath": {"path": "/"}}]))
    probe = {"exec": {"command": ["a"]}, "tcpSocket": {"port": 80}}
    refused("two handlers", pod("a", containers=[{**container, "livenessProbe": probe}]))
    resources = {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}
    refused("a request over its limit", pod("a", containers=[{**container, "resources": resources}]))
    refused("Recreate with a rolling update", workload(strategy={"type": "Recreate", "rollingUpdate": {}}))
    refused("a node port on a ClusterIP", service(ports=[{"port": 80, "nodePort": 30001}]))


def case_allocations(c):
    first = c.create(service(type="NodePort"))["spec"]
    address, port = first["clusterIP"], first["ports"][0]["nodePort"]
    says(c, "a taken address", c.post(service("b", clusterIP=address)), "failed to allocate IP")
    says(c, "its end", c.post(service("b", clusterIP=address)), ": provided IP.*")
    says(c, "a foreign address", c.post(service("b", clusterIP="192.0.2.1")), "failed.*current range")
    taken = service("b", type="NodePort", ports=[{"port": 80, "nodePort": port}])
    says(c, "a taken port", c.post(taken), ": provided port.*")
    says(c, "a low port", c.post(service("b", type="NodePort", ports=[{"port": 80, "nodePort": 1}])))


def case_pods(c):
    c.backend("a", "10.244.0.1")
    binding = {"kind": "Binding", "metadata": {"name": "a"}, "target": {"name": "node-b"}}
    says(c, "bound twice", c.post(binding, at="pods/a/binding"))

    def evict(**more):
        return c.post(
            {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}, **more}, at="pods/a/eviction"
        )

    says(c, "evict another name", evict(metadata={"name": "b"}))
    says(c, "evict another uid", evict(deleteOptions={"preconditions": {"uid": "other"}}))
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    c.create({"kind": "PodDisruptionBudget", "metadata": {"name": "a"}, "spec": budget})
    status = {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}
    c.patch("poddisruptionbudgets/a/status", {"status": {**status, "disruptionsAllowed": 0}})
    says(c, "a budget", refusal := evict())
    says(c, "its cause", refusal["details"]["causes"][0])
    c.create({"kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": budget})
    says(c, "two budgets", evict())


def case_rights(c):
    user = {"Impersonate-User": "nobody"}
    says(c, "list", c.get("pods", headers=user))
    says(c, "get", c.get("deployments/a", headers=user))
    says(c, "a path", c.get("/metrics", headers=user))
    binding = {"roleRef": {"kind": "Role", "name": "a"}, "subjects": [{"kind": "User", "name": "nobody"}]}
    c.create({"kind": "RoleBinding", "metadata": {"name": "a"}, **binding})
    c.until(lambda: "RBAC" in c.get("pods", headers=user)["message"], "the binding")
    says(c, "a missing role", c.get("pods", headers=user))
    rule = {
        "apiGroups": ["rbac.authorization.k8s.io"],
        "resources": ["roles", "rolebindings"],
        "verbs": ["create", "list"],
    }
    c.create({"kind": "Role", "metadata": {"name": "a"}, "rules": [rule]})
    c.until(lambda: "items" in c.get("roles", headers=user), "the role")
    more = {
        "kind": "Role",
        "metadata": {"name": "b"},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}],
    }
    says(c, "escalation", c.post(more, headers=user))
    missing = {"kind": "RoleBinding", "metadata": {"name": "b"}, "roleRef": {"kind": "Role", "name": "none"}}
    says(c, "binding a missing role", c.post(missing, headers=user), "rbac.*not found")


def case_custom_objects(c):
    fields = {
        "size": {"type": "integer", "minimum": 1, "maximum": 5, "multipleOf": 1},
        "name": {"type": "string", "pattern": "^a+$", "minLength": 2, "maxLength": 3},
        "color": {"type": "string", "enum": ["red", "blue"]},
        "tags": {
            "type": "array",
            "items": {"type": "string"},
            "minItems": 1,
            "maxItems": 2,
            "x-kubernetes-list-type": "set",
        },
        "when": {"type": "string", "format": "date-time"},
        "even": {"type": "integer", "x-kubernetes-validations": [{"rule": "self % 2 == 0"}]},
        "odd": {"type": "integer", "x-kubernetes-validations": [{"rule": "self % 2 == 1", "message": "must be odd"}]},
    }
    at = define(c, version(obj(["size"], **fields)))
    says(c, "required", c.post(widget(c, {}), at=at))
    for field, values in {
        "size": [0, 6, "a"],
        "name": ["bb", "a", "aaaa"],
        "color": ["green"],
        "tags": [[], ["a", "b", "c"], ["a", "a"]],
        "when": ["now"],
        "even": [1],
        "odd": [2],
    }.items():
        for value in values:
            says(c, f"{field}: {value}", c.post(widget(c, {"size": 1, field: value}), at=at))
    says(c, "strict", c.post(widget(c, {"size": 1, "junk": 1}), at=at, fieldValidation="Strict"))
    c.create(widget(c, {"size": 1}), at=at)
    says(c, "no version", c.put(widget(c, {"size": 2}), at=f"{at}/a"))
    says(c, "a strategic merge patch", c.patch(f"{at}/a", {}, STRATEGIC))
    says(c, "a field", c.get(at, fieldSelector="spec.size=1"), ".*supported: spec.size")
    says(c, "an apply of an unknown field", c.apply(widget(c, {"size": 1, "junk": 1}), "a", at=f"{at}/a"))


for name, case in list(globals().items()):
    if name.startswith("case_"):
        case.probes = True

"""Advisory warnings about objects that are accepted. Each probe counts."""

import base64

from custom import define, obj, version, widget
from harness import APPLY, configmap, pod, service, template, workload

OLD_OS, OLD_ZONE = "beta.kubernetes.io/os", "failure-domain.beta.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"


def warned(c, label, answer):
    """kicksled's own warnings, about what it will not do, all name it."""
    found = sorted(text for text in c.headers.get_all("Warning") or [] if "kicksled" not in text)
    c.see(label, [c.outcome(answer), *found], go_on=True)


def tried(c, label, obj, **options):
    warned(c, label, c.post(obj, dryRun="All", **options))


def container(name="a", **fields):
    return {"name": name, "image": "a", **fields}


def annotated(obj, annotations):
    return {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}


def files(*paths):
    return [{"key": "k", "path": path} for path in paths]


def ports(*all_ports):
    return [container(f"c{index}", ports=[{"containerPort": 80, **port}]) for index, port in enumerate(all_ports)]


TERM = {"matchExpressions": [{"key": OLD_ZONE, "operator": "Exists"}]}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1500m"}}}
SOURCES = [
    {"configMap": {"name": "m", "items": files("a/b")}},
    {"secret": {"name": "s", "items": files("a")}},
    {"serviceAccountToken": {"path": "a/b/c"}},
    {},
]
SPECS = {
    "nothing": {},
    "a node selector": {"nodeSelector": {OLD_OS: "linux", "node-role.kubernetes.io/master": ""}},
    "node affinity": {
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [TERM]}, PREFERRED: [{"weight": 1, "preference": TERM}]}
        }
    },
    "Pod affinity": {
        "affinity": {
            "podAffinity": {REQUIRED: [{"topologyKey": "a"}]},
            "podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": {"topologyKey": "a"}}]},
        }
    },
    "spread": {
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": OLD_ZONE, "whenUnsatisfiable": "DoNotSchedule"}]
    },
    "removed volumes": {
        "volumes": [
            {"name": "a", "gitRepo": {"repository": "r"}},
            {"name": "b", "glusterfs": {"endpoints": "e", "path": "p"}},
            {"name": "c", "cephfs": {"monitors": ["m"]}},
        ]
    },
    "an ephemeral volume": {"volumes": [{"name": "a", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}]},
    "overlapping paths": {
        "volumes": [
            {"name": "a", "configMap": {"name": "m", "items": files("a", "ab", "a/b/", "a")}},
            {"name": "b", "secret": {"secretName": "s", "items": files("a/b", "a")}},
            {"name": "c", "projected": {"sources": SOURCES}},
        ]
    },
    "duplicates": {
        "hostAliases": [{"ip": "10.0.0.1"}, {"ip": "10.0.0.1"}, {"ip": "2001:DB8::1"}],
        "imagePullSecrets": [{"name": "a"}, {"name": "a"}, {}],
        "dnsConfig": {"nameservers": ["::ffff:10.0.0.1"]},
    },
    "fractions": {
        "initContainers": [container("b", resources={"limits": {"memory": "0.5", "ephemeral-storage": "1.5Ki"}})]
    },
    "variables": {"containers": [container(env=[{"name": "A", "value": v} for v in ["1", "$(A):2", "$(A)", "3"]])]},
    "equal ports": {"containers": ports({"name": "a"}, {"name": "a"}, {"protocol": "UDP"})},
    "host ports": {"containers": ports({"hostPort": 80}, {"hostPort": 80, "hostIP": "10.0.0.1"}, {"hostIP": "::1"})},
    "a negative grace period": {"terminationGracePeriodSeconds": -1},
}


def case_pods_and_templates(c):
    c.post({"kind": "ServiceAccount", "metadata": {"name": "default"}})
    for label, spec in SPECS.items():
        tried(c, f"a Pod with {label}", pod("a", serviceAccountName="default", **spec))
        tried(c, f"a Deployment with {label}", workload(template=template(**spec)))
    tried(c, "a Pod's name", pod("a.b"))
    tried(c, "a Deployment's name", workload(name="a" * 64))
    old = {
        "scheduler.alpha.kubernetes.io/critical-pod": "",
        "security.alpha.kubernetes.io/sysctls": "",
        "seccomp.security.alpha.kubernetes.io/pod": "runtime/default",
        "container.seccomp.security.alpha.kubernetes.io/a": "runtime/default",
        APP_ARMOR + "a": "runtime/default",
    }
    for label, context in [("annotations", {}), ("and fields", {"appArmorProfile": {"type": "RuntimeDefault"}})]:
        spec = {"containers": [container()], "securityContext": context}
        tried(c, f"a Pod's {label}", annotated(pod("a", **spec), old))
        tried(c, f"a template's {label}", workload(template=annotated(template(**spec), old)))


def case_workloads(c):
    odd = template(nodeSelector={OLD_OS: "linux"})
    for kind in ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"]:
        at, made = f"{kind.lower()}s/a.b", workload(kind, "a.b" if kind != "StatefulSet" else "a", template=odd)
        at = at.replace("a.b", made["metadata"]["name"])
        warned(c, f"create a {kind}", c.post(made))
        warned(c, f"label a {kind}", c.patch(at, {"metadata": {"labels": {"a": "b"}}}))
        warned(c, f"change a {kind}", c.patch(at, {"spec": {"minReadySeconds": 1}}))
    claims = [{"metadata": {"name": "a"}, "spec": CLAIM}]
    tried(c, "a StatefulSet", workload("StatefulSet", revisionHistoryLimit=-1, volumeClaimTemplates=claims))
    job = {"suspend": True, "template": template(restartPolicy="Never", nodeSelector={OLD_OS: "linux"})}
    warned(c, "create a Job", c.post({"kind": "Job", "metadata": {"name": "a.b"}, "spec": job}))
    warned(c, "delete a Job with a policy", c.delete("jobs/a.b", dryRun="All", propagationPolicy="Orphan"))
    warned(c, "delete a Job", c.delete("jobs/a.b"))
    warned(c, "delete Jobs", c.delete("jobs"))
    large = {**job, "completionMode": "Indexed", "completions": 100_001, "parallelism": 10_001}
    cron = {"schedule": "0 0 * * *", "jobTemplate": {"spec": large}}
    tried(c, "a CronJob", {"kind": "CronJob", "metadata": {"name": "a.b"}, "spec": cron})


def case_network(c):
    addresses = {"externalIPs": ["2001:db8:0::1"], "loadBalancerIP": "10.0.0.1"}
    tried(c, "headless", service(clusterIP="None", sessionAffinity="ClientIP", **addresses))
    tried(c, "an external name", service(type="ExternalName", externalName="a", externalIPs=["10.0.0.1"]))
    tried(c, "an ignored name", service(externalName="a"))
    tried(c, "hints", annotated(service(), {"service.kubernetes.io/topology-aware-hints": "auto"}))
    ranges = ["10.0.0.1/8", "2001:DB8::/64", "10.0.0.0/8"]
    tried(c, "source ranges", service(type="LoadBalancer", loadBalancerSourceRanges=ranges))
    named = {"metadata": {"name": "a"}}
    tried(c, "Endpoints", {"kind": "Endpoints", **named, "subsets": [{"addresses": [{"ip": "2001:DB8::1"}]}]})
    warned(c, "missing Endpoints", c.get("endpoints/none"))
    tried(c, "a slice of names", {"kind": "EndpointSlice", **named, "addressType": "FQDN"})
    backend = {"defaultBackend": {"service": {"name": "a", "port": {"number": 80}}}}
    ingress = annotated({"kind": "Ingress", **named, "spec": backend}, {"kubernetes.io/ingress.class": "a"})
    tried(c, "an Ingress", ingress)
    policy = {"podSelector": {}, "egress": [{"to": [{"ipBlock": {"cidr": "10.0.0.1/8", "except": ["10.1.1.1/16"]}}]}]}
    tried(c, "a NetworkPolicy", {"kind": "NetworkPolicy", **named, "spec": policy})


def case_other_kinds(c):
    named, old_class = {"metadata": {"name": "a"}}, {"volume.beta.kubernetes.io/storage-class": "a"}
    tried(c, "a claim", annotated({"kind": "PersistentVolumeClaim", **named, "spec": CLAIM}, old_class))
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1"},
        "persistentVolumeReclaimPolicy": "Recycle",
        "nodeAffinity": {"required": {"nodeSelectorTerms": [TERM]}},
        "rbd": {"monitors": ["m"], "image": "i"},
    }
    tried(c, "a volume", annotated({"kind": "PersistentVolume", **named, "spec": spec}, old_class))
    tried(c, "a Node", {"kind": "Node", **named, "spec": {"externalID": "a", "podCIDRs": ["10.0.0.1/24"]}})
    account = annotated({"kind": "ServiceAccount", **named}, {"kubernetes.io/enforce-mountable-secrets": "true"})
    warned(c, "create a ServiceAccount", c.post(account))
    warned(c, "update it", c.put(account))
    pem = base64.b64encode(b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n").decode()
    for label, certificate in [("no certificate", ""), ("no key", pem)]:
        data = {"tls.crt": certificate, "tls.key": ""}
        tried(c, label, {"kind": "Secret", **named, "type": "kubernetes.io/tls", "data": data})
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "1"}
    tried(c, "an owner twice", configmap("a", ownerReferences=[owner, owner]))
    c.get("/api/v1/componentstatuses")
    c.see("components", c.headers.get_all("Warning"), go_on=True)


def case_field_validation(c):
    json = b'{"z": 1, "metadata": {"name": "a", "y": 1, "name": "a"}, "data": {"k": "1", "k": "2"}, "a": 1}'
    c.call("POST", "configmaps", json, dryRun="All")
    c.see("in the order of the text", c.headers.get_all("Warning"), go_on=True)
    c.see("refused", c.call("POST", "configmaps", json, fieldValidation="Strict")["message"], go_on=True)
    yaml = b"\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  k: a\n  k: b\ndata:\n  k: c\n"
    headers = {"Content-Type": "application/yaml"}
    warned(c, "YAML", c.call("POST", "configmaps", yaml, headers=headers, dryRun="All"))
    warned(c, "an apply", c.patch("configmaps/a", yaml, APPLY, fieldManager="a"))


def case_ratcheting(c):
    integer = {"type": "integer"}
    at = define(c, version(obj(a=integer, b=integer)))
    c.create(widget(c, {"a": 1}), at=at)
    ruled = {**integer, "x-kubernetes-validations": [{"rule": "self > 5", "message": "too small"}]}
    c.patch(
        f"customresourcedefinitions/widgets.{c.ns}.test", {"spec": {"versions": [version(obj(a=ruled, b=integer))]}}
    )
    c.until(lambda: c.post(widget(c, {"a": 1}, "b"), at=at, dryRun="All") and c.code == 422, "the rule to hold")
    warned(c, "another field changes", c.patch(f"{at}/a", {"spec": {"b": 1}}))
    warned(c, "the field changes", c.patch(f"{at}/a", {"spec": {"a": 2}}))
    warned(c, "finalizers", c.patch(f"{at}/a", {"metadata": {"finalizers": ["a", "a.b", "a.b/c"]}}, dryRun="All"))

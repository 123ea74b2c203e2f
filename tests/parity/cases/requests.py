"""A request's options, in its query and its body, and the fields that it can select by."""

from custom import define, obj, version, widget
from harness import brief, configmap, pod, service, template, workload


def case_delete_options(c):
    def delete(label, body=None, **query):
        c.post(configmap("a"))
        metadata = c.get("configmaps/a")["metadata"]
        query = {name: metadata[name] if value is ... else value for name, value in query.items()}
        outcome = c.outcome(c.delete("configmaps/a", body, **query))
        c.see(label, {"outcome": outcome, "left": c.names("configmaps", fieldSelector="metadata.name=a")})

    delete("another uid", uid="other")
    delete("another version", resourceVersion="1")
    delete("version 0", resourceVersion="0")
    delete("its uid and another version", uid=..., resourceVersion="1")
    delete("its uid and version", uid=..., resourceVersion=...)
    delete("empty ones in the query", uid="", resourceVersion="")
    delete("an empty uid in the body", {"preconditions": {"uid": ""}})
    delete("an empty version in the body", {"preconditions": {"resourceVersion": ""}})
    delete("a body hides the query", {}, uid="other", propagationPolicy="Some", gracePeriodSeconds="a")
    delete("a dry run in the query", dryRun="All")
    delete("a dry run in the body", {"dryRun": ["All"]})
    delete("a bad dry run in the body", {"dryRun": ["Some"]})
    delete("a bad grace period", gracePeriodSeconds="a")
    delete("the options of other verbs", fieldValidation="Some", fieldManager="a" * 200, force="true")
    delete("an unknown option", {"junk": 1})
    delete("an unsafe delete", {"ignoreStoreReadErrorWithClusterBreakingPotential": True})
    delete("another group's options", {"apiVersion": "apps/v1", "kind": "DeleteOptions"})
    c.see("an object for a body is refused", c.delete("configmaps/held", c.typed(configmap("held")))["code"] != 404)
    c.see("bad options come before a missing object", c.delete("configmaps/none", propagationPolicy="Some"))

    c.create(configmap("held", finalizers=["example.com/hold"]))
    for query in ({"orphanDependents": "false"}, {"orphanDependents": "false"}, {"propagationPolicy": "Background"}):
        c.see(f"held, with {query}", c.outcome(c.delete("configmaps/held", **query)))
    c.patch("configmaps/held", {"metadata": {"finalizers": None}})


def case_deletecollection_options(c):
    def delete(label, body=None, **query):
        for name in "abc":
            c.post(configmap(name, labels={"mine": "yes"}))
        if query.get("uid") in tuple("abc"):
            query["uid"] = c.get(f"configmaps/{query['uid']}")["metadata"]["uid"]
        outcome = c.outcome(c.delete("configmaps", body, labelSelector="mine", **query))
        c.see(label, {"outcome": outcome, "left": c.names("configmaps", labelSelector="mine")})

    delete("the first one's uid", uid="a")
    delete("a later one's uid", uid="b")
    delete("a uid in the body", {"preconditions": {"uid": "other"}})
    delete("a version is a precondition too", resourceVersion="0")
    delete("unless there is a body", {}, resourceVersion="0")
    delete("a limit", limit=2)
    delete("a field", fieldSelector="metadata.name!=b")
    delete("a dry run in the query", dryRun="All")
    delete("a dry run in the body", {"dryRun": ["All"]})
    delete("a bad timeout", timeoutSeconds="a")
    c.see("bad options, and no objects", c.delete("secrets", propagationPolicy="Some"))


def case_eviction_options(c):
    def evict(label, options, **query):
        c.post(pod("a"))
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}, "deleteOptions": options}
        outcome = c.outcome(c.post(eviction, at="pods/a/eviction", **query))
        grace = c.get("pods/a").get("metadata", {}).get("deletionGracePeriodSeconds")
        c.see(label, {"outcome": outcome, "pod": c.code, "grace": grace})
        c.delete("pods/a", gracePeriodSeconds=0)

    evict("another uid", {"preconditions": {"uid": "other"}})
    evict("another version", {"preconditions": {"resourceVersion": "1"}})
    evict("a grace period", {"gracePeriodSeconds": 7})
    evict("a dry run in the body", {"dryRun": ["All"]})
    evict("a dry run in the query", {}, dryRun="All")
    evict("an empty dry run", {"dryRun": []})
    evict("a bad dry run", {"dryRun": ["Some"]})
    evict("a bad policy", {"propagationPolicy": "Some"})
    evict("an unsafe delete", {"ignoreStoreReadErrorWithClusterBreakingPotential": True})
    evict("the query has no options of a delete", {}, uid="other", gracePeriodSeconds=7)


def case_update_of_an_object_that_has_gone(c):
    for kind in ("ConfigMap", "Endpoints"):
        c.see(kind, c.outcome(c.put({"kind": kind, "metadata": {"name": "a", "uid": "other"}})))


def case_order_of_a_status(c):
    def keys(value):
        if isinstance(value, dict):
            return [[name, keys(field)] for name, field in value.items()]
        return [keys(item) for item in value] if isinstance(value, list) else None

    c.see("not found", keys(c.get("deployments/none")))
    c.see("invalid", keys(c.post(workload(replicas=-1))))
    c.create(workload(replicas=0))
    c.see("deleted", keys(c.delete("deployments/web")))
    c.create(pod("a"))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}}
    c.see("evicted", keys(c.post(eviction, at="pods/a/eviction")))


def case_streams_in_discovery(c):
    served = ["pods/exec", "pods/log", "pods/portforward", "pods/proxy", "services/proxy"]
    plain = {resource["name"]: resource for resource in c.get("/api/v1")["resources"]}
    form = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
    aggregated = {
        f"{resource['resource']}/{part['subresource']}": part
        for resource in c.get("/api", headers={"Accept": form})["items"][0]["versions"][0]["resources"]
        for part in resource.get("subresources", [])
    }
    for name in [*served, "pods/binding", "pods/eviction", "serviceaccounts/token"]:
        c.see(name, [plain[name], aggregated[name]])


def case_field_selectors(c):
    c.backend("a", "10.244.0.1", hostNetwork=True)
    c.create(pod("b", nodeName="", schedulerName="nobody", restartPolicy="Never"))
    c.create(service("a", clusterIP="None"))
    c.create(service("b", type="ExternalName", externalName="example.com"))
    c.create({"kind": "Secret", "metadata": {"name": "a"}})
    c.create(
        {
            "kind": "Job",
            "metadata": {"name": "a"},
            "spec": {"suspend": True, "template": template(restartPolicy="Never")},
        }
    )
    # With the Pods' own labels, it would adopt them and then delete them.
    other = {**template(), "metadata": {"labels": {"app": "other"}}}
    c.create({"kind": "ReplicationController", "metadata": {"name": "a"}, "spec": {"replicas": 0, "template": other}})
    about = {"kind": "Event", "reason": "Seen", "involvedObject": {"kind": "Widget", "namespace": c.ns, "name": "w"}}
    c.create({**about, "metadata": {"name": "a"}, "source": {"component": "old"}, "reportingComponent": "new"})
    c.create({**about, "metadata": {"name": "b"}, "reportingComponent": "new"})
    c.create({**about, "metadata": {"name": "c"}})
    newer_events = f"/apis/events.k8s.io/v1/namespaces/{c.ns}/events"
    for ref, selectors in {
        "pods": "spec.host=node-a spec.host= spec.host!=node-a spec.nodeName= spec.hostNetwork=false "
        "spec.hostNetwork=true spec.restartPolicy==Never spec.schedulerName=nobody spec.serviceAccountName=other "
        "status.phase=Pending status.podIP=10.244.0.1 status.podIP= status.podIPs= status.podIPs=10.244.0.1 "
        "status.nominatedNodeName= metadata.name=a/b metadata.name= metadata.name=a,metadata.name=b "
        "status.phase!=Failed,metadata.name!=b,status.phase!=Succeeded metadata.namespace=other metadata.uid=a",
        "services": "spec.clusterIP=None spec.clusterIP= spec.type=ExternalName",
        "secrets": "type=Opaque type=",
        "jobs": "status.successful=0 status.successful= status.succeeded=0",
        "replicationcontrollers": "status.replicas=0 status.replicas=1",
        "replicasets": "status.replicas=0",
        "statefulsets": "status.successful=0",
        "cronjobs": "status.successful=0",
        "persistentvolumeclaims": "name=a",
        "events": " ".join(
            f"reason=Seen,{it}" for it in ("source=old", "source=new", "source=", "reportingComponent=new", "type=")
        ),
        newer_events: "regarding.kind=Widget regarding.name=w,reportingController=new source=old",
        "nodes": "spec.unschedulable=false,metadata.name=node-a",
        "namespaces": "status.phase=Active,metadata.name=default",
        "/apis/certificates.k8s.io/v1/certificatesigningrequests": "spec.signerName=example.com/none",
        "/apis/resource.k8s.io/v1/resourceslices": "spec.nodeName=none spec.driver=none",
    }.items():
        for selector in selectors.split():
            c.see(f"{ref}?{selector}".replace(c.ns, ""), c.names(ref, fieldSelector=selector))

    watch = c.watch("events", fieldSelector="source=new", resourceVersion=c.revision("events"))
    c.patch("events/c", {"reportingComponent": "new"})
    c.patch("events/b", {"source": {"component": "old"}})
    c.see("a watch", brief(watch(2)))
    c.delete("pods", fieldSelector="spec.host=node-a", gracePeriodSeconds=0)
    c.see("a deletecollection", c.names("pods"))


def case_selectable_fields(c):
    text = {"type": "string"}
    spec = obj(
        size={"type": "integer"},
        on={"type": "boolean"},
        color={**text, "default": "red"},
        tags={"type": "object", "additionalProperties": text},
        note={**text, "nullable": True},
    )
    paths = [{"jsonPath": f".spec.{path}"} for path in ("size", "on", "color", "tags.a-b", "note")]
    at = define(c, version(spec, selectableFields=paths))
    c.create(widget(c, {"size": 10**12, "on": False, "tags": {"a-b": "x,y"}, "note": None}), at=at)
    c.create(widget(c, {"color": "blue", "note": "é"}, "b"), at=at)
    for selector in "size=1000000000000 size= size=0 on=false on= color=red tags.a-b=x\\,y note= note=é tags=a".split():
        c.see(selector, c.names(at, fieldSelector=f"spec.{selector}"))
    watch = c.watch(at, fieldSelector="spec.color=red", resourceVersion=c.revision(at))
    c.patch(f"{at}/b", {"spec": {"color": None}})
    c.patch(f"{at}/a", {"spec": {"color": "blue"}})
    c.see("a watch", brief(watch(2)))
    c.delete(at, fieldSelector="spec.color=red")
    c.see("a deletecollection", c.names(at))


def without_descriptions(value):
    if isinstance(value, dict):
        return {k: without_descriptions(v) for k, v in value.items() if not (k == "description" and isinstance(v, str))}
    return value


def case_openapi_v2(c):
    text, anything = {"type": "string"}, {"x-kubernetes-preserve-unknown-fields": True}
    spec = obj(
        ["size", "note"],
        size={"type": "integer", "minimum": 1, "default": 1, "example": 2, "oneOf": [{"minimum": 1}]},
        color={**text, "enum": ["red"], "not": {"enum": ["blue"]}, "externalDocs": {"url": "https://example.com"}},
        note={**obj(a=text), "nullable": True},
        list={"type": "array", "items": text, "nullable": True},
        tags={"type": "object", "additionalProperties": {**text, "nullable": True}},
        open={**obj(a=text), **anything},
        port={"x-kubernetes-int-or-string": True},
        inner={**obj(a=text), "x-kubernetes-embedded-resource": True},
        whole={"type": "object", "x-kubernetes-embedded-resource": True, **anything},
        items={"type": "array", "items": obj(default={**text, "default": "a"}), "x-kubernetes-list-type": "atomic"},
        even={"type": "integer", "x-kubernetes-validations": [{"rule": "self % 2 == 0"}]},
    )
    free = {"name": "v2", "served": True, "storage": False, "schema": {"openAPIV3Schema": {**obj(a=text), **anything}}}
    define(c, version(spec), free, version(spec, "v3", False, served=False))
    custom = f"test.{c.ns}"
    document = c.until(lambda: f"{custom}.v1.Widget" in (it := c.get("/openapi/v2"))["definitions"] and it, "the kind")
    c.see("custom kinds", sorted(name for name in document["definitions"] if name.startswith(custom)))
    c.see("their paths", sorted(path for path in document["paths"] if c.ns in path))
    builtin = "api.core.v1.ConfigMap api.core.v1.ServiceSpec api.core.v1.ServicePort api.apps.v1.Deployment "
    builtin += "api.core.v1.ResourceQuotaSpec apimachinery.pkg.api.resource.Quantity "
    builtin += "apimachinery.pkg.util.intstr.IntOrString apimachinery.pkg.apis.meta.v1.ObjectMeta"
    for name in [f"{custom}.{it}" for it in ("v1.Widget", "v1.WidgetList", "v2.Widget")]:
        c.see(name.removeprefix(custom), without_descriptions(document["definitions"][name]))
    for name in builtin.split():
        c.see(name, without_descriptions(document["definitions"][f"io.k8s.{name}"]))
    patch = document["paths"]["/api/v1/namespaces/{namespace}/configmaps/{name}"]["patch"]
    c.see("a patch", [sorted(patch["consumes"]), patch["x-kubernetes-group-version-kind"], patch["operationId"]])
    for accept in ("@v1.0+protobuf", ".v1.0+protobuf"):
        c.get("/openapi/v2", headers={"Accept": f"application/com.github.proto-openapi.spec.v2{accept}"})
        c.see(accept, [c.code, c.headers["Content-Type"]])
    c.get("/openapi/v2", headers={"Accept": "text/plain"})
    c.see("another form", c.code)
    c.get("/openapi/v2", headers={"Accept": "*/*"})
    c.see("any form", c.headers["Content-Type"])

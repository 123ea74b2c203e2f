"""RBAC, impersonation and ServiceAccounts' tokens, beyond the samples in `extension`."""

import base64
import json
import time

from custom import grant, token
from harness import APPLY, configmap, pod

RBAC = "rbac.authorization.k8s.io"
DEV = {"kind": "User", "name": "dev"}
AS_DEV = {"headers": {"Impersonate-User": "dev"}}
WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"


def rule(verbs, resources, group="", names=""):
    return {
        "verbs": verbs.split(),
        "apiGroups": [group],
        "resources": resources.split(),
        "resourceNames": names.split(),
    }


def binding(name, kind, role, subject=DEV):
    reference = {"kind": kind, "name": role}
    return {"kind": "RoleBinding", "metadata": {"name": name}, "subjects": [subject], "roleRef": reference}


def may(c, verb, resource, group=""):
    name, _, part = resource.partition("/")
    attributes = {"verb": verb, "group": group, "resource": name, "subresource": part, "namespace": c.ns}
    review = {"spec": {"user": "dev", "resourceAttributes": attributes}}
    return c.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


def case_what_a_request_asks_for(c):
    c.create(configmap("a"))
    c.create(pod("p"))
    grant(
        c,
        [
            rule("get delete patch", "configmaps namespaces"),
            rule("get", "*/status"),
            rule("watch", "secrets", names="s"),
        ],
        DEV,
    )
    here = f"/api/v1/namespaces/{c.ns}"
    for method, ref, query in [
        ("GET", "configmaps/a", {}),
        ("GET", "configmaps/missing", {}),
        ("GET", "configmaps", {}),
        ("DELETE", "configmaps", {}),
        ("GET", "/api/v1/configmaps", {}),
        ("GET", "/api/v1/namespaces/default/configmaps/a", {}),
        ("GET", f"/api/v1/watch/namespaces/{c.ns}/configmaps/a", {}),
        ("GET", here, {}),
        ("GET", "/api/v1/namespaces/default", {}),
        ("GET", f"{here}/nodes", {}),
        ("GET", f"{here}/unheardof", {}),
        ("GET", "pods/p", {}),
        ("GET", "pods/p/status", {}),
        ("GET", "pods/p/log", {}),
        ("GET", "secrets", {"watch": "1", "timeoutSeconds": 1, "fieldSelector": "metadata.name=s"}),
        ("GET", "secrets", {"watch": "1", "timeoutSeconds": 1, "fieldSelector": "metadata.name!=s"}),
        ("GET", "secrets", {"fieldSelector": "metadata.name=s"}),
        ("GET", "/openapi/v3", {}),
        ("GET", "/metrics", {}),
    ]:
        c.call(method, ref, **AS_DEV, **query)
        c.see(f"{method} {ref.replace(c.ns, '<ns>')} {query}", c.code, go_on=True)
    headers = {"Content-Type": APPLY, **AS_DEV["headers"]}
    for name in ["a", "new"]:
        c.call("PATCH", f"configmaps/{name}", c.typed(configmap(name)), headers=headers, fieldManager="m")
        c.see(f"apply {name} with no right to create", c.code)


def case_default_roles(c):
    kinds = {
        "": "pods pods/log pods/exec pods/eviction pods/status secrets configmaps endpoints events services "
        "services/status serviceaccounts serviceaccounts/token resourcequotas namespaces persistentvolumeclaims",
        "apps": "deployments deployments/scale deployments/status controllerrevisions statefulsets",
        "batch": "jobs cronjobs/status",
        "coordination.k8s.io": "leases",
        "discovery.k8s.io": "endpointslices",
        "events.k8s.io": "events",
        "networking.k8s.io": "ingresses",
        RBAC: "roles rolebindings",
    }
    for role in ["view", "edit", "admin"]:
        c.create(binding(role, "ClusterRole", role))
        time.sleep(0.5)
        for group, resources in kinds.items():
            verbs = {it: [v for v in ["list", "create", "patch"] if may(c, v, it, group)] for it in resources.split()}
            c.see(f"{role} in {group}", verbs, go_on=True)


def case_all_that_the_default_roles_allow(c):
    def allowed(name):
        verbs = {}
        for it in c.get(f"/apis/{RBAC}/v1/clusterroles/{name}")["rules"] or []:
            resources = [f"{group}:{resource}" for group in it.get("apiGroups", []) for resource in it["resources"]]
            for resource in resources + it.get("nonResourceURLs", []):
                verbs.setdefault(resource, set()).update(it["verbs"])
        return sorted(f"{resource} {','.join(sorted(own))}" for resource, own in verbs.items())

    system = "aggregate-to-admin aggregate-to-edit aggregate-to-view auth-delegator basic-user discovery"
    for name in ["cluster-admin", *(f"system:{name}" for name in system.split())]:
        c.see(name, allowed(name), go_on=True)


def case_aggregation(c):
    def cluster_role(name, labels=None, **body):
        c.create({"kind": "ClusterRole", "metadata": {"name": f"{c.ns}-{name}", "labels": labels}, **body})
        c.cleanups.append(lambda: c.delete(f"/apis/{RBAC}/v1/clusterroles/{c.ns}-{name}"))

    def gathering(value):
        return {"clusterRoleSelectors": [{"matchLabels": {c.ns: value}}]}

    def rules():
        return c.get(f"/apis/{RBAC}/v1/clusterroles/{c.ns}-top").get("rules")

    cluster_role("top", aggregationRule=gathering("top"), rules=[rule("get", "secrets")])
    cluster_role("middle", {c.ns: "top"}, aggregationRule=gathering("middle"))
    cluster_role("b", {c.ns: "middle"}, rules=[rule("get", "pods"), rule("get", "services")])
    cluster_role("a", {c.ns: "top"}, rules=[rule("get", "nodes"), rule("get", "pods")])
    c.settles("gathered", rules)
    c.delete(f"/apis/{RBAC}/v1/clusterroles/{c.ns}-b")
    c.settles("one has gone", rules)


def case_escalation(c):
    held = [
        rule("get list", "pods"),
        rule("get", "secrets", names="s"),
        rule("watch", "pods"),
        rule("get", "*/scale", "apps"),
    ]
    grant(c, [*held, rule("create patch", "roles rolebindings", RBAC), rule("bind", "clusterroles", RBAC, "view")], DEV)
    wanted = {
        "from two rules": rule("get watch", "pods"),
        "one name of all": rule("get", "pods", names="p"),
        "the same name": rule("get", "secrets", names="s"),
        "another name too": rule("get", "secrets", names="s t"),
        "every name": rule("get", "secrets"),
        "every verb": rule("*", "pods"),
        "every group": rule("get", "pods", "*"),
        "a subresource": rule("get", "pods/log"),
        "one scale of all": rule("get", "deployments/scale", "apps"),
    }
    for index, (label, it) in enumerate(wanted.items()):
        c.post({"kind": "Role", "metadata": {"name": f"x{index}"}, "rules": [it]}, **AS_DEV)
        c.see(label, c.code, go_on=True)
    c.create({"kind": "Role", "metadata": {"name": "wide", "finalizers": ["a.test/b"]}, "rules": [rule("*", "*")]})
    for label, name, patch in [
        ("widened later", "x0", {"rules": [rule("delete", "pods")]}),
        ("a label on a wider one", "wide", {"metadata": {"labels": {"a": "b"}}}),
        ("only its finalizers", "wide", {"metadata": {"finalizers": None}}),
    ]:
        c.patch(f"roles/{name}", patch, **AS_DEV)
        c.see(label, c.code, go_on=True)
    for kind, role in [
        ("Role", "x0"),
        ("Role", "wide"),
        ("Role", "missing"),
        ("ClusterRole", "view"),
        ("ClusterRole", "edit"),
    ]:
        c.post(binding(role, kind, role, {"kind": "User", "name": "other"}), **AS_DEV)
        c.see(f"binding {role}", c.code, go_on=True)
    c.patch("roles/r", {"rules": [rule("patch escalate", "roles", RBAC)]})
    time.sleep(0.5)
    c.patch("roles/x0", {"rules": [rule("*", "*")]}, **AS_DEV)
    c.see("with the verb escalate", c.code)


def case_impersonation(c):
    c.create({"kind": "ServiceAccount", "metadata": {"name": "other"}})
    grant(c, [rule("impersonate", "serviceaccounts", names="other")], {"kind": "ServiceAccount", "name": "default"})
    me, other = token(c), f"system:serviceaccount:{c.ns}:other"
    for label, credentials, headers in [
        ("a user", None, {"User": "ann"}),
        ("with more", None, {"User": "ann", "Group": "g", "Uid": "7", "Extra-a.test%2Fb": "c"}),
        ("not quite an account", None, {"User": "system:serviceaccount:a:b:c"}),
        ("an account", me, {"User": other}),
        ("another account", me, {"User": f"system:serviceaccount:{c.ns}:default"}),
        ("the account in a group", me, {"User": other, "Group": "system:masters"}),
        ("the account with a uid", me, {"User": other, "Uid": "7"}),
        ("the account with an extra", me, {"User": other, "Extra-a": "b"}),
    ]:
        answer = c.call("POST", WHO, {}, token=credentials, headers={f"Impersonate-{k}": v for k, v in headers.items()})
        c.see(label, answer["status"]["userInfo"] if c.code < 300 else c.code, go_on=True)


def case_token_requests(c):
    c.create({"kind": "ServiceAccount", "metadata": {"name": "other"}})
    c.create(pod("p"))

    def bound(kind, name, **more):
        return {"boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": name, **more}}

    for label, account, spec in [
        ("defaults", "default", {}),
        ("too short", "default", {"expirationSeconds": 599}),
        ("too long", "default", {"expirationSeconds": 2**32 + 1}),
        ("no account", "missing", {}),
        ("no Pod", "default", bound("Pod", "missing")),
        ("another uid", "default", bound("Pod", "p", uid="x")),
        ("another's Pod", "other", bound("Pod", "p")),
        ("a ConfigMap", "default", bound("ConfigMap", "a")),
    ]:
        answer = c.call("POST", f"serviceaccounts/{account}/token", {"spec": spec})
        c.see(label, answer["spec"] if c.code < 300 else answer, go_on=True)

    text = token(c, expirationSeconds=600, audiences=["vault"], **bound("Pod", "p"))
    claims = json.loads(base64.urlsafe_b64decode(text.split(".")[1] + "=="))
    objects = claims["kubernetes.io"]
    c.see("claims", [claims["sub"], claims["aud"], claims["exp"] - claims["iat"], objects["pod"], objects["namespace"]])
    for audiences in [[], ["vault", "other"]]:
        status = c.call("POST", REVIEWS, {"spec": {"token": text, "audiences": audiences}})["status"]
        extra = status["user"].get("extra", {})
        c.see(f"for {audiences}", [status.get("audiences"), extra.get("authentication.kubernetes.io/pod-name")])


def case_revocation(c):
    """Each token is first used after its object has gone, since upstream remembers a good one for ten seconds."""
    secret, account = ({"kind": kind, "metadata": {"name": "x"}} for kind in ["Secret", "ServiceAccount"])
    for it in [secret, account]:
        c.create(it)
    tokens = [token(c, boundObjectRef={"apiVersion": "v1", "kind": "Secret", "name": "x"}), token(c, "x"), token(c)]
    for collection, it in [("secrets", secret), ("serviceaccounts", account)]:
        c.delete(f"{collection}/x")
        c.create(it)
    time.sleep(0.5)
    c.see("created anew", [c.outcome(c.get("/apis", token=it)) for it in tokens])

"""Admission webhooks: their configurations, what they are sent, and what comes of their answers."""

import base64
import http.server
import json
import re
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path

from custom import ANY, define, obj, version, widget
from harness import JSON_PATCH, STRATEGIC, Case, configmap, pod, service, workload

KINDS = ("Mutating", "Validating")
ALLOW = {"allowed": True}
# The admin's name differs between clusters, so the cases act as somebody else.
TESTER = {"Impersonate-User": "tester", "Impersonate-Group": "system:masters"}


def encoded(data):
    return base64.b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode()


def patched(*operations):
    return {**ALLOW, "patchType": "JSONPatch", "patch": encoded(operations)}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def denied(**status):
    return {"allowed": False, "status": status}


def rule(resources="configmaps", operations="*", groups="*", versions="*", **more):
    lists = {"resources": resources, "operations": operations, "apiGroups": groups, "apiVersions": versions}
    return {**{field: words.split(" ") for field, words in lists.items()}, **more}


def conditions(*expressions):
    return {"matchConditions": [{"name": f"c{i}", "expression": e} for i, e in enumerate(expressions)]}


def selector(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def certificate(names="IP:127.0.0.1", self_signed=False):
    """A server's TLS context, and the bundle that vouches for it."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    leaf = f"{new} -subj /CN=127.0.0.1 -keyout tls.key -out tls.crt" + (
        f" -addext subjectAltName={names}" * bool(names)
    )
    commands = [
        f"{new} -subj /CN=ca -keyout ca.key -out ca.crt",
        f"{leaf} -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE",
    ]
    with tempfile.TemporaryDirectory() as folder:
        for command in [f"{leaf} -addext basicConstraints=critical,CA:TRUE"] if self_signed else commands:
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(f"{folder}/tls.crt", f"{folder}/tls.key")
        return tls, encoded(Path(folder, "tls.crt" if self_signed else "ca.crt").read_bytes())


def by_manager(fields):
    """Upstream sorts managedFields by the second in which each was written."""
    if isinstance(fields.get("managedFields"), list):
        fields["managedFields"].sort(key=lambda entry: entry.get("manager", ""))
    return fields


class Raw:
    """A reply that is not a proper review. `edit` turns a review that allows into the body."""

    def __init__(self, edit=lambda review: review, code=200, content_type="application/json"):
        self.edit, self.code, self.content_type = edit, code, content_type


class Hooks:
    """A case's webhooks. Each is a path of a server on loopback, and sees only the case's namespace."""

    def __init__(self, c):
        self.c, self.answers, self.calls, self.in_force, self.installed = c, {}, [], set(), 0
        self.client = self.serve(*certificate())
        send = c.send
        c.send = lambda *args, headers=None, **more: send(*args, headers=TESTER | (headers or {}), **more)

    def serve(self, tls, bundle):
        hooks = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                answer = hooks.answer(self.path[1:].split("?")[0], review, self)
                raw = answer if isinstance(answer, Raw) else Raw()
                response = {"uid": review["request"]["uid"], **(ALLOW if raw is answer else answer)}
                body = raw.edit({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(raw.code)
                self.send_header("Content-Type", raw.content_type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        class Server(http.server.ThreadingHTTPServer):
            request_queue_size = 128  # validating webhooks are all called at once

            def handle_error(self, *args):
                pass  # a caller that distrusts the certificate hangs up

        server = Server(("127.0.0.1", 0), Handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[None], daemon=True).start()
        return {"url": f"https://127.0.0.1:{server.server_port}/", "caBundle": bundle}

    def answer(self, name, review, sent):
        request = review["request"]
        if name.startswith("sentinel"):
            self.in_force.add(name)
        if request.get("name") == "sentinel":
            return ALLOW
        if request["userInfo"]["username"] == "tester":
            self.calls.append((name, review, sent))
        answer = self.answers.get(name, ALLOW)
        return answer(request) if callable(answer) else answer

    def hook(self, name, answer=ALLOW, rules=None, client=None, **more):
        self.answers[name] = answer
        client = client or self.client
        return {
            "name": f"{name}.example.test",
            "clientConfig": {**client, "url": client["url"] + name},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.c.ns}},
            "rules": [rule()] if rules is None else rules,
            **more,
        }

    def install(self, kind, *hooks, suffix=""):
        """Returns once they are in force: one more webhook in the same configuration has been called."""
        c = self.c
        self.installed += 1
        name = f"sentinel{self.installed}"
        sentinel = self.hook(name, rules=[rule("secrets")], objectSelector={"matchLabels": {name: "yes"}})
        made = {"kind": f"{kind}WebhookConfiguration", "metadata": {"name": c.ns + suffix}}
        c.must(c.apply({**made, "webhooks": [sentinel, *hooks]}, "parity"))
        c.cleanups.append(lambda: c.delete(f"{kind.lower()}webhookconfigurations/{c.ns}{suffix}"))
        probe = {"kind": "Secret", "metadata": {"name": "sentinel", "labels": {name: "yes"}}}
        c.until(lambda: c.post(probe, dryRun="All") and name in self.in_force, "the webhooks to be in force")

    def both(self, *rules, **more):
        for kind in KINDS:
            self.install(kind, self.hook(kind.lower(), rules=list(rules), **more))

    def taken(self):
        calls, self.calls = self.calls, []
        return calls

    def order(self):
        return [name for name, _, _ in self.taken()]

    def called(self):
        return sorted(set(self.order()))

    def see(self, label, value, managed=False):
        return self.c.see(label, json.loads(json.dumps(value), object_hook=by_manager), managed, go_on=True)

    def see_reviews(self, label, answer, managed=False):
        """What each webhook was sent for the request that gave `answer`."""
        calls = self.taken()
        self.see(f"{label}: outcome, and who is called", [self.c.outcome(answer), [name for name, _, _ in calls]])
        for kind in KINDS:
            reviews = json.dumps([review for name, review, _ in calls if name == kind.lower()])
            self.see(f"{label}: {kind}", json.loads(re.sub(r'"gen-\w{5}"', '"gen-*"', reviews)), managed)

    def verdict(self, answer):
        """A success's code, or the whole refusal. Of a failed call's message, only the start is not Go's own."""
        if self.c.code < 300:
            return self.c.code
        status = json.loads(json.dumps(answer).replace('"message":', '"text":'))
        status = {k: v for k, v in status.items() if k not in ("kind", "apiVersion", "metadata")}
        if "denied the request" not in status["text"]:
            start = re.match(
                r'(Internal error occurred: )?((failed calling|admission) webhook "[^"]*")?', status["text"]
            )
            status = {**self.c._normal(answer), "starts": start[0]}
        return {"http": self.c.code, **status}

    def rows(self, kind, table, **shared):
        """Installs a webhook for each of {label: answer or (answer, fields)}. Yields the labels that select it."""
        hooks = []
        for i, row in enumerate(table.values()):
            answer, fields = row if isinstance(row, tuple) else (row, {})
            only = {"matchLabels": {"row": f"{self.installed}-{i}"}}
            hooks.append(self.hook("row" + str(i), answer, objectSelector=only, **shared | fields))
        self.install(kind, *hooks)
        for label, hook in zip(table, hooks):
            yield label, hook["objectSelector"]["matchLabels"]


def hooked(body):
    """Gives a case its Hooks. Each of its steps counts."""

    def case(c):
        body(c, Hooks(c))

    case.probes = True
    return case


# Configurations. These are dry runs, so nothing that they name is dialled.

GOOD = {
    "name": "a.example.test",
    "clientConfig": {"url": "https://127.0.0.1:1/"},
    "admissionReviewVersions": ["v1"],
    "sideEffects": "None",
}
SERVICE = {"namespace": "a", "name": "b"}
URLS = (
    "http://127.0.0.1/ https:// https:///a 127.0.0.1 HTTPS://127.0.0.1 https://u:p@127.0.0.1 https://127.0.0.1/?a=b "
    "https://127.0.0.1/? https://127.0.0.1/#a https://127.0.0.1/# https://127.0.0.1:x https://127.0.0.1:99999 "
    "https://127.0.0.1/%zz https://[::1]:1/a https://localhost ftp://u@/?a#b"
).split()
EXPRESSIONS = [
    "",
    " ",
    "true",
    "1",
    "'a'",
    "1 +",
    "1 + 'a' == 2",
    "nothing == 1",
    "nothing(1)",
    "object.a",
    "object.a.b == oldObject.c",
    "request.name",
    "request.dryRun",
    "request.nothing == 1",
    "request.name == 1",
    "request.uid == 'a'",
    "request.object == null",
    "request.userInfo.extra['a'][0] == request.requestKind.kind",
    "params.a == 1",
    "variables.a == 1",
    "namespaceObject.metadata.name == 'a'",
    "authorizer.path('/a').check('get').allowed()",
    "authorizer.requestResource.check('get').allowed()",
    "authorizer.nothing()",
    "quantity('1').isInteger() && 'a'.matches('a') && url('https://a').getHost() == 'a'",
    "'a'.matches('(')",
]
CHANGES = [
    *({"name": name} for name in (None, "a", "a.b", "a.b.c", "A.b.c", "a.b.c.", "a_b.c.d", "a." * 127 + "a")),
    *({"sideEffects": value} for value in (None, "", "NoneOnDryRun", "Some", "Unknown", "x")),
    *({"failurePolicy": value} for value in ("", "Ignore", "x")),
    *({"matchPolicy": value} for value in ("", "Exact", "x")),
    *({"reinvocationPolicy": value} for value in ("", "IfNeeded", "x")),
    *({"timeoutSeconds": value} for value in (-1, 0, 1, 30, 31)),
    *(
        {"admissionReviewVersions": value}
        for value in (None, [], ["v1beta1"], ["v2"], ["v2", "v1"], ["v1", "v1"], ["v1", "V 2"], ["v1", ""], ["1"])
    ),
    *({"clientConfig": {"url": url}} for url in ["", *URLS]),
    {"clientConfig": None},
    {"clientConfig": {**GOOD["clientConfig"], "service": SERVICE}},
    {"clientConfig": {**GOOD["clientConfig"], "caBundle": encoded(b"no PEM")}},
    {"clientConfig": {**GOOD["clientConfig"], "caBundle": "!"}},
    *({"clientConfig": {"service": value}} for value in ({}, {"name": "b"}, {"namespace": "A_", "name": "B_"})),
    *({"clientConfig": {"service": {**SERVICE, "port": port}}} for port in (0, 1, 65535, 65536)),
    *(
        {"clientConfig": {"service": {**SERVICE, "path": path}}}
        for path in ("", "/", "//", "a", "ab", "/a/", "/a//b", "/a.b/c-d", "/A", "/a_b", "/a?b", "/a/..")
    ),
    *({"rules": [{**rule(), field: None}]} for field in rule()),
    {"rules": [rule(), {}]},
    *({"rules": [rule(operations=words)]} for words in ("", "CONNECT", "PATCH", "create", "* CREATE", "CREATE CREATE")),
    *({"rules": [rule(groups=words)]} for words in ("", "* apps", "A_", "a a")),
    *({"rules": [rule(versions=words)]} for words in ("", "v1 ", "* v1", "A_")),
    *(
        {"rules": [rule(words)]}
        for words in (
            ",* pods,pods *,* pods/log,* *,*/*,*/* pods,pods */*,pods/* pods,pods/* pods/log,pods/log pods/*,"
            "*/log pods/log,pods/log */log,* */log,pods pods,a/b/c,pods/,/log,A_,pods * pods/log,* pods pods/log"
        ).split(",")
    ),
    *({"rules": [rule(scope=scope)]} for scope in ("", "Cluster", "Namespaced", "*", "x")),
    *(
        {field: value}
        for field in ("namespaceSelector", "objectSelector")
        for value in (
            {"matchLabels": {"a b": "c"}},
            {"matchLabels": {"a": "b c"}},
            selector("a", "In"),
            selector("a", "In", "b c"),
            selector("a", "Exists", "b"),
            selector("a", "Gt", "1"),
            selector("", "Exists"),
        )
    ),
    *({"matchConditions": [{"name": name, "expression": "true"}]} for name in ("", "a b", "a.b/C_d", "a" * 64)),
    {"matchConditions": [{"name": "a", "expression": "true"}] * 2},
    *(conditions(expression) for expression in EXPRESSIONS),
]


def configurations(c, h, kind, changes):
    def tried(*hooks, name=c.ns):
        made = {"kind": f"{kind}WebhookConfiguration", "metadata": {"name": name}, "webhooks": hooks}
        return c.post(made, dryRun="All")

    h.see("defaults", tried(GOOD))
    h.see("defaults of a Service and a rule", tried({**GOOD, "clientConfig": {"service": SERVICE}, "rules": [rule()]}))
    h.see("no webhooks", tried())
    h.see("an empty webhook", tried({}))
    h.see("the same name twice", tried(GOOD, GOOD))
    for name in ("A", "a:b", "a.b"):
        h.see(f"a configuration named {name}", c.outcome(tried(name=name)))
    for count in (64, 65):
        h.see(f"{count} conditions", c.outcome(tried(GOOD | conditions(*["true"] * count))))
    for change in changes:
        h.see(json.dumps(change), c.outcome(tried(GOOD | change)))

    at = f"{kind.lower()}webhookconfigurations/{c.ns}"
    c.create({"kind": f"{kind}WebhookConfiguration", "metadata": {"name": c.ns}, "webhooks": [GOOD]})
    c.cleanups.append(lambda: c.delete(at))
    for change in (
        {"metadata": {"labels": {"a": "b"}}},
        {"webhooks": [{"name": GOOD["name"], "timeoutSeconds": 5}]},
        {"webhooks": [{"name": GOOD["name"], "sideEffects": "Some"}]},
        {"webhooks": [{"name": GOOD["name"], "admissionReviewVersions": ["v2"]}]},
        {"webhooks": [{**GOOD, "name": "b.example.test"}]},
    ):
        answer = c.patch(at, change, STRATEGIC)
        h.see(f"generation after {json.dumps(change)}", answer["metadata"].get("generation", answer))
    table = c.get(at, headers={"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"})
    h.see("columns", [[column["name"] for column in table["columnDefinitions"]], table["rows"][0]["cells"][:-1]])


@hooked
def case_mutating_configuration(c, h):
    configurations(c, h, "Mutating", CHANGES)


@hooked
def case_validating_configuration(c, h):
    """The rules are the same, so one change to each field is enough."""
    configurations(c, h, "Validating", {next(iter(change)): change for change in CHANGES}.values())


# What a webhook is sent


@hooked
def case_review_of_writes(c, h):
    h.both(rule())

    def step(label, answer):
        h.see_reviews(label, answer, managed=True)

    step("create", c.post(configmap("a", {"k": "1"})))
    step("create, and it exists", c.post(configmap("a")))
    step("create, invalid", c.post(configmap("b", {"a b": "1"})))
    step("generateName", c.post({"kind": "ConfigMap", "metadata": {"generateName": "gen-"}}))
    own = {"uid": "mine", "creationTimestamp": "2020-01-01T00:00:00Z", "generation": 7, "selfLink": "/a"}
    step("create with uid, creationTimestamp, generation, selfLink", c.post(configmap("b", **own)))
    options = {"dryRun": "All", "fieldManager": "me", "fieldValidation": "Strict"}
    step("create with options", c.post(configmap("c"), **options))
    step("update with no resourceVersion", c.put(configmap("a", {"k": "2"})))
    step("update that changes nothing", c.put(c.get("configmaps/a")))
    step("update with options", c.put(configmap("a"), **options))
    step("update, stale", c.put(configmap("a", resourceVersion="1")))
    step("update, absent", c.put(configmap("z")))
    step("merge patch", c.patch("configmaps/a", {"data": {"k": "3"}}))
    step("JSON patch with options", c.patch("configmaps/a", [add("/data/j", "1")], JSON_PATCH, **options))
    step("patch, absent", c.patch("configmaps/z", {}))
    step("apply that creates", c.apply(configmap("d", {"k": "1"}), "one"))
    step("apply that conflicts", c.apply(configmap("d", {"k": "2"}), "two"))
    step("apply with force", c.apply(configmap("d", {"k": "2"}), "two", force="true"))
    step("get", c.get("configmaps/a"))


@hooked
def case_review_of_deletes(c, h):
    for name in "abcd":
        c.create(configmap(name, labels={"set": str(name in "cd")}))
    c.create(configmap("held", finalizers=["example.test/hold"]))
    h.both(rule())
    h.see_reviews("dry run", c.delete("configmaps/a", dryRun="All"))
    h.see_reviews("wrong precondition", c.delete("configmaps/a", {"preconditions": {"uid": "other"}}))
    h.see_reviews("delete", c.delete("configmaps/a"))
    h.see_reviews("absent", c.delete("configmaps/a"))
    h.see_reviews("options", c.delete("configmaps/b", {"gracePeriodSeconds": 5, "propagationPolicy": "Background"}))
    h.see_reviews("collection of two", c.delete("configmaps", labelSelector="set=True"))
    h.see_reviews("collection of none", c.delete("configmaps", labelSelector="set=True"))
    h.see_reviews("held by a finalizer", c.delete("configmaps/held"))
    h.see_reviews("held, again", c.delete("configmaps/held"))
    h.see_reviews("the last finalizer goes", c.patch("configmaps/held", {"metadata": {"finalizers": None}}))


@hooked
def case_review_of_pods(c, h):
    h.both(rule("pods pods/*"))
    h.see_reviews("create", c.post(pod("a", nodeName=None, schedulerName="nobody")))
    binding = {"kind": "Binding", "metadata": {"name": "a"}, "target": {"kind": "Node", "name": "node-a"}}
    h.see_reviews("binding", c.post(binding, "pods/a/binding"))
    h.see_reviews(
        "status, with a spec", c.patch("pods/a/status", {"spec": {"hostname": "x"}, "status": {"reason": "x"}})
    )
    h.see_reviews("patch, with a status", c.patch("pods/a", {"status": {"reason": "y"}}))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}}
    h.see_reviews("eviction, dry run", c.post(eviction, "pods/a/eviction", dryRun="All"))
    h.see_reviews("eviction", c.post(eviction, "pods/a/eviction"))
    h.see_reviews("delete at once", c.delete("pods/a", gracePeriodSeconds=0))


@hooked
def case_review_of_scale(c, h):
    c.create(workload("ReplicaSet", replicas=0))
    c.until(lambda: c.get("replicasets/web")["status"].get("observedGeneration"), "the ReplicaSet's status")
    h.both(rule("replicasets replicasets/scale"))
    h.see_reviews("patch of scale", c.patch("replicasets/web/scale", {"spec": {"replicas": 1}}, dryRun="All"))
    scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web"}, "spec": {"replicas": 2}}
    h.see_reviews("update of scale", c.put(scale, "replicasets/web/scale", dryRun="All"))
    h.see_reviews("patch of the spec", c.patch("replicasets/web", {"spec": {"replicas": 1}}, dryRun="All"))
    h.see_reviews("create", c.post(workload("ReplicaSet", "other", replicas=0), dryRun="All"))
    h.answers["mutating"] = patched(add("/spec/replicas", 3))
    h.see("a patched Scale", c.put(scale, "replicasets/web/scale")["spec"])
    h.see("is stored", c.get("replicasets/web")["spec"]["replicas"])


@hooked
def case_review_of_other_kinds(c, h):
    mine = {"case": c.ns}
    at = define(c, version(obj(n={"type": "integer", "default": 1}), subresources={"status": {}}))
    resources = "namespaces clusterroles services events leases widgets widgets/status localsubjectaccessreviews"
    h.both(rule(resources), namespaceSelector={}, objectSelector={"matchLabels": mine})

    def labelled(kind, name, **body):
        return {"kind": kind, **body, "metadata": {"name": name, "labels": mine}}

    h.see_reviews("Namespace", c.post(labelled("Namespace", c.ns + "-b"), dryRun="All"))
    h.see_reviews("Namespace, patch", c.patch(f"namespaces/{c.ns}", {"metadata": {"labels": mine}}, dryRun="All"))
    h.see_reviews("ClusterRole", c.post(labelled("ClusterRole", c.ns), dryRun="All"))
    h.see_reviews("Service", c.post(labelled("Service", "a", spec=service(selector=None)["spec"])))
    h.see_reviews("Event", c.post(labelled("Event", "a", involvedObject={"namespace": c.ns})))
    h.see_reviews("update that creates a Lease", c.put(labelled("Lease", "a")))
    custom = {**widget(c, {"junk": 1}, status={"a": 1}), **labelled("Widget", "a")}
    h.see_reviews("custom, with a default, an unknown field and a status", c.post(custom, at))
    h.see_reviews("custom, status", c.patch(at + "/a/status", {"status": {"a": 2}}))
    h.answers["mutating"] = patched(add("/spec", {"junk": 2}))
    h.see_reviews("custom, patched to {junk: 2}", c.patch(at + "/a", {"spec": {"n": 5}}))
    h.answers["mutating"] = patched(add("/spec/n", "x"))
    h.see_reviews("custom, patched to break the schema", c.patch(at + "/a", {"spec": {"n": 5}}))


@hooked
def case_review_versions(c, h):
    def bare(review):
        return {"response": ALLOW}

    old = {"admissionReviewVersions": ["v1beta1"]}
    patch = encoded([add("/data", {"k": "1"})])
    table = {
        "v1, timeout 7": (ALLOW, {"timeoutSeconds": 7}),
        "v1beta1": (ALLOW, old),
        "v2, v1beta1, v1": (ALLOW, {"admissionReviewVersions": ["v2", "v1beta1", "v1"]}),
        "v1beta1, a reply with no kind and no uid": (Raw(bare), old),
        "v1beta1, a patch with no patchType": ({**ALLOW, "patch": patch}, old),
    }
    for kind in KINDS:
        for label, labels in h.rows(kind, table):
            answer = c.post(configmap("a", labels=labels), dryRun="All")
            sent = [[r["apiVersion"], s.path, s.headers["Content-Type"], sorted(r["request"])] for _, r, s in h.taken()]
            h.see(f"{kind}: {label}", [h.verdict(answer), answer.get("data"), sent])


# Which webhooks are called. Each is named for what it asks for, and each step lists those that were.


@hooked
def case_rules(c, h):
    mine = {"case": c.ns}
    c.create(pod("a", labels=mine))
    rules = {
        "all": [rule("*/*")],
        "star": [rule("*")],
        "pods": [rule("pods")],
        "pods-star": [rule("pods/*")],
        "pods-status": [rule("pods/status")],
        "star-status": [rule("*/status")],
        "upper-case": [rule("Pods")],
        "core": [rule("*", groups="")],
        "apps": [rule("*", groups="apps")],
        "v2": [rule("*", versions="v2")],
        "create": [rule("*", "CREATE")],
        "update-delete": [rule("*", "UPDATE DELETE")],
        "connect": [rule("*/*", "CONNECT")],
        "cluster": [rule("*/*", scope="Cluster")],
        "namespaced": [rule("*/*", scope="Namespaced")],
        "two-rules": [rule("pods", "DELETE"), rule("replicasets", "CREATE")],
        "no-rules": [],
    }
    only = {"namespaceSelector": {}, "objectSelector": {"matchLabels": mine}}
    h.install("Validating", *(h.hook(name, rules=listed, **only) for name, listed in rules.items()))
    label, dry = {"metadata": {"labels": mine}}, {"dryRun": "All"}
    for name, request in {
        "create a Pod": lambda: c.post(pod("b", labels=mine), **dry),
        "patch a Pod": lambda: c.patch("pods/a", {}, **dry),
        "patch its status": lambda: c.patch("pods/a/status", {}, **dry),
        "delete it": lambda: c.delete("pods/a", **dry),
        "create a ReplicaSet": lambda: c.post(
            {**workload("ReplicaSet"), "metadata": {"name": "a", "labels": mine}}, **dry
        ),
        "create a ClusterRole": lambda: c.post(
            {"kind": "ClusterRole", "metadata": {"name": c.ns, "labels": mine}}, **dry
        ),
        "patch a Namespace": lambda: c.patch(f"namespaces/{c.ns}", label, **dry),
        "create a webhook configuration": lambda: c.post(
            {"kind": "MutatingWebhookConfiguration", "metadata": {"name": c.ns, "labels": mine}}, **dry
        ),
        "create a ValidatingAdmissionPolicyBinding": lambda: c.post(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingAdmissionPolicyBinding",
                "metadata": {"name": c.ns, "labels": mine},
                "spec": {"policyName": "a", "validationActions": ["Deny"]},
            },
            "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
            **dry,
        ),
    }.items():
        h.see(name, [c.outcome(request()), h.called()])


@hooked
def case_configurations_are_exempt(c, h):
    mine = {"case": c.ns}
    h.both(rule("*/*", groups="admissionregistration.k8s.io"), objectSelector={"matchLabels": mine})
    h.answers |= {"mutating": denied(), "validating": denied()}
    for kind in KINDS:
        at = f"{kind.lower()}webhookconfigurations/{c.ns}-b"
        made = c.post({"kind": f"{kind}WebhookConfiguration", "metadata": {"name": c.ns + "-b", "labels": mine}})
        outcomes = [c.outcome(made), c.outcome(c.patch(at, {"webhooks": [GOOD]})), c.outcome(c.delete(at))]
        h.see(f"{kind}: create, patch, delete", [outcomes, h.called()])


@hooked
def case_object_selector(c, h):
    c.create(configmap("red", labels={"colour": "red"}))
    c.create(configmap("plain"))
    c.create({**workload("ReplicaSet", replicas=0), "metadata": {"name": "red", "labels": {"colour": "red"}}})
    selectors = {
        "any": {},
        "red": {"matchLabels": {"colour": "red"}},
        "not-red": selector("colour", "NotIn", "red"),
        "coloured": selector("colour", "Exists"),
        "colourless": selector("colour", "DoesNotExist"),
    }
    rules = [rule("configmaps replicasets/scale")]
    h.install("Validating", *(h.hook(name, rules=rules, objectSelector=s) for name, s in selectors.items()))

    def paint(name, colour):
        return c.patch(f"configmaps/{name}", {"metadata": {"labels": {"colour": colour}}}, dryRun="All")

    for label, request in {
        "create red": lambda: c.post(configmap("a", labels={"colour": "red"})),
        "create plain": lambda: c.post(configmap("b")),
        "red to blue": lambda: paint("red", "blue"),
        "red to plain": lambda: paint("red", None),
        "plain to red": lambda: paint("plain", "red"),
        "delete red": lambda: c.delete("configmaps/red"),
        "scale of red": lambda: c.patch("replicasets/red/scale", {}),
    }.items():
        h.see(label, [c.outcome(request()), h.called()])
    h.install(
        "Mutating",
        h.hook("red-before", objectSelector=selectors["red"], reinvocationPolicy="IfNeeded"),
        h.hook("paints-red", patched(add("/metadata/labels", {"colour": "red"}))),
        h.hook("red-after", objectSelector=selectors["red"]),
    )
    h.see("create plain, which a webhook paints", [c.outcome(c.post(configmap("c"))), h.called()])


@hooked
def case_namespace_selector(c, h):
    mine, other = {"case": c.ns}, c.ns + "-b"
    c.create({"kind": "Namespace", "metadata": {"name": other, "labels": {"colour": "red", **mine}}})
    selectors = {
        "any": {},
        "red": {"matchLabels": {"colour": "red"}},
        "not-red": selector("colour", "NotIn", "red"),
        "named-c": {"matchLabels": {"kubernetes.io/metadata.name": c.ns + "-c"}},
    }
    shared = {"rules": [rule("*/*")], "objectSelector": {"matchLabels": mine}}
    h.install("Validating", *(h.hook(name, namespaceSelector=s, **shared) for name, s in selectors.items()))

    def create(kind, name, at=None, **labels):
        return c.post({"kind": kind, "metadata": {"name": name, "labels": mine | labels}}, at, dryRun="All")

    blue = {"metadata": {"labels": {"colour": "blue"}}}
    for label, request in {
        "red object in a plain namespace": lambda: create("ConfigMap", "a", colour="red"),
        "object in a red namespace": lambda: create("ConfigMap", "a", f"/api/v1/namespaces/{other}/configmaps"),
        "object in no namespace": lambda: create("ConfigMap", "a", f"/api/v1/namespaces/{c.ns}-z/configmaps"),
        "cluster-scoped object": lambda: create("ClusterRole", c.ns),
        "create red namespace c": lambda: create("Namespace", c.ns + "-c", colour="red"),
        "create plain namespace d": lambda: create("Namespace", c.ns + "-d"),
        "namespace from red to blue": lambda: c.patch(f"namespaces/{other}", blue, dryRun="All"),
        "the same through status": lambda: c.patch(f"namespaces/{other}/status", blue, dryRun="All"),
        "delete red namespace": lambda: c.delete(f"namespaces/{other}", dryRun="All"),
    }.items():
        h.see(label, [c.outcome(request()), h.called()])


@hooked
def case_match_conditions(c, h):
    broken = "object.data.absent == 'x'"
    in_here = f"authorizer.serviceAccount('{c.ns}', 'default')"
    listed = [
        ["true"],
        ["true", "false"],
        ["object.data.k == '1' && object.metadata.name == 'a' && object.kind == 'ConfigMap'"],
        ["oldObject == null"],
        ["has(object.metadata.uid)"],
        ["request.operation == 'CREATE' && request.name == 'a' && request.dryRun"],
        ["request.resource.resource == 'configmaps' && request.requestKind.group == ''"],
        ["request.userInfo.username == 'tester' && 'system:masters' in request.userInfo.groups"],
        ["request.options.kind == 'CreateOptions'"],
        ["request.subResource == ''"],
        ["has(request.subResource)"],
        ["namespaceObject == null"],
        ["object.?data.?absent.orValue('') == ''"],
        [broken],
        [broken, "false"],
        ["false", broken],
        ["true", broken],
        ["authorizer.requestResource.check('delete').allowed()"],
        ["authorizer.group('apps').resource('deployments').subresource('scale').name('a').check('get').allowed()"],
        [f"{in_here}.group('').resource('secrets').namespace('default').check('get').allowed()"],
        [f"{in_here}.path('/apis').check('get').allowed()"],
        [f"{in_here}.path('/metrics').check('get').errored()"],
    ]
    table = {" AND ".join(row).replace(c.ns, "<ns>"): (ALLOW, conditions(*row)) for row in listed}
    table[f"{broken}, with failurePolicy Ignore"] = (ALLOW, {**conditions(broken), "failurePolicy": "Ignore"})
    for kind in KINDS:
        for label, labels in h.rows(kind, table):
            answer = c.post(configmap("a", {"k": "1"}, labels=labels), dryRun="All")
            h.see(f"{kind}: {label}", {"outcome": c.outcome(answer), "called": bool(h.called())})


def versions_seen(h):
    fields = ("kind", "requestKind", "resource", "requestResource", "subResource", "requestSubResource")
    return {
        name: {field: review["request"].get(field) for field in fields}
        | {
            field: sent and {"apiVersion": sent["apiVersion"], "spec": sent["spec"]}
            for field in ("object", "oldObject")
            for sent in [review["request"][field]]
        }
        for name, review, _ in h.taken()
    }


@hooked
def case_match_policy(c, h):
    def hook(name, versions, answer=ALLOW, **more):
        return h.hook(name, answer, [rule("horizontalpodautoscalers", versions=versions)], **more)

    h.install(
        "Validating",
        hook("v1-equivalent", "v1"),
        hook("v1-exact", "v1", matchPolicy="Exact"),
        hook("v2-equivalent", "v2"),
        hook("v2-exact", "v2", matchPolicy="Exact"),
        hook("either", "v1 v2"),
        hook("v1-if-object-is-v1", "v1", **conditions("object.apiVersion == 'autoscaling/v1'")),
    )
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 3}
    made = {"kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec}
    v1 = f"/apis/autoscaling/v1/namespaces/{c.ns}/horizontalpodautoscalers"
    h.see("create as v2", [c.outcome(c.post(made, dryRun="All")), versions_seen(h)])
    h.see("create as v1", [c.outcome(c.post({**made, "apiVersion": "autoscaling/v1"}, v1)), versions_seen(h)])
    h.see("patch as v1", [c.outcome(c.patch(v1 + "/a", {"spec": {"maxReplicas": 4}}, dryRun="All")), versions_seen(h)])
    h.install("Mutating", hook("patches-v1", "v1", patched(add("/spec/targetCPUUtilizationPercentage", 33))))
    h.see("create as v2, patched as v1", c.post({**made, "metadata": {"name": "b"}}, dryRun="All"))


@hooked
def case_match_policy_of_custom_kinds(c, h):
    status = {"subresources": {"status": {}}}
    at = define(c, version(ANY, **status), version(ANY, "v2", False, **status))

    def hook(name, versions, answer=ALLOW, **more):
        return h.hook(name, answer, [rule("widgets widgets/status", groups=f"{c.ns}.test", versions=versions)], **more)

    h.install("Mutating", hook("patches-v2", "v2", patched(add("/spec/patched", True))))
    h.install("Validating", hook("v1-equivalent", "v1"), hook("v2-exact", "v2", matchPolicy="Exact"))
    h.see("create as v1", [c.post(widget(c, {"n": 1}), at), versions_seen(h)])
    h.see("status as v1", [c.outcome(c.patch(at + "/a/status", {"status": {"n": 1}})), versions_seen(h)])
    h.see("patch as v2", [c.patch(at.replace("/v1/", "/v2/") + "/a", {"spec": {"n": 2}}), versions_seen(h)])


@hooked
def case_events_of_both_groups(c, h):
    h.install(
        "Validating",
        *(h.hook(n, rules=[rule("events", groups=g)]) for n, g in [("core", ""), ("new", "events.k8s.io")]),
    )
    event = {"kind": "Event", "metadata": {"name": "a"}, "involvedObject": {"namespace": c.ns}, "reason": "A"}
    h.see("create in the core group", c.outcome(c.post(event)))
    h.see("reviews", {name: review["request"] for name, review, _ in h.taken()})


# Order


def appends(letter):
    return lambda request: patched(add("/data/trail", request["object"]["data"]["trail"] + letter))


@hooked
def case_order(c, h):
    h.install("Mutating", h.hook("z", appends("z")), h.hook("y", appends("y")), suffix="-b")
    h.install("Mutating", h.hook("x", appends("x")), suffix="-a")
    h.install("Validating", h.hook("check"))
    made = configmap("a", {"trail": "-"})
    h.see("configuration b holds z, y; then a is made with x", [c.post(made, dryRun="All")["data"], h.order()])
    h.answers["z"] = denied(message="no")
    h.see("z denies", [h.verdict(c.post(made)), h.order()])


@hooked
def case_reinvocation(c, h):
    again = {"reinvocationPolicy": "IfNeeded"}
    same, label = patched(add("/data/k", "1")), patched(add("/metadata/annotations", {"a": "b"}))
    for name, hooks in {
        "a(IfNeeded) appends, alone": [(appends("a"), again)],
        "a(IfNeeded) appends, b allows": [(appends("a"), again), (ALLOW, {})],
        "a(IfNeeded) allows, b appends": [(ALLOW, again), (appends("b"), {})],
        "a appends, b(IfNeeded) appends": [(appends("a"), {}), (appends("b"), again)],
        "both IfNeeded, both append": [(appends("a"), again), (appends("b"), again)],
        "both IfNeeded, a annotates, b appends": [(label, again), (appends("b"), again)],
        "a(IfNeeded) allows, b's patch changes nothing": [(ALLOW, again), (same, {})],
        "a(IfNeeded, while the trail is -) allows, b appends": [
            (ALLOW, again | conditions("object.data.trail == '-'")),
            (appends("b"), {}),
        ],
    }.items():
        h.install("Mutating", *(h.hook(letter, answer, **more) for letter, (answer, more) in zip("ab", hooks)))
        h.see(name, [c.post(configmap("a", {"trail": "-", "k": "1"}), dryRun="All")["data"]["trail"], h.order()])


@hooked
def case_defaults_after_a_patch(c, h):
    sidecar = patched(add("/spec/containers/-", {"name": "side", "image": "side", "ports": [{"containerPort": 1}]}))
    rules = [rule("pods")]
    h.install(
        "Mutating",
        h.hook("before", rules=rules, reinvocationPolicy="IfNeeded"),
        h.hook("injects", sidecar, rules),
        h.hook("after", rules=rules),
    )
    h.see("the Pod", c.post(pod("a")), managed=True)
    seen = [[name, review["request"]["object"]["spec"]["containers"][1:]] for name, review, _ in h.taken()]
    h.see("the sidecar, as each webhook saw it", seen)
    for label, operation in {
        "dnsPolicy removed": {"op": "remove", "path": "/spec/dnsPolicy"},
        "tolerations removed": {"op": "remove", "path": "/spec/tolerations"},
        "a quantity of 1000m": add("/spec/containers/0/resources", {"limits": {"cpu": "1000m"}}),
        "an account that is absent": add("/spec/serviceAccountName", "absent"),
        "a status": add("/status", {"phase": "Running"}),
    }.items():
        h.answers["injects"] = patched(operation)
        answer = c.post(pod("b"), dryRun="All")
        h.see(label, [answer, h.order()])


# What comes of an answer


@hooked
def case_denials(c, h):
    details = {"name": "n", "kind": "k", "causes": [{"reason": "FieldValueInvalid", "message": "bad", "field": "a.b"}]}
    statuses = [
        {},
        {"message": "no"},
        {"reason": "Because"},
        {"reason": "Forbidden", "message": "no"},
        *({"code": code, "message": "no"} for code in (200, 302, 400, 403, 404, 409, 418, 500)),
        {"code": 409, "reason": "Conflict", "message": "no"},
        {"code": 422, "reason": "Invalid", "message": "no", "details": details},
        {"status": "Success", "message": "no"},
        {"message": 'two\nlines, "quoted"'},
    ]
    table = {json.dumps(status): denied(**status) for status in statuses} | {
        "no status": {"allowed": False},
        "nothing but a uid": {},
        "with failurePolicy Ignore": (denied(message="no"), {"failurePolicy": "Ignore"}),
        "allowed, with a failure as its status": {**denied(code=403, message="no"), **ALLOW},
        "denied, with a patch": {**patched(add("/data", {})), **denied(message="no")},
    }
    for kind in KINDS:
        for label, labels in h.rows(kind, table):
            h.see(f"{kind}: {label}", h.verdict(c.post(configmap("a", labels=labels), dryRun="All")))


@hooked
def case_denied_verbs(c, h):
    for name in "ab":
        c.create(configmap(name, labels={"set": "yes"}))
    for kind in KINDS:
        h.install(kind, h.hook("no", denied(code=409, reason="Conflict", message="no")))
        for label, request in {
            "update": lambda: c.put(configmap("a", {"k": "1"})),
            "patch": lambda: c.patch("configmaps/a", {"data": {"k": "1"}}),
            "apply": lambda: c.apply(configmap("c"), "me"),
            "delete": lambda: c.delete("configmaps/a"),
            "deletecollection": lambda: c.delete("configmaps", labelSelector="set"),
        }.items():
            h.see(f"{kind}: {label}, denied as a Conflict", [h.verdict(request()), h.order()])
        h.install(kind)
    h.see("nothing changed", c.get("configmaps", labelSelector="set")["items"])


def with_response(**fields):
    return Raw(lambda review: {**review, "response": review["response"] | fields})


@hooked
def case_bad_replies(c, h):
    good = encoded([add("/data", {"k": "1"})])
    table = {
        "wrong uid": with_response(uid="other"),
        "no response": Raw(lambda review: {**review, "response": None}),
        "no kind": Raw(lambda review: {"response": review["response"]}),
        "another version": Raw(lambda review: {**review, "apiVersion": "admission.k8s.io/v1beta1"}),
        "an unknown field": with_response(junk=1),
        "allowed is a string": with_response(allowed="true"),
        "not JSON": Raw(lambda review: b"<html>"),
        "empty": Raw(lambda review: b""),
        "as text/plain": Raw(content_type="text/plain"),
        "as text/html": Raw(content_type="text/html"),
        "with a charset": Raw(content_type="application/json; charset=utf-8"),
        **{f"HTTP {code}": Raw(code=code) for code in (201, 400, 403, 404, 500)},
        "a good patch": with_response(patch=good, patchType="JSONPatch"),
        "a patch with no patchType": with_response(patch=good),
        "a patchType with no patch": with_response(patchType="JSONPatch"),
        "another patchType": with_response(patch=good, patchType="MergePatch"),
        "a patch that is not base64": with_response(patch="!", patchType="JSONPatch"),
        "a patch that is not JSON": with_response(patch=encoded(b"{"), patchType="JSONPatch"),
        "a patch that is an object": with_response(patch=encoded({}), patchType="JSONPatch"),
        "a patch that is null": with_response(patch=encoded(None), patchType="JSONPatch"),
        "a patch of no operations": patched(),
        "a patch that does not apply": patched({"op": "remove", "path": "/absent"}),
        "a patch to the wrong type": patched(add("/data", 1)),
    }
    for kind in KINDS:
        for policy in ("Fail", "Ignore"):
            for label, labels in h.rows(kind, table, failurePolicy=policy):
                answer = c.post(configmap("a", labels=labels), dryRun="All")
                h.see(f"{kind}, {policy}: {label}", [h.verdict(answer), answer.get("data")])


@hooked
def case_connections(c, h):
    self_signed, other = h.serve(*certificate(self_signed=True)), certificate()[1]
    clients = {
        "another authority": {**h.client, "caBundle": other},
        "no caBundle": {"url": h.client["url"]},
        "a caBundle that is not PEM": {**h.client, "caBundle": encoded(b"junk")},
        "two authorities, the second right": {
            **h.client,
            "caBundle": encoded(base64.b64decode(other) + base64.b64decode(h.client["caBundle"])),
        },
        "self-signed with CA:TRUE, and its own bundle": self_signed,
        "self-signed with CA:TRUE, and another's bundle": {**self_signed, "caBundle": other},
        "self-signed, for another name": h.serve(*certificate("DNS:other.test", self_signed=True)),
        "for another name": h.serve(*certificate("DNS:other.test")),
        "only a common name": h.serve(*certificate(None)),
    }
    table = {label: (ALLOW, {"client": client}) for label, client in clients.items()}
    released = threading.Event()
    c.cleanups.append(released.set)
    table["no answer within the timeout"] = (lambda request: released.wait() and ALLOW, {"timeoutSeconds": 1})
    table["hangs up"] = Raw(lambda review: review["absent"])
    for policy in ("Fail", "Ignore"):
        for label, labels in h.rows("Validating", table, failurePolicy=policy):
            answer = c.post(configmap("a", labels=labels), dryRun="All")
            h.see(f"{policy}: {label}", {"outcome": h.verdict(answer), "called": bool(h.called())})


@hooked
def case_patches(c, h):
    c.create(configmap("old", {"k": "1"}))
    h.install("Mutating", h.hook("patch"))
    manager = {"manager": "hook", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    for operation in [
        add("/data/added", "1"),
        add("/data/k", "changed"),
        {"op": "remove", "path": "/data/k"},
        {"op": "replace", "path": "/data/absent", "value": "1"},
        {"op": "test", "path": "/data/k", "value": "other"},
        add("/metadata/labels/a", "b"),
        add("/data/a b", "1"),
        add("/junk", 1),
        add("/kind", "Secret"),
        add("/apiVersion", "v2"),
        add("/metadata/name", "renamed"),
        add("/metadata/namespace", "default"),
        {"op": "remove", "path": "/metadata/namespace"},
        add("/metadata/uid", "00000000-0000-0000-0000-000000000000"),
        add("/metadata/resourceVersion", "1"),
        add("/metadata/generation", 7),
        add("/metadata/deletionTimestamp", "2020-01-01T00:00:00Z"),
        add("/metadata/finalizers", ["example.test/hold"]),
        {"op": "remove", "path": "/metadata/managedFields"},
        add("/metadata/managedFields", [{}]),
        add("/metadata/managedFields", [{**manager, "fieldsV1": {"f:data": {"f:k": {}}}}]),
        add("/metadata/managedFields/0/operation", "Junk"),
    ]:
        h.answers["patch"] = patched(operation)
        options = {"dryRun": "All", "fieldValidation": "Strict"}
        for verb, write, name in (("create", c.post, "new"), ("update", c.put, "old")):
            answer = write(configmap(name, {"k": "2"}), **options)
            seen = {"answer": answer, "warned": "Warning" in c.headers}
            h.see(f"{verb}: {json.dumps(operation)}", seen, managed=True)
    h.answers["patch"] = patched(add("/data/added", "1"))
    h.see("apply: adds a key", c.apply(configmap("applied", {"k": "1"}), "me"), managed=True)
    h.answers["patch"] = patched(add("/data/k", "1"))
    before = c.revision("configmaps/old")
    c.patch("configmaps/old", {"data": {"k": "2"}})
    h.see("a patch that the webhook undoes keeps the revision", c.revision("configmaps/old") == before)
    h.see("delete: a patch", h.verdict(c.delete("configmaps/old", dryRun="All")))
    h.answers["patch"] = patched()
    h.see("delete: a patch of no operations", h.verdict(c.delete("configmaps/old")))
    h.answers["patch"] = patched(add("/metadata/name", "named"))
    h.see("create with no name, which the webhook gives", c.post({"kind": "ConfigMap", "metadata": {}}))


@hooked
def case_warnings(c, h):
    h.both(rule())

    def warned(mutating, validating=ALLOW):
        h.answers |= {"mutating": mutating, "validating": validating}
        return [c.outcome(c.post(configmap("a"), dryRun="All")), c.headers.get_all("Warning")]

    def warns(*texts):
        return {**ALLOW, "warnings": texts}

    h.see("from both, and repeated", warned(warns("b", "a", "b"), warns("a", "c")))
    h.see("with a denial", warned(warns("a"), {**denied(), "warnings": ["b"]}))
    for text in ("", 'a "b" \\ c', "a\nb", "a\tb", " a ", "é"):
        h.see(json.dumps(text), warned(warns(text)))
    for count, size in ((1, 300), (1, 5000), (20, 300)):
        code, headers = warned(warns(*(f"{i:02}".ljust(size, "x") for i in range(count))))
        h.see(f"lengths of the headers for {count} of {size} characters", [code, [len(text) for text in headers]])
    h.answers["mutating"] = warns("a")
    for verb, request in {
        "create": lambda: c.post(configmap("a")),
        "patch": lambda: c.patch("configmaps/a", {}),
        "delete": lambda: c.delete("configmaps/a"),
    }.items():
        h.see(verb, [c.outcome(request()), c.headers.get_all("Warning")])


@hooked
def case_calling_back(c, h):
    def inner():
        other = Case(c.cluster, None)
        other.ns = c.ns
        c.cleanups.append(other.connection.close)
        return other

    def leaves_a_note(kind):
        def answer(request):
            other, name = inner(), request["name"]
            if name != "a":
                return ALLOW
            other.get("configmaps/a")
            note = configmap(f"{kind}-{request['operation']}".lower(), {"get": str(other.code)})
            return {"allowed": other.outcome(other.post(note)) == 201}

        return answer

    h.both(rule(), sideEffects="NoneOnDryRun")
    h.answers |= {kind.lower(): leaves_a_note(kind) for kind in KINDS}
    outcomes = [c.outcome(c.post(configmap("a"))), c.outcome(c.patch("configmaps/a", {"data": {"k": "1"}}))]
    h.see("create, patch, delete", [*outcomes, c.outcome(c.delete("configmaps/a"))])
    notes = {
        m["metadata"]["name"]: m["data"]["get"] for m in c.get("configmaps")["items"] if "get" in m.get("data", {})
    }
    h.see("what each webhook's own get found", notes)

    def meddles_once(name):
        pending = [{"data": {"meddled": "yes"}}]

        def answer(request):
            if pending:
                inner().patch(f"configmaps/{name}", pending.pop())
            return ALLOW

        return answer

    for kind in KINDS:
        for verb, request in {
            "patch": lambda made: c.patch(f"configmaps/{made['metadata']['name']}", {"data": {"k": "2"}}),
            "update": lambda made: c.put({**made, "data": {"k": "2"}}),
            "delete": lambda made: c.delete(f"configmaps/{made['metadata']['name']}"),
        }.items():
            h.answers |= {"mutating": ALLOW, "validating": ALLOW}
            name = f"{kind}-meddles-in-{verb}".lower()
            made = c.create(configmap(name, {"k": "1"}))
            h.taken()
            h.answers[kind.lower()] = meddles_once(name)
            outcome = c.outcome(request(made))
            stored = c.get(f"configmaps/{name}").get("data")
            h.see(f"{kind} webhook changes the object during a {verb}", [outcome, stored, h.order()])


# Controllers go through webhooks too.


@hooked
def case_pods_of_a_replica_set(c, h):
    seen = []

    def injects(request):
        seen.append(request)
        return patched(add("/metadata/labels/injected", "yes"))

    h.install("Mutating", h.hook("inject", injects, [rule("pods", "CREATE")]))
    c.create(workload("ReplicaSet", replicas=2))
    c.until(lambda: len(c.names("pods")) == 2, "the Pods")
    h.see("labels", [made["metadata"]["labels"] for made in c.get("pods")["items"]])
    metadata = seen[0]["object"]["metadata"]
    h.see("review", [seen[0].get("name"), seen[0]["namespace"], seen[0]["dryRun"], metadata])


@hooked
def case_pods_that_are_refused(c, h):
    h.install("Validating", h.hook("refuse", denied(code=403, message="not today"), [rule("pods", "CREATE")]))
    c.create(workload("ReplicaSet", replicas=1))

    def failures():
        return c.get("replicasets/web")["status"].get("conditions")

    h.see("condition", [{**found, "text": found["message"]} for found in c.until(failures, "a condition")])
    event = c.until(lambda: c.get("events", fieldSelector="reason=FailedCreate")["items"], "an Event")[0]
    h.see("Event", {"type": event["type"], "about": event["involvedObject"]["kind"], "text": event["message"]})
    h.see("no Pods", c.names("pods"))
    h.answers["refuse"] = ALLOW
    c.until(lambda: c.names("pods") and not failures(), "the controller to try again, though no object has changed")
    h.see("once the webhook relents", len(c.names("pods")))

"""`kicksled up -f`, beside `kubectl apply -f`."""

import base64
import json
import shutil
import sys

from cluster import OwnClusterTest

AWKWARD = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: a, annotations: {empty: }, uid: other, resourceVersion: "7"}
unknown:
data:
  gone:
  twice: first
  twice: last
  <<: {merged: "yes"}
  0x10: "tight"# note
---# note
apiVersion: apps/v1
kind: Deployment
metadata: {name: a}
spec:
  selector: {matchLabels: &labels {app: a}}
  template:
    metadata: {labels: *labels}
    spec:
      hostNetwork: off
      imagePullSecrets: [{name: a}, {name: a}]
      containers:
      - name: main
        image: none
        command: [cat, -]
        env: [{name: MODE, value: base}, {name: MODE, value: override}]
        ports: [{containerPort: 80}, {containerPort: 80.0, name: again}]
        resources: {limits: {cpu: , memory: 1e9}}
status: {conditions: [{type: A}, {type: A}]}
"""

# It is slow to start, and has no readiness probe to say so.
SERVER = """
import base64, http.server, json, ssl, sys, time

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["content-length"])))
        patch = base64.b64encode(b'[{"op": "add", "path": "/data", "value": {"seen": "yes"}}]').decode()
        review["response"] = dict(uid=review.pop("request")["uid"], allowed=True, patchType="JSONPatch", patch=patch)
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

time.sleep(1)
server, tls = http.server.HTTPServer((sys.argv[1], 18443), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(*sys.argv[2:])
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


class Manifests(OwnClusterTest):
    def test_an_awkward_file_gives_what_kubectl_gives(self):
        def stored():
            config_map, deployment = self.get("configmap/a"), self.get("deployment/a")
            return config_map["data"], config_map["metadata"]["annotations"]["empty"], deployment["spec"]

        (self.folder / "a.yaml").write_text(AWKWARD, encoding="utf-16", newline="\r\n")
        self.up()
        self.kubectl("apply -f a.yaml")
        by_kubectl = stored()
        self.stop()
        shutil.rmtree(self.folder / "data")

        self.up("-f a.yaml")

        self.assertEqual(stored(), by_kubectl)

    def test_a_webhook_that_may_fail_is_waited_for_while_its_process_starts(self):
        self.command(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=hook "
            "-addext subjectAltName=DNS:hook.default.svc -keyout tls.key -out tls.crt"
        )
        certificate, key = self.folder / "tls.crt", self.folder / "tls.key"
        hook = {
            "name": "hook.example.test",
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "rules": [{"operations": ["*"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}],
            "objectSelector": {"matchLabels": {"app": "hook"}},
            "clientConfig": {
                "service": {"namespace": "default", "name": "hook"},
                "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
            },
        }
        container = {
            "name": "main",
            "image": "none",
            "command": [sys.executable, "-c", SERVER, "$(IP)", str(certificate), str(key)],
            "env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        }
        objects = {
            "MutatingWebhookConfiguration": {"apiVersion": "admissionregistration.k8s.io/v1", "webhooks": [hook]},
            "ConfigMap": {},
            "Service": {"spec": {"selector": {"app": "hook"}, "ports": [{"port": 443, "targetPort": 18443}]}},
            "Pod": {"spec": {"runtimeClassName": "process", "containers": [container]}},
        }
        common = {"apiVersion": "v1", "metadata": {"name": "hook", "labels": {"app": "hook"}}}
        text = "".join(json.dumps({**common, "kind": kind, **rest}) for kind, rest in objects.items())
        (self.folder / "a.json").write_text(text)

        self.up("--allow-processes default -f a.json")

        self.assertEqual(self.get("configmap/hook")["data"], {"seen": "yes"})

"""kubectl's everyday commands."""

import json
import subprocess

from cluster import TIMEOUT, ClusterTest


def deployment(*containers, replicas=1):
    labels = {"app": "web"}
    pod = {"containers": [{"name": name, "image": name} for name in containers]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}


class Kubectl(ClusterTest):
    def images(self, name="web"):
        return [each["image"] for each in self.get(f"deployment/{name}")["spec"]["template"]["spec"]["containers"]]

    def apply(self, manifest, flags="", code=0):
        return self.kubectl(f"apply -f - {flags}", stdin=manifest, code=code)

    def test_apply_creates_leaves_alone_and_removes_what_a_manifest_has_lost(self):
        self.assertEqual(self.apply(deployment("web", "sidecar")), "deployment.apps/web created\n")
        self.assertEqual(self.apply(deployment("web", "sidecar")), "deployment.apps/web unchanged\n")
        self.assertEqual(self.apply(deployment("web")), "deployment.apps/web configured\n")
        self.assertEqual(self.images(), ["web"])

    def test_apply_finds_the_schema_that_it_computes_its_patch_from(self):
        self.apply(deployment("web"))
        (self.folder / "web.json").write_text(json.dumps(deployment("web", replicas=2)))
        said = self.command(f"sh -c 'kubectl -n {self.namespace} apply -f web.json 2>&1'")
        self.assertNotIn("openapi", said.lower())

    def test_server_side_apply_takes_over_from_client_side_and_reports_conflicts(self):
        self.apply(deployment("web", "sidecar"))
        self.apply(deployment("web", "sidecar"), "--server-side")
        self.apply(deployment("web"), "--server-side")
        self.assertEqual(self.images(), ["web"])

        refusal = self.apply(deployment("web", replicas=2), "--server-side --field-manager other", code=1)
        self.assertIn(".spec.replicas", refusal)

    def test_apply_builds_a_kustomization(self):
        (self.folder / "web.json").write_text(json.dumps(deployment("web")))
        (self.folder / "kustomization.yaml").write_text(
            "{resources: [web.json], namePrefix: my-, images: [{name: web, newTag: v2}]}"
        )
        self.kubectl("apply -k .")
        self.assertEqual(self.images("my-web"), ["web:v2"])

    def test_diff_shows_only_what_would_change_and_changes_nothing(self):
        self.apply(deployment("web"))
        self.assertEqual(self.kubectl("diff -f -", stdin=deployment("web")), "")

        lines = self.kubectl("diff -f -", stdin=deployment("web", replicas=3), code=1).splitlines()
        changes = [line for line in lines if line.startswith(("- ", "+ "))]
        self.assertEqual(changes, ["-  generation: 1", "+  generation: 2", "-  replicas: 1", "+  replicas: 3"])
        self.assertEqual(self.get("deployment/web")["spec"]["replicas"], 1)

    def test_patch_takes_each_of_its_three_types(self):
        self.apply(deployment("web", "sidecar"))
        web = {"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "web:2"}]}}}}
        operations = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "web:3"}]
        for kind, patch, images in [
            ("strategic", web, ["web:2", "sidecar"]),
            ("json", operations, ["web:3", "sidecar"]),
            ("merge", web, ["web:2"]),
        ]:
            self.kubectl(f"patch deployment/web --type {kind} -p '{json.dumps(patch)}'")
            self.assertEqual(self.images(), images)

    def test_label_adds_and_removes_what_selectors_find(self):
        self.kubectl("create configmap settings")
        self.kubectl("label configmap/settings tier=front")
        self.assertEqual(self.kubectl("get configmaps -l tier=front -o name"), "configmap/settings\n")
        self.kubectl("label configmap/settings tier-")
        self.assertEqual(self.kubectl("get configmaps -l tier -o name"), "")

    def test_wait_sees_a_pod_become_ready_and_describe_finds_it_behind_its_service(self):
        self.kubectl("run web --image web --port 8080 --expose")
        self.kubectl(f"wait pod/web --for condition=Ready --timeout {TIMEOUT}s")
        self.kubectl("get --raw /kicksled/v1/settle")

        self.assertRegex(self.kubectl("describe pod/web"), r"Status: +Running")
        address = self.get("pod/web")["status"]["podIP"]
        self.assertRegex(self.kubectl("describe service/web"), rf"Endpoints: +{address}:8080")

    def test_explain_knows_fields_and_their_types(self):
        self.assertRegex(self.kubectl("explain deployment.spec"), r"selector\s+<LabelSelector> -required-")

    def test_get_watches_a_table(self):
        self.kubectl("create secret generic first")
        line = ["kubectl", "-n", self.namespace, "get", "secrets", "-w", f"--request-timeout={TIMEOUT}s"]
        watcher = self.enterContext(subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=self.environment))
        self.addCleanup(watcher.kill)
        self.assertEqual(watcher.stdout.readline().split(), ["NAME", "TYPE", "DATA", "AGE"])
        self.assertEqual(watcher.stdout.readline().split()[:3], ["first", "Opaque", "0"])

        self.kubectl("create secret generic second --from-literal a=b")
        self.assertEqual(watcher.stdout.readline().split()[:3], ["second", "Opaque", "1"])

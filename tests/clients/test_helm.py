"""Helm, with the chart that `helm create` writes."""

import json

from cluster import ClusterTest

KINDS = "deployments,services,serviceaccounts,ingresses"


class Helm(ClusterTest):
    def helm(self, line, **options):
        return self.command(f"helm --namespace {self.namespace} {line}", **options)

    def kinds(self):
        return [item["kind"] for item in self.get(f"{KINDS} -l app.kubernetes.io/instance=web")["items"]]

    def test_a_release_is_installed_upgraded_rolled_back_and_uninstalled(self):
        self.helm("create web")
        self.helm("install web ./web")
        self.assertEqual(self.kinds(), ["Deployment", "Service", "ServiceAccount"])

        self.helm("upgrade web ./web --set replicaCount=3,ingress.enabled=true")
        self.assertEqual(self.kinds(), ["Deployment", "Service", "ServiceAccount", "Ingress"])
        self.assertEqual(self.get("deployment/web")["spec"]["replicas"], 3)

        self.helm("rollback web 1")
        self.assertEqual(self.kinds(), ["Deployment", "Service", "ServiceAccount"])
        self.assertEqual(self.get("deployment/web")["spec"]["replicas"], 1)
        history = json.loads(self.helm("history web -o json"))
        self.assertEqual([release["status"] for release in history], ["superseded", "superseded", "deployed"])

        self.helm("uninstall web")
        self.assertEqual(self.kinds(), [])

    def test_a_hook_job_that_is_not_to_be_kept_is_still_seen_to_complete(self):
        self.helm("create web")
        hooks = {"helm.sh/hook": "pre-install,post-install", "helm.sh/hook-delete-policy": "before-hook-creation"}
        template = {"spec": {"restartPolicy": "OnFailure", "containers": [{"name": "main", "image": "certgen"}]}}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "hook", "annotations": hooks}}
        job["spec"] = {"ttlSecondsAfterFinished": 0, "template": template}
        (self.folder / "web/templates/hook.yaml").write_text(json.dumps(job))

        self.assertIn("STATUS: deployed", self.helm("install web ./web --wait --timeout 60s"))

    def test_a_test_that_did_not_run_fails_unless_it_is_scripted(self):
        self.helm("create web")
        self.helm("install web ./web")
        self.assertIn("Failed", self.helm("test web", code=1))

        test = self.folder / "web/templates/tests/test-connection.yaml"
        test.write_text(test.read_text().replace("  annotations:\n", '  annotations:\n    kicksled/exit-code: "0"\n'))
        self.helm("upgrade web ./web")
        self.assertIn("Succeeded", self.helm("test web"))

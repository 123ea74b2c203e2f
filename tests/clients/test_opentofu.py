"""OpenTofu with its Kubernetes provider, which reads each kind's fields from OpenAPI v2."""

import json
import shutil
from pathlib import Path

from cluster import ClusterTest

PROVIDER = "registry.terraform.io/hashicorp/kubernetes"


class OpenTofu(ClusterTest):
    def setUp(self):
        super().setUp()
        # The provider comes from beside the program, and no registry is asked.
        mirror = Path(shutil.which("tofu")).parents[1] / "plugins"
        settings = f'provider_installation {{\n  filesystem_mirror {{\n    path = "{mirror}"\n  }}\n}}\n'
        (self.folder / ".tofurc").write_text(settings)
        self.group = f"{self.namespace}.example.com"

    def configure(self, *manifests):
        configuration = {
            "terraform": {"required_providers": {"kubernetes": {"source": PROVIDER}}},
            "provider": {"kubernetes": {"config_path": self.environment["KUBECONFIG"]}},
            "resource": {"kubernetes_manifest": {it["kind"]: {"manifest": it} for it in manifests}},
        }
        (self.folder / "main.tf.json").write_text(json.dumps(configuration))

    def converge(self, *manifests):
        """A plan has changes, and once it is applied the next has none."""
        self.configure(*manifests)
        self.command("tofu plan -detailed-exitcode -out plan", code=2)
        self.command("tofu apply plan")
        self.command("tofu plan -detailed-exitcode")

    def definition(self):
        spec = {"type": "object", "properties": {"size": {"type": "integer"}}}
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"widgets.{self.group}"},
            "spec": {
                "group": self.group,
                "scope": "Namespaced",
                "names": {"plural": "widgets", "kind": "Widget"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }

    def objects(self, size):
        labels = {"app": "web"}
        container = {"name": "web", "image": "web", "resources": {"limits": {"cpu": "500m"}}}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        ports = [{"port": 80, "targetPort": 8080}]
        bodies = [
            ("v1", "ConfigMap", {"data": {"size": str(size)}}),
            ("v1", "Service", {"spec": {"selector": labels, "ports": ports}}),
            (
                "apps/v1",
                "Deployment",
                {"spec": {"replicas": size, "selector": {"matchLabels": labels}, "template": template}},
            ),
            (f"{self.group}/v1", "Widget", {"spec": {"size": size}}),
        ]
        metadata = {"name": "web", "namespace": self.namespace}
        return [{"apiVersion": version, "kind": kind, "metadata": metadata, **body} for version, kind, body in bodies]

    def test_manifests_are_planned_applied_changed_and_destroyed(self):
        self.configure(self.definition())
        self.command("tofu init")
        # The provider can plan a custom object only once its kind is served.
        self.converge(self.definition())

        for size in (1, 2):
            self.converge(self.definition(), *self.objects(size))
            self.assertEqual(self.get("configmap/web")["data"], {"size": str(size)})
            self.assertEqual(self.get("deployment/web")["spec"]["replicas"], size)
            self.assertEqual(self.get(f"widgets.{self.group}/web")["spec"], {"size": size})

        self.converge(self.definition(), *self.objects(2)[:-1])
        self.command("tofu destroy -auto-approve")
        for name in ("configmap/web", "service/web", "deployment/web", f"crd/widgets.{self.group}"):
            self.assertIn("NotFound", self.kubectl(f"get {name}", code=1))

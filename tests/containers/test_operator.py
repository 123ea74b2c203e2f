"""examples/operator as an image with no shell and no root, with in-cluster credentials and a webhook."""

import base64
import json
from string import Template

from pods import LIBRARY, ROOT, PodTest

EXAMPLE = ROOT / "examples/operator"


class Operator(PodTest):
    def install(self):
        key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout KEY -out CERTIFICATE"
        self.command(f"openssl req -x509 {key} -subj /CN=operator -addext subjectAltName=DNS:operator.websites.svc")
        values = {name: base64.b64encode((self.folder / name).read_bytes()).decode() for name in ("KEY", "CERTIFICATE")}

        def filled(name):
            return Template((EXAMPLE / "manifests" / name).read_text()).safe_substitute(values)

        self.command(f"kubectl apply -f {EXAMPLE}/manifests/crd.yaml -f {EXAMPLE}/manifests/account.yaml")
        objects = json.loads(self.command("kubectl apply --dry-run=client -o json -f -", filled("operator.yaml")))
        spec = next(it for it in objects["items"] if it["kind"] == "Deployment")["spec"]["template"]["spec"]
        del spec["runtimeClassName"], spec["containers"][0]["command"]
        restricted = {"runAsNonRoot": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        spec["containers"][0] |= {"image": f"{LIBRARY}/website-operator", "securityContext": restricted}
        self.apply(*objects["items"])
        self.roll_out("deployment/operator -n websites")
        self.command("kubectl apply -f -", filled("webhooks.yaml"))

    def website(self, name, **spec):
        spec["image"] = f"{LIBRARY}/nginx"
        return {"apiVersion": "example.com/v1", "kind": "Website", "metadata": {"name": name}, "spec": spec}

    def test_it_defaults_and_refuses_websites_and_runs_their_images(self):
        self.install()
        self.kubectl("apply -f -", stdin=self.website("blog"))
        self.wait("website/blog", "condition=Ready")
        host = self.get("website/blog")["spec"]["host"]
        self.assertEqual(host, "blog.default.example.com")
        self.assertIn("nginx: master process", self.inside("deployment/blog", "ps"))
        refusal = self.kubectl("apply -f -", stdin=self.website("copycat", host=host), code=1)
        self.assertIn(f"denied the request: the host {host} is taken", refusal)

        self.kubectl("delete website blog")
        self.wait("deployment/blog", "delete")
        self.assertNotIn("forbidden", self.command("kubectl logs deployment/operator -n websites"))

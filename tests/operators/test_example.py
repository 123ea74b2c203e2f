"""examples/operator, as its README says: a process Pod with its own account, and webhooks behind a Service."""

import json
import os
import subprocess
from pathlib import Path

from cluster import TIMEOUT, OwnClusterTest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/operator"
HOST = "blog.default.example.com"


class Example(OwnClusterTest):
    def install(self):
        # The test has a home of its own, but Go keeps its settings and caches. client-go is slow to optimise.
        go = json.loads(subprocess.check_output(["go", "env", "-json", "GOENV", "GOCACHE", "GOPATH", "GOMODCACHE"]))
        environment = os.environ | go | self.environment | {"GOFLAGS": "'-gcflags=all=-N -l'"}
        done = subprocess.run(EXAMPLE / "install", env=environment, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.command("kicksled settle")

    def setUp(self):
        super().setUp()
        self.up("--allow-processes websites")
        self.install()
        self.kubectl(f"apply -f '{EXAMPLE}/blog.yaml'")
        self.wait("website/blog", "condition=Ready")

    def wait(self, name, state):
        self.kubectl(f"wait {name} --for '{state}' --timeout {TIMEOUT}s")

    def directory(self):
        return json.loads(self.command("kubectl get configmap directory -n websites -o json")).get("data", {})

    def test_a_website_from_its_creation_to_its_deletion(self):
        site, deployment = self.get("website/blog"), self.get("deployment/blog")
        self.assertEqual(site["spec"], {"image": "nginx", "replicas": 2, "host": HOST})
        self.assertEqual(site["metadata"]["finalizers"], ["example.com/directory"])
        self.assertEqual(deployment["metadata"]["ownerReferences"][0]["uid"], site["metadata"]["uid"])
        self.assertEqual(self.directory(), {"default.blog": HOST})
        self.assertRegex(self.kubectl("get websites"), rf"NAME +HOST +PODS +READY +AGE\nblog +{HOST} +2 +True ")

        self.kubectl("""patch website blog --type merge -p '{"spec": {"replicas": 3}}'""")
        self.wait("website/blog", "jsonpath={.status.readyReplicas}=3")
        self.kubectl("set image deployment/blog web=tampered")
        self.wait("deployment/blog", "jsonpath={.spec.template.spec.containers[0].image}=nginx")

        self.assertIn(
            f'admission webhook "validate.websites.example.com" denied the request: the host {HOST} is taken',
            self.kubectl(f"apply -f '{EXAMPLE}/copycat.yaml'", code=1),
        )
        moved = self.kubectl("""patch website blog --type merge -p '{"spec": {"host": "b"}}'""", code=1)
        self.assertIn("a Website cannot move to another host", moved)

        self.kubectl("delete website blog")
        self.assertEqual(self.directory(), {})
        self.wait("deployment/blog", "delete")
        self.kubectl(f"apply -f '{EXAMPLE}/copycat.yaml'")
        self.assertNotIn("forbidden", self.command("kubectl logs deployment/operator -n websites"))

    def test_the_operator_has_its_accounts_rights_and_no_others(self):
        inside = "kubectl exec deployment/operator -n websites -- kubectl"
        self.assertIn("system:serviceaccount:websites:operator", self.command(f"{inside} auth whoami"))
        self.command(f"{inside} get configmap directory")
        for line in ("get secret tls", "get configmaps", "delete website blog -n default"):
            self.assertIn("Forbidden", self.command(f"{inside} {line}", code=1))

    def test_while_the_operator_is_away_creations_fail_and_deletions_wait(self):
        self.command("kubectl delete deployment operator -n websites --cascade=foreground")
        self.assertIn("failed calling webhook", self.kubectl(f"apply -f '{EXAMPLE}/copycat.yaml'", code=1))
        self.kubectl("delete website blog --wait=false")
        self.command("kicksled settle")
        self.assertIn("deletionTimestamp", self.get("website/blog")["metadata"])
        self.assertEqual(self.directory(), {"default.blog": HOST})

        self.install()

        self.wait("website/blog", "delete")
        self.assertEqual(self.directory(), {})
        self.kubectl(f"apply -f '{EXAMPLE}/copycat.yaml'")

"""What the tests share: a cluster or a namespace of their own, and a way to run a client's command."""

import json
import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

# Only turns a hang into a failure: no test that passes waits for it.
TIMEOUT = 300


class CommandTest(unittest.TestCase):
    maxDiff = None
    namespace = "default"

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        # The clients keep their caches at home.
        self.environment = {"HOME": str(self.folder), "PATH": os.environ["PATH"], "KICKSLED_RUNTIME": "simulated"}

    def command(self, line, stdin="", code=0):
        """What the command printed, with its complaints if it is meant to fail. It must exit with this code."""
        ended = subprocess.run(
            shlex.split(line),
            input=stdin if isinstance(stdin, str) else json.dumps(stdin),
            capture_output=True,
            encoding="utf-8",
            cwd=self.folder,
            env=self.environment,
            timeout=TIMEOUT,
        )
        self.assertEqual(ended.returncode, code, f"{line}\n{ended.stderr}")
        return ended.stdout + (ended.stderr if code else "")

    def kubectl(self, line, **options):
        return self.command(f"kubectl --namespace {self.namespace} {line}", **options)

    def get(self, name):
        return json.loads(self.kubectl(f"get {name} -o json"))


class ClusterTest(CommandTest):
    """Has a namespace in the cluster of `kicksled run`."""

    def setUp(self):
        super().setUp()
        self.environment["KUBECONFIG"] = os.environ["KUBECONFIG"]
        self.assertIn("+kicksled", self.command("kubectl get --raw /version"), "run these under `kicksled run`")
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}}
        self.namespace = self.command("kubectl create -f - -o jsonpath={.metadata.name}", stdin=namespace)


class OwnClusterTest(CommandTest):
    """Has a whole cluster, which it may pause or break."""

    cluster = None

    def up(self, flags="", dashboard_port=0):
        """Starts the cluster, or starts it again with other flags. Returns what it printed."""
        self.stop()
        self.environment["KUBECONFIG"] = str(self.folder / "data/kubeconfig")
        ports = f"--port 0 --gateway-port 0 --dns-port 0 --dashboard-port {dashboard_port}"
        line = shlex.split(f"kicksled up --data-dir data {ports} {flags}")
        self.cluster = subprocess.Popen(line, stdout=subprocess.PIPE, text=True, cwd=self.folder, env=self.environment)
        self.addCleanup(self.stop)
        banner = ""
        while "Ctrl-C" not in banner:
            banner += self.cluster.stdout.readline() or self.fail(f"kicksled ended early: {banner}")
        return banner

    def stop(self):
        if self.cluster:
            with self.cluster:
                self.cluster.terminate()
            self.cluster = None

    def apply(self, *manifests):
        self.command("kubectl apply -f -", stdin={"apiVersion": "v1", "kind": "List", "items": manifests})

"""An operator in Python, which finds its kind through discovery and has only its account's token."""

import json
import subprocess
import sys
from pathlib import Path

from cluster import TIMEOUT
from definitions import DefinitionsTest

HERE = Path(__file__).resolve().parent


class Kopf(DefinitionsTest):
    namespace = "greeter"

    def start(self):
        """Returns the file that the operator writes to."""
        config = json.loads(self.command("kubectl config view --raw --flatten --minify -o json"))
        config["users"][0]["user"] = {"token": self.kubectl("create token greeter").strip()}
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        log = self.folder / "log"
        operator = subprocess.Popen(
            [sys.executable, "-m", "kopf", "run", "--standalone", "--namespace", self.namespace, HERE / "greeter.py"],
            env=self.environment | {"KUBECONFIG": str(self.folder / "kubeconfig")},
            stdout=self.enterContext(log.open("w")),
            stderr=subprocess.STDOUT,
        )
        self.enterContext(operator)
        self.addCleanup(operator.kill)
        return log

    def test_its_handlers_write_a_status_and_hold_up_a_deletion(self):
        self.command(f"kubectl apply -f '{HERE}/greeter.yaml'")
        self.command(f"kubectl wait --for condition=Established --timeout {TIMEOUT}s crd/greetings.example.com")
        log = self.start()
        greeting = {
            "apiVersion": "example.com/v1",
            "kind": "Greeting",
            "metadata": {"name": "a"},
            "spec": {"to": "Ada"},
        }

        try:
            self.kubectl("create -f -", stdin=greeting)
            self.kubectl("wait greeting/a --for 'jsonpath={.status.greet.text}=Hello, Ada' --timeout 60s")
            self.assertEqual(self.get("greeting/a")["metadata"]["finalizers"], ["kopf.zalando.org/KopfFinalizerMarker"])
            self.kubectl("delete greeting/a --timeout 60s")
        except AssertionError as failure:
            failure.add_note(log.read_text())
            raise

        self.assertIn("Goodbye, Ada", log.read_text())
        self.assertNotRegex(log.read_text(), r"\[(WARNING|ERROR)")

"""fabric8, the Java client, which uses a WebSocket for everything that lasts."""

import subprocess
from pathlib import Path

from cluster import OwnClusterTest

JAVA = Path(__file__).resolve().parent / "java"

DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "sleds.example.test"},
    "spec": {
        "group": "example.test",
        "scope": "Namespaced",
        "names": {"plural": "sleds", "kind": "Sled"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}


def pod(name, container, **spec):
    containers = [{"name": "main", "image": "none", **container}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": containers, **spec}}


class Fabric8(OwnClusterTest):
    def class_path(self):
        """Maven runs with the user's own home, where its settings and its cache are."""
        listing = self.folder / "class-path"
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
        subprocess.run(["mvn", "--batch-mode", "--quiet", goal, f"-Dmdep.outputFile={listing}"], cwd=JAVA, check=True)
        return listing.read_text()

    def test_watches_informers_logs_exec_and_port_forward(self):
        self.up("--allow-processes default")
        self.apply(
            DEFINITION,
            pod("simulated", {"ports": [{"containerPort": 80}]}),
            pod("process", {"command": ["sh", "-c", "echo started; sleep 600 & wait"]}, runtimeClassName="process"),
        )
        self.apply({"apiVersion": "example.test/v1", "kind": "Sled", "metadata": {"name": "red"}})

        self.environment["CLASSPATH"] = self.class_path()
        seen = self.command(f"java -XX:TieredStopAtLevel=1 -Dkubernetes.namespace=default {JAVA / 'Fabric8.java'}")

        self.assertEqual(
            seen.splitlines(),
            [
                "watch: ADDED a",
                "watch: DELETED a",
                "custom watch: ADDED red",
                "informer: add",
                "informer: update {k=v}",
                "informer: delete",
                "log: started",
                "exec: 3 typed",
                "upload: true 1048576",
                "port-forward: 200",
            ],
        )

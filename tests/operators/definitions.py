"""What the tests of other projects' CRDs share. They run against any throw-away cluster."""

import json
import os
import re
import subprocess
from pathlib import Path

from cluster import TIMEOUT, CommandTest


def module(name: str) -> Path:
    """The folder of a Go module, which is downloaded if it is not in the cache."""
    found = subprocess.run(["go", "mod", "download", "-json", name], capture_output=True, text=True)
    if found.returncode:
        raise RuntimeError(f"cannot download {name}: {found.stdout}{found.stderr}")
    return Path(json.loads(found.stdout)["Dir"])


def files(paths: list[Path]) -> str:
    return " ".join(f"-f '{path}'" for path in paths)


class DefinitionsTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.environment["KUBECONFIG"] = os.environ["KUBECONFIG"]
        server = self.command("kubectl config view --minify -o jsonpath={..server}")
        self.assertRegex(server, r"^https://127\.0\.0\.1:", "these tests delete CRDs, so they stay on loopback")

    def install(self, paths: list[Path]) -> list[str]:
        """Returns the CRDs' names once they are served. Most are too large for client-side apply's annotation."""
        names = self.command(f"kubectl apply --server-side -o name {files(paths)}").split()
        self.addCleanup(self.command, f"kubectl delete {' '.join(names)}")
        self.command(f"kubectl wait --for condition=Established --timeout {TIMEOUT}s {' '.join(names)}")
        return names

    def try_out(self, paths: list[Path]) -> tuple[int, dict[Path, str]]:
        """Creates each as a dry run. Returns how many objects were accepted, and the reason for each refused file."""
        # kubectl names the file of each error only if there are several, so two are always added.
        padding = self.folder / "padding.yaml"
        padding.write_text("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: _}\n" * 2)
        told = self.command(f"kubectl create --dry-run=server {files([*paths, padding])}", code=1)
        refusals = re.findall(r'(?m)^Error from server \((\w+)\): error when creating "(.+?)"', told)
        self.assertEqual(len(refusals), len(re.findall(r"(?mi)^\[?(error|resource mapping)", told)), told)
        refused = {Path(path): reason for reason, path in refusals if path != str(padding)}
        return told.count(" created (server dry run)"), refused

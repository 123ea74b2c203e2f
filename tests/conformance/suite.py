"""Builds upstream's end-to-end suite, and the programs of its images, from the Go module k8s.io/kubernetes.

Run by itself, it prints the suite's path.
"""

import json
import os
import re
import subprocess
from pathlib import Path

VERSION = "1.34.3"
HOME = Path.home() / f".cache/kube-conformance-{VERSION}"
# Unoptimised, since even so the first build takes ten minutes of CPU. All programs share its packages.
FLAGS = ["-gcflags=all=-N -l -dwarf=false", f"-ldflags=-s -w -X k8s.io/component-base/version.gitVersion=v{VERSION}"]


def go(*words):
    return subprocess.check_output(["go", *words], cwd=HOME, env=os.environ | {"GOFLAGS": "-mod=mod"}, text=True)


def source():
    """The module's folder. It makes HOME a module that can build what is in there."""
    HOME.mkdir(parents=True, exist_ok=True)
    (HOME / "go.mod").write_text("module conformance\n\ngo 1.24.0\n")
    module = json.loads(go("mod", "download", "-json", f"k8s.io/kubernetes@v{VERSION}"))
    # Its go.mod points at folders that the module leaves out. Each is published by itself, as v0.
    staged = re.findall(r"(\S+) => \./staging", Path(module["GoMod"]).read_text())
    replacements = [f"-replace={name}={name}@v0{VERSION[1:]}" for name in staged]
    go("mod", "edit", f"-require=k8s.io/kubernetes@v{VERSION}", *replacements)
    return Path(module["Dir"])


def program(name, *command):
    """Builds a program, unless it has been built."""
    if not (HOME / name).exists():
        source()
        go(*command[:-1], *FLAGS, "-o", HOME / name, command[-1])
    return HOME / name


def e2e():
    return program("e2e.test", "test", "-c", "-vet=off", "k8s.io/kubernetes/test/e2e")


if __name__ == "__main__":
    print(e2e())

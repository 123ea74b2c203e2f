"""What these tests share: manifests, a cluster for each test, and waiting on a watch."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from urllib.request import urlopen

import cluster
import registry

# Only turns a hang into a failure.
TIMEOUT = cluster.TIMEOUT = 60
ROOT = Path(__file__).resolve().parents[2]
HERE = ROOT / "tests/containers"
LIBRARY = f"{registry.OPEN}/library"

# Answers `/` with the Pod's name, and `/cgi-bin/client` with the client's address.
SERVE = r"""mkdir -p /tmp/cgi-bin; cd /tmp; hostname >index.html
printf '#!/bin/sh\necho; echo $REMOTE_ADDR' >cgi-bin/client; chmod +x cgi-bin/client; exec httpd -f -p 0.0.0.0:80"""


def manifest(kind, name, version="v1", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": {"app": name}}} | fields


def container(script=None, image="busybox", name="main", **fields):
    command = {"command": ["sh", "-ec", script]} if script else {}
    return {"name": name, "image": image if "/" in image else f"{LIBRARY}/{image}"} | command | fields


def pod(name, *containers, **fields):
    spec = {"containers": containers, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    return manifest("Pod", name, spec=spec | fields)


def idle(name="client", **fields):
    """A Pod to run commands in, which has curl."""
    return pod(name, container("exec sleep inf", "app"), **fields)


def server(name, **fields):
    return pod(name, container(SERVE, readinessProbe={"httpGet": {"port": 80}}), **fields)


def service(name, port=80, target=80, **fields):
    spec = {"selector": {"app": name}, "ports": [{"port": port, "targetPort": target}]}
    return manifest("Service", name, spec=spec | fields)


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("PersistentVolumeClaim", name, spec=spec)


def statuses(pod):
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def waiting(pod):
    """Why a container cannot start, if one cannot."""
    states = (status["state"].get("waiting", {}) for status in statuses(pod))
    return next((it for it in states if it.get("reason") not in (None, "ContainerCreating", "PodInitializing")), None)


def is_ready(pod):
    return any(it["type"] == "Ready" and it["status"] == "True" for it in pod["status"].get("conditions", []))


def has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def fetch(url):
    with urlopen(url, timeout=TIMEOUT) as answer:
        return answer.read().decode()


def descendants(pid):
    files = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in files for child in file.read_text().split()]
    return children + [pid for child in children for pid in descendants(child)]


class PodTest(cluster.OwnClusterTest):
    """Has a cluster of its own. The tests share an image store, unless one calls `use_own_store`."""

    flags = ""

    def setUp(self):
        super().setUp()
        self.environment |= {"XDG_CACHE_HOME": os.environ["HOME"] + "/cache", "TMPDIR": str(self.folder)}
        self.environment.pop("KICKSLED_RUNTIME", None)
        self.addCleanup(self.delete)
        if self.flags is not None:
            self.banner = self.up(self.flags)

    def use_own_store(self):
        self.environment["XDG_CACHE_HOME"] = str(self.folder / "cache")

    def delete(self):
        """Containers leave files of subordinate ids, which only kicksled can remove."""
        for data in self.folder.glob("*/kubeconfig"):
            self.command(f"kicksled delete --yes --data-dir {data.parent}")
        if (self.folder / "cache").exists():
            self.command("kicksled image prune --all")

    def spawn(self, line, **options):
        """Starts a command that is killed when the test ends."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True} | options
        process = self.enterContext(subprocess.Popen(shlex.split(line), cwd=self.folder, env=self.environment, **pipes))
        self.addCleanup(process.kill)
        return process

    def until(self, name, condition):
        """Returns the Pod as it is when it first meets the condition."""
        query = f"watch=true&fieldSelector=metadata.name={name}&timeoutSeconds={TIMEOUT}"
        watch = self.spawn(f"kubectl get --raw /api/v1/namespaces/{self.namespace}/pods?{query}")
        for line in watch.stdout:
            if condition(found := json.loads(line)["object"]):
                watch.kill()
                return found
        self.fail(f"{name} never got there\n{self.describe(name)}")

    def describe(self, name):
        lines = f"kubectl logs {name} --all-containers --tail 20; kubectl get pod {name} -o jsonpath={{.status}}"
        script = f"{lines}; kubectl events --for pod/{name}".replace("kubectl", f"kubectl -n {self.namespace}")
        return self.command(f"sh -c {shlex.quote(f'exec 2>&1; {script}; true')}")

    def ready(self, name):
        found = self.until(name, lambda it: is_ready(it) or waiting(it) or has_ended(it))
        return found if is_ready(found) else self.fail(self.describe(name))

    def start(self, *manifests):
        """Applies the manifests. Returns their Pods, once those are ready and their Services lead to them."""
        self.apply(*manifests)
        pods = [self.ready(it["metadata"]["name"]) for it in manifests if it["kind"] == "Pod"]
        self.command("kicksled settle")
        return pods

    def output_of(self, *manifests):
        """Applies the manifests, of which the last is a Pod that must succeed. Returns its lines."""
        self.apply(*manifests)
        name = manifests[-1]["metadata"]["name"]
        if self.until(name, lambda it: has_ended(it) or waiting(it))["status"]["phase"] != "Succeeded":
            self.fail(self.describe(name))
        return self.kubectl(f"logs {name}").splitlines()

    def refusal_of(self, pod):
        """Applies a Pod that must not start. Returns the reason and the message."""
        self.apply(pod)
        name = pod["metadata"]["name"]
        found = self.until(name, lambda it: waiting(it) or it["status"]["phase"] != "Pending")
        state = waiting(found) or self.fail(self.describe(name))
        return state["reason"], state.get("message", "")

    def inside(self, name, script, **options):
        return self.kubectl(f"exec {name} -- sh -ec {shlex.quote(script)}", **options).strip()

    def wait(self, name, state):
        self.kubectl(f"wait {name} --for '{state}' --timeout {TIMEOUT - 5}s")

    def roll_out(self, name):
        self.kubectl(f"rollout status {name} --timeout {TIMEOUT - 5}s")
        self.command("kicksled settle")

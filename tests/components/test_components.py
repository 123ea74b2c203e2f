"""Upstream's own components run a Deployment and its Service. Of kicksled, only the API and the kubelet are at work."""

import json
import shlex
import socket
import subprocess
import time

import cluster

TIMEOUT = cluster.TIMEOUT = 90

COMPONENTS = {
    # kicksled's nodes send no heartbeats, so the node lifecycle controller would take them for lost.
    "kube-controller-manager": "--secure-port 0 --controllers *,-nodelifecycle --root-ca-file ca.crt",
    "kube-scheduler": "--secure-port 0",
    # The zeros keep it from setting sysctls.
    "kube-proxy": """--proxy-mode nftables --hostname-override kicksled --nodeport-addresses 192.0.2.0/24
        --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
        --oom-score-adj 0 --healthz-bind-address 127.0.0.1:10256""",
}


def deployment(version):
    """Each Pod is a process, which answers with its version and its name."""
    script = f"echo {version} $HOSTNAME >index.html; exec python3 -m http.server --bind $POD_IP 8080"
    container = {
        "name": "web",
        "image": "none",
        "command": ["sh", "-ec", script],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
    }
    pod = {"runtimeClassName": "process", "terminationGracePeriodSeconds": 1, "containers": [container]}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}


def writers(resource):
    return {entry["manager"] for entry in resource["metadata"]["managedFields"]}


class Components(cluster.OwnClusterTest):
    def setUp(self):
        super().setUp()
        self.assertEqual({"lo", "node", "nowhere"}, self.devices_that_are_up(), "use tests/components/run")
        ours = "node,-scheduler,kubernetes-service"
        self.up(f"--controllers {ours} --nodes 2 --allow-processes default --service-cidr 10.96.0.0/12")
        authority = "{{index . 'clusters' 0 'cluster' 'certificate-authority-data' | base64decode}}".replace("'", '"')
        template = shlex.quote(f"go-template={authority}")
        (self.folder / "ca.crt").write_text(self.command(f"kubectl config view --raw -o {template}"))
        self.processes = {name: self.start(name, flags) for name, flags in COMPONENTS.items()}

    def devices_that_are_up(self):
        return {device["ifname"] for device in json.loads(self.command("ip -json link show up"))}

    def start(self, name, flags):
        line = [name, "--kubeconfig", self.environment["KUBECONFIG"], *flags.split()]
        log = self.enterContext((self.folder / f"{name}.log").open("w"))
        process = self.enterContext(subprocess.Popen(line, stderr=log, cwd=self.folder, env=self.environment))
        self.addCleanup(process.kill)
        return process

    def log(self, name):
        return (self.folder / f"{name}.log").read_text().splitlines()

    def items(self, kind):
        return self.get(f"{kind} --selector app=web --show-managed-fields")["items"]

    def await_answers(self, url, expected):
        """kube-proxy shows nothing that could be watched, so this asks until the answers are just those expected."""
        deadline = time.monotonic() + TIMEOUT
        script = f"for i in $(seq 20); do curl -s --max-time 1 {url} || {{ echo failed; break; }}; done"
        while (answers := set(self.command(f"sh -c {shlex.quote(script)}").splitlines())) != expected:
            self.assertLess(time.monotonic(), deadline, f"{url} gives {answers}: {self.log('kube-proxy')[-10:]}")

    def roll_out(self, version):
        """Returns what its Pods answer."""
        self.apply(deployment(version))
        self.kubectl(f"rollout status deployment/web --timeout {TIMEOUT - 5}s")
        pods = [pod for pod in self.items("pods") if "deletionTimestamp" not in pod["metadata"]]
        self.assertEqual(len(pods), 2)
        return {f"{version} {pod['metadata']['name']}" for pod in pods}

    def test_they_roll_out_serve_and_collect_a_deployment(self):
        self.kubectl("create service nodeport web --tcp 80:8080 --node-port 30080")
        urls = (self.get("service/web")["spec"]["clusterIP"], "192.0.2.1:30080")
        for version in ("first", "second"):
            answers = self.roll_out(version)
            for url in urls:
                self.await_answers(url, answers)

        for kind in ("replicasets", "pods", "endpointslices", "endpoints"):
            self.assertIn("kube-controller-manager", set.intersection(*map(writers, self.items(kind))), kind)
        scheduled = self.get("events --field-selector reason=Scheduled")["items"]
        self.assertEqual([event["reportingComponent"] for event in scheduled], ["default-scheduler"] * 4)
        for name in ("kube-controller-manager", "kube-scheduler"):
            lease = json.loads(self.command(f"kubectl --namespace kube-system get lease {name} -o json"))
            self.assertIn(socket.gethostname(), lease["spec"]["holderIdentity"])

        self.kubectl(f"delete deployment web --cascade=foreground --timeout {TIMEOUT - 5}s")
        self.assertEqual(self.items("replicasets,pods"), [])
        self.await_answers(urls[0], {"failed"})
        for name, process in self.processes.items():
            self.assertIsNone(process.poll(), self.log(name)[-10:])
            self.assertEqual([line for line in self.log(name) if "Failed to watch" in line], [], name)

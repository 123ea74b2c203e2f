"""A developer's day, on the shop of `examples/`: real processes, rollouts, and kubectl's streams."""

import json
import os
import pty
import socket
import subprocess
import threading
import urllib.request
from pathlib import Path

from kubernetes import client, config
from kubernetes.stream import portforward, stream

from cluster import TIMEOUT, ClusterTest

SHOP = Path(__file__).resolve().parents[2] / "examples/shop.yaml"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, **headers):
    with DIRECT.open(urllib.request.Request(url, headers=headers), timeout=TIMEOUT) as answer:
        return answer.read().decode()


class Shop(ClusterTest):
    def setUp(self):
        super().setUp()
        self.namespace = "shop"
        self.command("kubectl create namespace shop")
        self.addCleanup(self.command, "kubectl delete namespace shop")
        self.kubectl(f"apply -f {SHOP}")
        for name in ("front", "prices"):
            self.kubectl(f"rollout status deployment/{name}")
        self.gateway = "http://" + json.loads(self.command("kicksled status -o json"))["gateway"]

    def background(self, line, **options):
        words = ["kubectl", "--namespace", "shop", *line.split()]
        options = {"stdout": subprocess.PIPE, "encoding": "utf-8", **options}
        process = self.enterContext(subprocess.Popen(words, env=self.environment, **options))
        self.addCleanup(process.kill)
        return process

    def test_no_request_fails_while_both_services_roll_to_a_new_version(self):
        answers, is_over = [], threading.Event()

        def ask():
            while not is_over.is_set():
                try:
                    answers.append(fetch(self.gateway, Host="shop.localhost"))
                except OSError as error:
                    answers.append(repr(error))

        clients = [threading.Thread(target=ask) for _ in range(3)]
        self.addCleanup(is_over.set)
        for thread in clients:
            thread.start()
        old = self.kubectl("get pods -o name").split()
        self.kubectl("set env deployment/front deployment/prices VERSION=v2")
        for name in ("front", "prices"):
            self.kubectl(f"rollout status deployment/{name}")
        self.kubectl(f"wait --for=delete --timeout={TIMEOUT}s {' '.join(old)}")
        is_over.set()
        for thread in clients:
            thread.join()

        good = {f"front {a} is open, and prices {b} says 42\n" for a in ("v1", "v2") for b in ("v1", "v2")}
        self.assertEqual(set(answers) - good, set())
        self.assertEqual(answers[0], "front v1 is open, and prices v1 says 42\n")
        self.assertEqual(fetch(self.gateway, Host="front.shop.localhost"), "front v2 is open, and prices v2 says 42\n")

    def test_kubectl_runs_commands_reads_logs_and_forwards_ports_in_both_of_its_protocols(self):
        for websockets in ("true", "false"):
            self.environment["KUBECTL_REMOTE_COMMAND_WEBSOCKETS"] = websockets
            self.environment["KUBECTL_PORT_FORWARD_WEBSOCKETS"] = websockets
            many = "a line of text\n" * 100_000
            self.assertEqual(self.kubectl("exec -i deployment/front -- cat", stdin=many), many)
            failed = self.kubectl("exec deployment/front -- sh -c 'ls; echo $VERSION >&2; exit 3'", code=3)
            self.assertTrue(failed.startswith("shop.py\nv1\n"), failed)

            address = self.background("port-forward service/prices :80").stdout.readline().split()[2]
            for _ in range(3):
                self.assertEqual(fetch(f"http://{address}/{websockets}"), "prices v1 says 42\n")
            self.assertEqual(self.kubectl("logs -l app=prices --tail=20").count(f"GET /{websockets} "), 3)

    def test_exec_ends_with_its_pod(self):
        pod = self.kubectl("get pods -l app=front -o name").split()[0]
        command = self.background(f"exec -i {pod} -- cat", stdin=subprocess.PIPE)
        print("here", file=command.stdin, flush=True)
        self.assertEqual(command.stdout.readline(), "here\n")
        self.kubectl(f"delete {pod}")
        self.assertEqual(command.wait(TIMEOUT), 137)

    def test_exec_gives_a_terminal(self):
        near, far = pty.openpty()
        self.addCleanup(os.close, near)
        self.addCleanup(os.close, far)
        shell = self.background("exec -it deployment/front -- sh", stdin=far)
        os.write(near, b"tty; exit 6\n")
        self.assertIn("/dev/pts/", shell.stdout.read())
        self.assertEqual(shell.wait(), 6)

    def test_the_python_client_runs_commands_and_forwards_ports(self):
        api = client.CoreV1Api(config.new_client_from_config(os.environ["KUBECONFIG"]))
        pod = self.get("pods -l app=prices")["items"][0]["metadata"]["name"]
        said = stream(api.connect_get_namespaced_pod_exec, pod, "shop", command=["printenv", "HOSTNAME"], stdout=True)
        self.assertEqual(said, f"{pod}\n")

        forwarded = portforward(api.connect_get_namespaced_pod_portforward, pod, "shop", ports="8000").socket(8000)
        forwarded.setblocking(True)
        forwarded.sendall(b"GET / HTTP/1.0\r\n\r\n")
        self.assertTrue(forwarded.recv(1000, socket.MSG_WAITALL).endswith(b"prices v1 says 42\n"))
        forwarded.close()


class Nodes(ClusterTest):
    def test_a_node_is_drained_and_a_failed_rollout_is_undone(self):
        self.kubectl("create deployment web --image=web:1 --replicas=6")
        self.kubectl("rollout status deployment/web")

        def nodes():
            return sorted(self.kubectl("get pods -o jsonpath={..nodeName}").split())

        self.assertEqual(nodes(), ["kicksled"] * 3 + ["kicksled-2"] * 3)
        self.addCleanup(self.command, "kubectl uncordon kicksled-2")
        self.command("kubectl drain kicksled-2 --pod-selector=app=web")
        self.kubectl("rollout status deployment/web")
        self.assertEqual(nodes(), ["kicksled"] * 6)

        self.kubectl("set image deployment/web web=web:broken")
        self.command("kubectl get --raw /kicksled/v1/settle")
        self.assertIn("ImagePullBackOff", self.kubectl("get pods"))
        self.kubectl("rollout undo deployment/web")
        self.kubectl("rollout status deployment/web")
        self.assertIn("`kicksled shell`", self.kubectl("exec deployment/web -- sh", code=1))

"""The rest of the network: UDP, the node's own ports, other address ranges, and the bounds on the way out."""

import json
import os
import shlex
import threading
from pathlib import Path

import outside
from pods import PodTest, container, fetch, idle, pod, server, service
from test_network import UDP

# No image has a UDP server. This one tells each client its address.
WHO = r"""
#include <arpa/inet.h>
#include <stdio.h>
int main() {
    struct sockaddr_in own = {AF_INET, htons(7)}, client;
    socklen_t size = sizeof client;
    char text[32];
    int server = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(server, (void *)&own, size) || !fopen("/tmp/ready", "w")) return 1;
    while (recvfrom(server, text, sizeof text, 0, (void *)&client, &size) >= 0)
        sendto(server, text, sprintf(text, "%s\n", inet_ntoa(client.sin_addr)), 0, (void *)&client, size);
}"""


def with_ports(pod, *ports):
    pod["spec"]["containers"][0]["ports"] = ports
    return pod


class Ports(PodTest):
    flags = "--nodes 2 --allow-processes default --service-cidr 10.96.0.0/12"

    def test_udp_reaches_a_pod_by_its_service_its_node_port_and_its_host_port(self):
        self.command("cc -x c -o who -", stdin=WHO)
        self.kubectl("create configmap who --from-file who")
        probe = {"exec": {"command": ["cat", "/tmp/ready"]}, "periodSeconds": 1}
        main = container(
            "exec /who/who", "postgres", readinessProbe=probe, volumeMounts=[{"name": "who", "mountPath": "/who"}]
        )
        who = pod("who", main, volumes=[{"name": "who", "configMap": {"name": "who", "defaultMode": 0o755}}])
        who = with_ports(who, {"containerPort": 7, "hostPort": 7007, "protocol": "UDP"})
        udp = service("who", type="NodePort", ports=[{"port": 7, "protocol": "UDP"}])
        who, client = self.start(who, pod("bash", container("exec sleep inf", "postgres")), udp)
        node, port = who["status"]["hostIP"], self.get("service/who")["spec"]["ports"][0]["nodePort"]
        for target in (("who", 7), (node, port), (node, 7007)):
            self.assertEqual(self.inside("bash", UDP.format(*target)), client["status"]["podIP"], target)
            self.assertEqual(self.inside("who", UDP.format(*target)), who["status"]["podIP"], target)
        for number in (port, 7007):
            self.assertEqual(self.command(UDP.format(node, number)), "10.244.0.1\n")

    def test_a_load_balancer_and_an_external_ip_answer_on_port_80(self):
        client, _ = self.start(idle(), server("web"), service("web", type="LoadBalancer", externalIPs=["192.0.2.9"]))
        for host in (self.get("service/web")["status"]["loadBalancer"]["ingress"][0]["ip"], "192.0.2.9", "web"):
            self.assertEqual(self.inside("client", f"curl -sS {host}/cgi-bin/client"), client["status"]["podIP"], host)

    def test_host_network_pods_share_their_nodes_namespace(self):
        web = with_ports(server("web", hostNetwork=True, nodeName="kicksled-2"), {"containerPort": 80})
        near = idle("near", hostNetwork=True, nodeName="kicksled-2", dnsPolicy="ClusterFirstWithHostNet")
        web, _, client = self.start(web, near, idle(), service("web", 8080, type="NodePort"))
        node, port = web["status"]["hostIP"], self.get("service/web")["spec"]["ports"][0]["nodePort"]
        self.assertEqual(web["status"]["podIP"], node)
        self.assertEqual(self.inside("near", "curl -sS localhost/cgi-bin/client"), "127.0.0.1")
        self.assertEqual(self.inside("near", "curl -sS web:8080/cgi-bin/client"), node)
        self.assertEqual(self.inside("near", f"curl -sS {outside.NAME}"), f"port 80 of {outside.ADDRESS}")
        for host in (node, "web:8080", f"{node}:{port}"):
            self.assertEqual(self.inside("client", f"curl -sS {host}/cgi-bin/client"), client["status"]["podIP"], host)
        self.assertEqual(fetch(f"http://{node}:{port}/cgi-bin/client"), "10.244.0.1\n")

    def test_a_host_port_can_be_on_the_nodes_localhost_and_is_free_for_the_next_pod(self):
        self.start(idle(hostNetwork=True, nodeName="kicksled"))
        for name in ("first", "second"):
            port = {"containerPort": 80, "hostPort": 8099, "hostIP": "127.0.0.1"}
            self.start(with_ports(server(name, nodeName="kicksled"), port))
            self.assertEqual(self.inside("client", "curl -sS 127.0.0.1:8099"), name)
            self.assertRaises(OSError, fetch, "http://127.0.0.1:8099")
            self.kubectl(f"delete pod {name}")

    def test_a_process_pods_address_does_not_lead_to_the_hosts_other_programs(self):
        listener = self.enterContext(outside.WebServer(("0.0.0.0", 0), outside.Web))
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        self.addCleanup(listener.shutdown)
        script = "echo mine >index.html; exec python3 -m http.server --bind $POD_IP 8080"
        own = container(script, readinessProbe={"tcpSocket": {"port": 8080}})
        process, _ = self.start(pod("process", own, runtimeClassName="process"), idle())
        address, port = process["status"]["podIP"], listener.server_address[1]
        self.assertEqual(self.inside("client", f"curl -sS {address}:8080"), "mine")
        self.assertIn("port", fetch(f"http://{address}:{port}"))
        self.assertEqual(self.inside("client", f"curl -s {address}:{port} || echo refused"), "refused")

    def test_many_flows_to_the_outside_leave_the_descriptors_bounded(self):
        self.start(pod("bash", container("exec sleep inf", "postgres")))
        flows = f"for ((i = 0; i < 6000; i++)); do echo >/dev/udp/{outside.ADDRESS}/7; ((i % 50)) || sleep 0.02; done"
        self.inside("bash", f"bash -c {shlex.quote(flows)}")
        self.assertEqual(self.inside("bash", UDP.format(outside.NAME, 7)), "echo hello")
        self.assertIn(len(list(Path(f"/proc/{self.cluster.pid}/fd").iterdir())), range(200, 4300))


class Isolated(PodTest):
    flags = None

    def test_the_command_keeps_its_user_and_containers_keep_their_ids(self):
        script = "cat /proc/self/uid_map; touch /tmp/file; chown 999 /tmp/file; stat -c %u /tmp/file"
        (self.folder / "pod.json").write_text(json.dumps(pod("ids", container(script))))
        self.command(f"kicksled image pull {container()['image']}")
        wait = "kubectl wait --for jsonpath={.status.phase}=Succeeded pod/ids --timeout 50s >&2"
        script = f"{wait}; kicksled image list >&2; id -u; kubectl logs ids"
        lines = self.command(f"kicksled run --isolate -f pod.json -- sh -ec {shlex.quote(script)}").splitlines()
        self.assertEqual((lines[0], lines[-1]), (str(os.getuid()), "999"))
        self.assertNotEqual(lines[1].split()[:2], ["0", "0"])

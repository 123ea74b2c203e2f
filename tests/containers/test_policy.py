"""NetworkPolicies on a real kernel. The proxy's own tests cover what each field of a policy means."""

import json

import outside
from pods import PodTest, container, fetch, idle, manifest, pod, server, service
from test_network import UDP, labelled
from test_network_ports import with_ports

KUBE_DNS = {
    "to": [
        {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
            "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}},
        }
    ],
    "ports": [{"port": 53, "protocol": "UDP"}, {"port": 53}],
}


def app(name):
    return {"podSelector": {"matchLabels": {"app": name}}}


def policy(name, **rules):
    """For the Pods of the app of this name."""
    spec = app(name) | rules | {"policyTypes": [direction.title() for direction in rules]}
    return manifest("NetworkPolicy", name, "networking.k8s.io/v1", spec=spec)


class Policies(PodTest):
    flags = "--nodes 2"

    def reached(self, client, *targets):
        """The hosts and ports to which `connect` succeeds."""
        script = "".join(f"! nc -w 5 {it} -e true 2>/dev/null || echo {it};" for it in targets)
        return self.inside(client, script).splitlines()

    def change(self, line):
        self.kubectl(line)
        self.command("kicksled settle")

    def test_ingress_holds_on_every_path_and_follows_labels_but_spares_probes_and_the_host(self):
        web = with_ports(server("web"), {"name": "http", "containerPort": 80, "hostPort": 8099})
        only_client = policy("web", ingress=[{"from": [app("client")], "ports": [{"port": "http"}]}], egress=[])
        web, *_ = self.start(only_client, web, idle(), idle("other"), service("web", 8080, type="NodePort"))
        spec, node = self.get("service/web")["spec"], web["status"]["hostIP"]
        paths = [f"{web['status']['podIP']} 80", "web 8080", f"{node} {spec['ports'][0]['nodePort']}", f"{node} 8099"]
        self.assertEqual(self.reached("client", *paths), paths)
        self.assertEqual(self.inside("client", "curl -sS web:8080"), "web")
        self.assertEqual(self.reached("other", *paths), [])
        self.assertEqual(fetch(f"http://{spec['clusterIP']}:8080"), "web\n")

        self.change("label pod client app=former --overwrite")
        self.assertEqual(self.reached("client", *paths), [])
        self.change("delete networkpolicy web")
        self.assertEqual(self.reached("other", *paths), paths)

    def test_egress_covers_names_the_api_and_the_outside(self):
        self.start(idle(), labelled("client", pod("bash", container("exec sleep inf", "postgres"))))
        api, site = f"{self.get('service/kubernetes')['spec']['clusterIP']} 443", f"{outside.ADDRESS} 80"
        self.start(policy("client", egress=[]))
        self.assertEqual(self.reached("client", api, site, "10.244.0.1 53"), [])
        self.assertNotIn("hello", self.inside("bash", UDP.format(outside.ADDRESS, 7), code=1))

        self.start(policy("client", egress=[KUBE_DNS, {"ports": [{"port": 6443}]}]))
        self.assertEqual(self.reached("client", "kubernetes 443", site), ["kubernetes 443"])
        self.assertEqual(self.inside("client", "curl -sSk https://kubernetes/readyz"), "ok")

        block = {"cidr": "0.0.0.0/0", "except": ["192.0.2.0/24", "127.0.0.0/8"]}
        self.start(policy("client", egress=[KUBE_DNS, {"to": [{"ipBlock": block}]}]))
        self.assertEqual(self.reached("client", api, site, "192.0.2.1 80"), [site])
        self.assertEqual(self.inside("bash", UDP.format(outside.NAME, 7)), "echo hello")

    def test_a_new_pod_has_its_rules_from_its_first_connection(self):
        (web,) = self.start(server("web"), policy("web", ingress=[{"from": [app("friend")]}]))
        script = f"nc {web['status']['podIP']} 80 -e true 2>/dev/null && echo reached || echo refused"
        for number in range(5):
            for name, expected in (("friend", "reached"), ("stranger", "refused")):
                self.assertEqual(self.output_of(labelled(name, pod(f"{name}-{number}", container(script)))), [expected])

    def test_a_service_leads_only_to_the_backends_that_are_allowed_though_they_are_simulated(self):
        simulated = server("simulated", runtimeClassName="simulated", restartPolicy="Always")
        pods = [server("open"), server("closed"), simulated]
        for it in pods:
            it["metadata"]["labels"]["tier"] = "web"
        closed = [policy(name, ingress=[]) for name in ("closed", "simulated")]
        *_, simulated, _ = self.start(*pods, idle(), service("web", selector={"tier": "web"}), *closed)
        self.assertEqual(self.inside("client", "for i in 1 2 3 4 5 6; do curl -sS web; done").split(), ["open"] * 6)
        self.assertEqual(self.reached("client", f"{simulated['status']['podIP']} 80"), [])

    def test_a_connection_outlasts_the_first_policy(self):
        speaks_first = container("mkfifo /tmp/out; exec nc -ll -p 80 -e sh -c 'echo hello; cat /tmp/out'")
        probe = {"readinessProbe": {"exec": {"command": ["sh", "-c", "netstat -ltn | grep :80"]}, "periodSeconds": 1}}
        source, _ = self.start(pod("source", speaks_first | probe), idle())
        reader = self.spawn(f"kubectl exec -i client -- nc {source['status']['podIP']} 80")
        self.assertEqual(reader.stdout.readline(), "hello\n")
        self.start(policy("client", ingress=[]))
        self.inside("source", "echo later >/tmp/out")
        self.assertEqual(reader.stdout.readline(), "later\n")

    def test_with_no_policy_a_local_service_refuses_a_node_that_has_no_endpoint(self):
        near, far = {"nodeName": "kicksled"}, {"nodeName": "kicksled-2"}
        self.start(server("web", **near), idle("early", **far), service("web", internalTrafficPolicy="Local"))
        self.start(idle("near", **near), idle("late", **far))
        self.assertEqual([self.reached(it, "web 80") for it in ("near", "early", "late")], [["web 80"], [], []])
        self.start(labelled("web", server("second", **far)))
        self.command("kicksled settle")
        self.assertEqual(self.reached("early", "web 80"), ["web 80"])

    def test_a_foreign_load_balancer_with_no_backend_does_not_lead_outside(self):
        self.start(idle(), service("web", type="LoadBalancer", loadBalancerClass="example.test/other"))
        self.inside("client", f"curl -sS {outside.ADDRESS}")
        status = json.dumps({"status": {"loadBalancer": {"ingress": [{"ip": outside.ADDRESS}]}}})
        self.change(f"patch service web --subresource status --type merge -p '{status}'")
        self.assertEqual(self.inside("client", f"curl -s {outside.ADDRESS} || echo failed"), "failed")

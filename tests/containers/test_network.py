"""Who reaches whom: Pods of all three kinds, Services, the host, and the stand-in for the internet."""

import json
import shlex

import outside
from pods import PodTest, container, fetch, idle, manifest, pod, server, service

# busybox's nc has no UDP, but bash has.
UDP = "bash -c 'exec 3<>/dev/udp/{}/{}; echo hello >&3; head -n 1 <&3'"


def labelled(app, pod):
    pod["metadata"]["labels"]["app"] = app
    return pod


class Services(PodTest):
    flags = "--nodes 2 --allow-processes default"

    def test_a_backend_sees_the_client_pods_address(self):
        secure = service("secure", 443, selector={"app": "web"})
        client, web = self.start(idle(nodeName="kicksled-2"), server("web"), service("web"), secure)
        for host in (web["status"]["podIP"], "web", "web.default.svc.cluster.local", "secure:443"):
            self.assertEqual(self.inside("client", f"curl -sS {host}/cgi-bin/client"), client["status"]["podIP"], host)
        self.assertEqual(self.inside("web", "wget -qO- http://web"), "web")

    def test_a_service_refuses_while_it_has_no_endpoint(self):
        self.start(idle(), service("web"))
        self.assertIn("Connection refused", self.inside("client", "nc web 80 -e true", code=1))
        self.start(server("web"))
        self.inside("client", "nc web 80 -e true")
        self.kubectl("delete pod web")
        self.command("kicksled settle")
        self.assertIn("Connection refused", self.inside("client", "nc web 80 -e true", code=1))

    def test_the_host_reaches_a_cluster_ip_a_node_port_a_host_port_and_the_gateway(self):
        web = server("web")
        web["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8099}]
        web, _ = self.start(web, idle(), service("web", 8080, type="NodePort"))
        spec, node = self.get("service/web")["spec"], web["status"]["hostIP"]
        for host in (f"{spec['clusterIP']}:8080", f"{node}:{spec['ports'][0]['nodePort']}", f"{node}:8099"):
            self.assertEqual(fetch(f"http://{host}"), "web\n", host)
            self.assertEqual(self.inside("client", f"curl -sS {host}"), "web", host)
        self.assertEqual(self.command("kicksled shell -- curl -sS http://web:8080"), "web\n")
        self.assertEqual(self.command("kubectl get --raw /api/v1/namespaces/default/pods/web/proxy/"), "web\n")

    def test_real_process_and_simulated_pods_mix_behind_one_service(self):
        script = "echo process >index.html; exec python3 -m http.server --bind $POD_IP 8080"
        fields = {"ports": [{"name": "http", "containerPort": 8080}], "readinessProbe": {"tcpSocket": {"port": 8080}}}
        real = container("cd /tmp; echo real >index.html; exec httpd -f -p 8080", **fields)
        pods = self.start(
            labelled("web", pod("real", real)),
            labelled("web", pod("process", container(script, **fields), runtimeClassName="process")),
            labelled("web", pod("simulated", real, runtimeClassName="simulated", restartPolicy="Always")),
            service("web", target="http"),
        )
        self.start(idle())
        thrice = "curl -sS http://web http://web http://web -H Connection:close"
        answers = [self.inside(name, thrice) for name in ("client", "process")]
        answers.append(self.command(f"kicksled shell -- {thrice}"))
        answers.append(self.inside("client", " ".join(["curl -sS", *(f"{it['status']['podIP']}:8080" for it in pods)])))
        for answer in answers:
            for kind in ("real", "process", "simulated"):
                self.assertIn(kind, answer)

    def test_a_swapped_service_leads_pods_to_a_program_of_the_hosts(self):
        self.start(idle(), server("web"), service("web"))
        (self.folder / "index.html").write_text("mine\n")
        swap = self.spawn("kicksled swap svc/web -- sh -c 'exec python3 -u -m http.server --bind 127.0.0.1 $PORT'")
        self.assertTrue(any("Serving HTTP" in line for line in swap.stdout))
        self.command("kicksled settle")
        self.assertEqual(self.inside("client", "curl -sS web"), "mine")

    def test_pods_reach_the_outside_by_name_over_tcp_and_udp(self):
        self.start(idle(), pod("bash", container("exec sleep inf", "postgres")))
        self.assertEqual(self.inside("client", f"curl -sS {outside.NAME}"), f"port 80 of {outside.ADDRESS}")
        self.assertEqual(self.inside("bash", UDP.format(outside.NAME, 7)), "echo hello")
        self.assertIn("Could not resolve host", self.inside("client", "curl -sS missing.outside.test", code=6))

        self.start(manifest("Service", "site", spec={"type": "ExternalName", "externalName": outside.NAME}))
        self.assertEqual(self.inside("client", "curl -sS site"), f"port 80 of {outside.ADDRESS}")


class Isolated(PodTest):
    flags = None

    def test_the_command_reaches_pods_and_services_and_nothing_gets_out(self):
        objects = {"apiVersion": "v1", "kind": "List", "items": [idle(), server("web"), service("web")]}
        (self.folder / "objects.json").write_text(json.dumps(objects))
        for image in ("app", "busybox"):
            self.command(f"kicksled image pull {container(image=image)['image']}")
        script = f"""kubectl wait --for condition=Ready pods --all --timeout 50s >&2; kicksled settle >&2
            curl -sS http://web $(kubectl get pod web -o jsonpath={{.status.podIP}})
            kubectl exec client -- curl -sS http://web
            kubectl exec client -- curl -s {outside.ADDRESS} || echo no way out
            curl -s {outside.ADDRESS} || echo none here"""
        lines = self.command(f"kicksled run --isolate -f objects.json -- sh -ec {shlex.quote(script)}").splitlines()
        self.assertEqual(lines, ["web", "web", "web", "no way out", "none here"])

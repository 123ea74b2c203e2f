"""`kicksled why`: each test breaks a cluster, sees the fault named, runs the fix as it is printed, and sees traffic."""

import json
import shlex
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cluster import TIMEOUT, OwnClusterTest
from manifests import PORT, bare, deployment, endpoint_slice, endpoints, pod, service

LISTENING = {"tcpSocket": {"port": 8124}, "periodSeconds": 1}


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\na real program answers")

    def log_message(self, *_):
        pass


class WhyTest(OwnClusterTest):
    def given(self, *manifests, flags=""):
        self.up(flags)
        self.apply(*manifests)
        self.command("kicksled settle")

    def backend(self, port=0):
        server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", port), Greeter))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.shutdown)
        return server.server_port

    def why(self, code, name="web"):
        report = json.loads(self.command(f"kicksled why -n {self.namespace} svc/{name} -o json", code=code))
        self.assertEqual(report["flows"], code == 0)
        return report["links"]

    def broken(self, link, reason, *telling, name="web"):
        """The fix of the one broken link, which must be this one, and tell these things."""
        [found] = [it for it in self.why(1, name) if it["state"] == "broken"]
        self.assertEqual((found["name"], found["reason"]), (link, reason), found)
        for words in telling:
            self.assertIn(words, " ".join([found["summary"], *found["evidence"], found["fix"]["advice"]]))
        return found["fix"]

    def carry_out(self, fix):
        self.assertTrue(fix["commands"], fix)
        for command in fix["commands"]:
            for blank, filling in [("IMAGE", "nginx"), ("ADDRESS", "127.0.0.1"), ("PORT", str(PORT))]:
                command = command.replace(blank, filling)
            self.command(f"sh -c {shlex.quote(command)}")

    def flows(self, name="web", notes=()):
        """`why` must say so, with just these notes, and a connection of the test's own must bear it out."""
        self.command("kicksled settle")
        self.assertEqual([it["reason"] for it in self.why(0, name) if it["state"] == "note"], list(notes))
        self.assertIn("answers", self.fetch(name))

    def fetch(self, name="web", node_port=False):
        spec = self.get(f"service {name}")["spec"]
        port = spec["ports"][0]
        address = (spec["clusterIP"], port["port"])
        if node_port:
            address = (self.get("node kicksled")["status"]["addresses"][0]["address"], port["nodePort"])
        with socket.socket(type=socket.SOCK_DGRAM if port["protocol"] == "UDP" else socket.SOCK_STREAM) as client:
            client.settimeout(TIMEOUT)
            client.connect(address)
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return (client.recv(4096) if port["protocol"] == "UDP" else client.makefile("rb").read()).decode()

    def mended(self, link, reason, *telling, notes=()):
        self.carry_out(self.broken(link, reason, *telling))
        self.flows(notes=notes)

    def warnings(self):
        return [event["reason"] for event in self.get("events --field-selector involvedObject.kind=Service")["items"]]


class ServiceLink(WhyTest):
    def test_a_workload_that_was_never_exposed(self):
        self.given(deployment(pod(container={"ports": []})))
        self.mended("service", "NoService", "no Service web")

    def test_a_name_in_another_namespace_or_misspelt(self):
        self.given(bare("Namespace", "shop"), service(namespace="shop"), service(name="prices"), pod(namespace="shop"))
        self.carry_out(self.broken("service", "NoService", "web in shop"))
        fix = self.broken("service", "NoService", name="pricse")
        self.assertEqual(fix["commands"], ["kicksled why -n default svc/prices"])

    def test_a_service_that_is_left_to_another_proxy(self):
        self.given(service(), pod())
        self.kubectl("label service web service.kubernetes.io/service-proxy-name=mesh")
        self.mended("service", "OtherProxy", "mesh")

    def test_an_alias_is_followed_within_the_cluster_and_no_further(self):
        def alias(name, target):
            return service(name=name, type="ExternalName", externalName=target, selector=None)

        self.given(alias("web", "loop.default.svc.cluster.local"), alias("loop", "web.default.svc.cluster.local"))
        self.broken("service", "AliasCircle")
        self.apply(service(name="real"), pod(), alias("loop", "real.default.svc.cluster.local"))
        self.assertIn("web-a", self.why(0)[-1]["summary"])
        self.flows("real")
        self.apply(alias("web", "db.example.com"))
        self.assertEqual([link["state"] for link in self.why(0)], ["note"] + ["skipped"] * 7)

    def test_an_alias_of_a_name_that_is_shortened_or_does_not_exist(self):
        self.given(service(name="real", clusterIP="None"), pod(hostname="one", subdomain="real"))
        for short in ["real", "real.default", "real.default.svc"]:
            self.apply(service(type="ExternalName", externalName=short, selector=None))
            self.carry_out(self.broken("service", "NoSuchName", "does not complete"))
            self.why(0)
        self.apply(service(type="ExternalName", externalName="two.real.default.svc.cluster.local", selector=None))
        self.broken("service", "NoSuchName", "no name in this cluster")
        self.apply(service(type="ExternalName", externalName="one.real.default.svc.cluster.local", selector=None))
        self.assertIn("web-a", self.command("kicksled shell -- curl -sS http://web:80"))
        self.why(0)

    def test_a_load_balancer_that_has_no_address_gets_a_note(self):
        self.up()
        self.command("kicksled pause loadbalancer")
        self.apply(service(type="LoadBalancer"), pod())
        first = self.why(0)[0]
        self.assertEqual((first["state"], first["reason"]), ("note", "ControllerPaused"))
        self.carry_out(first["fix"])
        self.flows()


class SelectorLink(WhyTest):
    def test_the_wrong_key(self):
        self.given(service(selector={"name": "nginx-ingress"}), deployment(pod(labels={"app": "nginx-ingress"})))
        self.assertEqual(self.warnings(), [], "its Pods may be about to come")
        self.mended("selector", "SelectorKey", "name=nginx-ingress", "app=nginx-ingress")

    def test_the_wrong_value_among_other_pods(self):
        self.given(service(selector={"app": "wbe"}), pod(), pod("db", {"app": "db"}), pod("db-2", {"app": "db"}))
        self.mended("selector", "SelectorValue", "app=wbe", "app=web")
        self.assertIn("web-a", self.fetch())

    def test_one_label_too_many(self):
        self.given(service(selector={"app": "web", "tier": "front"}), pod())
        self.mended("selector", "SelectorKey", "no label tier")

    def test_a_version_that_is_not_deployed(self):
        self.given(service(selector={"app": "web", "version": "v2"}), pod(labels={"app": "web", "version": "v1"}))
        self.mended("selector", "SelectorValue", "version=v1")

    def test_a_key_and_its_value_the_wrong_way_round(self):
        self.given(service(selector={"web": "app"}), pod())
        self.mended("selector", "SelectorKey", "web=app", "app=web")

    def test_a_deployments_own_labels_and_the_fix_selects_no_other_pods(self):
        front = deployment(pod(labels={"app": "shop", "role": "ui"}))
        front["metadata"]["labels"] = {"app": "shop", "tier": "front"}
        self.given(service(selector=front["metadata"]["labels"]), front, pod("db", {"app": "shop", "role": "db"}))
        self.mended("selector", "SelectorKey", "Deployment default/web has the selector's labels itself")
        self.assertEqual(self.get("service web")["spec"]["selector"], {"app": "shop", "role": "ui"})

    def test_a_finished_pod_does_not_hide_a_slip(self):
        self.given(service(), pod("migration", restartPolicy="Never"), pod(labels={"app": "webb"}))
        self.mended("selector", "SelectorValue", "app=webb")

    def test_a_longer_name_or_another_number_is_no_slip(self):
        self.given(service(name="shop1", selector={"app": "shop1"}), pod(labels={"app": "shop1"}))
        for value in ["shop1-db", "shop2"]:
            self.apply(service(selector={"app": value}))
            self.broken("selector", "NothingSelected")

    def test_pods_in_another_namespace(self):
        self.given(bare("Namespace", "shop"), service(type="NodePort"), pod(namespace="shop"))
        self.carry_out(self.broken("selector", "SelectorNamespace", "are in shop"))
        self.namespace = "shop"
        self.flows()

    def test_another_services_pods_are_not_taken_for_a_near_miss(self):
        db = {"app": "db", "release": "x"}
        ours = service({"targetPort": "http"}, selector={"app": "web", "release": "x"})
        self.given(ours, service(name="db", selector=db), pod("db", db))
        self.mended("selector", "NothingSelected", "db is labelled app=db")
        self.assertIn("web-1", self.fetch())


class PodsLink(WhyTest):
    def test_a_deployment_that_is_scaled_to_nothing(self):
        self.given(service(), deployment(replicas=0))
        self.mended("pods", "NoPods", "scaled to 0")

    def test_a_deployment_that_is_paused(self):
        self.given(service(), deployment(paused=True))
        self.mended("pods", "NoPods", "paused")

    def test_pods_that_are_refused(self):
        self.given(service(), deployment(pod(serviceAccountName="clerk")))
        self.broken("pods", "NoPods", "FailedCreate", "clerk")
        self.apply(bare("ServiceAccount", "clerk"))
        self.flows()

    def test_no_node_fits_for_three_reasons(self):
        self.given(service())
        self.command("kubectl cordon kicksled")
        self.command("kubectl taint node kicksled gpu=yes:NoSchedule")
        self.apply(pod(nodeSelector={"disk": "ssd"}))
        self.mended("pods", "PodUnscheduled", "is cordoned")

    def test_a_node_affinity_that_nothing_meets(self):
        terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        self.given(service(), deployment(pod(affinity=affinity)))
        self.mended("pods", "PodUnscheduled", "node affinity")

    def test_a_node_selector_for_another_host_leaves_the_node_as_it_is(self):
        self.given(service(), deployment(pod(nodeSelector={"kubernetes.io/hostname": "worker-1"})))
        self.mended("pods", "PodUnscheduled", "worker-1")
        self.assertEqual(self.get("node kicksled")["metadata"]["labels"]["kubernetes.io/hostname"], "kicksled")

    def test_a_daemon_set_that_fits_no_node(self):
        self.given(service(), deployment(pod(nodeSelector={"disk": "ssd"})) | {"kind": "DaemonSet"})
        self.mended("pods", "NoPods", "disk=ssd")

    def test_a_scheduling_gate(self):
        self.given(service(), pod(schedulingGates=[{"name": "example.com/wait"}]))
        self.mended("pods", "PodUnscheduled", "scheduling gates")

    def test_another_scheduler(self):
        self.given(service(), deployment(pod(schedulerName="volcano")))
        self.mended("pods", "PodUnscheduled", "volcano")

    def test_a_node_that_does_not_exist(self):
        self.given(service(), deployment(pod(nodeName="minikube")))
        self.carry_out(self.broken("pods", "NoSuchNode", "minikube"))
        self.command("kicksled settle")
        self.why(0)
        self.assertIn("answers", self.fetch())

    def test_a_node_that_nobody_runs(self):
        self.given(bare("Node", "other"), service(), pod(nodeName="other"))
        self.mended("pods", "PodNotStarted", "does not run", notes=["SomePodsNotRunning"])

    def test_a_pod_that_is_terminating(self):
        self.given(service(), pod())
        self.kubectl("""patch pod web-a -p '{"metadata": {"finalizers": ["example.com/hold"]}}'""")
        self.kubectl("delete pod web-a --wait=false")
        self.mended("pods", "PodTerminating", "example.com/hold", notes=["SomePodsNotRunning"])

    def test_a_pod_that_has_finished(self):
        self.given(service(), pod(restartPolicy="Never"))
        self.mended("pods", "PodFinished", "Succeeded", notes=["SomePodsNotRunning"])


class ReadinessLink(WhyTest):
    def test_a_pod_that_is_told_to_be_unready(self):
        self.given(service(), deployment(pod(annotations={"kicksled/ready": "false"})))
        self.mended("readiness", "PodUnready", "kicksled/ready=false")

    def test_a_container_that_keeps_crashing(self):
        self.given(service(), deployment(pod(annotations={"kicksled/exit-code": "1"})))
        self.mended("readiness", "PodUnready", "keeps exiting")

    def test_an_image_that_cannot_be_pulled(self):
        self.given(service(), deployment(pod(container={"image": "web:broken"})), flags="--missing-image *:broken")
        self.mended("readiness", "PodUnready", "ImagePullBackOff", "web:broken")

    def test_the_same_in_workloads_that_do_not_replace_such_a_pod_by_themselves(self):
        broken = deployment(pod(container={"image": "web:broken"}))
        self.given(service(), flags="--missing-image *:broken")
        for kind in ["StatefulSet", "ReplicaSet", "Deployment"]:
            self.apply(broken | {"kind": kind})
            self.command("kicksled settle")
            if kind == "Deployment":
                self.kubectl("rollout pause deployment web")
            self.mended("readiness", "PodUnready", "web:broken")
            self.kubectl(f"delete {kind} web --cascade=foreground")

    def test_a_stuck_rollout_whose_new_pods_have_the_port(self):
        old = pod(container={"ports": [{"name": "old", "containerPort": 80}]})
        self.given(service({"targetPort": "http"}), deployment(old), flags="--missing-image *:broken")
        self.assertEqual(self.warnings(), ["NoSuchTargetPort"])
        self.command("kubectl replace -f -", stdin=deployment(pod(container={"image": "web:broken"})))
        self.mended("readiness", "PodUnready", "web:broken", "the Pods that are ready lack")
        self.assertEqual(self.warnings(), [])

    def test_a_simulated_pod_that_waits_for_a_claim_and_then_for_a_secret(self):
        volumes = [
            {"name": "a", "persistentVolumeClaim": {"claimName": "rows"}},
            {"name": "b", "secret": {"secretName": "keys"}},
        ]
        mounts = [{"name": name, "mountPath": f"/{name}"} for name in "ab"]
        self.given(service(), pod(volumes=volumes, container={"volumeMounts": mounts}))
        self.broken("pods", "PodUnscheduled", 'persistentvolumeclaim "rows" not found', "create its claim")
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        self.apply(bare("PersistentVolumeClaim", "rows") | {"spec": spec})
        self.command("kicksled settle")
        self.broken("pods", "PodUnready", 'secret "keys" not found', "what it waits for")
        self.apply(bare("Secret", "keys"))
        self.flows()

    def test_a_process_that_waits_for_a_secret(self):
        needy = server(envFrom=[{"secretRef": {"name": "keys"}}], readinessProbe=LISTENING)
        self.given(service({"targetPort": 8124}), needy, flags="--allow-processes default")
        waiting = "jsonpath={.status.containerStatuses[0].state.waiting.reason}=CreateContainerConfigError"
        self.kubectl(f"wait pod/web-a --for={waiting} --timeout={TIMEOUT}s")
        self.broken("readiness", "PodUnready", "keys", "what it waits for")
        self.apply(bare("Secret", "keys"))
        self.kubectl(f"wait pod/web-a --for=condition=Ready --timeout={TIMEOUT}s")
        self.flows()

    def test_a_readiness_gate(self):
        self.given(service(), pod(readinessGates=[{"conditionType": "example.com/registered"}]))
        self.mended("readiness", "PodUnready", "readiness gate")

    def test_a_process_where_none_is_allowed(self):
        self.given(service(), deployment(pod(runtimeClassName="process")))
        self.mended("pods", "PodUnready", "--allow-processes default")

    def test_a_failing_probe(self):
        is_warm = f"test -e {self.folder}/warm && curl -s $POD_IP:8124"
        probe = {"exec": {"command": ["sh", "-c", is_warm]}, "periodSeconds": 1}
        self.given(service({"targetPort": 8124}), server(readinessProbe=probe), flags="--allow-processes default")
        self.kubectl(f"wait pod/web-a --for=jsonpath={{.status.phase}}=Running --timeout={TIMEOUT}s")
        self.carry_out(self.broken("readiness", "PodUnready", "readiness probe"))
        (self.folder / "warm").touch()
        self.kubectl(f"wait pod/web-a --for=condition=Ready --timeout={TIMEOUT}s")
        self.flows()

    def test_a_pod_on_a_node_of_the_users_own(self):
        self.given(bare("Node", "other"), service({"targetPort": self.backend()}), pod(nodeName="other"))
        self.kubectl("""patch pod web-a --subresource status -p '{"status": {"podIP": "127.0.0.1"}}'""")
        self.mended("readiness", "PodUnready", "yours to set")


class PortsLink(WhyTest):
    def test_a_target_name_that_no_container_has(self):
        ports = [{"name": "metrics", "containerPort": 9100}, {"name": "http", "containerPort": 80}]
        self.given(service({"targetPort": "htp"}), pod(container={"ports": ports}))
        self.assertRegex(self.kubectl("describe service web"), r'Warning +NoSuchTargetPort .*aims at "htp"')
        self.mended("ports", "NoSuchTargetPort", '"htp"', "80/TCP (http)", 'targetPort to "http"')

    def test_a_target_number_that_no_container_has(self):
        self.given(service({"targetPort": 8080}), pod())
        self.kubectl("delete events --all")
        self.command("kicksled settle")
        self.assertEqual(self.warnings(), ["NoSuchTargetPort"], "it comes back while the mistake lasts")
        self.mended("ports", "NoSuchTargetPort", "8080", "simulated")
        self.assertEqual(self.warnings(), [])

    def test_a_finished_pod_without_the_port_is_no_mistake(self):
        self.given(pod(container={"ports": []}, restartPolicy="Never"))
        self.apply(service({"targetPort": "http"}))
        self.command("kicksled settle")
        self.assertNotIn("NoSuchTargetPort", self.command("kicksled log events"))

    def test_a_sidecars_port_is_not_offered_for_the_programs(self):
        template = pod(container={"ports": []})
        template["spec"]["containers"].append({"name": "metrics", "image": "m", "ports": [{"containerPort": 9113}]})
        self.given(service(), deployment(template))
        self.mended("ports", "NoSuchTargetPort", "declare 80")
        self.assertIn("image nginx", self.fetch())

    def test_both_protocols_on_one_number(self):
        ports = [{"name": "tcp", "port": PORT, "targetPort": "dns"}, udp(name="udp", port=PORT, targetPort="dns")]
        declared = [udp(name="dns", containerPort=53), {"name": "dns-tcp", "containerPort": 53}]
        self.given(service(ports=ports), pod(container={"ports": declared}))
        self.mended("ports", "ProtocolMismatch", 'targetPort to "dns-tcp"')

    def test_written_endpoints_with_no_ports(self):
        self.given(service({"targetPort": self.backend()}, selector=None), endpoint_slice(None) | {"ports": []})
        self.mended("ports", "PortNameMismatch", "no ports")

    def test_one_bad_port_of_two(self):
        ports = [{"name": "a", "port": PORT, "targetPort": 80}, {"name": "b", "port": 9100, "targetPort": "metrics"}]
        self.given(service(ports=ports), deployment())
        self.mended("ports", "NoSuchTargetPort", "9100/TCP (b)", 'declare "metrics"')

    def test_a_protocol_mismatch(self):
        self.given(service({"targetPort": "dns"}), pod(container={"ports": [udp(name="dns", containerPort=53)]}))
        self.assertEqual(self.warnings(), ["ProtocolMismatch"])
        self.mended("ports", "ProtocolMismatch", "UDP")

    def test_written_endpoints_whose_port_has_another_name(self):
        self.given(service({"name": "http"}, selector=None), endpoints({"port": self.backend()}))
        self.assertEqual(self.warnings(), ["PortNameMismatch"])
        self.mended("ports", "PortNameMismatch", '"http"', "no name")

    def test_a_written_slice_whose_port_has_another_name_and_then_another_protocol(self):
        port = self.backend()
        self.given(service(selector=None), endpoint_slice({"name": "http", "port": port}))
        self.mended("ports", "PortNameMismatch")
        self.apply(endpoint_slice(udp(name="", port=port)))
        self.mended("ports", "ProtocolMismatch")


class SlicesLink(WhyTest):
    def test_no_selector_and_no_endpoints(self):
        self.given(service({"targetPort": self.backend()}, selector=None))
        self.mended("slices", "NoEndpoints", "no selector")

    def test_a_slice_without_the_services_label(self):
        self.given(service(selector=None), endpoint_slice({"port": self.backend()}, labels={}))
        self.mended("slices", "NoEndpoints", "web-1 lacks the label")

    def test_a_selector_that_was_forgotten(self):
        self.given(service(selector=None), deployment())
        self.mended("slices", "NoEndpoints", "Deployment default/web has Pods")

    def test_endpoints_under_another_name_and_then_marked_not_to_be_mirrored(self):
        self.given(
            service(selector=None), endpoints({"port": self.backend()}) | {"metadata": {"name": "web-endpoints"}}
        )
        self.mended("slices", "NoEndpoints", "web-endpoints")
        self.kubectl("label endpoints web endpointslice.kubernetes.io/skip-mirror=true")
        self.mended("slices", "NoEndpoints", "skip-mirror")

    def test_endpoints_that_are_not_ready(self):
        self.given(service(selector=None), endpoint_slice({"port": self.backend()}, conditions={"ready": False}))
        self.mended("slices", "NoReadyEndpoint", "127.0.0.1")

    def test_addresses_of_the_other_family(self):
        port = self.backend()
        self.given(service({"targetPort": port}, selector=None), endpoint_slice({"port": port}, "fd00::1"))
        self.mended("slices", "AddressType", "IPv6")


class ListenerLink(WhyTest):
    def test_internal_traffic_that_may_not_leave_its_node(self):
        self.given(service(internalTrafficPolicy="Local"), pod(nodeName="kicksled-2"), flags="--nodes 2")
        self.mended("listener", "NoLocalEndpoint", "internalTrafficPolicy", "kicksled-2")

    def test_external_traffic_with_no_endpoint_on_any_node(self):
        local = service(type="NodePort", externalTrafficPolicy="Local", selector=None)
        self.given(local, endpoint_slice({"port": self.backend()}, nodeName="elsewhere"))
        self.mended("listener", "NoLocalEndpoint", "externalTrafficPolicy", "elsewhere")
        self.assertIn("answers", self.fetch(node_port=True))

    def test_a_port_that_another_program_holds(self):
        self.given(service(), pod())
        address = self.get("service web")["spec"]["clusterIP"]
        squatter = self.enterContext(socket.create_server((address, 8125)))
        self.apply(service({"port": 8125}))
        self.mended("listener", "ListenFailed", "another program holds")
        squatter.setblocking(False)
        self.assertRaises(BlockingIOError, squatter.accept)

    def test_an_external_address_that_another_service_has(self):
        self.given(service(name="first", externalIPs=["192.0.2.7"]), service(externalIPs=["192.0.2.7"]), pod())
        self.mended("listener", "ListenFailed", "default/first has it", notes=["ListenFailed"])

    def test_sctp(self):
        self.given(service({"protocol": "SCTP"}), pod(container={"ports": []}))
        self.mended("listener", "ListenFailed", "SCTP")


class ConnectionLink(WhyTest):
    def test_a_backend_that_refuses(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.given(service(selector=None), endpoint_slice({"port": port}))
        self.broken("connection", "BackendRefuses", f"127.0.0.1:{port}: connection refused")
        self.backend(port)
        self.flows()

    def test_a_udp_backend_that_refuses(self):
        with socket.socket(type=socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            address = free.getsockname()
        self.given(service(udp(), selector=None), endpoint_slice(udp(port=address[1])))
        self.broken("connection", "BackendRefuses", "connection refused")
        backend = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        backend.bind(address)
        self.why(0)
        self.assertEqual(backend.recv(100), b"")
        threading.Thread(target=lambda: backend.sendto(b"answers", backend.recvfrom(100)[1])).start()
        self.assertEqual(self.fetch(), "answers")

    def test_a_process_that_listens_on_another_port(self):
        self.given(service({"targetPort": 8126}), server(readinessProbe=LISTENING), flags="--allow-processes default")
        self.kubectl(f"wait pod/web-a --for=condition=Ready --timeout={TIMEOUT}s")
        self.assertEqual(self.warnings(), [], "a program need not declare its ports")
        self.mended("connection", "NoSuchTargetPort", "8126", "connection refused")

    def test_one_port_of_two_whose_only_endpoint_is_not_ready(self):
        port = self.backend()
        admin = endpoint_slice({"name": "admin", "port": port}, conditions={"ready": False})
        admin["metadata"]["name"] = "web-2"
        ports = [{"name": "http", "port": PORT}, {"name": "admin", "port": 8128}]
        self.given(service(selector=None, ports=ports), endpoint_slice({"name": "http", "port": port}), admin)
        self.broken("connection", "NoBackend", "8128/TCP (admin)", "a ready endpoint")
        admin["endpoints"][0]["conditions"]["ready"] = True
        self.apply(admin)
        self.flows()

    def test_a_swapped_program_that_does_not_listen(self):
        self.given(service(), deployment(replicas=0))
        line = shlex.split("kicksled swap svc/web -- sh -c 'echo $PORT; read line'")
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": self.environment}
        with subprocess.Popen(line, **options) as swap:
            port = int(swap.stdout.readline())
            self.broken("connection", "BackendRefuses", "kicksled swap", str(port))
            self.backend(port)
            self.flows(notes=["NoPods", "Swapped"])

    def test_a_backend_outside_loopback_is_not_dialled(self):
        port = self.backend()
        self.given(service(selector=None), endpoint_slice({"port": port}, "192.0.2.1"))
        self.broken("connection", "EndpointForbidden", "127.0.0.0/8")
        self.apply(endpoint_slice({"port": port}))
        self.flows()

    def test_a_backend_that_is_another_service(self):
        self.given(service(selector=None), service(name="inner"), pod())
        self.apply(endpoint_slice({"port": PORT}, self.get("service inner")["spec"]["clusterIP"]))
        self.broken("connection", "EndpointLoops", "backends instead")
        self.apply(endpoint_slice({"port": 80}, self.get("pod web-a")["status"]["podIP"]))
        self.flows()


class Controllers(WhyTest):
    STAGES = {
        "deployment": "pods",
        "replicaset": "pods",
        "scheduler": "pods",
        "kubelet": "pods",
        "endpointslice": "slices",
        "proxy": "listener",
    }

    def test_each_that_is_paused_is_named_in_turn(self):
        self.up()
        self.command(f"kicksled pause {' '.join(self.STAGES)}")
        self.apply(service(), deployment())
        for name, link in self.STAGES.items():
            self.carry_out(self.broken(link, "ControllerPaused", f"the {name}"))
        self.flows()

    def test_each_that_is_off_is_named_in_turn(self):
        off = list(self.STAGES)
        self.given(service(), deployment(), flags="--controllers none")
        for name, link in self.STAGES.items():
            self.up(f"--controllers *,-{',-'.join(off)}")
            self.broken(link, "ControllerOff", f"the {name}", "--controllers")
            off.remove(name)
        self.up()
        self.flows()

    def test_one_that_is_failing(self):
        self.given(bare("Node", "other"), pod(), pod("odd", nodeName="other"))
        self.kubectl("""patch pod odd --subresource status -p '{"status": {"podIP": "224.0.0.9"}}'""")
        self.apply(service())
        self.carry_out(self.broken("slices", "ControllerFailing", "224.0.0.9", "Pod odd"))
        self.flows()

    def test_one_that_is_paused_is_no_fault_while_traffic_flows(self):
        self.given(service(), pod())
        self.command("kicksled pause")
        self.flows()
        self.kubectl("label pod web-a app=other --overwrite")
        notes = [link["reason"] for link in self.why(0) if link["state"] == "note"]
        self.assertEqual(notes, ["SelectorValue", "ControllerPaused"])
        self.assertIn("web-a", self.fetch())


class CorrectServices(WhyTest):
    def test_none_is_called_broken(self):
        unready = pod("slow", {"app": "slow"}, {"kicksled/ready": "false"})
        services = [
            service(name="named", port={"targetPort": "http"}),
            service(name="node-port", type="NodePort", externalTrafficPolicy="Local"),
            service(name="balancer", type="LoadBalancer", loadBalancerSourceRanges=["192.0.2.0/24"]),
            service(name="outside", externalIPs=["192.0.2.7"]),
            service(name="sticky", sessionAffinity="ClientIP"),
            service(name="datagrams", port=udp(), selector={"app": "any"}),
            service(name="early", selector={"app": "slow"}, publishNotReadyAddresses=True),
            service(name="headless", clusterIP="None"),
            service(name="portless", clusterIP="None", ports=None),
            service(name="token-port", clusterIP="None", port={"targetPort": 1234}),
        ]
        pods = [pod(), pod("web-b", annotations={"kicksled/ready": "false"}), unready]
        self.given(*services, *pods, pod("any", {"app": "any"}, container={"ports": []}), flags="--nodes 3")
        for name in [it["metadata"]["name"] for it in services] + ["kubernetes"]:
            with self.subTest(name):
                self.assertIn(self.why(0, name)[-1]["state"], ["ok", "note"])
        self.assertEqual(self.warnings(), ["ListenFailed"], "only the external address is worth a word")

    def test_an_address_outside_loopback_gets_the_url_that_works(self):
        self.given(service(), pod(), flags="--service-cidr 10.96.0.0/12")
        [url] = [word.rstrip(",") for word in self.command("kicksled why svc/web").split() if word.startswith("http:")]
        self.assertIn("web-a", self.command(f"curl -sS {url}"))

    def test_some_backends_refuse(self):
        self.given(service(selector=None), endpoint_slice({"port": self.backend()}))
        self.kubectl("""patch endpointslice web-1 --type json -p '[{"op": "add", "path": "/endpoints/-",
            "value": {"addresses": ["127.0.0.2"]}}]'""")
        self.flows(notes=["SomeBackendsRefuse"])

    def test_the_namespace_is_the_contexts(self):
        self.given(bare("Namespace", "shop"), service(namespace="shop"), pod(namespace="shop"))
        self.command("kubectl config set-context --current --namespace shop")
        self.assertIn("Traffic can flow to Service shop/web", self.command("kicksled why web"))


def udp(**port):
    return {"protocol": "UDP", **port}


def server(**container):
    """A process Pod that serves a file on the one port that it declares."""
    serve = f"echo answers > index.html && exec {sys.executable} -m http.server --bind $POD_IP 8124"
    container |= {"command": ["sh", "-c", serve], "ports": [{"containerPort": 8124}]}
    return pod(container=container, runtimeClassName="process", terminationGracePeriodSeconds=0)

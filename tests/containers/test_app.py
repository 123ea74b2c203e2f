"""Ordinary manifests and charts, with servers that start as root and drop to a user."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

from pods import HERE, LIBRARY, PodTest, container, fetch, idle, manifest, pod, service, statuses


class Shop(PodTest):
    flags = f"-f {HERE}/shop.yaml"

    def await_pods(self, restarts=0):
        self.command("kicksled settle")
        for name in self.kubectl("get pods -o jsonpath={.items[*].metadata.name}").split():
            self.until(name, lambda it: statuses(it) and statuses(it)[-1]["restartCount"] >= restarts)
            self.assertEqual(statuses(self.ready(name))[-1]["restartCount"], restarts, name)
        self.command("kicksled settle")

    def visit(self, name):
        return self.command(f"kicksled shell -- curl -sS http://front/visit?{name}").split()

    def test_three_servers_serve_an_app_by_name_and_its_rows_survive(self):
        self.await_pods()
        self.assertEqual(self.visit("ada"), ["1", "ada"])
        self.assertEqual(self.inside("deployment/app", "curl -sS front/visit?bob").split(), ["2", "ada", "bob"])
        self.assertIn("GET /visit?ada", self.kubectl("logs deployment/front"))
        self.assertIn("ready to accept connections", self.kubectl("logs postgres-0"))

        # Redis has no claim, so its count starts again.
        self.up()
        self.await_pods(restarts=1)
        self.assertEqual(self.visit("cy"), ["1", "ada", "bob", "cy"])

        self.cluster.kill()
        self.up()
        self.await_pods(restarts=2)
        self.assertEqual(self.visit("di"), ["1", "ada", "bob", "cy", "di"])

        self.kubectl("delete pod postgres-0")
        self.ready("postgres-0")
        self.command("kicksled settle")
        self.assertEqual(self.visit("ed"), ["2", "ada", "bob", "cy", "di", "ed"])

    def test_its_rows_come_back_from_a_snapshot(self):
        self.await_pods()
        self.visit("ada")
        self.command("kicksled snapshot saved")
        self.stop()
        self.delete()
        self.up("--from saved")
        self.await_pods(restarts=1)
        self.assertEqual(self.visit("bob"), ["1", "ada", "bob"])


class Workloads(PodTest):
    def test_a_rolling_update_drops_no_request(self):
        def web(version):
            mounts = [{"name": "page", "mountPath": "/usr/share/nginx/html"}]
            nginx = container(image="nginx", readinessProbe={"httpGet": {"port": 80}}, volumeMounts=mounts)
            spec = {"containers": [nginx], "volumes": [{"name": "page", "configMap": {"name": version}}]}
            template = {"metadata": {"labels": {"app": "web"}}, "spec": spec}
            spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template}
            page = manifest("ConfigMap", version, data={"index.html": f"{version}\n"})
            self.apply(page, manifest("Deployment", "web", "apps/v1", spec=spec))
            self.roll_out("deployment/web")

        def ask_from_the_host():
            answers = [fetch(url)]
            while not is_over.is_set():
                answers.append(fetch(url))
            return answers

        self.start(idle(), service("web", 8080))
        web("v1")
        url, is_over = f"http://{self.get('service/web')['spec']['clusterIP']}:8080", threading.Event()
        loop = "until [ -e /tmp/stop ]; do wget -qO- http://web:8080 2>&1; done"
        from_a_pod = self.spawn(f"kubectl exec client -- sh -c '{loop}'")
        self.assertEqual(from_a_pod.stdout.readline(), "v1\n")
        with ThreadPoolExecutor() as threads:
            asking = [threads.submit(ask_from_the_host), threads.submit(from_a_pod.stdout.readlines)]
            try:
                web("v2")
                web("v3")
            finally:
                is_over.set()
                self.inside("client", "touch /tmp/stop")
        for answers in asking:
            self.assertEqual({"v1\n", *answers.result()}, {"v1\n", "v2\n", "v3\n"})

    def test_a_job_that_fails_fails_and_one_that_succeeds_completes(self):
        for name, script in (("bad", "echo broken; exit 3"), ("good", "true")):
            template = {"spec": pod(name, container(script))["spec"]}
            self.apply(manifest("Job", name, "batch/v1", spec={"backoffLimit": 0, "template": template}))
        self.wait("job/bad", "condition=Failed")
        self.wait("job/good", "condition=Complete")
        (failed,) = self.get("pods -l job-name=bad")["items"]
        ended = statuses(failed)[0]["state"]["terminated"]
        self.assertEqual((ended["exitCode"], ended["reason"]), (3, "Error"))
        self.assertEqual(self.kubectl("logs job/bad"), "broken\n")

    def test_helms_own_chart_passes_its_test_until_its_server_is_gone(self):
        self.command("helm create web")
        test = self.folder / "web/templates/tests/test-connection.yaml"
        test.write_text(test.read_text().replace("image: busybox", f"image: {LIBRARY}/busybox"))
        values = {"image": {"repository": f"{LIBRARY}/nginx", "tag": "latest"}}
        self.command("helm install web ./web --wait --values -", stdin=json.dumps(values))
        self.command("kicksled settle")
        self.assertRegex(self.command("helm test web"), r"Phase: +Succeeded")

        self.kubectl("scale deployment/web --replicas 0")
        self.wait("pods -l app.kubernetes.io/name=web,pod-template-hash", "delete")
        self.assertRegex(self.command("helm test web", code=1), r"Phase: +Failed")
        self.assertIn("Connection refused", self.kubectl("logs web-test-connection"))

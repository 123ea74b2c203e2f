"""What a container is kept from by default. Each file and server that it must not reach is the test's own."""

import os
import socket
import threading
from pathlib import Path

import outside
from pods import TIMEOUT, PodTest, container, descendants, fetch, idle, pod, statuses

# `machine` gives this address to the tests' own network namespace.
LINK_LOCAL = "169.254.7.7"


def with_host_path(name, path, script):
    main = container(script, volumeMounts=[{"name": "host", "mountPath": "/host"}])
    return pod(name, main, volumes=[{"name": "host", "hostPath": {"path": str(path), "type": "DirectoryOrCreate"}}])


class Guards(PodTest):
    def setUp(self):
        super().setUp()
        self.private = self.folder / "private"
        self.private.mkdir()
        (self.private / "diary").write_text("dear diary\n")

    def test_a_container_has_the_default_capabilities_a_filter_and_masked_paths(self):
        script = """grep -E '^(CapEff|Seccomp):' /proc/self/status; cat /proc/keys /proc/timer_list | wc -c
            grep -c ' /proc/sys proc ro' /proc/mounts; pidof kicksled | wc -l; ls /proc/self/fd | xargs"""
        wanted = ["CapEff:\t00000000a80425fb", "Seccomp:\t2", "0", "1", "0", "0 1 2 3"]
        self.assertEqual(self.output_of(pod("box", container(script))), wanted)

    def test_a_host_path_is_the_nodes_and_not_the_users(self):
        script = f"ls /host; ls {self.private} 2>/dev/null || true; echo note >/host/note"
        self.assertEqual(self.output_of(with_host_path("first", self.private, script)), [])
        self.assertEqual(self.output_of(with_host_path("second", self.private, "cat /host/note")), ["note"])
        self.assertEqual(os.listdir(self.private), ["diary"])

    def test_an_allowed_folder_is_the_real_one_and_its_links_lead_nowhere_else(self):
        (shared := self.folder / "shared").mkdir()
        (shared / "page").write_text("public\n")
        (shared / "link").symlink_to(self.private)
        self.up(f"--allow-host-paths {shared}")
        script = "cat /host/page; cat /host/link/diary 2>/dev/null || true"
        self.assertEqual(self.output_of(with_host_path("box", shared, script)), ["public"])
        self.assert_finds_no_diary(with_host_path("link", shared / "link", "cat /host/diary"))

    def test_a_sub_path_does_not_follow_a_link_out_of_its_volume(self):
        mount = {"name": "work", "mountPath": "/work"}
        init = container(f"ln -s {self.private} /work/link", name="init", volumeMounts=[mount])
        main = container("cat /work/diary", volumeMounts=[mount | {"subPath": "link"}])
        self.assert_finds_no_diary(pod("box", main, initContainers=[init], volumes=[{"name": "work", "emptyDir": {}}]))

    def assert_finds_no_diary(self, reader):
        """The Pod may be refused, or may run and find nothing."""

        def outcome(pod):
            state = statuses(pod)[-1]["state"] if statuses(pod) else {}
            message = state.get("waiting", {}).get("message", "")
            return state.get("terminated", {}).get("reason") or (not message.startswith("Pulling") and message)

        self.apply(reader)
        self.assertNotEqual(outcome(self.until(reader["metadata"]["name"], outcome)), "Completed")

    def test_the_hosts_loopback_and_link_local_addresses_are_out_of_reach(self):
        listener = self.enterContext(outside.WebServer(("0.0.0.0", 0), outside.Web))
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        self.addCleanup(listener.shutdown)
        port = listener.server_address[1]
        client, _ = self.start(idle(), idle("node", hostNetwork=True, hostPID=True))
        for address in ("127.0.0.1", "127.0.0.53", client["status"]["hostIP"], LINK_LOCAL):
            self.assertEqual(fetch(f"http://{address}:{port}"), f"port {port} of {address}\n")
            for name in ("client", "node"):
                answer = self.inside(name, f"curl -s --max-time 5 {address}:{port} || echo refused")
                self.assertEqual(answer, "refused", f"{name} to {address}")
        self.assertNotIn("unittest", self.inside("node", "ps"))

    def test_a_probe_that_names_a_host_is_not_sent_to_the_hosts_loopback(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        probe = {"httpGet": {"host": "127.0.0.1", "port": listener.getsockname()[1]}, "periodSeconds": 1}
        self.apply(pod("box", container("exec sleep inf", readinessProbe=probe)))
        events = self.spawn(f"kubectl get --raw /api/v1/events?watch=true&timeoutSeconds={TIMEOUT}")
        self.assertTrue(any("Unhealthy" in line for line in events.stdout))
        listener.setblocking(False)
        self.assertRaises(BlockingIOError, listener.accept)

    def test_a_containers_root_is_not_the_hosts(self):
        probe = {"exec": {"command": ["pidof", "sleep"]}}
        self.start(pod("box", container("exec sleep inf", securityContext={"privileged": True}, readinessProbe=probe)))
        self.assertEqual(self.inside("box", "id -u"), "0")
        processes = [Path(f"/proc/{pid}/status").read_text() for pid in descendants(self.cluster.pid)]
        (status,) = (it for it in processes if it.startswith("Name:\tsleep\n"))
        self.assertRegex(status, r"\nUid:(\t[1-9]\d*){4}\nGid:(\t[1-9]\d*){4}\n")

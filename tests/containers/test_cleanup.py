"""Nothing is left, and nothing lost."""

import json
import os
import select
import signal
from pathlib import Path

from pods import TIMEOUT, PodTest, claim, container, descendants, pod

# A folder that only the image's user can read, as a database leaves.
WRITE = """mkdir /data/own /own; echo kept >/data/own/file; touch /own/file
chown -R 999:999 /data/own /own; chmod 700 /data/own /own"""


def with_claim(name, script, **fields):
    main = container(script, volumeMounts=[{"name": "data", "mountPath": "/data"}], **fields)
    return pod(name, main, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


class Cleanup(PodTest):
    flags = None

    def start_writer(self):
        probe = {"exec": {"command": ["test", "-e", "/tmp/done"]}}
        script = f"{WRITE}; setsid sleep inf & touch /tmp/done; exec sleep inf"
        self.start(claim("data"), with_claim("writer", script, readinessProbe=probe))

    def assert_ends_whole(self, cluster, ending):
        processes = {pid: os.pidfd_open(pid) for pid in descendants(cluster.pid)}
        self.assertGreaterEqual(len(processes), 3)
        cluster.send_signal(ending)
        cluster.wait(TIMEOUT)
        for pid, descriptor in processes.items():
            self.assertTrue(select.select([descriptor], [], [], TIMEOUT)[0], f"process {pid} is left")
            os.close(descriptor)

    def end_with(self, ending):
        mounts = Path("/proc/self/mountinfo").read_text()
        self.up()
        self.start_writer()
        self.assert_ends_whole(self.cluster, ending)
        self.assertEqual(Path("/proc/self/mountinfo").read_text(), mounts)
        self.up()
        self.assertEqual(self.output_of(with_claim("reader", "cat /data/own/file")), ["kept"])

    def test_a_stop_leaves_no_process_or_mount(self):
        self.end_with(signal.SIGTERM)

    def test_a_kill_leaves_no_process_or_mount(self):
        self.end_with(signal.SIGKILL)

    def test_a_cluster_with_no_container_starts_no_process_and_touches_no_store(self):
        self.use_own_store()
        self.up()
        self.start(pod("quiet", container(), runtimeClassName="simulated", restartPolicy="Always"))
        self.assertEqual(descendants(self.cluster.pid), [])
        self.assertFalse((self.folder / "cache").exists())

    def test_a_snapshot_has_a_claims_private_files_and_their_owners(self):
        self.up()
        self.start_writer()
        look = "cat /data/own/file; stat -c '%a %u %g' /data/own"
        before = self.inside("writer", look).splitlines()
        self.command("kicksled snapshot saved")
        self.stop()
        self.delete()
        self.up("--from saved")
        self.assertEqual(self.output_of(with_claim("reader", look)), before)

    def test_an_ephemeral_cluster_removes_all_its_files_even_when_it_is_killed(self):
        for ending in (signal.SIGTERM, signal.SIGKILL):
            cluster = self.spawn("kicksled up --ephemeral --json")
            self.environment["KUBECONFIG"] = json.loads(cluster.stdout.readline())["kubeconfig"]
            self.start_writer()
            self.assert_ends_whole(cluster, ending)
            self.assertEqual([it.name for it in self.folder.iterdir() if it.name != ".kube"], [], ending)

    def test_an_isolated_cluster_that_is_killed_removes_all_its_files(self):
        self.command(f"kicksled image pull {container()['image']}")
        cluster = self.spawn("kicksled run --isolate -- sh -c 'echo $KUBECONFIG; exec sleep inf'")
        self.environment["KUBECONFIG"] = cluster.stdout.readline().strip()
        self.start_writer()
        self.assert_ends_whole(cluster, signal.SIGKILL)
        self.assertEqual([it.name for it in self.folder.iterdir() if it.name != ".kube"], [])

    def test_a_user_can_remove_all_that_was_written(self):
        self.use_own_store()
        self.up()
        self.start_writer()
        self.output_of(pod("redis", container("true", "redis")))
        self.cluster.kill()
        self.stop()
        self.delete()
        self.assertFalse((self.folder / "data").exists())
        self.command("rm -rf cache")

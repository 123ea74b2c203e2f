"""Deadlines, ephemeral volumes, mounts in a ConfigMap's volume, fsGroup's policies, and what `exec` leaves."""

from pods import PodTest, claim, container, has_ended, idle, manifest, pod, statuses


def mount(name, path, **fields):
    return {"name": name, "mountPath": path} | fields


class Kubelet(PodTest):
    def test_a_pod_fails_at_its_deadline_only_once_its_container_has_exited(self):
        main = container("trap 'echo bye; exit 3' TERM; sleep inf & wait")
        self.apply(pod("box", main, restartPolicy="Always", activeDeadlineSeconds=3, terminationGracePeriodSeconds=30))
        ended = self.until("box", has_ended)
        self.assertEqual((ended["status"]["phase"], ended["status"]["reason"]), ("Failed", "DeadlineExceeded"))
        self.assertEqual(statuses(ended)[0]["state"]["terminated"]["exitCode"], 3)
        self.assertEqual(self.kubectl("logs box"), "bye\n")

    def test_an_ephemeral_volume_is_a_claim_that_goes_with_its_pod(self):
        volume = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim("any")["spec"]}}}
        mounts = [mount("data", "/data")]
        self.output_of(pod("writer", container("echo hello >/data/file", volumeMounts=mounts), volumes=[volume]))
        same = {"name": "data", "persistentVolumeClaim": {"claimName": "writer-data"}}
        reader = pod("reader", container("cat /data/file", volumeMounts=mounts), volumes=[same])
        self.assertEqual(self.output_of(reader), ["hello"])

        self.kubectl("delete pod writer reader")
        self.command("kicksled settle")
        self.assertEqual(self.kubectl("get pvc,pv -o name"), "")

    def test_a_file_that_is_mounted_over_a_key_stays_when_the_config_map_changes(self):
        settings = manifest("ConfigMap", "settings", data={"colour": "red\n", "size": "small\n"})
        override = manifest("ConfigMap", "override", data={"size": "large\n"})
        mounts = [mount("settings", "/etc/app"), mount("override", "/etc/app/size", subPath="size")]
        follows = {"exec": {"command": ["grep", "blue", "/etc/app/colour"]}}
        volumes = [{"name": name, "configMap": {"name": name}} for name in ("settings", "override")]
        main = container("exec sleep inf", volumeMounts=mounts, readinessProbe=follows)
        self.apply(settings, override, pod("box", main, volumes=volumes))
        self.until("box", lambda it: it["status"]["phase"] == "Running")

        self.apply(settings | {"data": {"colour": "blue\n", "size": "small\n"}})
        self.ready("box")
        self.assertEqual(self.inside("box", "cat /etc/app/size"), "large")

    def test_the_group_is_given_every_file_again_unless_the_policy_trusts_the_top_folder(self):
        def mode_seen_by(name, script="", **policy):
            main = container(f"{script} stat -c %a /data/file", volumeMounts=[mount("data", "/data")])
            volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
            return self.output_of(pod(name, main, volumes=volumes, securityContext={"fsGroup": 2000} | policy))

        self.apply(claim("data"))
        self.assertEqual(mode_seen_by("first", "touch /data/file; chmod 600 /data/file;"), ["600"])
        self.assertEqual(mode_seen_by("trusting", fsGroupChangePolicy="OnRootMismatch"), ["600"])
        self.assertEqual(mode_seen_by("usual"), ["660"])

    def test_exec_does_not_wait_for_the_children_that_it_leaves_and_they_run_on(self):
        self.start(idle())
        chatter = "mkfifo /tmp/go /tmp/done; (cat /tmp/go; echo late; echo alive >/tmp/done) & echo started"
        self.assertEqual(self.inside("client", chatter), "started")
        self.assertEqual(self.inside("client", "echo >/tmp/go; cat /tmp/done"), "alive")

    def test_a_container_without_a_limit_has_its_pods(self):
        variable = {"name": "LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}}
        box = pod("box", container("echo $LIMIT", env=[variable]), resources={"limits": {"memory": "96Mi"}})
        self.assertEqual(self.output_of(box), ["96"])

    def test_a_pod_that_fills_its_empty_dir_is_evicted_and_one_that_stays_within_it_is_not(self):
        def writer(name, kibibytes):
            script = f"dd if=/dev/zero of=/work/file bs=1k count={kibibytes}; ln /work/file /work/link; exec sleep inf"
            volumes = [{"name": "work", "emptyDir": {"sizeLimit": "1Mi"}}]
            return pod(name, container(script, volumeMounts=[mount("work", "/work")]), volumes=volumes)

        self.start(writer("modest", 900))
        self.apply(writer("greedy", 1100))
        status = self.until("greedy", has_ended)["status"]
        self.assertEqual((status["phase"], status["reason"]), ("Failed", "Evicted"))
        self.assertIn('volume "work" exceeds the limit "1Mi"', status["message"])
        self.assertEqual(self.inside("modest", "ls /work"), "file\nlink")

    def test_the_status_says_who_a_container_runs_as(self):
        (box,) = self.start(idle(securityContext={"runAsUser": 7, "runAsGroup": 8, "supplementalGroups": [9]}))
        self.assertEqual(statuses(box)[0]["user"], {"linux": {"uid": 7, "gid": 8, "supplementalGroups": [8, 9]}})

    def test_a_pod_for_another_operating_system_fails(self):
        self.apply(pod("box", container("true"), os={"name": "windows"}))
        self.assertEqual(self.until("box", has_ended)["status"]["reason"], "PodOSNotSupported")

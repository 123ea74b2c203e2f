"""What a container finds at its mount paths, and who it runs as."""

from pods import PodTest, claim, container, has_ended, idle, manifest, pod, statuses

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
SETTINGS = manifest("ConfigMap", "settings", data={"colour": "red\n"})


def mount(name, path, **fields):
    return {"name": name, "mountPath": path} | fields


class Volumes(PodTest):
    def test_a_config_map_follows_its_object_except_under_a_sub_path(self):
        mounts = [mount("settings", "/etc/app"), mount("settings", "/etc/colour", subPath="colour")]
        follows = {"exec": {"command": ["grep", "blue", "/etc/app/colour"]}}
        main = container("exec sleep inf", volumeMounts=mounts, readinessProbe=follows)
        self.apply(SETTINGS, pod("box", main, volumes=[{"name": "settings", "configMap": {"name": "settings"}}]))
        self.until("box", lambda it: it["status"]["phase"] == "Running")
        self.assertEqual(self.inside("box", "readlink /etc/app/colour; cat /etc/app/colour"), "..data/colour\nred")
        self.assertIn("Read-only file system", self.inside("box", "touch /etc/app/new", code=1))

        self.apply(SETTINGS | {"data": {"colour": "blue\n"}})
        self.ready("box")
        self.assertEqual(self.inside("box", "cat /etc/app/colour /etc/colour"), "blue\nred")

    def test_modes_and_the_group_let_a_user_read_a_secret_and_write_a_claim(self):
        volumes = [
            {"name": "secret", "secret": {"secretName": "key", "defaultMode": 0o400}},
            {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "memory", "emptyDir": {"medium": "Memory"}},
        ]
        script = """cat /secret/key; touch /data/file; stat -Lc '%a %u %g' /secret/key /data/file
            stat -fc %T /memory; id -u; id -G | tr ' ' '\n' | sort | xargs"""
        main = container(script, volumeMounts=[mount(it["name"], "/" + it["name"]) for it in volumes])
        context = {"runAsUser": 1000, "runAsGroup": 3000, "fsGroup": 2000, "supplementalGroups": [4000]}
        key = manifest("Secret", "key", stringData={"key": "open sesame\n"})
        lines = self.output_of(key, claim("data"), pod("box", main, volumes=volumes, securityContext=context))
        self.assertEqual(lines, ["open sesame", "440 0 2000", "644 1000 2000", "tmpfs", "1000", "2000 3000 4000"])

    def test_containers_share_an_empty_dir_in_part_and_read_only(self):
        writer = container("echo hello >/w/file", name="init", volumeMounts=[mount("work", "/w", subPath="a/b")])
        script = "cat /r/a/b/file; touch /r/new 2>&1 || true"
        reader = container(script, volumeMounts=[mount("work", "/r", readOnly=True)])
        lines = self.output_of(pod("box", reader, initContainers=[writer], volumes=[{"name": "work", "emptyDir": {}}]))
        self.assertEqual(lines, ["hello", "touch: /r/new: Read-only file system"])

    def test_a_restart_keeps_an_empty_dir_and_starts_from_the_image_again(self):
        script = "[ ! -e /work/once ] || exec ls /bin/vi; touch /work/once; rm /bin/vi; exit 1"
        main = container(script, volumeMounts=[mount("work", "/work")])
        self.apply(pod("box", main, restartPolicy="OnFailure", volumes=[{"name": "work", "emptyDir": {}}]))
        self.assertEqual(statuses(self.until("box", has_ended))[0]["restartCount"], 1)
        self.assertEqual(self.kubectl("logs box"), "/bin/vi\n")

    def test_the_nodes_proc_and_sys_are_the_kernels_and_stay_masked(self):
        volumes = [{"name": it, "hostPath": {"path": f"/{it}", "type": "Directory"}} for it in ("proc", "sys")]
        script = "stat -fc %T /host/proc /host/sys; cat /host/proc/1/comm; wc -c </host/proc/interrupts"
        main = container(script, volumeMounts=[mount(it["name"], "/host/" + it["name"]) for it in volumes])
        self.assertEqual(
            self.output_of(pod("box", main, volumes=volumes, hostPID=True)), ["proc", "sysfs", "pause", "0"]
        )

    def test_the_account_hosts_and_resolver_are_where_clients_look(self):
        (client,) = self.start(idle(hostAliases=[{"ip": "192.0.2.9", "hostnames": ["alias"]}]))
        hosts = self.inside("client", "cat /etc/hosts")
        self.assertRegex(hosts, rf"(?s)127.0.0.1\s+localhost.*{client['status']['podIP']}\s+client.*192.0.2.9\s+alias")
        resolver = self.inside("client", "cat /etc/resolv.conf")
        self.assertIn("search default.svc.cluster.local svc.cluster.local cluster.local", resolver)
        self.assertEqual(self.inside("client", f"cat {ACCOUNT}/namespace"), "default")
        curl = f'curl -sS --cacert {ACCOUNT}/ca.crt -H "Authorization: Bearer $(cat {ACCOUNT}/token)"'
        for host in ("kubernetes.default.svc", "$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT"):
            answer = self.inside("client", f"{curl} https://{host}/api/v1/secrets")
            self.assertIn("system:serviceaccount:default:default", answer)

    def test_the_termination_message_reaches_the_status(self):
        self.apply(pod("box", container("printf 'out of cheese' >/dev/termination-log; exit 1")))
        self.assertEqual(statuses(self.until("box", has_ended))[0]["state"]["terminated"]["message"], "out of cheese")


class Contexts(PodTest):
    def test_a_restricted_container_has_no_capabilities_and_a_read_only_root(self):
        context = {"readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False}
        context["capabilities"] = {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}
        script = "grep -E 'CapEff|NoNewPrivs' /proc/self/status; touch /tmp/new 2>&1 || true"
        lines = self.output_of(pod("box", container(script, securityContext=context)))
        self.assertEqual(
            lines, ["CapEff:\t0000000000000400", "NoNewPrivs:\t1", "touch: /tmp/new: Read-only file system"]
        )

    def test_an_image_of_roots_is_refused_where_root_is(self):
        reason, message = self.refusal_of(pod("box", container("true"), securityContext={"runAsNonRoot": True}))
        self.assertEqual(reason, "CreateContainerConfigError")
        self.assertIn("container has runAsNonRoot and image will run as root", message)

    def test_sysctls_are_the_pods_own(self):
        context = {"sysctls": [{"name": "net.ipv4.ip_local_port_range", "value": "40000 40099"}]}
        main = container("cat /proc/sys/net/ipv4/ip_local_port_range")
        self.assertEqual(self.output_of(pod("tuned", main, securityContext=context)), ["40000\t40099"])
        self.assertEqual(self.output_of(pod("usual", main)), ["32768\t60999"])

    def test_containers_share_localhost_and_if_asked_their_processes(self):
        probe = {"tcpSocket": {"port": 80}}
        sidecar = container("exec httpd -f -h /etc", name="side", restartPolicy="Always", startupProbe=probe)
        main = container("wget -qO- http://localhost/hostname; pidof httpd | wc -l")
        self.assertEqual(self.output_of(pod("apart", main, initContainers=[sidecar])), ["apart", "0"])
        shared = pod("shared", main, initContainers=[sidecar], shareProcessNamespace=True)
        self.assertEqual(self.output_of(shared), ["shared", "1"])

    def test_a_container_is_stopped_with_its_images_signal_after_its_hook(self):
        hook = {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >/proc/1/fd/1"]}}}
        main = container(image="nginx", readinessProbe={"httpGet": {"port": 80}}, lifecycle=hook)
        self.start(pod("web", main, terminationGracePeriodSeconds=30))
        follower = self.spawn("kubectl logs --follow web")
        follower.stdout.readline()
        self.kubectl("delete pod web")
        said = follower.stdout.read()
        self.assertIn("hook\n", said)
        self.assertIn("signal 3 (SIGQUIT) received", said)

"""The commands of kubectl that reach into a container."""

import os
import re

from pods import LIBRARY, PodTest, container, fetch, has_ended, pod, server, statuses, waiting


class Kubectl(PodTest):
    def answer_to(self, line, command):
        """Keeps the input open, since its end would detach from a container that others may attach to later."""
        attached = self.spawn(f"kubectl {command}")
        print(line, file=attached.stdin, flush=True)
        return attached.stdout.read()

    def test_logs_have_both_streams_can_be_followed_and_keep_the_last_run(self):
        script = "echo out; echo err >/dev/stderr; mkfifo /tmp/next; echo ready; cat /tmp/next; exit 7"
        self.start(pod("talker", container(script), restartPolicy="Always"))
        follower = self.spawn("kubectl logs --follow talker")
        self.assertEqual({follower.stdout.readline() for _ in range(3)}, {"out\n", "err\n", "ready\n"})
        # This ends the container, which may kill the command before it has exited.
        self.spawn("kubectl exec talker -- sh -c 'echo last >/tmp/next'")
        self.assertEqual(follower.stdout.read(), "last\n")
        restarted = self.until("talker", lambda it: statuses(it)[0]["restartCount"] == 1)
        self.assertEqual(statuses(restarted)[0]["lastState"]["terminated"]["exitCode"], 7)
        self.assertRegex(statuses(restarted)[0]["lastState"]["terminated"]["containerID"], "^kicksled://")
        self.assertEqual(self.kubectl("logs talker --previous --tail 1"), "last\n")

    def test_exec_has_the_containers_files_user_and_variables_and_gives_the_exit_code(self):
        fields = {"env": [{"name": "A", "value": "b"}], "workingDir": "/etc", "securityContext": {"runAsUser": 1234}}
        self.start(pod("box", container("exec sleep inf", **fields)))
        self.assertEqual(self.inside("box", "echo $A $PWD $(id -u) $(hostname)"), "b /etc 1234 box")
        self.assertEqual(self.kubectl("exec -i box -- tr a-z A-Z", stdin="quiet\n"), "QUIET\n")
        self.assertIn("exit code 42", self.inside("box", "exit 42", code=42))
        self.assertIn("no-such-program", self.command("sh -c '! kubectl exec box -- no-such-program 2>&1'"))

    def test_attach_joins_the_main_process(self):
        self.start(pod("echo", container('read line; echo "got $line"', stdin=True)))
        self.assertIn("got this\n", self.answer_to("this", "attach -i echo"))
        self.assertEqual(self.until("echo", has_ended)["status"]["phase"], "Succeeded")

    def test_run_passes_input_and_the_exit_code(self):
        run = f"run -i --rm --quiet --restart Never --image {LIBRARY}/busybox"
        self.assertEqual(self.kubectl(f"{run} count -- wc -l", stdin="a\nb\nc\n"), "3\n")
        self.kubectl(f"{run} shell", stdin="exit 5\n", code=5)

    def test_run_gives_a_terminal(self):
        ours, theirs = os.openpty()
        terminal = self.enterContext(open(ours, "r+b", buffering=0))
        line = f"kubectl run -it --restart Never --image {LIBRARY}/busybox shell -- sh -c 'read x; tty; exit $x'"
        run = self.spawn(line, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        terminal.write(b"6\n")
        self.assertEqual(run.wait(60), 6)
        self.assertIn("/dev/pts/0", self.kubectl("logs shell"))

    def test_cp_copies_folders_both_ways(self):
        self.start(pod("box", container("exec sleep inf")))
        (self.folder / "sent").mkdir()
        (self.folder / "sent/noise").write_bytes(noise := os.urandom(3 << 20))
        self.kubectl("cp sent box:/tmp/there")
        self.kubectl("cp box:/tmp/there back")
        self.assertTrue((self.folder / "back/noise").read_bytes() == noise)

    def test_debug_sees_the_processes_and_the_network_of_its_target(self):
        self.start(server("web"))
        script = "read x; ps; curl -sS localhost"
        seen = self.answer_to("go", f"debug web -i --target main --image {LIBRARY}/app -- sh -c '{script}'")
        self.assertRegex(seen, r"(?s) 1 root +httpd.*\nweb\n")

    def test_port_forward_reaches_a_server_on_the_pods_localhost(self):
        probe = {"exec": {"command": ["wget", "-qO-", "http://127.0.0.1"]}}
        script = "cd /tmp; echo private >index.html; exec httpd -f -p 127.0.0.1:80"
        self.start(pod("web", container(script, readinessProbe=probe)))
        port = re.search(r":(\d+) ->", self.spawn("kubectl port-forward web :80").stdout.readline())[1]
        self.assertEqual(fetch(f"http://127.0.0.1:{port}"), "private\n")

    def test_a_command_that_is_not_in_the_image_is_named(self):
        self.apply(pod("typo", container(command=["ngnix"])))
        found = self.until("typo", lambda it: has_ended(it) or waiting(it))
        ended = statuses(found)[0]["state"].get("terminated") or self.fail(waiting(found))
        self.assertEqual((ended["reason"], ended["exitCode"]), ("StartError", 128))
        self.assertIn("ngnix", ended["message"])

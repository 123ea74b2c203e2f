"""Which runtime a Pod gets, and what is said where containers cannot run."""

import json
import shlex

from pods import ROOT, PodTest, container, has_ended, pod, server, service


class Choice(PodTest):
    flags = None

    def runs_its_image(self, name, **fields):
        self.apply(pod(name, container("exit 1"), **fields))
        return self.until(name, has_ended)["status"]["phase"] == "Failed"

    def test_a_class_outranks_the_flag_and_the_flag_the_variable(self):
        self.environment["KICKSLED_RUNTIME"] = "simulated"
        self.up()
        self.assertFalse(self.runs_its_image("variable"))
        self.assertTrue(self.runs_its_image("real", runtimeClassName="containers"))
        self.up("--runtime containers")
        self.assertTrue(self.runs_its_image("flag"))
        self.assertFalse(self.runs_its_image("simulated", runtimeClassName="simulated"))

    def test_a_data_directory_remembers_its_runtime(self):
        self.up("--runtime simulated")
        self.up()
        self.assertFalse(self.runs_its_image("later"))

    def test_doctor_passes_here(self):
        report = self.command("kicksled doctor")
        for check in ("user namespaces", "subordinate ids", "overlayfs", "nftables", "cgroup"):
            self.assertIn(check, report.lower())


class NoUserNamespaces(PodTest):
    """kicksled runs in a user namespace of the test's, in which no more may be made."""

    flags = None

    def setUp(self):
        super().setUp()
        limit = 'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
        unshare = f"unshare --map-current-user --keep-caps sh -c {shlex.quote(limit)} -"
        wrapper = self.folder / "kicksled"
        wrapper.write_text(f'#!/bin/sh\nPATH={self.environment["PATH"]}\nexec {unshare} kicksled "$@"\n')
        wrapper.chmod(0o755)
        self.environment["PATH"] = f"{self.folder}:{self.environment['PATH']}"

    def assert_explains(self, text):
        for part in ("user namespace", "kicksled doctor", "simulated"):
            self.assertIn(part, text)

    def test_the_banner_the_status_and_why_give_the_cause_and_both_ways_forward(self):
        self.assert_explains(self.up())
        self.apply(service("web"))
        self.assert_explains(self.refusal_of(server("web"))[1])
        self.assert_explains(json.dumps(json.loads(self.command("sh -c 'kicksled why svc/web -o json; true'"))))

    def test_doctor_names_the_setting(self):
        self.assertIn("user.max_user_namespaces", self.command("kicksled doctor", code=1))

    def test_the_readmes_first_command_works(self):
        line = f"kicksled run -f {ROOT}/examples/hello.yaml -- kicksled shell -- curl -sS http://hello:8080"
        self.assertIn("simulated Pod", self.command(line))

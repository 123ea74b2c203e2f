"""The shop is set up once. Then each test gets a cluster of its own, which starts as a copy of that one."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import urllib3
from kubernetes import config


@pytest.fixture(scope="session")
def snapshot(tmp_path_factory):
    file = tmp_path_factory.mktemp("kicksled") / "shop.snapshot"
    # The snapshot remembers the runtime, so its copies simulate their Pods too.
    with up("--ephemeral", "--runtime", "simulated", "-f", Path(__file__).with_name("shop.yaml")) as cluster:
        # Whatever is costly goes here, such as installing charts or loading data.
        cluster.settle()
        subprocess.run(["kicksled", "snapshot", file, "--kubeconfig", cluster.kubeconfig], check=True)
    return file


@pytest.fixture
def cluster(snapshot):
    with up("--from", snapshot) as cluster:
        yield cluster


@contextmanager
def up(*flags):
    with subprocess.Popen(["kicksled", "up", "--json", *flags], stdout=subprocess.PIPE) as process:
        try:
            line = process.stdout.readline()  # It comes once the cluster is ready.
            assert line, "kicksled did not start; see its stderr"
            yield Cluster(json.loads(line))
        finally:
            process.terminate()


class Cluster:
    def __init__(self, addresses):
        self.kubeconfig = addresses["kubeconfig"]
        self.gateway = addresses["gateway"]
        self.api = config.new_client_from_config(self.kubeconfig)

    def settle(self):
        """Returns once the controllers and the proxy have acted on every write so far."""
        self.call("GET", "settle")

    def inject(self, **fault):
        self.call("POST", "faults", fault)

    def strikes(self):
        """How often the faults have struck. A test checks this, lest it pass because none did."""
        return sum(fault["struck"] for fault in self.call("GET", "faults"))

    def visit(self, service):
        """What a Service in `default` answers over HTTP."""
        return urllib3.request("GET", self.gateway, headers={"Host": f"{service}.default.localhost"}).data.decode()

    def call(self, method, route, body=None):
        answer, _status, _headers = self.api.call_api(
            f"/kicksled/v1/{route}", method, body=body, auth_settings=["BearerToken"], response_type="object"
        )
        return answer

"""Pulling, loading and keeping images. Each test starts with an empty store."""

import base64
import gzip
import json
import shlex

import registry
from images.layers import Layer, digest, write_image
from pods import LIBRARY, ROOT, PodTest, container, pod, statuses

PRIVATE = f"{registry.PRIVATE}/library/busybox"
BUSYBOX = ROOT / "images/busybox.tar"


class Images(PodTest):
    flags = None

    def setUp(self):
        super().setUp()
        self.use_own_store()

    def publish(self, name, *layers, **config):
        """Pushes an image that has a shell and the layers. Returns its digest."""
        self.command(f"sh -c 'tar -xf {BUSYBOX} blobs && for blob in blobs/*/*; do tar -xf $blob bin; done; true'")
        shell = Layer(self.folder).programs("bin/busybox").link("bin/sh", "busybox")
        write_image(self.folder, name, [shell, *layers], **config)
        return registry.push(self.folder / f"{name}.tar", name)

    def test_the_readmes_first_image_runs(self):
        self.environment["KICKSLED_REGISTRY_MIRRORS"] = f"docker.io=http://{registry.OPEN}"
        self.up()
        self.command("kubectl create deployment web --image nginx")
        self.command("kubectl expose deployment web --port 80")
        self.command("kubectl rollout status deployment/web")
        self.command("kicksled settle")
        # With no probe, a Pod is ready before its server listens.
        self.assertTrue(any("start worker" in line for line in self.spawn("kubectl logs -f deployment/web").stdout))
        self.assertEqual(self.command("kicksled shell -- curl -sS http://web"), "Welcome to nginx!\n")
        in_order = r'(?s)Pulling image "nginx".*Successfully pulled image "nginx".*Created container.*Started container'
        self.assertRegex(self.kubectl("events"), in_order)

    def test_the_policies_follow_a_moved_tag_or_do_not_and_a_digest_never_moves(self):
        def says(name, policy, image="moving"):
            return self.output_of(pod(name, container(image=image, imagePullPolicy=policy)))

        self.up()
        first = self.publish("moving", Cmd=["sh", "-c", "echo one"])
        absent = pod("absent", container(image="moving", imagePullPolicy="Never"))
        self.assertEqual(self.refusal_of(absent)[0], "ErrImageNeverPull")
        self.assertEqual(says("first", "IfNotPresent"), ["one"])
        self.assertEqual(statuses(self.get("pod/first"))[0]["imageID"], f"{LIBRARY}/moving@{first}")
        self.publish("moving", Cmd=["sh", "-c", "echo two"])
        self.assertEqual(says("present", "IfNotPresent") + says("never", "Never"), ["one", "one"])
        self.assertEqual(says("always", "Always"), ["two"])
        self.assertEqual(says("pinned", "Always", f"moving@{first}"), ["one"])

    def test_a_later_layer_hides_files_and_folders(self):
        lower = Layer(None).add("d/gone").add("d/kept").add("d/opaque/old")
        upper = Layer(None).add("d/.wh.gone").add("d/opaque/.wh..wh..opq").add("d/opaque/new")
        self.publish("layered", lower, upper)
        self.up()
        lines = self.output_of(pod("box", container("busybox find /d -type f | busybox sort", "layered")))
        self.assertEqual(lines, ["/d/kept", "/d/opaque/new"])

    def test_a_failed_pull_has_upstreams_reason_and_the_cause(self):
        self.up()
        failures = {
            "missing": (f"{LIBRARY}/busybox:missing", "ErrImagePull|ImagePullBackOff", "not found"),
            "down": ("127.0.0.1:5999/busybox", "ErrImagePull|ImagePullBackOff", "(?i)connection refused"),
            "private": (PRIVATE, "ErrImagePull|ImagePullBackOff", "(?i)authoriz|credentials"),
            "invalid": (f"{LIBRARY}/BusyBox", "InvalidImageName", "lower"),
        }
        for name, (image, reason, cause) in failures.items():
            with self.subTest(name):
                refusal = self.refusal_of(pod(name, container(image=image)))
                self.assertRegex(" ".join(refusal), f"^({reason}) ")
                self.assertRegex(refusal[1], cause)

    def test_a_pull_secret_opens_a_private_registry(self):
        def with_password(name, password):
            login = f"--docker-server {registry.PRIVATE} --docker-username {registry.USER} --docker-password {password}"
            self.kubectl(f"create secret docker-registry {name} {login}")
            return pod(name, container("echo in", PRIVATE), imagePullSecrets=[{"name": name}])

        self.up()
        self.assertIn(self.refusal_of(with_password("wrong", "guess"))[0], ("ErrImagePull", "ImagePullBackOff"))
        self.assertEqual(self.output_of(with_password("right", registry.PASSWORD)), ["in"])

    def test_dockers_config_and_its_helpers_open_a_private_registry(self):
        self.command(f"kicksled image pull {PRIVATE}", code=1)
        (config := self.folder / ".docker/config.json").parent.mkdir()
        login = base64.b64encode(f"{registry.USER}:{registry.PASSWORD}".encode()).decode()
        config.write_text(json.dumps({"auths": {registry.PRIVATE: {"auth": login}}}))
        self.command(f"kicksled image pull {PRIVATE}")

        helper = self.folder / "docker-credential-test"
        answer = json.dumps({"Username": registry.USER, "Secret": registry.PASSWORD})
        helper.write_text(f"#!/bin/sh\ncat >/dev/null\necho {shlex.quote(answer)}\n")
        helper.chmod(0o755)
        config.write_text(json.dumps({"credHelpers": {registry.PRIVATE: "test"}}))
        self.environment["PATH"] += f":{self.folder}"
        self.up()
        self.assertEqual(self.output_of(pod("box", container("echo in", f"{registry.PRIVATE}/library/nginx"))), ["in"])

    def test_a_loaded_image_runs_with_no_registry_until_it_is_removed(self):
        self.command(f"sh -c 'kicksled image load - <{BUSYBOX}'")
        self.assertIn("busybox", self.command("kicksled image list"))
        self.up()
        loaded = container("echo here", imagePullPolicy="Never") | {"image": "busybox"}
        self.assertEqual(self.output_of(pod("before", loaded)), ["here"])
        self.kubectl("delete pod before")
        self.command("kicksled image rm busybox")
        self.assertNotIn("busybox", self.command("kicksled image list"))
        self.assertEqual(self.refusal_of(pod("after", loaded))[0], "ErrImageNeverPull")

    def test_pruning_spares_what_a_container_uses(self):
        self.up()
        self.start(pod("box", container("exec sleep inf", "nginx")))
        self.command("kicksled image prune --all")
        self.assertEqual(self.inside("box", "cat /usr/share/nginx/html/index.html"), "Welcome to nginx!")

    def test_a_damaged_layer_is_refused_and_not_kept(self):
        layer = Layer(None).add("word", b"right")
        self.publish("damaged", layer)
        name = digest(gzip.compress(layer.tar(), 1, mtime=0)).removeprefix("sha256:")
        (blob,) = ROOT.glob(f"registry/docker/registry/v2/blobs/sha256/*/{name}/data")
        whole = blob.read_bytes()
        blob.write_bytes(gzip.compress(Layer(None).add("word", b"wrong").tar()).ljust(len(whole), b"\0"))
        self.assertIn(name[:12], self.command(f"kicksled image pull {LIBRARY}/damaged", code=1))
        self.assertNotIn("damaged", self.command("kicksled image list"))
        blob.write_bytes(whole)
        self.up()
        self.assertEqual(self.output_of(pod("box", container("busybox cat /word", "damaged"))), ["right"])

    def test_a_pull_that_fills_the_disk_gives_the_space_back(self):
        self.environment["XDG_CACHE_HOME"] = str(ROOT / "small-disk/cache")
        self.assertIn("No space left", self.command(f"kicksled image pull {LIBRARY}/postgres", code=1))
        self.up()
        self.assertEqual(self.output_of(pod("box", container("echo fits"))), ["fits"])

    def test_pulls_side_by_side_and_after_a_kill_leave_a_store_that_works(self):
        killed = self.spawn(f"sh -c 'exec kicksled image pull {LIBRARY}/redis 2>&1'")
        killed.stdout.readline()
        killed.kill()
        pulls = [self.spawn(f"sh -c 'kicksled image pull {LIBRARY}/redis 2>&1'") for _ in range(3)]
        for pull in pulls:
            said = pull.stdout.read()
            self.assertEqual(pull.wait(), 0, said)
        self.up()
        lines = self.output_of(pod("box", container("redis-server --version", "redis", imagePullPolicy="Never")))
        self.assertIn("Redis server", lines[0])

"""Makes OCI archives from Debian's packages, which are unpacked, not installed."""

import gzip
import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
OCI = "application/vnd.oci.image"
PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def apt(root, *words):
    """Runs apt-get with lists of packages of its own, so that it needs no root."""
    (root / "lists/partial").mkdir(parents=True, exist_ok=True)
    settings = [f"Dir::State::Lists={root}/lists", f"Dir::Cache={root}", "APT::Sandbox::User=root"]
    return output("apt-get", *(f"--option={setting}" for setting in settings), *words, cwd=root)


def unpack_packages(root, packages):
    """Unpacks the packages, and those of their dependencies that this machine lacks."""
    apt(root, "update", "-qq")
    planned = apt(root, "install", "--simulate", "--no-install-recommends", *packages)
    apt(root, "download", "-qq", *{*packages, *re.findall(r"^Inst (lib\S+)", planned, re.MULTILINE)})
    for package in root.glob("*.deb"):
        output("dpkg-deb", "--extract", package, root)


class Layer:
    def __init__(self, root):
        self.root = root
        self.entries = {}

    def add(self, name, content=b"", mode=0o644, owner=0, kind=tarfile.REGTYPE, link=""):
        if (parent := os.path.dirname(name)) and parent not in self.entries:
            self.folder(parent)
        entry = tarfile.TarInfo(name)
        entry.size, entry.mode, entry.type, entry.linkname = len(content), mode, kind, link
        entry.uid = entry.gid = owner
        self.entries[name] = entry, content
        return self

    def folder(self, name, mode=0o755, owner=0):
        return self.add(name, mode=mode, owner=owner, kind=tarfile.DIRTYPE)

    def link(self, name, target):
        return self.add(name, mode=0o777, kind=tarfile.SYMTYPE, link=target)

    def copy(self, name, source, mode=0o755):
        return self.add(name, source.read_bytes(), mode)

    def user(self, name, number):
        self.add("etc/passwd", f"root:x:0:0::/root:/bin/sh\n{name}:x:{number}:{number}::/home:/bin/sh\n".encode())
        return self.add("etc/group", f"root:x:0:\n{name}:x:{number}:\n".encode())

    def programs(self, *names):
        """Adds programs, and the libraries that they load."""
        folders = ":".join(str(folder) for folder in self.root.glob("**/lib/*-linux-gnu"))
        for name in names:
            self.add(name, (self.root / name).read_bytes(), 0o755)
            found = subprocess.run(
                ["ldd", self.root / name], env={"LD_LIBRARY_PATH": folders}, capture_output=True, text=True
            )
            assert "not found" not in found.stdout, found.stdout
            for library in re.findall(r"(/\S+) \(0x", found.stdout):
                self.add(library.removeprefix(str(self.root))[1:], Path(library).read_bytes(), 0o755)
        return self

    def tar(self):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for entry, content in self.entries.values():
                tar.addfile(entry, io.BytesIO(content))
        return packed.getvalue()


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def write_image(folder, name, layers, reference=None, **config):
    archive = Layer(None).add("oci-layout", b'{"imageLayoutVersion": "1.0.0"}')

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        archive.add("blobs/" + digest(content).replace(":", "/"), content)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(content), "size": len(content)}

    tars = [layer.tar() for layer in layers]
    platform = {"os": "linux", "architecture": output("dpkg", "--print-architecture").strip()}
    rootfs = {"type": "layers", "diff_ids": [digest(tar) for tar in tars]}
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": blob("config.v1+json", platform | {"rootfs": rootfs, "config": {"Env": [PATH]} | config}),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(tar, 1, mtime=0)) for tar in tars],
    }
    names = {"io.containerd.image.name": reference or f"docker.io/library/{name}:latest"}
    entry = blob("manifest.v1+json", manifest) | {"platform": platform, "annotations": names}
    index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": [entry]}
    (folder / f"{name}.tar").write_bytes(archive.add("index.json", json.dumps(index).encode()).tar())


def busybox(root):
    layer = Layer(root).programs("bin/busybox").user("nobody", 65534).folder("tmp", 0o1777).folder("root", 0o700)
    for applet in sorted(set(output(root / "bin/busybox", "--list").split()) - {"busybox"}):
        layer.link(f"bin/{applet}", "busybox")
    return layer.link("usr/bin/env", "/bin/busybox").folder("run").link("var/run", "/run")


def nginx(root):
    layer = Layer(root).programs("usr/sbin/nginx").user("nginx", 101).folder("var/lib/nginx")
    layer.link("var/log/nginx/access.log", "/dev/stdout").link("var/log/nginx/error.log", "/dev/stderr")
    layer.add("usr/share/nginx/html/index.html", b"Welcome to nginx!\n")
    layer.add("etc/nginx/conf.d/default.conf", b"server { listen 80; root /usr/share/nginx/html; }\n")
    return layer.add("etc/nginx/nginx.conf", (HERE / "nginx.conf").read_bytes())

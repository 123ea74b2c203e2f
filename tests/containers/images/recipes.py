"""recipes.py FOLDER: writes the tests' images to FOLDER as OCI archives, and docker-registry beside them.

The programs are Debian's. Each image has the users, owners, entrypoint and stop signal of the official image of its
name, since those are what a runtime has to get right. Packages are unpacked, not installed.
"""

import gzip
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
OPERATOR = HERE.parents[2] / "examples/operator"
PACKAGES = "bash busybox-static curl docker-registry gosu nginx postgresql-15 postgresql-client-15 redis-tools".split()
POSTGRES = "usr/lib/postgresql/15"
PATH = f"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin:/{POSTGRES}/bin"
OCI = "application/vnd.oci.image"


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def unpack_packages(root):
    """Unpacks the packages, and those of their dependencies that this machine lacks."""
    planned = output("apt-get", "install", "--simulate", "--no-install-recommends", *PACKAGES)
    names = {*PACKAGES, *re.findall(r"^Inst (lib\S+)", planned, re.MULTILINE)}
    output("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", *names, cwd=root)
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

    def script(self, name, source):
        return self.add(name, (HERE / source).read_bytes(), 0o755)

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


def write_image(folder, name, layers, **config):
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
    names = {"io.containerd.image.name": f"docker.io/library/{name}:latest"}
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


def redis(root):
    layer = Layer(root).programs("usr/bin/redis-check-rdb", "usr/bin/redis-cli", "usr/sbin/gosu").user("redis", 999)
    layer.link("usr/bin/redis-server", "redis-check-rdb").folder("data", owner=999)
    return layer.script("usr/local/bin/docker-entrypoint.sh", "redis-entrypoint")


def postgres(root):
    layer = Layer(root).programs("bin/bash", "usr/sbin/gosu").user("postgres", 999)
    layer.programs(*(f"{POSTGRES}/bin/{name}" for name in ("initdb", "pg_ctl", "pg_isready", "postgres", "psql")))
    layer.programs(f"{POSTGRES}/lib/plpgsql.so", f"{POSTGRES}/lib/dict_snowball.so")
    for file in sorted((root / "usr/share/postgresql/15").rglob("*")):
        if file.is_file() and "man" not in file.parts:
            layer.add(str(file.relative_to(root)), file.read_bytes())
    layer.folder("usr/share/zoneinfo").folder("run/postgresql", 0o3777, 999)
    layer.folder("var/lib/postgresql", 0o1777, 999).folder("var/lib/postgresql/data", 0o1777, 999)
    return layer.script("usr/local/bin/docker-entrypoint.sh", "postgres-entrypoint")


def operator(root):
    # Unoptimised, as in tests/operators, so that both use one build of client-go.
    output("go", "build", "-gcflags=all=-N -l", "-ldflags=-s -w", "-o", root / "website-operator", ".", cwd=OPERATOR)
    return Layer(root).programs("website-operator")


def build(folder, root):
    unpack_packages(root)
    shutil.copy(root / "usr/bin/docker-registry", folder)
    base, entrypoint = busybox(root), ["docker-entrypoint.sh"]
    write_image(folder, "busybox", [base], Cmd=["sh"])
    write_image(folder, "pause", [base], Cmd=["sleep", "inf"])
    write_image(folder, "nginx", [base, nginx(root)], Cmd=["nginx", "-g", "daemon off;"], StopSignal="SIGQUIT")
    config = {"Cmd": ["redis-server"], "WorkingDir": "/data", "Volumes": {"/data": {}}}
    write_image(folder, "redis", [base, redis(root)], Entrypoint=entrypoint, **config)
    data = "/var/lib/postgresql/data"
    config = {"Cmd": ["postgres"], "Env": [PATH, f"PGDATA={data}"], "Volumes": {data: {}}, "StopSignal": "SIGINT"}
    write_image(folder, "postgres", [base, postgres(root)], Entrypoint=entrypoint, **config)
    clients = Layer(root).programs("usr/bin/curl", "usr/bin/redis-cli", f"{POSTGRES}/bin/psql")
    app = Layer(root).script("srv/cgi-bin/visit", "visit")
    write_image(folder, "app", [base, clients, app], Cmd=["httpd", "-f", "-p", "8080"], WorkingDir="/srv")
    write_image(folder, "website-operator", [operator(root)], Entrypoint=["/website-operator"], User="65532:65532")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        build(Path(sys.argv[1]), Path(root))

"""recipes.py FOLDER: writes the tests' images to FOLDER as OCI archives, and docker-registry beside them.

The programs are Debian's. Each image has the users, owners, entrypoint and stop signal of the official image of its
name, since those are what a runtime has to get right.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from layers import HERE, PATH, Layer, busybox, nginx, output, unpack_packages, write_image

OPERATOR = HERE.parents[2] / "examples/operator"
PACKAGES = "bash busybox-static curl docker-registry gosu nginx postgresql-15 postgresql-client-15 redis-tools".split()
POSTGRES = "usr/lib/postgresql/15"


def redis(root):
    layer = Layer(root).programs("usr/bin/redis-check-rdb", "usr/bin/redis-cli", "usr/sbin/gosu").user("redis", 999)
    layer.link("usr/bin/redis-server", "redis-check-rdb").folder("data", owner=999)
    return layer.copy("usr/local/bin/docker-entrypoint.sh", HERE / "redis-entrypoint")


def postgres(root):
    layer = Layer(root).programs("bin/bash", "usr/sbin/gosu").user("postgres", 999)
    layer.programs(*(f"{POSTGRES}/bin/{name}" for name in ("initdb", "pg_ctl", "pg_isready", "postgres", "psql")))
    layer.programs(f"{POSTGRES}/lib/plpgsql.so", f"{POSTGRES}/lib/dict_snowball.so")
    for file in sorted((root / "usr/share/postgresql/15").rglob("*")):
        if file.is_file() and "man" not in file.parts:
            layer.add(str(file.relative_to(root)), file.read_bytes())
    layer.folder("usr/share/zoneinfo").folder("run/postgresql", 0o3777, 999)
    layer.folder("var/lib/postgresql", 0o1777, 999).folder("var/lib/postgresql/data", 0o1777, 999)
    return layer.copy("usr/local/bin/docker-entrypoint.sh", HERE / "postgres-entrypoint")


def operator(root):
    # Unoptimised, as in tests/operators, so that both use one build of client-go.
    output("go", "build", "-gcflags=all=-N -l", "-ldflags=-s -w", "-o", root / "website-operator", ".", cwd=OPERATOR)
    return Layer(root).programs("website-operator")


def build(folder, root):
    unpack_packages(root, PACKAGES)
    shutil.copy(root / "usr/bin/docker-registry", folder)
    base, entrypoint = busybox(root), ["docker-entrypoint.sh"]
    write_image(folder, "busybox", [base], Cmd=["sh"])
    write_image(folder, "pause", [base], Cmd=["sleep", "inf"])
    write_image(folder, "nginx", [base, nginx(root)], Cmd=["nginx", "-g", "daemon off;"], StopSignal="SIGQUIT")
    config = {"Cmd": ["redis-server"], "WorkingDir": "/data", "Volumes": {"/data": {}}}
    write_image(folder, "redis", [base, redis(root)], Entrypoint=entrypoint, **config)
    data, path = "/var/lib/postgresql/data", f"{PATH}:/{POSTGRES}/bin"
    config = {"Cmd": ["postgres"], "Env": [path, f"PGDATA={data}"], "Volumes": {data: {}}, "StopSignal": "SIGINT"}
    write_image(folder, "postgres", [base, postgres(root)], Entrypoint=entrypoint, **config)
    clients = Layer(root).programs("usr/bin/curl", "usr/bin/redis-cli", f"{POSTGRES}/bin/psql")
    app = Layer(root).copy("srv/cgi-bin/visit", HERE / "visit")
    write_image(folder, "app", [base, clients, app], Cmd=["httpd", "-f", "-p", "8080"], WorkingDir="/srv", Env=[path])
    write_image(folder, "website-operator", [operator(root)], Entrypoint=["/website-operator"], User="65532:65532")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        build(Path(sys.argv[1]), Path(root))

"""registry.py FOLDER ARCHIVE...: serves the images from two of Debian's docker-registry, one open and one private."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path
from urllib.request import Request, urlopen

OPEN, PRIVATE = "127.0.0.1:5000", "127.0.0.1:5001"
USER, PASSWORD = "ali", "sesame"
PASSWORD_HASH = "$2b$04$073dwafsTT0jFDq0318zIORmNd2Y/gyK3vepZDn.NScvP3QfKzaUG"


def start(folder, address, **settings):
    """Returns when it listens. All registries serve the same files."""
    storage = {"filesystem": {"rootdirectory": str(folder)}}
    config = folder / f"{address}.json"
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": address}} | settings))
    command = ["docker-registry", "serve", config]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert any("listening on" in line for line in server.stderr), "docker-registry has ended"
    subprocess.Popen(["cat"], stdin=server.stderr, stdout=subprocess.DEVNULL)
    return server


def send(method, url, content=b"", kind="application/octet-stream"):
    with urlopen(Request(url, content, {"Content-Type": kind}, method=method)) as answer:
        return answer.headers


def push(archive, name, tag="latest"):
    """Pushes an OCI archive of one image, under an index. Returns the index's digest."""
    repository = f"http://{OPEN}/v2/library/{name}"
    with tarfile.open(archive) as tar:

        def read(blob):
            return tar.extractfile("blobs/" + blob["digest"].replace(":", "/")).read()

        index = json.load(tar.extractfile("index.json"))
        (entry,) = index["manifests"]
        manifest = json.loads(read(entry))
        for blob in (manifest["config"], *manifest["layers"]):
            upload = send("POST", f"{repository}/blobs/uploads/")["Location"]
            send("PUT", f"{upload}&digest={blob['digest']}", read(blob))
        send("PUT", f"{repository}/manifests/{entry['digest']}", read(entry), entry["mediaType"])
    answer = send("PUT", f"{repository}/manifests/{tag}", json.dumps(index).encode(), index["mediaType"])
    return answer["Docker-Content-Digest"]


def main(folder, *archives):
    server = start(folder, OPEN)
    for archive in archives:
        push(archive, archive.stem)
    (folder / "users").write_text(f"{USER}:{PASSWORD_HASH}\n")
    start(folder, PRIVATE, auth={"htpasswd": {"realm": "private", "path": str(folder / "users")}})
    print("ready", flush=True)
    server.wait()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

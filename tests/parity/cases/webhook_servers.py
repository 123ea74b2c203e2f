"""What the API server accepts of a webhook's server: its certificates, its HTTP, and how it writes its answer."""

import gzip
import json
import socket
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path

from cases.webhooks import ALLOW, Raw, add, certificate, encoded, hooked, patched
from harness import configmap, service

PATCH = json.dumps([add("/data", {"k": "v" * 60})]).encode()
MUTATED = {**ALLOW, "patchType": "JSONPatch", "patch": encoded(PATCH)}

# Go's phrases, which programs and people search for.
PHRASES = [
    "failed calling webhook",
    "denied the request",
    "failed to call webhook",
    "received invalid webhook response",
    "x509: certificate signed by unknown authority",
    "x509: certificate has expired or is not yet valid",
    "x509: certificate is valid for",
    "x509: certificate relies on legacy Common Name field",
    "x509: certificate specifies an incompatible key usage",
    "doesn't contain any IP SANs",
    "connect: connection refused",
    "stopped after 10 redirects",
    "the server could not find the requested resource",
    'service "absent" not found',
]


def see_all(c, h, table, **shared):
    for label, labels in h.rows("Mutating", table, **shared):
        answer = c.post(configmap("a", labels=labels), dryRun="All")
        phrases = [phrase for phrase in PHRASES if phrase in answer.get("message", "")]
        h.see(" ".join([*shared.values(), label]), [c.code, answer.get("data"), phrases])


# Certificates.

P256 = "ec -pkeyopt ec_paramgen_curve:prime256v1"
AUTHORITY = "basicConstraints=critical,CA:TRUE"
NAME = "subjectAltName=IP:127.0.0.1"


def issued(*extensions, key=P256, options="-days 2"):
    """One certificate of a chain. With no extensions it is of version 1."""
    return key, options, extensions


def chain(h, *links, trusted=0, sent=None, host="127.0.0.1", version=ssl.TLSVersion.TLSv1_3):
    """A server with these certificates, from the root to the leaf. The bundle holds the one at `trusted`."""
    with tempfile.TemporaryDirectory() as folder:
        for i, (key, options, extensions) in enumerate(links):
            Path(folder, "extensions").write_text("\n".join(extensions))
            signer = f"-CA {i - 1}.crt -CAkey {i - 1}.key" if i else "-key 0.key"
            for command in [
                f"req -new -newkey {key} -nodes -subj /CN=n{i}.localhost -keyout {i}.key -out request",
                f"x509 -req -in request {signer} {options} -out {i}.crt" + " -extfile extensions" * bool(extensions),
            ]:
                subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
        pems = [Path(folder, f"{i}.crt").read_bytes() for i in range(len(links))]
        Path(folder, "sent").write_bytes(b"".join(pems[i] for i in sent or range(len(links))[::-1]))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.set_ciphers("DEFAULT:@SECLEVEL=0")
        tls.maximum_version = version
        tls.load_cert_chain(f"{folder}/sent", f"{folder}/{len(links) - 1}.key")
    client = h.serve(tls, encoded(pems[trusted]))
    return MUTATED, {"client": {**client, "url": client["url"].replace("127.0.0.1", host)}}


@hooked
def case_certificates(c, h):
    root, leaf, old = issued(AUTHORITY), issued(NAME), ssl.TLSVersion.TLSv1_2
    table = {
        "a plain chain": chain(h, root, leaf),
        "TLS 1.2": chain(h, root, leaf, version=old),
        "a leaf marked as an authority": chain(h, root, issued(NAME, AUTHORITY)),
        "a root of version 1": chain(h, issued(), leaf),
        "a root that is not an authority": chain(h, issued("basicConstraints=CA:FALSE"), leaf),
        "a root with no basic constraints": chain(h, issued("keyUsage=keyCertSign"), leaf),
        "a root that may not sign certificates": chain(h, issued(AUTHORITY, "keyUsage=digitalSignature"), leaf),
        "a root for clients": chain(h, issued(AUTHORITY, "extendedKeyUsage=clientAuth"), leaf),
        "a root that has expired": chain(h, issued(AUTHORITY, options="-days -1"), leaf),
        "a root for a hundred years": chain(h, issued(AUTHORITY, options="-days 36500"), leaf),
        "a leaf that has expired": chain(h, root, issued(NAME, options="-days -1")),
        "a leaf that has expired, as the bundle": chain(h, root, issued(NAME, options="-days -1"), trusted=1),
        "a leaf of version 1": chain(h, root, issued()),
        "the leaf as the bundle": chain(h, root, leaf, trusted=1),
        "an intermediate": chain(h, root, root, leaf),
        "an intermediate as the bundle": chain(h, root, root, leaf, trusted=1, sent=[2]),
        "an intermediate that is not sent": chain(h, root, root, leaf, sent=[2]),
        "intermediates out of order": chain(h, root, root, root, leaf, sent=[3, 1, 2]),
        "an intermediate of version 1": chain(h, root, issued(), leaf),
        "a leaf that signs another": chain(h, root, leaf, leaf),
        "a path that is too long": chain(h, issued(AUTHORITY + ",pathlen:0"), root, leaf),
        "a path that is just short enough": chain(h, issued(AUTHORITY + ",pathlen:1"), root, leaf),
        "another root of the same name": chain(h, root, leaf),
        "signed with SHA-1": chain(h, root, issued(NAME, options="-days 2 -sha1")),
        "a root that signed itself with SHA-1": chain(h, issued(AUTHORITY, options="-days 2 -sha1"), leaf),
        "signed with RSA-PSS": chain(
            h,
            issued(AUTHORITY, key="rsa:2048"),
            issued(NAME, options="-days 2 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest"),
        ),
        "an RSA key of 1,024 bits, on TLS 1.2": chain(h, root, issued(NAME, key="rsa:1024"), version=old),
        "a root of 512 bits": chain(h, issued(AUTHORITY, key="rsa:512"), leaf),
    }
    table["another root of the same name"][1]["client"]["caBundle"] = table["TLS 1.2"][1]["client"]["caBundle"]
    for key in ["rsa:1024", "rsa:3072", "ed25519", *(f"ec -pkeyopt ec_paramgen_curve:P-{n}" for n in (384, 521))]:
        table[f"keys: {key}"] = chain(h, issued(AUTHORITY, key=key), issued(NAME, key=key))
    for extension in [
        *(f"extendedKeyUsage={usage}" for usage in ("clientAuth", "critical,serverAuth", "anyExtendedKeyUsage")),
        "keyUsage=critical,keyEncipherment",
        "certificatePolicies=critical,1.2.3.4",
        "1.2.3.4=ASN1:NULL",
        "1.2.3.4=critical,ASN1:NULL",
    ]:
        table[f"a leaf with {extension}"] = chain(h, root, issued(NAME, extension))
    for names in ["DNS:LocalHost", "DNS:a_b,DNS:*.*.x,DNS:localhost", "DNS:*.localhost", "DNS:other"]:
        table[f"localhost, for {names}"] = chain(h, root, issued(f"subjectAltName={names}"), host="localhost")
    table["an address, for DNS:127.0.0.1"] = chain(h, root, issued("subjectAltName=DNS:127.0.0.1"))
    for constraint in [
        "permitted;IP:127.0.0.0/255.0.0.0",
        "permitted;IP:10.0.0.0/255.0.0.0",
        "excluded;IP:127.0.0.1/255.255.255.255",
        "permitted;DNS:example.test",
        "permitted;DNS:ample.test",
        "excluded;DNS:.test",
    ]:
        bound = issued(AUTHORITY, f"nameConstraints=critical,{constraint}")
        table[f"a root with {constraint}"] = chain(h, bound, issued(f"{NAME},DNS:a.example.test"))
    c.connection.close()  # making the keys may have taken longer than a connection may be idle
    see_all(c, h, table)


@hooked
def case_constraints(c, h):
    root, leaf, table = issued(AUTHORITY), issued(NAME), {}
    for constraint, name in [
        ("excluded;DNS:a.example.test", "DNS:*.example.test"),
        ("excluded;DNS:a.b.example.test", "DNS:*.example.test"),
        ("permitted;DNS:a.example.test", "DNS:*.example.test"),
        ("permitted;DNS:example.test", "DNS:*.example.test"),
        ("excluded;DNS:example.test", "DNS:a.example.test."),
        *(
            (f"{rule};email:{it}", "email:a@b.test")
            for rule in ("permitted", "excluded")
            for it in ("b.test", "c@b.test")
        ),
        *(
            (f"{rule};URI:{it}", "URI:spiffe://b.test/a")
            for rule in ("permitted", "excluded")
            for it in (".test", "c.test")
        ),
        ("excluded;URI:c.test", "URI:urn:a"),
        ("permitted;email:b.test", "DNS:a"),
        ("permitted;RID:1.2.3.4", "DNS:a"),
    ]:
        bound = issued(AUTHORITY, f"nameConstraints=critical,{constraint}")
        table[f"{name} below {constraint}"] = chain(h, bound, issued(f"{NAME},{name}"))
    for extension in [
        "nameConstraints=permitted;RID:1.2.3.4",
        "keyUsage=decipherOnly",
        "subjectAltName=critical,RID:1.2.3.4",
        "policyConstraints=requireExplicitPolicy:0",
        "policyConstraints=critical,inhibitPolicyMapping:0",
        "inhibitAnyPolicy=critical,0",
    ]:
        table[f"an intermediate with {extension}"] = chain(h, root, issued(AUTHORITY, extension), leaf)
    table["a name that is not ASCII"] = chain(h, root, issued(f"{NAME},DNS:é"))
    pss = issued(NAME, options="-days 2 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest")
    table["RSA-PSS with 768 bits"] = chain(h, issued(AUTHORITY, key="rsa:768"), pss)
    c.connection.close()
    see_all(c, h, table)


# HTTP.


def reply(body=b"", *headers, status="HTTP/1.1 200 OK", length=True):
    lines = [status, *headers, "Connection: close", *[f"Content-Length: {len(body)}"] * length, "", ""]
    return "\r\n".join(lines).encode() + body


def serve(tls, respond, notifies=False):
    """`respond` takes the number of the request, its path and a good body, and gives all the bytes to send."""
    listener = socket.create_server(("127.0.0.1", 0))

    def answer(number, connection):
        with tls.wrap_socket(connection, server_side=True) if tls else connection as stream:
            with stream.makefile("rb") as file:
                path = file.readline().split()[1].decode()
                headers = dict(line.lower().split(b":", 1) for line in iter(file.readline, b"\r\n"))
                review = json.loads(file.read(int(headers.get(b"content-length", 0))) or "{}")
            review["response"] = {"uid": review.pop("request", {}).get("uid"), **MUTATED}
            stream.sendall(respond(number, path, json.dumps(review).encode()))
            if notifies:
                stream.unwrap()

    def run():
        for number in range(1000):
            try:
                answer(number, listener.accept()[0])
            except (OSError, IndexError):
                pass  # the caller has hung up

    threading.Thread(target=run, daemon=True).start()
    return listener.getsockname()[1]


@hooked
def case_http(c, h):
    tls, bundle = certificate()

    def at(port, path="/"):
        return ALLOW, {"clientConfig": {"url": f"https://127.0.0.1:{port}{path}", "caBundle": bundle}}

    def always(make, **options):
        return at(serve(tls, lambda number, path, body: make(body), **options))

    def at_first(code, *headers, times=1):
        early = reply(b"", *headers, status=f"HTTP/1.1 {code} X")
        return at(serve(tls, lambda number, path, body: early if number < times else reply(body)))

    def chunked(body, end):
        return reply(b"%x\r\n%s\r\n%s" % (len(body), body, end), "Transfer-Encoding: chunked", length=False)

    other, plain = (serve(context, lambda number, path, body: reply(body)) for context in (tls, None))
    stranger = serve(certificate()[0], lambda number, path, body: reply(body))
    table = {
        "no content type": always(reply),
        "HTTP/1.0 with no length": always(lambda body: reply(body, status="HTTP/1.0 200 OK", length=False)),
        "no length, and close_notify": always(lambda body: reply(body, length=False), notifies=True),
        "no length, and cut short": always(lambda body: reply(body[:-1], length=False)),
        "shorter than its length": always(lambda body: reply(body + b" ")[:-1]),
        "chunked": always(lambda body: chunked(body, b"0\r\nA: b\r\n\r\n")),
        "chunked, with no last chunk": always(lambda body: chunked(body, b"")),
        "no reason phrase": always(lambda body: reply(body, status="HTTP/1.1 200")),
        "bare line feeds": always(lambda body: reply(body).replace(b"\r\n", b"\n")),
        "a folded header": always(lambda body: reply(body, "A: b", " c")),
        "a space before a colon": always(lambda body: reply(body, "A : b")),
        "200 headers": always(lambda body: reply(body, *(f"A{n}: b" for n in range(200)))),
        "gzip": always(lambda body: reply(gzip.compress(body), "Content-Encoding: gzip")),
        "gzip that is not": always(lambda body: reply(body, "Content-Encoding: gzip")),
        "100 and 103 first": always(lambda body: b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 X\r\n\r\n" + reply(body)),
        **{f"{n}": always(lambda body, n=n: reply(body, status=f"HTTP/1.1 {n} X")) for n in (202, 206, 207, 404)},
        **{f"{n} and Retry-After": at_first(n, "Retry-After: 0") for n in (403, 429, 500, 503)},
        "429 alone": at_first(429),
        "a Retry-After that is a date": at_first(429, "Retry-After: Fri, 31 Dec 1999 23:59:59 GMT"),
        **{f"{n} times busy": at_first(429, "Retry-After: 0", times=n) for n in (10, 11)},
        **{f"{n} to a path": at_first(n, "Location: /other/") for n in (302, 307, 308)},
        "307 to a relative path": at_first(307, "Location: other?a=b"),
        "307 to nowhere": at_first(307),
        "307 to another port": at_first(307, f"Location: https://127.0.0.1:{other}/"),
        "307 to plain HTTP": at_first(307, f"Location: http://127.0.0.1:{plain}/"),
        "307 to another authority's server": at_first(307, f"Location: https://127.0.0.1:{stranger}/"),
        **{f"{n} redirects": at_first(307, "Location: /", times=n) for n in (9, 10)},
    }
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        table["nothing listens"] = at(closed.getsockname()[1])
        see_all(c, h, table)

    paths = []
    port = serve(tls, lambda number, path, body: paths.append(path) or reply(body))
    written = ["", "/", "/a/", "//a//b", "/a/./b/../c", "/a%2Fb", "/%61%20b", "/a:b@c,d=e", "/a!*'()"]
    for label, labels in h.rows("Mutating", {path: at(port, path) for path in written}):
        c.post(configmap("a", labels=labels), dryRun="All")
        h.see(f"the path of {label!r}", paths.pop())


@hooked
def case_services(c, h):
    tls, bundle = certificate(f"DNS:alias.{c.ns}.svc")
    port = serve(tls, lambda number, path, body: reply(body))
    ports = [{"port": port, "targetPort": serve(tls, lambda number, path, body: reply(status="HTTP/1.1 404 X"))}]
    c.create(service("alias", ports, None, type="ExternalName", externalName="localhost"))
    configs = {name: {"service": {"namespace": c.ns, "name": name, "port": port}} for name in ("alias", "absent")}
    see_all(c, h, {name: (ALLOW, {"clientConfig": {**it, "caBundle": bundle}}) for name, it in configs.items()})


# The answer.


def written(edit):
    """`edit` changes the text of a review that has a patch."""
    return Raw(lambda review: edit(json.dumps({**review, "response": {**review["response"], **MUTATED}}).encode()))


@hooked
def case_answers(c, h):
    wrapped = "\r\n".join(MUTATED["patch"][i : i + 76] for i in range(0, len(MUTATED["patch"]), 76)) + "\n"
    table = {
        "a patch as a list of bytes": {**MUTATED, "patch": list(PATCH)},
        "a patch as a list with 256": {**MUTATED, "patch": [256]},
        "a patch as a list of operations": {**MUTATED, "patch": json.loads(PATCH)},
        "a patch in lines": {**MUTATED, "patch": wrapped},
        "a patch with no padding": {**MUTATED, "patch": encoded(b"[  ]").rstrip("=")},
        "an empty patch": {**ALLOW, "patch": ""},
        "an empty list of bytes": {**ALLOW, "patch": []},
        "an empty patchType": {**ALLOW, "patchType": ""},
        "no operations, of another type": {**patched(), "patchType": "Other"},
        "an operation that is a number": patched(1),
        "a denial with a patch that is not JSON": {**MUTATED, "allowed": False, "patch": encoded(b"{")},
        "a denial with another patchType": {**MUTATED, "allowed": False, "patchType": "Other"},
        "nulls": {**ALLOW, **dict.fromkeys(["patch", "patchType", "status", "warnings", "auditAnnotations"])},
        "allowed is null": {"allowed": None},
        "Allowed": {"Allowed": True},
        "warnings is a string": {**MUTATED, "warnings": "a"},
        "a warning is null": {**MUTATED, "warnings": [None]},
        "an audit annotation is a number": {**MUTATED, "auditAnnotations": {"a": 1}},
        "status is a string": {"allowed": False, "status": "no"},
        "code is a string": {"allowed": False, "status": {"code": "403"}},
        "code is a float": {"allowed": False, "status": {"code": 403.0}},
        "allowed, with a failure's status": {**MUTATED, "status": {"code": 500, "status": "Failure"}},
        "a field twice": written(lambda text: text.replace(b'"allowed"', b'"allowed": false, "allowed"')),
        "spaces around": written(lambda text: b"\n " + text + b"\n\n"),
        "text after": written(lambda text: text + b"x"),
        "a byte order mark": written(lambda text: b"\xef\xbb\xbf" + text),
        "YAML": written(lambda text: b"---\n" + text.replace(b'"allowed": true', b"allowed: true")),
        "Latin-1": written(lambda text: text.replace(b'"allowed"', b'"warnings": ["\xe9"], "allowed"')),
        "half a surrogate pair": {**MUTATED, "warnings": ["\ud83d"]},
    }
    for policy in ("Fail", "Ignore"):
        see_all(c, h, table, failurePolicy=policy)


@hooked
def case_patch_dialect(c, h):
    data = add("/data", {"k": "1"})
    operations = [
        {"op": "replace", "path": "/data/other", "value": "2"},
        {"op": "remove", "path": "/data/other"},
        {"op": "remove", "path": "/data/k", "value": None, "from": "", "junk": 1},
        {"op": "add", "path": "/data/other"},
        {"op": "Add", "path": "/data/other", "value": "2"},
        {"op": "copy", "from": "/data/k", "path": "/data/other"},
        {"op": "move", "from": "/data/k", "path": "/data/other"},
        {"op": "test", "path": "/data/other", "value": None},
        add("/data/other", None),
        add("/data/other", 2),
        add("/absent/other", "2"),
        add("data", {"other": "2"}),
        add("x/data/other", "2"),
        add("/metadata/finalizers/-", "a.test/b"),
        add("/", {}),
        None,
    ]
    see_all(c, h, {json.dumps(operation): patched(data, operation) for operation in operations})

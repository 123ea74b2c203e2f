"""CustomResourceDefinitions themselves: what is refused, their status and deletion, and how they are published."""

import json
import tempfile

from custom import ANY, define, definition, obj, version, widget
from harness import JSON_PATCH, brief

INT, STR, OBJECT = {"type": "integer"}, {"type": "string"}, {"type": "object"}
PRESERVE, EMBEDDED = "x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"
LIST, KEYS, MAP = "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type"
EITHER = {"x-kubernetes-int-or-string": True}
RESOURCE = {**ANY, EMBEDDED: True}
SCALE = {"specReplicasPath": ".spec.n", "statusReplicasPath": ".status.n"}
AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
V1, V2 = version(ANY), version(ANY, "v2", False)


def see(c, label, value):
    return c.see(label if isinstance(label, str) else json.dumps(label), value, go_on=True)


def judge(c, label, crd):
    see(c, label, c.outcome(c.post(crd, dryRun="All")))


def rooted(schema, **more):
    return {**V1, "schema": {"openAPIV3Schema": schema}, **more}


def judge_specs(c, *schemas):
    """Each is the schema of `spec`."""
    for schema in schemas:
        judge(c, schema, definition(c, version(schema)))


def array(items, **more):
    return {"type": "array", "items": items, **more}


def keyed(items, *keys):
    return array(items, **{LIST: "map", KEYS: list(keys)})


def ref(c, plural="widgets"):
    return f"customresourcedefinitions/{plural}.{c.ns}.test"


def named(c, plural, kind, *versions, **names):
    crd = definition(c, *versions or [V1], names={"plural": plural, "kind": kind, **names})
    return {**crd, "metadata": {"name": f"{plural}.{c.ns}.test"}}


def install(c, crd):
    c.cleanups.append(lambda: c.delete("customresourcedefinitions/" + crd["metadata"]["name"]))
    return c.create(crd)


def state(crd):
    status = crd["status"]
    conditions = sorted(f"{one['type']}={one['status']} {one['reason']}" for one in status["conditions"] or [])
    return {**status, "conditions": conditions}


def kubectl(c, *args, **options):
    """With a cache of its own, since a shared one may be older than the definition."""
    c.until(lambda: any(group["name"] == f"{c.ns}.test" for group in c.get("/apis")["groups"]), "discovery")
    with tempfile.TemporaryDirectory() as cache:
        return c.kubectl("--cache-dir", cache, *args, **options)


def code(c, at):
    c.get(at)
    return c.code


# What is refused


def case_names(c):
    for names in [
        {"plural": ""},
        {"plural": "Widgets"},
        {"plural": "1widgets"},
        {"kind": ""},
        {"kind": "widget"},
        {"kind": "Wid-get"},
        {"kind": "Wid_get"},
        {"kind": "W" * 60},
        {"singular": "Widget"},
        {"singular": "widgets"},
        {"listKind": "Widget"},
        {"listKind": "A.List"},
        {"shortNames": ["w", "W", ""]},
        {"shortNames": ["w", "w"]},
        {"categories": ["all", "a.b"]},
    ]:
        judge(c, names, named(c, **{"plural": "widgets", "kind": "Widget", **names}))
    for metadata in [{}, {"name": "widgets"}, {"name": "gadgets.other.test"}, {"generateName": "widgets."}]:
        judge(c, {"metadata": metadata}, {**definition(c, V1), "metadata": metadata})
    for spec in [{"scope": ""}, {"scope": "namespaced"}, {"scope": "Cluster"}, {"preserveUnknownFields": True}]:
        judge(c, spec, definition(c, V1, **spec))
    judge(c, "no spec", {"kind": "CustomResourceDefinition", "metadata": {"name": "a.b.test"}})


def case_groups(c):
    groups = ["", "nodot", "Upper.test", "a_b.test", "k8s.io", "a.k8s.io", "a.kubernetes.io", "a.x-k8s.io"]
    approvals = ["", "yes", "unapproved, a trial", "https://example.test/1", "/a/path"]
    pairs = [(group, None) for group in groups] + [("a.k8s.io", text) for text in approvals] + [("a.test", "yes")]
    for group, approval in pairs:
        annotations = {} if approval is None else {"api-approved.kubernetes.io": approval}
        metadata = {"name": f"widgets.{group}", "annotations": annotations}
        judge(c, {"group": group, **annotations}, {**definition(c, V1, group=group), "metadata": metadata})
    for approval in approvals[2:4]:
        metadata = {"name": f"widgets.{c.ns}.k8s.io", "annotations": {"api-approved.kubernetes.io": approval}}
        install(c, {**definition(c, V1, group=f"{c.ns}.k8s.io"), "metadata": metadata})
        at = "customresourcedefinitions/" + metadata["name"]
        c.settles(f"conditions with {approval}", lambda: state(c.get(at))["conditions"], quiet=1)
        see(c, "dropping the annotation", c.outcome(c.patch(at, {"metadata": {"annotations": None}})))
        c.delete(at)
        c.until(lambda: code(c, at) == 404, "the CRD to go")


def case_versions(c):
    for changes in [
        [],
        [{"name": ""}],
        [{"name": "V1"}],
        [{"name": "1"}],
        [{"name": "any-word"}],
        [{}, {"name": "v2.0", "storage": False}],
        [{"storage": False}],
        [{"served": False}],
        [{}, {"name": "v2"}],
        [{}, {"storage": False}],
        [{"schema": None}],
        [{"schema": {}}],
        [{}, {"name": "v2", "storage": False, "schema": None}],
        [{"deprecated": True}],
        [{"deprecationWarning": "old"}],
        [{"deprecated": True, "deprecationWarning": ""}],
        [{"deprecated": True, "deprecationWarning": "two\nlines"}],
        [{"deprecated": True, "deprecationWarning": "\u00e9"}],
    ]:
        judge(c, changes, definition(c, *({**V1, **change} for change in changes)))
    for length in (256, 257):
        warned = {**V1, "deprecated": True, "deprecationWarning": "w" * length}
        judge(c, f"a deprecationWarning of {length}", definition(c, warned))


def case_paths_with_several_versions(c):
    column, bad_column = ({"name": "A", "type": kind, "jsonPath": ".a"} for kind in ("string", "text"))
    for part, good, bad in [
        ("schema", V1["schema"], {"openAPIV3Schema": obj(a={})}),
        ("subresources", {"status": {}}, {"scale": {**SCALE, "specReplicasPath": ".n"}}),
        ("additionalPrinterColumns", [column], [bad_column]),
        ("selectableFields", None, [{"jsonPath": ".nothing"}]),
    ]:
        judge(c, f"both have bad {part}", definition(c, {**V1, part: bad}, {**V2, part: bad}))
        judge(c, f"only v2 has bad {part}", definition(c, {**V1, part: good}, {**V2, part: bad}))
    for fields in ([{"jsonPath": ".nothing"}], [{"jsonPath": ".spec.a"}]):
        versions = (
            version(obj(a=STR), selectableFields=fields),
            version(obj(a=INT), "v2", False, selectableFields=fields),
        )
        judge(c, f"schemas differ, both select {json.dumps(fields)}", definition(c, *versions))


def case_conversion(c):
    url, service = "https://127.0.0.1:1/convert", {"namespace": "a", "name": "b"}

    def hook(client={"url": url}, reviews=("v1",), strategy="Webhook"):
        return {"strategy": strategy, "webhook": {"clientConfig": client, "conversionReviewVersions": reviews}}

    urls = ["", "http://127.0.0.1/", "https:///a", "https://u@127.0.0.1/", url + "?a=b", url + "#a"]
    services = [{"name": ""}, {"namespace": ""}, {"port": 0}, {"port": 65536}]
    services += [{"path": path} for path in ("", "/", "a", "/a/", "/a//b", "/A")]
    for conversion in [
        {},
        {"strategy": "Other"},
        {"strategy": "Webhook"},
        hook(strategy="None"),
        *(hook(client) for client in (None, {}, {"url": url, "service": service}, {"url": url, "caBundle": "eA=="})),
        *(hook({"url": one}) for one in urls),
        *(hook({"service": {**service, **one}}) for one in services),
        *(hook(reviews=one) for one in ([], ["v2"], ["v1beta1"], ["v2", "v1"], ["v1", "v1"], ["v1", "V2"])),
    ]:
        judge(c, conversion, definition(c, V1, conversion=conversion))
    made = c.create(definition(c, V1, conversion=hook({"service": service})), dryRun="All")
    see(c, "the defaults of a service", made["spec"]["conversion"])


def case_subresources_columns_and_selectable_fields(c):
    scales = [{key: path} for key in SCALE for path in ("", "spec.n", ".spec", ".other.n", ".spec.a[0]", ".status.a.b")]
    scales += [{"labelSelectorPath": path} for path in ("", "status.s", ".spec.s", ".status.s", ".metadata.s")]
    for scale in scales:
        judge(c, {"scale": scale}, definition(c, {**V1, "subresources": {"scale": {**SCALE, **scale}}}))
    columns = [{"name": ""}, {"type": ""}, {"type": "object"}, {"format": "name"}, {"format": "byte"}, {"priority": -1}]
    for column in columns + [{"jsonPath": path} for path in ("", "spec.a", "{.a}", ".a[")]:
        whole = {"name": "A", "type": "string", "jsonPath": ".a", **column}
        judge(c, {"column": column}, definition(c, {**V1, "additionalPrinterColumns": [whole]}))
    fields = {kind: {"type": kind} for kind in ("string", "integer", "boolean", "number", "object")}
    fields |= {"array": array(STR), "either": EITHER, "any": ANY, "map": {**OBJECT, "additionalProperties": STR}}
    schema = obj(spec=obj(**fields), metadata=obj(name=STR))
    lists = [[f".spec.{name}"] for name in [*fields, "missing", "map.key", "any.key", "array[0]"]]
    lists += [[""], ["spec.string"], [".spec['string']"], [".metadata.name"], [".spec.string"] * 2]
    for paths in lists + [[f".spec.map.k{i}" for i in range(count)] for count in (8, 9)]:
        selecting = rooted(schema, selectableFields=[{"jsonPath": path} for path in paths])
        judge(c, {"selectable": paths}, definition(c, selecting))


def case_schema_root(c):
    for schema in [
        {},
        STR,
        OBJECT,
        ANY,
        RESOURCE,
        EITHER,
        {PRESERVE: True},
        {**OBJECT, "nullable": True},
        {**OBJECT, "default": {}},
        {**OBJECT, "additionalProperties": STR},
        {**OBJECT, "additionalProperties": True},
        obj(kind=INT, apiVersion=INT),
        obj(kind={**STR, "default": "Widget"}, apiVersion={**STR, "default": "a/v1"}),
        obj(metadata=STR),
        obj(metadata={}),
        obj(metadata=OBJECT),
        obj(metadata=ANY),
        obj(metadata={**OBJECT, "description": "words"}),
        obj(metadata={**OBJECT, "default": {}}),
        obj(metadata=obj(name={**STR, "maxLength": 5}, generateName=STR)),
        obj(metadata=obj(name={**STR, "default": "a"})),
        obj(metadata=obj(["name"], name=STR)),
        obj(metadata=obj(namespace=STR)),
        {**obj(metadata=OBJECT), "allOf": [{"properties": {"metadata": {}}}]},
        {**obj(a=INT), "anyOf": [{"properties": {"b": {"minimum": 1}}}]},
        {**obj(a=INT), "not": {"properties": {"a": {"items": {"minimum": 1}}}}},
        {**obj(a=obj(b=INT)), "allOf": [{"oneOf": [{"properties": {"a": {"properties": {"c": {}}}}}]}]},
    ]:
        judge(c, schema, definition(c, rooted(schema)))
    for more in [
        {"type": "string"},
        {"anyOf": [{"required": ["a"]}]},
        {"not": {"required": ["a"]}},
        {"minProperties": 1},
        {"enum": [{}]},
        {"default": {}},
        {MAP: "atomic"},
        {EMBEDDED: True},
        {"required": ["a"], "description": "d", "title": "t", "format": "f", "example": {}, PRESERVE: True},
    ]:
        crd = definition(c, rooted({**obj(a=INT), **more}, subresources={"status": {}}))
        judge(c, f"with a status subresource: {json.dumps(more)}", crd)


def case_schema_keywords(c):
    judge_specs(
        c,
        *({"type": kind} for kind in ("", "null", "text", "array", ["string"])),
        *({**STR, key: "a"} for key in ("id", "$ref", "$schema", "format", "unknown", "example", "title")),
        *({**OBJECT, key: {"a": STR}} for key in ("patternProperties", "definitions", "dependencies")),
        *({**obj(a=STR), "additionalProperties": more} for more in (True, False, STR)),
        *({**OBJECT, "additionalProperties": more} for more in (True, False, {}, {PRESERVE: True})),
        *({**STR, "pattern": pattern} for pattern in ("(", "(?=a)", r"(a)\1", "a{1001}", "a{", r"\<[[]")),
        *(array(items) for items in ({}, [STR], [], EITHER, {PRESERVE: True})),
        array(STR, additionalItems=False),
        array(STR, uniqueItems=True),
        array(STR, uniqueItems=False),
        {**OBJECT, PRESERVE: False},
        {**STR, PRESERVE: True},
        {"type": "array", PRESERVE: True},
        {**STR, "properties": {"a": STR}, "items": STR, "minimum": 1},
        {**INT, "minimum": 2, "maximum": 1, "multipleOf": 0},
        {**STR, "minLength": -1, "enum": [1, 1]},
        {**STR, "maxLength": "1"},
        obj(["missing"], a=STR),
        obj(a=None),
        obj(a=obj(b={}), c={"type": "text"}),
        obj(a={}, c={**STR, "id": "a"}),
        obj(a={}, c={**STR, "default": 1}),
    )
    formats = [{**STR, "format": name} for name in ("url", "date-time", "k8s-short-name")]
    for schema in [*formats, {**INT, "format": "int32"}, {**INT, "format": "a"}, {**STR, "unknown": 1}]:
        c.post(definition(c, version(schema)), dryRun="All")
        see(c, f"warnings of {json.dumps(schema)}", c.headers.get_all("Warning"))


def case_schema_junctors(c):
    inside = [STR, {"description": "d"}, {"title": "t"}, {"default": "a"}, {"nullable": True}, {"pattern": "("}]
    inside += [{"additionalProperties": more} for more in (True, False, {"minLength": 1})]
    inside += [{PRESERVE: True}, {EMBEDDED: True}, EITHER, {LIST: "atomic"}, {KEYS: ["a"]}, {MAP: "atomic"}]
    inside += [{"properties": {name: {"minLength": 1}}} for name in ("a", "undeclared", "metadata")]
    inside += [{"properties": {"a": STR}}, {"items": STR}, {"not": STR}, {"required": ["b"]}, {"uniqueItems": True}]
    both = [INT, STR]
    judge_specs(
        c,
        *({**obj(a=STR), "allOf": [one]} for one in inside),
        {**STR, "anyOf": [{}, STR], "oneOf": [STR], "not": STR},
        {"anyOf": both},
        {**STR, "anyOf": both},
        *({**EITHER, "anyOf": one} for one in (both, both[::-1], [INT, {**STR, "minLength": 1}])),
        {**EITHER, "oneOf": both},
        {**EITHER, "allOf": [{"anyOf": both}, {"pattern": "a"}]},
        {**EITHER, "allOf": [{"pattern": "a"}, {"anyOf": both}]},
        *({**EITHER, **more} for more in (STR, OBJECT, {PRESERVE: True}, {EMBEDDED: True})),
    )


def case_schema_lists_and_maps(c):
    items = [STR, EITHER, obj(a=STR), {**obj(a=STR), MAP: "atomic"}, {**STR, "nullable": True}]
    items += [array(STR), array(STR, **{LIST: "set"})]
    keys = [STR, EITHER, OBJECT, array(STR), {**STR, "nullable": True}]
    judge_specs(
        c,
        *(
            {**base, MAP: kind}
            for base, kind in [(OBJECT, "granular"), (OBJECT, "x"), (STR, "atomic"), (EITHER, "atomic")]
        ),
        *({**base, LIST: "atomic"} for base in (OBJECT, EITHER, array({**STR, "nullable": True}))),
        array(STR, **{LIST: "bag"}),
        *(array(one, **{LIST: "set"}) for one in items),
        array(obj(["a"], a=STR), **{KEYS: ["a"]}),
        array(STR, **{KEYS: ["a"], LIST: "set"}),
        {"type": "array", LIST: "map", KEYS: ["a"]},
        keyed(STR, "a"),
        *(keyed(obj(["a"], a=STR), *names) for names in ("", "b", "aa")),
        *(keyed(obj(["a"], a=key), "a") for key in keys),
        keyed(obj(a=STR), "a"),
        keyed(obj(a={**STR, "default": "x"}), "a"),
        keyed({**obj(["a"], a=STR), "nullable": True}, "a"),
    )


def case_schema_embedded_resources(c):
    def holding(**properties):
        return {**obj(**properties), EMBEDDED: True}

    labels = {**OBJECT, "additionalProperties": STR}
    judge_specs(
        c,
        RESOURCE,
        *({**base, EMBEDDED: True} for base in (OBJECT, STR, {PRESERVE: True}, labels)),
        holding(kind=INT, apiVersion=INT, metadata=STR),
        holding(metadata=obj(labels=labels, other=STR)),
        holding(metadata=obj(inner=RESOURCE)),
        *(holding(metadata=obj(name={**STR, "default": name})) for name in ("a", "a/b")),
        *(holding(metadata=obj(labels={**labels, "default": one})) for one in ({"a": "b"}, {"a": "not valid"})),
        holding(metadata=obj(labels={**OBJECT, "additionalProperties": {**STR, "default": "a"}})),
        holding(metadata={**OBJECT, "default": {"unknown": 1}}),
        holding(kind={**STR, "default": "Not Valid"}),
        *({**RESOURCE, "default": one} for one in ({}, {"apiVersion": "v1", "kind": "A", "metadata": {"unknown": 1}})),
        {**RESOURCE, "default": {"apiVersion": "v1", "kind": "A", "metadata": {"name": 1}}},
    )


def case_schema_defaults(c):
    pairs = [(STR, 1), (STR, None), (INT, 1.5), (INT, 1.0), (EITHER, True), (ANY, {"b": 1}), (array(INT), [1, "a"])]
    pairs += [({**INT, "minimum": 1}, 0), ({**STR, "enum": ["a"]}, "b"), ({**STR, "format": "date"}, "a")]
    pairs += [({**STR, "maxLength": 1}, "ab"), (array(INT, **{LIST: "set"}), [1, 1])]
    pairs += [(obj(a=INT), value) for value in ({"b": 1}, {"a": "x"}, {"a": None})]
    pairs += [(obj(["a"], a=INT), {}), (obj(["a"], a={**INT, "default": 1}), {})]
    wrong = {**INT, "default": "x"}
    judge_specs(c, *({**schema, "default": value} for schema, value in pairs))
    judge_specs(c, array(wrong), {**OBJECT, "additionalProperties": wrong})


# Their life


def case_creation(c):
    claimed = {"storedVersions": ["v9"], "acceptedNames": {"plural": "a", "kind": "A"}}
    see(c, "the answer, when a status was sent", install(c, {**definition(c, V1, V2), "status": claimed}))
    c.settles("the status", lambda: state(c.get(ref(c))), quiet=1)
    see(c, "the metadata then", c.get(ref(c))["metadata"])
    see(c, "again", c.post(definition(c, V1)))
    table = c.get(ref(c), headers={"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"})
    see(c, "table", [[column["name"] for column in table["columnDefinitions"]], table["rows"][0]["cells"]])
    see(c, "kubectl wait", kubectl(c, "wait", "--for=condition=Established", "crd", f"widgets.{c.ns}.test"))
    schema = {**STR, "description": "", "nullable": False, "enum": [], "minimum": 1.0, "example": {"a": None}, "x": 1}
    made = c.create(named(c, "gadgets", "Gadget", version(schema, subresources={}, deprecated=False)), dryRun="All")
    see(c, f"what is kept of {json.dumps(schema)}", made["spec"]["versions"])


def case_updates(c):
    at = define(c, V1)

    def change(label, patch, to="", **options):
        answer = c.patch(ref(c) + to, patch, **options)
        kept = c.code == 200 and [answer["metadata"]["generation"], answer["status"]["storedVersions"]]
        see(c, f"{label or json.dumps(patch)}{to and ' to ' + to}", kept or answer)

    names = [{"plural": "gadgets"}, {"kind": "Gadget"}, {"singular": "one"}, {"listKind": "Many"}]
    specs = [{"group": "other.test"}, {"scope": "Cluster"}, {"preserveUnknownFields": True}]
    for spec in specs + [{"names": one} for one in names]:
        change("", {"spec": spec}, dryRun="All")
    see(c, "an update without a revision", c.put(definition(c, V1)))
    change("a label: generation and storedVersions", {"metadata": {"labels": {"a": "b"}}})
    change("", {"status": {"storedVersions": ["v9"]}})
    change("add v2", {"spec": {"versions": [V1, V2]}})
    c.until(lambda: code(c, at.replace("/v1/", "/v2/")) == 200, "v2 to be served")
    change("store v2", {"spec": {"versions": [{**V1, "storage": False}, {**V2, "storage": True}]}})
    drop = [{"op": "remove", "path": "/spec/versions/0"}]
    change("remove v1 while it is a stored version", drop, kind=JSON_PATCH)
    for stored in ([], ["v1"], ["v2", "v9"], ["v2", "v2"]):
        change("", {"status": {"storedVersions": stored}}, "/status", dryRun="All")
    change("", {"status": {"acceptedNames": {"plural": "Bad"}}}, "/status", dryRun="All")
    change("", {"spec": {"scope": "Cluster"}, "status": {"storedVersions": ["v2"]}}, "/status")
    change("remove v1 now", drop, kind=JSON_PATCH)
    c.settles("v1 and v2", lambda: [code(c, at), code(c, at.replace("/v1/", "/v2/"))], quiet=1)
    change("", {"spec": {"names": {"shortNames": ["wd"], "singular": "one"}}})
    c.settles("the status", lambda: state(c.get(ref(c))), quiet=1)


def case_name_conflicts(c):
    define(c, V1, names={"plural": "widgets", "kind": "Widget", "shortNames": ["wd"], "categories": ["shared"]})
    rivals = {
        "as": {"kind": "Widget", "singular": "a", "listKind": "AList"},
        "bs": {"kind": "B", "shortNames": ["free", "wd"]},
        "cs": {"kind": "C", "singular": "widgets"},
        "ds": {"kind": "D", "listKind": "WidgetList"},
        "es": {"kind": "E", "categories": ["shared", "widgets"]},
        "widget": {"kind": "F"},
    }

    def look(plural):
        return [state(c.get(ref(c, plural))), code(c, f"/apis/{c.ns}.test/v1/{plural}")]

    def discovered():
        return sorted(one["name"] for one in c.get(f"/apis/{c.ns}.test/v1")["resources"])

    for plural, names in rivals.items():
        install(c, named(c, plural, **names))
        c.settles(f"{plural} {json.dumps(names)} beside Widget, wd", lambda: look(plural), quiet=1)
    see(c, "discovery", discovered())
    c.must(c.patch(ref(c, "es"), {"spec": {"names": {"shortNames": ["wd"]}}}))
    c.settles("es, established, asks for wd", lambda: look("es"), quiet=1)
    c.must(c.patch(ref(c, "es"), {"spec": {"names": {"shortNames": None}}}))
    c.must(c.patch(ref(c, "cs"), {"spec": {"names": {"singular": "c"}}}))
    c.settles("cs takes another singular", lambda: look("cs"), quiet=1)
    c.delete(ref(c, "ds"))
    c.settles("ds, never established, is deleted", lambda: code(c, ref(c, "ds")), quiet=1)
    c.delete(ref(c))
    c.settles("discovery once widgets is deleted", discovered)
    see(c, "bs then", look("bs"))


def case_deletion(c):
    at = define(c, V1)
    c.create(widget(c, {}, metadata={"name": "held", "finalizers": ["example.test/hold"]}), at=at)
    read = c.watch(at, resourceVersion=c.create(widget(c, {}, "plain"), at=at)["metadata"]["resourceVersion"])
    see(c, "a wrong uid", c.delete(ref(c), {"preconditions": {"uid": "other"}}))
    see(c, "a dry run", [c.delete(ref(c), dryRun="All")["metadata"], c.get(ref(c))["metadata"]])
    answer = c.delete(ref(c))
    see(c, "the answer", [c.code, answer["metadata"], state(answer)])
    c.settles("while an object is held", lambda: [state(c.get(ref(c)))["conditions"], c.names(at)], quiet=1)
    see(c, "delete again", c.outcome(c.delete(ref(c))))
    see(c, "create an object", c.post(widget(c, {}), at))
    see(c, "create one by apply", c.outcome(c.apply(widget(c, {}), "one", at + "/a")))
    see(c, "patch the held one", c.outcome(c.patch(at + "/held", {"spec": {"a": 1}})))
    see(c, "verbs", sorted(c.get(f"/apis/{c.ns}.test/v1")["resources"][0]["verbs"]))
    c.must(c.patch(at + "/held", {"metadata": {"finalizers": None}}))
    c.until(lambda: code(c, ref(c)) == 404, "the CRD to go")
    see(c, "events, sorted", sorted(brief(read(4))))
    paths = [at, f"/apis/{c.ns}.test/v1", f"/apis/{c.ns}.test"]
    c.settles("collection, version and group", lambda: [code(c, path) for path in paths], quiet=1)
    see(c, "defined again", c.names(define(c, V1)))


def case_deletion_held_by_another_finalizer(c):
    at = define(c, V1)
    c.must(c.patch(ref(c), {"metadata": {"finalizers": ["example.test/hold"]}}))
    c.create(widget(c, {}), at=at)
    see(c, "finalizers in the answer", c.delete(ref(c))["metadata"]["finalizers"])
    c.settles(
        "then",
        lambda: [(crd := c.get(ref(c)))["metadata"]["finalizers"], state(crd)["conditions"], c.names(at)],
        quiet=6,
    )
    c.must(c.patch(ref(c), {"metadata": {"finalizers": None}}))
    c.settles("released", lambda: [code(c, ref(c)), code(c, at)], quiet=1)


def case_watches_end(c):
    at = define(c, V1)

    def ends_after(act):
        connection = c.cluster.connect()
        c.cleanups.append(connection.close)
        response = c.send(connection, "GET", at, watch="true")
        c.must(act())
        connection.sock.settimeout(8)
        try:
            return {"ended": brief(json.loads(line) for line in response)}
        except TimeoutError:
            return "still open"

    read = c.watch(at)
    c.must(c.patch(ref(c), {"metadata": {"labels": {"a": "b"}}}))
    c.create(widget(c, {}), at=at)
    c.delete(at + "/a")
    see(c, "the CRD is labelled, and the watch goes on", brief(read(2)))
    see(c, "its schema changes", ends_after(lambda: c.patch(ref(c), {"spec": {"versions": [version(obj(a=INT))]}})))
    see(c, "it is deleted", ends_after(lambda: c.delete(ref(c))))


# How they are published


def case_discovery(c):
    group = f"/apis/{c.ns}.test"
    others = [version(ANY, name, False) for name in "zeta v1alpha1 v2beta1 alpha v10 v2 v2beta2 v11alpha1".split()]
    first = version(ANY, subresources={"status": {}, "scale": SCALE})
    names = {"plural": "widgets", "kind": "Widget", "shortNames": ["w" + c.ns], "categories": ["c" + c.ns]}
    at = define(c, first, *others, version(ANY, "v12", False, served=False), names=names)
    install(c, {**(crd := named(c, "gadgets", "Gadget")), "spec": {**crd["spec"], "scope": "Cluster"}})

    def resources(name):
        found = c.get(f"{group}/{name}")
        if c.code != 200:
            return c.code
        plain = [{k: v for k, v in one.items() if k != "storageVersionHash"} for one in found["resources"]]
        ordered = sorted(({**one, "verbs": sorted(one["verbs"])} for one in plain), key=lambda one: one["name"])
        return {**found, "resources": ordered}

    def aggregated():
        groups = c.get("/apis", headers=AGGREGATED)["items"]
        versions = next((one["versions"] for one in groups if one["metadata"]["name"] == f"{c.ns}.test"), [])
        for one in versions:
            one["resources"].sort(key=lambda resource: resource["resource"])
            for resource in one["resources"]:
                for part in [resource, *resource.get("subresources", [])]:
                    part["verbs"].sort()
        return [one if one["version"] == "v1" else one["version"] for one in versions]

    def listed():
        return [one for one in c.get("/apis")["groups"] if one["name"] == f"{c.ns}.test"]

    c.settles("v1", lambda: resources("v1"), quiet=1)
    see(c, "v2", resources("v2"))
    see(c, "v12, which is not served", [resources("v12"), code(c, at.replace("/v1/", "/v12/"))])
    see(c, "the group", c.get(group))
    c.settles("preferred in /apis", lambda: [one["preferredVersion"] for one in listed()], quiet=1)
    see(c, "order in /apis", [one["version"] for one in listed()[0]["versions"]])
    c.settles("aggregated", aggregated)
    c.create(widget(c, {}), at=at)
    for label, name in {"short name": "w" + c.ns, "category": "c" + c.ns, "kind": f"Widget.v1.{c.ns}.test"}.items():
        see(c, f"kubectl get by {label}", kubectl(c, "get", name, "-o", "name"))
    c.delete(ref(c, "gadgets"))
    c.must(c.patch(ref(c), {"spec": {"versions": [{**V1, "served": False}]}}))
    c.settles("nothing is served", lambda: [listed(), aggregated(), code(c, at)])


def case_openapi(c):
    size = {**INT, "description": "How big.", "minimum": 1, "default": 3}
    fields = {"size": size, "mode": {**STR, "enum": ["a", "b"], "nullable": True}, "port": EITHER, "inner": RESOURCE}
    spec = {**obj(["mode"], **fields, parts=keyed(obj(["name"], name=STR), "name")), "description": "What is wanted."}
    define(c, version(spec, subresources={"status": {}, "scale": SCALE}), {**V2, "served": False})
    key = f"apis/{c.ns}.test/v1"
    entry = c.until(lambda: c.get("/openapi/v3")["paths"].get(key), "the document to be listed")
    see(c, "listed", [path for path in c.get("/openapi/v3")["paths"] if path.startswith(f"apis/{c.ns}.test/")])
    document = c.get(entry["serverRelativeURL"])

    def wordless(value):
        if not isinstance(value, dict):
            return [wordless(item) for item in value] if isinstance(value, list) else value
        return {name: wordless(item) for name, item in value.items() if name != "description"}

    for kind in ("Widget", "WidgetList"):
        see(c, kind, wordless(document["components"]["schemas"].get(f"test.{c.ns}.v1.{kind}")))
    methods = {path: sorted(set(item) - {"parameters"}) for path, item in document["paths"].items()}
    see(c, "paths", methods)
    patch = document["paths"][f"/{key}/namespaces/{{namespace}}/widgets/{{name}}"]["patch"]
    see(c, "patch: kind", patch["x-kubernetes-group-version-kind"])
    see(c, "patch: bodies", sorted(patch["requestBody"]["content"]))
    see(c, "patch: fieldValidation", any(one.get("name") == "fieldValidation" for one in patch["parameters"]))
    for path in ("spec", "spec.size", "spec.mode", "nothing"):
        see(c, f"explain {path}", kubectl(c, "explain", f"widgets.{path}", f"--api-version={c.ns}.test/v1"))
    c.must(c.patch(ref(c), {"spec": {"versions": [version(obj(other=INT))]}}))
    c.until(lambda: c.get("/openapi/v3")["paths"].get(key, entry) != entry, "the document's address to change")
    changed = c.get(f"/openapi/v3/{key}")["components"]["schemas"][f"test.{c.ns}.v1.Widget"]
    see(c, "after a change", changed["properties"]["spec"])
    c.delete(ref(c))
    c.settles("listed after deletion", lambda: key in c.get("/openapi/v3")["paths"])


# Every step is reported, not only the first of a case that differs.
for name, case in list(globals().items()):
    if name.startswith("case_"):
        case.probes = True

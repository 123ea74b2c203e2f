"""Objects of a kind that a CustomResourceDefinition adds: pruning, defaults, validation, versions and the rest."""

import contextlib
import json
import tempfile

from custom import ANY, define, definition, obj, version, webhook, widget
from harness import JSON_PATCH, STRATEGIC, Mismatch, brief, configmap, owned_by

INT, STR, OBJECT = {"type": "integer"}, {"type": "string"}, {"type": "object"}
NUMBER, BOOL, EITHER = {"type": "number"}, {"type": "boolean"}, {"x-kubernetes-int-or-string": True}
PRESERVE, EMBEDDED = {"x-kubernetes-preserve-unknown-fields": True}, {"x-kubernetes-embedded-resource": True}
SET, ATOMIC = {"x-kubernetes-list-type": "set"}, {"x-kubernetes-map-type": "atomic"}
STATUS = {"status": {}}
SCALE = {"scale": {"specReplicasPath": ".spec.n", "statusReplicasPath": ".status.n", "labelSelectorPath": ".status.s"}}
TYPED = {"apiVersion": "v1", "kind": "A"}
HOLD = ["example.test/hold"]
PROTOBUF = "application/vnd.kubernetes.protobuf"


def see(c, label, value, **options):
    return c.see(label if isinstance(label, str) else json.dumps(label), value, go_on=True, **options)


def array(items, **more):
    return {"type": "array", "items": items, **more}


def keyed(items, *keys):
    return array(items, **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys})


def map_of(values):
    return {**OBJECT, "additionalProperties": values}


def rooted(schema, **more):
    return {**version(ANY), "schema": {"openAPIV3Schema": schema}, **more}


def accept(kind):
    return {"Accept": f"application/json;as={kind};v=v1;g=meta.k8s.io"}


def crd(c):
    return f"customresourcedefinitions/widgets.{c.ns}.test"


def kubectl(c, *args, **options):
    """With a cache of its own, since a shared one may be older than the definition."""
    c.until(lambda: any(group["name"] == f"{c.ns}.test" for group in c.get("/apis")["groups"]), "discovery")
    with tempfile.TemporaryDirectory() as cache:
        return c.kubectl("--cache-dir", cache, *args, **options)


def code(c, at):
    c.get(at)
    return c.code


def content(c, answer):
    """The refusal, or the object's own fields and its generation."""
    if c.code >= 300:
        return answer
    own = {key: value for key, value in answer.items() if key not in ("apiVersion", "kind", "metadata")}
    return own | {key: value for key, value in answer["metadata"].items() if key == "generation"}


def warnings(c):
    return [text.removeprefix("299 - ") for text in c.headers.get_all("Warning") or []]


def owners(answer):
    """Each entry of managedFields, with the version in which it was written."""
    return sorted(
        [
            f"{one['manager']} {one['operation']} {one['apiVersion']} {one.get('subresource', '')}".strip(),
            one["fieldsV1"],
        ]
        for one in answer["metadata"].get("managedFields", [])
    )


def redefine(c, *versions):
    """Changes the versions, and waits until a new column shows that the change is in force."""
    mark = {"name": f"G{c.get(crd(c))['metadata']['generation']}", "type": "string", "jsonPath": ".a"}
    c.must(c.patch(crd(c), {"spec": {"versions": [{**one, "additionalPrinterColumns": [mark]} for one in versions]}}))
    at = f"/apis/{c.ns}.test/{versions[0]['name']}/namespaces/default/widgets"
    c.until(lambda: f'"{mark["name"]}"' in json.dumps(c.get(at, headers=accept("Table"))), "the change")


def spec_for(table):
    """A field for each row, which starts with its schema, and one `other`."""
    return {**OBJECT, "properties": {"other": INT} | {name: row[0] for name, row in table.items()}}


def probe(c, table, look=lambda c, answer: c.outcome(answer)):
    """`table` is {name: (schema, value, ...)}. Each value is tried alone, as `spec.name`."""
    at = define(c, version(spec_for(table)))
    for name, (_, *values) in table.items():
        for value in values:
            see(c, {name: value}, look(c, c.post(widget(c, {name: value}), at, dryRun="All")))


def kept(c, answer):
    return [answer["spec"], *warnings(c)] if c.code < 300 else answer


# Pruning and defaults


def case_pruning(c):
    deep = {"a": {"b": 1, "x": 2}, "y": {"z": None}}
    table = {
        "declared": (obj(a=obj(b=INT)), deep, {"a": {"b": {"x": 1}}}),
        "bare": (OBJECT, deep),
        "preserved": (ANY, deep, "text"),
        "untyped": (PRESERVE, deep, [deep], 1, None),
        "preserved_but_a": ({**obj(a=obj(b=INT)), **PRESERVE}, deep),
        "additional_true": (map_of(True), deep, {"a": 1, "b": [{"x": 1}], "c": None}),
        "additional_true_and_a": ({**map_of(True), **obj(a=obj(b=INT))}, deep),
        "additional_false": (map_of(False), {}, {"a": 1}),
        "additional_schema": (map_of(obj(b=INT)), deep),
        "additional_preserved": (map_of(PRESERVE), deep),
        "items": (array(obj(b=INT)), [{"b": 1}, {"x": 1}]),
        "preserved_array": (array(obj(a=obj(b=INT)), **PRESERVE), [deep]),
        "not_embedded": (obj(a=INT), {**TYPED, "metadata": {"name": "a"}}),
        "bare_metadata": (obj(metadata=OBJECT), {"metadata": {"name": "a"}}),
    }
    probe(c, table, kept)


def case_embedded_resources(c):
    changes = [{"apiVersion": text} for text in ("", "a/b/c", 1)] + [{"kind": text} for text in ("", "Not Valid", 1)]
    metadata = [None, "text", {}, {"name": "Any Name", "x": 1}, {"name": "a/b"}, {"name": 1}, {"namespace": "A"}]
    metadata += [{"labels": {"a": "not valid"}}, {"labels": {}, "creationTimestamp": None}, {"finalizers": ["a b"]}]
    metadata += [{"generateName": "a/"}, {"generation": -1}, {"ownerReferences": [{}]}]
    changes += [{"metadata": one} for one in metadata]
    table = {
        "free": ({**ANY, **EMBEDDED}, {}, {**TYPED, "x": 1}, *({**TYPED, **change} for change in changes)),
        "declared": ({**obj(a=INT), **EMBEDDED}, {**TYPED, "metadata": {"labels": {"a": "b"}}, "a": 1, "x": 1}),
        "items": (array({**ANY, **EMBEDDED}), [TYPED, {"kind": "A"}], [{**TYPED, "metadata": {"x": 1}}]),
        "values": (map_of({**ANY, **EMBEDDED}), {"k": {"kind": "A"}}),
    }
    probe(c, table, kept)


def case_root_and_metadata(c):
    at = define(c, rooted(obj(spec=obj(a=INT), metadata=obj(name={**STR, "maxLength": 7}))))
    metadata = [{"name": name} for name in ("toolongname", "Upper", "a.b", "")] + [{"generateName": "long-"}]
    metadata += [{"name": "a", **more} for more in ({"labels": {"a": 1}}, {"namespace": "b"}, {"finalizers": ["a"]})]
    changes = [{"kind": "Other"}, {"kind": None}, {"apiVersion": "other.test/v1"}, {"apiVersion": None}]
    for change in changes + [{"metadata": one} for one in [*metadata, None, "text"]]:
        body = {key: value for key, value in {**widget(c, {}), **change}.items() if value is not None}
        see(c, change, [c.outcome(c.call("POST", at, body, dryRun="All")), *warnings(c)])
    odd = widget(c, {"a": 1, "x": 1}, metadata={"name": "a", "y": 1, "labels": {}, "generation": 7}, z=1)
    for mode in ("Ignore", "Warn", "Strict"):
        answer = c.post(odd, at, dryRun="All", fieldValidation=mode)
        see(c, f"spec.x, metadata.y and z with {mode}", [answer, *sorted(warnings(c))])
    twice = json.dumps(widget(c, {"a": 1})).replace('"a": 1', '"a": 1, "a": 2').encode()
    for mode in ("Warn", "Strict"):
        see(c, f"spec.a twice with {mode}", kept(c, c.call("POST", at, twice, dryRun="All", fieldValidation=mode)))
    c.create(widget(c, {}), at=at)
    for mode in ("Warn", "Strict"):
        see(c, f"patch spec.x with {mode}", kept(c, c.patch(at + "/a", {"spec": {"x": 1}}, fieldValidation=mode)))
    for change in [{"kind": "Other"}, {"apiVersion": "other.test/v1"}, {"metadata": {"name": "b"}}]:
        see(c, {"patch": change}, c.outcome(c.patch(at + "/a", change)))
    redefine(c, rooted(ANY))
    odd["metadata"]["name"] = "b"
    see(c, "the same unknown fields, with a root that preserves", [c.post(odd, at, dryRun="All"), *warnings(c)])


def case_nulls_and_defaults(c):
    one, nullable = {**INT, "default": 1}, {**INT, "nullable": True}
    table = {
        "plain": (obj(a=INT), {"a": None}, None),
        "nullable": (obj(a=nullable), {"a": None}),
        "required": (obj(["a"], a=INT), {"a": None}),
        "required_nullable": (obj(["a"], a=nullable), {"a": None}, {}),
        "required_default": (obj(["a"], a=one), {}),
        "default": (obj(a=one), {}, {"a": None}, {"a": 0}),
        "nullable_default": (obj(a={**nullable, **one}), {}, {"a": None}),
        "nullable_enum": (obj(a={**nullable, "enum": [1]}), {"a": None}),
        "no_parent_default": (obj(p=obj(a=one)), {}),
        "parent_default": (obj(p={**obj(a=one), "default": {}}), {}, {"p": None}),
        "items": (array(INT), [None]),
        "nullable_items": (array(nullable), [None]),
        "default_items": (array(one), [None, 2]),
        "defaults_in_items": (array(obj(a=one)), [{}, {"a": 2}]),
        "values": (map_of(INT), {"k": None}),
        "nullable_values": (map_of(nullable), {"k": None}),
        "default_values": (map_of(one), {"k": None}),
        "defaults_in_values": (map_of(obj(a=one)), {"k": {}}),
    }
    probe(c, table, kept)


def case_reads_after_a_schema_change(c):
    at = define(c, version(obj(a=INT, old=INT)))
    made = c.create(widget(c, {"a": 1, "old": 1}), at=at)
    redefine(c, version(obj(a=STR, new={**INT, "default": 5})))
    read = c.get(at + "/a")
    see(c, "get, once old is dropped, new has a default and a is a string", content(c, read))
    see(c, "the revision is the same", read["metadata"]["resourceVersion"] == made["metadata"]["resourceVersion"])
    see(c, "list", c.get(at)["items"][0]["spec"])
    see(c, "watch", c.watch(at)(1)[0]["object"]["spec"])
    written = c.put(read, at + "/a")
    see(c, "put back", content(c, written))
    see(c, "which wrote", written["metadata"]["resourceVersion"] != made["metadata"]["resourceVersion"])
    redefine(c, version(obj(a=INT, old=INT, new={**INT, "default": 6})))
    see(c, "old is back, and the default is 6", content(c, c.get(at + "/a")))


# Validation


def case_types_and_numbers(c):
    table = {
        "string": (STR, 1, True, [], {}),
        "boolean": (BOOL, "true", 0),
        "object": (OBJECT, [], "a"),
        "array": (array(INT), {}, [1, "a", 1.5]),
        "integer": (INT, "1", 1.0, 1.5, 1e3, 1e18, 2**63 - 1, 2**63, -(2**63)),
        "int32": ({**INT, "format": "int32"}, 2**31 - 1, 2**31, -(2**31) - 1, 1.5, "a"),
        "int64": ({**INT, "format": "int64"}, 2**63 - 1, 2**63),
        "number": (NUMBER, 1, 1.0, 1.5, 1e300, 2**53 + 1, "1"),
        "float": ({**NUMBER, "format": "float"}, 1, 0.1, 1e39),
        "either": (EITHER, 1, "a", 1.0, 1.5, True, {}),
        "either_with_any_of": ({**EITHER, "anyOf": [INT, STR], "pattern": "^a", "minimum": 1}, "a", "b", 1, 0, 1.5),
        "from_1_to_3": ({**INT, "minimum": 1, "maximum": 3}, 0, 1, 3, 4),
        "between_1_and_3": (
            {**NUMBER, "minimum": 1, "maximum": 3, "exclusiveMinimum": True, "exclusiveMaximum": True},
            1,
            1.5,
            3,
        ),
        "number_from_1_and_a_half": ({**NUMBER, "minimum": 1.5}, 1.25, 2),
        "multiple_of_3": ({**INT, "multipleOf": 3}, 0, -6, 7),
        "multiple_of_a_tenth": ({**NUMBER, "multipleOf": 0.1}, 0.3, 0.35),
        "multiple_of_0": ({**INT, "multipleOf": 0}, 1),
    }
    # As text, because 1 and 1.0 are equal once they are parsed.
    probe(c, table, lambda c, answer: json.dumps(*answer["spec"].values()) if c.code < 300 else answer)


def case_strings_and_collections(c):
    ports = keyed(obj(["port"], port=INT, protocol={**STR, "default": "TCP"}, x=INT), "port", "protocol")
    table = {
        "2_or_3_long": ({**STR, "minLength": 2, "maxLength": 3}, "", "\u00e9", "\u00e9" * 3, "abcd"),
        "pattern_b": ({**STR, "pattern": "b"}, "abc", "B", ""),
        "pattern_digits": ({**STR, "pattern": r"^\d+$"}, "1\n", "\u0663"),
        "short_pattern_enum": ({**STR, "maxLength": 1, "pattern": "a", "enum": ["a"]}, "bb", 1),
        "enum": ({**STR, "enum": ["a", "b"]}, "a", "A", ""),
        "enum_of_1_and_2.5": ({**NUMBER, "enum": [1, 2.5]}, 1.0, 2.5, 2),
        "enum_of_objects": ({**ANY, "enum": [{"a": [1]}]}, {"a": [1]}, {"a": [2]}),
        "1_or_2_items": (array(INT, minItems=1, maxItems=2), [], [1, 2], [1, 2, 3], [1, 2, "a"]),
        "1_or_2_keys": (
            {**map_of(INT), "minProperties": 1, "maxProperties": 2},
            {},
            dict(a=1, b=2, c="x"),
            {"a.b": "x"},
        ),
        "required": (obj(["a", "b"], a=INT, b=obj(["c"], c=INT)), {}, {"a": "x", "b": {}}),
        "deep": (array(map_of(array({**INT, "minimum": 1}))), [{}, {"k": [1, 0]}]),
        "set": (array(STR, **SET), ["a", "b"], ["a", "b", "a", "a", "b"]),
        "set_of_either": (array(EITHER, **SET), [1, "1"], [1, 1.0]),
        "set_of_objects": (array({**ANY, **ATOMIC}, **SET), [{"a": 1}, {"a": 2}], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]),
        "sets_in_a_map": (map_of(array(INT, **SET)), {"k": [1, 1]}),
        "ports": (
            ports,
            [{"port": 1}, {"port": 1, "protocol": "UDP"}],
            [{"port": 1}, {"port": 1, "protocol": "TCP", "x": 1}, {"port": 1}],
            [{}, {}],
            [1],
        ),
    }
    probe(c, table)


def case_junctors(c):
    has_a, has_b, pair = {"required": ["a"]}, {"required": ["b"]}, obj(a=INT, b=INT)
    values = {}, {"a": 1}, {"a": 1, "b": 1}
    table = {
        **{f"{junctor}_a_b": ({**pair, junctor: [has_a, has_b]}, *values) for junctor in ("allOf", "anyOf", "oneOf")},
        "not_a": ({**pair, "not": has_a}, {}, {"a": 1}),
        "allOf_a_from_2": ({**pair, "allOf": [{"properties": {"a": {"minimum": 2}}}]}, {}, {"a": 1}),
        "anyOf_ipv4_ipv6": ({**STR, "anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]}, "::1", "a"),
        "oneOf_a_or_neither": ({**pair, "oneOf": [{"not": {"anyOf": [has_a, has_b]}}, has_a]}, {}, {"b": 1}),
    }
    probe(c, table)


def case_formats(c):
    zeros = "00000000-0000-{}000-8000-000000000000".format
    samples = {
        "bsonobjectid": ["0" * 24, "0"],
        "uri": ["https://a.test/b", "/a", "a/b", "http://[a]/", ""],
        "email": ["A <a@b>", "a"],
        "hostname": ["a-b", "my-web", "my-web.test", "a.test."],
        "ipv4": ["010.0.0.1", "::1"],
        "ipv6": ["::1", "10.0.0.1"],
        "cidr": ["10.0.0.1/8", "10.0.0.0"],
        "mac": ["02:00:00:00:00:01", "020000000001"],
        "uuid": ["0" * 32, "0"],
        **{f"uuid{number}": [zeros(number), zeros(1)] for number in (3, 4, 5)},
        "isbn": ["9780000000002", "1"],
        "isbn10": ["1-00000-001-X", "9780000000002"],
        "isbn13": ["9780000000002", "1-00000-001-X"],
        "creditcard": ["4000 0000 0000 0002", "4000 0000 0000 0003"],
        "ssn": ["000-11-2222", "000112222"],
        "hexcolor": ["#abc", "#abcd"],
        "rgbcolor": ["rgb(0, 1, 255)", "rgb(0,1,256)"],
        "byte": ["YQ==", "YQ", ""],
        "password": [""],
        "date": ["2024-02-29", "2023-02-29"],
        "duration": ["1h30m", "3 days", "1", ""],
        "datetime": ["2024-02-29t00:00:00.5+01:00", "2024-02-29"],
        "date-time": ["2024-02-29T00:00:00", "", 1],
        "k8s-short-name": ["a-1", "a.b"],
        "k8s-long-name": ["a.b", "A"],
        "unknown": ["a", 1],
        "int32": ["a"],
    }
    probe(c, {name: ({**STR, "format": name}, *values) for name, values in samples.items()})


def case_ratcheting(c):
    short = {**STR, "maxLength": 1}
    item = obj(["k"], k=STR, v=short)
    table = {
        "short": (short, "aa", "bb", "b"),
        "retyped": (INT, "a", "b"),
        "sibling": (obj(a=short, b=INT), {"a": "aa"}, {"a": "aa", "b": 1}),
        "required": (obj(["a"], a=INT, b=INT), {"b": 1}, {"b": 2}),
        "values": (map_of(short), {"a": "aa"}, {"a": "aa", "b": "b"}, {"b": "aa"}),
        "atomic": (array(short), ["aa"], ["aa", "b"]),
        "set": (array(short, **SET), ["aa"], ["aa", "b"]),
        "keyed": (
            keyed(item, "k"),
            [{"k": "a", "v": "aa"}],
            [{"k": "b"}, {"k": "a", "v": "aa"}],
            [{"k": "b", "v": "aa"}],
        ),
        "one_item": (array(INT, maxItems=1), [1, 2], [1, 3]),
        "all_of": (
            {**obj(a=STR, b=INT), "allOf": [{"properties": {"a": {"maxLength": 1}}}]},
            {"a": "aa"},
            {"a": "aa", "b": 1},
        ),
        "repeated": (array(INT, **SET), [1, 1], [1, 1, 2, 2]),
        "embedded": ({**ANY, **EMBEDDED}, {"a": 1}),
    }
    at = define(c, version(ANY, subresources=STATUS))
    for name, (_, old, *_) in table.items():
        c.create(widget(c, {name: old}, name.replace("_", "-")), at=at)
    c.must(c.patch(at + "/short/status", {"status": {"a": "aa"}}))
    spec = spec_for(table)
    redefine(c, rooted(obj(spec=spec, status=obj(a=short, b=INT)), subresources=STATUS))
    for name, (_, old, *values) in table.items():
        for change in [{"other": 1}, *({name: value} for value in values)]:
            answer = c.patch(f"{at}/{name.replace('_', '-')}", {"spec": change}, dryRun="All")
            see(c, f"{json.dumps({name: old})}, no longer valid, patched with {json.dumps(change)}", c.outcome(answer))
    for status in ({"b": 1}, {"a": "bb"}):
        see(
            c,
            f"status.a is too long, patched with {json.dumps(status)}",
            c.outcome(c.patch(at + "/short/status", {"status": status})),
        )


# Subresources


def case_generation_without_subresources(c):
    at = define(c, rooted(obj(spec=obj(n=NUMBER), status=ANY, other=INT)))
    see(c, "create with a status", content(c, c.post(widget(c, {"n": 1}, status={"a": 1}), at)))
    changes = [
        {"metadata": {"labels": {"a": "b"}}},
        {"metadata": {"generation": 9}},
        {"status": {"a": 2}},
        {"other": 1},
    ]
    for change in changes + [{"spec": {"n": 2}}, {"spec": {"n": 2}}, {"spec": {"pruned": 1}}]:
        before = c.revision(at + "/a")
        metadata = c.patch(at + "/a", change)["metadata"]
        see(c, change, {"generation": metadata["generation"], "wrote": metadata["resourceVersion"] != before})
    see(c, "status, scale and other", [code(c, f"{at}/a/{part}") for part in ("status", "scale", "other")])
    see(c, "put of a new name", c.put(widget(c, {}, "b"), at + "/b"))
    see(c, "put of an old revision", c.put(widget(c, {}, metadata={"name": "a", "resourceVersion": "1"}), at + "/a"))
    see(c, "JSON patch", content(c, c.patch(at + "/a", [{"op": "remove", "path": "/other"}], JSON_PATCH)))


def case_status(c):
    status = {**obj(n={**INT, "minimum": 0}, phase={**STR, "default": "New"}, set=array(INT, **SET)), "default": {}}
    at = define(c, rooted(obj(spec=obj(n=INT), status=status, other=INT), subresources=STATUS))
    see(
        c,
        "create with a bad status, which has a default",
        content(c, c.post(widget(c, {"n": 1}, status={"n": -1}), at)),
    )
    for part, change in [
        ("", {"status": {"n": -1}}),
        ("/status", {"status": {"n": 1, "x": 1}, "spec": {"n": 9}, "other": 1}),
        ("/status", {"status": {"n": -1}}),
        ("/status", {"status": {"n": "a"}}),
        ("/status", {"status": {"set": [1, 1]}}),
        ("/status", {"status": "text"}),
        ("", {"spec": {"n": 2}, "status": None}),
        ("", {"other": 1}),
        ("/status", {"status": None}),
    ]:
        see(c, f"patch a{part} {json.dumps(change)}", content(c, c.patch(f"{at}/a{part}", change)))
    see(c, "owners", owners(c.get(at + "/a")))
    metadata = {"labels": {"a": "b"}, "annotations": {"a": "b"}, "finalizers": HOLD}
    see(c, "metadata through status", c.patch(at + "/a/status", {"metadata": metadata})["metadata"])
    see(c, "put", content(c, c.put({**c.get(at + "/a/status"), "spec": {}, "status": {"n": 3}}, at + "/a/status")))
    see(c, "put without a revision", c.put(widget(c, {}), at + "/a/status"))
    see(c, "delete and post", [c.delete(at + "/a/status"), c.post(widget(c, {}), at + "/a/status")])
    see(c, "apply to the status of nothing", c.apply(widget(c, {}, "b"), "one", at + "/b/status"))


def case_scale(c):
    at = define(c, version(obj(n={**INT, "not": {"enum": [13]}}), subresources=STATUS | SCALE))
    scale = at + "/a/scale"
    c.create(widget(c, {}), at=at)
    see(c, "get, without spec.n", c.get(scale))
    see(c, "an empty patch, without spec.n", c.outcome(c.patch(scale, {})))
    see(c, "patch, without spec.n", c.patch(scale, {"spec": {"replicas": 2}}))
    for status in ({"n": -1}, {"n": "a"}, {"s": 1}, {"n": 1, "s": "a=b"}):
        see(c, {"status": status}, c.outcome(c.patch(at + "/a/status", {"status": status})))
    see(c, "get", c.get(scale))
    for n in (-1, 2**31):
        see(c, f"spec.n {n}", c.patch(at + "/a", {"spec": {"n": n}}))
    for n in (-1, 13, 0):
        see(c, f"scale to {n}, where 13 is not allowed", content(c, c.patch(scale, {"spec": {"replicas": n}})))
    see(c, "the object", content(c, c.get(at + "/a")))
    body = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "a"}, "spec": {"replicas": 4}}
    see(c, "put without a revision", content(c, c.put(body, scale)))
    see(c, "put of an old revision", c.put({**body, "metadata": {"name": "a", "resourceVersion": "1"}}, scale))
    see(c, "strategic patch", c.outcome(c.patch(scale, {"spec": {"replicas": 5}}, STRATEGIC)))
    c.must(c.apply(widget(c, {"n": 1}, "b"), "one", at + "/b"))
    six = {**body, "metadata": {"name": "b"}, "spec": {"replicas": 6}}
    see(c, "apply against the owner of spec.n", c.outcome(c.apply(six, "two", at + "/b/scale")))
    c.must(c.patch(at + "/b/scale", {"spec": {"replicas": 7}}))
    see(c, "owners after a patch", owners(c.get(at + "/b")))
    see(c, "kubectl scale", [kubectl(c, "scale", f"widgets.{c.ns}.test/a", "--replicas=7"), c.get(at + "/a")["spec"]])


# Reading


def case_lists_and_encodings(c):
    at = define(c, version(ANY), names={"plural": "widgets", "kind": "Widget", "listKind": "Crate"})
    see(c, "empty", c.get(at))
    for name in "abc":
        c.create(widget(c, {}, metadata={"name": name, "labels": {"name": name}}), at=at)
    page = see(c, "limit=1", c.get(at, limit=1))
    see(c, "the rest", c.names(at, **{"continue": page["metadata"]["continue"]}))
    see(c, "name!=b", c.names(at, labelSelector="name!=b"))
    see(c, "all namespaces", c.names(f"/apis/{c.ns}.test/v1/widgets"))
    see(c, "an object without its namespace", code(c, f"/apis/{c.ns}.test/v1/widgets/a"))
    see(c, "details of a missing object", c.get(at + "/z")["details"])
    see(c, "metadata of one", c.get(at + "/a", headers=accept("PartialObjectMetadata")))
    see(c, "metadata of a list", c.get(at, headers=accept("PartialObjectMetadataList"), labelSelector="name=a"))
    as_metadata = f"{PROTOBUF};as=PartialObjectMetadata;v=v1;g=meta.k8s.io"
    for media in (PROTOBUF, f"{PROTOBUF}, application/json", as_metadata, "application/yaml"):
        c.get(at + "/a", headers={"Accept": media})
        see(c, f"Accept: {media}", [c.code, c.headers["Content-Type"]])
    as_yaml = f"apiVersion: {c.ns}.test/v1\nkind: Widget\nmetadata:\n  name: d\n".encode()
    # A protobuf body is left out: upstream answers it by dropping the connection.
    for media, body in [("text/plain", as_yaml), ("application/yaml", as_yaml)]:
        see(c, f"Content-Type: {media}", c.outcome(c.call("POST", at, body, headers={"Content-Type": media})))
    events = c.watch(
        at,
        labelSelector="name=a",
        sendInitialEvents="true",
        resourceVersionMatch="NotOlderThan",
        allowWatchBookmarks="true",
    )
    see(c, "the bookmark after the initial events", events(2)[-1])


def case_tables(c):
    def column(kind, path, **more):
        return {"name": f"{kind} {path}", "type": kind, "jsonPath": path, **more}

    def table(ref="", **query):
        return c.get(at + ref, headers=accept("Table"), **query)

    def shape(answer):
        return [{k: v for k, v in one.items() if k != "description"} for one in answer["columnDefinitions"]]

    def set_columns(*columns):
        c.must(c.patch(crd(c), {"spec": {"versions": [version(ANY, additionalPrinterColumns=columns)]}}))
        return c.until(lambda: shape(now := table("/a"))[-1]["name"] == columns[-1]["name"] and now, "the columns")

    at = define(c, version(ANY))
    parts = [{"k": "x", "n": 1}, {"k": "y", "n": 2}]
    c.create(widget(c, {"parts": parts, "a.b": "dotted"}), at=at)
    plain = table()
    see(c, "default columns", shape(plain))
    see(c, "default row", [plain["rows"][0]["cells"][1].endswith("s"), plain["rows"][0]["object"]])
    see(
        c,
        "includeObject",
        [(table(includeObject=one)["rows"][0]["object"] or {}).get("kind") for one in ("None", "Object")],
    )
    kinds = [column(kind, ".spec.v") for kind in ("string", "integer", "number", "boolean", "date")]
    set_columns(*kinds)
    for value in ["text", "", "7", 7, 2.75, True, None, [1, "a"], {"a": "<"}, "2999-01-01T00:00:00+01:00"]:
        c.must(c.patch(at + "/a", [{"op": "add", "path": "/spec/v", "value": value}], JSON_PATCH))
        see(c, f"{json.dumps(value)} as string, integer, number, boolean, date", table()["rows"][0]["cells"][1:])
    paths = [
        ".spec.missing",
        r".spec.a\.b",
        ".spec['a.b']",
        ".spec.parts[*].k",
        ".spec.parts[-1:].k",
        ".spec.parts[5].k",
    ]
    paths += [".spec.parts[?(@.k=='y')].n", ".spec.parts[?(@.n>1)].k", ".spec..k", ".spec.parts[0]", ".kind"]
    for path, cell in zip(paths, set_columns(*(column("string", path) for path in paths))["rows"][0]["cells"][1:]):
        see(c, path, cell)
    wide = column("integer", ".spec.parts[0].n", name="Wide", priority=1, format="int32", description="Words.")
    answer = set_columns(column("string", ".spec.none", name="None"), wide)
    see(c, "definitions", answer["columnDefinitions"][1:])
    for flags in ([], ["-o", "wide"]):
        see(c, " ".join(["kubectl get", *flags]), kubectl(c, "get", f"widgets.{c.ns}.test", *flags))
    c.must(
        c.patch(
            crd(c),
            {"spec": {"versions": [version(ANY, additionalPrinterColumns=[wide, column("string", ".a["), wide])]}},
        )
    )
    c.settles("a path that does not parse, between two good ones", lambda: table()["rows"][0]["cells"], quiet=1)


def case_selectable_fields(c):
    fields = [{"jsonPath": f".spec.{name}"} for name in "snb"]
    spec = obj(s=STR, n=INT, b=BOOL, other=STR)
    at = define(
        c, version(spec, selectableFields=fields), version(obj(s=STR, n=INT), "v2", False, selectableFields=fields[:1])
    )
    for name, values in {"a": {"s": "x", "n": 1, "b": True}, "b": {"s": "y", "n": 0, "b": False}, "c": {}}.items():
        last = c.create(widget(c, values, name), at=at)
    selectors = "spec.s=x spec.s!=x spec.s= spec.n=0 spec.n= spec.n=01 spec.b=false spec.s=x,spec.n=0 spec.other=x"
    for selector in [*selectors.split(), ".spec.s=x", "metadata.name=b", "metadata.namespace=default"]:
        see(c, selector, c.names(at, fieldSelector=selector))
    for selector in ("spec.s=x", "spec.n=1"):
        see(c, f"{selector} in v2, which offers only s", c.names(at.replace("/v1/", "/v2/"), fieldSelector=selector))
    read = c.watch(at, fieldSelector="spec.s=x", resourceVersion=last["metadata"]["resourceVersion"])
    for name, change in [("c", {"n": 1}), ("b", {"s": "x"}), ("a", {"n": 2}), ("a", {"s": "z"})]:
        c.must(c.patch(f"{at}/{name}", {"spec": change}))
    see(c, "a watch of spec.s=x", [[*brief([event]), event["object"]["spec"]] for event in read(3)])
    c.delete(at, fieldSelector="spec.s=x")
    see(c, "left after deleting spec.s=x", c.names(at))


# Versions


def as_v2(c, spec, name="a"):
    return widget(c, spec, name, apiVersion=f"{c.ns}.test/v2")


def case_versions_without_a_webhook(c):
    one = obj(both=INT, only1=INT, default1={**INT, "default": 1})
    two = obj(both={**INT, "maximum": 5}, only2=INT, default2={**INT, "default": 2})
    v1 = define(c, version(one), version(two, "v2", False, subresources=STATUS))
    v2 = v1.replace("/v1/", "/v2/")

    def look(answer):
        return [answer["apiVersion"], content(c, answer)] if c.code < 300 else answer

    read = c.watch(v2)
    see(c, "create in v2, stored as v1", look(c.post(as_v2(c, {"both": 1, "only1": 1, "only2": 1}), v2)))
    see(c, "get in v1", look(c.get(v1 + "/a")))
    see(c, "patch in v1 beyond v2's maximum", look(c.patch(v1 + "/a", {"spec": {"both": 9, "only1": 1}})))
    see(c, "get in v2", look(c.get(v2 + "/a")))
    see(c, "list in v2", [(found := c.get(v2))["apiVersion"], look(found["items"][0])])
    see(c, "watch in v2", [look(event["object"]) for event in read(2)])
    see(c, "patch in v2 beyond its maximum", c.patch(v2 + "/a", {"spec": {"both": 8}}))
    see(c, "label in v2", look(c.patch(v2 + "/a", {"metadata": {"labels": {"a": "b"}}})))
    see(c, "get in v1 then", look(c.get(v1 + "/a")))
    see(c, "a v1 body sent to v2", c.post(widget(c, {}, "b"), v2))
    see(c, "status in v1 and v2", [code(c, at + "/a/status") for at in (v1, v2)])


def case_changing_the_stored_version(c):
    one, two = obj(both=INT), obj(both=INT, only2=INT)
    v1 = define(c, version(one), version(two, "v2", False))
    v2 = v1.replace("/v1/", "/v2/")
    c.must(c.apply(widget(c, {"both": 1}, "b"), "one", v1 + "/b"))
    see(c, "apply in v2 against v1's owner", c.apply(as_v2(c, {"both": 2}, "b"), "two", v2 + "/b"))
    see(c, "apply of the same value", owners(c.apply(as_v2(c, {"both": 1}, "b"), "two", v2 + "/b")))
    before = c.revision(v2 + "/b")
    redefine(c, version(two, "v2"), version(one, "v1", False))
    see(c, "v2 is stored now: get", content(c, c.get(v2 + "/b")))
    see(c, "an empty patch writes", c.patch(v2 + "/b", {})["metadata"]["resourceVersion"] != before)
    c.must(c.patch(crd(c) + "/status", {"status": {"storedVersions": ["v2"]}}))
    redefine(c, version(two, "v2"))
    # An apply is left out: upstream answers 500 while an owner is on record in a version that is gone.
    see(c, "v1 is gone: patch", content(c, c.patch(v2 + "/b", {"spec": {"only2": 3}})))


def converting(c, spoil=lambda response: None, reviews=("v1",)):
    """v1, which is stored, has spec.n, and v2 calls it spec.size. Returns both collections and the requests so far."""
    requests = []

    def convert(request):
        requests.append(request)
        wanted = request["desiredAPIVersion"]
        names = {"n": "size"} if wanted.endswith("/v2") else {"size": "n"}
        objects = json.loads(json.dumps(request["objects"]))
        for one in objects:
            one |= {
                "apiVersion": wanted,
                "spec": {names.get(key, key): value for key, value in one.get("spec", {}).items()},
            }
        response = {"result": {"status": "Success"}, "convertedObjects": objects}
        spoil(response)
        return response

    conversion = {
        "strategy": "Webhook",
        "webhook": {"conversionReviewVersions": reviews, "clientConfig": webhook(convert)},
    }
    scale = {"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.n"}}
    two = obj(size=INT, other=INT, extra={**INT, "default": 2})
    more = {"subresources": STATUS | scale, "selectableFields": [{"jsonPath": ".spec.size"}]}
    v1 = define(c, version(obj(n=INT, other=INT)), version(two, "v2", False, **more), conversion=conversion)
    return v1, v1.replace("/v1/", "/v2/"), requests


def case_conversion(c):
    v1, v2, requests = converting(c)

    c.create(widget(c, {"n": 1}), at=v1)
    see(c, "calls for a create in the stored version", len(requests))
    see(c, "get in v2, whose spec.extra has a default", content(c, c.get(v2 + "/a")))
    see(c, "the request", requests[-1])
    see(c, "create in v2", content(c, c.post(as_v2(c, {"size": 2}, "b"), v2)))
    found = c.get(v2)
    see(c, "list", [[one["apiVersion"], one["spec"]] for one in found["items"]])
    see(c, "list by spec.size=2", c.names(v2, fieldSelector="spec.size=2"))
    read = c.watch(v2, resourceVersion=found["metadata"]["resourceVersion"])
    see(c, "patch", content(c, c.patch(v2 + "/a", {"spec": {"size": 3}})))
    see(c, "status", content(c, c.patch(v2 + "/a/status", {"status": {"n": 1}})))
    see(c, "scale", content(c, c.patch(v2 + "/a/scale", {"spec": {"replicas": 4}})))
    see(c, "stored", content(c, c.get(v1 + "/a")))
    see(c, "delete", c.delete(v2 + "/a"))
    see(c, "watch", [[event["type"], event["object"]["spec"]] for event in read(4)])
    c.must(c.apply(widget(c, {"n": 1}, "c"), "one", v1 + "/c"))
    see(c, "apply size against the owner of n", c.outcome(c.apply(as_v2(c, {"size": 2}, "c"), "two", v2 + "/c")))
    see(c, "apply another field", owners(c.apply(as_v2(c, {"other": 2}, "c"), "two", v2 + "/c")))
    see(c, "apply size by force", owners(c.apply(as_v2(c, {"size": 2}, "c"), "two", v2 + "/c", force="true")))
    see(c, "its owner leaves it out, in v1", content(c, c.apply(widget(c, {"other": 3}, "c"), "two", v1 + "/c")))


def case_conversion_replies(c):
    spoiling = {}

    def spoil(response):
        for one in response["convertedObjects"]:
            one["metadata"] |= spoiling.get("metadata", {})
            one |= spoiling.get("object", {})
        response |= spoiling.get("response", {})

    v1, v2, _ = converting(c, spoil, ["v9", "v1"])
    c.create(widget(c, {"n": 1}, metadata={"name": "a", "labels": {"old": "x"}}), at=v1)
    failure = {"result": {"status": "Failure", "message": "no"}}
    metadata = [{"name": "b"}, {"namespace": "b"}, {"uid": "b"}, {"generation": 9, "finalizers": HOLD, "x": 1}]
    metadata += [{"labels": one} for one in ({"new": "x"}, None, {"a": "not valid"}, {"a": 1})]
    metadata += [{"annotations": one} for one in ({"new": "x"}, {"not valid": "x"})]
    for change in [
        *({"response": one} for one in (failure, {"result": {}}, {"convertedObjects": []}, {"uid": "other"})),
        *({"object": one} for one in ({"kind": "B"}, {"apiVersion": "a.test/v2"}, {"metadata": None})),
        {"object": {"spec": {"size": "not a number", "unknown": 1}}},
        *({"metadata": one} for one in metadata),
    ]:
        spoiling = change
        answer = c.get(v2 + "/a")
        shown = ("labels", "annotations", "generation", "finalizers", "x")
        seen = c.code == 200 and [answer["spec"], {k: v for k, v in answer["metadata"].items() if k in shown}]
        see(c, change, seen or answer)
    spoiling = {"response": failure}
    see(c, "failing: get and list in v1, list in v2", [code(c, v1 + "/a"), code(c, v1), code(c, v2)])
    see(c, "failing: an empty list in v2", c.names(v2, labelSelector="none"))
    see(c, "failing: patch in v1", c.outcome(c.patch(v1 + "/a", {"spec": {"n": 2}})))
    see(c, "failing: patch in v2", c.outcome(c.patch(v2 + "/a", {"spec": {"size": 3}})))
    see(c, "failing: create in v2", c.outcome(c.post(as_v2(c, {}, "b"), v2)))
    see(c, "failing: watch in v2", brief(c.watch(v2)(1)))
    spoiling = {}


def case_conversion_review_v1beta1(c):
    v1, v2, _ = converting(c, reviews=["v1beta1"])
    c.create(widget(c, {"n": 1}), at=v1)
    see(c, "get in v2", content(c, c.get(v2 + "/a")))


def case_deprecation_warnings(c):
    old = {"storage": False, "deprecated": True}
    versions = [version(ANY, "v1beta1", **old), version(ANY, "v2", **old), version(ANY, "v3alpha1", False)]
    at = define(c, version(ANY), *versions, version(ANY, "v1alpha1", deprecationWarning='Use "v1".', **old))
    for name in ("v1", "v1beta1", "v2", "v1alpha1"):
        c.get(at.replace("/v1/", f"/{name}/"))
        see(c, f"list in {name}", warnings(c))
    see(c, "a missing object in v1alpha1", [code(c, at.replace("/v1/", "/v1alpha1/") + "/a"), *warnings(c)])


# Server-side apply


def case_apply_merges(c):
    ports = keyed(obj(["port"], port=INT, protocol={**STR, "default": "TCP"}, x=INT), "port", "protocol")
    table = {
        "struct": (obj(a=INT, b=INT), {"a": 1}, {"b": 2}),
        "atomic_struct": ({**obj(a=INT, b=INT), **ATOMIC}, {"a": 1}, {"b": 2}),
        "map": (map_of(obj(a=INT)), {"k": {"a": 1}}, {"l": {}}),
        "atomic_map": ({**map_of(INT), **ATOMIC}, {"a": 1}, {"b": 2}),
        "list": (array(INT), [1], [2]),
        "set": (array(INT, **SET), [1, 2], [3, 2]),
        "ports": (ports, [{"port": 1}], [{"port": 1, "x": 1}, {"port": 1, "protocol": "UDP"}]),
        "preserved": (ANY, {"a": {"b": 1}, "l": [1]}, {"a": {"c": 2}}),
        "preserved_list": (ANY, {"l": [{"name": "a"}]}, {"l": [{"name": "b"}]}),
        "untyped": (PRESERVE, 1, {"a": 1}),
        "either": (EITHER, 1, "1"),
        "nullable": ({**INT, "nullable": True}, None, 1),
        "defaulted": (obj(a={**INT, "default": 1}), {}, {"a": 2}),
        "embedded": ({**ANY, **EMBEDDED}, *({**TYPED, "metadata": {"finalizers": [f"a.test/{n}"]}} for n in "ab")),
    }
    at = define(c, version(spec_for(table)))
    for name, (_, first, second) in table.items():

        def apply(manager, spec):
            answer = c.apply(widget(c, {"other": 1, **spec}, short := name.replace("_", "-")), manager, f"{at}/{short}")
            if c.code >= 300:
                return answer
            return [answer["spec"].get(name, "absent"), *(of["f:spec"].get(f"f:{name}") for _, of in owners(answer))]

        see(c, f"{name}: one applies {json.dumps(first)}", apply("one", {name: first}))
        see(c, f"{name}: two applies {json.dumps(second)}", apply("two", {name: second}))
        see(c, f"{name}: one leaves it out", apply("one", {}))


def case_apply_rules(c):
    parts = keyed(obj(["k"], k=STR, n=INT), "k")
    spec = obj(n={**INT, "minimum": 0}, d={**INT, "default": 1}, parts=parts, set=array(INT, **SET), free=ANY)
    at = define(c, version(spec, subresources=STATUS))
    for bad in [
        {"x": 1},
        {"n": "a"},
        {"n": -1},
        {"n": None},
        {"parts": [{}]},
        {"parts": [{"k": "a"}] * 2},
        {"set": [1, 1]},
    ]:
        c.apply(widget(c, bad), "one", at + "/a", dryRun="All")
        # Upstream answers most of these with 500, which is not worth copying.
        see(c, f"{json.dumps(bad)} is refused", c.code >= 400)
    made = c.create(widget(c, {"n": 1, "parts": [{"k": "a"}], "set": [1], "free": {"a": {"b": 1}}}), at=at)
    see(c, "owners after a create", owners(made))
    see(c, "a conflict with it", c.apply(widget(c, {"n": 2, "d": 2}), "one", at + "/a"))
    body = widget(c, {"n": 2}, "b", status={"a": 1})
    see(c, "apply with a status", [content(c, answer := c.apply(body, "one", at + "/b")), owners(answer)])
    see(c, "again, which writes nothing", c.apply(body, "one", at + "/b")["metadata"] == answer["metadata"])
    see(c, "apply to status", [content(c, answer := c.apply(body, "two", at + "/b/status")), owners(answer)])


# Deletion


def case_deletion(c):
    at = define(c, version(ANY))
    c.create(widget(c, {}), at=at)
    see(c, "the answer", [c.delete(at + "/a"), c.code])
    c.create(widget(c, {}, metadata={"name": "held", "finalizers": HOLD}), at=at)
    see(c, "with a finalizer", [c.delete(at + "/held", gracePeriodSeconds=30), c.code])
    see(c, "another finalizer", c.patch(at + "/held", {"metadata": {"finalizers": [*HOLD, "example.test/more"]}}))
    see(c, "released", [c.patch(at + "/held", {"metadata": {"finalizers": None}})["metadata"], code(c, at + "/held")])
    c.create(widget(c, {}), at=at)
    see(c, "the collection", [c.delete(at), c.names(at)])


def case_garbage_collection(c):
    at = define(c, version(ANY))
    maps = c.path("configmaps")

    def make(where, name, owner=None):
        metadata = {"name": name, **({"ownerReferences": owned_by(owner, blockOwnerDeletion=True)} if owner else {})}
        return c.create(widget(c, {}, metadata=metadata) if where == at else configmap(**metadata), at=where)

    def left():
        return sorted(set(c.names(at) + c.names(maps)) - {"kube-root-ca.crt"})

    def collected(done):
        """Upstream's collector looks for new kinds only twice a minute, and rests while it does."""
        for _ in range(5):
            with contextlib.suppress(Mismatch):
                return c.until(done, "the collector")

    make(maps, "grandchild", make(at, "child", make(maps, "top")))
    c.delete(maps + "/top")
    collected(lambda: not left())
    see(c, "ConfigMap owns Widget owns ConfigMap, and the first is deleted", left())
    for policy in ("Background", "Foreground", "Orphan"):
        make(at, policy.lower(), make(at, "owner"))
        answer = c.delete(at + "/owner", {"propagationPolicy": policy})
        see(c, f"{policy}: finalizers", answer["metadata"].get("finalizers"))
        collected(lambda: not {"owner", "background", "foreground"} & set(left()))
        see(c, f"{policy}: left", left())
    see(c, "the orphan's owners", c.get(at + "/orphan")["metadata"].get("ownerReferences"))
    make(maps, "of-the-definition", c.get(crd(c)))
    c.delete(crd(c))
    see(c, "a ConfigMap that the CRD owned goes", collected(lambda: code(c, maps + "/of-the-definition") == 404))


def case_namespace_deletion(c):
    at = define(c, version(ANY))
    c.create(widget(c, {}), at=at)
    c.create(widget(c, {}, metadata={"name": "held", "finalizers": HOLD}), at=at)
    see(c, "create in a namespace that is not there", c.post(widget(c, {}), at.replace(f"/{c.ns}/", "/absent/")))
    c.delete(f"namespaces/{c.ns}")
    c.until(lambda: c.names(at) == ["held"], "the namespace to be emptied")
    see(c, "create while it terminates", c.post(widget(c, {}), at))
    see(c, "it waits", c.get(f"namespaces/{c.ns}")["status"]["phase"])
    c.must(c.patch(at + "/held", {"metadata": {"finalizers": None}}))
    see(c, "it goes", c.until(lambda: code(c, f"namespaces/{c.ns}") == 404, "the namespace to go"))


def case_cluster_scope(c):
    at = f"/apis/{c.ns}.test/v1/widgets"
    c.create(definition(c, version(obj(n=INT), subresources=STATUS | SCALE), scope="Cluster"))
    c.cleanups.append(lambda: c.delete(crd(c)))
    c.until(lambda: code(c, at) == 200, "the CRD to be served")
    see(c, "create, naming a namespace", c.post(widget(c, {"n": 1}, metadata={"name": "a", "namespace": c.ns}), at))
    inside = f"/apis/{c.ns}.test/v1/namespaces/{c.ns}/widgets"
    see(c, "list and get in a namespace", [code(c, inside), code(c, inside + "/a")])
    see(c, "status", content(c, c.patch(at + "/a/status", {"status": {"n": 1}})))
    see(c, "scale", c.get(at + "/a/scale"))
    see(c, "metadata.namespace=", c.names(at, fieldSelector="metadata.namespace="))


def case_kubectl(c):
    at = define(c, version(obj(n={**INT, "minimum": 0}, old=INT, list=array(INT))))
    c.until(lambda: f"apis/{c.ns}.test/v1" in c.get("/openapi/v3")["paths"], "the schema to be published")
    for spec, *flags in [
        [{"n": 1, "old": 1, "list": [1, 2]}],
        [{"n": 1, "old": 1, "list": [1, 2]}],
        [{"n": 2, "list": [3]}],
        [{"n": 4}, "--server-side"],
        [{"n": -1}],
        [{"n": 3, "x": 1}],
        [{"n": 3, "x": 1}, "--validate=false"],
    ]:
        done = kubectl(c, "apply", "-f", "-", *flags, stdin=json.dumps(widget(c, spec)))
        see(c, " ".join(["apply", json.dumps(spec), *flags]), [done, c.get(at + "/a")["spec"]])
    for verb, *rest in [["get", "-o", "jsonpath={.spec.n}"], ["label", "a=b"], ["patch", "-p", "{}"], ["delete"]]:
        see(c, " ".join([verb, *rest]), kubectl(c, verb, f"widget.{c.ns}.test/a", *rest))


# Every step is reported, not only the first of a case that differs.
for name, case in list(globals().items()):
    if name.startswith("case_"):
        case.probes = True

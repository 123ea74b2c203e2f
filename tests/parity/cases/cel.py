"""CEL rules: what compiles, what it is estimated to cost, and what it gives."""

import re

from custom import ANY, admit, define, definition, obj, version, webhook, widget
from harness import configmap

INT, STR = {"type": "integer"}, {"type": "string"}
WORD = {**STR, "maxLength": 20}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def keyed(items, *keys, **more):
    return array(items, **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}, **more)


def mapping(values, **more):
    return {"type": "object", "additionalProperties": values, **more}


def ruled(schema, *rules):
    return {**schema, "x-kubernetes-validations": [{"rule": rule} if isinstance(rule, str) else rule for rule in rules]}


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def causes(c, answer):
    return [] if c.code < 300 else answer["details"]["causes"]


def try_schema(c, spec):
    return c.post(definition(c, version(spec)), dryRun="All")


SET = array(WORD, maxItems=5, **{"x-kubernetes-list-type": "set"})
SPEC = obj(
    i=INT,
    unset=INT,
    d={"type": "number"},
    b={"type": "boolean"},
    s=WORD,
    void={**WORD, "nullable": True},
    ints=array(INT, maxItems=5),
    words=array(WORD, maxItems=5),
    set=SET,
    reversed=SET,
    lists=array(keyed(obj(["name"], name=WORD, v=INT), "name", maxItems=5), maxItems=5),
    labels=mapping(WORD, maxProperties=5),
    inner=obj(x=INT, y=INT),
    twin=obj(x=INT, y=INT),
    port={"x-kubernetes-int-or-string": True},
    share={"x-kubernetes-int-or-string": True},
    when={**STR, "format": "date-time"},
    day={**STR, "format": "date"},
    span={**STR, "format": "duration"},
    blob={**STR, "format": "byte", "maxLength": 20},
    opens=array(ANY, maxItems=5),
    untyped={"x-kubernetes-preserve-unknown-fields": True},
    pod={**ANY, "x-kubernetes-embedded-resource": True},
    **{name: INT for name in ("namespace", "if", "max-age", "a.b/c", "x__y", "a_-b")},
)
VALUE = {
    "i": 3,
    "d": 2,
    "b": True,
    "s": "héllo wörld",
    "void": None,
    "ints": [3, 1, 2],
    "words": ["a", "b", "a"],
    "set": ["a", "b"],
    "reversed": ["b", "a"],
    "lists": [
        [{"name": "a", "v": 1}, {"name": "b", "v": 2}],
        [{"name": "b", "v": 2}, {"name": "a", "v": 1}],
        [{"name": "c", "v": 3}, {"name": "a", "v": 9}],
    ],
    "labels": {"app": "web", "a/b": "c"},
    "inner": {"x": 1},
    "port": 80,
    "share": "50%",
    "when": "2024-02-29T23:30:15.25+02:00",
    "day": "2024-03-01",
    "span": "1h30m",
    "blob": "aGk=",
    "opens": [{"a": 1}, {"a": 2}, {"a": 1}],
    "pod": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "labels": {"a": "b"}}},
    **{name: 1 for name in ("namespace", "if", "max-age", "a.b/c", "x__y", "a_-b")},
}

COMPILED = r"""
    self.i >
    self.i
    dyn(true)
    self.port
    self.missing == 1
    self.untyped == 1
    self.opens[0].a == 1
    self.pod.metadata.labels.a == 'b'
    self.x__y == 1
    self.`max-age` == 1
    self.i == 'a'
    self.i == 1.0
    self.i == 1u
    self.d == 2
    self.d + 1 > 0
    self.i == null
    self.s == null
    self.inner == null
    self.ints == null
    self.when == null
    self.inner == self.twin
    self.i.x == 1
    self.ints['a'] == 1
    self.inner['x'] == 1
    size(self.inner) == 1
    'x' in self.inner
    self.i in self.words
    self.i && true
    (self.b ? 1 : 'a') == 1
    self.inner.all(k, true)
    self.i.all(k, true)
    self.ints.all(x, x)
    self.ints.filter(x, x) == []
    self.ints.all(x, x, true)
    self.ints.all(x, true) && x == 1
    self.ints.all(self, self > 0)
    self.port.all(x, x == 1)
    [1, 'a'].size() == 2
    [1, dyn(1)].size() == 2
    [[], [1]].size() == 2
    {'a': 1, 'b': 'c'}.size() == 2
    [?1].size() == 1
    has(self)
    has(self.ints[0])
    has(self.?i)
    self.?i == 1
    self.?i.orValue('a') == 'a'
    self.i.optMap(x, x).hasValue()
    self.?i.optFlatMap(x, x).hasValue()
    self.s.matches('(')
    self.s.matches('(?=a)')
    self.s.find('[') == ''
    duration('1d') > self.span
    duration('1') > self.span
    timestamp('2024-01-01') > self.when
    timestamp('2024-02-30T00:00:00Z') > self.when
    int('a') == 1
    '%d'.format(['a']) == ''
    '%f'.format([1]) == ''
    '%d %d'.format([1]) == ''
    '%d'.format([1, 2]) == ''
    '%z'.format([1]) == ''
    '%s'.format([self.inner]) == ''
    now() > self.when
    self.s.reverse() == ''
    self.ints.sort() == []
    self.ints.distinct() == []
    self.ints.slice(0, 1) == []
    lists.range(2) == []
    math.abs(1) == 1
    base64.encode(self.blob) == ''
    cel.bind(x, 1, x == 1)
    self.words.sum() == ''
    quantity('1').sign() == 1
    quantity('1') < quantity('2')
    quantity('1') != quantity('2')
    ip('::1') != ip('::2')
    type(self.when) == timestamp
    Widget{a: 1} == null
    authorizer.path('/').check('get').allowed()
    self.words.map(w, w + 'a').join() == ''
    self.s + string(self.i) == ''
    self.?s.orValue('').matches('a')
    self.?s.orValue('') == self.?void.orValue('')
    self.s.split(' ').all(w, w.matches('a'))
"""

RUN = r"""
    self.i * 2 - 1 == 5 && 7 / 2 == 3 && -7 % 3 == -1 && 7u / 2u == 3u
    self.i / (self.i - 3) == 1
    self.i % (self.i - 3) == 1
    9223372036854775807 + self.i > 0
    -9223372036854775808 / (2 - self.i) > 0
    uint(self.i) - 4u > 0u
    self.d / 0.0 > 1e300 && self.d == 2.0 && type(self.d) == double && self.d < self.i && 2u <= self.d
    (self.d - 2.0) / 0.0 < 1.0
    dyn(self.i) == 3.0 && dyn(self.i) != 'a' && dyn(3u) in [3]
    self.unset == 1
    self.unset == 1 || true
    self.unset == 1 && false
    self.unset == 1 && true
    self.b ? true : self.unset == 1
    has(self.void)
    self.void == 'a'
    self.?void.orValue('x') == 'x' && !has(self.unset) && has(self.inner.x) && has(self.labels.app)
    has(self.twin.x)
    self.__namespace__ + self.namespace + self.__if__ + self.max__dash__age == 4
    self.a__dot__b__slash__c + self.x__underscores__y + self.a___dash__b == 3
    self.pod.kind == 'Pod' && self.pod.metadata.name == 'p' && !has(self.pod.metadata.generateName)
    self.opens[0] == self.opens[2] && self.opens[0] != self.opens[1]
    type(self.port) == int && type(self.share) == string && self.port < 100 && self.share != 50
    self.share > 1
    self.port.startsWith('8')
    has(self.port.a)
    self.ints[3] == 1
    self.ints[-self.i] == 1
    self.labels['a/b'] == 'c' && 'app' in self.labels && !('x' in self.labels) && size(self.labels) == 2
    self.labels['x'] == 'c'
    self.labels == {'a/b': 'c', 'app': 'web'} && {1: 'a', 2: 'b'}[2] == 'b' && {true: 1}[self.b] == 1
    self.set == self.reversed && self.set == ['b', 'a']
    ['b', 'a'] == self.set
    self.ints == [1, 2, 3]
    self.set + ['c', 'a'] == ['c', 'b', 'a'] && size(self.words + self.words) == 6
    self.lists[0] == self.lists[1] && self.lists[0] != self.lists[2]
    (self.lists[0] + self.lists[2]).map(x, x.v) == [9, 2, 3]
    self.ints.all(x, x > 0) && self.ints.exists(x, x == 2) && self.ints.exists_one(x, x > 2)
    self.ints.exists(x, 1 / (x - 3) < 0) && !self.ints.all(x, 1 / (x - 3) > 0)
    self.ints.all(x, 1 / (x - 3) <= 0)
    self.ints.exists_one(x, 1 / (x - 3) < 0)
    self.ints.filter(x, x > 1) == [3, 2] && self.ints.map(x, x > 1, x * 2) == [6, 4]
    self.labels.all(k, k.startsWith('a')) && self.labels.exists(k, v, k == 'app' && v == 'web')
    self.ints.all(i, v, self.ints[i] == v) && self.ints.existsOne(i, v, i == v && v == 1)
    self.ints.transformList(i, v, i > 0, i + v) == [2, 4] && self.ints.transformMap(i, v, v)[0] == 3
    self.labels.transformMapEntry(k, v, {v: k}) == {'web': 'app', 'c': 'a/b'}
    self.words.transformMapEntry(i, v, {v: i}).size() == 2
    self.ints.min() == 1 && self.ints.max() == 3 && self.ints.sum() == 6 && !self.ints.isSorted()
    self.words.indexOf('a') == 0 && self.words.lastIndexOf('a') == 2 && self.set.isSorted()
    self.ints.filter(x, x > 5).min() == 0
    [1.5].filter(x, false).sum() + 1.0 == 1.0 && [self.span, self.span].sum() == duration('3h')
    sets.contains(self.ints, [1, 1]) && sets.equivalent(self.words, self.set) && !sets.intersects(self.ints, [])
    self.?twin.x.orValue(7) == 7 && self.?inner.?x.value() == 1 && !has(self.?twin.x) && has(self.?inner.x)
    self.?unset.value() == 1
    self.?unset.or(self.?i) == optional.of(3) && self.?i.orValue(self.unset) == 3
    self.ints[?5] == optional.none() && self.labels[?'app'].hasValue() && self.?ints[0].value() == 3
    [?self.?unset, ?self.?i] == [3] && {?'a': self.?unset}.size() == 0
    self.?i.optMap(x, x + 1).value() == 4 && !self.?inner.optFlatMap(x, x.?y).hasValue()
    !optional.ofNonZeroValue('').hasValue() && optional.ofNonZeroValue(self.ints).hasValue()
    self.ints.first().value() == 3 && self.ints.last().value() == 2 && [self.?i, self.?unset].unwrapOpt() == [3]
    size(self.s) == 11 && size(bytes(self.s)) == 13 && self.blob == b'hi' && string(self.blob) == 'hi'
    self.s.charAt(1) == 'é' && self.s.charAt(11) == '' && self.s.substring(1, 4) == 'éll'
    self.s.charAt(12) == ''
    self.s.substring(4, 1) == ''
    self.s.indexOf('l') == 2 && self.s.indexOf('l', 4) == 9 && self.s.indexOf('l', 40) == -1
    self.s.lastIndexOf('l') == 9 && self.s.lastIndexOf('ll', 2) == 2 && self.s.lastIndexOf('') == 11
    self.s.indexOf('l', -1) == 2
    self.s.upperAscii() == 'HéLLO WöRLD' && ' \ta\n'.trim() == 'a' && self.s < 'i' && self.s.contains('o w')
    self.s.replace('l', 'L', 2) == 'héLLo wörld' && 'ab'.replace('', '-') == '-a-b-'
    'a,b,'.split(',') == ['a', 'b', ''] && 'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'a'.split(',', 0) == []
    'aéc'.split('') == ['a', 'é', 'c'] && 'aéc'.split('', 2) == ['a', 'éc'] && ''.split(',') == ['']
    self.words.join() == 'aba' && self.words.join(', ') == 'a, b, a' && strings.quote('a"\n') == r'"a\"\n"'
    self.s.matches('^h.l+o') && matches(self.s, r'\pL$') && !self.s.matches(r'^\w+ ') && 'a'.matches(self.words[0])
    'a1b22'.find('[0-9]+') == '1' && 'a1b22'.findAll('[0-9]+') == ['1', '22'] && 'a1b2'.findAll(r'\d', 1) == ['1']
    self.s.matches(self.s + '(')
    int(self.d * 1.9) == 3 && int('-12') == -12 && double('1e3') == 1000.0 && bool('True') && uint('7') == 7u
    int(self.s) == 1
    int(self.d * 1e19) == 1
    uint(-self.i) == 1u
    self.when < self.day && self.day - self.when == duration('2h29m44.75s') && self.day + self.span > self.day
    self.when.getHours() == 21 && self.when.getHours('Asia/Tokyo') == 6 && self.when.getMinutes('-00:30') == 0
    self.day.getMonth() == 2 && self.day.getDate() == 1 && self.day.getDayOfMonth() == 0
    self.day.getDayOfYear() == 60 && self.day.getDayOfWeek() == 5 && self.when.getMilliseconds() == 250
    self.when.getHours('Mars/Olympus') == 1
    self.span.getMinutes() == 90 && self.span.getMilliseconds() == 5400000 && duration('-1.5h') + self.span < self.span
    int(self.day) == 1709251200 && timestamp(1709251200) == self.day
    timestamp('9999-12-31T23:59:59Z') + self.span > self.day
    timestamp('0001-01-01T00:00:00Z') - self.day < self.span
    isURL('https://a.test') && isURL('/a') && !isURL('a.test') && !isURL('') && !isURL('https://a:b')
    url('HTTPS://u:p@[::1]:80/a').getHost() == '[::1]:80' && url('https://[::1]:80').getHostname() == '::1'
    url('HTTPS://a.test').getScheme() == 'https' && url('https://a.test').getPort() == '' && url('/a') == url('/a')
    url('/a b/é%2F').getEscapedPath() == '/a%20b/%C3%A9/' && url('/a%2Fb?x#y').getEscapedPath() == '/a%2Fb'
    url('/?a=1&a=2+3&b&c=%zz#d').getQuery() == {'a': ['1', '2 3'], 'b': ['']}
    url(self.s).getHost() == ''
    isIP('1.2.3.4') && isIP('::1') && !isIP('01.2.3.4') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%eth0')
    ip('::1').family() == 6 && ip('127.1.1.1').isLoopback() && ip('::').isUnspecified() && ip('::1') == ip('0::1')
    ip('10.0.0.1').isGlobalUnicast() && !ip('255.255.255.255').isGlobalUnicast() && ip('fe80::1').isLinkLocalUnicast()
    ip('224.0.0.9').isLinkLocalMulticast() && ip.isCanonical('2001:db8::a') && !ip.isCanonical('2001:DB8::A')
    ip(self.s).family() == 4
    isCIDR('10.0.0.1/8') && !isCIDR('10.0.0.0/33') && !isCIDR('10.0.0.0/08') && !isCIDR('10.0.0.0')
    cidr('10.0.0.0/8').containsIP('10.1.1.1') && !cidr('::/0').containsIP(ip('10.1.1.1'))
    cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/16').containsCIDR(cidr('10.0.0.0/8'))
    cidr('10.1.1.1/8').masked() == cidr('10.0.0.0/8') && cidr('10.1.1.1/8').ip() == ip('10.1.1.1')
    isQuantity('1.5Gi') && !isQuantity('1GB') && quantity('1Ki') == quantity('1024') && sign(quantity('-1m')) == -1
    quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('1n').add(1).compareTo(quantity('1')) == 1
    quantity('1.5k').asInteger() == 1500 && quantity('2Gi').sub(1).asInteger() == 2147483647
    quantity('1000m').isInteger() || quantity('1.5Gi').isInteger() || quantity('1e19').isInteger()
    quantity('500m').add(quantity('500m')).asInteger() == 1
    quantity('250m').asApproximateFloat() == 0.25
    isSemver('1.2.3-a.1+b') && !isSemver('v1.2.3') && !isSemver('1.2') && !isSemver('1.2.3-01') && isSemver('v01', true)
    semver('1.2.3-rc.2').isLessThan(semver('1.2.3-rc.10')) && semver('1.2.3').isGreaterThan(semver('1.2.3-z'))
    semver('1.2.3+a') == semver('1.2.3+b') && semver('v1.2', true).minor() == 2 && !isSemver('1-a', true)
    format.dns1123Label().validate('a-b').hasValue() || format.dns1123LabelPrefix().validate('a-').hasValue()
    format.dns1035Label().validate('1a').hasValue() && format.qualifiedName().validate('a/b/c').hasValue()
    format.named('uuid').value().validate('x').value().size() == 1 && !format.named('x').hasValue()
    format.datetime().validate('2024-01-01T00:00:00Z').hasValue() || format.byte().validate('aGk=').hasValue()
"""

MESSAGES = r"""
    'is ' + self.s
    '  '
    'a\nb'
    string(self.unset)
    string(self.d * 50000.0)
    string(self.d * 617283.5)
    string(self.d / 1e5)
    string(self.when)
    string(self.span)
    string(cidr('2001:DB8::1/64'))
    '%d%% of %s, %s and %s'.format([self.i, self.s, self.d, self.b])
    '%f %.2f %.0f %e %e'.format([self.d, -1234567.891, 2.5, 1234.5, 0.00012])
    '%x %X %o %b %b %x'.format([255, 'hi', 8, 5, true, -255])
    '%s %s %s'.format([self.words, self.labels, [1.5, null, b'x', self.span, self.day]])
    '%s %s %s'.format([type(self), type(self.span), type(self.?i)])
    '%d'.format([self.share])
"""

LIST = array(obj(["name"], name=STR, kind={**STR, "enum": ["a", "bcd"]}, n=INT), maxItems=30)
# Each is placed in a very long list, so that the factor in the refusal tells what one run is estimated to cost.
PRICED = [
    (INT, "self > 1 && self == 2 || self in [1, 2, 3]"),
    (WORD, "self.startsWith('abc') ? self + self == 'a' : self.contains('abcdefghijklm')"),
    (WORD, "self.lowerAscii().replace('a', 'bcd').matches('^[a-z]+$') && matches(self, 'a')"),
    (WORD, "self.split('/', 3).all(x, x.size() < 5) && self.find('a+').indexOf('b') > 0"),
    (WORD, "isIP(self) && cidr(self).containsCIDR(self) && url(self).getHost() == 'a'"),
    (WORD, "format.uri().validate(self).hasValue() || quantity(self) == quantity('1')"),
    ({"x-kubernetes-int-or-string": True, "maxLength": 9}, "type(self) == string ? self < 'abcdefghijkl' : self > 1"),
    (array(WORD, maxItems=7), "self.isSorted() && self.join(', ') != 'a' && sets.equivalent(self, ['a', 'b'])"),
    (array(WORD, maxItems=7), "self.exists_one(x, x == self[0]) && self.map(x, x != 'a', x).size() > 1"),
    (array(WORD, maxItems=7), "self.all(i, x, self.transformMap(j, y, j < i, y).exists(k, k == 1))"),
    (mapping(WORD, maxProperties=6), "self.all(k, k.matches('^a') && self[k].matches('^abcde')) && 'a' in self"),
    (LIST, "self.all(a, self.exists(b, has(a.n) && a.kind == b.kind && a.n == b.n))"),
    (LIST, "self.filter(a, a.kind == 'a').all(a, a.kind == 'b' || a == self[0])"),
    (obj(a=obj(b=WORD)), "self.?a.b.orValue('') == 'x' && self.?a.optMap(a, has(a.b)).hasValue() && {'a': 1}.a == 1"),
]


def case_compiling(c):
    for rule in lines(COMPILED):
        c.see(rule, c.outcome(try_schema(c, ruled(SPEC, rule))), go_on=True)


def case_running(c):
    rules = [{"rule": rule, "message": f"<{index}>"} for index, rule in enumerate(lines(RUN))]
    at = define(c, version(ruled(SPEC, *rules)))
    said = [cause["message"] for cause in causes(c, c.post(widget(c, VALUE), at=at))]
    for rule in rules:
        kinds = ["an error" if "rule: " in text else False for text in said if text.endswith(rule["message"])]
        c.see(rule["rule"], kinds[0] if kinds else True, go_on=True)


def case_messages(c):
    rules = [{"rule": "false", "message": "plain", "messageExpression": text} for text in lines(MESSAGES)]
    rules += [{"rule": " self.i < 0 "}, {"rule": "self.unset < 0"}]
    rules += [{"rule": "false", "reason": f"FieldValue{name}"} for name in ("Required", "Forbidden", "Duplicate")]
    rules += [{"rule": "false", "fieldPath": path} for path in (".inner.x", ".labels['a/b']", "['a.b/c']", ".labels.z")]
    at = define(c, version(ruled(SPEC, *rules)))
    for rule, cause in zip(rules, causes(c, c.post(widget(c, VALUE), at=at)), strict=True):
        c.see(" ".join(rule.values()), [cause["field"], cause["reason"], cause["message"]], go_on=True)


def case_estimates(c):
    for schema, rule in PRICED:
        answer = try_schema(c, array(ruled(schema, rule), maxItems=10**7))
        scaled = try_schema(c, array(ruled(schema, rule), maxItems=10**5))
        texts = [cause["message"] for found in (answer, scaled) for cause in found.get("details", {}).get("causes", [])]
        c.see(rule, re.findall(r"rule cost exceeds budget by factor of ([\d.]+)x", " ".join(texts)), go_on=True)


def case_definitions(c):
    moved, ports = "self == oldSelf", obj(["name"], name=WORD, n=ruled(INT, "self >= oldSelf"))
    schemas = {
        "no rule": ruled(INT, {"rule": " ", "message": "a"}),
        "blank message": ruled(INT, {"rule": "true", "message": " "}),
        "two-line message": ruled(INT, {"rule": "true", "message": "a\nb"}),
        "two-line rule": ruled(INT, "true &&\ntrue"),
        "blank messageExpression": ruled(INT, {"rule": "true", "messageExpression": " "}),
        "messageExpression is no string": ruled(INT, {"rule": "true", "messageExpression": "self"}),
        "messageExpression of unknown size": ruled(INT, {"rule": "true", "messageExpression": "'a' + string(self)"}),
        "reason": ruled(INT, {"rule": "true", "reason": "Because"}),
        "wording hides compiling": ruled(obj(a=ruled(INT, {"rule": "true", "reason": "Because"})), "self.b"),
        **{
            f"fieldPath {path}": ruled(SPEC, {"rule": "true", "fieldPath": path})
            for path in ("i", ".nope", ".ints[0]", ".i.x", ".", "['i'", '["i"]')
        },
        "oldSelf in a plain list": array(ruled(INT, moved), maxItems=5),
        "oldSelf in a keyed list": keyed(ports, "name", maxItems=5),
        "oldSelf in a keyed list in a plain one": array(keyed(ports, "name", maxItems=5), maxItems=5),
        "oldSelf in a map": mapping(ruled(INT, moved)),
        "optionalOldSelf without oldSelf": ruled(INT, {"rule": "true", "optionalOldSelf": False}),
        "optionalOldSelf as a plain value": ruled(INT, {"rule": moved, "optionalOldSelf": True}),
        "rule in allOf": {**INT, "allOf": [ruled({}, "self > 0")]},
        "default breaks a rule": obj(a={**ruled(INT, "self > 0"), "default": 0}),
        "default breaks an inner rule": {**obj(a=ruled(INT, "self > 0")), "default": {"a": 0}},
        "default breaks a transition rule": obj(a={**ruled(INT, "self > oldSelf"), "default": 0}),
        "unbounded numbers": ruled(array(INT), "self.all(x, x > 0)"),
        "unbounded numbers, twice": ruled(array(INT), "self.all(x, self.all(y, x > y))"),
        "unbounded strings": ruled(array(STR), "self.all(x, x.contains('a'))"),
        "a rule on each of unbounded strings": array(ruled(STR, "self.contains('a')")),
        "a rule on each of unbounded short strings": array(ruled(WORD, "self.size() > 1")),
        "many dear rules": ruled(array(INT), *(f"self.all(x, x > {n})" for n in range(14))),
    }
    for label, spec in schemas.items():
        c.see(label, c.outcome(try_schema(c, spec)), go_on=True)


def case_root(c):
    def rooted(*rules):
        return {**version(ANY), "schema": {"openAPIV3Schema": ruled(obj(spec=ANY), *rules)}}

    c.see("labels", c.outcome(c.post(definition(c, rooted("has(self.metadata.labels)")), dryRun="All")))
    at = define(c, rooted("self.kind == 'Widget' && self.apiVersion.endsWith('/v1') && self.metadata.name != 'bad'"))
    for name in ("good", "bad"):
        c.see(name, c.outcome(c.post(widget(c, {}, name), at=at)))


def case_updates(c):
    def spec(*young):
        port = obj(["name"], name=WORD, n=ruled(INT, "self >= oldSelf"), size=ruled(INT, *young))
        once = {"rule": "oldSelf.hasValue() || self == 0", "optionalOldSelf": True}
        return obj(
            fixed=ruled(WORD, "self == oldSelf"),
            count=ruled(INT, once),
            size=ruled(INT, *young),
            sizes=array(ruled(INT, *young), maxItems=5),
            limits=mapping(ruled(INT, "self <= oldSelf", *young), maxProperties=5),
            ports=keyed(port, "name", maxItems=5),
        )

    at = define(c, version(spec()))
    a, b = {"name": "a", "n": 5, "size": 20}, {"name": "b", "n": 1}
    start = {"fixed": "x", "count": 0, "size": 20, "sizes": [1, 20], "limits": {"cpu": 20}, "ports": [a, b]}
    c.see("created with a count", c.outcome(c.post(widget(c, {"count": 1}), at=at)))
    made = c.create(widget(c, start), at=at)
    c.must(
        c.patch(f"customresourcedefinitions/widgets.{c.ns}.test", {"spec": {"versions": [version(spec("self < 10"))]}})
    )
    c.until(lambda: c.post(widget(c, {"size": 20}, "b"), at=at, dryRun="All") and c.code == 422, "the new rule")
    changes = [
        {"count": 1},
        {"fixed": "y"},
        {"size": 21},
        {"sizes": [2, 20]},
        {"limits": {"cpu": 19, "gpu": 9}},
        {"limits": {"cpu": 20, "gpu": 30}},
        {"ports": [b, {**a, "n": 6}]},
        {"ports": [b, {**a, "n": 4}]},
        {"ports": [{**a, "name": "c", "n": 0}]},
    ]
    for change in changes:
        c.see(str(change), c.outcome(c.put({**made, "spec": start | change}, at=f"{at}/a", dryRun="All")), go_on=True)


def case_budgets(c):
    each = ruled(STR, *(f"!self.contains('{n}bcdefghijklmnopqrstuvwxyz')" for n in range(20)))
    at = define(c, version(obj(one=ruled(STR, f"!self.contains('{'b' * 100}')"), all=each)))
    for field, size in (("one", 990_000), ("one", 1_010_000), ("all", 1_600_000), ("all", 1_700_000)):
        said = [cause["message"] for cause in causes(c, c.post(widget(c, {field: "a" * size}), at=at, dryRun="All"))]
        c.see(f"{field} {size}", re.findall("cost budget|cost limit exceeded", " ".join(said)), go_on=True)


def case_match_conditions(c):
    def conditions(*expressions):
        return [{"name": f"c{index}", "expression": text} for index, text in enumerate(expressions)]

    refuse = webhook(lambda request: {"allowed": False})
    made = admit(
        c,
        "Validating",
        refuse,
        matchConditions=conditions(
            "oldObject == null && request.operation == 'CREATE' && request.userInfo.groups.size() > 0",
            "authorizer.requestResource.check('create').allowed()",
            "!authorizer.serviceAccount(request.namespace, 'a').group('').resource('pods').check('get').allowed()",
            "object.data.call == 'yes'",
        ),
    )
    for data in ({"call": "yes"}, {"call": "no"}, {"other": "x"}):
        c.post(configmap("a", data, labels={"hook": "yes"}), dryRun="All")
        c.see(str(data), c.code, go_on=True)
    for text in ("object.a", "object.a == 1", "request.uid == ''", "request.options.a == 1", "params.a == 1"):
        made["webhooks"][0]["matchConditions"] = conditions(text)
        c.see(text, c.outcome(c.put(made, dryRun="All")), go_on=True)

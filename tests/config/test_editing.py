"""Changing one key in a config's text. PyYAML's own loader is the judge of what a text means."""

import copy
import random

import pytest
import yaml

from edged.config.editing import REMOVED, Renamed, edit
from edged.core.errors import ConfigError

A = "cameras:\n  a:\n"
CASES = {
    "value": ("device:   a  # mine\n", "device", "b", "device: b  # mine\n"),
    "same value": ("device:   'a'\n", "device", "a", "device:   'a'\n"),
    "letter case": ("MQTT:\n  Host: a\n", "mqtt.host", "b", "MQTT:\n  Host: b\n"),
    "letter case of in": (
        A + "    lines: {l: {In: up}}",
        "cameras.a.lines.l.in",
        "down",
        A + "    lines: {l: {In: down}}",
    ),
    "names keep their case": (A + "    fps: 1\n", "cameras.A.fps", "2", A + "    fps: 1\n  A:\n    fps: 2\n"),
    "new key": (
        A + "    fps: 1 # low\n\n# end",
        "cameras.a.eco",
        "on",
        A + "    fps: 1 # low\n    eco: on\n\n# end",
    ),
    "no last line end": ("device: a", "http", "true", "device: a\nhttp: true"),
    "empty file": ("# soon", "mqtt.host", "a", "# soon\nmqtt:\n  host: a\n"),
    "tabs": ("mqtt:\n\thost: a\n", "mqtt.tls.ca", "c", "mqtt:\n\thost: a\n\ttls:\n\t\tca: c\n"),
    "curly": ("mqtt: {username: ‘it’s’, host: a}", "mqtt.host", "b", "mqtt: {username: ‘it’s’, host: b}"),
    "curly key": ("a: {“it's”: “o'k”, b: 1}", "a.it's", "2", "a: {“it's”: 2, b: 1}"),
    "empty section": ("mqtt: # soon\nhttp:\n", "mqtt.host", "a", "mqtt: # soon\n  host: a\nhttp:\n"),
    "switch": ("http: true # on\n", "http.listen", "81", "http: # on\n  listen: 81\n"),
    "what true stood for": (
        A + "    save: true # all\n",
        "cameras.a.save.clips",
        "false",
        A + "    save: {pictures: true, clips: false} # all\n",
    ),
    "remove from true": (
        A + "    save: on",
        "cameras.a.save.clips",
        REMOVED,
        A + "    save: {pictures: true}",
    ),
    "save is off": (A + "    save: no", "cameras.a.save.clips", "yes", A + "    save:\n      clips: yes"),
    "mqtt stays off": ("mqtt: false", "mqtt.host", "a", "mqtt: {enabled: false, host: a}"),
    "rename": (
        "a:\n  b: # why\n    c: ${C} # how\n  d: 1",
        "a.b",
        Renamed("e"),
        "a:\n  e: # why\n    c: ${C} # how\n  d: 1",
    ),
    "rename in flow": ('a: {"b": 1, c: 2}', "a.b", Renamed("null"), 'a: {"null": 1, c: 2}'),
    "rename behind an alias": ("a: &z {b: 1}\nc: *z\n", "c.b", Renamed("d"), "a: &z {b: 1}\nc: {d: 1}\n"),
    "flow": ("mqtt: {host: a}\n", "mqtt.tls.ca", "x, y", 'mqtt: {host: a, tls: {ca: "x, y"}}\n'),
    "json": ('{"mqtt":{"host":"a"}}', "mqtt.host", "b", '{"mqtt":{"host": b}}'),
    "variables": ("device: ${A}\n", "mqtt.password", "${B}", 'device: ${A}\nmqtt:\n  password: "${B}"\n'),
    "the word null": ("device: a\n", "device", "null", 'device: "null"\n'),
    "text block": ("device: >-\n  a\n\nhttp: on\n", "device", "b", "device: b\n\nhttp: on\n"),
    "list of lines": (
        A + "    objects: # pets\n    - cat\n    # - fox\n    - dog\n    fps: 1\n",
        "cameras.a.objects",
        ["owl"],
        A + "    objects: [owl] # pets\n    # - fox\n    fps: 1\n",
    ),
    "section": (
        "mqtt:\n  host: a # here\n  port: 1 # odd\n  prefix: p\n",
        "mqtt",
        {"port": "2", "host": "a"},
        "mqtt:\n  host: a # here\n  port: 2 # odd\n",
    ),
    "remove": ("a: 1\n# why\nmqtt:\n  host: a # b\n\nb: 2\n", "mqtt", REMOVED, "a: 1\n# why\n\nb: 2\n"),
    "remove the last": ("http: # on\n  listen: 1\n", "http.listen", REMOVED, "http: {} # on\n"),
    "remove first in flow": ("mqtt: {host: a, port: 1}", "mqtt.host", REMOVED, "mqtt: {port: 1}"),
    "remove last in flow": ("mqtt: {host: a, port: 1}", "mqtt.port", REMOVED, "mqtt: {host: a}"),
    "alias": ("a: &z {b: 1}\nc: *z\n", "c.d", "2", "a: &z {b: 1}\nc: {b: 1, d: 2}\n"),
    "merge": (
        "a: &z {b: {c: 1}}\nd:\n  <<: *z\n",
        "d.b.e",
        "2",
        "a: &z {b: {c: 1}}\nd:\n  <<: *z\n  b: {c: 1, e: 2}\n",
    ),
}


@pytest.mark.parametrize(("before", "key", "value", "after"), CASES.values(), ids=CASES)
def test_only_that_key_changes(before, key, value, after):
    edited = edit(before, tuple(key.split(".")), value)
    assert (edited.text, edited.also_changed) == (after, [])


def test_a_value_keeps_its_anchor_and_those_who_share_it_are_named():
    edited = edit("a: &z [1]\nb: {c: *z}\n", ("a",), ["2"])
    assert (edited.text, edited.also_changed) == ("a: &z [2]\nb: {c: *z}\n", [("b", "c")])


@pytest.mark.parametrize(
    ("text", "key", "value", "reason"),
    [
        ("a: &z 1\nb: *z\n", "a", REMOVED, "an alias may need it"),
        ("a: &z {b: 1}\nc: {<<: *z}\n", "c.b", REMOVED, "comes from another part"),
        ("a: &z {b: 1}\nc: {<<: *z, b: 2}\n", "c.b", REMOVED, "cannot be changed safely"),
        ("history: false\n", "history.keep_days", "7", "history is off, and a key below it would turn it on"),
        ("mqtt: {tls: no}\n", "mqtt.tls.ca", "c", "set mqtt.tls to true first"),
        ("a: {b: 1, c: 2}\n", "a.b", Renamed("c"), "a.c is there already"),
        ("a: {b: 1}\n", "a.c", Renamed("d"), "no key a.c"),
        ("porch: 1\n", "proch", REMOVED, "no key proch; did you mean porch"),
        ("threshold: 0.4\n", "threshold.cat", "0.7", "threshold has no keys below it"),
    ],
)
def test_a_change_that_would_lose_something_is_refused(text, key, value, reason):
    with pytest.raises(ConfigError, match=reason):
        edit(text, tuple(key.split(".")), value)


def random_value(chance, depth):
    if depth and chance.random() < 0.6:
        return {name: random_value(chance, depth - 1) for name in chance.sample("abcd", chance.randint(0, 3))}
    words = ["x", "0.5", "a: b", "#1", "it's", "é", "a\nb", "[", "rtsp://h/p?a=1", "", "- a", "\\", '"']
    return chance.choice([chance.choice(words), chance.choices(words, k=2), [["0", "1"], ["1", "1"]]])


@pytest.mark.slow
def test_random_edits_of_every_layout_mean_what_they_should():
    chance = random.Random(1)
    for _ in range(150):
        data = {name: random_value(chance, 3) for name in "ab"}
        style = {"default_flow_style": chance.choice([True, False, None]), "indent": chance.choice([2, 4])}
        text = "# top\n" + yaml.safe_dump(copy.deepcopy(data), width=chance.choice([30, 200]), **style)
        key, holder = [chance.choice("abcd")], data
        while isinstance(holder.get(key[-1], {}), dict) and chance.random() < 0.7:
            holder = holder.setdefault(key[-1], {})
            key.append(chance.choice("abcd"))
        if key[-1] in holder and chance.random() < 0.4:
            value = REMOVED
            del holder[key[-1]]
        else:
            value = holder[key[-1]] = random_value(chance, 2)
        after = edit(text, tuple(key), value).text
        assert yaml.load(after, yaml.BaseLoader) == data, (text, key, value, after)
        assert after.startswith("# top\n")

"""The program of edged-save@.service, and what it refuses. PyYAML's loader judges what a file means."""

import hashlib
import json
import random
import subprocess
import sys
from contextlib import suppress

import pytest
import yaml

from edged.config.shapes import save
from edged.core.errors import EdgedError

AREA = [[0, 0], [1, 0], [1, 0.5]]
TEXT = """\
models:
  parts: {path: "${NOT_SET}"}
cameras:
  door:
    source: door.mp4 # a recording
    zones:
      porch: # by the steps
        points: [[0, 0], [1, 0], [1, 1], [0, 1]]
        classify: ${NOR_THIS} # taught in May
  yard:
    source: yard.mp4
"""


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "edged.yaml").write_text(TEXT)
    return path


def request(path, *changes, camera="door"):
    pairs = [[key.split("."), value] for key, value in changes]
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    return json.dumps({"sha256": sha256, "camera": camera, "changes": pairs}).encode()


def test_the_program_saves_with_no_variable_and_only_over_the_file_that_was_seen(path):
    def answer():
        program = [sys.executable, "-m", "edged.config.shapes", path]
        return json.loads(subprocess.check_output(program, input=asked))

    asked = request(
        path,
        ("zones.porch", "road"),
        ("zones.road.size_m", [20, 6.5]),
        ("lines.gate.points", [[0.5, 0], [0.5, 1]]),
        ("lines.gate.in", "left"),
        ("mask", [AREA]),
    )
    added = """\
        size_m: [20, 6.5]
    lines:
      gate:
        points: [[0.5, 0], [0.5, 1]]
        in: left
    mask: [[[0, 0], [1, 0], [1, 0.5]]]
"""
    saved = TEXT.replace("porch", "road").replace("  yard:", added + "  yard:")
    assert (answer(), path.read_text()) == ({}, saved)
    assert "was edited meanwhile" in answer()["refused"]
    assert path.read_text() == saved


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        *(
            (key, "a.py", "cannot be saved")
            for key in ("source", "model", "private", "zones", "Mask", "mask.0")
        ),
        *(
            (f"zones.porch.{key}", "a", "cannot be saved")
            for key in ("classify", "objects", "in", "points.0")
        ),
        ("zones.porch.classify", None, "cannot be saved"),
        ("zones.new", {"points": AREA, "classify": "other"}, "expected one value"),
        ("zones.porch", "${HOME}", "use at most 64 of"),
        ("zones.porch", "a\non_event: a.py:b", "use at most 64 of"),
        ("zones.<<", "a", "no request"),
        ("zones.*a.points", AREA, "no request"),
        ("zones.porch.points", [["${HOME}", 0], [1, 0], [1, 1]], "expected a number"),
        ("zones.porch.points", None, "expected a list"),
        ("zones.porch.size_m", [float("nan"), 1], "size_m: must"),
        ("lines.gate.in", "!!python/name:os.system", "must be 'left'"),
        ("region", "&a [0, 0, 1, 1]", "expected a list"),
        ("region", [0, 0, 1, 2], "not between 0 and 1"),
        ("ignore", [AREA] * 33, "limit of 32"),
    ],
)
def test_another_key_or_value_is_refused_with_all_that_came_with_it(path, key, value, reason):
    with pytest.raises(EdgedError, match=reason):
        save(path, request(path, ("mask", [AREA]), (key, value)))
    assert path.read_text() == TEXT


def test_no_camera_is_added(path):
    with pytest.raises(EdgedError, match="no camera named shed"):
        save(path, request(path, ("mask", [AREA]), camera="shed"))


def test_no_other_key_changes_by_an_anchor(path):
    path.write_text(text := TEXT.replace("door:", "door: &door") + "    <<: *door\n")
    with pytest.raises(EdgedError, match=r"cameras\.yard\.mask would change too"):
        save(path, request(path, ("mask", [AREA])))
    save(path, request(path, ("zones.porch", "road"), camera="yard"))
    cameras = yaml.safe_load(path.read_text())["cameras"]
    assert path.read_text().startswith(text)
    assert cameras["yard"]["zones"] == {"road": cameras["door"]["zones"]["porch"]}


@pytest.mark.slow
def test_no_request_changes_anything_but_shapes(path):
    def without_shapes(text):
        config = yaml.load(text, yaml.BaseLoader)
        for key in ("zones", "lines", "ignore", "mask", "region"):
            config["cameras"]["door"].pop(key, None)
        return config

    chance, texts = random.Random(1), set()
    names = ["porch", "null", "-", "---", "1", "source"]
    keys = ["mask", "region", "fps", "zones.{}", "lines.{}"]
    keys += ["zones.{}.points", "zones.{}.size_m", "lines.{}.in"]
    values = [None, *names, "up", AREA, [AREA], [], [0, 0, 1, 1], [1, "2"], {"a": 1}, True, 1e999, "${A}"]
    for _ in range(700):
        asked = bytearray(
            request(path, (chance.choice(keys).format(chance.choice(names)), chance.choice(values)))
        )
        if chance.random() < 0.2:
            asked[chance.randrange(len(asked))] = chance.randrange(256)
        with suppress(EdgedError):
            save(path, bytes(asked))
        texts.add(path.read_text())
    assert len(texts) > 20
    assert all(without_shapes(text) == without_shapes(TEXT) and "${A}" not in text for text in texts)

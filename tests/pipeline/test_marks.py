"""Marks: what they hide, what they never hide, and `edged mark`."""

import json
import time
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from edged.config.camera import CameraConfig
from edged.core.errors import EdgedError
from edged.events import marks
from edged.events.marks import Mark
from edged.imaging.motion import thumbnail
from edged.pipeline.marks import with_looks
from edged.pipeline.replay import replay
from edged.scene.appearance import Appearance
from scripts.conveyor.scene import MODEL, Conveyor
from scripts.scoring.clips import model_config
from tests.pipeline.rig import Rig
from tests.support import needs
from tests.support.commands import run, run_json
from tests.support.history import Board, event

BELT = Conveyor(seconds=8, fps=5)
PLACE = 260  # Pixels from the left.
LOOK = {"track": 7, "look": "0f" * 18, "look_box": (0.1, 0.2, 0.3, 0.4)}


def with_sticker(left=PLACE, t=0.0, seed=1, light=1.0):
    """The belt with a purple pattern on it, which the conveyor's model takes for a nut."""
    picture = BELT.picture(t)
    grays = np.random.default_rng(seed).integers(0, 160, (5, 4, 1)).astype(np.uint8)
    picture[100:260, left : left + 128] = grays.repeat(32, 0).repeat(32, 1) * np.uint8([1, 0, 1])
    return (picture * light).astype(np.uint8)


def told(rig, pictures):
    before = len(rig.told)
    for picture in pictures:
        rig.show(picture)
    return [each.type for each in rig.told[before:]]


def mark_of(appeared):
    return Mark(**vars(appeared) | {"id": "a-1", "time": "", "box": appeared.look_box})


@pytest.fixture
def marked(load):
    """A camera that has announced the sticker, and one that starts with the mark of it."""
    first, later = Rig(model := load(MODEL)), Rig(model)
    assert told(first, [with_sticker()] * 12) == ["appeared"]
    mark = mark_of(first.told[0])
    later.camera.set_marks([mark])
    return first, later, mark


def test_a_marked_thing_is_hidden_and_counted_in_any_light_until_the_mark_is_undone(marked):
    _, rig, _ = marked
    assert told(rig, [with_sticker()] * 15 + [with_sticker(light=0.75)] * 15) == []
    assert not any(report.prediction.detections for report in rig.reports)
    assert rig.camera.health()["suppressed"] == rig.camera.marks.suppressed["a-1"] >= 1
    rig.camera.set_marks([])
    assert told(rig, [with_sticker()] * 15) == ["appeared"]


def test_marking_ends_the_open_track_even_if_it_is_parked(marked):
    rig, _, mark = marked
    assert told(rig, [with_sticker()] * 75) == []
    rig.camera.set_marks([mark])
    assert told(rig, [with_sticker()] * 150) == ["left"]


def test_the_very_same_thing_is_announced_if_it_moves_there_and_for_as_long_as_it_stays(marked):
    _, rig, _ = marked
    coming = [BELT.picture(0)] * 5 + [with_sticker(left) for left in range(20, PLACE, 30)]
    assert told(rig, coming + [with_sticker()] * 300) == ["appeared"]
    assert rig.reports[-1].prediction.detections


def test_the_very_same_thing_is_announced_if_it_steps_out_right_there(marked):
    assert told(marked[1], [BELT.picture(0)] * 5 + [with_sticker()] * 300) == ["appeared"]


def test_the_marked_thing_is_announced_once_it_moves(marked):
    leaving = [with_sticker(left) for left in range(PLACE, 500, 20)]
    assert told(marked[1], [with_sticker()] * 15 + leaving) == ["appeared"]


@pytest.mark.parametrize("other", [{"left": 60}, {"seed": 5}])
def test_another_place_or_another_look_is_not_hidden(marked, other):
    assert "appeared" in told(marked[1], [with_sticker(**other)] * 15)


def test_a_mark_holds_for_its_own_camera_only(marked):
    _, rig, mark = marked
    rig.camera.set_marks([mark.model_copy(update={"camera": "yard"})])
    assert told(rig, [with_sticker()] * 15) == ["appeared"]


def test_nothing_is_hidden_on_command_since_nobody_is_seen_to_come(load, marked):
    rig = Rig(load(MODEL), fps="on_command")
    rig.camera.set_marks([marked[2]])
    rig.show(with_sticker())
    rig.camera.infer(lambda _: None)
    assert rig.show(with_sticker()).prediction.detections


def stored(folder, events, model=MODEL, labels=None, **camera):
    """A config whose history holds these events, and the events as it lists them."""
    board = Board(folder / "state", time.time())
    listed = board.add([replace(each, time=time.time()) for each in events])
    board.stop()
    config = {
        "state_dir": "state",
        "models": {"a": {"path": str(model), "threads": 1} | ({"labels": str(labels)} if labels else {})},
        "cameras": {"door": {"source": "0", **camera}},
    }
    (path := folder / "edged.yaml").write_text(yaml.safe_dump(config))
    return path, listed


def test_any_event_of_a_visit_marks_and_unmarks_it_with_no_daemon(tmp_path):
    events = [replace(event(0, "appeared"), **LOOK), replace(event(0, "left"), track=7)]
    path, (appeared, left) = stored(tmp_path, events)
    assert "look" not in run("events", "-c", path, "--json").stdout + json.dumps(appeared)
    assert left["id"] in run("events", "-c", path).stdout
    for each in (left, appeared):
        assert run("mark", "-c", path, each["id"], "wrong").exit_code == 0
    (mark,) = run_json("mark", "-c", path, "--list")
    assert (mark["id"], mark["track"], mark["box"]) == (left["id"], 7, [0.1, 0.2, 0.3, 0.4])
    assert "person #7" in run("mark", "-c", path, "--list").stdout
    assert (tmp_path / "state/marks.json").stat().st_mode & 0o777 == 0o600
    assert run("mark", "-c", path, "--undo", appeared["id"]).exit_code == 0
    assert run("mark", "-c", path, "--list").stderr == "Nothing is marked.\n"


def test_what_cannot_be_marked_is_refused_with_the_reason(tmp_path, monkeypatch):
    events = [
        *(replace(event(0, "appeared"), **LOOK | {"track": track}) for track in (7, 8)),
        replace(event(0, "appeared"), track=9),
        replace(event(0, "left"), track=10),
        replace(event(0, "changed"), track=None),
    ]
    path, listed = stored(tmp_path, events)
    first, second, old, pruned, label = (each["id"] for each in listed)
    for arguments, words in [
        (["nonsense\udcff\n", "wrong"], "the history has no event"),
        ([old, "wrong"], "mark a newer visit"),
        ([pruned, "wrong"], "no longer has the start"),
        ([label, "wrong"], "no tracked object"),
        (["--undo", first], "is not marked"),
        ([first], "give one of"),
        ([first, "right"], "wrong"),
        ([first, "wrong", "--list"], "give one of"),
    ]:
        result = run("mark", "-c", path, *arguments)
        assert result.exit_code and words in result.stderr
    monkeypatch.setattr(marks, "MAX_MARKS", 1)
    assert run("mark", "-c", path, first, "wrong").exit_code == 0
    assert "undo one" in run("mark", "-c", path, second, "wrong").stderr
    (file := tmp_path / "state/marks.json").write_text(damaged := file.read_text()[:-9])
    assert "is damaged" in run("mark", "-c", path, second, "wrong").stderr
    assert file.read_text() == damaged


@given(st.integers(0, 160), st.binary(max_size=4))
def test_a_spoilt_file_gives_marks_or_an_error(tmp_path, at, noise):
    mark = {"id": "a", "time": "", "camera": "c", "label": "l", "box": LOOK["look_box"], **LOOK}
    whole = json.dumps({"version": 1, "marks": [mark]}).encode()
    (tmp_path / marks.FILE_NAME).write_bytes(whole[:at] + noise + whole[at + len(noise) :])
    try:
        assert all(len(bytes.fromhex(each.look)) == 18 for each in marks.read_marks(tmp_path))
    except EdgedError as error:
        assert "is damaged" in str(error)


@pytest.mark.slow
def test_one_mark_ends_the_balloons_and_marks_on_people_hide_nobody(tmp_path, load):
    def is_balloons(box):
        return box[2] < 0.25 and box[3] - box[1] > 0.3 and box[3] < 0.6

    video, yolox = needs.shared("data/homes/shop-front.mp4"), model_config("yolox")
    camera = CameraConfig(source="0", objects=["person"])
    steps = replay("door", camera, load(yolox.path, labels=yolox.labels), video)
    events = [each for step in takewhile(lambda step: step.position_s < 15, steps) for each in step.events]
    pavement = {"pavement": {"points": [[0.25, 0.42], [1, 0.42]]}}
    path, listed = stored(tmp_path, events, yolox.path, yolox.labels, objects=["person"], lines=pavement)
    appeared = [each for each in listed if each["type"] == "appeared"]
    assert sum(is_balloons(each["box"]) for each in appeared) == 1 and len(appeared) >= 5
    for each in appeared:
        assert run("mark", "-c", path, each["id"], "wrong").exit_code == 0

    messages = run_json("replay", "-c", path, video)
    events = [each["payload"] for each in messages if each["topic"].endswith("/event")]
    assert not [each for each in events if is_balloons(each["box"])]
    crossings = sorted((each["position_s"], each["direction"]) for each in events if "direction" in each)
    true = [(3.6, "down"), (6.1, "down"), (12.6, "up"), (13.6, "down")]  # From homes/truth.json.
    assert crossings == [(pytest.approx(at_s, abs=1), direction) for at_s, direction in true]


@pytest.mark.slow
def test_people_are_announced_though_each_was_marked_wherever_they_walked_and_stood(load):
    video, model = needs.shared("data/clips/one-by-one-person-detection.mp4"), load(needs.shared(needs.SSD))
    camera, everywhere = CameraConfig(source="0", objects=["person"], fps=2), []
    for report in filter(None, (step.report for step in replay("door", camera, model, video))):
        appearance = Appearance(report.frame.picture, partial(thumbnail, report.frame.picture))
        seen = [replace(event(0, "appeared"), track=track.number) for track in report.tracks if track.number]
        everywhere += map(mark_of, with_looks(seen, report.tracks, appearance))
    assert len(everywhere) > 50
    steps = replay("door", camera, model, video, marks=everywhere[::2])
    appeared = [each.position_s for step in steps for each in step.events if each.type == "appeared"]
    assert appeared == pytest.approx([6.2, 23.0, 50.4, 74.8, 92.6, 123.8], abs=2)  # From the data's README.

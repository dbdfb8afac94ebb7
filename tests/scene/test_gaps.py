"""One visit stays one through a gap of less than `gone_s`, and two visits stay two."""

import numpy as np
import pytest

from edged.core.prediction import Detection
from tests.scene.watching import BLUE, RED, Watcher, painted, steps, thing
from tests.support.road import ROADS

GATE = {"gate": {"points": [[0.55, 0], [0.55, 1]]}}


@pytest.mark.parametrize("fps", [2, 5, 15])
@pytest.mark.parametrize("size", [0.05, 0.2, 0.45])
@pytest.mark.parametrize(
    ("tracking", "gap_s", "visits"),
    [({}, 3.5, 1), ({}, 6, 2), ({"gone_s": 30}, 25, 1), ({"gone_s": 2}, 3, 2)],
)
def test_gone_s_decides_whether_a_gap_ends_a_visit(fps, size, tracking, gap_s, visits):
    watcher, shape = Watcher(fps, tracking=tracking), {"width": size, "height": size}
    watcher.walk(steps(0.5 - size / 2, 0.5, 2 * fps), **shape)
    watcher.hold(gap_s)
    assert watcher.hold(2, thing(0.5, **shape))[0].track == visits
    assert len(watcher.of("appeared")) == visits


def test_one_who_has_long_stood_still_and_moves_a_step_unseen_keeps_their_visit():
    watcher = Watcher(tracking={})
    watcher.hold(12, thing(0.4))
    watcher.hold(3)
    assert watcher.hold(2, thing(0.6))[0].track == 1


def test_one_who_walks_on_behind_a_van_crosses_the_line_behind_it_once():
    watcher = Watcher(tracking={}, lines=GATE)
    for x in steps(0.1, 0.9, 41):
        watcher.look(*([] if 0.35 < x < 0.7 else [thing(x, height=0.15)]))
    assert watcher.story == ["appeared", "crossed right"]


@pytest.mark.parametrize(
    ("other", "colour"),
    [
        (thing(0.6), BLUE),
        (thing(0.6, label="dog"), RED),
        (thing(0.6, y=0.7, width=0.03, height=0.1), RED),
        (thing(0.9), RED),
    ],
    ids=["other colours", "other label", "other size", "far away"],
)
def test_another_object_neither_takes_the_visit_nor_crosses_the_line_between(other, colour):
    watcher = Watcher(tracking={}, lines=GATE)
    watcher.hold(2, thing(0.45), rgb=painted((thing(0.45), RED)))
    watcher.hold(3, rgb=painted())
    watcher.hold(2, other, rgb=painted((other, colour)))
    assert watcher.story[:2] == ["appeared", "appeared"] and not watcher.of("crossed")


@pytest.mark.parametrize("last_x", [0.95, 1.02], ids=["lost near the edge", "seen to leave"])
def test_one_who_comes_in_by_the_edge_is_a_new_visit(last_x):
    watcher = Watcher(tracking={})
    watcher.walk(steps(0.7, last_x, 15))
    watcher.hold(3)
    watcher.walk(steps(0.97, 0.7, 15))
    assert [event.track for event in watcher.of("appeared")] == [1, 2]


@pytest.mark.parametrize("fps", [3, 5, 10])
@pytest.mark.parametrize("kmh", [15, 40, 60])
def test_an_oncoming_car_does_not_carry_on_the_visit_of_one_that_has_receded(fps, kmh):
    watcher, places = Watcher(fps, tracking={}), np.arange(-17, 17, kmh / 3.6 / fps)
    for way, across in ((places, -1.5), (places[::-1], 1.5)):
        for along in way:
            box = np.clip(ROADS["along"].box(along, across), 0, 1)
            watcher.look(Detection("car", 0, 0.8, tuple(box.tolist())))
        watcher.hold(3)
    assert len(watcher.of("appeared")) == 2


def test_a_stray_box_nearby_does_not_prolong_a_visit():
    watcher = Watcher(tracking={})
    watcher.hold(2, thing(0.5))
    watcher.hold(3)
    watcher.look(thing(0.7))
    watcher.hold(2)
    assert [event.duration_s for event in watcher.of("left")] == pytest.approx([1.8])

"""Speeds in a zone of known size. The truth is how the boxes or the clip were made."""

import json
from random import Random

import numpy as np
import pytest
import yaml

from edged.core.prediction import Detection
from tests.scene.watching import Watcher, camera, steps, thing
from tests.support import process
from tests.support.catalog import yolox_int8
from tests.support.road import ROADS, SPEEDS_KMH

FLAT = {"points": [[0, 0.5], [1, 0.5], [1, 1], [0, 1]], "size_m": [20, 6]}  # From edge to edge.


def speeds(watcher):
    watcher.hold(3)
    return [event.speed_kmh for event in watcher.of("exited")]


def driven(road, places, fps=5, jitter=0.0):
    watcher, rng = Watcher(fps, zones={"road": road.zone}), Random(1)
    for along in places:
        box = np.array(road.box(along))
        box += np.tile(box[2:] - box[:2], 2) * [rng.gauss(0, jitter) for _ in box]
        watcher.look(Detection("car", 0, 0.8, tuple(box.clip(0, 1).tolist())))
    return speeds(watcher)


@pytest.mark.parametrize("view", ROADS)
@pytest.mark.parametrize("fps", [3, 5, 25])
def test_a_solid_car_has_its_speed_from_any_side(view, fps):
    for kmh in SPEEDS_KMH[:: 1 if fps < 25 else 5]:
        places = np.arange(-17, 17, kmh / 3.6 / fps)
        assert driven(ROADS[view], places, fps, jitter=0.01) == [pytest.approx(kmh, rel=0.05)]


@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize("turn", [1, -1])
def test_the_corners_may_start_anywhere_and_go_round_either_way(first, turn):
    points = [FLAT["points"][(first + turn * step) % 4] for step in range(4)]
    watcher = Watcher(
        zones={"a": {"points": points, "size_m": [20, 6][:: 1 if points[0][1] == points[1][1] else -1]}}
    )
    watcher.walk(steps(0.1, 0.9, 11))
    assert speeds(watcher) == [pytest.approx(16 / 2 * 3.6)]


@pytest.mark.parametrize("region", [(0, 0, 1, 1), (0.2, 0, 0.8, 1)])
def test_a_box_that_the_edge_cuts_does_not_slow_its_object(region):
    watcher = Watcher(zones={"a": FLAT}, region=region)
    for x in steps(region[0] - 0.08, region[2] + 0.08, 21):
        box = max(x - 0.1, region[0]), 0.6, min(x + 0.1, region[2]), 0.8
        watcher.look(Detection("car", 0, 0.8, box))
    assert speeds(watcher) == [pytest.approx((region[2] - region[0] + 0.16) * 20 / 4 * 3.6)]


@pytest.mark.parametrize("kmh", SPEEDS_KMH)
@pytest.mark.parametrize("hedge", [0.6, 0.7])
def test_a_car_that_goes_behind_a_hedge_is_not_taken_for_slower(kmh, hedge):
    watcher = Watcher(zones={"road": ROADS["across"].zone})
    for along in np.arange(-17, 17, kmh / 18):
        x0, y0, x1, y1 = np.clip(ROADS["across"].box(along), 0, (hedge, 1, hedge, 1)).tolist()
        watcher.look(*[Detection("car", 0, 0.8, (x0, y0, x1, y1))] * (x1 - x0 > 0.05))
    assert speeds(watcher) == [pytest.approx(kmh, rel=0.05)]


def test_an_object_whose_feet_are_below_the_frame_has_no_speed():
    watcher = Watcher(zones={"a": FLAT})
    watcher.walk(steps(0.1, 0.9, 11), y=1.1)
    assert speeds(watcher) == [None]


@pytest.mark.parametrize("view", ROADS)
def test_a_track_that_is_lost_halfway_has_the_speed_of_what_was_seen(view):
    # The box of a solid car reads low when seen aslant, and most of all in this nearer half.
    assert driven(ROADS[view], np.arange(-14, 0, 30 / 18)) == [pytest.approx(30, rel=0.06)]


@pytest.mark.parametrize("places", [[5, 5.3, 5.6, 5.9], [0] * 40])
def test_a_track_that_is_too_short_has_no_speed(places):
    assert driven(ROADS["along"], places, jitter=0.01) == [None]


def test_a_way_that_turns_back_counts_in_full_and_a_stop_does_not():
    watcher = Watcher(zones={"a": FLAT})
    watcher.walk(steps(0.1, 0.9, 81) + [0.9] * 200 + steps(0.9, 0.1, 81))
    assert speeds(watcher) == [pytest.approx(3.6, rel=0.1)]


def test_what_was_seen_before_a_long_gap_is_not_mixed_into_the_speed():
    watcher = Watcher(zones={"a": FLAT})
    watcher.walk(steps(0.2, 0.5, 31))
    watcher.look(thing(0.52), after_s=2.4)
    watcher.walk(steps(0.56, 0.92, 10))
    assert speeds(watcher) == [pytest.approx(8 / 2 * 3.6)]


def test_a_stay_during_which_the_size_is_edited_has_no_speed():
    watcher = Watcher(zones={"a": FLAT})
    watcher.walk(steps(0.1, 0.5, 11))
    watcher.scene.configure(camera(zones={"a": FLAT | {"size_m": [40, 6]}}))
    watcher.walk(steps(0.54, 0.9, 10))
    assert speeds(watcher) == [None]


def test_only_the_stay_in_which_an_object_was_found_says_so():
    halves = {
        name: {"points": [[x, 0.5], [x + 0.4, 0.5], [x + 0.4, 1], [x, 1]]}
        for name, x in (("a", 0), ("b", 0.6))
    }
    watcher = Watcher(zones=halves)
    watcher.hold(3, thing(0.2))
    watcher.walk(steps(0.2, 0.8, 20))
    assert [
        (event.zone, event.already_there, event.found_inside) for event in watcher.events if event.zone
    ] == [
        *[("a", True, True)] * 2,
        ("b", True, None),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("view", ROADS)
def test_a_replay_with_a_real_model_gives_each_speed_within_5_percent(tmp_path, view):
    video = ROADS[view].film(tmp_path / "road.mp4")
    street = {"source": str(video), "merge": {"vehicle": ["car", "truck", "bus"]}, "objects": ["vehicle"]}
    config = {
        "models": {"detector": {"path": str(yolox_int8())}},
        "cameras": {"street": street | {"zones": {"road": ROADS[view].zone}}},
    }
    (tmp_path / "edged.yaml").write_text(yaml.safe_dump(config))
    lines = process.edged("replay", "-c", tmp_path / "edged.yaml", video, "--json").stdout.splitlines()
    payloads = [json.loads(line)["payload"] for line in lines]
    found = [each.get("speed_kmh") for each in payloads if each.get("type") == "exited"]
    print(view, found)
    assert found == pytest.approx(SPEEDS_KMH, rel=0.05)

"""Which frames are inferred, on made pictures at five a second."""

import cv2
import numpy as np
import pytest

from edged.config.camera import CameraConfig
from edged.core.events import Track
from edged.core.frame import DecodeMode, Frame, Picture
from edged.core.geometry import WHOLE, share_inside
from edged.core.prediction import Detection, Prediction
from edged.pipeline.gate import Gate
from edged.pipeline.zoom import fused
from edged.scene.scene import Scene

ROOM = cv2.resize(np.random.default_rng(0).integers(40, 160, (18, 32), np.uint8), (1920, 1080))
CHROMA = np.full((540, 960), 128, np.uint8)


def with_things(*boxes):
    luma = ROOM.copy()
    for x0, y0, x1, y1 in boxes:
        luma[round(y0 * 1080) : round(y1 * 1080), round(x0 * 1920) : round(x1 * 1920)] = 235
    return luma


class Watch:
    def __init__(self, task="detect", **keys):
        self.gate, self.count = Gate(CameraConfig(source="0", **keys), task), 0
        self.scene = Scene("room", CameraConfig(source="0"))
        assert self.see(ROOM) == (WHOLE,)

    def see(self, luma, tracks=(), decode_mode=DecodeMode.FULL, rotate=0):
        picture = Picture((luma, CHROMA, CHROMA), rotate)
        frame = Frame(self.count, self.count / 5, 0, 0, lambda: picture, decode_mode)
        self.count += 1
        self.scene.tracks = tracks
        plan = self.gate.consider(frame, self.scene, (300, 300))
        if plan and plan.regions:
            self.gate.accept(plan)
        return plan.regions if plan else ()


def test_a_still_scene_is_looked_at_every_ten_seconds_and_no_more():
    watch = Watch()
    plans = [0] + [index for index in range(1, 200) if watch.see(ROOM)]
    assert all(25 <= gap <= 50 for gap in np.diff([*plans]))
    assert plans[-1] >= 150
    assert watch.gate.decode_mode is DecodeMode.CHEAP


def test_noise_and_changing_light_are_no_motion():
    watch, random = Watch(), np.random.default_rng(1)
    for gain in (1.0, 1.1, 0.9, 1.15, 1.0):
        noisy = ROOM * gain + random.normal(0, 12, ROOM.shape)
        assert watch.see(noisy.clip(0, 255).astype(np.uint8)) == ()


def test_a_light_switched_on_is_looked_at_once():
    watch, lit = Watch(), cv2.convertScaleAbs(ROOM, alpha=1.55)
    assert [WHOLE in watch.see(lit) for _ in range(3)] == [True, False, False]


def test_slow_motion_adds_up():
    watch = Watch(zoom=False)
    watch.see(with_things((0.2, 0.2, 0.4, 0.8)))
    assert any(watch.see(with_things((0.2 + step / 1920, 0.2, 0.4 + step / 1920, 0.8))) for step in range(8))


def test_motion_in_an_ignored_area_counts_for_nothing():
    watch = Watch(ignore=[[[0, 0], [0.5, 0], [0.5, 1], [0, 1]]])
    assert not watch.see(with_things((0.1, 0.1, 0.4, 0.9)))
    assert watch.see(with_things((0.6, 0.1, 0.9, 0.9)))


@pytest.mark.parametrize(("rotate", "upright"), [(0, (0.1, 0.2, 0.12, 0.26)), (90, (0.74, 0.1, 0.8, 0.12))])
def test_a_small_change_gets_a_crop_at_native_resolution(rotate, upright):
    watch = Watch()
    watch.see(ROOM, rotate=rotate)
    (crop,) = watch.see(with_things((0.1, 0.2, 0.12, 0.26)), rotate=rotate)
    width, height = (1080, 1920) if rotate else (1920, 1080)
    assert share_inside(upright, crop) == pytest.approx(1)
    assert ((crop[2] - crop[0]) * width, (crop[3] - crop[1]) * height) == pytest.approx((300, 300))


def test_many_small_tracks_cost_two_inferences_a_frame_and_each_has_its_turn():
    boxes = [(x, y, x + 0.02, y + 0.05) for x in (0.05, 0.5, 0.9) for y in (0.05, 0.85)]
    tracks = [Track(None, "bird", 0.6, box, undecided=True) for box in boxes]
    watch = Watch()
    plans = [watch.see(with_things(*boxes), tracks) for _ in boxes]
    assert {len(regions) for regions in plans} == {2}
    crops = [region for regions in plans for region in regions if region != WHOLE]
    assert all(any(share_inside(box, crop) > 0.99 for crop in crops) for box in boxes)


@pytest.mark.parametrize(("count", "speed"), [(1, 0.1), (3, 0), (3, 0.02), (4, 0.02)])
def test_scattered_objects_that_only_a_crop_shows_each_come_and_go_once(count, speed):
    config = CameraConfig(source="0")
    gate, scene, events = Gate(config, "detect"), Scene("sky", config), []
    starts = [(0.05, 0.05, speed), (0.9, 0.85, -speed), (0.05, 0.5, speed), (0.9, 0.3, -speed)][:count]
    for index in range(80):
        t = index / 5
        boxes = [(x + v * t, y, x + v * t + 0.02, y + 0.05) for x, y, v in starts if 1 <= t < 8]
        picture = Picture((with_things(*boxes), CHROMA, CHROMA))
        frame = Frame(index, t, 0, 0, lambda picture=picture: picture)
        if (plan := gate.consider(frame, scene, (300, 300))) and plan.regions:
            gate.accept(plan)
            crops = [region for region in plan.regions if region != WHOLE]
            found = [Detection("bird", 0, 0.8, b) for c in crops for b in boxes if share_inside(b, c) > 0.9]
            events += scene.update(Prediction("detect", tuple(found)), t, t, plan.regions)[1]
    assert [event.type for event in events] == ["appeared"] * count + ["left"] * count


@pytest.mark.parametrize(("share", "wait_s"), [(0.05, 4.0), (0.1, 2.0), (0.4, 0.5), (1.0, 0.2)])
def test_the_more_of_a_track_has_changed_the_sooner_it_is_looked_at(share, wait_s):
    box = (0.4, 0.2, 0.6, 0.9)
    watch, tracks, standing = Watch(), [Track(1, "person", 0.8, box)], with_things(box)
    watch.see(standing)
    moved = standing.copy()
    moved[216 : 216 + round(756 * share), 768:1152] = 20
    waited_s = next(frames / 5 for frames in range(1, 50) if watch.see(moved, tracks))
    assert waited_s == pytest.approx(wait_s, rel=0.1, abs=0.21)


def test_a_change_away_from_every_track_cannot_wait():
    box = (0.4, 0.2, 0.6, 0.9)
    watch = Watch()
    watch.see(with_things(box))
    assert watch.see(with_things(box, (0.8, 0.5, 0.83, 0.6)), [Track(1, "person", 0.8, box)])


def test_someone_who_passes_in_front_of_a_parked_bus_is_looked_at_at_once():
    bus = (0.2, 0.2, 0.8, 0.8)
    watch, tracks, parked = Watch(), [Track(1, "bus", 0.8, bus)], with_things(bus)
    for _ in range(40):
        watch.see(parked, tracks)
    for x in (800, 840, 880):
        passing = parked.copy()
        passing[500:670, x : x + 70] = 30
        assert watch.see(passing, tracks)


def leaves(random, *boxes):
    """The left half is a fine pattern that is new in every frame."""
    luma = ROOM.copy()
    luma[:, :960] = np.kron(random.integers(60, 140, (135, 120), np.uint8), np.ones((8, 8), np.uint8))
    return np.where(with_things(*boxes) == 235, 235, luma)


@pytest.fixture
def windy():
    """A gate that has watched the leaves for 10 s, and has just inferred a frame."""
    watch, random = Watch(zoom=False), np.random.default_rng(2)
    for _ in range(50):
        watch.see(leaves(random))
    next(True for _ in range(10) if watch.see(leaves(random)))
    return watch, random


def test_leaves_are_looked_at_once_a_second(windy):
    watch, random = windy
    assert 4 <= sum(bool(watch.see(leaves(random))) for _ in range(25)) <= 5


@pytest.mark.parametrize("x", [0.2, 0.7], ids=["among the leaves", "beside them"])
def test_someone_who_comes_into_a_windy_scene_is_looked_at_at_once(windy, x):
    watch, random = windy
    assert watch.see(leaves(random, (x, 0.4, x + 0.06, 0.7)))


def test_an_area_that_has_calmed_down_is_watched_as_before(windy):
    watch, random = windy
    calm = leaves(random)
    for _ in range(40):
        watch.see(calm)
    stirred = calm.copy()
    stirred[400:440, 400:440] += 30
    assert watch.see(stirred)


def test_the_parts_on_a_busy_belt_do_not_become_a_restless_area():
    watch = Watch(zoom=False)
    places = [[(x + step * 0.07) % 0.9 for x in (0, 0.3, 0.6)] for step in range(75)]
    assert all(watch.see(with_things(*((x, 0.45, x + 0.1, 0.6) for x in xs))) for xs in places)


@pytest.mark.parametrize("motion", [True, False])
def test_a_bush_gets_its_crops_while_something_else_keeps_the_model_busy(motion):
    watch, random, bush, crops = Watch(motion=motion), np.random.default_rng(3), (0.05, 0.1, 0.09, 0.16), []
    for step in range(125):
        x = 0.3 + step * 0.005
        luma = with_things((x, 0.8, x + 0.03, 0.88))
        luma[108:172, 96:176] = np.kron(random.integers(60, 140, (8, 10)), np.ones((8, 8)))
        regions = watch.see(luma, [Track(1, "dog", 0.8, (x - 0.005, 0.8, x + 0.03, 0.88), speed=2)])
        crops.append(any(region != WHOLE and share_inside(bush, region) > 0.9 for region in regions))
    assert any(crops[50:])


def test_a_classifier_learns_no_restless_area():
    watch, random = Watch("classify"), np.random.default_rng(2)
    assert all(watch.see(leaves(random)) for _ in range(50))


def test_someone_who_never_keeps_still_does_not_become_a_restless_area():
    watch, random = Watch(zoom=False), np.random.default_rng(2)
    tracks = [Track(1, "person", 0.8, (0.0, 0.0, 0.5, 1.0))]
    plans = [bool(watch.see(leaves(random), tracks)) for _ in range(75)]
    assert sum(plans[-25:]) >= 12


@pytest.mark.parametrize(
    ("eco", "idle", "plan"), [(False, DecodeMode.CHEAP, (WHOLE,)), (True, DecodeMode.KEYFRAMES, ())]
)
def test_a_change_wakes_the_source_and_a_lone_keyframe_waits_for_the_frames_before_it(eco, idle, plan):
    watch, visited = Watch(eco=eco), with_things((0.4, 0.2, 0.6, 0.9))
    for _ in range(20):
        watch.see(ROOM)
    assert watch.gate.decode_mode is idle
    assert (watch.see(visited, decode_mode=idle), watch.gate.decode_mode) == (plan, DecodeMode.FULL)
    assert bool(watch.see(visited)) == eco


def test_a_lone_speck_is_inferred_and_wakes_the_source_only_if_it_moves():
    watch = Watch()
    for _ in range(20):
        watch.see(ROOM)
    for x, decode_mode in ((0.5, DecodeMode.CHEAP), (0.51, DecodeMode.FULL)):
        assert watch.see(with_things((x, 0.5, x + 0.015, 0.53)), decode_mode=DecodeMode.CHEAP)
        assert watch.gate.decode_mode is decode_mode


@pytest.mark.parametrize(("step", "inferences"), [(1, 2), (3, 1)])
def test_a_camera_that_is_behind_spends_no_crop_beside_a_large_change(step, inferences):
    watch, small = Watch(), (0.05, 0.05, 0.07, 0.1)
    for x in (0.3, 0.5, 0.7):
        watch.count += step - 1
        regions = watch.see(with_things((x, 0.3, x + 0.2, 0.9), small), [Track(1, "bird", 0.6, small)])
    assert len(regions) == inferences


def test_an_object_that_two_regions_show_keeps_its_better_box_and_its_neighbour_stays():
    def person(x, score):
        return Detection("person", 0, score, (x, 0.1, x + 0.04, 0.2))

    whole, crop = [person(0.1, 0.6)], [person(0.105, 0.8), person(0.12, 0.7)]
    assert fused(whole, crop) == tuple(crop)

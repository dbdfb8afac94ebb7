"""The view check on real scenes, under changes of light that must pass and faults that must not."""

from dataclasses import replace
from functools import cache

import av
import cv2
import numpy as np
import pytest

from edged.core.frame import Frame, Picture
from edged.core.view import ViewStatus
from edged.imaging.motion import thumbnail
from edged.pipeline.view_check import ViewCheck
from tests.support import needs

SCENES = ["door-overhead", "kitti17", "motorway", "pets09", "street", "tiny-road", "tud-campus"]
SCENES += ["tud-stadtmitte", "wind"]
RECORDINGS = [f"scenes/{name}" for name in SCENES]
RECORDINGS += [f"clips/{name}" for name in ("busy720", "far1080", "one-by-one-person-detection", "still1080")]
HOMES_AND_DOORS = [f"doors/{name}" for name in ("lobby", "patio", "plaza")]
HOMES_AND_DOORS += [
    f"homes/{name}" for name in ("bus-door", "field", "hall-light", "ir-fox", "porch", "shaking")
]
HOMES_AND_DOORS += ["homes/shop-front", "homes/snow"]
FAULT_AT_S = 15


@cache
def recording(name):
    """A small gray picture of each second."""
    pictures = []
    with av.open(needs.shared(f"data/{name}.mp4")) as video:
        for frame in video.decode(video=0):
            if frame.time >= len(pictures):
                pictures.append(thumbnail(Picture((frame.to_ndarray(format="rgb24"),))).astype(np.float32))
    return pictures


@pytest.fixture(scope="module")
def street():
    gray = cv2.imread(str(needs.shared("data/images/parked_cars.bmp")), cv2.IMREAD_GRAYSCALE)
    return [cv2.resize(gray, (320, 180), interpolation=cv2.INTER_AREA).astype(np.float32)]


def frame_of(gray, position_s):
    """With sensor noise, and a clock that the camera burns in."""
    noise = np.random.default_rng(int(position_s)).normal(0, 0.7, gray.shape)
    luma = np.clip(gray + noise, 0, 255).astype(np.uint8)
    for colour, thickness in ((0, 3), (255, 1)):
        place, scale = (3, luma.shape[0] // 11), luma.shape[1] / 900
        cv2.putText(luma, f"2026-01-05 12:00:{position_s % 60:02.0f}", place, 0, scale, colour, thickness)
    return Frame(0, position_s, 0.0, 0.0, lambda: Picture((luma,) * 3, full_range=True))


def watch(pictures, change=lambda gray, _: gray, seconds=range(0, 76, 2), check=None):
    """The views that are announced. `change(gray, seconds since then)` applies from FAULT_AT_S on."""
    check, views = check or ViewCheck(), []
    for second in seconds:
        gray, before = pictures[second % len(pictures)], check.status
        check.observe(frame_of(change(gray, second - FAULT_AT_S) if second >= FAULT_AT_S else gray, second))
        if check.status != before:
            views.append(check.status.view)
    return views


def beam(gray):
    """The light of a lamp beside the camera, from 1 in the foreground to 0 far away."""
    y, x = np.indices(gray.shape) / np.reshape(gray.shape, (2, 1, 1))
    return np.exp(-7 * ((x - 0.5) ** 2 + (y - 0.8) ** 2))


def vignette(gray):
    y, x = np.indices(gray.shape) / np.reshape(gray.shape, (2, 1, 1))
    return np.cos(1.5 * np.hypot(x - 0.5, y - 0.5)) ** 4


def turned(gray, by):
    shift = np.float32([[1, 0, by * gray.shape[1]], [0, 1, 0]])
    return cv2.warpAffine(gray, shift, gray.shape[::-1], borderMode=cv2.BORDER_REFLECT)


def defocused(gray, by=0.02):
    return cv2.GaussianBlur(gray, (0, 0), by * gray.shape[1])


def grain(gray, second):
    return cv2.resize(np.random.default_rng(second).normal(0, 3, (30, 40)), gray.shape[::-1])


HARMLESS = {
    "dusk": lambda gray, s: gray * max(0, 1 - s / 60),
    "haze": lambda gray, _: gray * 0.3 + 90,
    "glare": lambda gray, _: np.minimum(gray * 2.5, 255),
    "infrared": lambda gray, _: defocused((abs(gray - 90) * 1.8 + 45) * beam(gray), 0.003),
    "washed-out infrared": lambda gray, _: defocused((gray * 0.4 + 110) * vignette(gray), 0.002),
    "night with a lamp": lambda gray, _: gray * (0.25 + 3 * beam(gray) ** 4),
    "night at full gain": lambda gray, s: gray * 0.05 + 35 + grain(gray, s),
    "sway": lambda gray, s: turned(gray, 0.02 * np.sin(s)),
    "a parked lorry": lambda gray, _: np.where(np.indices(gray.shape)[1] < gray.shape[1] * 0.6, 150, gray),
    "a passing train": lambda gray, s: gray * 0 + 150 if s < 25 else gray,
}
FAULTS = {
    "taped over": (lambda gray, _: gray * 0 + 12, "dark"),
    "painted over": (lambda gray, _: 100 + 40 * beam(gray), "blurred"),
    "out of focus": (lambda gray, _: defocused(gray), "blurred"),
    "nudged": (lambda gray, _: turned(gray, 0.06), "moved"),
    "knocked": (lambda gray, _: turned(gray, 0.3), "moved"),
    "turned away": (lambda gray, _: cv2.resize(elsewhere(), gray.shape[::-1]), "moved"),
}


@cache
def elsewhere():
    gray = cv2.imread(str(needs.shared("data/images/bus.jpg")), cv2.IMREAD_GRAYSCALE)
    return cv2.resize(gray, (320, 240), interpolation=cv2.INTER_AREA).astype(np.float32)


def assert_only_faults_are_told(pictures, missed=()):
    alarms = {name: set(watch(pictures, change)) - {"ok", "dark"} for name, change in HARMLESS.items()}
    assert alarms == {name: set() for name in HARMLESS}
    told = {name: watch(pictures, change) for name, (change, _) in FAULTS.items()}
    assert told == {name: [] if name in missed else [view] for name, (_, view) in FAULTS.items()}


def test_faults_are_told_within_a_minute_and_changes_of_light_are_not(street):
    assert_only_faults_are_told(street)


@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDINGS)
def test_the_same_holds_on_real_scenes(name):
    pictures = recording(name)
    assert watch(pictures, seconds=range(max(76, len(pictures)))) == []
    # A bare floor under a crowd has too few landmarks for their absence to mean anything.
    assert_only_faults_are_told(pictures, missed=["turned away"] if "door-overhead" in name else [])


def test_a_camera_that_is_turned_back_is_right_again(street):
    views = watch(street, lambda gray, s: turned(gray, 0.2) if s < 100 else gray, range(0, 180, 2))
    assert views == ["moved", "ok"]


def test_a_move_in_the_night_is_told_in_the_morning(street):
    views = watch(street, lambda gray, s: gray * 0 if s < 60 else turned(gray, 0.2), range(0, 136, 2))
    assert views == ["dark", "moved"]


def test_a_camera_that_starts_in_the_dark_learns_its_view_at_dawn(street):
    def day(_, s):
        return turned(street[0], 0 if s < 100 else 0.2) * (s > 40)

    assert watch([street[0] * 0], day, range(0, 176, 2)) == ["dark", "ok", "moved"]


def test_an_accepted_view_is_the_right_one_from_then_on(street):
    check, moved = ViewCheck(), lambda gray, _: turned(gray, 0.2)
    assert (watch(street, moved, check=check), bool(check.problem)) == (["moved"], True)
    check.accept()
    assert (check.status.view, check.problem) == ("ok", None)
    assert watch(street, moved, range(76, 150, 2), check) == []
    assert watch(street, seconds=range(150, 210, 2), check=check) == ["moved"]


def test_a_view_that_wavers_between_two_faults_is_told(street):
    views = watch(street, lambda gray, s: defocused(gray) if s % 4 == 1 else turned(gray, 0.2))
    assert views in (["blurred"], ["moved"])


def test_a_slow_camera_is_judged_as_soon_and_never_on_one_frame(street):
    assert watch(street, lambda gray, _: defocused(gray), range(0, 76, 4)) == ["blurred"]
    once = [*range(0, 14, 2), 3600, 7200, 10800]
    assert watch(street, lambda gray, s: defocused(gray) if s < 3600 else gray, once) == []


def test_a_scene_in_which_nothing_stands_still_never_moves():
    rng = np.random.default_rng(0)
    water = [cv2.resize(rng.uniform(40, 200, (45, 80)), (320, 180)) for _ in range(76)]
    assert watch(water) == []


@pytest.mark.parametrize("shape", [(1, 1), (16, 16), (2, 900), (900, 3)])
def test_any_shape_of_picture_is_taken(shape):
    assert watch([np.full(shape, 128.0)], seconds=range(0, 12, 2)) == []


def test_frames_between_samples_are_not_even_converted(street):
    check = ViewCheck()
    check.observe(frame_of(street[0], 0))
    check.observe(Frame(1, 1.9, 0.0, 0.0, lambda: pytest.fail("the picture was made")))


def painted(shade, share=0.75):
    return lambda gray, _: np.where(np.indices(gray.shape)[1] < gray.shape[1] * share, shade, gray)


MINUTES = [*range(0, 16, 2), *range(16, 130, 6)]


@pytest.mark.parametrize("shade", [5, 45, 128, 250])
def test_paint_over_most_of_the_lens_is_a_cover_from_when_it_came_until_it_is_accepted(street, shade):
    check = ViewCheck()
    assert watch(street, painted(shade), MINUTES, check) == ["covered"]
    assert (check.status.position_s, "edged accept-view" in check.problem) == (16, True)
    check.accept()
    assert (watch(street, painted(shade), range(130, 260, 6), check), check.status.view) == ([], "ok")


def test_a_cover_lasts_through_a_night_and_a_restart_and_ends_when_it_is_wiped_off(street):
    def days(gray, s):
        return gray if s > 235 else painted(5)(gray, s) * (not 120 < s < 180)

    first = ViewCheck()
    assert watch(street, days, MINUTES, first) == ["covered"]
    second = ViewCheck(first.learnt, "covered")
    assert watch(street, days, range(130, 300, 6), second) == ["ok"]
    assert second.status.position_s == 256


def van(gray, _):
    """As large as the paint, and in focus."""
    side = cv2.resize(elsewhere(), gray.shape[::-1])
    return np.where(np.indices(gray.shape)[1] < gray.shape[1] * 0.75, side, gray)


def lamp(gray):
    return np.indices(gray.shape)[1] >= gray.shape[1] * 0.75


NO_COVERS = {name: change for name, change in HARMLESS.items() if name != "glare"} | {
    "a van": van,
    "a lorry at the lights": lambda gray, s: painted(150)(gray, s) if s < 70 else gray,
    "dusk around a lamp": lambda gray, s: np.where(lamp(gray), gray, gray * max(0, 1 - s / 40) ** 3),
    "the light goes off": lambda gray, _: gray * 0.5 * lamp(gray),
}


@pytest.mark.parametrize("name", NO_COVERS)
def test_vehicles_and_changes_of_light_are_no_cover(street, name):
    assert "covered" not in watch(street, NO_COVERS[name], range(0, 170, 2 if "dusk" in name else 4))


@pytest.mark.slow
@pytest.mark.parametrize("name", HOMES_AND_DOORS)
def test_homes_and_doors_raise_no_alarm_until_they_are_painted(name):
    assert watch(recording(name), seconds=range(0, 140, 4)) == []
    assert watch(recording(name), painted(120), MINUTES) == ["covered"]


def after_jpegs(picture_at, seconds=range(120), check=None):
    """The status after frames that stand alone, of which equal numbers from `picture_at` are equal."""
    check = check or ViewCheck()
    for second in seconds:
        check.observe(replace(frame_of(*picture_at(second)), position_s=second, stands_alone=True))
    return check.status


def test_the_same_jpeg_for_minutes_is_frozen_from_the_first_until_another_comes(street):
    check = ViewCheck()
    assert after_jpegs(lambda s: (street[0], min(s, 15)), check=check) == ViewStatus("frozen", 15)
    check.accept()
    assert "the same picture" in check.problem
    assert after_jpegs(lambda s: (street[0], s), range(120, 160), check) == ViewStatus("ok", 120)


def test_a_slow_webcam_a_short_loop_and_a_black_night_are_not_frozen(street):
    assert after_jpegs(lambda s: (street[0], s // 50), range(0, 200, 4)).view == "ok"
    assert after_jpegs(lambda s: (street[0], s % 2)).view == "ok"
    assert after_jpegs(lambda _: (street[0] * 0, 0), range(0, 200, 4)).view == "dark"


def test_the_night_is_not_dark_while_it_shows_as_much_as_when_the_model_saw():
    yard, check = recording("homes/night-yard"), ViewCheck()
    assert watch(yard, check=check) == ["dark"]
    check.saw_objects(75)
    assert watch(yard, seconds=range(76, 200, 2), check=check) == ["ok"]
    assert check.status.position_s == 75
    taped = FAULTS["taped over"][0]
    assert watch(yard, taped, range(200, 240, 2), check) == ["dark"]
    check.saw_objects(239)  # A model can be sure of something in noise.
    assert watch(yard, taped, range(240, 280, 2), check) == []

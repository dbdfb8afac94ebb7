"""A masked area is blank in the planes, for every model, and for the gate and the view check."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.camera import CameraConfig
from edged.core.frame import Frame, Picture
from edged.imaging.fit import to_rgb
from edged.imaging.mask import masked, masked_frame
from edged.model.model import Model
from edged.outputs.media.jobs import Clip, Still
from edged.pipeline.replay import replay
from edged.pipeline.view_check import ViewCheck
from edged.sources.reader import Reader, read_video
from edged.sources.ring import PacketRing
from scripts.conveyor.scene import MODEL
from tests.pipeline.rig import Rig
from tests.pipeline.test_view_check import frame_of, recording
from tests.privacy.scene import ALL, WALL, WINDOW, Neighbourhood, patches, shown
from tests.support import needs

share = st.floats(0, 1)


def camera(source, **keys):
    return CameraConfig.model_validate({"source": str(source), **keys})


@given(
    st.lists(st.lists(st.tuples(share, share), min_size=3, max_size=3).map(tuple), min_size=1, max_size=3),
    st.sampled_from([0, 90, 180, 270]),
    st.sampled_from([None, (1, 1), (1, 2), (2, 2), (1, 4)]),
    st.tuples(st.integers(8, 41), st.integers(8, 41)),
)
def test_no_pixel_inside_an_area_depends_on_what_was_there(mask, rotate, chroma, shape):
    def picture(level):
        small = chroma and [-(-side // step) for side, step in zip(shape, chroma, strict=True)]
        shapes = (shape, small, small) if chroma else ((*shape, 3),)
        return Picture(tuple(np.full(each, level, np.uint8) for each in shapes), rotate)

    dark, bright = picture(60), picture(200)
    differs = (to_rgb(masked(dark, tuple(mask))) != to_rgb(masked(bright, tuple(mask)))).any(2)
    width, height = dark.size
    for y, x in np.argwhere(differs).tolist():
        for area in mask:
            assert cv2.pointPolygonTest(np.float32(area), ((x + 0.5) / width, (y + 0.5) / height), False) <= 0
    assert all((plane == 60).all() for plane in dark.planes)  # The video decoder builds on them.


@pytest.mark.parametrize(
    ("rotate", "area"),
    [(0, WINDOW), (90, [[1 - y, x] for x, y in WINDOW]), (180, [[1 - x, 1 - y] for x, y in WINDOW])],
)
def test_a_mask_is_drawn_on_the_upright_picture(video, rotate, area):
    frame = next(Reader(camera(video, rotate=rotate, mask=area)).frames())
    assert patches(to_rgb(frame.picture)) == WALL


@pytest.mark.parametrize(("mask", "seen"), [([], ALL), (WINDOW, WALL)])
def test_no_model_is_given_a_masked_area(load, video, monkeypatch, mask, seen):
    given_to, prepare = {}, Model.prepare

    def spy(model, picture, *arguments):
        given_to.setdefault(model.task, set()).update(patches(to_rgb(picture)))
        return prepare(model, picture, *arguments)

    monkeypatch.setattr(Model, "prepare", spy)
    detector, kinds = load(MODEL), load(needs.shared("data/models/aiy_birds.tflite"))
    zones = {"all": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]], "classify": "kinds"}}
    config = camera(video, fps=2, mask=mask, model="parts", zones=zones, classify={"bolt": "kinds"})
    list(replay("belt", config, detector, video, classifiers={"kinds": kinds}))
    assert given_to == {"detect": seen, "classify": seen}


def test_what_moves_in_a_masked_area_is_neither_inferred_nor_seen(load):
    scene, belt = Neighbourhood(seconds=8), [[0, 0.19], [1, 0.19], [1, 1], [0, 1]]
    rigs = Rig(load(MODEL)), Rig(load(MODEL), mask=belt)
    for step in range(20):
        for rig in rigs:
            rig.show(scene.picture(step / 5))
    assert (bool(rigs[0].told), rigs[1].told) == (True, [])
    assert len(rigs[1].reports) <= 3 < 10 < len(rigs[0].reports)


def test_an_edit_blanks_the_frames_that_a_camera_holds(load):
    rig, rgb = Rig(model := load(MODEL)), Neighbourhood().picture(2)
    rig.show(rgb)
    assert patches(to_rgb(rig.camera.frame.picture)) == ALL
    rig.camera.configure(camera("0", mask=WINDOW), {"": model})
    for frame in (rig.camera.frame, rig.camera.report.frame, rig.show(rgb).frame):
        assert patches(to_rgb(frame.picture)) == WALL


def test_an_edit_empties_the_ring_of_packets_and_lets_in_no_late_one(video):
    (ring := PacketRing()).enable(True)
    reader, mask = Reader(camera(video), ring=ring), camera(video, mask=WINDOW).mask
    frames = reader.frames()
    next(frames)
    assert ring.after(0)
    ring.require(mask)
    for _ in range(10):  # Two keyframes come before the reader hears of it.
        next(frames)
    assert ring.after(0) == []
    reader.mask, ring.newest = mask, 0
    next(frames)
    assert shown(*(packet.data for packet in ring.after(0))) == WALL


def test_a_picture_from_the_larger_stream_has_the_mask(tmp_path, video, large_video):
    (ring := PacketRing()).enable(True)
    next(Reader(camera(large_video), ring=ring).frames())
    frame = next(Reader(camera(video, mask=WINDOW)).frames())
    frame = replace(frame, arrived=ring.after(0)[0].arrived)
    Still("a.jpg", frame, (0.6, 0, 0.9, 0.4), 1.0, ring).advance(file := tmp_path / "a.jpg", frame.arrived)
    assert (cv2.imread(str(file)).shape, shown(file.read_bytes())) == ((540, 960, 3), WALL)


def test_an_encoded_clip_is_as_bright_as_the_camera_shows_it(tmp_path, video):
    (ring := PacketRing()).enable(True)
    ring.require((config := camera(video, mask=WINDOW)).mask)
    frame = next(Reader(config, ring=ring).frames())
    Clip("a.mp4", ring, frame.arrived).advance(file := tmp_path / "a.mp4", math.inf)
    saved, seen = to_rgb(next(read_video(file)).picture), to_rgb(frame.picture)
    assert saved[150:200].mean() == pytest.approx(seen[150:200].mean(), abs=3)


FAULTS = {
    "ok": lambda gray: gray,
    "dark": lambda gray: gray * 0.04,
    "blurred": lambda gray: cv2.GaussianBlur(gray, (0, 0), 5),
    "moved": lambda gray: np.roll(gray, gray.shape[1] // 6, 1),
}
MASKS = {
    "most": (((0, 0), (0.6, 0), (0.6, 1), (0, 1)),),
    "many": tuple(
        ((x, y), (x + 0.15, y), (x + 0.15, y + 0.2), (x, y + 0.2))
        for x in (0.1, 0.4, 0.7)
        for y in (0.2, 0.6)
    ),
}


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize("view", FAULTS)
def test_the_view_check_takes_a_mask_for_neither_light_nor_a_landmark_nor_a_cover(view, mask):
    check, pictures = ViewCheck(), recording("scenes/pets09")
    for second in range(0, 140, 2):
        gray = pictures[second % len(pictures)]
        check.observe(masked_frame(frame_of(FAULTS[view](gray) if second > 15 else gray, second), mask))
    assert check.status.view == view


def test_a_mask_over_everything_is_dark():
    check, picture = ViewCheck(), Picture((np.full((90, 160, 3), 200, np.uint8),))
    for second in range(0, 60, 2):
        frame = Frame(0, second, 0, 0, lambda: picture)
        check.observe(masked_frame(frame, (((0, 0), (1, 0), (1, 1), (0, 1)),)))
    assert check.status.view == "dark"

"""Clips and pictures that are cut from a camera's packets."""

import math

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edged.config.camera import CameraConfig
from edged.core.errors import SourceError
from edged.imaging.fit import to_rgb
from edged.outputs.media import jobs
from edged.outputs.media.jobs import Clip
from edged.outputs.media.mp4 import picture_at
from edged.sources import ring as ring_module
from edged.sources.nal import annex_b, parameter_sets
from edged.sources.reader import Reader
from edged.sources.ring import Coding, PacketRing
from tests.sources.clips import colour_error, ffmpeg, make, number_in

FPS = 25


def filled(path, monkeypatch, **keys):
    """A ring that holds the whole file, as if each packet had arrived at its position."""
    monkeypatch.setattr(ring_module, "KEEP_S", 1000)
    monkeypatch.setattr(ring_module, "MAX_ENCODED_FPS", math.inf)
    ring = PacketRing()
    ring.enable(True)
    monkeypatch.setattr(ring, "add", lambda *kept, add=ring.add: add(*kept[:4], kept[3] - 1e6))
    list(Reader(CameraConfig.model_validate({"source": str(path), **keys}), ring=ring).frames())
    return ring


def numbers(path):
    reader = Reader(CameraConfig.model_validate({"source": str(path), "fps": "max"}))
    return [(number_in(frame), round(frame.position_s * FPS)) for frame in reader.frames()]


def cut(ring, folder, came_s, left_s, now_s=math.inf):
    clip = Clip("door/visit.mp4", ring, came_s - 1e6)
    clip.leave(left_s - 1e6)
    return clip.advance(folder / clip.path, now_s - 1e6), folder / clip.path, clip


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-c:v libx264 -bf 0 -g 25 -sc_threshold 0"),
        ("a.mp4", "-c:v libx264 -bf 3 -g 25 -sc_threshold 0"),
        ("a.ts", "-c:v libx264 -bf 0 -g 25 -sc_threshold 0"),
        (
            "a.mp4",
            "-c:v libx265 -preset ultrafast -x265-params keyint=25:open-gop=0:scenecut=0:log-level=none",
        ),
    ],
    ids=["h264", "b-frames", "start-codes", "h265"],
)
def test_a_clip_is_the_cameras_own_packets_from_before_a_visit_to_after_it(
    tmp_path, monkeypatch, name, options
):
    source = make(tmp_path / name, options, count=300)
    finished, path, _ = cut(filled(source, monkeypatch), tmp_path, 5.5, 6.5)
    found = numbers(path)
    assert finished
    # From the keyframe before 2.5 s until 9.5 s, each frame at its own time.
    assert found[:180] == [(50 + n, n) for n in range(180)]
    assert found[-1][0] == pytest.approx(9.5 * FPS, abs=4)
    with av.open(source) as original, av.open(path) as clip:
        theirs, ours = list(original.decode(video=0))[60], list(clip.decode(video=0))[10]
        assert np.array_equal(theirs.to_ndarray(), ours.to_ndarray())
        assert clip.duration / 1e6 == pytest.approx(7.5, abs=0.6)


def test_other_sources_are_encoded_small_and_upright(tmp_path, monkeypatch):
    source = make(tmp_path / "a.avi", "-c:v mjpeg -q:v 3", count=200)
    _, path, _ = cut(filled(source, monkeypatch), tmp_path, 4, 4.5)
    assert numbers(path) == [(25 + 5 * n, 5 * n) for n in range(33)]
    with av.open(path) as clip:
        assert clip.streams.video[0].codec_context.name == "h264"


def test_an_encoded_clip_shows_dark_and_light_as_they_were_recorded(tmp_path, monkeypatch):
    source = make(tmp_path / "a.avi", "-c:v mjpeg -q:v 2", count=50)
    _, path, _ = cut(filled(source, monkeypatch), tmp_path, 0, 1)
    ffmpeg("-i", path, "-frames:v", 1, tmp_path / "shown.png")
    assert colour_error(np.asarray(Image.open(tmp_path / "shown.png").convert("RGB"))) <= 6
    with av.open(path) as clip:  # Players that ignore the flag take video for limited range.
        assert next(clip.decode()).color_range != av.video.reformatter.ColorRange.JPEG


def test_a_camera_on_its_side_gives_an_upright_clip(tmp_path, monkeypatch):
    source = make(tmp_path / "a.mp4", count=50)
    _, path, _ = cut(filled(source, monkeypatch, rotate=90), tmp_path, 0, 1)
    first = [
        to_rgb(next(Reader(CameraConfig.model_validate({"source": str(file), **keys})).frames()).picture)
        for file, keys in ((source, {"rotate": 90}), (path, {}))
    ]
    assert np.array_equal(*first)


def test_a_clip_that_a_crash_cuts_short_still_plays_and_its_length_is_bounded(tmp_path, monkeypatch):
    ring = filled(make(tmp_path / "a.mp4", "-c:v libx264 -bf 0 -g 25", count=200), monkeypatch)
    finished, path, clip = cut(ring, tmp_path, 3, 100, now_s=8)
    (left := tmp_path / "left.mp4").write_bytes(path.read_bytes())
    clip.close()
    assert not finished
    assert len(numbers(left)) >= 200 - FPS - 1
    monkeypatch.setattr(jobs, "MAX_CLIP_S", 4)
    assert len(numbers(cut(ring, tmp_path, 3, 100)[1])) == pytest.approx(4 * FPS, abs=1)


@pytest.mark.parametrize(
    ("change_s", "codec"), [(3, "hevc"), (4, "hevc"), (5, "hevc"), (6, "h264"), (8, "h264")]
)
def test_when_the_codec_changes_the_clip_has_the_side_with_the_visit(tmp_path, monkeypatch, change_s, codec):
    x264 = "-c:v libx264 -bf 0 -g 25 -sc_threshold 0"
    x265 = "-c:v libx265 -x265-params keyint=25:bframes=0:open-gop=0:scenecut=0:log-level=none"
    before = filled(make(tmp_path / "a.mp4", x264, count=200), monkeypatch).after(0)
    after = filled(make(tmp_path / "b.mp4", x265, count=200), monkeypatch).after(0)
    clip = Clip("door/visit.mp4", ring := PacketRing(), 4 - 1e6)
    for number, packet in enumerate(before[: change_s * FPS] + after[change_s * FPS :]):
        ring.add(packet.data, packet.coding, packet.is_keyframe, packet.position_s, packet.arrived)
        if number >= 4 * FPS and number % 12 == 0:
            assert not clip.advance(tmp_path / clip.path, packet.arrived)
    clip.leave(7 - 1e6)
    assert clip.advance(tmp_path / clip.path, math.inf)
    (file,) = (tmp_path / "door").iterdir()
    expected = range(change_s * FPS, 200) if codec == "hevc" else range(FPS, change_s * FPS)
    assert [number for number, _ in numbers(file)] == list(expected)


def test_a_picture_is_decoded_from_the_keyframe_before_it(tmp_path, monkeypatch):
    ring = filled(make(tmp_path / "a.mp4", "-c:v libx264 -bf 3 -g 25", count=100), monkeypatch)
    for number in (0, 37, 38, 39, 99):
        moment = number / FPS - 1e6
        picture = picture_at(ring.since(moment), moment)
        assert number_in(type("Frame", (), {"picture": picture})) == number


def test_the_ring_is_bounded_in_time_and_size_and_starts_at_a_keyframe(monkeypatch):
    ring = PacketRing()
    for number in range(1, 1000):
        ring.add(b"x" * 100, Coding("h264"), number % 20 == 0, number / 10, number / 10)
    assert [(kept.arrived, kept.is_keyframe) for kept in ring.since(0)[:1]] == [(86.0, True)]
    monkeypatch.setattr(ring_module, "MAX_BYTES", 1000)
    for _ in range(100):
        ring.add(b"x" * 100, Coding("h264"), False, 100, 100)
    assert ring.since(0) == []


@pytest.mark.parametrize(("position_s", "arrived"), [(3610, 3610), (0, 11)], ids=["outage", "new-stream"])
def test_no_clip_reaches_back_into_an_earlier_stream(position_s, arrived):
    ring = PacketRing()
    ring.add(b"old", Coding("h264"), True, 10, 10)
    ring.add(b"needs a lost keyframe", Coding("h264"), False, position_s, arrived)
    ring.add(b"new", Coding("h264"), True, position_s + 1, arrived + 1)
    assert [kept.data for kept in ring.since(arrived - 3)] == [b"new"]


def test_a_clip_whose_packets_have_gone_is_a_failure_and_no_empty_file(tmp_path, monkeypatch):
    ring = filled(make(tmp_path / "a.mp4", count=10), monkeypatch)
    with pytest.raises(SourceError, match=r"no video was at hand for door/visit\.mp4"):
        cut(ring, tmp_path, -30, -20)
    assert not (tmp_path / "door").exists()


@given(st.sampled_from(["h264", "hevc"]), st.binary(max_size=80), st.binary(max_size=80))
def test_any_record_and_any_packet_are_reframed_within_a_bounded_size(codec, record, packet):
    assert len(parameter_sets(codec, b"\1" + record)) <= 4 * len(record) + 1
    assert len(annex_b(codec, packet, b"\1" + record)) <= 4 * len(packet)

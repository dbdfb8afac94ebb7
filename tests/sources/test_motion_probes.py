"""While only keyframes are decoded, probes find what passes between them, or every frame is decoded."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from edged.core.frame import DecodeMode
from edged.sources import motion_probes
from edged.sources.arrivals import place
from edged.sources.containers import open_file
from edged.sources.decoder import AdaptiveDecoder
from edged.sources.reader import Reader
from edged.sources.stream import packet_of
from edged.sources.timeline import Timeline
from tests.sources.clips import camera, feeding, ffmpeg, next_frame

X264 = "-c:v libx264 -preset veryfast -bf 0 -sc_threshold 0 -pix_fmt yuv420p"
X265 = "-c:v libx265 -preset ultrafast -pix_fmt yuv420p -x265-params log-level=none:scenecut=0:bframes=0"
PASS_S = 4.6  # It lasts 0.8 s, between the keyframes at 4 and 6 s.


def room(path, options=X264, fps=25, noise=2, repeats=1):
    """10 s of a textured room. With `repeats`, the sensor is slower than the stream."""
    random, frames = np.random.default_rng(0), []
    background = cv2.resize(random.uniform(90, 170, (18, 32)), (320, 180))
    for number in range(0, 10 * fps, repeats):
        gray = background + noise * random.standard_normal(background.shape, np.float32)
        if 0 <= (done := (number / fps - PASS_S) / 0.8) < 1:
            gray[80:104, int(done * 300) :][:, :10] = 30
        frames += [gray.clip(0, 255).astype(np.uint8)] * repeats
    source = f"-f rawvideo -pix_fmt gray -s 320x180 -r {fps} -i - {options} -g {2 * fps}"
    ffmpeg(*source.split(), path, data=np.stack(frames).tobytes())
    return path


@pytest.fixture(scope="module")
def plain_room(tmp_path_factory):
    return room(tmp_path_factory.mktemp("room") / "a.mp4")


def between_keyframes(path, watched=None, wake_at_s=None):
    """The groups after the first of which more than the keyframe is seen, by their start."""
    reader, starts_s = Reader(camera(path)), set()
    reader.decode_mode, reader.watched = DecodeMode.KEYFRAMES, watched
    for frame in reader.frames():
        is_wanted = frame.position_s == wake_at_s and frame.decode_mode is DecodeMode.KEYFRAMES
        reader.decode_mode = DecodeMode.FULL if is_wanted else DecodeMode.KEYFRAMES
        if 0.9 < frame.position_s % 2 < 1.3:
            starts_s.add(frame.position_s // 2 * 2)
    return starts_s - {0}


@pytest.mark.parametrize(
    ("name", "options", "keys"),
    [
        ("a.mp4", X264 + " -b:v 200k -maxrate 200k -bufsize 200k", {}),
        ("a.ts", X264 + " -refs 4 -slices 3", {"noise": 0}),
        ("a.mp4", X264 + " -profile:v baseline", {"fps": 10}),
        ("a.mp4", X264, {"fps": 24, "repeats": 3}),
        ("a.mp4", X265, {"fps": 15}),
        ("a.ts", X265 + ":ref=3:open-gop=0", {"fps": 15, "noise": 0}),
    ],
)
def test_a_pass_between_keyframes_is_decoded_and_the_still_groups_are_not(tmp_path, name, options, keys):
    assert between_keyframes(room(tmp_path / name, options, **keys)) - {2} == {4}


@pytest.mark.parametrize(("options", "noise"), [(X264 + " -bf 2", 2), (X264 + " -crf 18", 12)])
def test_b_frames_and_heavy_noise_are_decoded_frame_by_frame(tmp_path, options, noise):
    assert between_keyframes(room(tmp_path / "a.mp4", options, 10, noise)) == {2, 4, 6, 8}


def test_a_pass_through_cells_that_are_not_watched_wakes_nothing(plain_room):
    watched = np.zeros((180, 320), np.uint8)
    watched[:48] = 255
    assert between_keyframes(plain_room, watched) == set()


def test_probes_that_a_full_decode_shows_to_be_blind_are_given_up_for_a_while(plain_room, monkeypatch):
    monkeypatch.setattr(motion_probes, "LEAST_DIFFERENCE", 255)
    assert between_keyframes(plain_room) == set()
    assert between_keyframes(plain_room, wake_at_s=6) == {4, 6, 8}
    monkeypatch.setattr(motion_probes, "DISTRUST_S", 1)
    assert between_keyframes(plain_room, wake_at_s=6) == {4, 6}


def test_a_full_decode_comes_now_and_then_unasked(plain_room, monkeypatch):
    monkeypatch.setattr(motion_probes, "CHECK_EVERY_S", 9)
    assert between_keyframes(plain_room, np.zeros((180, 320), np.uint8)) == {8}


def decode_spoilt(path, spoil):
    decoded = []
    with open_file(path) as stream:
        decoder = AdaptiveDecoder(stream, 0)
        for arrival in place(stream, Timeline(), False, None):
            if decoder.must_wake(DecodeMode.KEYFRAMES):
                decoded += decoder.wake()
            packet = packet_of(spoil(arrival, np.frombuffer(bytes(arrival.packet), np.uint8).copy()))
            decoded += decoder.decode(replace(arrival, packet=packet), DecodeMode.KEYFRAMES)
    return decoded


def test_packets_that_give_no_probe_end_the_probing(plain_room):
    decoded = decode_spoilt(plain_room, lambda arrival, data: data * (not 2 < arrival.position_s < 3))
    assert sum(6 <= frame.position_s < 10 for frame in decoded) == 100


@pytest.mark.parametrize("seed", range(5))
def test_damaged_packets_cost_only_their_own_group(plain_room, seed):
    random = np.random.default_rng(seed)

    def spoil(arrival, data):
        if 2 <= arrival.position_s < 8:
            data[random.integers(0, min(len(data), 4 << 2 * seed), 2)] = random.integers(0, 256, 2)
        return data

    assert 8 in [frame.position_s for frame in decode_spoilt(plain_room, spoil)]


@pytest.mark.slow
def test_no_frame_of_a_pass_is_replaced_though_it_came_while_the_feed_dozed(plain_room, monkeypatch):
    monkeypatch.setattr("edged.sources.feed.MAX_CATCH_UP_S", 60)
    monkeypatch.setattr("edged.sources.arrivals.DOZE_S", 1.9)  # It ends after the pass.
    with feeding(plain_room, fps=5) as feed:
        feed.reader.decode_mode, seen_s = DecodeMode.KEYFRAMES, [0]
        while seen_s[-1] < 5.5:
            seen_s.append(next_frame(feed).position_s)
    assert sum(PASS_S - 0.01 < at < PASS_S + 0.79 for at in seen_s) == 4

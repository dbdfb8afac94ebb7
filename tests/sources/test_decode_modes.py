import numpy as np
import pytest

from edged.core.frame import DecodeMode
from edged.sources import decoder
from edged.sources.reader import Reader, read_video
from tests.sources.clips import (
    B_FRAMES,
    FPS,
    H264,
    H265,
    camera,
    feeding,
    make,
    next_frame,
    number_in,
    resting,
)

KINDS = {
    "h264.mp4": H264,
    "b-frames.mp4": B_FRAMES,
    "b-frames.ts": B_FRAMES,
    "h265.mp4": H265 + ":open-gop=0",
    "open-groups.mp4": H265,
}


@pytest.fixture(scope="module", params=KINDS)
def clip(request, tmp_path_factory):
    """70 noisy frames, of which every tenth is a keyframe."""
    path = tmp_path_factory.mktemp("decode_mode") / request.param
    return make(path, KINDS[request.param] + " -crf 32", count=70, noise=20)


@pytest.fixture(scope="module", params=[H264, H265 + ":bframes=0"], ids=["h264", "h265"])
def p_frames(request, tmp_path_factory):
    """The same with no B-frames and less noise, so that it can be probed."""
    return make(tmp_path_factory.mktemp("decode_mode") / "a.mp4", request.param + " -crf 32", 70, noise=4)


def read(path, decode_mode, wake_at=None, **keys):
    reader, frames = resting(Reader(camera(path, **keys))), []
    reader.decode_mode = decode_mode
    for frame in reader.frames():
        frames.append(frame)
        if wake_at and number_in(frame) >= wake_at:
            reader.decode_mode = DecodeMode.FULL
    return frames


def identical(frame, full):
    return all(map(np.array_equal, frame.picture.planes, full[number_in(frame)].picture.planes))


def test_cheap_decoding_starts_at_a_keyframe_and_sees_every_frame(clip):
    frames, full = read(clip, DecodeMode.CHEAP), list(read_video(clip))
    cheap = [frame for frame in frames if frame.decode_mode is DecodeMode.CHEAP]
    assert [(number_in(frame), frame.index) for frame in cheap] == [(n, n) for n in range(10, 70)]
    assert not all(identical(frame, full) for frame in cheap)


def test_waking_from_cheap_gives_the_frames_of_a_full_decode(clip):
    frames, full = read(clip, DecodeMode.CHEAP, wake_at=32), list(read_video(clip))
    woken = [frame for frame in frames if number_in(frame) > 32]
    assert [number_in(frame) for frame in woken] == list(range(33, 70))
    assert all(frame.decode_mode is DecodeMode.FULL and identical(frame, full) for frame in woken)


def test_keyframes_alone_come_at_once_and_whole(p_frames):
    frames, full = read(p_frames, DecodeMode.KEYFRAMES), list(read_video(p_frames))
    keyframes = [frame for frame in frames if frame.decode_mode is DecodeMode.KEYFRAMES]
    assert [number_in(frame) for frame in keyframes] == [10, 20, 30, 40, 50, 60]
    for frame in keyframes:  # Only the deblocking is missing.
        difference = frame.picture.planes[0].astype(int) - full[number_in(frame)].picture.planes[0]
        assert np.abs(difference).mean() < 2
    assert [frame.position_s * FPS for frame in keyframes] == pytest.approx([10, 20, 30, 40, 50, 60])


def test_waking_from_keyframes_hands_over_the_backlog_from_the_previous_one(p_frames):
    frames, full = read(p_frames, DecodeMode.KEYFRAMES, wake_at=40), list(read_video(p_frames))
    woken = frames[[number_in(frame) for frame in frames].index(40) + 1 :]
    assert [(number_in(frame), frame.index) for frame in woken] == [(n, n) for n in range(30, 70)]
    assert [frame.position_s * FPS for frame in woken] == pytest.approx(range(30, 70))
    assert all(identical(frame, full) for frame in woken)
    assert woken[0].backlog and not woken[-1].backlog


def test_a_backlog_leaves_out_what_was_seen_before_resting(p_frames):
    numbers = [number_in(frame) for frame in read(p_frames, DecodeMode.KEYFRAMES, wake_at=10)]
    assert numbers[numbers.index(10) + 1 :] == list(range(10, 70))


def test_a_backlog_is_thinned_to_fps(p_frames):
    frames = read(p_frames, DecodeMode.KEYFRAMES, wake_at=40, fps=5)
    assert [number_in(frame) for frame in frames if frame.backlog][:2] == [30, 35]


def test_going_from_cheap_to_keyframes_decodes_nothing_twice(p_frames):
    reader, efforts = resting(Reader(camera(p_frames))), []
    reader.decode_mode = DecodeMode.CHEAP
    for frame in reader.frames():
        if frame.index >= 22:
            reader.decode_mode = DecodeMode.KEYFRAMES
            efforts.append(frame.decode_mode)
    assert set(efforts) == {DecodeMode.CHEAP, DecodeMode.KEYFRAMES}


@pytest.mark.parametrize("decode_mode", [DecodeMode.CHEAP, DecodeMode.KEYFRAMES])
@pytest.mark.parametrize("options", [H264 + " -g 120", "-c:v mjpeg"])
def test_rare_keyframes_and_other_codecs_are_decoded_in_full(tmp_path, decode_mode, options):
    frames = read(make(tmp_path / "a.mkv", options, count=250), decode_mode)
    assert [(number_in(frame), frame.decode_mode) for frame in frames] == [
        (n, DecodeMode.FULL) for n in range(250)
    ]


def test_keyframes_that_stop_coming_wake_the_decoder(tmp_path):
    path = make(tmp_path / "a.mp4", H264 + " -g 999 -force_key_frames 0,0.4,0.8", count=200)
    frames = read(path, DecodeMode.KEYFRAMES)
    assert any(frame.decode_mode is DecodeMode.KEYFRAMES for frame in frames)
    # The last keyframe showed no change, so nobody wants the group before it.
    assert {number_in(frame) for frame in frames} == set(range(200)) - set(range(11, 20))


def test_groups_too_large_to_keep_are_decoded_in_full(clip, monkeypatch):
    monkeypatch.setattr(decoder, "MAX_GROUP_BYTES", 100)
    assert [frame.decode_mode for frame in read(clip, DecodeMode.KEYFRAMES)] == [DecodeMode.FULL] * 70


def test_intra_refresh_has_no_whole_keyframes_and_loses_nothing(tmp_path):
    path = make(tmp_path / "a.mp4", H264 + " -x264-params intra-refresh=1", count=70, noise=5)
    frames, full = read(path, DecodeMode.KEYFRAMES), list(read_video(path))
    assert {number_in(frame) for frame in frames} >= set(range(30, 70))
    assert all(identical(frame, full) for frame in frames[-30:])


def test_a_feed_lets_no_newer_frame_replace_a_backlog(tmp_path, monkeypatch):
    monkeypatch.setattr("edged.sources.feed.MAX_CATCH_UP_S", 60)
    with feeding(make(tmp_path / "a.mp4", count=250), loop=True) as feed:
        resting(feed.reader)
        for _ in range(2):
            next_frame(feed, lambda frame: frame.decode_mode is DecodeMode.KEYFRAMES)
        feed.reader.decode_mode = DecodeMode.FULL
        first = number_in(next_frame(feed, lambda frame: frame.backlog))
        assert first % 10 == 0
        assert [number_in(next_frame(feed)) for _ in range(9)] == list(range(first + 1, first + 10))


def test_frames_thinned_to_a_low_rate_are_those_of_a_full_decode(clip):
    frames, full = read(clip, DecodeMode.FULL, fps=FPS / 4), list(read_video(clip))
    assert [(number_in(frame), frame.index) for frame in frames] == [(n, n) for n in range(0, 70, 4)]
    assert all(identical(frame, full) for frame in frames)

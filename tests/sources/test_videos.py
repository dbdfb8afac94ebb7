import os
from itertools import islice, pairwise
from subprocess import CalledProcessError

import numpy as np
import pytest

from edged.core.errors import SourceError
from edged.imaging.fit import to_rgb
from edged.sources.reader import Reader, read_video
from tests.sources.clips import (
    B_FRAMES,
    FPS,
    H264,
    H265,
    camera,
    colour_error,
    feeding,
    ffmpeg,
    jpeg,
    make,
    next_frame,
    number_in,
    wait_for_problem,
)
from tests.support.waiting import wait_for

FULL_RANGE = " -vf scale=out_range=pc -color_range pc"
KINDS = {
    "plain.mp4": H264,
    "b-frames.mp4": B_FRAMES,
    "b-frames.mkv": B_FRAMES,
    "b-frames.ts": B_FRAMES,
    "b-frames.avi": B_FRAMES,
    "b-frames.flv": B_FRAMES,
    "b-frames.h264": B_FRAMES,
    "open-groups.mp4": B_FRAMES + " -x264-params open-gop=1",
    "fragments.mp4": B_FRAMES + " -movflags frag_keyframe+empty_moov",
    "recorder.mpg": H264,
    "h265.mp4": H265,
    "h265.ts": H265,
    "h265.hevc": H265,
    "mjpeg.avi": "-c:v mjpeg -q:v 2",
    "mjpeg.mjpeg": "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p",
    "mpeg4.avi": "-c:v mpeg4 -q:v 2 -bf 2",
    "vp9.webm": "-c:v libvpx-vp9 -pix_fmt yuv420p -deadline realtime",
    "rgb.avi": "-c:v rawvideo -pix_fmt bgr24",
    "yuyv.avi": "-c:v rawvideo -pix_fmt yuyv422",
    "full-range.mp4": H264 + " -pix_fmt yuvj420p",
    "full-range-h265.mp4": H265 + FULL_RANGE,
    "bt709.mp4": H264 + " -vf scale=out_color_matrix=bt709 -colorspace bt709",
    "ten-bits.mp4": H265 + " -pix_fmt yuv420p10le",
    "ten-bits-full-range.mp4": H264 + " -pix_fmt yuv420p10le" + FULL_RANGE,
    "audio-first.mp4": "-f lavfi -i sine=duration=2 -map 1:a -map 0:v " + B_FRAMES,
    "Über 100% rtsp:odd name.MP4": H264,
}


@pytest.mark.parametrize("name", KINDS)
def test_every_frame_comes_once_in_order_on_time_and_in_its_colours(tmp_path, name):
    frames = list(read_video(make(tmp_path / name, KINDS[name])))
    assert [number_in(frame) for frame in frames] == list(range(30))
    assert [frame.index for frame in frames] == list(range(30))
    assert [frame.position_s for frame in frames] == pytest.approx(np.arange(30) / FPS, abs=0.002)
    assert colour_error(to_rgb(frames[12].picture)) <= 6


@pytest.mark.parametrize("options", [H264 + " -pix_fmt yuv444p", "-c:v mjpeg -q:v 2 -pix_fmt yuvj420p"])
def test_odd_sizes_are_kept(tmp_path, options):
    last = list(read_video(make(tmp_path / "odd.mkv", options, size=(161, 97))))[-1]
    assert (last.picture.size, number_in(last)) == ((161, 97), 29)
    assert colour_error(to_rgb(last.picture)) <= 6


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotation_tag_is_followed_as_ffmpeg_follows_it(tmp_path, degrees):
    tagged, turned = tmp_path / "tagged.mp4", tmp_path / "turned.mp4"
    plain = make(tmp_path / "plain.mp4", count=2)
    try:
        ffmpeg("-display_rotation", degrees, "-i", plain, "-c", "copy", tagged)
    except CalledProcessError:  # Before FFmpeg 6.
        ffmpeg("-i", plain, "-c", "copy", "-metadata:s:v", f"rotate={degrees}", tagged)
    ffmpeg("-i", tagged, turned)
    ours, theirs, unturned = (to_rgb(next(read_video(path)).picture) for path in (tagged, turned, plain))
    assert ours.shape == theirs.shape
    assert np.abs(ours.astype(int) - theirs).mean() < 3
    assert not np.array_equal(ours, unturned)


def test_rotate_turns_clockwise(tmp_path):
    frame = next(Reader(camera(make(tmp_path / "a.mp4", count=2), rotate=90)).frames())
    assert colour_error(np.rot90(to_rgb(frame.picture))) <= 6


def test_a_variable_frame_rate_keeps_its_times(tmp_path):
    shown = [0, 1, 2, 3, 9, 10, 20, 21, 22, 29]
    select = "+".join(f"eq(n\\,{number})" for number in shown)
    frames = list(read_video(make(tmp_path / "a.mp4", f"{B_FRAMES} -vf select={select} -vsync vfr")))
    assert [(frame.index, number_in(frame)) for frame in frames] == list(enumerate(shown))
    assert [frame.position_s for frame in frames] == pytest.approx([number / FPS for number in shown])


@pytest.mark.parametrize("options", [B_FRAMES, H265])
def test_a_clip_cut_between_keyframes_starts_at_zero(tmp_path, options):
    ffmpeg("-ss", 0.6, "-i", make(tmp_path / "whole.mp4", options), "-c", "copy", tmp_path / "cut.mp4")
    frames = list(read_video(tmp_path / "cut.mp4"))
    assert [(frame.index, number_in(frame)) for frame in frames] == list(enumerate(range(15, 30)))
    assert [frame.position_s for frame in frames] == pytest.approx(np.arange(15) / FPS)


@pytest.mark.parametrize("offset_s", [0, 1, 5000])
def test_recordings_joined_end_to_end_lose_nothing_to_the_jump_or_the_new_size(tmp_path, offset_s):
    first = make(tmp_path / "a.ts", B_FRAMES)
    second = make(tmp_path / "b.ts", f"{B_FRAMES} -output_ts_offset {offset_s}", size=(320, 240))
    (tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    frames = list(read_video(tmp_path / "joined.ts"))
    assert [number_in(frame) for frame in frames] == [*range(30)] * 2
    assert [frame.picture.size for frame in frames] == [(160, 96)] * 30 + [(320, 240)] * 30
    assert [frame.position_s for frame in frames] == pytest.approx(np.arange(60) / FPS)


def test_damage_costs_only_the_frames_near_it(tmp_path):
    data = bytearray(make(tmp_path / "a.ts", B_FRAMES, count=60, noise=5).read_bytes())
    third = len(data) // 3
    data[third : third + 3000] = np.random.default_rng(1).bytes(3000)
    (tmp_path / "a.ts").write_bytes(data)
    frames = list(read_video(tmp_path / "a.ts"))
    assert [(number_in(f), round(f.position_s * FPS)) for f in frames[-20:]] == [
        (n, n) for n in range(40, 60)
    ]
    assert all(a.position_s < b.position_s and a.index < b.index for a, b in pairwise(frames))


@pytest.mark.parametrize("name", ["b-frames.mp4", "mjpeg.avi"])
def test_fps_thins_by_the_videos_own_clock(tmp_path, name):
    frames = Reader(camera(make(tmp_path / name, KINDS[name]), fps=5)).frames()
    assert [(frame.index, number_in(frame)) for frame in frames] == [(n, n) for n in range(0, 30, 5)]


def test_a_file_read_again_carries_on_counting(tmp_path):
    reader = Reader(camera(make(tmp_path / "a.mp4", B_FRAMES)))
    frames = [frame for _ in range(3) for frame in reader.frames()]
    assert [frame.index for frame in frames] == list(range(90))
    assert [frame.position_s for frame in frames] == pytest.approx(np.arange(90) / FPS)


def test_a_file_plays_no_faster_than_real_time_and_ends(tmp_path):
    path = make(tmp_path / "a.mp4", count=15)
    frames = list(Reader(camera(path), real_time=True).frames())
    assert frames[-1].arrived - frames[0].arrived > 0.3  # Of 0.56 s; the first may itself be late.
    with feeding(path) as feed:
        wait_for(lambda: feed.ended)
        assert (number_in(feed.take()), feed.problem, feed.online) == (14, None, False)


def test_a_looping_file_keeps_rising_also_into_the_next_feed(tmp_path):
    path = make(tmp_path / "a.mp4", B_FRAMES, count=8)
    with feeding(path, loop=True) as feed:
        last = next_frame(feed, lambda frame: frame.index > 20)
        assert (feed.online, feed.reconnects) == (True, 0)
    assert last.position_s == pytest.approx(last.index / FPS)
    with feeding(path, previous=feed) as following:
        assert next_frame(following).position_s > last.position_s


def test_a_looping_picture_does_not_spin(tmp_path):
    (tmp_path / "still.jpg").write_bytes(jpeg(7))
    reader = Reader(camera(tmp_path / "still.jpg"), real_time=True)
    frames = [frame for _ in range(4) for frame in reader.frames()]
    assert frames[-1].arrived - frames[0].arrived >= 3 / FPS


def test_a_file_that_turns_up_later_is_played(tmp_path):
    with feeding(tmp_path / "late.mp4") as feed:
        wait_for_problem(feed, "late.mp4: cannot be read: No such file")
        make(tmp_path / "a.mp4").rename(tmp_path / "late.mp4")
        next_frame(feed)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("empty.mp4", lambda path: path.touch(), "is not a video"),
        ("notes.txt", lambda path: path.write_text("some words\n" * 500), "has no video"),
        ("cut.mp4", lambda path: path.write_bytes(make(path).read_bytes()[:1500]), "is cut short"),
        ("sound.wav", lambda path: ffmpeg("-f", "lavfi", "-i", "sine=duration=0.1", path), "has no video"),
        ("folder", lambda path: path.mkdir(), "Is a directory"),
        ("pipe", os.mkfifo, "is a pipe"),
    ],
)
def test_what_is_no_video_is_named(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(SourceError, match=f"{name}: .*{message}"):
        list(islice(read_video(tmp_path / name), 2))


@pytest.mark.parametrize("name", ["huge.mp4", "huge.h264", "huge.jpg"])
def test_a_frame_past_the_limit_is_refused(tmp_path, name):
    codec = [] if name.endswith("jpg") else ["-preset", "ultrafast"]
    ffmpeg("-f", "lavfi", "-i", "color=size=6000x4000", "-frames", 1, *codec, tmp_path / name)
    with pytest.raises(SourceError, match="20 megapixels"):
        list(read_video(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "options", "rotate", "size"),
    [
        ("a.ts", H264 + " -vf setsar=2", 0, (320, 96)),
        ("a.mp4", H264 + " -vf setsar=3/4", 0, (120, 96)),
        ("a.mkv", H264 + " -vf setsar=16/11", 90, (96, 232)),
        ("a.mkv", "-c:v ffv1 -pix_fmt bgr0 -vf setsar=2", 0, (320, 96)),
        ("a.mp4", H264 + " -vf setsar=100/99", 0, (160, 96)),
    ],
)
def test_anamorphic_video_has_the_shape_that_a_player_shows(tmp_path, name, options, rotate, size):
    frame = list(Reader(camera(make(tmp_path / name, options, count=6), rotate=rotate)).frames())[5]
    assert frame.picture.size == size
    assert rotate or (number_in(frame), colour_error(to_rgb(frame.picture)) < 8) == (5, True)


def test_a_containers_aspect_ratio_overrules_the_codecs(tmp_path):
    ffmpeg("-i", make(tmp_path / "a.mp4", count=3), "-c", "copy", "-aspect", "10:3", tmp_path / "b.mkv")
    assert next(read_video(tmp_path / "b.mkv")).picture.size == (320, 96)

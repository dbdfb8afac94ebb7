import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.frame import DecodeMode
from edged.sources.nal import is_intra
from edged.sources.reader import Reader, read_video
from tests.sources.clips import H264, H265, camera, ffmpeg, make
from tests.support import needs

REFRESH = H264 + " -x264-params intra-refresh=1:ref=1"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", H264),
        ("a.ts", H264 + " -slices 3"),
        ("a.ts", H264 + " -bf 2 -x264-params open-gop=1"),
        ("a.mp4", REFRESH),
        ("a.ts", REFRESH + " -slices 3"),
        ("a.mp4", H265),
        ("a.ts", H265),
    ],
)
def test_a_keyframe_is_whole_where_the_decoder_finds_an_intra_picture(tmp_path, name, options):
    with av.open(make(tmp_path / name, options, count=35)) as container:
        codec = container.streams.video[0].codec_context
        packets = list(container.demux())
        intra = {frame.pts for packet in packets for frame in packet.decode() if frame.pict_type == 1}
        marked = [packet for packet in packets if packet.is_keyframe]
        assert len(marked) > 2
        assert {each.pts for each in marked if is_intra(codec.name, each, codec.extradata)} == intra


@given(
    st.sampled_from(["h264", "hevc"]),
    st.lists(st.sampled_from([b"\0\0\1", b"\0", b"\x41", b"\x65"]) | st.binary(max_size=3)).map(b"".join),
    st.none() | st.binary(max_size=30).map(lambda rest: b"\1" + rest),
)
def test_any_bytes_get_an_answer(codec, data, extradata):
    assert is_intra(codec, data, extradata) in (True, False)


@pytest.mark.parametrize("mode", DecodeMode)
def test_intra_refresh_gives_the_pictures_of_a_full_decode_in_every_mode(tmp_path, mode):
    """In a still scene its recovery points are as much larger than the rest as real keyframes are."""
    people, path = needs.shared("data/clips/one-by-one-person-detection.mp4"), tmp_path / "a.mp4"
    ffmpeg("-t", 9, "-i", people, "-vf", "scale=320:180", *REFRESH.split(), "-g", 20, path)
    full, reader = list(read_video(path)), Reader(camera(path, fps=5))
    reader.decode_mode = mode
    frames = list(reader.frames())
    assert len(frames) == 45
    assert all(np.array_equal(each.picture.planes[0], full[each.index].picture.planes[0]) for each in frames)


@pytest.mark.parametrize(("group", "fps"), [(1, 5), (2, 5), (4, 5), (6, 5), (12, 5), (25, 0.5), (10, 1)])
def test_frames_keep_coming_however_often_keyframes_do(tmp_path, group, fps):
    reader = Reader(camera(make(tmp_path / "a.mp4", f"{H264} -g {group}", count=250), fps=fps))
    reader.decode_mode = DecodeMode.CHEAP
    positions = [frame.position_s for frame in reader.frames()]
    assert 0.8 * 10 * fps <= len(positions) <= 10 * fps + 1
    assert np.diff([*positions, 10]).max() < 2 / fps

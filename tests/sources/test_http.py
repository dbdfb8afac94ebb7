import time
from itertools import islice, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.errors import SourceError
from edged.sources.decoder import VideoDecoder
from edged.sources.multipart import MAX_JPEG_BYTES, JpegSplitter
from edged.sources.reader import Reader
from edged.sources.stream import LoginRefused
from tests.sources.clips import camera, feeding, first, jpeg, make, next_frame, number_in, wait_for_problem
from tests.support.certificates import Authority
from tests.support.http_camera import PART, HttpCamera
from tests.support.process import free_port

PASSWORD = 'p@ss#w%rd:"é'
PARTS = {
    "plain": PART,
    "no length": b"--frame\r\nContent-Type: image/jpeg\r\n\r\n%(jpeg)s\r\n",
    "wrong length": b"--frame\r\nContent-Length: 100\r\n\r\n%(jpeg)s\r\n",
    "another boundary": b"\n--other one\ncontent-length:%(length)d\n\n%(jpeg)s\0\0\0",
    "no dashes": b"frame\r\n\r\n%(jpeg)s",
}


@pytest.mark.parametrize("part", PARTS)
def test_mjpeg_is_read_however_its_parts_are_marked(part):
    with HttpCamera(jpeg, part=PARTS[part]) as server:
        frames = first(4, server.url("stream"))
    assert [number_in(frame) for frame in frames] == [frame.index for frame in frames]
    assert frames[0].position_s == 0
    assert all(a.position_s < b.position_s for a, b in pairwise(frames))


def test_https_takes_a_cameras_own_certificate(tmp_path):
    with HttpCamera(jpeg, tls=Authority(tmp_path).issue("camera", hosts="DNS:other")) as server:
        assert number_in(first(1, server.url("stream"))[0]) == 0
    with HttpCamera(jpeg) as server, pytest.raises(SourceError, match="check the scheme"):
        first(1, server.url("stream").replace("http", "https"))


def test_other_video_on_http_goes_to_ffmpeg_with_the_login(tmp_path):
    video = make(tmp_path / "a.ts").read_bytes()
    with HttpCamera(lambda _: video, ("Basic", "admin", "p@ss#")) as server:
        frames = first(20, server.url("snapshot", "admin:p@ss#@"))
    assert [number_in(frame) for frame in frames] == list(range(20))


def test_a_snapshot_is_fetched_no_more_often_than_fps():
    with HttpCamera(jpeg) as server:
        frames = first(5, server.url("snapshot?size=a b"), fps=10)
    assert [number_in(frame) for frame in frames] == [frame.index for frame in frames]
    assert server.sent <= frames[-1].position_s * 10 + 3


@pytest.mark.parametrize("scheme", ["Basic", "MD5", "SHA-256"])
@pytest.mark.parametrize("path", ["stream", "snapshot?channel=1"])
def test_a_login_is_asked_for_once(scheme, path):
    with HttpCamera(jpeg, (scheme, "admin", PASSWORD)) as server:
        assert len(first(3, server.url(path, f"admin:{PASSWORD}@"))) == 3
    assert server.authorizations[0] is None
    assert {given.split()[0] for given in server.authorizations[1:]} == {
        "Basic" if scheme == "Basic" else "Digest"
    }


def test_a_new_nonce_costs_no_picture():
    with HttpCamera(jpeg, ("MD5", "admin", "secret")) as server:
        for frame in islice(Reader(camera(server.url("snapshot", "admin:secret@"))).frames(), 8):
            server.nonce = f"after-{frame.index}"
            assert number_in(frame) == frame.index


@pytest.mark.parametrize("scheme", ["Basic", "MD5"])
def test_a_wrong_password_is_tried_once(scheme):
    with HttpCamera(jpeg, (scheme, "admin", "right")) as server, pytest.raises(LoginRefused):
        first(1, server.url("snapshot"), username="admin", password="wrong")
    assert len(list(filter(None, server.authorizations))) == 1


def test_a_refused_login_waits_longer_than_other_failures(monkeypatch):
    monkeypatch.setattr("edged.sources.feed.RETRY_S", 0.0)
    monkeypatch.setattr("edged.sources.feed.LOGIN_RETRY_S", 600)
    with HttpCamera(jpeg, ("MD5", "admin", "right")) as server:
        with feeding(server.url("snapshot", "admin:wrong@")) as feed:
            wait_for_problem(feed, "refused the login")
        assert len(server.authorizations) == 2


def test_a_redirect_to_another_host_is_followed_without_the_password():
    with HttpCamera(jpeg, ("Basic", "admin", "secret")) as server, HttpCamera(jpeg) as other:
        server.redirect = other.url("snapshot").replace("127.0.0.1", "localhost")
        assert first(2, server.url("snapshot", "admin:secret@"))
        other.login = server.login
        with pytest.raises(LoginRefused):
            first(1, server.url("snapshot", "admin:secret@"))
    assert set(other.authorizations) == {None}


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("page", {}, "this is a web page"),
        ("nothing", {}, "HTTP 404"),
        ("snapshot", {"login": ("NTLM", "", "")}, "set it to Digest or Basic"),
        ("snapshot", {"jpeg": lambda number: jpeg(number)[:-200]}, "not a whole JPEG"),
        ("stream", {"part": b"--frame\r\n\r\nno picture\r\n"}, "no frames for"),
    ],
)
def test_failures_are_named_without_secrets(path, options, message, impatient):
    with (
        HttpCamera(**{"jpeg": jpeg} | options) as server,
        pytest.raises(SourceError, match=message) as caught,
    ):
        first(1, server.url(f"{path}?key=hunter2", "admin:hunter2@"))
    assert "hunter2" not in str(caught.value)


def test_a_closed_port_is_named():
    with pytest.raises(SourceError, match="connection refused"):
        first(1, f"http://127.0.0.1:{free_port()}/stream")


def test_pictures_that_never_decode_end_the_connection(monkeypatch):
    monkeypatch.setattr("edged.sources.reader.MAX_UNDECODABLE_S", 0.2)
    with (
        HttpCamera(lambda _: b"\xff\xd8 junk \xff\xd9") as server,
        pytest.raises(SourceError, match="decoded"),
    ):
        first(1, server.url("stream"))


def test_a_frozen_stream_goes_offline_and_returns_at_another_size(impatient):
    with HttpCamera(jpeg) as server, feeding(server.url("stream")) as feed:
        before = next_frame(feed)
        server.frozen = True
        wait_for_problem(feed, "no answer within")
        assert not feed.online
        server.jpeg, server.frozen = lambda number: jpeg(number, (320, 240)), False
        after = next_frame(feed, lambda frame: frame.picture.size == (320, 240))
        assert after.position_s > before.position_s + 0.9
        assert feed.reconnects >= 1


def test_decoding_slower_than_the_camera_skips_what_queued_up(monkeypatch):
    decode = VideoDecoder.decode
    monkeypatch.setattr(VideoDecoder, "decode", lambda *given: time.sleep(0.3) or decode(*given))
    with HttpCamera(jpeg) as server:
        last = first(6, server.url("stream"))[-1]
        assert number_in(last) > server.sent / 2


def with_thumbnail(number):
    return jpeg(number, exif=b"Exif\0\0" + jpeg(0, (16, 16)))


JPEGS = [jpeg(1), with_thumbnail(2), jpeg(3, progressive=True), jpeg(4, restart_marker_blocks=2)]


def split(data, chunk_bytes):
    splitter = JpegSplitter()
    chunks = (data[at : at + chunk_bytes] for at in range(0, len(data), chunk_bytes))
    return [found for chunk in chunks for found in splitter.feed(chunk)]


@given(
    st.lists(st.sampled_from(JPEGS), max_size=5), st.sampled_from(list(PARTS.values())), st.integers(1, 5000)
)
def test_the_splitter_finds_each_picture_wherever_the_chunks_end(pictures, part, chunk_bytes):
    data = b"".join(part % {b"length": len(picture), b"jpeg": picture} for picture in pictures)
    assert split(data, chunk_bytes) == pictures


@pytest.mark.slow
@given(
    st.lists(st.sampled_from([b"\xff", b"\xd8", b"\xd9", b"\xe1", b"\0", b"\xff\xd8"])), st.integers(1, 5000)
)
def test_the_splitter_recovers_from_any_damage(damage, chunk_bytes):
    assert split(b"".join(damage) + JPEGS[1] * 50, chunk_bytes)[-1] == JPEGS[1]


def test_a_picture_without_an_end_stops_at_the_next():
    assert split(JPEGS[0][:-2] + JPEGS[1], 100) == [JPEGS[0][:-2], JPEGS[1]]


def test_an_endless_picture_is_refused_and_endless_junk_is_not_kept():
    junk = bytes(MAX_JPEG_BYTES + 1)
    assert split(junk + JPEGS[0], 65536) == [JPEGS[0]]
    with pytest.raises(SourceError, match="limit of 16 MiB"):
        split(b"\xff\xd8" + junk, 65536)

import base64
import hashlib
import logging
import socket
import time
import traceback
from itertools import pairwise
from urllib.parse import quote

import pytest

from edged.core.errors import SourceError
from edged.core.frame import DecodeMode
from edged.sources import feed as feed_module
from edged.sources import network
from edged.sources.decoder import VideoDecoder
from edged.sources.reader import Reader
from edged.sources.stream import TIMEOUT_S
from tests.sources.clips import (
    B_FRAMES,
    FPS,
    H264,
    H265,
    camera,
    feeding,
    first,
    make,
    next_frame,
    number_in,
    resting,
    wait_for_problem,
)
from tests.support import needs
from tests.support.certificates import Authority
from tests.support.process import Process, free_port
from tests.support.rtsp import RtspServer
from tests.support.waiting import wait_for

MJPEG = "-c:v mjpeg -pix_fmt yuvj420p -huffman default -force_duplicated_matrix 1"
WITH_SOUND = "-f lavfi -i sine=duration=10 -map 1:a -map 0:v " + H264
PASSWORDS = {"anna": "p@ss#w%rd", "bert": "50%41off"}


def publish(server, video, **options):
    publisher = server.publish(video, **options)
    server.wait_for_log("is publishing")
    return publisher


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, video):
    """Anyone may publish, and reading takes a password."""
    users = [{"user": "any", "permissions": [{"action": "publish"}]}]
    for user, password in PASSWORDS.items():
        hashed = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
        users.append({"user": user, "pass": f"sha256:{hashed}", "permissions": [{"action": "read"}]})
    with RtspServer(tmp_path_factory.mktemp("guarded"), authInternalUsers=users) as server:
        publish(server, video)
        yield server


@pytest.mark.parametrize(
    "options", [H264, B_FRAMES, H265, MJPEG, WITH_SOUND], ids=["h264", "b", "h265", "mjpeg", "sound"]
)
def test_frames_come_in_order_on_the_cameras_clock(rtsp, tmp_path, options):
    publish(rtsp, make(tmp_path / "a.mp4", options, count=250))
    frames = first(25, rtsp.url())
    assert (frames[0].index, frames[0].position_s) == (0, 0)
    for a, b in pairwise(frames[10:]):
        step = b.index - a.index if options == MJPEG else 1  # JPEGs that came in a burst are skipped.
        assert (number_in(b), b.index) == ((number_in(a) + step) % 250, a.index + step)
        assert b.position_s - a.position_s == pytest.approx(step / FPS, abs=0.001)


@pytest.mark.parametrize("user", ["anna", "bert"])
@pytest.mark.parametrize("way", ["raw", "escaped", "key", "file"])
def test_a_password_with_special_characters_works_however_it_is_given(guarded, tmp_path, user, way):
    password, url = PASSWORDS[user], guarded.url()
    (tmp_path / "password").write_text(f"{password}\r\n")
    source, keys = {
        "raw": (url.replace("//", f"//{user}:{password}@"), {}),
        "escaped": (url.replace("//", f"//{user}:{quote(password, safe='')}@"), {}),
        "key": (url, {"username": user, "password": password}),
        "file": (url, {"username": user, "password_file": tmp_path / "password"}),
    }[way]
    assert first(1, source, **keys)


@pytest.mark.parametrize(
    ("password", "path", "message"),
    [("wrong#w%rd", "camera", "refused the login"), (PASSWORDS["anna"], "other?key=w%25rd", "404")],
)
def test_a_wrong_password_or_path_is_named_and_no_password_shows(
    guarded, caplog, capfd, password, path, message
):
    caplog.set_level(logging.DEBUG)
    with feeding(guarded.url(path), username="anna", password=password) as feed:
        problem = wait_for_problem(feed, message)
    with pytest.raises(SourceError) as caught:
        first(1, guarded.url(path), username="anna", password=password)
    shown = "".join([problem, caplog.text, *capfd.readouterr(), *traceback.format_exception(caught.value)])
    assert problem.startswith(f"rtsp://127.0.0.1:{guarded.port}: ")
    assert "w%rd" not in shown and "w%25rd" not in shown


def test_rtsps_takes_a_cameras_own_certificate(tmp_path, video):
    (cert, key), port = Authority(tmp_path / "ca").issue("camera", hosts="DNS:other"), free_port()
    tls = {"rtspEncryption": "optional", "rtspServerCert": str(cert), "rtspServerKey": str(key)}
    with RtspServer(tmp_path, rtspsAddress=f"127.0.0.1:{port}", **tls) as server:
        publish(server, video)
        assert first(1, f"rtsps://127.0.0.1:{port}/camera")


def test_a_camera_that_speaks_only_udp_is_read(tmp_path, video):
    port = wait_for(lambda: (port := free_port()) % 2 == 0 and port)
    ports = {"rtpAddress": f"127.0.0.1:{port}", "rtcpAddress": f"127.0.0.1:{port + 1}"}
    with RtspServer(tmp_path, rtspTransports=["udp"], **ports) as server:
        publish(server, video, transport="udp")
        assert len(first(5, server.url())) == 5


def test_a_server_that_accepts_and_never_answers_times_out(impatient):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(SourceError, match="no answer within"),
    ):
        first(1, f"rtsp://127.0.0.1:{server.getsockname()[1]}/camera")


def test_a_camera_that_is_away_at_start_and_restarts_at_another_size_comes_back(tmp_path, video, impatient):
    server, larger = RtspServer(tmp_path), make(tmp_path / "larger.mp4", size=(320, 240))
    with feeding(server.url()) as feed:
        wait_for_problem(feed, "connection refused")
        with server:
            server.publish(video)
            before = next_frame(feed)
        wait_for_problem(feed, "connection refused")
        assert not feed.online
        with server:
            server.publish(larger)
            after = next_frame(feed, lambda frame: frame.picture.size == (320, 240))
            wait_for(lambda: feed.online and feed.problem is None)
    assert after.position_s > before.position_s and after.index > before.index
    assert feed.reconnects >= 1


def test_a_frozen_camera_goes_offline_and_comes_back(rtsp, video, impatient):
    publish(rtsp, video)
    with feeding(rtsp.url()) as feed:
        next_frame(feed)
        rtsp.freeze()
        wait_for_problem(feed, "no frames for")
        before = feed.latest
        rtsp.thaw()
        next_frame(feed, lambda frame: frame.position_s > before.position_s + 0.9)


def test_a_camera_that_freezes_for_a_moment_is_not_taken_for_a_slow_one(rtsp, video, impatient):
    publish(rtsp, video)
    with feeding(rtsp.url()) as feed:
        next_frame(feed)
        rtsp.freeze()
        wait_for_problem(feed, "no answer within")
        rtsp.thaw()
        assert feed.reader.timeout.seconds == network.TIMEOUT_S


def test_the_waits_add_up_to_less_than_ten_seconds():
    keyframe_s = 2
    assert TIMEOUT_S + feed_module.MAX_RETRY_S + keyframe_s < 10
    assert feed_module.SILENT_S < 10


def rough_camera(rtsp, tmp_path, video, filters):
    command = [needs.program("ffmpeg"), "-v", "error", "-re", "-stream_loop", -1, "-i", video, "-c", "copy"]
    command += ["-bsf:v", filters, "-f", "rtsp", "-rtsp_transport", "tcp", rtsp.url()]
    return Process(command, tmp_path / "publisher.log")


def test_the_size_can_change_in_mid_stream(rtsp, tmp_path):
    parts = [make(tmp_path / f"{size[0]}.h264", count=10, size=size) for size in ((160, 96), (320, 240))]
    (tmp_path / "joined.h264").write_bytes(b"".join(part.read_bytes() for part in parts) * 100)
    publish(rtsp, tmp_path / "joined.h264", loop=False)
    assert {frame.picture.size for frame in first(25, rtsp.url())} == {(160, 96), (320, 240)}


@pytest.mark.parametrize(
    "filters",
    ["noise=amount='if(eq(mod(n,7),3),3,0)'", "setts=ts='TS+trunc(N/15)*1000/TB'"],
    ids=["damage", "jumps"],
)
def test_damaged_packets_and_timestamp_jumps_do_not_end_the_stream(rtsp, tmp_path, video, filters):
    with rough_camera(rtsp, tmp_path, video, filters):
        rtsp.wait_for_log("is publishing")
        frames = first(35, rtsp.url())
    assert len(frames) == 35
    assert all(0 < b.position_s - a.position_s < 100 for a, b in pairwise(frames))


def test_a_slow_consumer_gets_the_newest_frame(rtsp, video):
    publish(rtsp, video)
    with feeding(rtsp.url(), fps=5) as feed:
        next_frame(feed)
        for _ in range(2):
            newest = feed.latest.index + 12
            wait_for(lambda newest=newest: feed.latest.index >= newest)
            assert feed.take().index >= newest


def test_decoding_slower_than_the_camera_drops_frames_and_warns_once(rtsp, video, monkeypatch, caplog):
    decode = VideoDecoder.decode
    monkeypatch.setattr(VideoDecoder, "decode", lambda *given: time.sleep(4 / FPS) or decode(*given))
    monkeypatch.setattr("edged.sources.arrivals.MAX_LAG_S", 0.5)
    publish(rtsp, video)
    frames = first(20, rtsp.url())
    assert frames[-1].position_s > (frames[-1].arrived - frames[0].arrived) / 2
    assert caplog.text.count("decoding fell behind") == 1


def test_dropped_frames_are_a_problem_until_decoding_has_kept_up_for_a_while(rtsp, video, monkeypatch):
    decode = VideoDecoder.decode
    monkeypatch.setattr(VideoDecoder, "decode", lambda *given: time.sleep(4 / FPS) or decode(*given))
    monkeypatch.setattr("edged.sources.arrivals.MAX_LAG_S", 0.5)
    monkeypatch.setattr(feed_module, "DROP_SHOWN_S", 1.0)
    publish(rtsp, video)
    with feeding(rtsp.url()) as feed:
        wait_for_problem(feed, "decoding fell behind")
        monkeypatch.setattr(VideoDecoder, "decode", decode)
        wait_for(lambda: feed.online and feed.problem is None)


def test_a_live_stream_rests_on_keyframes_and_wakes_with_a_backlog(rtsp, video):
    publish(rtsp, video)
    with feeding(rtsp.url()) as feed:
        resting(feed.reader)
        assert number_in(next_frame(feed, lambda frame: frame.decode_mode is DecodeMode.KEYFRAMES)) % 10 == 0
        feed.reader.decode_mode = DecodeMode.FULL
        assert number_in(next_frame(feed, lambda frame: frame.backlog)) % 10 == 0
        next_frame(feed, lambda frame: not frame.backlog)


def test_the_frame_that_ffmpeg_gives_up_on_a_timeout_is_not_taken_for_life(rtsp, video, impatient):
    publish(rtsp, video)
    frames = Reader(camera(rtsp.url())).frames()
    arrivals = [next(frames).arrived]
    rtsp.freeze()
    with pytest.raises(SourceError, match="no frames for"):
        for frame in frames:
            arrivals.append(frame.arrived)
    assert all(b - a < network.TIMEOUT_S for a, b in pairwise(arrivals))

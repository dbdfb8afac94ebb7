"""Cameras that are slow, busy or strict, or that speak another protocol."""

import socket
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, count, cycle, pairwise, repeat, takewhile
from types import SimpleNamespace

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core import watchdog
from edged.core.errors import SourceError
from edged.sources import feed as feed_module
from edged.sources import multipart, network
from edged.sources.network import parse_response
from edged.sources.probe import probe
from edged.sources.reader import Reader
from edged.sources.stream import LoginRefused, NoFrames
from tests.sources.clips import (
    FPS,
    H264,
    H265,
    camera,
    feeding,
    first,
    jpeg,
    make,
    next_frame,
    number_in,
    wait_for_problem,
)
from tests.support import needs
from tests.support.daemon import Daemon, conveyor_config
from tests.support.http_camera import HttpCamera
from tests.support.namespace import run_isolated
from tests.support.odd_cameras import RefusingRtsp, SlowStart, TcpCamera
from tests.support.process import Process, free_port
from tests.support.rtsp import RtspServer
from tests.support.waiting import wait_for

MD5 = 'Digest realm="cam", nonce="1"'
SHA_256 = 'Digest realm="cam", nonce="1", algorithm="SHA-256"'


def packets_of(path):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux() if packet.size]


def assert_in_order(frames):
    assert all(number_in(b) - number_in(a) == b.index - a.index > 0 for a, b in pairwise(frames))


@pytest.mark.parametrize(("password", "most"), [("wrong", 3), ("wrong%41", 4)])
def test_a_wrong_password_is_sent_ever_more_rarely(monkeypatch, password, most):
    waits, wait = [], threading.Event.wait

    def hurried(event, seconds=None):
        if threading.current_thread().name != "feed":
            return wait(event, seconds)
        waits.append((seconds, server.logins))
        return wait(event, 0 if len(waits) < 6 else 60)

    monkeypatch.setattr(threading.Event, "wait", hurried)
    with RefusingRtsp("DESCRIBE", 401, MD5) as server:
        with feeding(server.url().replace("//", f"//admin:{password}@")) as feed:
            wait_for(lambda: len(waits) == 6)
            assert "refused the login" in feed.problem
            with monkeypatch.context() as later:  # Or the watchdog would end the daemon.
                later.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 900))
                assert "feed" not in watchdog.stalled()
        assert [seconds for seconds, _ in waits] == [10, 60, 360, 900, 900, 900]
        assert waits[2][1] == most  # In the first seven minutes.


@pytest.mark.slow
def test_the_daemon_tries_an_edited_password_file_at_once(broker, tmp_path):
    (secret := tmp_path / "password").write_text("wrong")
    with HttpCamera(jpeg, ("MD5", "admin", "right")) as server:
        config = conveyor_config(broker, server.url("stream"), username="admin", password_file=str(secret))
        with Daemon(tmp_path, config) as daemon:
            wait_for(lambda: len(list(filter(None, server.authorizations))) == 2)
            secret.write_text("right")
            wait_for(lambda: server.sent, lambda: daemon.log, timeout=45)  # Its own next try is 60 s away.


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (("DESCRIBE", 401, SHA_256), "SHA-256 login.*digest algorithm to MD5"),
        (("DESCRIBE", 401, MD5, SHA_256), "digest algorithm to MD5"),
        (("DESCRIBE", 401, SHA_256, MD5), "refused the login"),
        (("DESCRIBE", 453), r"busy \(RTSP 453\).*viewers"),
        (("DESCRIBE", 503), r"busy \(RTSP 503\)"),
        (("SETUP", 453), "RTSP 453 or the like.*viewers"),
        (("SETUP", 503), "RTSP 503 or the like"),
        (("DESCRIBE", 451), "RTSP 451; check the path"),
    ],
)
def test_a_refusal_is_given_its_real_cause(answer, message):
    with RefusingRtsp(*answer) as server, pytest.raises(SourceError, match=message):
        first(1, server.url(), username="admin", password="secret")
    assert server.logins == ("refused" in message)  # Only a refused login is tried rarely.


@given(
    st.lists(
        st.sampled_from([b"RTSP/1.0 401 ", b"\r\nWWW-Authenticate: Digest ", b"algorithm="]) | st.binary()
    )
)
def test_any_rtsp_answer_is_read_into_a_status_and_a_plain_word(pieces):
    answer = parse_response(b"".join(pieces))
    assert answer.status is None or 0 <= answer.status <= 999
    assert answer.digest is None or (answer.digest.isprintable() and len(answer.digest) <= 20)


@pytest.mark.parametrize("query", ["password=a^b", "user=me&password=a@b", "pwd=a|b{c}%25&x=[1]"])
def test_a_query_is_sent_as_it_was_typed(query):
    with HttpCamera(jpeg) as server:
        assert first(1, server.url(f"snapshot?{query}"))
    with RefusingRtsp("DESCRIBE", 401) as rtsp, pytest.raises(LoginRefused):
        first(1, rtsp.url(f"live?{query}"))
    assert server.paths[0] == f"/snapshot?{query}"
    assert rtsp.requests[1].startswith(f"DESCRIBE {rtsp.url('live')}?{query} RTSP")


def test_a_hash_in_a_password_does_not_cut_the_query_short():
    with HttpCamera(jpeg) as server:
        assert first(1, server.url("snapshot?password=a#b&size=1"))
    assert server.paths[0] == "/snapshot?password=a%23b&size=1"


def test_a_slow_rtsp_camera_is_named_as_slow_and_then_waited_for(rtsp, video, impatient):
    rtsp.publish(video)
    rtsp.wait_for_log("is publishing")
    with SlowStart(rtsp.port, 1.5) as slow, feeding(f"rtsp://127.0.0.1:{slow.port}/camera") as feed:
        assert "address" not in wait_for_problem(feed, "it is slow")
        assert next_frame(feed)


def test_a_slow_snapshot_is_waited_for_and_stays_online_between_pictures(impatient, monkeypatch):
    monkeypatch.setattr(feed_module, "SILENT_S", 1.0)
    with HttpCamera(jpeg) as server, SlowStart(server.server_port, 1.4) as slow:
        url = f"http://127.0.0.1:{slow.port}/snapshot"
        with feeding(url) as feed:
            wait_for_problem(feed, "it is slow")
            one = next_frame(feed)
            wait_for(lambda: time.monotonic() > one.arrived + 1.2)
            assert feed.online


def test_a_probe_waits_for_a_slow_camera_too(impatient):
    with HttpCamera(jpeg) as server, SlowStart(server.server_port, 1.2) as slow:
        assert probe(camera(f"http://127.0.0.1:{slow.port}/stream")).size == (160, 96)


@pytest.fixture
def clock(monkeypatch):
    """The time as the timeout sees it."""
    made_up = SimpleNamespace(now=1000.0, monotonic=lambda: made_up.now)
    monkeypatch.setattr(network, "time", made_up)
    return made_up


def waits_in_vain(answer, clock, tries):
    waits = []
    for _ in range(tries):
        waits.append(answer.seconds)
        clock.now += answer.seconds
        answer.connection_timed_out()
    return waits


def test_the_timeout_grows_past_30_s_and_is_short_again_after_a_quick_spell(clock):
    answer = network.AnswerTimeout()
    waits = waits_in_vain(answer, clock, 4)
    for waited_s in (30, 30, 30, 1, 1):
        clock.now += 400
        answer.answered(waited_s)
        waits.append(answer.seconds)
    assert waits == [5, 15, 35, 35, 35, 35, 35, 35, 5]


def test_a_short_outage_does_not_lengthen_the_timeout_and_a_long_one_only_while_it_lasts(clock):
    answer = network.AnswerTimeout()
    answer.answered(0.1)
    assert waits_in_vain(answer, clock, 9) == [5] * 7 + [15, 35]
    answer.answered(0.1)
    assert answer.seconds == 5


def test_one_late_snapshot_among_quick_ones_lengthens_the_timeout(clock):
    answer = network.AnswerTimeout()
    answer.answered(0.1)
    answer.snapshot_timed_out()
    answer.answered(0.1)
    assert answer.seconds == 15


def test_a_rare_keyframe_is_waited_for_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr("edged.sources.reader.MAX_UNDECODABLE_S", 0.2)
    monkeypatch.setattr(feed_module, "SILENT_S", 0.3)
    whole = packets_of(make(tmp_path / "a.h264", H264 + " -g 100", count=130, noise=5))
    parameters, sends_keyframe = whole[0][: whole[0].index(b"\0\0\1\x06")], threading.Event()

    class Packets:
        def __iter__(self):
            yield parameters
            yield from takewhile(lambda _: not sends_keyframe.is_set(), cycle(whole[1:100]))
            yield from cycle(whole[100:])

    def probe_names_it():
        monkeypatch.setattr("edged.sources.probe.MAX_PROBE_S", next(limits_s))
        with pytest.raises(SourceError) as caught:
            probe(camera(url))
        return "waiting for a keyframe" in str(caught.value)

    with TcpCamera(Packets(), 0.02) as server:
        url, limits_s = f"tcp://127.0.0.1:{server.port}", count(1)  # A busy machine is slow to connect.
        wait_for(probe_names_it)
        with monkeypatch.context() as patch, pytest.raises(SourceError, match="no keyframe came"):
            patch.setattr("edged.sources.reader.MAX_KEYFRAME_WAIT_S", 0.5)
            first(1, url)
        with feeding(url) as feed:
            wait_for_problem(feed, "keyframe interval")
            sends_keyframe.set()
            assert number_in(next_frame(feed)) >= 100


def meet_a_silent_dns_server():
    feed_module.SILENT_S = 0.2
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))
        with feeding("rtsp://door.example/a") as rtsp, feeding("http://door.example/a") as http:
            wait_for_problem(rtsp, "the DNS server has not answered yet")
            for feed in (rtsp, http):
                wait_for_problem(feed, "the DNS server does not answer")


@pytest.mark.slow
def test_a_silent_dns_server_is_named(tmp_path):
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:2 attempts:1\n")
    run_isolated(meet_a_silent_dns_server, resolv_conf=tmp_path / "resolv.conf")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [("a.h264", H264, {}), ("a.hevc", H265, {}), ("a.mjpeg", "-q:v 1", {"size": (480, 270), "noise": 20})],
)
def test_raw_video_on_tcp_plays_on_the_clock_of_its_arrival(tmp_path, name, options, shape):
    with TcpCamera(packets_of(make(tmp_path / name, options, count=90, **shape)), 0.02) as server:
        reader = Reader(camera(f"tcp://127.0.0.1:{server.port}"))
        frames = [frame for frame in reader.frames() if frame.index > 40]  # The first come in a burst.
    assert_in_order(frames)
    if name != "a.hevc":  # Its frames are reordered.
        took_s = frames[-1].arrived - frames[0].arrived
        assert frames[-1].position_s - frames[0].position_s == pytest.approx(took_s, abs=0.2)


def test_rtmp_plays(tmp_path, video):
    port = free_port()
    with RtspServer(tmp_path, rtmp=True, rtmpAddress=f"127.0.0.1:{port}") as server:
        server.publish(video)
        server.wait_for_log("is publishing")
        frames = first(10, f"rtmp://127.0.0.1:{port}/camera")
    assert_in_order(frames)


@pytest.mark.parametrize(
    "part",
    [
        b"--frame\r\nContent-Type: video/H264\r\nContent-Length: %(length)d\r\n\r\n%(jpeg)s\r\n",
        b"--a\nContent-Type: audio/pcma\n\n\0\0\1\x65noise\n--a\nContent-Type: video/h264\n\n%(jpeg)s\n",
        b"--frame\r\nContent-Type: image/jpeg\r\n\r\n%(jpeg)s\r\n",
    ],
    ids=["plain", "with sound", "called JPEG"],
)
def test_h264_in_multipart_parts_plays(tmp_path, part):
    packets = packets_of(make(tmp_path / "a.h264", count=100, noise=5))
    with HttpCamera(packets.__getitem__, part=part) as server:
        frames = first(8, server.url("stream"))
    assert [number_in(frame) for frame in frames] == list(range(8))


def test_h264_in_multipart_parts_that_freezes_is_noticed(tmp_path, impatient):
    packets = packets_of(make(tmp_path / "a.h264", count=100, noise=5))
    with HttpCamera(packets.__getitem__) as server, feeding(server.url("stream")) as feed:
        next_frame(feed)
        server.frozen = True
        wait_for_problem(feed, "no answer within")


@pytest.mark.parametrize("frames", [0, 30], ids=["only line ends", "H.264 that turns into noise"])
def test_a_multipart_answer_that_brings_bytes_but_no_frames_is_given_up(tmp_path, impatient, frames):
    packets = packets_of(make(tmp_path / "a.h264", count=30, noise=5))[:frames]
    head = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=a\r\n\r\n"
    parts = [b"--a\r\nContent-Type: video/h264\r\n\r\n%s\r\n" % packet for packet in packets]
    filler = repeat(b"\xff" * 1000 if frames else b"\r\n", 1500)  # For 30 s.
    with TcpCamera(chain([b"".join([head, *parts])], filler), 0.02) as server:
        with pytest.raises(NoFrames):
            list(Reader(camera(f"http://127.0.0.1:{server.port}/")).frames())
        assert next(filler, None)


@given(st.lists(st.binary(min_size=1).map(lambda body: b"\0\0\1" + body), min_size=1), st.integers(1, 80))
def test_parts_are_unwrapped_wherever_the_chunks_end(parts, chunk_bytes):
    data = b"".join(b"--boundary\r\nA: b\r\n\r\n%s\r\n" % part for part in parts) + b"--boundary--\r\n"
    chunks = (data[at : at + chunk_bytes] for at in range(0, len(data), chunk_bytes))
    head = multipart.read_head(chunks)
    assert multipart.holds_video(head)
    assert b"".join(multipart.bodies(head, chunks)) == b"".join(parts)


def test_endless_part_headers_are_refused():
    with pytest.raises(SourceError, match="damaged"):
        list(multipart.bodies(b"--a\r\n\r\n\0\0\1\r\n--a", iter(lambda: b"x" * 1000, None)))


@pytest.mark.slow
def test_hls_with_segments_longer_than_the_timeout_stays_online_and_plays_evenly(tmp_path, video):
    command = [needs.program("ffmpeg"), "-v", "error", "-re", "-stream_loop", -1, "-i", video, "-c", "copy"]
    command += ["-f", "hls", "-hls_time", 6, tmp_path / "live.m3u8"]
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server, Process(command, tmp_path / "log"):
        wait_for((tmp_path / "live.m3u8").exists)
        with feeding(f"http://127.0.0.1:{server.server_port}/live.m3u8", fps=5) as feed:
            frames = [next_frame(feed)]
            while frames[-1].position_s < 14:
                frames.append(next_frame(feed))
            assert (feed.reconnects, feed.problem) == (0, None)
        server.shutdown()
    assert len(frames) > 50  # Of 70. Taken as they come, a segment would give one or two.
    assert frames[-1].position_s == pytest.approx(frames[-1].index / FPS, abs=0.1)


@pytest.mark.slow
def test_a_camera_whose_rtp_clock_is_slow_gives_true_durations_and_the_full_rate(rtsp, tmp_path, caplog):
    video = make(tmp_path / "a.mp4", count=60 * FPS, size=(64, 48))
    command = [needs.program("ffmpeg"), "-v", "error", "-re", "-i", video, "-c", "copy"]
    command += ["-bsf:v", "setts=ts=TS*0.4", "-f", "rtsp", "-rtsp_transport", "tcp", rtsp.url()]
    with Process(command, tmp_path / "publisher.log"), feeding(rtsp.url(), fps=5) as feed:
        wait_for(lambda: "its timestamps are corrected" in caplog.text)
        feed.take()
        one, *_, last = (next_frame(feed) for _ in range(16))
    true_s = (last.index - one.index) / FPS
    assert last.position_s - one.position_s == pytest.approx(true_s, rel=0.1)
    assert true_s < 5  # Three seconds at the rate that was asked for, and 7.5 by the camera's clock.

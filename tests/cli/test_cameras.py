"""`edged cameras`. A test names a port of its own stand-in, or runs in a network namespace of its own."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.source import Trust, parse_source
from edged.core.errors import SourceError
from edged.sources import tls
from edged.sources.discovery import multicast, onvif, search, soap
from tests.cli.installation import PASSWORD
from tests.sources.clips import make
from tests.support.certificates import Authority
from tests.support.commands import run
from tests.support.namespace import run_isolated
from tests.support.odd_cameras import RefusingRtsp, SlowStart, TcpCamera
from tests.support.onvif import Announcer, OnvifCamera, announcement, message
from tests.support.process import free_port
from tests.support.rpicam import FakeRpicam
from tests.support.rtsp import RtspServer
from tests.support.v4l2 import fake_v4l2

# A camera may name any host in its addresses. These are all on loopback, and are never connected to.
PROFILES = [
    ("rtsp://127.0.0.9:554/main?a=1&b=2", 2560, 1440),
    (f"rtsp://admin:{PASSWORD}@127.0.0.9/user=admin&password=hunter2&stream=1", 640, 360),
    ("file:///etc/passwd", 16, 16),
]
STREAMS = [
    {"source": "rtsp://127.0.0.1/user=admin&password=***&stream=1", "size": [640, 360]},
    {"source": "rtsp://127.0.0.1:554/main?a=1&b=2", "size": [2560, 1440]},
]


def found(*arguments):
    result = run("cameras", "--json", *arguments)
    assert (result.exit_code, "hunter2" in result.output) == (0, False), result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """The state folder of the config that the command reads, which is never an installed service's."""
    (tmp_path / "edged.yaml").write_text("state_dir: state\n")
    (tmp_path / "state").mkdir()
    monkeypatch.setenv("EDGED_CONFIG", str(tmp_path / "edged.yaml"))
    return tmp_path / "state"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("ca"))
    return {name: authority.issue(name) for name in ("own", "impostor")} | {"ca": authority.cert}


def meet(certificate, trust):
    """Connects as the daemon does, at a port that the search does not use."""
    with RefusingRtsp("DESCRIBE", 401).encrypted(certificate) as camera:
        tls.connect(("127.0.0.1", camera.port), 30, trust).close()


@pytest.fixture
def login(tmp_path):
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n")
    return ["--username", "admin", "--password-file", tmp_path / "password"]


@pytest.mark.parametrize("scheme", ["token", "digest"])
def test_an_onvif_camera_lists_its_streams_smallest_first_on_the_host_that_was_asked(login, scheme):
    with OnvifCamera(PROFILES, ("admin", PASSWORD), scheme) as camera:
        camera.own_address = "127.0.0.9:1"  # As behind a forwarded port.
        (listed,) = found(f"http://{camera.address}/", *login)
        table = run("cameras", camera.address, *login).stdout
    assert (listed["kind"], listed["name"], camera.refused_logins) == ("onvif", "Acme Porch 2", 0)
    assert listed["streams"] == [stream | {"codec": "h264", "fps": 15} for stream in STREAMS]
    assert "2560x1440  h264   15   rtsp://127.0.0.1:554/main?a=1&b=2" in table


@pytest.mark.parametrize("media", [("Media2",), ("Media", "Media2")])
def test_h265_streams_are_described_by_media2(login, media):
    with OnvifCamera(PROFILES, ("admin", PASSWORD), media=media) as camera:
        (listed,) = found(camera.address, *login)
    assert listed["streams"] == [stream | {"codec": "hevc", "fps": 15} for stream in STREAMS]


def test_the_login_follows_a_complaint_of_invalid_security(login):
    with OnvifCamera(PROFILES, ("admin", PASSWORD)) as camera:
        camera.alter = lambda answer: answer.replace(b"ter:NotAuthorized", b"wsse:InvalidSecurity")
        assert len(found(camera.address, *login)[0]["streams"]) == 2


@pytest.mark.slow
def test_streams_of_untold_size_are_opened_to_find_the_smallest(rtsp, tmp_path):
    for path, size in {"main": (320, 192), "sub": (160, 96)}.items():
        rtsp.publish(make(tmp_path / f"{path}.mp4", size=size), path)
        rtsp.wait_for_log(f"is publishing to path '{path}'")
    with OnvifCamera([(rtsp.url("main"), 0, 0), (rtsp.url("sub"), 0, 0)]) as camera:
        streams = found(camera.address)[0]["streams"]
    assert [(each["source"], each["size"]) for each in streams] == [
        (rtsp.url("sub"), [160, 96]),
        (rtsp.url("main"), [320, 192]),
    ]


@pytest.mark.parametrize("scheme", ["token", "digest"])
def test_a_wrong_password_is_sent_to_onvif_once(login, scheme):
    with OnvifCamera(PROFILES, ("admin", "other"), scheme) as camera:
        assert "needs a login" in run("cameras", camera.address).stderr
        result = run("cameras", camera.address, *login)
    assert (result.exit_code, "refused the login" in result.stderr, camera.refused_logins) == (1, True, 1)


def test_a_wrong_password_is_sent_to_rtsp_once(login):
    with RefusingRtsp("DESCRIBE", 401, 'Digest realm="cam", nonce="1"') as camera:
        result = run("cameras", f"127.0.0.1:{camera.port}", *login)
    assert (result.exit_code, "refused the login" in result.stderr, camera.logins) == (1, True, 1)


def test_onvif_on_plain_http_is_sent_no_readable_password(login):
    with OnvifCamera(PROFILES, ("admin", PASSWORD), "basic") as camera:
        result = run("cameras", camera.address, *login)
    assert (result.exit_code, set(camera.authorizations)) == (1, {None})


@pytest.mark.parametrize(("known", "is_accepted"), [(None, True), ("own", True), ("impostor", False)])
def test_onvif_on_https_must_show_a_certificate_that_the_daemon_knows(
    login, state, certificates, known, is_accepted
):
    if known:
        meet(certificates[known], Trust(state_dir=state))
    with (
        OnvifCamera([]) as device,
        OnvifCamera(PROFILES, ("admin", PASSWORD), "basic").encrypted(certificates["own"]) as media,
    ):
        named = (f"http://{device.address}".encode(), f"https://{media.address}".encode())
        device.alter = lambda answer: answer.replace(*named)
        result = run("cameras", device.address, *login)
    assert (result.exit_code == 0, bool(media.authorizations)) == (is_accepted, is_accepted)
    assert is_accepted or "not the one that edged knows" in result.stderr


@pytest.mark.parametrize(("shown", "logins"), [("own", 1), ("impostor", 0), (None, 0)])
def test_a_known_cameras_stream_is_opened_only_with_its_certificate(
    login, state, certificates, shown, logins
):
    meet(certificates["own"], Trust(state_dir=state))
    stream = RefusingRtsp("DESCRIBE", 401, 'Basic realm="cam"')
    url = stream.encrypted(certificates[shown]).url().replace("rtsp", "rtsps") if shown else stream.url()
    with stream, OnvifCamera([(url, 0, 0)]) as camera:
        assert found(camera.address, *login)[0]["streams"][0]["source"] == url
    assert stream.logins == logins


@pytest.mark.parametrize("by_authority", [False, True])
def test_a_camera_that_is_known_on_tls_is_sent_no_login_on_plain_rtsp(
    login, state, certificates, by_authority
):
    meet(certificates["own"], Trust(ca=certificates["ca"] if by_authority else None, state_dir=state))
    with RefusingRtsp("DESCRIBE", 401, 'Basic realm="cam"') as camera:
        result = run("cameras", f"127.0.0.1:{camera.port}", *login)
    assert (result.exit_code, "over plain RTSP" in result.stderr, camera.logins) == (1, True, 0)


def test_no_login_is_sent_while_the_known_certificates_cannot_be_read(login, state):
    state.rmdir()
    state.symlink_to(state)  # Not even root can list it.
    with RefusingRtsp("DESCRIBE", 401, 'Basic realm="cam"') as camera:
        assert "use sudo" in run("cameras", f"127.0.0.1:{camera.port}", *login).stderr
        assert "needs a login" in run("cameras", f"127.0.0.1:{camera.port}").stderr
    assert camera.logins == 0


@pytest.mark.parametrize(("status", "words"), [(404, "none of the usual paths"), (453, "as many viewers")])
def test_a_camera_that_gives_no_stream_says_why(status, words):
    with RefusingRtsp("DESCRIBE", status) as camera:
        assert words in run("cameras", f"127.0.0.1:{camera.port}").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["127.0.0.1:{port}"], 1, "does not answer RTSP on port"),
        (["admin:hunter2@127.0.0.1:{port}"], 2, "HOST or HOST:PORT"),
        (["127.0.0.1:{port}", "--username", "admin"], 2, "give --password-file"),
        (["127.0.0.1:{port}", "--password-file", "file"], 2, "needs --username"),
    ],
)
def test_mistakes_are_named(arguments, status, words):
    result = run("cameras", *(each.format(port=free_port()) for each in arguments))
    assert (result.exit_code, words in result.stderr, "hunter2" in result.output) == (status, True, False)


def search_the_usual_ports(folder):
    folder = Path(folder)
    with RtspServer(folder) as rtsp, SlowStart(rtsp.port, 0, own_port=554):
        for path, size in {"videoMain": (320, 192), "videoSub": (160, 96)}.items():
            rtsp.publish(make(folder / f"{path}.mp4", size=size), path)
            rtsp.wait_for_log(f"is publishing to path '{path}'")
        with OnvifCamera([], port=80):  # It lists nothing, so the paths come next.
            (camera,) = found("127.0.0.1")
        assert [(each["source"], each["codec"], each["size"]) for each in camera["streams"]] == [
            ("rtsp://127.0.0.1:554/videoSub", "h264", [160, 96]),
            ("rtsp://127.0.0.1:554/videoMain", "h264", [320, 192]),
        ]
        with OnvifCamera(PROFILES, port=2020):
            assert found("127.0.0.1")[0]["kind"] == "onvif"
        with OnvifCamera(PROFILES, ("admin", "other"), port=8000):
            connections = rtsp.log.count("opened")
            assert run("cameras", "127.0.0.1").exit_code == 1
            assert rtsp.log.count("opened") == connections


@pytest.mark.slow
def test_a_bare_host_is_asked_by_onvif_and_then_for_the_makers_paths(tmp_path):
    run_isolated(search_the_usual_ports, tmp_path)


def search_everywhere(folder):
    search.DEVICES, multicast.LISTEN_S = Path(folder) / "empty", 1.0
    assert "no camera was found" in run("cameras").stderr
    assert run("cameras", "--username", "admin").exit_code == 2

    search.DEVICES = Path(folder)
    (search.DEVICES / "video1").touch()
    (link := search.DEVICES / "v4l/by-id/usb-Webcam-video-index0").parent.mkdir(parents=True)
    link.symlink_to("../../video0")
    os.environ |= FakeRpicam(search.DEVICES / "bin", "imx708").env
    with OnvifCamera(PROFILES) as open_camera, OnvifCamera(PROFILES, ("admin", "other")) as locked:
        noise = [b"\xff junk", announcement("http://127.0.0.1:1/", "pub:Computer", ())]
        with Announcer(*noise, open_camera.announcement(), locked.announcement()) as announcer:
            cameras = {each["address"]: each for each in found()}
            Path(os.environ["FAKE_V4L2_CTL"]).write_text("ribbon")
            table = run("cameras").stdout
    assert set(announcer.probes) == {"dn:NetworkVideoTransmitter"}
    assert set(cameras) == {str(link), "picamera", open_camera.address, locked.address}
    assert [(each["codec"], each["size"], each["fps"]) for each in cameras[str(link)]["streams"]] == [
        ("yuyv", [640, 480], 30),
        ("mjpeg", [800, 600], 30),
        ("mjpeg", [1920, 1080], 30),
    ]
    assert (cameras["picamera"]["name"], cameras["picamera"]["streams"][0]["size"]) == ("imx708", [1280, 720])
    assert [each["source"] for each in cameras[open_camera.address]["streams"]] == [
        s["source"] for s in STREAMS
    ]
    assert f"run: edged cameras {locked.address} --username NAME" in table
    assert ("USB camera" in table, locked.refused_logins) == (False, 0)


@pytest.mark.slow
def test_without_a_host_it_lists_usb_pi_and_onvif_cameras(tmp_path):
    run_isolated(search_everywhere, tmp_path, env=fake_v4l2(tmp_path))


def damaged(data):
    pieces = (
        st.sampled_from([b"<", b"&", b"0", b"99999", b":", b"@", b"[", b"/", b"\x1b", b" "]) | st.binary()
    )
    edits = st.tuples(st.integers(0, len(data)), st.integers(0, 20), pieces)
    return edits.map(lambda edit: data[: edit[0]] + edit[2] + data[edit[0] + edit[1] :])


@given(
    damaged(b"http://[fe80::1]/a rtsp://a:b@127.0.0.9:8000/onvif/x?y=1"), st.sampled_from(["http", "rtsp"])
)
def test_whatever_address_a_camera_gives_stays_on_its_host(data, scheme):
    for url in data.decode(errors="replace").split():
        if moved := onvif.on_host(url, "127.0.0.1", scheme):
            assert str(parse_source(moved, Path(), has_login=True)).split(":")[1] == "//127.0.0.1"


@given(damaged(announcement("http://127.0.0.9:8000/onvif/device_service")))
def test_a_damaged_announcement_is_read_or_left_out(data):
    if heard := multicast.parse_announcement(data, "127.0.0.1"):
        assert heard.service.startswith(("http://127.0.0.1:", "http://127.0.0.1/")) and len(heard.name) <= 60


def test_damaged_onvif_answers_give_only_usable_streams():
    with OnvifCamera(PROFILES[:1]) as camera:

        @given(st.integers(1, 300), st.integers(0, 9), st.sampled_from([b"", b"-", b"9" * 9, b"\xff", b"."]))
        def check(back, cut, damage):
            camera.alter = lambda answer: answer[:-back] + damage + answer[len(answer) - back + cut :]
            client = onvif.OnvifCamera(f"http://{camera.address}{onvif.DEVICE_PATH}")
            client.read_clock()
            with suppress(SourceError):
                assert all(each.source.startswith("rtsp://127.0.0.1") for each in client.streams())

        camera.handle_error = lambda *_: None
        camera.own_address = "camera"  # So that no damage to it can name another port.
        check()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_entities_and_huge_answers_are_not_read(encoding):
    entity = '<!DOCTYPE a [<!ENTITY b "c">]><Envelope>&b;</Envelope>'
    assert soap.parse(entity.encode(encoding)).tag == ""
    assert soap.parse(message("<a/>" * 2**18)).tag == ""
    assert soap.parse(message("<a/>")).tag == "Envelope"


def test_an_answer_that_trickles_in_for_ever_is_ended(monkeypatch):
    monkeypatch.setattr(onvif, "TIMEOUT_S", 0.3)
    with TcpCamera([b"HTTP/1.1 200 OK\r\n\r\n", *[b" "] * 6000], 0.02) as camera:
        started = time.monotonic()
        assert not onvif.OnvifCamera(f"http://127.0.0.1:{camera.port}/").read_clock()
    assert time.monotonic() - started < 60

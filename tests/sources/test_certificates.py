"""Cameras' certificates, against a real MediaMTX and an HTTPS camera that records each login."""

import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from itertools import islice

import pytest
from click.testing import CliRunner

from edged.cli.commands import collect
from edged.config import installed
from edged.config.loader import parse_config
from edged.core.errors import ConfigError, SourceError
from edged.sources import network, tls
from edged.sources.reader import Reader
from scripts.conveyor.scene import MODEL
from tests.sources.clips import jpeg, make, number_in
from tests.support.certificates import Authority
from tests.support.http_camera import HttpCamera
from tests.support.odd_cameras import RefusingRtsp
from tests.support.process import edged, free_port
from tests.support.rtsp import RtspServer
from tests.support.waiting import wait_for

LOGIN = ("Basic", "anna", "s3cret")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="module")
def own(authority):
    """As many cameras have: for another name, and out of date."""
    return authority.issue("own", hosts="DNS:other", days=-1)


@pytest.fixture(scope="module")
def impostor(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger")).issue("own")


def by_openssl(certificate):
    command = ["openssl", "x509", "-noout", "-fingerprint", "-sha256", "-in", certificate[0]]
    return subprocess.check_output(command, text=True).strip()


def configured(folder, url, tls=""):
    text = f"state_dir: .\nmodels: {{m: {{path: m.tflite}}}}\ncameras:\n  door:\n    source: {url}\n"
    text += f"    fps: max\n    username: anna\n    password: s3cret\n    tls: {tls}\n"
    return parse_config(text.encode(), folder / "edged.yaml").config.cameras["door"]


def read(folder, url, tls="", count=1):
    with closing(Reader(configured(folder, url, tls)).frames()) as frames:
        return list(islice(frames, count))


@pytest.fixture
def camera(own):
    """An HTTPS camera whose certificate can be exchanged."""
    with HttpCamera(jpeg, LOGIN, tls=own) as server:
        server.show = lambda certificate: server.socket.context.load_cert_chain(*certificate)
        yield server


@contextmanager
def streaming(folder, scheme, port, certificate, video):
    prefix = {"rtsps": "rtsp", "rtmps": "rtmp", "https": "hls"}[scheme]
    settings = {
        "rtsps": {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{port}"},
        "rtmps": {"rtmp": True, "rtmpEncryption": "strict", "rtmpsAddress": f"127.0.0.1:{port}"},
        "https": {
            "hls": True,
            "hlsEncryption": True,
            "hlsAddress": f"127.0.0.1:{port}",
            "hlsVariant": "mpegts",
        },
    }[scheme] | {f"{prefix}ServerCert": str(certificate[0]), f"{prefix}ServerKey": str(certificate[1])}
    users = [{"user": "any", "permissions": [{"action": "publish"}]}]
    users += [{"user": "anna", "pass": "s3cret", "permissions": [{"action": "read"}]}]
    with RtspServer(folder, authInternalUsers=users, logLevel="debug", **settings) as server:
        server.publish(video)
        server.wait_for_log("is publishing")
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["rtsps", "rtmps", "https"])
def test_a_stream_plays_with_no_setting_and_an_impostor_is_sent_nothing(
    tmp_path, video, own, impostor, scheme
):
    port = free_port()
    path = {"rtsps": "camera", "rtmps": "camera?user=anna&pass=s3cret", "https": "camera/index.m3u8"}[scheme]
    url = f"{scheme}://127.0.0.1:{port}/{path}"
    with streaming(tmp_path / "first", scheme, port, own, video):
        assert len(read(tmp_path, url, count=40)) == 40
    with streaming(tmp_path / "second", scheme, port, impostor, video) as server:
        with pytest.raises(SourceError, match="not the one that edged knows") as caught:
            read(tmp_path, url)
        assert not any(
            word in server.log_path.read_text() for word in ("DESCRIBE rtsp", "GET /", "is reading")
        )
        assert by_openssl(impostor).split("=")[1] in str(caught.value)
        assert read(tmp_path, url, str(caught.value).split("tls: ")[1])
        assert read(tmp_path, url)  # What was accepted is remembered, so the key may go again.
    wait_for(lambda: all(thread.name != "tls" for thread in threading.enumerate()))


@pytest.mark.parametrize("path", ["stream", "snapshot"])
def test_another_certificate_is_sent_no_request(tmp_path, camera, impostor, path):
    assert read(tmp_path, camera.url(path))
    camera.show(impostor)
    camera.paths.clear()
    with pytest.raises(SourceError, match="no login was sent"):
        read(tmp_path, camera.url(path))
    assert not camera.paths


def test_init_sends_no_login_to_another_certificate_than_the_known_one(tmp_path, camera, impostor):
    url = camera.url("stream")
    assert read(tmp_path, url)
    camera.show(impostor)
    camera.paths.clear()
    (config := tmp_path / "edged.yaml").write_text("state_dir: .")
    address = url.replace("://", "://anna:s3cret@")
    done = edged("init", "-c", config, "--force", "--camera", address, "--broker", "none", "--model", MODEL)
    assert ("no login was sent" in done.stdout + done.stderr, camera.paths) == (True, [])


def test_each_snapshots_connection_is_checked(tmp_path, camera, impostor):
    with closing(Reader(configured(tmp_path, camera.url("snapshot"))).frames()) as frames:
        next(frames)
        camera.show(impostor)
        with pytest.raises(SourceError, match="no login was sent"):
            list(islice(frames, 20))


def test_other_video_on_https_plays(tmp_path, own):
    video = make(tmp_path / "a.ts").read_bytes()
    with HttpCamera(lambda _: video, LOGIN, tls=own) as server:
        assert [number_in(frame) for frame in read(tmp_path, server.url("snapshot"), count=20)] == [
            *range(20)
        ]


def test_a_fingerprint_holds_from_the_first_connection(tmp_path, camera, own, impostor):
    with pytest.raises(SourceError, match="no login was sent"):
        read(tmp_path, camera.url("stream"), f"{{fingerprint: '{by_openssl(impostor)}'}}")
    assert not camera.paths
    bare = by_openssl(own).split("=")[1].replace(":", "").lower()
    for typed in (f"'{by_openssl(own)}'", bare, f"['{by_openssl(impostor)}', {bare}]"):
        assert read(tmp_path, camera.url("stream"), f"{{fingerprint: {typed}}}")


def test_an_authority_of_ones_own_allows_renewals_and_nothing_else(
    tmp_path, camera, authority, own, impostor
):
    key = f"{{ca: {authority.cert}}}"
    for refused, reason in ((own, "expired|mismatch"), (impostor, "issuer")):
        camera.show(refused)
        with pytest.raises(SourceError, match=reason):
            read(tmp_path, camera.url("stream"), key)
    assert not camera.paths
    for name in ("first", "renewed"):
        camera.show(authority.issue(name))
        assert read(tmp_path, camera.url("stream"), key)


def test_the_systems_authorities_allow_renewals_but_no_fall_back(
    tmp_path, camera, authority, impostor, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.cert))
    monkeypatch.setattr(tls, "_system_authorities", ssl.create_default_context)
    for name in ("first", "renewed"):
        camera.show(authority.issue(name))
        assert read(tmp_path, camera.url("stream"))
    camera.show(impostor)
    with pytest.raises(SourceError, match="no login was sent"):
        read(tmp_path, camera.url("stream"))


def test_a_redirect_to_a_stranger_needs_an_authority(tmp_path, camera, impostor):
    with HttpCamera(jpeg, tls=impostor) as stranger:
        camera.redirect = stranger.url("stream").replace("127.0.0.1", "localhost")
        with pytest.raises(SourceError, match="certificate is refused"):
            read(tmp_path, camera.url("stream"))
    assert not stranger.paths


def test_a_certificate_that_could_not_be_saved_still_holds_and_is_saved_later(
    tmp_path, camera, own, impostor
):
    folder = tmp_path / "not yet"
    assert read(folder, camera.url("stream"))
    camera.show(impostor)
    with pytest.raises(SourceError, match="no login was sent"):
        read(folder, camera.url("stream"))
    folder.mkdir()
    camera.show(own)
    assert read(folder, camera.url("stream"))
    assert [file.read_text().strip() for file in folder.iterdir()] == [by_openssl(own).split("=")[1]]


@pytest.mark.parametrize("damage", [b"", b"\xff\0"])
def test_a_damaged_memory_is_no_first_sight(tmp_path, camera, damage):
    read(tmp_path, camera.url("stream"))
    next(tmp_path.glob("certificate-*")).write_bytes(damage)
    with pytest.raises(SourceError, match="give it the key tls"):
        read(tmp_path, camera.url("stream"))


@pytest.mark.parametrize(
    ("url", "key", "message"),
    [
        ("rtsps://cam/", "{fingerprint: 'AB:CD'}", "32 pairs"),
        ("rtsps://cam/", "true", "the address switches TLS on"),
        ("rtsps://cam/", "{ca: gone.pem}", "cannot read"),
        ("rtsps://cam/", f"{{ca: {__file__}, fingerprint: {'ab' * 32}}}", "not both"),
        ("rtsp://cam/", f"{{fingerprint: {'ab' * 32}}}", "in clear"),
    ],
)
def test_a_mistaken_key_is_named(tmp_path, url, key, message):
    with pytest.raises(ConfigError, match=message):
        configured(tmp_path, url, key)


def test_a_redirect_to_plain_http_is_sent_no_login(tmp_path, camera):
    with HttpCamera(jpeg, LOGIN) as plain:
        camera.redirect = plain.url("stream")
        with pytest.raises(SourceError, match="plain http"):
            read(tmp_path, camera.url("stream"))
    assert not any(plain.authorizations)


def test_a_redirect_to_plain_http_does_not_show_a_password_in_the_query(tmp_path, camera):
    camera.login, path = None, "stream?user=anna&password=s3cret"
    with HttpCamera(jpeg) as plain:
        camera.redirect = plain.url(path)
        with pytest.raises(SourceError, match="plain http"):
            read(tmp_path, camera.url(path))
    assert not plain.paths


def test_a_playlist_on_https_cannot_name_segments_on_plain_http(tmp_path, own):
    with HttpCamera(jpeg) as plain:
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{plain.url('a.ts')}\n#EXT-X-ENDLIST\n"
        with HttpCamera(lambda _: playlist.encode(), tls=own) as server, pytest.raises(SourceError):
            read(tmp_path, server.url("snapshot?.m3u8"))
    assert not plain.paths


@pytest.mark.parametrize("method", ["OPTIONS", "DESCRIBE"])
@pytest.mark.parametrize("scheme", ["rtsp", "tcp", "rtmp"])
def test_no_redirect_leads_out_of_rtsps(tmp_path, own, method, scheme):
    with (
        RefusingRtsp(method, 302).encrypted(own) as camera,
        RefusingRtsp("DESCRIBE", 401, 'Basic realm="cam"') as plain,
    ):
        camera.location = f"{scheme}://127.0.0.1:{plain.port}/camera"
        with pytest.raises(SourceError):
            read(tmp_path, f"rtsps://127.0.0.1:{camera.port}/camera")
    assert camera.requests and not plain.requests


def test_the_question_after_a_refusal_goes_only_to_the_known_certificate(tmp_path, camera, impostor):
    """It holds the path, in which some cameras take a token."""
    read(tmp_path, camera.url("stream"))
    camera.show(impostor)
    source = configured(tmp_path, camera.url("stream?token=abc").replace("https", "rtsps")).source
    with pytest.raises(SourceError, match="not the one that edged knows"):
        network._ask(source)


def test_a_command_run_with_the_services_config_knows_what_the_service_knows(
    tmp_path, camera, impostor, monkeypatch
):
    (state := tmp_path / "var").mkdir()
    read(state, camera.url("stream"))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "mine"))
    monkeypatch.setattr(installed, "SERVICE_USER", "nobody")
    monkeypatch.setattr(installed, "SERVICE_CONFIG", path := tmp_path / "edged.yaml")
    monkeypatch.setattr(installed, "SERVICE_STATE", state)
    monkeypatch.setattr("edged.cli.commands.collect.FIRST_PICTURE_S", 3)
    door = f"{{source: '{camera.url('stream')}', username: anna, password: s3cret}}"
    path.write_text(f"models: {{m: {{path: m.tflite}}}}\ncameras: {{door: {door}}}")
    camera.show(impostor)
    camera.paths.clear()
    result = CliRunner().invoke(
        collect.command, ["-c", str(path), "door", str(tmp_path / "out"), "--count=1"]
    )
    assert (camera.paths, "no login was sent" in result.output) == ([], True)


def test_a_memory_that_cannot_be_read_is_named(tmp_path, camera):
    (tmp_path / f"certificate-127.0.0.1-{camera.server_port}").mkdir()
    with pytest.raises(SourceError, match=r"cannot read .*certificate-127"):
        read(tmp_path, camera.url("stream"))
    assert not camera.paths

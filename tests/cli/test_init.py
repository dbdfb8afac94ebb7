import hashlib
import os
import pty
import re
import select
import shutil
import stat
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from edged.cli.setup.answers import TypedAddress, broker_keys
from edged.cli.setup.camera_search import bare_host
from edged.cli.setup.text import config_text
from edged.config.loader import load_config, parse_config
from edged.model import catalog
from edged.model.download import Download
from scripts.conveyor.scene import LABELS, MODEL
from tests.cli.installation import (
    PASSWORD,
    copy_model,
    edged_for_nobody,
    login_broker,
    login_camera,
    public_folder,
)
from tests.runtime import tiny
from tests.sources.clips import make
from tests.support import needs
from tests.support.broker import Mosquitto
from tests.support.catalog import INT8, as_downloaded, yolox_int8
from tests.support.certificates import Authority
from tests.support.commands import run
from tests.support.daemon import Daemon
from tests.support.namespace import run_isolated
from tests.support.onvif import Announcer, OnvifCamera
from tests.support.process import edged, free_port
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGED_CONFIG", str(tmp_path / "etc/edged.yaml"))
    monkeypatch.setenv("EDGED_MODELS_MIRROR", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "etc/edged.yaml"


@pytest.fixture
def flags(broker, clip, tmp_path):
    """A flag that is given again replaces these."""
    return ["--camera", clip.path, "--broker", f"127.0.0.1:{broker.port}", "--model", copy_model(tmp_path)]


class Terminal:
    """`edged init` on a real terminal."""

    def __init__(self, *arguments):
        self.screen, self._answered = "", 0
        self._ours, theirs = pty.openpty()
        command = [needs.program("setsid", "util-linux"), "--ctty", sys.executable, "-m", "edged", "init"]
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)], stdin=theirs, stdout=theirs, stderr=theirs
        )
        self._theirs = theirs

    def expect(self, text):
        wait_for(lambda: text in self._read()[self._answered :], lambda: f"{text!r} in:\n{self.screen}")
        self._answered = self.screen.index(text, self._answered) + len(text)

    def answer(self, question, text=""):
        self.expect(question)
        os.write(self._ours, f"{text}\n".encode())

    def status(self):
        wait_for(lambda: self._read() and self.process.poll() is not None, lambda: self.screen)
        return self.process.returncode

    def _read(self):
        while select.select([self._ours], [], [], 0)[0]:
            self.screen += os.read(self._ours, 4096).decode(errors="replace")
        return self.screen

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)


@pytest.mark.slow
def test_the_questions_lead_past_wrong_answers_to_a_config_that_runs(path, clip, tmp_path):
    with (
        login_camera(tmp_path / "camera", clip.path) as camera,
        login_broker(tmp_path / "locked") as broker,
        Terminal("--device", "box") as terminal,
    ):
        terminal.answer("Camera address", "rtsp:/broken")
        terminal.expect("not a whole address")
        for password in ("hunter2x", PASSWORD):
            terminal.answer("Camera address", camera.url())
            terminal.answer("Camera username", "admin")
            terminal.answer("Camera password: ", password)
            if password != PASSWORD:
                terminal.expect("refused the login")
                terminal.answer("Change the answer")
        broker.kill()
        terminal.answer("Broker address", f"127.0.0.1:{broker.port}")
        terminal.answer("Broker username", "edge")
        terminal.answer("Broker password: ", PASSWORD)
        terminal.expect("refuses the connection")
        broker.start()
        terminal.answer("Change the answer", "t")
        terminal.answer("Home Assistant?", "y")
        terminal.answer("Model to download", "ssd-mobilnet")
        terminal.expect("did you mean ssd-mobilenet")
        terminal.answer("Model to download", copy_model(tmp_path).name)
        terminal.answer("What to look for")
        terminal.answer("live page")
        assert (terminal.status(), "hunter2" in terminal.screen) == (0, False)

        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert load_config(path).config.mqtt.home_assistant
        heard = broker.subscribe(prepare=lambda client: client.username_pw_set("edge", PASSWORD))
        with Daemon(path.parent, path.read_text()):
            result = heard.wait("edged/box/camera/camera/result", lambda result: result["detections"])
        assert result["detections"][0]["label"] in LABELS


def test_answers_that_cannot_be_tried_now_can_be_kept(path):
    port = free_port()
    with Terminal() as terminal:
        terminal.answer("Camera address", "/dev/video987")
        terminal.answer("Change the answer", "k")
        terminal.answer("Broker address", f"127.0.0.1:{port}")
        terminal.answer("Broker username")
        terminal.answer("Change the answer", "K")
        terminal.answer("Home Assistant?")
        terminal.answer("Model to download")
        terminal.expect(f"edged models pull yolox-nano-int8 --dir {path.parent}/models")
        terminal.answer("Change the answer", "k")
        terminal.answer("What to look for", "person")
        terminal.answer("live page")
        assert terminal.status() == 0
    config = load_config(path).config
    assert (str(config.cameras["camera"].source), config.mqtt.port) == ("/dev/video987", port)
    assert config.models["main"].path == path.parent / "models/yolox-nano-int8/yolox-nano-int8.tflite"


@pytest.mark.parametrize("keys", [["n"], ["y", "\x03"], ["y", "\x04"]])
def test_declining_or_breaking_off_leaves_the_old_config(path, keys):
    path.parent.mkdir()
    path.write_text("device: mine")
    with Terminal() as terminal:
        for question, key in zip(("Replace it", "Camera address"), keys, strict=False):
            terminal.answer(question, key)
        assert (terminal.status(), "Traceback" in terminal.screen) == (1, False)
    assert {file.name: file.read_text() for file in path.parent.iterdir()} == {"edged.yaml": "device: mine"}


def test_without_a_terminal_it_names_the_flags_and_never_waits():
    reading, writing = os.pipe()
    result = edged("init", stdin=reading)
    os.close(reading), os.close(writing)
    assert (result.returncode, "give --camera and --broker" in result.stderr) == (2, True)


def test_a_catalog_model_is_downloaded_beside_the_config(path, flags, tmp_path, monkeypatch):
    def pinned(name):
        return Download(name, hashlib.sha256((tmp_path / name).read_bytes()).hexdigest())

    entry = catalog.Entry("detect", "Parts", pinned("parts.tflite"), pinned("labels.txt"))
    monkeypatch.setitem(catalog.CATALOG, catalog.DEFAULT_DETECTOR, entry)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as mirror:
        threading.Thread(target=mirror.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("EDGED_MODELS_MIRROR", f"http://127.0.0.1:{mirror.server_port}")
        result = run("init", *flags[:4])
        mirror.shutdown()
    assert (result.exit_code, "detect, 3 labels" in result.stdout) == (0, True)
    assert load_config(path).config.models["main"].path.read_bytes() == MODEL.read_bytes()


@pytest.mark.slow
def test_the_usual_model_is_made_in_the_cameras_shape(path):
    (models := path.parent / "models").mkdir(parents=True)
    as_downloaded(INT8, models)
    result = run("init", "--camera", needs.shared("data/clips/noisy360.mp4"), "--broker", "none")
    assert (result.exit_code, "edged optimize" in result.stdout) == (0, False)
    assert load_config(path).config.models["main"].path.read_bytes() == yolox_int8((416, 256)).read_bytes()


def test_it_says_when_a_model_could_be_faster(flags):
    model = needs.shared("data/models/mobilenet_v1_0.25_224_1_metadata_1.tflite")
    result = run("init", *flags[:2], "--broker", "none", "--model", model)
    assert result.exit_code == 0
    assert re.search(r"edged optimize \S+metadata_1.tflite -o faster.tflite --pictures", result.stdout)


@pytest.mark.slow
def test_a_bare_address_leads_to_a_stream_the_objects_and_the_live_page(path, flags, clip, tmp_path):
    with login_camera(tmp_path / "camera", clip.path) as camera:
        profiles = [(camera.url("main"), 1920, 1080), (camera.url(), 640, 360)]
        with OnvifCamera(profiles, ("admin", PASSWORD)) as onvif, Terminal(*flags[2:]) as terminal:
            for password in ("hunter2x", PASSWORD):
                terminal.answer("Camera address", onvif.address)
                terminal.answer("Camera username", "admin")
                terminal.answer("Camera password: ", password)
            terminal.answer("Stream to use [1]")
            terminal.answer("Home Assistant?")
            terminal.answer("What to look for", f"{LABELS[0]}s")
            terminal.expect(f"did you mean {LABELS[0]}?")
            terminal.answer("What to look for", f"[{LABELS[0].upper()}, {LABELS[1]},]")
            terminal.answer("live page", "y")
            terminal.answer("other devices", "n")
            assert (terminal.status(), onvif.refused_logins) == (0, 1)
    config = load_config(path).config
    assert config.cameras["camera"].source.address == camera.url()
    assert config.cameras["camera"].objects == tuple(LABELS[:2])
    assert (config.http.listen, config.http.token) == ("127.0.0.1:8080", None)
    assert "# objects" not in path.read_text() and "# http" not in path.read_text()


def test_flags_take_the_smallest_stream_and_give_the_page_a_token_that_is_not_shown(
    path, flags, rtsp, tmp_path
):
    for name, size in {"stream1": (320, 192), "stream2": (160, 96)}.items():
        rtsp.publish(make(tmp_path / f"{name}.mp4", size=size), name)
        rtsp.wait_for_log(f"is publishing to path '{name}'")
    more = ["--camera", f"127.0.0.1:{rtsp.port}", "--objects", LABELS[2], "--live-page", "network"]
    result = run("init", *flags, *more)
    config = load_config(path).config
    camera, token = config.cameras["camera"], config.http.token.get_secret_value()
    assert (camera.source.address, camera.objects) == (rtsp.url("stream2"), (LABELS[2],))
    assert (config.http.listen, len(token), token in result.output) == ("0.0.0.0:8080", 32, False)


def find_the_camera_in_init(folder):
    with (
        OnvifCamera([("rtsp://127.0.0.1:1/sub", 640, 360)]) as onvif,
        Announcer(onvif.announcement()) as heard,
        Terminal("-c", f"{folder}/edged.yaml") as terminal,
    ):
        terminal.expect("Type find")
        assert heard.probes == []
        terminal.answer("Camera address", "find")
        terminal.expect("Acme Porch 2")
        terminal.answer("Camera to use")
        terminal.answer("Camera username")
        terminal.expect("Using rtsp://127.0.0.1:1/sub")


@pytest.mark.slow
def test_init_looks_for_cameras_only_when_asked(tmp_path):
    run_isolated(find_the_camera_in_init, tmp_path)


@pytest.mark.parametrize(
    ("address", "server"),
    [
        ("192.0.2.1", ("192.0.2.1", None)),
        (" porch.local/ ", ("porch.local", None)),
        ("porch:8000", ("porch", 8000)),
        ("[2001:db8::1]:554", ("2001:db8::1", 554)),
        ("2001:db8::1", ("2001:db8::1", None)),
        *[(text, None) for text in ("yard.mp4", "yard", "0", "picamera", "picamera:1", "/dev/video0")],
        *[(text, None) for text in ("rtsp://192.0.2.1", "192.0.2.1/a", "a:b@192.0.2.1", "porch:99999")],
    ],
)
def test_only_what_is_plainly_a_host_is_searched(address, server):
    assert bare_host(address) == server


def test_a_device_can_do_without_a_broker(path, clip, tmp_path):
    flags = ["--camera", clip.path, "--broker", "none", "--model", copy_model(tmp_path)]
    assert run("init", *flags, "--home-assistant").exit_code == 2
    assert "http://127.0.0.1:8080" in run("init", *flags, "--live-page").stdout
    assert not load_config(path).config.mqtt.enabled


def test_a_failed_answer_writes_nothing_unless_it_is_to_be_kept(path, flags):
    off = ["--camera", f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/a"]
    result = run("init", *flags, *off)
    assert (result.exit_code, path.exists(), "hunter2" in result.output) == (1, False, False)
    assert "connection refused" in result.stdout
    assert run("init", *flags, *off, "--keep-failed").exit_code == 0
    assert load_config(path).config.cameras["camera"].source.passwords == ("hunter2",)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (["--broker", "http://edge:hunter2@127.0.0.1/x"], "give the broker as"),
        (["--broker", "ws://edge:hunter2@127.0.0.1:1"], "give the broker as"),
        (["--broker", "127.0.0.1:99999"], "port"),
        (["--broker-password-file", "labels.txt"], "needs a username"),
        (["--camera", "admin:hunter2@127.0.0.1/a"], "not a whole address"),
        (["--model", "labels.txt"], "labels.txt"),
        (["--model", tiny.MADE / "tabular.tflite"], "takes no picture"),
        (["--objects", "unicorn"], "the model has no label unicorn"),
        (["--device", "my box"], "use A-Z"),
        (["-c", "."], "is not a file"),
        (["-c", "labels.txt/edged.yaml"], "cannot write"),
    ],
)
def test_an_answer_that_could_never_work_is_not_kept(path, flags, wrong, words):
    result = run("init", *flags, *wrong, "--keep-failed")
    assert (result.exit_code > 0, words in result.stderr, path.exists()) == (True, True, False), result.output
    assert "hunter2" not in result.output


def test_a_private_ca_and_password_file_reach_a_tls_broker(path, flags, tmp_path):
    authority = Authority(tmp_path / "ca")
    (tmp_path / "password").write_bytes("${HOME} é\r\n".encode("utf-16"))
    with Mosquitto(tmp_path / "tls", authority.mosquitto_settings() + "allow_anonymous true") as broker:
        login = ["--broker-username", "null", "--broker-password-file", "password"]
        result = run(
            "init", *flags, "--broker", f"127.0.0.1:{broker.port}", "--broker-ca", "ca/ca.crt", *login
        )
    assert (result.exit_code, "over TLS" in result.stdout) == (0, True)
    mqtt = load_config(path).config.mqtt
    assert (mqtt.tls.ca, mqtt.username, mqtt.password.get_secret_value()) == (
        authority.cert,
        "null",
        "${HOME} é",
    )


def test_a_config_is_replaced_only_by_force_and_every_one_is_kept(path, flags, tmp_path):
    path.parent.mkdir()
    path.symlink_to(real := tmp_path / "real.yaml")
    real.write_bytes(b"not: [valid")
    result = run("init", *flags)
    assert (result.exit_code, "--force" in result.stderr, real.read_bytes()) == (1, True, b"not: [valid")
    assert run("init", *flags, "--force", "--device", "first").exit_code == 0
    assert run("init", *flags, "--force", "--device", "second").exit_code == 0
    assert (path.is_symlink(), load_config(path).config.device) == (True, "second")
    assert (tmp_path / "real.yaml.bak").read_bytes() == b"not: [valid"
    assert "device: first" in (tmp_path / "real.yaml.bak2").read_text()
    assert stat.S_IMODE((tmp_path / "real.yaml.bak2").stat().st_mode) == 0o600


def test_the_installers_example_is_replaced_freely_until_it_is_edited(path, flags):
    example = (needs.ROOT / "config/edged.yaml").read_text()
    path.parent.mkdir()
    path.write_text(example.replace("camera.local", "porch.local"))
    assert run("init", *flags).exit_code == 1
    path.write_text(example)
    assert run("init", *flags).exit_code == 0


def test_the_service_can_read_all_that_is_written_under_a_strict_umask(broker, clip, tmp_path):
    (model := copy_model(tmp_path)).chmod(0o600)
    with public_folder() as folder:
        path, video = folder / "edged.yaml", shutil.copy(clip.path, folder)
        flags = ["-c", path, "--camera", video, "--broker", f"127.0.0.1:{broker.port}", "--model", model]
        result = edged_for_nobody(folder, "init", *flags, umask=0o077)
        assert (result.returncode, "3 labels" in result.stdout) == (0, True), result.stdout + result.stderr
        status = path.stat()
        assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (0, 65534, 0o640)


@pytest.mark.slow
@given(
    st.text(
        st.sampled_from("${}A_'\"\\ #:\t\n“”’\u00a0e\u0301\u212b\x85😀") | st.characters(codec="utf-8"),
        min_size=1,
    )
)
@example("${HOME}")
@example("$${HOME}$$${A}${")
@example("null")
@example("0123")
@example(" “x” ")
def test_any_password_reads_back_exactly(password):
    password = password.replace("\0", "0")
    camera = {"source": "rtsp://127.0.0.1/a", "username": password, "password": password}
    text = config_text({"models": {"main": {"path": "m.tflite"}}, "cameras": {"null": camera}})
    source = parse_config(text.encode(), needs.ROOT / "edged.yaml").config.cameras["null"].source
    assert source.passwords == (password,)
    assert source.username == password or not password.isascii()  # A name's accents are composed.


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("broker.local", {"host": "broker.local"}),
        (" MQTT://broker:1884/ ", {"host": "broker", "port": 1884}),
        ("mqtts://a:p@s%20s@broker", {"host": "broker", "username": "a", "password": "p@s s", "tls": True}),
        ("[fd00::1]:1884", {"host": "fd00::1", "port": 1884}),
        ("fd00::1", {"host": "fd00::1"}),
    ],
)
def test_a_broker_is_understood_as_people_write_it(address, expected):
    assert {key: value for key, value in broker_keys(TypedAddress(address)).items() if value} == expected

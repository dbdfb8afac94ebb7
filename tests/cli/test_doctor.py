import json
import os
import shutil
import stat
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from edged.doctor import access, parts
from edged.doctor.access import READ, denials
from edged.doctor.account import Account, find_account, parse_environment
from tests.cli.installation import (
    PASSWORD,
    copy_model,
    edged_for_nobody,
    login_broker,
    login_camera,
    public_folder,
)
from tests.runtime import tiny
from tests.support import needs
from tests.support.certificates import Authority
from tests.support.commands import run
from tests.support.daemon import Daemon
from tests.support.edgetpu import COMPILED, FakeEdgeTpu
from tests.support.process import edged, free_port

CLASSIFIER = "data/models/mobilenet_v1_0.25_128_quant.tflite"


class Site:
    def __init__(self, folder, broker, clip):
        self.folder, self.path = folder, folder / "edged.yaml"
        self.mqtt = {"host": "127.0.0.1", "port": broker.port}
        self.model = {"path": str(copy_model(folder)), "threads": 1}
        self.camera = {"source": shutil.copy(clip.path, folder), "loop": True}
        self.config = {
            "device": "box",
            "state_dir": str(folder / "state"),
            "mqtt": self.mqtt,
            "models": {"parts": self.model},
            "cameras": {"belt": self.camera},
        }

    def save(self):
        self.path.write_text(yaml.safe_dump(self.config, sort_keys=False))
        return self.path

    def add_classifier(self, path=None, **camera):
        path = path or needs.shared(CLASSIFIER)
        self.config["models"]["second"] = {"path": str(path), "threads": 1}
        self.camera |= {
            "zones": {"all": {"points": [[0, 0], [1, 0], [1, 1]], "classify": "second"}},
            **camera,
        }

    def doctor(self):
        result = run("doctor", "-c", self.save(), "--json")
        return findings(result.stdout, result.stderr, result.exit_code)

    def doctor_for_nobody(self):
        result = edged_for_nobody(self.folder, "doctor", "-c", self.path, "--json")
        return findings(result.stdout, result.stderr, result.returncode)

    def board(self, file, text):
        path = Path(os.environ["EDGED_DEVICE_ROOT"], file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def findings(stdout, stderr, status):
    assert (stderr, "hunter2" in stdout) == ("", False)
    found = [json.loads(line) for line in stdout.splitlines()]
    assert status == any(finding["status"] == "fail" for finding in found)
    return found


def failures(found):
    return [
        (each["check"], f"{each['message']} => {each['fix']}") for each in found if each["status"] == "fail"
    ]


def statuses(found):
    return {each["check"]: each["status"] for each in found}


def assert_only_fault(found, check, *words):
    [(failed, text)] = failures(found)
    assert failed == check, text
    assert all(word in text for word in words), text
    assert not text.endswith("None")


@pytest.fixture(autouse=True)
def own_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGED_DEVICE_ROOT", str(tmp_path / "board"))
    monkeypatch.setenv("EDGED_CONFIG", str(tmp_path / "usual/edged.yaml"))


@pytest.fixture
def site(tmp_path, broker, clip):
    return Site(tmp_path, broker, clip)


@pytest.fixture(scope="module")
def camera(tmp_path_factory, clip):
    with login_camera(tmp_path_factory.mktemp("camera"), clip.path) as server:
        yield server


@pytest.fixture
def tpu(tpu, site):
    model = tiny.one_op("edgetpu-custom-op", kind="UINT8")
    site.config["models"]["coral"] = {"path": str(tiny.save(model, tpu.control.with_name("m.tflite")))}
    site.camera["model"] = "parts"
    return tpu


@pytest.fixture
def public_site(broker, clip):
    with public_folder() as folder:
        site = Site(folder, broker, clip)
        (folder / "state").mkdir()
        shutil.chown(folder / "state", "nobody")
        site.save()
        yield site


def test_a_sound_installation_passes_and_is_described(site, camera, tmp_path):
    site.board("sys/devices/platform/soc/soc:firmware/get_throttled", "0")
    with login_broker(tmp_path / "locked") as broker:
        site.mqtt |= {"port": broker.port, "username": "edge", "password": PASSWORD}
        site.camera |= {"source": camera.url(), "username": "admin", "password": PASSWORD}
        result = edged("doctor", "-c", site.save())
    assert (result.returncode, result.stderr, "hunter2" in result.stdout) == (0, "", False)
    passed = [line.split()[1].rstrip(":") for line in result.stdout.splitlines() if line.startswith("pass")]
    assert {*passed, "clock"} == {
        "config",
        "runtime",
        "delegate",
        "model",
        "camera",
        "broker",
        "disk",
        "clock",
        "power",
    }
    assert all(word in result.stdout for word in (os.uname().release, os.uname().machine, "ai-edge-litert"))
    assert not (tmp_path / "state").exists()


FAULTS = {
    "missing model": (lambda s: s.model.update(path="gone.tflite"), "model", "gone.tflite"),
    "web page for a model": (
        lambda s: Path(s.model["path"]).write_text("<html>" * 9),
        "model",
        "parts.tflite",
    ),
    "label that the model lacks": (lambda s: s.camera.update(objects=["blot"]), "model", "did you mean bolt"),
    "label that the model lacks, beside a second model": (
        lambda s: s.add_classifier(objects=["blot"]),
        "model",
        "did you mean bolt",
    ),
    "detector for a classifier": (
        lambda s: s.add_classifier(s.model["path"]),
        "model",
        "this needs a classifier",
    ),
    "missing second model": (lambda s: s.add_classifier("gone.tflite"), "model", "gone.tflite"),
    "detail stream off": (
        lambda s: s.camera.update(save=True, detail=f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/a"),
        "camera",
        "detail: rtsp://127.0.0.1",
    ),
    "no such python": (lambda s: s.model.update(python="/nowhere/python"), "model", "/nowhere/python"),
    "uncompiled for the Coral": (
        lambda s: s.model.update(delegate="edgetpu"),
        "delegate",
        "edgetpu_compiler",
    ),
    "camera off": (
        lambda s: s.camera.update(source=f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/a?key=hunter2"),
        "camera",
        "connection refused",
    ),
    "camera unplugged": (lambda s: s.camera.update(source="/dev/video987"), "camera", "plug the camera in"),
    "broker off": (lambda s: s.mqtt.update(port=free_port()), "broker", "check that it runs"),
    "TLS on a plain port": (lambda s: s.mqtt.update(tls=True), "broker", "speaks TLS"),
    "file for a state folder": (lambda s: (s.folder / "state").touch(), "disk", "is a file"),
    "low voltage": (
        lambda s: s.board("sys/devices/platform/soc/soc:firmware/get_throttled", "50005"),
        "power",
        "stronger supply",
    ),
    "heat": (lambda s: s.board("sys/class/thermal/thermal_zone0/temp", "84000"), "power", "84 °C"),
    "misspelt key": (lambda s: s.camera.update(treshold=0.4), "config", "did you mean threshold"),
}


def test_a_sound_second_model_and_detail_stream_pass(site):
    site.add_classifier(save=True, detail=site.camera["source"])
    found = site.doctor()
    assert failures(found) == []
    assert [each["message"].startswith("detail: ") for each in found if each["check"] == "camera"] == [
        False,
        True,
    ]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_the_one_named(site, fault):
    plant, check, words = FAULTS[fault]
    plant(site)
    assert_only_fault(site.doctor(), check, words)


@pytest.mark.parametrize(
    ("path", "password", "words"), [("camera", "hunter2x", "refused the login"), ("other", PASSWORD, "404")]
)
def test_a_wrong_camera_password_or_path_is_named(site, camera, path, password, words):
    site.camera |= {"source": camera.url(path), "username": "admin", "password": password}
    assert_only_fault(site.doctor(), "camera", words)


def test_a_wrong_broker_password_is_named(site, tmp_path):
    with login_broker(tmp_path / "locked") as broker:
        site.mqtt |= {"port": broker.port, "username": "edge", "password": "hunter2x"}
        assert_only_fault(site.doctor(), "broker", "rejects the login", "mqtt.password")


def test_a_broken_runtime_is_named(site, tmp_path, monkeypatch):
    (tmp_path / "ai_edge_litert.py").write_text("raise ImportError('wrong ELF class')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "wrong ELF class" in dict(failures(site.doctor()))["runtime"]


def test_a_clock_from_before_the_config_was_saved_is_named(site):
    os.utime(site.save(), (time.time() + 10**7,) * 2)
    result = run("doctor", "-c", site.path)
    assert (result.exit_code, "FAIL    clock: the clock is behind" in result.stdout) == (1, True)


def test_a_disk_too_full_for_the_outbox_is_named(site):
    # This file system is small, and the check writes nothing.
    if not os.access("/dev/shm", os.W_OK) or shutil.disk_usage("/dev/shm").free > 99_000 * 2**20:
        pytest.skip("needs a /dev/shm of less than 99 GB")
    site.config["state_dir"], site.mqtt["outbox_mb"] = "/dev/shm/edged-state", 100_000
    assert_only_fault(site.doctor(), "disk", "MB free", "outbox_mb")


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        (lambda tpu: tpu.unplug(), "no Edge TPU is found"),
        (lambda tpu: tpu.library.write_text("cut short"), "install it again"),
        (lambda tpu: tpu.set("abort"), "cable, power and heat"),
    ],
)
def test_a_fault_of_the_coral_is_named(site, tpu, plant, words):
    plant(tpu)
    assert_only_fault(site.doctor(), "delegate", words)


def test_a_fallback_does_not_hide_that_the_coral_is_away(site, tpu):
    spare = tiny.save(tiny.one_op("RELU"), tpu.control.with_name("cpu.tflite"))
    site.config["models"]["coral"]["fallback"] = str(spare)
    tpu.unplug()
    assert_only_fault(site.doctor(), "delegate", "no Edge TPU is found", "cpu.tflite runs on the CPU")


def test_a_real_compiled_model_passes_on_the_coral(site, tpu):
    site.config["models"]["coral"]["path"] = str(needs.shared(COMPILED))
    [delegate] = [each for each in site.doctor() if (each["check"], each["name"]) == ("delegate", "coral")]
    assert (delegate["status"], delegate["message"].split(",")[0]) == ("pass", "edgetpu")


def test_the_rest_is_checked_past_a_mistake_in_the_config(site):
    site.camera["threshold"], site.mqtt["port"] = 50, free_port()
    found = site.doctor()
    assert [check for check, _ in failures(found)] == ["config", "broker"]
    assert (statuses(found)["model"], statuses(found)["camera"]) == ("pass", "skip")


@pytest.mark.parametrize(
    "content", [None, b"", b"mqtt:\n\tpassword: 'hunter2\n a", b"[a]", b"\xff\0\0\1" * 9]
)
def test_the_machine_is_checked_without_a_readable_config(tmp_path, content):
    if content is not None:
        (tmp_path / "edged.yaml").write_bytes(content)
    result = run("doctor", "-c", tmp_path / "edged.yaml", "--json")
    found = statuses(findings(result.stdout, result.stderr, result.exit_code))
    assert [found[check] for check in ("config", "runtime", "broker", "disk")] == [
        "fail",
        "pass",
        "skip",
        "pass",
    ]


@pytest.mark.parametrize(
    ("check", "words"),
    [
        (lambda: time.sleep(600), "did not end within"),
        (lambda: os.kill(os.getpid(), 9), "crashed or was killed"),
        (lambda: int("hunter2"), "ValueError at test_doctor.py"),
    ],
)
def test_a_check_that_hangs_or_crashes_is_a_finding(monkeypatch, check, words):
    if "within" in words:
        monkeypatch.setattr(access, "TIMEOUT_S", 1)
    [finding] = access.run_isolated("camera", "door", None, check)
    assert (finding.status, words in finding.message, "hunter2" in repr(finding)) == ("fail", True, False)


@pytest.mark.slow
def test_a_running_daemon_keeps_its_broker_camera_and_coral(site, tpu, broker, camera, tmp_path):
    site.mqtt["client_id"] = "fixed"
    site.camera |= {"source": camera.url(), "username": "admin", "password": PASSWORD}
    heard = broker.subscribe("edged/box/status")
    with Daemon(tmp_path, site.config) as daemon:
        daemon.health(lambda health: health["cameras"]["belt"]["state"] == "online")
        heard.wait("status")
        readers = camera.log.count("is reading")
        found = site.doctor()
        assert [statuses(found)[check] for check in ("camera", "delegate", "model")] == ["in_use"] * 3
        assert (failures(found), statuses(found)["broker"]) == ([], "pass")
        assert camera.log.count("is reading") == readers
        assert daemon.health()["models"]["coral"]["loads"] == 1
        assert (heard.values("status"), broker.log.count(" as fixed ")) == (["online"], 1)


@pytest.mark.slow
def test_a_new_config_is_tried_without_the_devices_of_the_usual_daemon(site, tpu, tmp_path):
    with Daemon(tmp_path / "usual", site.config) as daemon:
        daemon.health()
        site.camera["source"] = "/dev/video987"
        found = {(each["check"], each["name"]): each["status"] for each in site.doctor()}
    assert (found["delegate", "coral"], found["camera", "belt"]) == ("in_use", "in_use")
    assert found["model", "parts"] == "pass"


def test_a_running_daemons_problem_is_a_failure(site, tmp_path):
    site.camera["source"] = f"rtsp://127.0.0.1:{free_port()}/a"
    with Daemon(tmp_path, site.config) as daemon:
        daemon.problem("cameras.belt")
        assert_only_fault(site.doctor(), "camera", "connection refused")


@pytest.mark.slow
def test_what_only_root_can_use_is_named_and_the_fixes_work(public_site, tmp_path):
    site, folder = public_site, public_site.folder
    (folder / "private").mkdir(0o700)
    (folder / "private/password").write_text(PASSWORD)
    site.camera |= {"username": "admin", "password_file": "private/password"}
    for path in (site.save(), folder / "labels.txt"):
        path.chmod(0o600)
    shutil.chown(folder / "state", "root")
    assert failures(site.doctor()) == []

    found = [each for each in site.doctor_for_nobody() if each["status"] == "fail"]
    assert [each["check"] for each in found] == ["config", "model", "camera", "disk"]
    assert all(
        "works for you, but not for the service's user nobody" in each["message"] for each in found[:3]
    )
    for each in found:
        subprocess.run(each["fix"].replace("sudo ", ""), shell=True, check=True)
    assert failures(site.doctor_for_nobody()) == []


def test_a_certificate_python_and_device_are_met_as_the_service_would(public_site):
    site, folder = public_site, public_site.folder
    authority = Authority(folder / "ca")
    authority.cert.chmod(0o600)
    (folder / "python").touch(0o744)
    site.mqtt["tls"], site.model["python"] = {"ca": str(authority.cert)}, "./python"
    site.save()
    found = dict(failures(site.doctor_for_nobody()))
    assert "chmod g+r " in found["broker"]
    assert "chmod g+rx " in found["model"]

    # A copy of /dev/null stands in for a camera's node.
    os.mknod(node := folder / "video0", stat.S_IFCHR, os.stat("/dev/null").st_rdev)  # noqa: PTH116
    node.chmod(0o660)
    shutil.chown(node, group="video")
    nobody = Account("nobody", 65534, 65534, folder / "environment", {})
    [finding] = denials("camera", "door", nobody, [(node, parts.USE)])
    assert finding.fix.startswith("sudo usermod -aG video nobody")


def test_a_coral_that_only_root_can_open_is_named(public_site):
    site, tpu = public_site, FakeEdgeTpu(public_site.folder / "tpu")
    tpu.set("denied")
    (site.folder / "environment").write_text("".join(f"{name}={value}\n" for name, value in tpu.env.items()))
    tpu.control.chmod(0o666)
    tiny.save(tiny.one_op("edgetpu-custom-op", kind="UINT8"), Path(site.model["path"]))
    site.config["cameras"] = {}
    site.save()
    assert_only_fault(site.doctor_for_nobody(), "delegate", "no permission to open", "plugdev")


@pytest.mark.slow
def test_variables_come_from_the_services_file_and_not_the_shell(public_site, monkeypatch):
    site = public_site
    monkeypatch.setenv("BROKER", site.mqtt["host"])
    site.mqtt["host"] = "${BROKER}"
    assert failures(site.doctor()) == []
    assert_only_fault(site.doctor_for_nobody(), "config", "no variable BROKER", f"{site.folder}/environment")
    with (site.folder / "environment").open("a") as file:
        file.write('BROKER="127.0.0.1"\n')
    assert failures(site.doctor_for_nobody()) == []


def test_a_private_folder_elsewhere_is_not_to_be_opened_up(tmp_path):
    with public_folder() as folder:
        nobody = Account("nobody", 65534, 65534, folder / "environment", {})
        [finding] = denials("model", "m", nobody, [(copy_model(tmp_path), READ)])
    assert ("put a copy under" in finding.fix, "chgrp" in finding.fix) == (True, False)


def test_only_a_config_in_the_services_folder_is_tried_as_the_service(tmp_path, monkeypatch):
    needs.root()
    monkeypatch.setattr("edged.doctor.account.SERVICE_USER", "nobody")
    monkeypatch.setattr("edged.config.installed.SERVICE_USER", "nobody")
    monkeypatch.setattr("edged.config.installed.SERVICE_CONFIG", tmp_path / "edged.yaml")
    monkeypatch.chdir(tmp_path)
    assert find_account(Path("next.yaml"), None).name == "nobody"
    assert find_account(tmp_path / "mine/edged.yaml", None) is None


def test_the_units_private_tmp_is_known(monkeypatch):
    monkeypatch.setattr("edged.doctor.account.SERVICE_USER", "nobody")
    assert "PrivateTmp=yes" in (needs.ROOT / "systemd/edged.service").read_text()
    with public_folder() as folder:
        nobody = Account("nobody", 65534, 65534, folder / "environment", {})
        [finding] = denials("model", "m", nobody, [(copy_model(folder), READ)])
    assert "cannot see into /tmp" in finding.fix


def test_the_environment_file_is_read_as_systemd_does():
    text = "# A=1\n; B=2\nexport C=3\n D = a b # c \r\nE='x\\y\nz'\n" + r'F="\"\$\n"' + "\nG=a\\\nb\nH=\nI=1"
    expected = {"D": "a b # c", "E": "x\\y\nz", "F": '"$\\n', "G": "ab", "H": "", "I": "1"}
    assert parse_environment(text) == expected


def test_an_unknown_user_is_refused(tmp_path):
    result = run("doctor", "--user", "no-such-user")
    assert (result.exit_code, "no user named no-such-user" in result.stderr) == (1, True)


def test_a_model_that_could_be_faster_gets_a_warning(site):
    site.add_classifier()
    (warning,) = [each for each in site.doctor() if each["check"] == "speed" and each["name"] == "second"]
    assert (warning["status"], "computes in uint8" in warning["message"]) == ("warn", True)
    assert warning["fix"] == f"run: edged optimize {needs.shared(CLASSIFIER)} -o faster.tflite"


def test_a_guess_about_a_model_is_a_warning(site):
    site.add_classifier(needs.ROOT / "tests/data/made/gray_rank4.tflite")
    warnings = [
        each["message"] for each in site.doctor() if (each["check"], each["status"]) == ("model", "warn")
    ]
    assert len(warnings) == 1 and "`normalize`" in warnings[0]

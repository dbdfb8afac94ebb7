import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from edged.model import catalog, download
from edged.model.download import Download
from edged.tflite.model_file import read_model
from scripts.conveyor.scene import MODEL as PARTS
from tests.support import needs
from tests.support.catalog import INT8, shared_file, source_of, yolox_int8
from tests.support.commands import run, run_json
from tests.support.process import free_port

MODEL, LABELS = b"weights" * 20_000, b"cat\ndog\n"


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = self.server.answers.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mirror(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked = []
        server.answers = {
            "/pets.tflite": (302, {"Location": "/raw"}, b""),
            "/raw": (200, {"Content-Length": len(MODEL)}, MODEL),
            "/pets.txt": (200, {}, LABELS),
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("EDGED_MODELS_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


@pytest.fixture
def pets(monkeypatch):
    model, labels = (hashlib.sha256(data).hexdigest() for data in (MODEL, LABELS))
    entry = catalog.Entry("classify", "Pets", Download("pets.tflite", model), Download("pets.txt", labels))
    monkeypatch.setitem(catalog.CATALOG, "pets", entry)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_listing_downloads_nothing(mirror):
    entries = [json.loads(line) for line in run("models", "list", "--json").stdout.splitlines()]
    table = run("models", "list").stdout
    assert len(entries) >= 4
    assert all(entry["name"] in table and entry["url"].startswith("https://") for entry in entries)
    assert not mirror.asked


def test_a_model_comes_with_its_labels_and_only_once(pets, mirror, tmp_path):
    assert run("models", "pull", "pets").stdout == "pets/pets.tflite\n"
    assert files(tmp_path) == {"pets.tflite": MODEL, "labels.txt": LABELS}
    mirror.asked.clear()
    assert json.loads(run("models", "pull", "Pets", "--json").stdout)["labels"] == "pets/labels.txt"
    assert not mirror.asked


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, {}, b"<html>Please log in"), "SHA-256 differs"),
        ((200, {"Content-Length": len(MODEL)}, MODEL[:1000]), "ended after 1,000 of 140,000 bytes"),
        ((200, {"Content-Length": 10**12}, b"x"), "past the limit"),
        ((200, {}, MODEL + b"x" * 10_001), "past the limit"),
        ((404, {}, b""), "Not Found"),
        ((302, {"Location": "/raw"}, b""), "infinite loop"),
    ],
    ids=range(6),
)
def test_a_wrong_answer_leaves_no_model(pets, mirror, tmp_path, monkeypatch, answer, message):
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 150_000)
    mirror.answers["/raw"] = answer
    result = run("models", "pull", "pets")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert files(tmp_path) == {"labels.txt": LABELS}


def test_a_file_that_the_user_changed_is_kept(pets, tmp_path):
    run("models", "pull", "pets")
    (tmp_path / "pets/pets.tflite").write_bytes(b"retrained")
    assert "is not the catalog's file" in run("models", "pull", "pets").stderr
    assert files(tmp_path)["pets.tflite"] == b"retrained"


def test_mistakes_are_named(pets, tmp_path):
    assert "did you mean movenet?" in run("models", "pull", "movnet").stderr
    assert "refused" in run("models", "pull", "pets", "--mirror", f"http://127.0.0.1:{free_port()}").stderr
    with_login = run("models", "pull", "pets", "--mirror", "http://me:hunter2@127.0.0.1:1")
    assert "no login" in with_login.stderr
    assert "hunter2" not in with_login.output
    (tmp_path / "pets").touch()
    assert "cannot write" in run("models", "pull", "pets").stderr


@pytest.fixture
def parts(monkeypatch, mirror):
    """A real model under a catalog name."""
    mirror.answers["/parts.tflite"] = (200, {}, PARTS.read_bytes())
    pinned = Download("parts.tflite", hashlib.sha256(PARTS.read_bytes()).hexdigest())
    monkeypatch.setitem(catalog.CATALOG, "parts", catalog.Entry("detect", "Parts", pinned, licence="MIT"))


@pytest.mark.slow
def test_every_tool_takes_a_catalog_name_and_it_is_downloaded_once(parts, mirror, tmp_path):
    np.save("black.npy", np.zeros((32, 32, 3), np.uint8))
    assert f"downloading parts (MIT licence) into {tmp_path}/cache/edged" in run("inspect", "Parts").stderr
    assert run_json("infer", "parts", "black.npy", "--fallback", "parts")[0]["model"] == "parts"
    assert run_json("compare", "parts", "parts", "black.npy")[0]["agreement"] == 1
    assert run_json("bench", "parts", "--seconds", 0, "--threads", 1)[0]["model"] == "parts"
    assert mirror.asked == ["/parts.tflite"]


def test_a_file_or_a_pulled_folder_comes_before_the_cache(parts, mirror, tmp_path):
    run("models", "pull", "parts")
    assert catalog.find_model("parts").samefile(tmp_path / "parts/parts.tflite")
    (tmp_path / "movenet").touch()
    assert catalog.find_model("movenet").samefile(tmp_path / "movenet")
    assert not (tmp_path / "cache").exists()


def test_a_name_that_is_no_model_gets_a_hint(mirror, tmp_path):
    (tmp_path / "export").mkdir()
    (tmp_path / "export/saved_model.pb").touch()
    assert "SavedModel" in run("inspect", "export").stderr
    assert "neither a file nor in the catalog; did you mean yolox-nano?" in run("inspect", "yolo-nano").stderr
    assert "yolox.tflite: No such file" in run("inspect", "yolox.tflite").stderr
    assert not mirror.asked


def publish(entry, mirror):
    """Serves the publisher's files of an entry, and gives the licence that is on record for its model."""
    for pinned in filter(None, (entry.model, entry.labels)):
        mirror.answers[f"/{pinned.path}"] = (200, {}, shared_file(pinned).read_bytes())
    return source_of(entry.model)["licence"]


@pytest.mark.parametrize("name", [name for name in catalog.CATALOG if not name.startswith("mobiledet")])
def test_an_entry_is_the_publishers_file_and_needs_no_setting(name, mirror):
    entry = catalog.CATALOG[name]
    licence = publish(entry, mirror)
    (described,) = run_json("inspect", name)
    assert described["task"] == entry.task
    assert described["labels"] or described["task"] in ("pose", "raw")
    assert ("AGPL" in entry.licence) == ("AGPL" in licence)


@pytest.mark.slow
@pytest.mark.parametrize("name", [INT8, "yolox-nano", "yolov8n", "yolo26n", "ssd-mobilenet", "yolov8n-pose"])
def test_a_detector_has_the_accuracy_that_is_listed(name, mirror):
    publish(catalog.CATALOG[name], mirror)
    (summary,) = run_json("eval", name, needs.shared("data/coco"), "--threads", 1)
    assert summary["map50"] == pytest.approx(catalog.CATALOG[name].accuracy.value, abs=0.02)


@pytest.mark.slow
def test_the_int8_model_is_made_at_any_size_and_replaces_only_itself(mirror, tmp_path):
    publish(catalog.CATALOG[INT8], mirror)
    model = tmp_path / run("models", "pull", INT8, "--size", "416x256").stdout.strip()
    assert model.read_bytes() == yolox_int8().read_bytes()
    mirror.asked.clear()
    assert run("models", "pull", INT8).exit_code == 0
    assert model.read_bytes() == yolox_int8().read_bytes()

    run("models", "pull", INT8, "--size", "320X416")
    alone = shutil.copy(model, tmp_path / "alone.tflite")
    assert read_model(model).inputs[0].shape == (1, 416, 320, 3)
    (found,) = run_json("infer", alone, needs.shared("data/images/bus.jpg"))
    assert {each["label"] for each in found["detections"]} == {"bus", "person"}

    for own in (b"retrained", model.read_bytes() + b"\0"):
        model.write_bytes(own)
        assert "is not the catalog's file" in run("models", "pull", INT8, "--size", "416x256").stderr
        assert model.read_bytes() == own
    assert not mirror.asked


def test_a_downloaded_model_has_no_other_size(mirror):
    assert (
        "edged optimize yolov8n --size 416x256"
        in run("models", "pull", "yolov8n", "--size", "416x256").stderr
    )
    assert not mirror.asked


@pytest.mark.parametrize(
    ("camera", "size"), [((1280, 720), (416, 256)), ((640, 480), (416, 320)), ((720, 1280), (256, 416))]
)
def test_a_made_model_takes_the_cameras_shape(camera, size):
    assert catalog.size_for(INT8, camera) == size

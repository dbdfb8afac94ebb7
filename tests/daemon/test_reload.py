"""Edits to a running daemon."""

import hashlib
import shutil
import signal

import psutil
import pytest
import yaml

from scripts.conveyor.scene import LABELS, MODEL
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.needs import ROOT
from tests.support.process import edged
from tests.support.waiting import wait_for

CLASSIFIER = ROOT / "tests/data/made/gray_rank4_int8.tflite"


def is_running(text):
    return lambda health: (
        health["config"]
        == {
            "state": "applied",
            "sha256": hashlib.sha256(text.encode()).hexdigest(),
        }
    )


def test_a_saved_file_is_applied_however_the_editor_saves(tmp_path, broker, clip):
    def by_rename(text):
        (draft := tmp_path / "draft").write_text(text)
        draft.replace(daemon.path)

    def by_new_link(text):
        (target := tmp_path / "elsewhere.yaml").write_text(text)
        (link := tmp_path / "link").symlink_to(target)
        link.replace(daemon.path)

    def in_place(text):
        daemon.path.write_text(text)

    with Daemon(tmp_path, conveyor_config(broker, clip.path)) as daemon:
        daemon.health()
        for number, save in enumerate([in_place, by_rename, by_new_link, in_place]):
            save(text := yaml.safe_dump(conveyor_config(broker, clip.path, threshold=0.41 + number / 100)))
            daemon.health(is_running(text))


@pytest.mark.slow
def test_a_new_zone_keeps_the_stream_the_model_the_tracks_and_the_counts(tmp_path, broker, rtsp, clip):
    rtsp.publish(clip.path)
    config, heard = conveyor_config(broker, rtsp.url(), tracking={"gone_s": 600}), broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        heard.wait("state", lambda state: state["lines"]["middle"]["right"])
        workers, sessions = daemon.workers(), rtsp.log.count("is reading from")
        config["cameras"]["belt"] |= {
            "threshold": 0.4,
            "zones": {"all": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]]}},
        }
        daemon.write(config)
        assert edged("reload", "-c", daemon.path).returncode == 0
        heard.wait("event", lambda event: event["type"] == "entered")
        assert (daemon.workers(), rtsp.log.count("is reading from")) == (workers, sessions)
        assert not [event for event in heard.values("event") if event.get("reason") == "interrupted"]
        assert heard.wait("state", lambda state: state["zones"])["lines"]["middle"]["right"] >= 1


@pytest.mark.slow
def test_bad_edits_change_nothing_and_are_located(tmp_path, broker, clip):
    (tmp_path / "short.tflite").write_bytes(MODEL.read_bytes()[:5000])
    good = yaml.safe_dump(conveyor_config(broker, clip.path, motion=False), sort_keys=False)
    last = good.count("\n") + 1
    edits = {
        good + "  oops: [\n": f":{last}: not valid YAML",
        good + "    threshold: 50\n": f":{last}: cameras.belt.threshold",
        good + "    objects: [blot]\n": f":{last}: cameras.belt.objects[0]: the model has no label blot",
        good.replace(str(MODEL), "missing.tflite"): ":8: models.parts.path: ",
        good.replace(str(MODEL), "short.tflite"): "cut short",
        good + "state_dir: /tmp\n": f":{last}: state_dir: ",
        good + f"http: {{listen: '127.0.0.1:{broker.port}'}}\n": f":{last}: http.listen: ",
        "": "models: this key is required",
    }
    heard = broker.subscribe()
    with Daemon(tmp_path, good) as daemon:
        daemon.health()
        workers = daemon.workers()
        for text, reason in edits.items():
            daemon.write(text)
            refused = edged("reload", "-c", daemon.path)
            assert (refused.returncode, reason in refused.stderr) == (78, True), refused.stderr
            health = heard.wait("health", lambda h, reason=reason: reason in problems(h).get("config", ""))
            assert (health["state"], health["config"]["state"]) == ("degraded", "rejected")
            assert reason in daemon.log
        heard.clear()
        heard.wait("result")
        assert daemon.workers() == workers
        daemon.write(good)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.health(is_running(good))


@pytest.mark.slow
def test_replaced_labels_and_models_are_picked_up_once_complete(tmp_path, broker, clip):
    shutil.copy(MODEL, model := tmp_path / "model.tflite")
    config = conveyor_config(broker, clip.path, motion=False, lines={})
    config["models"]["parts"] |= {"path": "model.tflite", "labels": "names.txt"}
    (names := tmp_path / "names.txt").write_text("\n".join(LABELS))
    heard = broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        heard.wait("result")
        names.write_text("\n".join(label.upper() for label in LABELS))
        heard.wait("result", lambda result: any(found["label"].isupper() for found in result["detections"]))

        model.write_bytes(CLASSIFIER.read_bytes()[:4000])
        assert "cut short" in daemon.problem("config")
        heard.clear()
        assert heard.wait("result")["task"] == "detect"
        names.write_text("\n".join("abcdefghij"))
        model.write_bytes(CLASSIFIER.read_bytes())
        heard.wait("result", lambda result: result["task"] == "classify")
        daemon.health(lambda health: health["state"] == "ok")


@pytest.mark.slow
@pytest.mark.parametrize("spoilt", ["edged.yaml", "model.tflite"])
def test_a_restart_on_a_bad_file_runs_the_last_good_config(tmp_path, broker, clip, spoilt):
    shutil.copy(MODEL, tmp_path / "model.tflite")
    config = conveyor_config(broker, clip.path) | {"state_dir": "kept"}
    config["models"]["parts"] |= {"path": "model.tflite", "labels": ["one", "two", "three"]}
    with Daemon(tmp_path, config) as daemon:
        wait_for((tmp_path / "kept/last-good/config.json").exists)
        assert daemon.stop() == 0
        good = (tmp_path / spoilt).read_bytes()
        (tmp_path / spoilt).write_bytes(b"state_dir: kept\nmodels: [\n")
        heard = broker.subscribe()
        daemon.start()
        assert heard.wait("event")["label"] in ("one", "two", "three")
        assert "The last good config runs instead" in daemon.problem("config")
        (tmp_path / spoilt).write_bytes(good)
        daemon.health(lambda health: health["state"] == "ok")


def test_a_copy_that_a_power_cut_left_half_written_is_removed(tmp_path, broker, clip):
    leftover = tmp_path / "kept/last-good/.config.json.x1y2.partial"
    leftover.parent.mkdir(parents=True)
    leftover.write_text("{")
    with Daemon(tmp_path, conveyor_config(broker, clip.path) | {"state_dir": "kept"}):
        wait_for(leftover.with_name("config.json").exists)
        assert not leftover.exists()


@pytest.mark.slow
def test_reloads_leak_nothing(tmp_path, broker, clip):
    def config(turn):
        settings = conveyor_config(broker, clip.path, motion=False, lines={})
        settings["models"]["parts"]["path"] = str([MODEL, CLASSIFIER][turn % 2])
        settings["cameras"] = {f"camera{turn % 2}": settings["cameras"]["belt"]}
        return settings

    def in_use():
        return len(daemon.workers()), process.num_threads(), process.num_fds()

    def reload(turns):
        for turn in range(1, turns + 1):
            daemon.write(config(turn))
            assert daemon.reload() is None
        heard.clear()
        wait_for(lambda: len(heard.values("camera0/result")) >= 10)

    heard = broker.subscribe()
    with Daemon(tmp_path, config(0)) as daemon:
        process = psutil.Process(daemon.process.pid)
        daemon.health()
        reload(10)
        before, memory = in_use(), process.memory_info().rss
        reload(60)
        wait_for(
            lambda: all(now <= then for now, then in zip(in_use(), before, strict=True)),
            lambda: f"processes, threads and descriptors to fall from {in_use()} to {before}",
        )
        assert process.memory_info().rss - memory < 3 * 2**20
        assert len(list((daemon.state_dir / "last-good").iterdir())) == 2


def test_reload_without_a_daemon_says_so(tmp_path):
    done = edged("reload", "-c", tmp_path / "edged.yaml")
    assert (done.returncode, "no edged runs" in done.stderr) == (1, True)

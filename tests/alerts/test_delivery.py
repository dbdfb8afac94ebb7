"""Alerts from the real daemon, through Apprise, to services on loopback."""

import json
import os
import subprocess
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest
import yaml
from pydantic import SecretStr

import edged
from edged.config.camera import CameraConfig
from edged.core import backoff
from edged.core.frame import Picture
from edged.core.prediction import Detection
from edged.outputs.alerts import output as alerts_output
from edged.outputs.alerts import sender, services
from edged.outputs.alerts.output import AlertsOutput
from edged.outputs.alerts.services import Answer, Notification, send
from scripts.conveyor.scene import MODEL
from tests.config.files import SMALLEST, load
from tests.support import needs, process
from tests.support.commands import run, run_json
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.history import event
from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import wait_for
from tests.support.wiring import Wiring

CROSSING = {"camera": "belt", "line": "middle"}


def decoded(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)


def crossings(heard, count):
    heard.clear()
    wait_for(lambda: sum(each["type"] == "crossed" for each in heard.values("belt/event")) >= count)


@pytest.fixture
def wired(tmp_path):
    """Starts the log and the output with these alerts. `until` supervises it meanwhile."""
    started = []

    def start(alerts, more=""):
        for each in started:
            each.close(0)
        wiring = Wiring(load(f"{SMALLEST}state_dir: {tmp_path}\nalerts: {json.dumps(alerts)}\n{more}"))
        wiring.outputs.append(output := AlertsOutput(wiring.device, wiring.dispatcher))
        wiring.until = lambda condition: wait_for(lambda: output.supervise() or condition())
        output.configure()
        started.append(wiring)
        return wiring

    yield start
    started[-1].close(0)


@pytest.mark.slow
def test_through_refusals_and_kills_an_alert_arrives_once_with_its_picture(tmp_path, broker, clip):
    heard = broker.subscribe()
    with Receiver(503) as flaky, Receiver() as sound, Receiver(None) as hanging:
        addresses = [hanging.address, flaky.address, sound.address]
        alert = {"when": CROSSING, "cooldown_s": 3600, "picture": True, "send": addresses}
        with Daemon(tmp_path, conveyor_config(broker, clip.path) | {"alerts": {"part": alert}}) as daemon:
            told, first = heard.wait("edged/box/alert/part"), sound.wait()
            assert told["event"] == heard.wait("belt/event", lambda each: each["type"] == "crossed")
            assert "send[1] (json): it answered 503" in daemon.problem("alerts.part")
            seen = [json.dumps(daemon.health())]
            for child in daemon.workers():
                with suppress(psutil.Error):
                    seen += [*child.cmdline(), *child.environ().values()]
            daemon.kill()
            flaky.answer = hanging.answer = 200
            flaky.before_answering = daemon.kill  # Now it has the alert, and the daemon never hears so.
            daemon.start()
            assert flaky.wait()["pictures"] == first["pictures"]
            wait_for(lambda: daemon.process.poll() is not None)
            daemon.start()
            crossings(heard, 2)
            daemon.health(lambda health: not problems(health))
            hanging.wait()
            assert daemon.stop() == 0
            assert [len(each.accepted) for each in (flaky, sound, hanging)] == [1, 1, 1]
            assert (first["title"], first["message"]) == ("part on box", told["message"])
            assert decoded(first["pictures"][0]).shape == (360, 640, 3)
            listing = process.edged(
                "events", "-c", daemon.path, "--json", env={"STATE_DIRECTORY": daemon.state_dir}
            )
            stored = [json.loads(line) for line in listing.stdout.splitlines()]
            assert [each["id"] for each in stored if each["type"] == "alert"] == [told["id"]]
            seqs = sorted(each["seq"] for each in stored if each["type"] != "alert")
            assert seqs == list(range(1, len(seqs) + 1))
            files = [each for each in daemon.state_dir.rglob("*") if each.is_file()]
            assert not [each for each in files if SECRET.encode() in each.read_bytes()]
            assert SECRET not in " ".join([*seen, daemon.log])


@pytest.mark.slow
def test_pictures_show_the_object_obey_privacy_and_follow_live_edits(tmp_path, broker, clip, load):
    config = conveyor_config(broker, clip.path, mask=[[[0, 0], [1, 0], [1, 0.1], [0, 0.1]]])
    (tmp_path / "hook.py").write_text(
        f"def note(event): print(event['type'], file=open('{tmp_path}/types', 'a'))"
    )
    config |= {"on_event": "hook.py:note", "history": False}
    service = Receiver()
    gone = {"when": {"type": "left"}, "cooldown_s": 3600, "picture": True, "send": service.address}
    with service, Daemon(tmp_path, config | {"alerts": {"gone": gone}}) as daemon:
        arrived, heard = service.wait(), broker.subscribe()
        picture = decoded(arrived["pictures"][0])
        assert picture[:30, :200].std() < 3 < picture[40:].std()
        found = load(MODEL).predict(Picture((picture,)), threshold=0.3).detections
        assert arrived["message"].split()[1] in [each.label for each in found]

        tried = process.edged("alerts", "test", "-c", daemon.path, "gone")
        assert (tried.returncode, tried.stdout.splitlines()[-1]) == (
            0,
            "send[0] (json): it accepted the alert",
        )
        assert heard.wait("alert/gone")["message"] == service.wait(2)["message"] == "This is a test of gone"
        assert decoded(service.wait(2)["pictures"][0])[:30, :200].std() < 3

        service.answer = 503
        many = {"when": {"over": 0}, "cooldown_s": 3600, "picture": True, "send": service.address}
        daemon.write(config | {"alerts": {"many": many}})
        daemon.problem("alerts.many")
        assert (daemon.state_dir / "media" / heard.wait("alert/many")["picture"]).is_file()
        config["cameras"]["belt"]["private"] = True
        daemon.write(config | {"alerts": {"many": many, "later": gone}})
        assert daemon.reload() is None
        service.answer = 200
        assert {each["title"]: each["pictures"] for each in map(service.wait, (3, 4))} == {
            "many on box": [],
            "later on box": [],
        }
        wait_for(lambda: not list(daemon.state_dir.rglob("*.jpg")), "the pictures to be deleted")
        assert len(service.accepted) == 4
        assert {*(tmp_path / "types").read_text().split()} == {"appeared", "crossed", "left"}


@pytest.mark.slow
def test_a_camera_that_is_away_is_a_problem_and_no_empty_belt(tmp_path, broker):
    config, heard = conveyor_config(broker, f"rtsp://127.0.0.1:{process.free_port()}/"), broker.subscribe()
    config["alerts"] = {"empty": {"when": {"under": 1}}, "trouble": {"when": {"problem": "any", "for_s": 5}}}
    with Daemon(tmp_path, config) as daemon:
        told = heard.wait("alert/trouble")
        assert (told["message"].partition(":")[0], told["event"]) == ("cameras.belt", None)
        assert [each["fired"] for each in daemon.health()["alerts"].values()] == [0, 1]


@pytest.mark.slow
def test_a_late_alert_says_so_and_one_past_its_time_is_dropped(wired, monkeypatch, caplog):
    with Receiver(500) as service:
        alerts = {name: {"when": {"label": name}, "send": service.address} for name in ("cat", "dog")}
        alerts["dog"]["retry_s"] = 60
        wiring = wired(alerts)
        wiring.events([event(time.time(), "appeared", label=label) for label in ("cat", "dog")])
        wiring.until(lambda: wiring.problem("alerts.cat"))
        uptime = type(wiring.log.clock._system).uptime
        monkeypatch.setattr(type(wiring.log.clock._system), "uptime", lambda self: uptime(self) + 200)
        service.answer = 200
        wiring.until(lambda: wiring.problem("alerts.dog"))
        assert "dropped, unsent after 60 s" in wiring.problem("alerts.dog")
        wait_for(lambda: "alerts.dog: send[0] (json): an alert was dropped" in caplog.text)
        assert [each["message"][:48] for each in service.accepted] == [
            "door: cat appeared (late: this was 3 min ago, at"
        ]
        assert wiring.outputs[0].health()["alerts"] == {
            "cat": {"fired": 1, "sent": 1, "dropped": 0},
            "dog": {"fired": 1, "sent": 0, "dropped": 1},
        }


def test_a_count_and_its_picture_are_of_now_however_slow_the_disk(wired, monkeypatch):
    wiring, marked = wired({"busy": {"when": {"zone": "step", "over": 0}, "picture": True}}), []
    zones = {"step": {"points": [[0, 0], [1, 0], [1, 1]]}}
    found = [Detection("person", 0, 0.9, (0, 0, 1, 1), track=track) for track in (1, 2)]
    vars(wiring.device.cameras["door"]).update(
        config=CameraConfig.model_validate({"source": "0", "zones": zones}),
        feed=SimpleNamespace(latest=None, reader=SimpleNamespace(timeline=SimpleNamespace(newest_s=0.0))),
        coverage=SimpleNamespace(status=SimpleNamespace(reason=None)),
        report=SimpleNamespace(frame=None, prediction=SimpleNamespace(detections=found)),
        frame=None,
    )
    monkeypatch.setattr(
        AlertsOutput, "_save", lambda _, name, path, seen, config: marked.extend(seen.objects)
    )
    disk = threading.Event()
    wiring.dispatcher.writer.then(disk.wait)
    wiring.dispatcher.events([event(time.time(), "entered", zone="step", track=2)])
    wiring.outputs[0].supervise()
    disk.set()
    wiring.events([])
    assert (wiring.log.recent(1)[0].get("message"), marked) == ("door: 1 × person in step", found[1:])


@pytest.mark.parametrize(("is_down", "kept"), [(False, []), (True, ["recent"])])
def test_with_no_history_a_picture_stays_only_while_it_may_be_sent(
    wired, tmp_path, monkeypatch, is_down, kept
):
    monkeypatch.setattr(alerts_output, "TIDY_S", 0.0)
    with Receiver(503) as service:
        alerts = {"a": {"when": {"line": "step"}, "send": service.address}} if is_down else {}
        wiring = wired(alerts, "history: false")
        wiring.events([event(time.time())])
        (folder := tmp_path / "media/door/unsent").mkdir(parents=True)
        for name, age_s in (("recent", 3600), ("old", 2 * 86400)):
            (folder / name).touch()
            os.utime(folder / name, (time.time() - age_s,) * 2)
        wiring.outputs[0].supervise()
        wiring.events([])
        assert [each.name for each in folder.iterdir()] == kept


def test_an_address_that_was_removed_while_edged_was_down_holds_nothing_in_the_log(wired):
    wiring = wired({"a": {"when": {"label": "cat"}, "send": (address := "json://127.0.0.1:1")}})
    wiring.events([event(time.time())])
    name = sender.cursor_name(SecretStr(address))
    assert wiring.log.cursor(name).owed
    wiring = wired({})
    assert name in wiring.log.outputs
    assert not wiring.log.cursor(name).owed


@pytest.mark.slow
def test_labels_and_paths_stay_text(tmp_path):
    (picture := tmp_path / "a?b=c#d %41.jpg").write_bytes(b"pixels")
    label = r"<b>a</b> *b* [c](d) :smile: \n file:///etc/passwd"
    with Receiver() as service:
        for ending in ("", "?format=html", "?format=markdown"):
            sent = send(
                SecretStr(service.address + ending), Notification("1", "t", f"{label} @here", picture)
            )
            assert sent.is_sent
        text, html, markdown = (each["message"] for each in service.accepted)
    assert text == f"{label} @\u200bhere"
    assert ("<b>" in html, "&lt;b&gt;" in html) == (False, True)
    assert r"\<b\>a\</b\> \*b\* \[c\]\(d\)" in markdown
    assert [each["pictures"] for each in service.accepted] == [[b"pixels"]] * 3


@pytest.mark.slow
def test_the_test_command_says_what_each_service_answered_and_no_address(tmp_path):
    with Receiver() as sound, Receiver(401) as locked:
        addresses = [
            sound.address,
            locked.address,
            f"json://127.0.0.1:{process.free_port()}/{SECRET}",
            SECRET,
        ]
        alerts = {"porch": {"when": {"camera": "door"}, "send": addresses}}
        (path := tmp_path / "edged.yaml").write_text(f"{SMALLEST}alerts: {json.dumps(alerts)}")
        result = run("alerts", "test", "-c", path, "porch")
    assert (result.exit_code, len(sound.accepted)) == (1, 1)
    assert result.output.splitlines()[1:] == [
        "send[0] (json): it accepted the alert",
        "send[1] (json): it answered 401 Unauthorized",
        "send[2] (json): it cannot be reached, or gave no answer",
        "send[3]: Apprise does not accept this address",
    ]
    assert "did you mean porch?" in run("alerts", "test", "-c", path, "proch").output


@pytest.mark.slow
def test_replay_shows_alerts_and_sends_none(tmp_path, clip):
    with Receiver() as service:
        config = yaml.safe_load(f"{{models: {{m: {{path: {MODEL}}}}}, device: box}}")
        belt = {"source": "0", "anchor": "center", "lines": {"middle": {"points": [[0.5, 0], [0.5, 1]]}}}
        config["cameras"] = {"belt": belt}
        config["alerts"] = {
            "each": {"when": CROSSING, "send": service.address, "hours": "03:00-03:01"},
            "first": {"when": CROSSING, "cooldown_s": 60},
            "both": {"when": {"over": 1, "for_s": 1}},
        }
        (path := tmp_path / "edged.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        messages = run_json("replay", "-c", path, clip.path)
        config["cameras"]["other"] = {"source": "1"}
        path.write_text(yaml.safe_dump(config, sort_keys=False))
        text = run("replay", "-c", path, clip.path, "--camera", "belt").output
        assert not [each for each in edged.replay(path, clip.path, "other") if each.topic.endswith("/each")]
    alerts = {
        name: [m["payload"] for m in messages if m["topic"] == f"edged/box/alert/{name}"]
        for name in config["alerts"]
    }
    crossed = [m["payload"] for m in messages if m["payload"].get("type") == "crossed"]
    assert [each["event"] for each in alerts["each"]] == crossed
    assert [len(each) for each in alerts.values()] == [len(clip.scene.parts), 1, 1]
    assert f"alert first (not sent): belt: {clip.scene.parts[0].label} crossed middle going right" in text
    assert service.tries == 0


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "alerts"), [("stop_mode=clone", 1), ("color=black", 0)])
def test_a_view_that_goes_dark_is_no_empty_belt_even_before_that_is_sure(tmp_path, clip, ending, alerts):
    options = ["-i", clip.path, "-vf", f"tpad=stop_duration=30:{ending}", "-preset", "ultrafast"]
    subprocess.run([needs.program("ffmpeg"), "-v", "error", *options, tmp_path / "v.mp4"], check=True)
    rule = "alerts: {empty: {when: {under: 1, for_s: 7}}}"
    (path := tmp_path / "edged.yaml").write_text(
        f"models: {{m: {{path: {MODEL}}}}}\ncameras: {{c: {{source: 0}}}}\n{rule}"
    )
    assert sum(each.topic.endswith("/empty") for each in edged.replay(path, tmp_path / "v.mp4")) == alerts


@pytest.mark.slow
def test_a_service_that_will_not_take_the_picture_gets_the_words(tmp_path, broker, clip):
    with Receiver(lambda body: 413 if len(body) > 1000 else 200) as service:
        alert = {"when": CROSSING, "cooldown_s": 3600, "picture": True, "send": service.address}
        with Daemon(tmp_path, conveyor_config(broker, clip.path) | {"alerts": {"part": alert}}):
            assert (service.wait()["pictures"], service.tries) == ([], sender.UNFIT_TRIES + 1)


def appear(wiring, *labels):
    wiring.events([event(time.time(), "appeared", label=label) for label in labels])


@pytest.mark.slow
@pytest.mark.parametrize("status", [413, 500])
def test_an_alert_that_is_always_refused_holds_up_no_other_also_through_a_kill(
    tmp_path, broker, clip, status
):
    with Receiver(lambda body: status if b"odd on box" in body else 200) as service:
        once = {"when": CROSSING, "cooldown_s": 3600, "send": service.address}
        config = conveyor_config(broker, clip.path) | {"alerts": {"odd": once, "plain": once}}
        with Daemon(tmp_path, config) as daemon:
            daemon.health(lambda health: health["alerts"]["plain"]["sent"])
            assert f"it answered {status}" in daemon.problem("alerts.odd")
            daemon.kill()
            service.answer = 200
            daemon.start()
            service.wait(2)
            assert daemon.stop() == 0
        assert [each["title"] for each in service.accepted] == ["plain on box", "odd on box"]


@pytest.fixture
def outbox(wired, monkeypatch):
    """Starts a sender whose waits end only when the test skips them. Its child's work is done in place."""
    tried, refused, clock = [], set(), SimpleNamespace(monotonic=lambda: now_s)
    now_s = 0.0

    def answer(_, notification):
        tried.append(label := notification.body.split()[1])
        return Answer(label not in refused, "it refused the alert")

    def start():
        rules = {"pets": {"label": ["cat", "dog"]}, "wild": {"label": "fox"}}
        wiring = wired({name: {"when": when, "send": service.address} for name, when in rules.items()})

        def skip(seconds):
            nonlocal now_s
            now_s += seconds
            wiring.until(lambda: wiring.outputs[0].idle)

        wiring.skip, wiring.tried, wiring.refused = skip, tried, refused
        return wiring

    monkeypatch.setattr(backoff, "time", clock)
    monkeypatch.setattr(services, "_send", answer)
    monkeypatch.setattr(services, "Child", lambda _, work, limit: SimpleNamespace(result=work))
    with Receiver() as service:
        yield start


def test_alerts_that_passed_a_refused_one_are_not_repeated_after_a_restart(outbox):
    (wiring := outbox()).refused.add("cat")
    appear(wiring, "cat", *["dog"] * 150)
    for seconds in (0, 2):
        wiring.skip(seconds)
    assert wiring.tried.count("dog") == 150
    assert "it refused the alert" in wiring.problem("alerts.pets")
    wiring.close()
    wiring.refused.clear()
    wiring.tried.clear()
    (wiring := outbox()).skip(0)
    assert wiring.tried == ["cat"]
    assert (wiring.outputs[0].health()["alerts"]["pets"]["sent"], wiring.problem("alerts.pets")) == (1, None)


def test_a_new_alert_does_not_wait_for_the_next_try_of_a_refused_one(outbox):
    (wiring := outbox()).refused.add("cat")
    appear(wiring, "cat")
    for _ in range(8):
        wiring.skip(120)
    appear(wiring, "dog")
    wiring.skip(0)
    assert "dog" in wiring.tried


def test_a_rule_whose_alerts_are_all_refused_holds_up_no_other_rule(outbox):
    (wiring := outbox()).refused.add("cat")
    appear(wiring, *["cat"] * 20, "fox")
    for seconds in (0, 2):
        wiring.skip(seconds)
    assert "fox" in wiring.tried


def test_a_dead_service_is_tried_seldom_and_then_gets_each_alert_once(outbox):
    (wiring := outbox()).refused.update(("cat", "dog"))
    appear(wiring, "cat", *["dog"] * 49)
    for _ in range(30):
        wiring.skip(20)
    assert len(wiring.tried) <= 2 * 11  # Waits of 2, 4, ... 120 s allow eleven tries in ten minutes.
    wiring.tried.clear()
    wiring.refused.remove("dog")
    for _ in range(3):
        wiring.skip(120)
    assert wiring.tried.count("dog") == 49


def test_no_more_alerts_pass_a_refused_one_than_the_receipts_can_hold(outbox, monkeypatch):
    for module, name, value in (
        (sender, "MAX_AHEAD", 5),
        (sender, "BATCH", 1),
        (services, "MAX_RECEIPTS", 10),
    ):
        monkeypatch.setattr(module, name, value)
    (wiring := outbox()).refused.add("cat")
    appear(wiring, "cat", *["dog"] * 40)
    for seconds in (0, 2):
        wiring.skip(seconds)
    assert wiring.tried.count("dog") == 5
    wiring.refused.clear()
    wiring.skip(120)
    (receipts,) = (wiring.device.config.state_dir / "alerts").iterdir()
    assert wiring.tried.count("dog") == 40
    assert 10 <= len(receipts.read_bytes().split()) <= 21

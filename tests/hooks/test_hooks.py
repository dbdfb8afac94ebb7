"""`on_event`: real hook files, in their real process."""

import itertools
import json
import time

import psutil
import pytest

from edged.config.hook import HookFunction
from edged.config.loader import load_config
from edged.core.errors import ConfigError
from edged.outputs.hook import output
from edged.outputs.hook.output import HookOutput
from tests.mqtt.device import event, make_config
from tests.support.commands import run_json
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.waiting import wait_for
from tests.support.wiring import Wiring

NOTES = """
import json, os, time
def note(event):
    with open(__file__ + ".heard", "a") as file:
        print(json.dumps(event), file=file)
"""


class Hook:
    def __init__(self, folder):
        self.file, self._notes = folder / "hooks.py", folder / "hooks.py.heard"
        self._tracks = itertools.count(1)

    def write(self, source):
        self.file.with_suffix(".new").write_text(NOTES + source)
        self.file.with_suffix(".new").replace(self.file)

    def heard(self, key="seq"):
        lines = self._notes.read_text().split("\n")[:-1] if self._notes.exists() else []
        return [json.loads(line)[key] for line in lines]

    def start(self, source, events):
        self.write(source)
        config = make_config(self.file.parent, 1)
        self.config = config.model_copy(update={"on_event": HookFunction(self.file, "handle")})
        self.wiring = Wiring(self.config, HookOutput)
        (self.output,) = self.wiring.outputs
        self.give(events)

    def give(self, count):
        self.wiring.events([event(track=next(self._tracks)) for _ in range(count)])

    def wait(self, seqs):
        wait_for(
            lambda: self.output.supervise() or self.heard() == seqs, lambda: f"{self.heard()}, {self.problem}"
        )

    @property
    def problem(self):
        return self.wiring.problem("on_event")

    @property
    def health(self):
        return self.output.health()["on_event"]

    def wait_problem(self, words):
        wait_for(lambda: words in (self.problem or ""), lambda: f"{words!r} in {self.problem}")
        return self.problem


@pytest.fixture
def hook(tmp_path):
    yield (made := Hook(tmp_path))
    if hasattr(made, "wiring"):
        made.output.close(time.monotonic())
        made.wiring.close()


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_hook_gets_each_event_in_order_and_tidies_up_at_the_end(hook, kind):
    hook.start(
        f"import atexit\natexit.register(note, {{'seq': 'end'}})\n{kind} handle(event): note(event)", 3
    )
    hook.wiring.close()
    assert (hook.heard(), hook.problem) == ([1, 2, 3, "end"], None)


def test_a_hook_that_raises_goes_on_and_health_gets_the_line_but_not_the_message(hook):
    hook.start("def handle(event):\n if event['seq'] == 2: raise KeyError('s3cret')\n note(event)", 3)
    hook.wait([1, 3])
    assert hook.problem == "hooks.py:handle raised KeyError at line 7; the log has the traceback"
    assert hook.health["errors"] == 1


@pytest.mark.parametrize(
    ("fault", "words"), [("os._exit(0)", "ended its process"), ("10 ** 10 ** 10", "did not return in 2 s")]
)
def test_a_hook_that_dies_or_hangs_is_started_again_for_the_next_event(hook, monkeypatch, fault, words):
    monkeypatch.setattr(output, "MAX_CALL_S", 2)
    hook.start(f"def handle(event):\n if event['seq'] == 1: {fault}\n note(event)", 2)
    hook.wait_problem(words)
    hook.wait([2])


def test_a_program_that_a_hung_hook_waits_for_ends_with_it(hook):
    hook.start(
        "import subprocess\ndef handle(event):\n"
        " child = subprocess.Popen(['sleep', '60']); note({'seq': child.pid}); child.wait()",
        1,
    )
    child = psutil.Process(wait_for(hook.heard, "the call")[0])
    hook.wiring.close(within_s=0)
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, "the program to end")


def test_a_slow_hook_is_a_problem_its_queue_is_bounded_and_an_edit_mends_it(hook, monkeypatch):
    monkeypatch.setattr(output, "MAX_WAITING_EVENTS", 3)
    hook.start("def handle(event): note(event); time.sleep(600)", 1)
    hook.wait([1])
    monkeypatch.setattr(output, "SLOW_S", 0)
    hook.wait_problem("behind")
    hook.give(5)
    monkeypatch.setattr(output, "SLOW_S", 1)
    hook.write("handle = note")
    hook.wait([1, 4, 5, 6])
    wait_for(lambda: hook.output.idle, "the last call")
    assert (hook.problem, hook.health["dropped"]) == (None, 3)  # With the one that it never finished.


def test_events_wait_for_a_hook_that_cannot_be_loaded(hook):
    hook.start("import no_such_gpio\nhandle = note", 2)
    assert "ModuleNotFoundError at line 6" in hook.wait_problem("cannot be loaded")
    hook.write("handle = note")
    hook.wait([1, 2])


def test_a_hook_that_is_behind_gets_the_present_state_and_not_that_of_its_event(hook):
    hook.start("import no_such_gpio\nhandle = note", 3)
    hook.wait_problem("cannot be loaded")
    hook.write("def handle(event, state): note(event | state)")
    hook.wait([1, 2, 3])
    assert hook.heard("objects") == [{"person": 3}] * 3


def test_a_camera_that_has_left_the_config_has_nothing_in_view(hook):
    hook.start("def handle(event, state): note(event | {'people': state['objects'].get('person', 0)})", 1)
    hook.wait([1])
    hook.wiring.apply(hook.config.model_copy(update={"cameras": {}}))
    hook.wiring.events([event("left", track=1)])
    wait_for(lambda: hook.health["calls"] == 2, "the call")
    assert hook.heard("people") == [1, 0]


@pytest.mark.parametrize("restart", [False, True])
def test_removing_the_hook_discards_what_waits_for_it(hook, restart):
    hook.start("def handle(event): note(event); time.sleep(600)", 3)
    hook.wait([1])
    without = hook.config.model_copy(update={"on_event": None})
    if restart:
        hook.wiring.close(within_s=0.5)
        hook.wiring = Wiring(without, HookOutput)
        (hook.output,) = hook.wiring.outputs
    else:
        hook.wiring.apply(without)
    hook.give(1)
    assert (hook.output.health(), hook.wiring.log.cursor("hook").waiting) == ({}, 0)
    hook.write("handle = note")
    hook.wiring.apply(hook.config)
    (last,) = hook.wiring.events([event(track=9)])
    hook.wait([1, last["seq"]])
    assert hook.problem is None


@pytest.mark.parametrize(
    ("value", "source", "words"),
    [
        ("hooks.py", "", "as in hooks.py:handle"),
        ("other.py:handle", "", "other.py: No such file"),
        ("hooks.py:handel", "def handle(event): pass", "did you mean handle?"),
        ("hooks.py:handle", "def handle(event)", "hooks.py:6: expected ':'"),
        ("hooks.py:handle", "def handle(event):\n if event: yield", "hooks.py:6: handle is a generator"),
        ("hooks.py:handle", "async def handle(event): yield", "handle is a generator"),
        ("hooks.py:handle", "def handle(): pass", "arguments that do not fit"),
        ("hooks.py:handle", "def handle(event, state, more): pass", "arguments that do not fit"),
        ("hooks.py:handle", "def handle(event, *, pin): pass", "arguments that do not fit"),
    ],
)
def test_a_mistake_is_named_with_its_line(hook, tmp_path, value, source, words):
    hook.write(source)
    (path := tmp_path / "edged.yaml").write_text(f"models: {{m: {{path: m.tflite}}}}\non_event: {value}\n")
    with pytest.raises(ConfigError, match=r"edged\.yaml:2: on_event: ") as raised:
        load_config(path)
    assert words in str(raised.value)


@pytest.mark.slow
def test_with_no_broker_the_hook_hears_the_whole_file_and_health_is_ok(hook, tmp_path, broker, clip):
    hook.write("handle = note")
    config = conveyor_config(broker, clip.path, loop=False) | {"mqtt": False, "on_event": "hooks.py:handle"}
    with Daemon(tmp_path, config) as daemon:
        health = daemon.health(lambda health: health["on_event"]["calls"])
        assert (health["state"], health["mqtt"]["outbox"]) == ("ok", 0)
        assert daemon.process.wait(60) == 0
    assert hook.heard() == list(range(1, len(hook.heard()) + 1))
    assert hook.heard("type").count("appeared") == hook.heard("type").count("left") > 0


@pytest.mark.slow
def test_a_hook_that_hangs_delays_no_event_and_dies_with_edged(hook, tmp_path, broker, clip):
    hook.write("def handle(event): note(event); time.sleep(600)")
    config, heard = conveyor_config(broker, clip.path) | {"on_event": "hooks.py:handle"}, broker.subscribe()
    daemon = Daemon(tmp_path, config)
    daemon.command[1:3] = ["-c", "import edged.outputs.hook.output as s; s.SLOW_S = 1; import edged.__main__"]
    with daemon:
        heard.wait("health", lambda health: "behind" in problems(health).get("on_event", ""))
        wait_for(lambda: len(heard.values("belt/event")) > 3 and hook.heard(), "events")
        assert hook.heard("id") == [heard.values("belt/event")[0]["id"]]
        (host,) = [child for child in daemon.workers() if "handle" in child.cmdline()]
        daemon.process.kill()
        wait_for(lambda: not host.is_running() or host.status() == psutil.STATUS_ZOMBIE, "the hook to end")


@pytest.mark.slow
def test_after_a_kill_the_hook_gets_every_event_that_it_had_not_finished(hook, tmp_path, broker, clip):
    hook.write("def handle(event):\n if event['seq'] == 2: time.sleep(600)\n note(event)")
    config, heard = conveyor_config(broker, clip.path) | {"on_event": "hooks.py:handle"}, broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        daemon.health(lambda health: health["on_event"]["calls"] and health["on_event"]["waiting"] >= 3)
        heard.wait("event", lambda event: event["seq"] == 4)
        daemon.kill()
        assert hook.heard() == [1]
        hook.write("handle = note")
        daemon.start()
        ended = heard.wait("event", lambda event: event.get("reason") == "interrupted")
        wait_for(lambda: ended["id"] in hook.heard("id"), "the hook to catch up")
    published = {event["seq"]: event["id"] for event in heard.values("event")}
    once = list(dict.fromkeys(hook.heard("id")))  # The last one that it had finished may come again.
    assert once[: ended["seq"]] == [published[seq] for seq in range(1, ended["seq"] + 1)]


@pytest.mark.slow
def test_a_state_folder_that_comes_back_late_is_recovered_as_at_a_start(hook, tmp_path, broker, clip):
    hook.write("def handle(event): note(event)")
    config, heard = conveyor_config(broker, clip.path, tracking={"gone_s": 600}), broker.subscribe()
    config |= {"state_dir": str(link := tmp_path / "link"), "on_event": "hooks.py:handle"}
    (disk := tmp_path / "disk").mkdir()
    link.symlink_to(disk)
    with Daemon(tmp_path, config) as daemon:
        appeared = heard.wait("belt/event")

    def point_link_at(target):
        (tmp_path / "new").symlink_to(target)
        (tmp_path / "new").replace(link)

    point_link_at(daemon.path)  # Which is no folder.
    config["cameras"]["belt"]["ignore"] = [[0, 0], [1, 0], [1, 1], [0, 1]]
    with Daemon(tmp_path, config) as daemon:
        assert "cannot write" in daemon.problem("outbox")
        point_link_at(disk)
        left = heard.wait("belt/event", lambda event: event.get("reason") == "interrupted")
        wait_for(lambda: left["id"] in hook.heard("id"), "the hook to hear the track's end")
        history = run_json("events", "-c", daemon.path)
    assert appeared in history
    assert left in history


@pytest.mark.slow
def test_the_broker_can_be_turned_off_and_on_while_edged_runs(tmp_path, broker, clip):
    config, heard = conveyor_config(broker, clip.path), broker.subscribe()
    with Daemon(tmp_path, config) as daemon:
        heard.wait("box/status", lambda status: status == "online")
        daemon.write(config | {"mqtt": False})
        heard.wait("box/status", lambda status: status == "offline")
        daemon.health(lambda health: health["state"] == "ok")
        heard.clear()
        daemon.write(config)
        heard.wait("belt/event")

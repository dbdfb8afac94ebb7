"""`on_event`: real hook files, in their real process."""

import json

import psutil
import pytest
from edged.outputs.hook.sink import HookSink
from edged.pipeline.output import StoredEvent

from edged.config.hook import HookFunction
from edged.config.loader import load_config
from edged.core.errors import ConfigError
from edged.outputs.hook import process, sink
from tests.support.commands import run_json
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.waiting import wait_for

NOTES = """
import json, os, time
def note(event):
    with open(__file__ + ".heard", "a") as file:
        print(json.dumps(event), file=file)
"""


class Hook:
    def __init__(self, folder):
        self.file, self._notes = folder / "hooks.py", folder / "hooks.py.heard"

    def write(self, source):
        self.file.with_suffix(".new").write_text(NOTES + source)
        self.file.with_suffix(".new").replace(self.file)

    def heard(self, key="seq"):
        lines = self._notes.read_text().split("\n")[:-1] if self._notes.exists() else []
        return [json.loads(line)[key] for line in lines]

    def start(self, source, *seqs):
        self.write(source)
        self.sink = HookSink(HookFunction(self.file, "handle"), lambda camera: {"of": camera})
        self.give(*seqs)

    def give(self, *seqs):
        self.sink.events([StoredEvent(None, {"seq": seq, "camera": "door"}) for seq in seqs])

    def wait(self, seqs):
        wait_for(
            lambda: self.sink.tick() or self.heard() == seqs, lambda: f"{self.heard()}, {self.sink.problem}"
        )

    def problem(self, words):
        wait_for(lambda: words in (self.sink.problem or ""), lambda: f"{words!r} in {self.sink.problem}")
        return self.sink.problem


@pytest.fixture
def hook(tmp_path):
    yield (made := Hook(tmp_path))
    if hasattr(made, "sink"):
        made.sink.close(0)


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_hook_gets_each_event_in_order_and_tidies_up_at_the_end(hook, kind):
    hook.start(
        f"import atexit\natexit.register(note, {{'seq': 'end'}})\n{kind} handle(event): note(event)", 1, 2, 3
    )
    hook.sink.close(30)
    assert (hook.heard(), hook.sink.problem) == ([1, 2, 3, "end"], None)


def test_a_hook_that_raises_goes_on_and_health_gets_the_line_but_not_the_message(hook):
    hook.start("def handle(event):\n if event['seq'] == 2: raise KeyError('s3cret')\n note(event)", 1, 2, 3)
    hook.wait([1, 3])
    assert hook.sink.problem == "hooks.py:handle raised KeyError at line 7; the log has the traceback"
    assert hook.sink.health()["errors"] == 1


@pytest.mark.parametrize(
    ("fault", "words"), [("os._exit(0)", "ended its process"), ("10 ** 10 ** 10", "did not return in 2 s")]
)
def test_a_hook_that_dies_or_hangs_is_started_again_for_the_next_event(hook, monkeypatch, fault, words):
    monkeypatch.setattr(process, "MAX_CALL_S", 2)
    hook.start(f"def handle(event):\n if event['seq'] == 1: {fault}\n note(event)", 1, 2)
    hook.problem(words)
    hook.wait([2])


def test_a_program_that_a_hung_hook_waits_for_ends_with_it(hook):
    hook.start(
        "import subprocess\ndef handle(event):\n"
        " child = subprocess.Popen(['sleep', '60']); note({'seq': child.pid}); child.wait()",
        1,
    )
    child = psutil.Process(wait_for(hook.heard, "the call")[0])
    hook.sink.close(0)
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, "the program to end")


def test_a_slow_hook_is_a_problem_its_queue_is_bounded_and_an_edit_mends_it(hook, monkeypatch):
    monkeypatch.setattr(sink, "MAX_WAITING_EVENTS", 3)
    hook.start("def handle(event): note(event); time.sleep(600)", 1)
    hook.wait([1])
    monkeypatch.setattr(sink, "SLOW_S", 0)
    hook.problem("behind")
    hook.give(2, 3, 4, 5, 6)
    monkeypatch.setattr(sink, "SLOW_S", 1)
    hook.write("handle = note")
    hook.wait([1, 4, 5, 6])
    wait_for(lambda: hook.sink.idle, "the last call")
    assert (hook.sink.problem, hook.sink.health()["dropped"]) == (None, 2)


def test_events_wait_for_a_hook_that_cannot_be_loaded(hook):
    hook.start("import no_such_gpio\nhandle = note", 1, 2)
    assert "ModuleNotFoundError at line 6" in hook.problem("cannot be loaded")
    hook.write("handle = note")
    hook.wait([1, 2])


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
    daemon.command[1:3] = ["-c", "import edged.outputs.hook.sink as s; s.SLOW_S = 1; import edged.__main__"]
    with daemon:
        heard.wait("health", lambda health: "behind" in problems(health).get("on_event", ""))
        wait_for(lambda: len(heard.values("belt/event")) > 3 and hook.heard(), "events")
        assert hook.heard("id") == [heard.values("belt/event")[0]["id"]]
        (host,) = [child for child in daemon.workers() if "handle" in child.cmdline()]
        daemon.process.kill()
        wait_for(lambda: not host.is_running() or host.status() == psutil.STATUS_ZOMBIE, "the hook to end")


@pytest.mark.slow
def test_a_state_folder_that_comes_back_late_is_recovered_as_at_a_start(hook, tmp_path, broker, clip):
    hook.write("def handle(event): note(event)")
    config, heard = conveyor_config(broker, clip.path, tracking={"gone_s": 600}), broker.subscribe()
    config["state_dir"] = str(link := tmp_path / "link")
    (disk := tmp_path / "disk").mkdir()
    link.symlink_to(disk)
    with Daemon(tmp_path, config) as daemon:
        appeared = heard.wait("belt/event")

    def point_link_at(target):
        (tmp_path / "new").symlink_to(target)
        (tmp_path / "new").replace(link)

    point_link_at(daemon.path)  # Which is no folder.
    config["cameras"]["belt"]["ignore"] = [[0, 0], [1, 0], [1, 1], [0, 1]]
    with Daemon(tmp_path, config | {"on_event": "hooks.py:handle"}) as daemon:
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

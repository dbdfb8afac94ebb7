"""The hook's process: its arguments, and the programs that it starts."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from edged.config.hook import HookFunction
from edged.outputs.hook.output import HookLost, HookProcess, HookRaised
from tests.support.waiting import wait_for

# One program is a plain child, one leaves the session, and one is orphaned by its shell.
STARTS_PROGRAMS = """
import os, subprocess, time
def handle(event):
    subprocess.Popen(["sleep", "60"])
    subprocess.Popen(["sleep", "60"], start_new_session=True)
    os.system("setsid sleep 60 &")
    if event.get("then") == "hang": time.sleep(60)
"""


@pytest.fixture
def load(tmp_path):
    made = []

    def load(source):
        (file := tmp_path / "hooks.py").write_text(source)
        assert HookFunction(file, "handle").mistake() is None
        made.append(HookProcess(HookFunction(file, "handle")))
        made[-1].wait_loaded()
        return made[-1]

    yield load
    for process in made:
        process.close()


def three_programs(parent):
    def found():
        programs = [child for child in psutil.Process(parent).children(True) if child.name() == "sleep"]
        return programs if len(programs) == 3 else None

    return wait_for(found, "the programs")


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("def handle(event): show(event)", ["event"]),
        ("def handle(event, now): show(event, now)", ["event", "state"]),
        ("async def handle(event, state=None): show(event, state)", ["event", "state"]),
        ("def handle(event, pin=17): show(event, pin)", ["event", 17]),
        ("def handle(*given): show(*given)", ["event"]),
        ("def handle(pin, a, b): show(pin, a, b)\nhandle = partial(handle, 4)", [4, "event", "state"]),
        ("def handle(event):\n def inner(): yield event\n show(*inner())", ["event"]),
    ],
)
def test_only_a_hook_that_asks_for_the_state_gets_it(load, capfd, definition, expected):
    start = "import json\nfrom functools import partial\ndef show(*given): print(json.dumps(given))\n"
    load(start + definition).call("event", "state")
    assert json.loads(capfd.readouterr().out) == expected


def test_the_manuals_relay_stays_closed_when_it_is_saved_again_and_one_of_two_leaves(
    load, tmp_path, monkeypatch, capfd
):
    (pinctrl := tmp_path / "pinctrl").write_text('#!/bin/sh\necho "$4"\n')
    pinctrl.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    manual = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
    hook = load(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    for remaining in (1, 0):
        hook.call({"type": "left", "camera": "door", "track": remaining}, {"objects": {"person": remaining}})
    assert capfd.readouterr().out.split() == ["dh", "dl"]


def test_programs_end_when_the_hook_is_closed(load):
    (hook := load(STARTS_PROGRAMS)).call({}, {})
    programs = three_programs(os.getpid())
    hook.close()
    assert not any(program.is_running() for program in programs)


def test_programs_end_when_the_hook_exits_by_itself(load):
    hook = load(STARTS_PROGRAMS.replace("(event):", "(event):\n    if event: os._exit(1)"))
    hook.call({}, {})
    programs = three_programs(os.getpid())
    with pytest.raises(HookLost):
        hook.call({"then": "exit"}, {})
    assert not any(program.is_running() for program in programs)


def test_programs_end_when_edged_is_killed_in_the_middle_of_a_call(tmp_path):
    (file := tmp_path / "hooks.py").write_text(STARTS_PROGRAMS)
    caller = (
        "from pathlib import Path; from edged.outputs.hook.output import *;"
        f"hook = HookProcess(HookFunction(Path('{file}'), 'handle'));"
        "hook.wait_loaded(); hook.call({'then': 'hang'}, {})"
    )
    with subprocess.Popen([sys.executable, "-c", caller]) as edged:
        programs = three_programs(edged.pid)
        edged.kill()
    wait_for(lambda: not any(program.is_running() for program in programs), "the programs to end")


def test_finished_programs_are_reaped_and_their_exit_status_is_not_lost(load):
    hook = load("""
import multiprocessing, os, subprocess
kept, workers = [], []
def handle(event):
    if event == "start":
        kept.append(subprocess.Popen(["false"]))
        os.spawnlp(os.P_NOWAIT, "true", "true")
        os.system("true &")
        workers.append(multiprocessing.Process(target=os._exit, args=[3]))
        workers[-1].start()
    elif event == "check":
        assert [each.wait() for each in kept] == [1] * 10
        assert [each.exitcode for each in workers] == [3] * 10
""")
    for _ in range(10):
        hook.call("start", {})
    (supervisor,) = [child for child in psutil.Process().children() if "handle" in child.cmdline()]
    wait_for(lambda: hook.call("", {}) or len(supervisor.children(True)) == 1, "only the hook to be left")
    hook.call("check", {})


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_works(load, method):
    load(f"""
import multiprocessing, time
def square(number): return number * number
def handle(event):
    context = multiprocessing.get_context("{method}")
    with context.Pool(1) as pool:
        assert pool.map_async(square, [2, 3]).get(30) == [4, 9]
    for _ in range(5):
        (worker := context.Process(target=time.sleep, args=[60])).start()
        worker.terminate()
        worker.join(10)
        assert worker.exitcode == -15
""").call({}, {})


def test_a_generator_that_check_cannot_see_fails_at_its_call(load):
    with pytest.raises(HookRaised, match="TypeError"):
        load("def steps(event): yield\nhandle = steps").call({}, {})


def test_a_file_that_has_been_removed_gives_a_message_and_no_traceback(tmp_path, capfd):
    hook = HookProcess(HookFunction(tmp_path / "hooks.py", "handle"))
    with pytest.raises(HookRaised, match="is missing or unreadable: No such file"):
        hook.wait_loaded()
    hook.close()
    assert capfd.readouterr().err == ""

"""What the real daemon keeps through kills, damage, a read-only disk, wrong dates and edits of a line.

Each test starts from a copy of one state folder, in which two parts have gone in through the line `middle`.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import urllib.request
import uuid
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import pytest

from scripts.soaking.clock import Clock
from scripts.soaking.log_files import BLOCK_BYTES, DATABASE, harm_of
from tests.support import needs
from tests.support.broker import Mosquitto
from tests.support.commands import run_json
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.process import free_port
from tests.support.waiting import wait_for
from tests.web.client import client_of

pytestmark = pytest.mark.slow

DAY_S = 86400
WHOLE = [[0, 0], [1, 0], [1, 1], [0, 1]]
UPRIGHT, LEVEL = [[0.5, 0], [0.5, 1]], [[0, 0.5], [1, 0.5]]
ZONES = {f"zone{n}": {"points": [[0.3, 0], [0.7, 0], [0.7, 1], [0.3, 1]]} for n in range(10)}
EVENTS = 2 * (3 + 2 * len(ZONES))  # Two parts appear, cross and leave, and enter and exit each zone.


def config_of(folder, broker, clip, sees=False, loop=False, lines=None, **settings):
    """With `sees`, `belt` plays the clip. `spare` sees nothing, and keeps the daemon from ending."""
    config = conveyor_config(broker, clip.path, ignore=WHOLE, fps=1)
    lines = {"middle": {"points": UPRIGHT, "in": "right"}} if lines is None else lines
    spare = config["cameras"]["belt"] | {"lines": {}}
    belt = {"source": str(clip.path), "anchor": "center", "loop": loop} if sees else spare
    belt = belt | {"lines": lines, "zones": ZONES, "save": {"pictures": True}}
    return (
        config
        | {"device": "soak", "state_dir": str(folder / "state"), **settings}
        | {"cameras": {"belt": belt, "spare": spare}}
    )


@pytest.fixture(scope="module")
def killed(tmp_path_factory, clip):
    """Its events waited for a broker, then `mqtt` was turned off, and then the power failed."""
    folder = tmp_path_factory.mktemp("killed")
    (folder / "hook.py").write_text("import json\ndef show(event): print('hook', json.dumps(event))")
    never_started = Mosquitto(folder / "mosquitto")
    config = config_of(folder, never_started, clip, sees=True, on_event="hook.py:show")
    with Daemon(folder, config) as daemon:
        daemon.health(lambda health: health["mqtt"]["outbox"] == health["on_event"]["calls"] == EVENTS)
        wait_for(lambda: len(pictures(daemon)) == 2, "the pictures")
        daemon.write(config_of(folder, never_started, clip, mqtt=False))
        assert daemon.reload() is None
    lines = [line.removeprefix("hook ") for line in daemon.log.splitlines() if line.startswith("hook ")]
    return SimpleNamespace(state_dir=daemon.state_dir, events=list(map(json.loads, lines)))


@pytest.fixture
def daemon(tmp_path, killed, broker, clip):
    """Not yet started. `configure` takes what `config_of` does."""
    made, address = Daemon(tmp_path, ""), f"127.0.0.1:{free_port()}"
    made.configure = lambda **more: made.write(
        config_of(tmp_path, broker, clip, http={"listen": address}, **more)
    )
    made.configure()
    made.address = address
    shutil.copytree(killed.state_dir, made.state_dir)
    return made


class Board:
    """Gives a daemon a wall clock and mounts of its own, and makes each of its starts a new boot."""

    def __init__(self, daemon, mounts="true"):
        needs.root()
        self.clock, self._daemon = Clock(daemon.path.parent), daemon
        self._boot_id = daemon.path.with_name("boot_id")
        # libfaketime leaves files in /dev/shm whenever a process is killed.
        script = (
            f'mount -t tmpfs shm /dev/shm && mount --bind "$0" /proc/sys/kernel/random/boot_id && {mounts}'
        )
        unshare = [needs.program("unshare", "util-linux"), "--mount", "sh", "-c", f'{script} && exec "$@"']
        faked = [f"{name}={value}" for name, value in self.clock.environment.items()]
        daemon.command = [*unshare, str(self._boot_id), "env", *faked, *daemon.command]

    def boot(self):
        self._boot_id.write_text(f"{uuid.uuid4()}\n")
        return self._daemon

    def step(self, seconds):
        before = date_of(self._daemon.health())
        self.clock.step(seconds)
        self._daemon.health(lambda health: abs(date_of(health) - before - seconds) < 600)


def date_of(health):
    return datetime.fromisoformat(health["time"]).timestamp()


def pictures(daemon):
    return sorted(daemon.state_dir.glob("media/belt/*/*.jpg"))


def listed(daemon):
    return sorted(run_json("events", "-c", daemon.path), key=lambda event: event.get("seq", 0))


def fetched(daemon, route):
    request = urllib.request.Request(f"http://{daemon.address}/{route}", headers=client_of(daemon).headers)
    with urllib.request.urlopen(request, timeout=60) as answer:
        return json.load(answer)


def counted(daemon):
    """The crossings in the history, as `edged counts` gives them, by line, direction and way."""
    totals = {}
    for row in run_json("counts", "-c", daemon.path, "--since", "30d", "--by", "day"):
        if row["count"] and row["line"]:
            key = row["line"], row["direction"], row.get("way")
            totals[key] = totals.get(key, 0) + row["count"]
    return totals


TWO_WENT_IN = {("middle", "right", "in"): 2}


def ways(broker, line="middle"):
    """A line's `in`, `out` and `inside`, in the state that the broker has retained."""
    heard = broker.subscribe("edged/soak/camera/belt/state")
    counts = heard.wait("state", lambda state: line in state["lines"])["lines"][line]
    return counts["in"], counts["out"], counts["inside"]


def fold_wal(daemon):
    """Moves every row into the main file, and returns that."""
    with closing(sqlite3.connect(path := daemon.state_dir / DATABASE)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return path


def overwrite(path, offset, new):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(new)


def run_until_pruned(daemon):
    """The pruning of a start begins by removing a file that a crash has left, and a stop prunes the log."""
    (leftover := daemon.state_dir / "media/left.jpg.partial").touch()
    with daemon:
        wait_for(lambda: not leftover.exists(), "the media folder to be looked at")
        daemon.health(lambda health: health["uptime_s"] >= 2)
        assert daemon.stop() == 0


def test_events_that_waited_when_mqtt_was_turned_off_outlive_a_kill(daemon, killed, broker):
    assert len(killed.events) == EVENTS
    assert (listed(daemon), counted(daemon)) == (killed.events, TWO_WENT_IN)
    heard = broker.subscribe()
    with daemon:
        wait_for(lambda: len(heard.values("event")) >= EVENTS, "the events")
        assert (heard.values("event"), ways(broker)) == (killed.events, (2, 0, 2))


def test_a_flipped_bit_in_an_id_costs_that_event_alone(daemon, killed, broker):
    path, (first, *others) = fold_wal(daemon), killed.events
    with daemon:
        daemon.health(lambda health: not health["mqtt"]["outbox"])
        assert "history" not in problems(daemon.health())
        content, row = path.read_bytes(), f"{first['id']}soak".encode()
        for offset in (at for at in range(len(content)) if content.startswith(row, at)):
            overwrite(path, offset, bytes([content[offset] | 0x80]))
        for events in (fetched(daemon, "events"), listed(daemon)):
            assert [event.get("damaged") for event in events if event not in others] == [True]
            assert len(events) == EVENTS
        assert "damaged" in daemon.problem("history")
        assert (counted(daemon), ways(broker)) == (TWO_WENT_IN, (2, 0, 2))
    assert not list(daemon.state_dir.glob("*.corrupt*"))


def test_an_overwritten_page_costs_only_its_events(daemon, killed, broker):
    path, middle = fold_wal(daemon), killed.events[EVENTS // 2]
    content = path.read_bytes()
    start = content.rindex(f"{middle['id']}soak".encode()) // BLOCK_BYTES * BLOCK_BYTES
    overwrite(path, start, b"\xa5" * BLOCK_BYTES)
    hit = harm_of(DATABASE, content, start, start + BLOCK_BYTES).ids
    spared, heard = [event for event in killed.events if event["id"] not in hit], broker.subscribe()
    assert 0 < len(hit) <= 24
    with daemon:
        assert "what could be read is kept" in daemon.problem("history")
        daemon.health(lambda health: not health["mqtt"]["outbox"])
        assert spared == listed(daemon)
        wait_for(lambda: all(event in heard.values("event") for event in spared), "the other events")
        assert (counted(daemon), ways(broker)) == (TWO_WENT_IN, (2, 0, 2))


def test_a_start_on_a_read_only_disk_knows_the_past_and_stores_the_rest_later(daemon, killed, broker):
    board = Board(daemon, f"mount --bind -o ro {daemon.state_dir} {daemon.state_dir}")
    daemon.configure(sees=True, loop=True)
    heard = broker.subscribe()
    with board.boot():
        assert "Read-only file system" in daemon.problem("outbox")
        heard.wait("event", lambda event: event["seq"] > EVENTS)
        inside = ["nsenter", "--mount", "--target", str(daemon.process.pid)]
        subprocess.run([*inside, "umount", "--lazy", daemon.state_dir], check=True)
        daemon.health(lambda health: not problems(health).keys() & {"outbox", "history"})
        sent = heard.values("event")
    events = [{key: value for key, value in each.items() if key != "missing"} for each in listed(daemon)]
    assert events[: len(sent)] == sent
    crossings = sum(event["type"] == "crossed" for event in events)
    assert (events[:EVENTS], counted(daemon)) == (killed.events, {("middle", "right", "in"): crossings})


def test_a_clock_19_years_ahead_and_a_restart_delete_nothing(daemon, killed, broker):
    board, saved = Board(daemon), pictures(daemon)
    with board.boot():
        board.step(19 * 365 * DAY_S)
        assert daemon.stop() == 0
    run_until_pruned(board.boot())
    assert (listed(daemon), counted(daemon), pictures(daemon)) == (killed.events, TWO_WENT_IN, saved)
    assert ways(broker) == (2, 0, 2)


def test_keep_days_holds_on_a_board_that_is_off_every_night(daemon):
    """With no clock of its own, it starts at the time of its last stop and is then set."""
    board = Board(daemon)
    daemon.configure(history={"keep_days": 1.5})
    for _ in range(2):
        with board.boot():
            board.step(DAY_S)
            daemon.health(lambda health: not health["mqtt"]["outbox"])
            assert daemon.stop() == 0
        assert len(pictures(daemon)) == 2  # One more boot must bear out the night that makes them old.
    with board.boot():
        board.step(DAY_S)
        wait_for(lambda: not pictures(daemon), "the old pictures to go")
        assert daemon.stop() == 0
    assert (listed(daemon), counted(daemon)) == ([], TWO_WENT_IN)


def test_the_limits_hold_for_a_file_of_1970_and_without_a_history(daemon):
    daemon.configure(history={"keep_days": 3 / DAY_S})
    with daemon:
        daemon.health()
        assert daemon.stop() == 0
    undated, dated = (daemon.state_dir / "media/belt/unsure" / name for name in ("a.jpg", "b.jpg"))
    undated.parent.mkdir(parents=True)
    for file in (undated, dated):
        file.write_bytes(b"picture")
    os.utime(undated, (60, 60))
    daemon.configure(history=False)
    with daemon:
        wait_for(lambda: not (undated.exists() or dated.exists()), "both files to go")


def test_edits_of_a_line_leave_the_past_its_meaning(daemon, broker):
    heard = broker.subscribe()

    def edit(name, points, way_in, shown, **more):
        """Waits until `state` gives that line these `in`, `out` and `inside`."""
        heard.clear()
        daemon.configure(lines={name: {"points": points, "in": way_in}}, **more)
        assert daemon.reload() is None
        figures = dict(zip(("in", "out", "inside"), shown, strict=True))
        heard.wait("belt/state", lambda state: figures.items() <= state["lines"].get(name, {}).items())

    with daemon:
        assert ways(broker) == (2, 0, 2)
        edit("middle", UPRIGHT, "left", (2, 2, 0), sees=True)
        past = TWO_WENT_IN | {("middle", "right", "out"): 2}
        assert counted(daemon) == past
        edit("middle", LEVEL, "down", (2, 2, 0))
        edit("door", LEVEL, "down", (2, 2, 0))
        daemon.configure(lines={})
        assert daemon.reload() is None
        edit("door", LEVEL, "down", (0, 0, 0))
        assert counted(daemon) == past

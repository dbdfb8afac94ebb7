"""Made-up events, and an event log on a board whose clocks a test moves."""

import itertools
import secrets
from contextlib import suppress
from datetime import datetime

from edged.config.schema import Config
from edged.core.events import Event
from edged.core.problems import Problems
from edged.events.clock import SystemClocks
from edged.events.log import EventLog
from edged.events.queries import EventQuery, find_events

STEP = {"points": [[0.5, 0], [0.5, 1]]}

_numbers = itertools.count(1)


def at(text):
    return datetime.fromisoformat(text).timestamp()


def event(time, type="crossed", camera="door", label="person", **fields):
    """A crossing is of the line `step`, to the left, unless told."""
    number = next(_numbers)
    score, *box = (number * prime % 9973 / 10_000 for prime in (7919, 1009, 2003, 3001, 4001))
    place = {"line": "step", "direction": "left"} if type == "crossed" else {}
    known = {"track": number, "box": tuple(box)} | place | fields
    return Event(type, camera, time, number / 5, label, score, **known)


def listed(reader, **query):
    return [each for batch in find_events(reader, EventQuery(**query)) for each in batch]


class Clocks(SystemClocks):
    """Those of a board that has just booted."""

    def __init__(self, now, synced):
        self.now, self.synced, self.uptime_s, self.name = now, synced, 20.0, secrets.token_hex(4)

    def wall(self):
        return self.now

    def uptime(self):
        return self.uptime_s

    monotonic = uptime

    def boot(self):
        return self.name

    def is_synced(self):
        return self.synced

    def run(self, seconds):
        self.now, self.uptime_s = self.now + seconds, self.uptime_s + seconds


class Board:
    """An event log that is driven as the daemon's writer drives it. `now` may be another board's clocks."""

    def __init__(self, folder, now, synced=True, lines=None, history=True, outputs=(), **limits):
        self.folder, self.problems = folder, Problems()
        self.clocks = now if isinstance(now, Clocks) else Clocks(now, synced)
        self.log = EventLog(self.config(lines, history, **limits), self.problems, self.clocks)
        for output in outputs:
            self.log.cursor(output).open(100_000)

    def config(self, lines=None, history=True, **limits):
        door = {"source": "0", "lines": {"step": STEP} if lines is None else lines}
        door["zones"] = {"mat": {"points": [[0, 0], [1, 0], [1, 1]]}}
        settings = {"device": "shop", "state_dir": str(self.folder), "history": limits or history}
        self.settings = Config.model_validate(
            settings | {"models": {"m": {"path": "m.tflite"}}, "cameras": {"door": door}}
        )
        return self.settings

    @property
    def now(self):
        return self.clocks.now

    @property
    def reader(self):
        return self.log.reader

    @property
    def state(self):
        return self.log.tally("door").state(self.settings.cameras["door"], "detect")

    def step_clock(self, seconds):
        self.clocks.now += seconds
        self.log.maintain()

    def add(self, events):
        """Stores events, once the time of the last has come, and returns their payloads."""
        events = list(events)
        self.clocks.run(max(0, *(each.time - self.now for each in events)))
        return [stored.payload for stored in self.log.append(events)]

    def cross(self, count=1, **fields):
        return self.add(event(self.now, **fields) for _ in range(count))

    def wait(self, seconds, watching=(("door", "step"),), step_s=30):
        """Lets time pass, and does meanwhile what the daemon does."""
        for _ in range(int(seconds // step_s)):
            self.clocks.run(step_s)
            for camera, line in watching:
                self.log.add_watched(camera, [line], self.clocks.uptime_s - step_s, self.clocks.uptime_s)
            self.log.maintain()

    def waiting(self, output="mqtt"):
        """The payloads that an output has yet to get."""
        cursor, position, found = self.log.cursor(output), 0, []
        while rows := cursor.read(position, 500):
            position = rows[-1][0]
            found += [row.published() for _, row in rows]
        return found

    def deliver(self, output="mqtt", most=10**9):
        cursor, given = self.log.cursor(output), []
        while len(given) < most and (rows := cursor.read(0, min(20, most - len(given)))):
            given += [row.published() for _, row in rows]
            cursor.acknowledge(rows[-1][0])
        return given

    def stop(self):
        self.log.close()

    def kill(self):
        """Leaves the files as they are now, which closing the connection would not."""
        files = {path: path.read_bytes() for path in self.folder.glob("events.sqlite3*")}
        self.log._file.close()
        self.log._file.release()
        for path, content in files.items():
            with suppress(OSError):  # On a read-only disk they have not changed.
                path.write_bytes(content)

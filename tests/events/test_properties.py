"""Kills, damage, failing disks, steps of the clock and edits of `mqtt`, in any order."""

import random
import shutil

import pytest

from edged.events.reader import Reader
from tests.events.looking import DAY, NOON, fill, on_own_disk, remount, total
from tests.events.test_damage import overwrite
from tests.support.history import Board, Clocks, event, listed

STEPS = 60
FAULTS = (
    "kill",
    "stop",
    "reboot",
    "flip_bit",
    "spoil_page",
    "fill_disk",
    "read_only",
    "mend_disk",
    "step_clock",
)
WORK = ("add", "add", "add", "add", "deliver", "deliver", "wait", "wait", "switch_mqtt", "look")


class World:
    """A board, and a record of what happened to it that owes nothing to the log."""

    def __init__(self, disk, seed):
        self.disk, self.folder, self.chance = disk, disk / "state", random.Random(seed)
        self.clocks, self.wrong_by_s = Clocks(NOON, self.chance.random() < 0.5), 0
        self.has_mqtt, self.is_read_only = True, False
        self.made, self.on_disk, self.in_memory, self.at_risk, self.owed = {}, set(), set(), set(), set()
        self.last_commit, self.given = set(), {"mqtt": [], "hook": []}
        self.start()

    def start(self):
        self.board = Board(self.folder, self.clocks, outputs=["hook"])
        self.configure_mqtt()
        self.board.log.check(), self.board.log.maintain()

    def configure_mqtt(self):
        cursor = self.board.log.cursor("mqtt")
        cursor.open(10**6) if self.has_mqtt else cursor.suspend()

    def note_commit(self):
        if not self.board.log.failure:
            self.on_disk, self.in_memory = self.on_disk | self.in_memory, set()

    def add(self):
        sent = self.board.add(event(self.clocks.now) for _ in range(self.chance.randint(1, 25)))
        self.made |= {each["id"]: each for each in sent}
        self.in_memory |= {each["id"] for each in sent}
        self.owed |= {each["id"] for each in sent if self.has_mqtt}
        self.last_commit = set(self.in_memory)

    def deliver(self):
        output = self.chance.choice(["hook", "mqtt"] if self.has_mqtt else ["hook"])
        self.given[output] += self.board.deliver(output, self.chance.randint(1, 60))

    def wait(self):
        self.board.wait(seconds := self.chance.choice([1, 20, 400]), step_s=seconds)

    def look(self):
        self.board.log.flush()
        listed(self.board.reader)

    def switch_mqtt(self):
        self.has_mqtt = not self.has_mqtt
        self.configure_mqtt()

    def step_clock(self):
        step_s = -self.wrong_by_s or self.chance.choice([-1, 1]) * self.chance.choice(
            [30, DAY, 30 * DAY, 900 * DAY]
        )
        self.wrong_by_s += step_s
        self.board.step_clock(step_s)

    def end(self, how):
        how(self.board)
        self.note_commit()
        self.in_memory = set()

    def kill(self, meanwhile=lambda: None):
        self.end(Board.kill), meanwhile(), self.start()

    def stop(self, meanwhile=lambda: None):
        self.end(Board.stop), meanwhile(), self.start()

    def reboot(self):
        self.kill(lambda: setattr(self, "clocks", Clocks(self.clocks.now + 60, self.clocks.synced)))

    def flip_bit(self):
        self.damage(lambda old: bytes([old[0] ^ 1 << self.chance.randrange(8)]), 1)

    def spoil_page(self):
        self.damage(lambda old: self.chance.choice([bytes(len(old)), self.chance.randbytes(len(old))]), 4096)

    def damage(self, spoil, size):
        def strike():
            names = ["events.sqlite3", "events.sqlite3", "events.sqlite3-wal", "state.json"]
            file = self.folder / self.chance.choice(names)
            if content := file.exists() and file.read_bytes():
                offset = self.chance.randrange(len(content)) // size * size
                self.at_risk |= overwrite(file, offset, spoil(content[offset : offset + size]))
                # In the last write, damage cannot be told from a power cut.
                self.at_risk |= self.last_commit if file.name.endswith("wal") else set()

        self.mend_disk()
        self.chance.choice([self.kill, self.stop])(strike)

    def fill_disk(self):
        if not self.is_read_only:
            fill(self.disk)

    def read_only(self):
        self.is_read_only = True
        self.kill(lambda: remount(self.disk, "ro"))

    def mend_disk(self):
        if self.is_read_only:
            remount(self.disk, "rw")
        self.is_read_only = False
        (self.disk / "filler").unlink(missing_ok=True)
        self.board.log.flush(), self.note_commit(), self.board.log.maintain()

    def check(self):
        self.has_mqtt = True
        self.mend_disk(), self.stop()
        for output, given in self.given.items():
            given += self.board.deliver(output)
        self.board.stop()
        safe = self.on_disk - self.at_risk
        history = [each for each in listed(Reader(self.folder)) if not each.get("damaged")]
        ids = {each["id"] for each in history}
        assert len(ids) == len(history)
        assert safe <= ids <= self.on_disk
        for each in history:
            assert each | {"time": each.pop("published_time", each["time"])} == self.made[each["id"]]
        assert len(ids) <= total(Reader(self.folder)) <= len(self.on_disk)
        assert len(safe) <= self.board.state["lines"]["step"]["left"] <= len(self.on_disk)
        for output, owed in (("mqtt", self.owed), ("hook", set(self.made))):
            assert all(each == self.made[each["id"]] for each in self.given[output])
            first_arrivals = list(dict.fromkeys(each["id"] for each in self.given[output]))
            assert safe & owed <= set(first_arrivals)
            assert self.at_risk or set(first_arrivals) <= owed
            assert [each for each in first_arrivals if each in safe] == [
                each for each in self.made if each in safe and each in first_arrivals
            ]


def live(disk, first_seed, last_seed):
    for seed in range(int(first_seed), int(last_seed)):
        world = World(disk, seed)
        steps = [world.chance.choice(FAULTS if world.chance.random() < 0.3 else WORK) for _ in range(STEPS)]
        print(f"seed {seed}:", *steps)
        for step in steps:
            getattr(world, step)()
            world.note_commit()
        world.check()
        shutil.rmtree(world.folder)


@pytest.mark.parametrize("seeds", [(0, 4), pytest.param((4, 40), marks=pytest.mark.slow)])
def test_the_history_the_state_and_each_output_hold_every_event_that_reached_the_disk(tmp_path, seeds):
    on_own_disk(live, tmp_path, "40m", *seeds)

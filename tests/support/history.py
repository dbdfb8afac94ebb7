"""Made-up events, and a history whose clock a test moves."""

import itertools
from datetime import datetime

from edged.store.history.clock import Clock
from edged.store.history.history import History

from edged.config.history import HistoryConfig
from edged.core.payloads import timestamp

_numbers = itertools.count(1)


def at(text):
    return datetime.fromisoformat(text).timestamp()


def event(time, type="crossed", camera="door", label="person", **fields):
    """A payload as it is published. A crossing is of the line `step`, to the left, unless told."""
    seq = next(_numbers)
    score, *box = (seq * prime % 9973 / 10_000 for prime in (7919, 1009, 2003, 3001, 4001))
    made = {"id": f"0123456789abcdef-{seq}", "device": "shop", "seq": seq, "type": type, "camera": camera}
    made |= {"time": timestamp(time), "position_s": seq / 5, "label": label, "score": score, "track": seq}
    place = {"line": "step", "direction": "left"} if type == "crossed" else {}
    return made | {"box": box} | place | fields


class Board:
    """A history, and the two clocks of the board that it is on."""

    def __init__(self, folder, now, synced=True, **limits):
        self.now, self.uptime_s = now, 0.0
        clock = Clock(lambda: synced, lambda: self.now, lambda: self.uptime_s)
        self.history = History(folder, HistoryConfig(**limits), clock)

    def wait(self, seconds, watching=(("door", "step"),), step_s=30):
        """Lets time pass, and does meanwhile what the daemon does."""
        self.history.watch(watching)
        for _ in range(int(seconds // step_s)):
            self.now, self.uptime_s = self.now + step_s, self.uptime_s + step_s
            self.history.watch(watching)
            if self.history.is_due:
                self.history.commit()
                self.prune()

    def prune(self):
        while self.history.prune():
            pass

    def stop(self):
        assert self.history.commit()
        self.history.close()

"""Whether the history holds the events that arrived, and counts each crossing once."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from scripts.soaking.ledger import crossings

LEAST_KEPT = 1000  # A full disk leaves the history 0.5 MB, which holds more events than this.


@dataclass(frozen=True)
class History:
    """What the history's file holds once edged has stopped."""

    events: Sequence[dict]
    counts: Counter[tuple[str, str]]  # Of crossings, by label and direction.

    @cached_property
    def held(self) -> dict[str, dict]:
        """The sound events by their ids, as they were published."""
        return {event["id"]: _as_published(event) for event in self.events if not event.get("damaged")}

    def dropped(self, stored: Sequence[dict], made_by_last_fill: int) -> list[dict]:
        """The oldest events, which the history gives up on a full disk once it is large enough."""
        at_risk = stored[:made_by_last_fill] if made_by_last_fill > LEAST_KEPT else []
        return list(takewhile(lambda event: event["id"] not in self.held, at_risk))

    def faults(
        self,
        stored: Sequence[dict],
        dropped: Sequence[dict],
        lost: Collection[str] = (),
        counts_hit: bool = False,
    ) -> Iterator[str]:
        """`lost` are the ids that damage destroyed. If it hit counts too, only events can restore those."""
        for event in stored[len(dropped) :]:
            if (held := self.held.get(event["id"])) is None and event["id"] not in lost:
                yield f"event {event['seq']} reached the disk, and is not in the history"
            elif held and held != event:
                yield f"event {event['seq']} arrived as {event}, and the history has {held}"
        for unknown in self.held.keys() - {event["id"] for event in stored}:
            yield f"the history has the event {unknown}, which was never stored"
        if (marked := len(self.events) - len(self.held)) > len(lost):
            yield f"the history lists {marked} events as damaged or twice, and damage destroyed {len(lost)}"
        countable = [] if counts_hit else [event for event in dropped if event["id"] not in lost]
        least, most = crossings([*countable, *self.held.values()]), crossings(stored)
        if not least <= self.counts <= most:
            yield f"the history counts {dict(self.counts)}, and its events {dict(least)} to {dict(most)}"


def _as_published(event: dict) -> dict:
    """The history moves the times that were read before the clock was set, and tells of missing files."""
    event = {key: value for key, value in event.items() if key != "missing"}
    event["time"] = event.pop("published_time", event["time"])
    return event

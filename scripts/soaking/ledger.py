"""The events that the broker, the hook and the disk have had, and what must be true of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from scripts.soaking.log_files import Harm

Given = list[tuple[int, dict]]  # Events, each with the life that gave it.


@dataclass(frozen=True)
class Death:
    """What the disk held when a life of edged ended."""

    events: Sequence[dict]  # Only their main fields.
    disk_was_unwritable: bool

    @cached_property
    def last_seq(self) -> int:
        return max((event["seq"] for event in self.events), default=0)


@dataclass(frozen=True)
class Silence:
    """A time with `mqtt: false`, as the number of the hook's calls before and after each of its two edits."""

    ending: int
    off: int
    returning: int
    on: int


@dataclass
class Ledger:
    arrivals: Given = field(default_factory=list)  # What the broker has accepted.
    deaths: dict[int, Death] = field(default_factory=dict)
    hook_calls: Given = field(default_factory=list)
    silences: list[Silence] = field(default_factory=list)
    alerts: dict[str, str | None] = field(default_factory=dict)  # Those on disk, with their pictures.
    harms: list[Harm] = field(default_factory=list)

    def first_arrivals(self) -> Given:
        return _firsts(self.arrivals)

    def given(self) -> list[dict]:
        """The events that an output has had and that also reached the disk, in order."""
        return [event for life, event in self._outputs() if not self._is_forgotten(life, event)]

    def stored(self) -> list[dict]:
        """All the events that reached the disk, in order."""
        on_disk = [event for death in self.deaths.values() for event in death.events]
        by_id = {event["id"]: event for event in [*on_disk, *self.given()]}
        return sorted(by_id.values(), key=lambda event: event["seq"])

    def forgotten(self) -> list[dict]:
        """The events that edged had only in memory, for a full or read-only disk, when it was killed.

        An output had these, but the next life knows nothing of them, and must carry on from the rest.
        """
        return [event for life, event in self._outputs() if self._is_forgotten(life, event)]

    def at_risk(self) -> set[str]:
        """The ids of the events that lay in damaged bytes."""
        return {each for harm in self.harms for each in harm.ids}

    def unowed(self) -> set[str]:
        """The ids of the events that were surely made while `mqtt` was off."""
        return {each for silence in self.silences for each in self._new_ids(silence.off, silence.returning)}

    def failures(self, lost: Collection[str] = ()) -> list[str]:
        """`lost` are the ids of the events that damage has destroyed."""
        stored = self.stored()
        unsure = {each for silence in self.silences for each in self._new_ids(silence.ending, silence.on)}
        owed = [event for event in stored if event["id"] not in lost]
        broken = {event["track"] for event in stored if event["id"] in lost}
        return [
            *sequence_faults(stored, lost),
            *output_faults("the broker", self.arrivals, [each for each in owed if each["id"] not in unsure]),
            *output_faults("the hook", self.hook_calls, owed),
            *self._unowed_arrivals(),
            *self._changed_repeats(),
            *pairing_faults([event for event in stored if event["track"] not in broken]),
        ]

    def _outputs(self) -> Given:
        by_life = sorted([*self.hook_calls, *self.arrivals], key=lambda given: given[0])
        return sorted(_firsts(by_life), key=lambda given: given[1]["seq"])

    def _is_forgotten(self, life: int, event: dict) -> bool:
        death = self.deaths.get(life)
        return bool(death and death.disk_was_unwritable and event["seq"] > death.last_seq)

    def _new_ids(self, start: int, end: int) -> set[str]:
        """Of the events that the hook first had between two of its calls."""
        ids = [event["id"] for _, event in self.hook_calls[:end]]
        return {*ids[start:]} - {*ids[:start]}

    def _unowed_arrivals(self) -> Iterator[str]:
        unowed = self.unowed()
        for _, event in self.first_arrivals():
            if event["id"] in unowed:
                yield f"event {event['seq']} was made while mqtt was off, and reached the broker"

    def _changed_repeats(self) -> Iterator[str]:
        first: dict[str, dict] = {}
        for _, event in [*self.arrivals, *self.hook_calls]:
            if event != first.setdefault(event["id"], event):
                yield f"two different events have the id {event['id']}"


def _firsts(given: Given) -> Given:
    first: dict[str, tuple[int, dict]] = {}
    for life, event in list(given):
        first.setdefault(event["id"], (life, event))
    return list(first.values())


def output_faults(output: str, given: Given, owed: Sequence[dict]) -> Iterator[str]:
    missing, newest = {event["id"]: event for event in owed}, 0
    for _, event in given:
        if missing.pop(event["id"], None):
            if event["seq"] <= newest:
                yield f"event {event['seq']} reached {output} after event {newest}"
            newest = max(newest, event["seq"])
    for event in missing.values():
        yield f"event {event['seq']} never reached {output}"


def sequence_faults(stored: Sequence[dict], lost: Collection[str]) -> Iterator[str]:
    """Each number is used, and only that of a lost event may be used again."""
    used, kept = {event["seq"] for event in stored}, Counter(e["seq"] for e in stored if e["id"] not in lost)
    for seq in range(1, max(used, default=0) + 1):
        if seq not in used:
            yield f"event {seq} is nowhere"
        elif kept[seq] > 1:
            yield f"{kept[seq]} events have the number {seq}"


def pairing_faults(stored: Sequence[dict]) -> Iterator[str]:
    by_track = defaultdict(list)
    for event in stored:
        by_track[event["track"]].append(event)
    for track, events in by_track.items():
        if not _is_whole(events):
            yield f"track {track} does not pair up: {', '.join(event['type'] for event in events)}"


def _is_whole(events: list[dict]) -> bool:
    """It appears once and leaves once, and in between it exits each zone that it enters."""
    kinds = [event["type"] for event in events]
    if kinds[0] != "appeared" or kinds[-1] != "left" or {"appeared", "left"} & {*kinds[1:-1]}:
        return False
    inside: Counter[str] = Counter()
    for event in events:
        if "zone" in event:
            inside[event["zone"]] += 1 if event["type"] == "entered" else -1
            if inside[event["zone"]] not in (0, 1):
                return False
    return not inside.total()


def crossings(events: Sequence[dict]) -> Counter[tuple[str, str]]:
    return Counter((event["label"], event["direction"]) for event in events if event["type"] == "crossed")


def present(state: dict) -> int:
    return sum(sum(counts.values()) for counts in (state["objects"], *state["zones"].values()))


def state_faults(state: dict, line: str, stored: Sequence[dict], lost: Collection[str] = ()) -> Iterator[str]:
    """For an empty scene. A lost event may or may not have been counted before the damage."""
    if present(state):
        yield f"the scene is empty, and its state says {state['objects']}, in zones {state['zones']}"
    counts = state["lines"][line]
    least, most = crossings([event for event in stored if event["id"] not in lost]), crossings(stored)
    by_label = Counter(
        {(label, way): n for label, ways in counts["by_label"].items() for way, n in ways.items()}
    )
    totals = {way: sum(n for (_, each), n in by_label.items() if each == way) for way in ("left", "right")}
    if not least <= by_label <= most or any(counts[way] != total for way, total in totals.items()):
        yield f"the state counts {counts}, and the events {dict(least)} to {dict(most)}"

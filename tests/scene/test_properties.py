"""What must hold whatever is seen, skipped, edited or interrupted."""

import json
from collections import Counter
from random import Random

import pytest

from edged.core.geometry import WHOLE
from edged.events.tally import Tally
from tests.scene.watching import Watcher, camera, thing

LABELS = ["person", "cat", "car"]
GAPS_S = [1 / 30, 0.1, 0.2, 0.2, 0.2, 0.5, 1, 10]


def any_camera(rng):
    def shapes(corners):
        return {
            name: {
                "points": [[rng.random(), rng.random()] for _ in range(corners)],
                "objects": rng.choice([None, None, ["person"]]),
            }
            for name in rng.sample("abc", rng.randint(1, 3))
        }

    return camera(
        zones=shapes(5),
        lines=shapes(2),
        objects=rng.choice([None, None, ["person", "pet"]]),
        merge=rng.choice([{}, {"pet": ["cat"]}]),
        anchor=rng.choice(["bottom", "center"]),
        tracking={"confirm_s": rng.choice([0, 0.4, 1]), "gone_s": rng.choice([0.1, 2, 5])},
    )


def chaos(seed):
    """Yields the scene, its settings and the new events after each thing that happens to it."""
    rng, watcher = Random(seed), Watcher()
    scene, config = watcher.scene, any_camera(rng)
    scene.configure(config)
    walkers = [(rng.random(), rng.random(), rng.choice(LABELS)) for _ in range(4)]
    for _ in range(150):
        if (roll := rng.random()) < 0.01:
            yield scene, config, scene.interrupt()
        elif roll < 0.04:
            config = any_camera(rng)
            yield scene, config, scene.configure(config)
        walkers = [
            ((x + rng.gauss(0.02, 0.02)) % 1, (y + rng.gauss(0, 0.03)) % 1, own) for x, y, own in walkers
        ]
        seen = [
            thing(x, y, label=rng.choice([own] * 9 + LABELS), score=rng.uniform(0.3, 1))
            for x, y, own in walkers
            if rng.random() < 0.8
        ]
        watcher.events = []
        watcher.look(
            *seen, after_s=rng.choice(GAPS_S), regions=rng.choice([[WHOLE]] * 4 + [[(0, 0, 0.5, 0.5)]])
        )
        yield scene, config, watcher.events
    watcher.events = []
    watcher.hold(15.2)  # Some are parked.
    yield scene, config, watcher.events


@pytest.mark.parametrize("seed", range(30))
def test_events_pair_up(seed):
    opened, numbers = {}, []
    for event in (event for _, _, events in chaos(seed) for event in events):
        key = event.track, event.zone
        if event.type == "appeared":
            numbers.append(event.track)
        else:
            appeared = opened[event.track, None]
            assert event.label == appeared.label and event.position_s >= appeared.position_s
        if event.type in ("appeared", "entered"):
            assert key not in opened
            opened[key] = event
        elif event.type in ("left", "exited"):
            assert 0 <= event.duration_s == pytest.approx(event.position_s - opened.pop(key).position_s)
        if event.type == "left":
            assert all(track != event.track for track, _ in opened)
    assert not opened
    assert numbers and numbers == list(range(1, len(numbers) + 1))


@pytest.mark.parametrize("seed", range(30, 45))
def test_counts_are_never_negative_and_agree_with_the_tracks(seed):
    tally = Tally()
    for scene, config, events in chaos(seed):
        for event in events:
            tally.apply(event)
        tally = Tally.from_json(json.loads(json.dumps(tally.to_json())))
        state = tally.state(config, "detect")
        present = Counter(track.label for track in scene.tracks if track.number)
        assert Counter(state["objects"]) == present
        assert all(0 <= n <= present[label] for zone in state["zones"].values() for label, n in zone.items())


@pytest.mark.parametrize("seed", range(20))
def test_skipped_frames_end_no_track(seed):
    rng, watcher = Random(seed), Watcher()
    places = [0.2, 0.5, 0.8]
    watcher.hold(1, *map(thing, places))
    for _ in range(30):
        watcher.look(*(thing(x) for x in places if rng.random() < 0.5), after_s=rng.uniform(0.03, 60))
        watcher.look(after_s=rng.uniform(0.03, 60), regions=[(0, 0, 1, 0.3)])
        shown = watcher.look(*(thing(x + rng.gauss(0, 0.005)) for x in places), after_s=rng.uniform(0.03, 60))
        assert [found.track for found in shown] == [1, 2, 3]
    assert watcher.story == ["appeared"] * 3

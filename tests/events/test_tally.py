import json

from edged.config.camera import CameraConfig
from edged.core.events import Event
from edged.events.tally import MAX_LABELS, MAX_ZONES, Tally

TABLE = {"table": {"points": [[0, 0], [1, 0], [1, 1]]}}
EXIT = {"exit": {"points": [[0.5, 0], [0.5, 1]]}}


def camera(**settings):
    return CameraConfig(source="rtsp://camera.test/stream", **settings)


def event(kind, position_s=1.0, label="person", track=1, **more):
    return Event(kind, "door", 1000 + position_s, position_s, label, 0.8, track, (0.1, 0.2, 0.3, 0.4), **more)


def tally_of(*events):
    tally = Tally()
    for each in events:
        tally.apply(each)
    return tally


def mid_visit():
    return tally_of(
        event("appeared"),
        event("entered", 3, zone="table"),
        event("crossed", 7, line="exit", direction="right"),
    )


def test_all_that_is_configured_starts_at_zero():
    zero = {"left": 0, "right": 0}
    assert Tally().state(camera(objects=["person"], zones=TABLE, lines=EXIT), "detect") == {
        "objects": {"person": 0},
        "zones": {"table": {"person": 0}},
        "lines": {"exit": {**zero, "by_label": {"person": zero}}},
    }


def test_state_follows_the_events_and_keeps_what_fell_to_zero():
    tally, config = mid_visit(), camera(zones=TABLE, lines=EXIT)
    lines = {"exit": {"left": 0, "right": 1, "by_label": {"person": {"left": 0, "right": 1}}}}
    for count in (1, 0):
        present = {"person": count}
        assert tally.state(config, "detect") == {
            "objects": present,
            "zones": {"table": present},
            "lines": lines,
        }
        tally.apply(event("exited", zone="table"))
        tally.apply(event("left"))
    assert (tally.labels_seen, tally.last_track) == (["person"], 1)


def test_an_ending_with_no_beginning_makes_no_count_negative():
    assert tally_of(event("left")).state(camera(objects=["person"]), "detect")["objects"] == {"person": 0}


def figures_after(*edits):
    """Nine go in by `exit`, and then the lines are edited. Gives `in`, `out` and `inside` of each."""
    tally, lines = Tally(), {"exit": EXIT["exit"] | {"in": "right"}}
    tally.follow_lines(camera(lines=lines).lines, 0)
    for _ in range(9):
        tally.apply(event("crossed", line="exit", direction="right", way="in"))
    for lines in edits:
        tally.follow_lines(camera(lines=lines).lines, 9)
    state = tally.state(camera(lines=lines), "detect")["lines"]
    for counts in state.values():
        assert (
            sum(counts.get(each, 0) for each in ("left", "right", "up", "down"))
            == counts["in"] + counts["out"]
        )
    return {name: (counts["in"], counts["out"], counts["inside"]) for name, counts in state.items()}


def test_a_line_keeps_its_figures_when_it_is_flipped_turned_or_renamed():
    across = {"points": [[0, 0.5], [1, 0.5]], "in": "up"}
    assert figures_after({"exit": EXIT["exit"] | {"in": "left"}}) == {"exit": (9, 0, 9)}
    assert figures_after({"exit": across}) == {"exit": (9, 0, 9)}
    assert figures_after({"gate": EXIT["exit"] | {"in": "right"}, "new": across}) == {
        "gate": (9, 0, 9),
        "new": (0, 0, 0),
    }


def test_a_line_that_is_deleted_and_drawn_again_starts_at_zero():
    assert figures_after({}, {"exit": EXIT["exit"] | {"in": "right"}}) == {"exit": (0, 0, 0)}


def test_a_reset_zeroes_the_lines_and_leaves_who_is_there():
    tally = mid_visit()
    tally.lines["exit"].reset()
    state, zero = tally.state(camera(lines=EXIT), "detect"), {"left": 0, "right": 0}
    assert state["lines"] == {"exit": {**zero, "by_label": {"person": zero}}}
    assert state["objects"] == {"person": 1}


def test_what_a_crash_left_open_is_closed_from_the_stored_copy():
    tally = Tally.from_json(json.loads(json.dumps(mid_visit().to_json())))
    assert tally == mid_visit()
    assert tally.closing_events() == [
        event("exited", 7, zone="table", duration_s=4, reason="interrupted"),
        event("left", 7, duration_s=6, reason="interrupted"),
    ]
    for closing in tally.closing_events():
        tally.apply(closing)
    assert tally.closing_events() == []


def test_a_crash_in_a_later_run_is_timed_on_the_clock_of_that_run():
    tally = tally_of(event("appeared", 500), event("left", 600), event("appeared", 2, track=2))
    assert [(closing.position_s, closing.duration_s) for closing in tally.closing_events()] == [(2, 0)]


def test_a_copy_shares_nothing_with_its_original():
    tally = mid_visit()
    for copy in (tally.copy(), Tally.from_json(tally.to_json())):
        copy.apply(event("crossed", line="exit", direction="right"))
        copy.apply(event("left"))
    assert tally == mid_visit()


def test_a_classifier_has_only_its_label():
    assert Tally().state(camera(), "classify") == {"label": None}
    assert tally_of(event("changed", label="open", track=None)).state(camera(), "classify") == {
        "label": "open"
    }


def test_names_long_unused_are_forgotten_and_a_line_in_use_keeps_its_total():
    tally = Tally()
    for name in map(str, range(1000)):
        tally.apply(event("appeared", label=name))
        tally.apply(event("crossed", label=name, direction="left", line="other"))
        tally.apply(event("entered", zone=name))
        tally.apply(event("crossed", label=name, line="exit", direction="left"))
        tally.apply(event("left", label=name))
    counts = tally.state(camera(lines=EXIT), "detect")["lines"]["exit"]
    assert counts["left"] == 1000
    assert len(tally.labels_seen) == len(counts["by_label"]) == MAX_LABELS
    assert len(tally.to_json()["zone_labels"]) == MAX_ZONES

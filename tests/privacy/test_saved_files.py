"""`private` and `mask` follow the files that were saved earlier, and only the owner can read any."""

import itertools
import json
import shutil

import pytest

from edged.config.camera import CameraConfig
from edged.pipeline.privacy import MAX_SERIES, follow_series, series_tag, still_to_mask
from tests.privacy.scene import ALL, WALL, WINDOW, files_in, open_to_others, shown
from tests.support import needs
from tests.support.commands import run
from tests.support.daemon import Daemon, conveyor_config
from tests.support.waiting import wait_for
from tests.web.client import serving

A, B = {"source": "rtsp://127.0.0.1/a"}, {"source": "rtsp://127.0.0.1/b"}
C = {"source": "rtsp://127.0.0.1/c"}
PRIVATE, MASKED = {"private": True}, {"mask": WINDOW}
MORE = {"mask": [WINDOW, [[0, 0], [1, 1], [0, 1]]]}
# The configs in turn. The file is saved by `door` under the first.
EDITS = {
    "renamed": ("shown", [{"door": A}, {"hall": A}]),
    "removed": ("shown", [{"door": A}, {}]),
    "moved to another address": ("shown", [{"door": A}, {"door": B}]),
    "private": ("refused", [{"door": A}, {"door": A | PRIVATE}]),
    "no longer private": ("shown", [{"door": A}, {"door": A | PRIVATE}, {"door": A}]),
    "private, then renamed": ("refused", [{"door": A}, {"door": A | PRIVATE}, {"hall": A | PRIVATE}]),
    "private, then removed": ("refused", [{"door": A}, {"door": A | PRIVATE}, {}]),
    "renamed, then private": ("refused", [{"door": A}, {"hall": A}, {"hall": A | PRIVATE}]),
    "renamed and private at once": ("refused", [{"door": A}, {"hall": A | PRIVATE}]),
    "another address and private": ("refused", [{"door": A}, {"door": B | PRIVATE}]),
    "another address, renamed, private": ("refused", [{"door": A}, {"door": B}, {"hall": B | PRIVATE}]),
    "all new": ("shown", [{"door": A}, {"hall": B}]),
    "all new and private": ("refused", [{"door": A}, {"hall": B | PRIVATE}]),
    "all new and masked": ("refused", [{"door": A}, {"hall": B | MASKED}]),
    "all new, with the same mask": ("shown", [{"door": A | MASKED}, {"hall": B | MASKED}]),
    "all new, then private": ("refused", [{"door": A}, {"hall": B, "yard": C}, {"yard": C | PRIVATE}]),
    "all new and private, then removed": ("refused", [{"door": A}, {"hall": B | PRIVATE}, {}]),
    "all new and private, then undone": ("shown", [{"door": A}, {"hall": B | PRIVATE}, {"door": A}]),
    "all new and private, its name reused": ("refused", [{"door": A}, {"hall": B | PRIVATE, "door": C}]),
    "private, then all new": ("refused", [{"door": A}, {"door": A | PRIVATE}, {"hall": B}]),
    "removed, and back as a private one": ("refused", [{"door": A}, {}, {"hall": B | PRIVATE}]),
    "removed beside a private one": (
        "shown",
        [{"door": A, "hall": B | PRIVATE}, {"hall": C | PRIVATE}, {"yard": B | PRIVATE}],
    ),
    "names swapped": ("refused", [{"door": A, "hall": B}, {"hall": A | PRIVATE, "door": B}]),
    "its name is reused": ("refused", [{"door": A}, {"door": A | PRIVATE}, {"door": B}, {"door": B}]),
    "its twin stays": ("refused", [{"door": A}, {"door": A | PRIVATE, "twin": A}, {"twin": A}, {"twin": A}]),
    "its twin is private": ("shown", [{"door": A}, {"door": A, "twin": A | PRIVATE}]),
    "renamed and masked, then undone": ("shown", [{"door": A}, {"hall": A | MASKED}, {"door": A}]),
    "back beside its twin, then private": (
        "refused",
        [{"door": A}, {"hall": A}, {"hall": A, "door": A}, {"hall": A, "door": A | PRIVATE}],
    ),
    "masked later": ("masked", [{"door": A}, {"door": A | MASKED}]),
    "masked, then renamed": ("masked", [{"door": A}, {"door": A | MASKED}, {"hall": A | MASKED}]),
    "masked, then removed": ("masked", [{"door": A}, {"door": A | MASKED}, {}]),
    "masked and turned": ("refused", [{"door": A}, {"door": A | MASKED | {"rotate": 90}}]),
    "masked all along": ("shown", [{"door": A | MASKED}, {"hall": A | MASKED}]),
    "one more area": ("masked", [{"door": A | MASKED}, {"door": A | MORE}]),
    "one area fewer": ("shown", [{"door": A | MORE}, {"door": A | MASKED}]),
}


def cameras(config):
    return {name: CameraConfig.model_validate(keys) for name, keys in config.items()}


@pytest.mark.parametrize(("outcome", "configs"), EDITS.values(), ids=EDITS)
def test_the_rules_follow_a_saved_file(outcome, configs):
    name, known = f"140211-5f1c9a-{series_tag(cameras(configs[0])['door'])}", None
    for config in configs:
        known = json.loads(json.dumps(follow_series(known, cameras(config))))
    picture, clip, crop = (
        still_to_mask(path, known, cameras(configs[-1]))
        for path in (f"door/day/{name}.jpg", f"door/day/{name}.mp4", f"door/unsure/m/a/day_{name}.jpg")
    )
    assert ("refused" if picture is None else "masked" if picture else "shown") == outcome
    assert clip == crop == (() if outcome == "shown" else None)


def test_whatever_came_before_a_cameras_new_files_follow_its_present_rules():
    views = [source | rule for source in (A, B) for rule in ({}, PRIVATE, MASKED)]
    configs = [cameras({name: view}) for name in ("door", "hall") for view in views]
    for history in itertools.product(configs, repeat=3):
        known = None
        for config in history:
            known = follow_series(known, config)
        ((name, camera),) = config.items()
        path = f"{name}/day/140211-5f1c9a-{series_tag(camera)}.mp4"
        assert still_to_mask(path, known, config) == (None if camera.private else ()), history


def test_a_file_that_edged_knows_nothing_of_is_taken_for_unmasked_and_needs_its_camera():
    old = "door/2026-12-25/192746-154e4a.jpg"
    assert still_to_mask(old, None, cameras({"door": A})) == ()
    assert still_to_mask(old, None, cameras({"door": A | MASKED})) == (tuple(map(tuple, WINDOW)),)
    assert still_to_mask(old, None, cameras({"door": A | PRIVATE})) is None
    assert still_to_mask(old, None, cameras({"hall": A})) is None


def test_a_note_that_names_no_other_cameras_is_read_and_fails_safe():
    known = follow_series(None, cameras({"door": A, "hall": B}))
    for series in known.values():
        del series["beside"]
    path = f"door/day/140211-5f1c9a-{series_tag(cameras({'door': A})['door'])}.jpg"
    assert still_to_mask(path, known, cameras({"door": A, "hall": B | PRIVATE})) == ()
    assert still_to_mask(path, known, cameras({"hall": B | PRIVATE})) is None


def test_the_oldest_series_are_forgotten():
    known = None
    for number in range(MAX_SERIES):
        known = follow_series(
            known, cameras({"door": A, f"c{number}": {"source": f"rtsp://127.0.0.1/{number}"}})
        )
    assert (len(known), "door/" in known, "c0/" in known) == (MAX_SERIES, True, False)


@pytest.mark.slow
def test_a_mask_that_is_drawn_during_a_visit_holds_at_once_and_through_a_renaming(
    tmp_path, broker, video, large_video
):
    config = conveyor_config(broker, video, detail=str(large_video), save=True, snapshots=True)
    heard = broker.subscribe()
    with serving(tmp_path, config) as daemon:
        config, media = daemon.config, daemon.state_dir / "media"

        def served(key):
            answer = daemon.http.ask(f"/media/{earlier[key]}")
            return shown(answer.body) if answer.status == 200 else answer.status

        def edit(name, **keys):
            config["cameras"] = {name: next(iter(config["cameras"].values())) | keys}
            daemon.write(config)
            assert daemon.reload() is None

        earlier = heard.wait("event", lambda event: event["type"] == "left")
        wait_for(lambda: served("picture") == served("clip") == ALL, "the first visit's files")
        heard.clear()
        heard.wait("event", lambda event: event["type"] == "appeared")
        edit("belt", mask=WINDOW)
        assert shown(daemon.http.ask("/cameras/belt/snapshot.jpg").body) == WALL
        assert (served("picture"), served("clip")) == (WALL, 403)
        tag, before = series_tag(cameras(config["cameras"])["belt"]), set(media.rglob("*"))
        heard.clear()
        later = heard.wait("event", lambda event: tag in event.get("clip", ""))
        wait_for(lambda: shown(daemon.http.ask(f"/media/{later['clip']}").body) == WALL, "a masked clip")
        assert shown(*(data for path in set(media.rglob("*")) - before for data in files_in(path))) == WALL
        assert shown(heard.wait("snapshot")) == WALL

        edit("hall")
        assert (served("picture"), served("clip")) == (WALL, 403)
        edit("hall", private=True, save=False, snapshots=False)
        assert served("picture") == 403
        config["cameras"] = {}
        daemon.stop()
    with serving(tmp_path, config) as daemon:
        assert served("picture") == 403


def test_an_earlier_releases_state_is_closed_to_others_and_nothing_else_is(tmp_path, broker, video):
    state = shutil.copytree(needs.ROOT / "tests/data/state-with-history", tmp_path / "state")
    (notes := state / "notes.txt").touch()
    (state / "media/link").symlink_to(notes)
    for path in (state, *state.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    with Daemon(tmp_path, conveyor_config(broker, video)) as daemon:
        daemon.health()
        assert set(open_to_others(state)) == {state, notes, state / "media/link"}


def test_what_is_restored_from_an_open_state_folder_is_closed(tmp_path, broker, video):
    state = shutil.copytree(needs.ROOT / "tests/data/state-with-history", tmp_path / "old/state")
    for path in state.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    (config := state.with_name("edged.yaml")).write_text(
        json.dumps(conveyor_config(broker, video) | {"state_dir": "state"})
    )
    (restored := tmp_path / "new/state").mkdir(parents=True)
    assert run("backup", "-c", config, tmp_path / "all.tar").exit_code == 0
    assert run("restore", "-c", restored.with_name("edged.yaml"), tmp_path / "all.tar").exit_code == 0
    assert list(restored.glob("media/belt/*/*.mp4"))
    assert open_to_others(restored) == [restored]

"""A state folder that version 0.1.0 wrote. Every later version must open it whole; never remake it.

Its daemon ran /srv/edged/edged.yaml with the broker away and the camera `spare` paused. It was killed when
two parts had appeared on `belt` and crossed the line `middle`, and were still in view.
"""

import json
import shutil

from tests.support.daemon import Daemon
from tests.support.needs import ROOT
from tests.support.waiting import wait_for


def test_events_counts_the_pause_and_the_last_good_config_are_all_there(tmp_path, broker):
    daemon = Daemon(tmp_path, "broken: [", env={"BROKER_PORT": str(broker.port)})
    shutil.copytree(ROOT / "tests/data/state-0.1.0", daemon.state_dir)
    # Paths start at the config's folder, so the test's config takes the place of the original one.
    move_config(daemon, "/srv/edged")
    heard = broker.subscribe()
    with daemon:
        assert "The last good config runs instead" in daemon.problem("config")
        wait_for(lambda: len(heard.values("edged/box/camera/belt/event")) == 6, lambda: daemon.log)
        assert heard.wait("belt/state")["lines"]["middle"]["right"] == 2
        assert heard.wait("spare/status") == "paused"
        assert daemon.health()["models"]["parts"]["state"] == "ready"
    events = heard.values("belt/event")
    assert [event["seq"] for event in events] == [1, 2, 3, 4, 5, 6]
    for track in (1, 2):
        assert [event["type"] for event in events if event["track"] == track] == [
            "appeared",
            "crossed",
            "left",
        ]


def move_config(daemon, old_folder):
    path = daemon.state_dir / "last-good/config.json"
    record = json.loads(path.read_text())
    assert record["path"] == f"{old_folder}/edged.yaml"
    path.write_text(json.dumps(record | {"path": str(daemon.path)}))

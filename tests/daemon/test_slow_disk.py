"""The daemon on a slow SD card, and how much it writes to one."""

import os
import time
from collections import Counter

import pytest

from edged.daemon.control import ask
from edged.events.reader import Reader
from scripts.conveyor.scene import LABELS, SPEED, Conveyor, Part
from tests.support.daemon import Daemon, conveyor_config, problems
from tests.support.history import listed
from tests.support.slow_disk import slow_disk
from tests.support.waiting import wait_for
from tests.support.wear import Wear

pytestmark = pytest.mark.slow

WRITEBACK_S = 30  # By default, Linux writes a changed page of a mapped file after this time.


@pytest.fixture(scope="module")
def belt(tmp_path_factory):
    scene = Conveyor(seconds=20)
    return scene, scene.write(tmp_path_factory.mktemp("belt") / "belt.mp4")


def test_with_syncs_of_two_seconds_every_crossing_counts_and_results_keep_their_pace(tmp_path, broker, belt):
    scene, video = belt
    config, heard = conveyor_config(broker, video, loop=False), broker.subscribe()
    config["cameras"]["other"] = config["cameras"]["belt"] | {"motion": False}
    with Daemon(tmp_path, config, env=slow_disk(tmp_path, 2000)) as daemon:
        assert daemon.process.wait(180) == 0, daemon.log
    crossed = Counter(event["camera"] for event in heard.values("event") if event["type"] == "crossed")
    assert crossed == {"belt": len(scene.parts), "other": len(scene.parts)}
    assert len(heard.values("other/result")) >= 0.9 * 5 * scene.seconds
    assert any("the disk is slow" in problems(health).get("outbox", "") for health in heard.values("health"))


class ParkedParts(Conveyor):
    """Five parts on a belt that stands still."""

    def __init__(self):
        super().__init__(seconds=8, fps=2)
        places = [(0.12, 0.36), (0.31, 0.64), (0.5, 0.36), (0.69, 0.64), (0.88, 0.36)]
        self.parts = [Part(n, LABELS[0], (0.5 - x) / SPEED, y, 0.046, n) for n, (x, y) in enumerate(places)]

    def picture(self, _):
        return super().picture(0)


def test_with_60_parked_objects_and_three_events_a_second_it_writes_under_a_gigabyte_a_day(
    tmp_path, broker, belt
):
    """A checkpoint, and the pruning that it allows, come every five minutes. A short run adds their cost.

    With EDGED_WEAR_S=600 it is long enough for them to come by themselves.
    """
    length_s = float(os.environ.get("EDGED_WEAR_S", "30"))
    lines = {f"line{n}": {"points": [[x, 0], [x, 1]]} for n, x in enumerate((0.4, 0.6))}
    config, heard = conveyor_config(broker, belt[1], lines=lines), broker.subscribe("edged/+/camera/+/event")
    config |= {"state_dir": str(tmp_path / "state"), "history": {"keep_days": length_s / 3 / 86400}}
    zones = {"all": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]]}}
    parked = {"source": str(ParkedParts().write(tmp_path / "parked.mp4")), "loop": True, "zones": zones}
    config["cameras"] |= {f"park{n}": parked | {"fps": 1, "tracking": {"gone_s": 600}} for n in range(12)}
    for camera in config["cameras"].values():  # A view's first saving would swamp a short run.
        camera["check_view"] = length_s >= 300

    wear, daemon = Wear(tmp_path), Daemon(tmp_path, config)
    daemon.command = wear.traced(daemon.command)

    def reading():
        return wear.written(), len(heard.messages), time.monotonic()

    def in_zones():
        types = Counter(event["type"] for event in heard.values("event"))
        return types["entered"] - types["exited"]

    with daemon:
        wait_for(lambda: in_zones() == 60, lambda: f"60 objects in zones, not {in_zones()}")
        first, before = heard.wait("belt/event"), reading()
        time.sleep(length_s)
        written, events, seconds = (end - start for start, end in zip(before, reading(), strict=True))
        ask(daemon.path, "history")  # This writes a checkpoint.
        wait_for(lambda: first not in listed(Reader(daemon.state_dir)), "pruning")
        periodic = reading()[0] - before[0] - written if length_s < 300 else 0
        assert in_zones() == 60
        mapped = (daemon.state_dir / "events.sqlite3-shm").stat().st_size
    assert written > 200 * events, "each event takes about 200 bytes, so some writes were not seen"
    seconds_counted = min(seconds, events / 3)  # Fewer than three events a second would flatter it.
    a_day = (written / seconds_counted + periodic / 300 + mapped / WRITEBACK_S) * 86400
    print(f"{events / seconds:.1f} events a second write {a_day / 1e9:.2f} GB a day")
    assert a_day < 1e9

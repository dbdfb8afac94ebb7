"""The figures of three zones on pets09, against those of its published tracks."""

import csv
from collections import defaultdict
from itertools import groupby

import pytest
import yaml

import edged
from edged.core.events import Event
from tests.events.looking import NOON, counts
from tests.support import needs
from tests.support.catalog import yolox_int8
from tests.support.history import Board

SIZE, FPS = (768, 576), 7
ZONES = {"crossroads": (0.35, 0.35, 0.7, 0.65), "east": (0.7, 0.25, 0.98, 0.8), "west": (0.05, 0.3, 0.4, 0.6)}


def published_figures(left, top, right, bottom):
    """A stay is a run of frames in which the middle of a box's bottom edge is in the zone."""
    inside = defaultdict(list)
    with needs.shared("data/scenes/pets09.gt.txt").open() as table:
        for frame, person, x, y, width, height in (map(float, row[:6]) for row in csv.reader(table)):
            if left <= (x + width / 2) / SIZE[0] <= right and top <= (y + height) / SIZE[1] <= bottom:
                inside[person].append(int(frame))
    runs = [
        [frame for _, frame in run]
        for frames in inside.values()
        for _, run in groupby(enumerate(sorted(frames)), lambda pair: pair[1] - pair[0])
    ]
    peak = max(sum(run[0] in other for other in runs) for run in runs)
    return len(runs), sum(map(len, runs)) / len(runs) / FPS, peak


@pytest.mark.slow
def test_entries_mean_stay_and_peak_are_within_15_percent_of_the_published_tracks(tmp_path):
    video = needs.shared("data/scenes/pets09.mp4")
    zones = {name: {"points": [[a, b], [c, b], [c, d], [a, d]]} for name, (a, b, c, d) in ZONES.items()}
    camera = {"source": str(video), "objects": ["person"], "zones": zones}
    config = {"models": {"m": {"path": str(yolox_int8((416, 320)))}}, "cameras": {"door": camera}}
    (tmp_path / "edged.yaml").write_text(yaml.safe_dump(config))
    board = Board(tmp_path / "state", NOON)
    for message in edged.replay(tmp_path / "edged.yaml", video):
        if message.topic.endswith("/event"):
            board.add([Event.of(message.payload | {"time": NOON + message.payload["position_s"]})])
    rows = counts(board.reader, "today", {}, zones=True, by="day")
    found = {row["zone"]: (row["entries"], row["mean_stay_s"], row["peak"]) for row in rows}
    true = {name: published_figures(*edges) for name, edges in ZONES.items()}
    print(found, true)
    assert found == {name: pytest.approx(figures, rel=0.15) for name, figures in true.items()}

"""`edged score`, and the file of true crossings."""

from contextlib import suppress
from random import Random

import pytest
import yaml

from edged.config.camera import LineConfig
from edged.core.errors import InputError
from edged.offline.crossings import LineCrossing, compare, read_crossings, totals
from scripts.conveyor.scene import MODEL
from tests.support.commands import run, run_json

LINES = {"door": LineConfig(points=[[0.5, 0], [0.5, 1]]), "road": LineConfig(points=[[0, 0.5], [1, 0.5]])}
CLEAN = "position_s,line,direction\n2.5,door,left\n75,road,up\n"


def read(folder, content):
    (path := folder / "truth.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_crossings(path, LINES)


def test_crossings_match_one_to_one_on_their_own_line_and_direction():
    true = [LineCrossing(time, "door", "left") for time in (1, 2, 10)] + [LineCrossing(20, "door", "right")]
    counted = [LineCrossing(time, "door", "left") for time in (2.4, 3.5, 3.6, 11.6, 20)]
    left, right = scores = compare(true, counted)
    assert (left.missed, left.extra, right.missed) == ([10], [3.6, 11.6, 20], [20])
    assert totals(scores) == {"true": 4, "counted": 5, "count_error": 3, "precision": 0.4, "recall": 0.5}
    assert totals([]) == {"true": 0, "counted": 0, "count_error": 0, "precision": None, "recall": None}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        "2.5, door, left\n\n# lunch\n1:15, Road, UP",
        "\ufeffsep=;\nPosition_s;Line;Direction\n2,5;door;left\n0:01:15;road;up\n;;\n",
        'Monday\nline\tnote\tdirection\tposition_s\ndoor\t"a, b, c"\tleft\t2.5 s\nroad\t\tup\t75\n',
        "2.5E+00,door,left\n7.5e1,road,up\n",
        "2.5 door left\n75   road up\n",
    ],
)
def test_the_truth_is_read_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == [(2.5, "door", "left"), (75, "road", "up")]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("3,dor,left", "did you mean door"),
        ("3,door,up", "left or right"),
        ("-3,door,left", "no time"),
        ("#N/A,door,left", "no time"),
        ("3,door", "expected position_s,line,direction"),
    ],
)
def test_a_wrong_row_is_named_with_its_cause(tmp_path, row, words):
    with pytest.raises(InputError, match=f"truth.csv:4: .*{words}"):
        read(tmp_path, CLEAN + row)


def test_a_damaged_file_is_read_or_refused(tmp_path):
    rng = Random(1)
    for _ in range(200):
        content = list(CLEAN)
        for _ in range(rng.randint(1, 6)):
            content[rng.randrange(len(content))] = rng.choice([*'",;:.\t\n\r\0#9é٣', ""])
        with suppress(InputError):
            assert all(
                each.direction in LINES[each.line].directions for each in read(tmp_path, "".join(content))
            )


@pytest.mark.slow
def test_a_replay_is_scored_against_the_truth(tmp_path, clip):
    camera = {"source": "0", "anchor": "center", "lines": {"middle": {"points": [[0.5, 0], [0.5, 1]]}}}
    config, truth = tmp_path / "edged.yaml", tmp_path / "truth.csv"
    config.write_text(yaml.safe_dump({"models": {"m": {"path": str(MODEL)}}, "cameras": {"c": camera}}))
    parts = len(clip.scene.parts)
    truth.write_text("position_s,line,direction\n1,middle,left\n")
    (scored,) = run_json("score", "-c", config, clip.path, truth)
    assert [scored[key] for key in ("true", "counted", "count_error", "recall")] == [1, parts, parts + 1, 0]
    assert (
        "middle left: 0 counted, 1 true; missed at 1.0 s"
        in run("score", "-c", config, clip.path, truth).stdout
    )
    truth.write_text("240,middle,right\n")
    assert "in seconds" in run("score", "-c", config, clip.path, truth).stderr

"""`edged replay`, and through it the whole pipeline on real recordings."""

import json
from collections import Counter

import av
import pytest
import yaml

from scripts.conveyor.scene import LABELS, MODEL, Conveyor
from tests.support import needs
from tests.support.process import edged

YOLO = "data/models/yolov8n_full_integer_quant_416.tflite"
PEOPLE = "data/clips/one-by-one-person-detection.mp4"
# First and last seen, in seconds; model-labelled, and good to about 1 s.
VISITS = [(6.2, 19.6), (23.0, 44.4), (50.4, 69.8), (74.8, 86.4), (92.6, 119.6), (123.8, 135.8)]
ROOM = {
    "objects": ["person"],
    "zones": {"table": {"points": [[0.48, 0.7], [0.72, 0.7], [0.72, 1.0], [0.48, 1.0]]}},
    "lines": {"exit": {"points": [[0.76, 0.5], [0.76, 1.0]]}},
}
BELT = {"anchor": "center", "lines": {"middle": {"points": [[0.5, 0], [0.5, 1]]}}}


def run(folder, model, camera, *arguments):
    config = {
        "models": {"m": {"path": str(model), "threads": 1}},
        "cameras": {"c": {"source": "0", **camera}},
    }
    (folder / "edged.yaml").write_text(yaml.safe_dump(config))
    return edged("replay", "-c", folder / "edged.yaml", *arguments)


def replayed(folder, model, camera, video):
    done = run(folder, model, camera, "--json", video)
    assert done.returncode == 0, done.stderr
    by_leaf = {"result": [], "event": [], "state": [], "view": [], "coverage": []}
    for line in map(json.loads, done.stdout.splitlines()):
        by_leaf[line["topic"].rpartition("/")[2]].append(line["payload"])
    return by_leaf


def times(events):
    starts = [event["position_s"] for event in events if event["type"] == "appeared"]
    return list(
        zip(starts, [event["position_s"] for event in events if event["type"] == "left"], strict=True)
    )


@pytest.mark.parametrize(
    ("model", "video", "keys"),
    [
        *[(model, PEOPLE, {"fps": fps}) for model in (needs.SSD, YOLO) for fps in (3, 5, 10)],
        (needs.SSD, "data/clips/busy720.mp4", {}),
        (needs.SSD, "data/clips/busy720.mp4", {"fps": 15}),
        (needs.SSD, "data/clips/busy720.mp4", {"eco": True}),
    ],
    ids=lambda value: str(value).rpartition("/")[2][:14],
)
@pytest.mark.slow
def test_six_people_make_six_of_each_event(tmp_path, model, video, keys):
    told = replayed(tmp_path, needs.shared(model), ROOM | keys, needs.shared(video))
    kinds = Counter(event.get("direction", event["type"]) for event in told["event"])
    assert kinds == dict.fromkeys(["appeared", "left", "entered", "exited", "right"], 6)
    for found, true in zip(times(told["event"]), VISITS, strict=True):
        assert found == pytest.approx(true, abs=1.5)
    assert max(state["objects"]["person"] for state in told["state"]) == 1


@pytest.mark.slow
def test_zoom_finds_the_far_people_that_the_whole_frame_misses(tmp_path):
    arguments = tmp_path, needs.shared(needs.SSD)
    far = needs.shared("data/clips/far1080.mp4")
    told = replayed(*arguments, {"objects": ["person"]}, far)
    found = times(told["event"])
    assert any("regions" in result for result in told["result"])
    assert [moment for visit in found for moment in visit] == pytest.approx([*VISITS[0], *VISITS[1]], abs=1.5)
    assert not replayed(*arguments, {"objects": ["person"], "zoom": False}, far)["event"]


@pytest.mark.slow
def test_eco_gives_events_their_true_start(tmp_path):
    scene, video = Conveyor(seconds=8), tmp_path / "late.mp4"
    with av.open(video, "w") as container:
        stream = container.add_stream("libx264", 15, options={"x264-params": "keyint=45:scenecut=0"})
        stream.width, stream.height = 640, 360
        for index in range(15 * 17):  # The first part comes just after a keyframe, out of a long stillness.
            picture = scene.picture(min(max(0, index / 15 - 8.2), 7.9))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode(None))
    plain, eco = (replayed(tmp_path, MODEL, BELT | {"eco": eco}, video)["event"] for eco in (False, True))
    assert [event["type"] for event in eco] == [event["type"] for event in plain] != []
    assert [e["position_s"] for e in eco] == pytest.approx([e["position_s"] for e in plain], abs=0.25)


@pytest.mark.slow
def test_the_same_input_gives_the_same_messages_and_touches_no_state(tmp_path, clip):
    def timeless():
        told = replayed(tmp_path, MODEL, BELT, clip.path)
        return {leaf: [each | {"time": 0, "id": 0} for each in payloads] for leaf, payloads in told.items()}

    first = timeless()
    assert first == timeless()
    assert first["state"][-1]["lines"]["middle"]["right"] == len(clip.scene.parts)
    assert [path.name for path in tmp_path.iterdir()] == ["edged.yaml"]


@pytest.mark.slow
def test_save_draws_every_frame(tmp_path, clip):
    done = run(tmp_path, MODEL, BELT, "--save", tmp_path / "drawn.mp4", clip.path)
    assert f"{len(clip.scene.parts)} crossed middle right" in done.stdout
    with av.open(tmp_path / "drawn.mp4") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 8 * 15
    line = (slice(150, 300), slice(319, 321))
    assert abs(frames[0][line].astype(int) - clip.scene.picture(0)[line]).mean() > 20


@pytest.mark.slow
def test_the_labels_that_objects_drops_are_named(tmp_path, clip):
    kept = LABELS[0]
    done = run(tmp_path, MODEL, BELT | {"objects": [kept]}, clip.path)
    (line,) = (line for line in done.stdout.splitlines() if "dropped most" in line)
    assert f"{LABELS[1]} (" in line and kept not in line


@pytest.mark.slow
def test_mistakes_are_told_without_a_traceback(tmp_path, clip):
    (notes := tmp_path / "notes.mp4").write_text("no video")
    for arguments, status, words in [
        ([notes], 1, "not a video"),
        (["--save", tmp_path / "out.mp4", notes], 1, "not a video"),
        (["--save", tmp_path / "no/out.mp4", clip.path], 1, "cannot write"),
        (["--save", clip.path, clip.path], 2, "overwrite"),
        (["--camera", "door", clip.path], 2, "no camera named door"),
    ]:
        done = run(tmp_path, MODEL, BELT, *arguments)
        assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (status, True, False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edged.yaml", "notes.mp4"]

import json
import os
import pty
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from edged.cli.model_options import model_config
from edged.config.model import ModelConfig
from scripts.conveyor.scene import MODEL
from tests.support import needs, process
from tests.support.commands import run, run_json
from tests.support.models import echo_model

MADE = needs.ROOT / "tests/data/made"
GRAY, INVERTER, TABULAR = (MADE / f"{name}.tflite" for name in ("gray_rank4", "image_to_image", "tabular"))
KNOWN = json.loads((MADE / "expected.json").read_text())["gray_rank4.tflite"]
PIXELS = np.array(KNOWN["pixels_uint8"], np.uint8)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(name, pixels=PIXELS[0]):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name)
    return Path(name)


def test_a_folder_gives_its_pictures_in_order_and_no_strays():
    names = ["in/a.PNG", "in/b/c.bmp", "in/d.Tiff", "in/é 猫.png"]
    for name, pixels in zip(names, PIXELS, strict=True):
        picture(name, pixels)
    for stray in (".DS_Store", "._a.PNG", "Thumbs.db", "a.json", "__MACOSX/a.png", "@eaDir/a.png"):
        Path("in", stray).parent.mkdir(exist_ok=True)
        Path("in", stray).write_bytes(b"\0\5\26\7")
    Path("in/b/loop").symlink_to("..")
    results = run_json("infer", GRAY, "in", "--batch", 3)
    assert [result["input"] for result in results] == names
    scores = [result["classes"][0]["score"] for result in results]
    assert scores == pytest.approx(np.max(KNOWN["outputs"]["probabilities"], axis=1), abs=2e-4)
    assert results[0]["size"] == [28, 28]


def test_bad_files_are_reported_and_the_rest_go_on():
    Path("cut.png").write_bytes(picture("good.png").read_bytes()[:99])
    Path("none").mkdir()
    Path("rows.csv").write_text("1,2")
    Path("text.mp4").write_text("hello")
    os.mkfifo("pipe.jpg")
    bad = ["cut.png", "missing.jpg", "none", "rows.csv", "text.mp4", "pipe.jpg", "x" * 300]
    result = run("infer", GRAY, *bad, "good.png", "--json", "--batch", 4)
    assert (result.exit_code, json.loads(result.stdout)["input"]) == (1, "good.png")
    assert all(name in result.stderr for name in bad)


def test_each_frame_of_a_video_has_its_result():
    with av.open("clip.MKV", "w", format="matroska") as video:
        stream = video.add_stream("mpeg4", rate=5, width=64, height=48)
        for _ in range(3):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))))
        video.mux(stream.encode())
    results = run_json("infer", GRAY, "clip.MKV", "--batch", 2, "--save", "out")
    assert [(result["frame"], result["position_s"]) for result in results] == [(0, 0), (1, 0.2), (2, 0.4)]
    assert sorted(path.name for path in Path("out").iterdir()) == [f"clip-00000{n}.jpg" for n in range(3)]


def test_saving_replaces_nothing_and_keeps_inputs_of_one_name_apart():
    inputs = [picture(name) for name in ("a/x.jpg", "a/x.png", "b/x.jpg")]
    before = [path.read_bytes() for path in inputs]
    saved = [result["saved"] for result in run_json("infer", GRAY, *inputs, "--save", "a")]
    assert saved == ["a/x-2.jpg", "a/x-3.jpg", "a/x-4.jpg"]
    assert [path.read_bytes() for path in inputs] == before


def test_saved_pictures_are_not_taken_for_inputs():
    picture("in/a/x.png")
    assert [result["saved"] for result in run_json("infer", GRAY, "in", "--save", "in/z")] == ["in/z/a/x.jpg"]
    assert len(run_json("infer", GRAY, "in", "--save", "in/z")) == 1


def test_an_image_models_output_is_what_is_saved():
    (result,) = run_json(
        "infer", INVERTER, picture("red.png", np.full((256, 256, 3), (200, 30, 0), np.uint8)), "--save", "out"
    )
    assert np.asarray(Image.open(result["saved"])).mean(axis=(0, 1)) == pytest.approx((55, 225, 255), abs=3)


def test_a_save_folder_that_cannot_be_made_is_named():
    result = run("infer", GRAY, picture("x.png"), "--save", "x.png")
    assert (result.exit_code, "cannot write in x.png" in result.stderr) == (1, True)


def test_labels_and_file_names_are_only_text():
    labels = ",".join(f"a[red]{number}\x1b[2J" for number in range(10))
    output = run("infer", GRAY, picture("[bold]\x1b[31m.png"), "--labels", labels).stdout
    assert r"[bold]\x1b[31m.png" in output
    assert f"[red]{KNOWN['argmax'][0]}" in output
    assert "\x1b" not in output


def test_a_file_name_that_is_not_utf_8_still_gives_json():
    picture(os.fsdecode(b"in/caf\xe9.png"))
    assert run_json("infer", GRAY, "in", "--save", "out")[0]["input"] == "in/caf?.png"


def test_a_picture_for_a_model_of_numbers_is_refused():
    assert "takes numbers, not pictures" in run("infer", TABULAR, picture("x.png")).stderr


def test_a_cameras_address_is_refused_without_showing_its_password():
    result = run("infer", GRAY, "rtsp://me:hunter2@127.0.0.1:1/door")
    assert (result.exit_code, "hunter2" in result.output) == (2, False)


@pytest.mark.parametrize("batch", [1, 4])
def test_each_row_has_its_result_whatever_batch_the_model_was_exported_with(batch):
    echo_model(Path("echo.tflite"), (batch, 2))
    Path("x.csv").write_text("\n".join(f"{row};0,5" for row in range(6)))
    results = run_json("infer", "echo.tflite", "x.csv", "--batch", 5)
    assert [result["tensors"]["echo"] for result in results] == [[row, 0.5] for row in range(6)]


def test_pixels_given_as_floats_get_one_warning():
    np.save("x.npy", PIXELS.astype(np.float32))
    assert run("infer", GRAY, "x.npy").stderr.count("far outside the model's range of 0 to 1") == 1


def test_a_sample_that_the_model_cannot_hold_is_named():
    np.save("x.npy", np.stack([np.zeros((28, 28)), np.full((28, 28), np.nan)]))
    result = run("infer", MADE / "gray_rank4_int8.tflite", "x.npy", picture("x.png"), "--json")
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 2)
    assert "x.npy, sample 1" in result.stderr


def test_a_model_that_cannot_be_batched_says_so_and_answers_the_same():
    model, pictures = needs.shared(needs.SSD), list(needs.shared("data/images").glob("cats_*"))
    batched = run("infer", model, *pictures, "--batch", 8, "--json")
    assert "cannot be batched" in batched.stderr
    alone = [result["detections"] for result in run_json("infer", model, *pictures)]
    assert [json.loads(line)["detections"] for line in batched.stdout.splitlines()] == alone


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--decoder", "yollo", "did you mean yolo?"),
        ("--threads", "0", "greater than or equal to 1"),
        ("--delegate", "gpu", "use auto, cpu"),
        ("--delegate", "{options: {}}", "library: this key is required"),
        ("--normalize", "127.5", "MEAN,STD"),
        ("--normalize", "0,0", "cannot be 0"),
        ("--normalize", "{mean: [1", ""),
        ("--fit", "zoom", "letterbox"),
        ("--threshold", "50", "range"),
        ("--threshold", "nan", "give a number"),
        ("--batch", "0", "range"),
    ],
)
def test_a_bad_flag_is_a_usage_error(flag, value, message):
    result = run("infer", GRAY, "x.png", flag, value)
    assert result.exit_code == 2
    assert flag in result.stderr and message in result.stderr


def test_there_is_a_flag_for_every_model_key():
    usage = run("infer", "--help").stdout
    assert all(f"--{key} " in usage for key in ModelConfig.model_fields.keys() - {"path"})
    flags = {"delegate": "{library: x.so, options: {a: b}}", "normalize": "{mean: [1, 2, 3], std: 4}"}
    config = model_config(GRAY, flags | {"labels": "cat, dog"})
    assert (config.delegate.options, config.normalize.mean, config.labels) == (
        {"a": "b"},
        (1, 2, 3),
        ("cat", "dog"),
    )


def test_memory_does_not_grow_with_a_folders_size():
    def peak(count):
        folder = Path(str(count))
        first = picture(folder / "0.bmp", np.zeros((300, 300, 3), np.uint8))
        for number in range(1, count):
            (folder / f"{number}.bmp").hardlink_to(first)
        tracemalloc.start()
        try:
            assert len(run_json("infer", INVERTER, folder, "--batch", 4)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(12) * 1.5 > peak(120)


def start(*arguments, **streams):
    command = [sys.executable, "-m", "edged", "infer", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TERM": "xterm"}, **streams)


def test_a_closed_pipe_ends_it_quietly():
    np.save("x.npy", np.zeros((50_000, 3)))
    with start(TABULAR, "x.npy", "--json", "--decoder", "raw", stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["sample"] == 0
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_progress_bar_goes_to_the_terminal_and_json_to_the_pipe():
    terminal, its_end = pty.openpty()
    shown = b""
    with start(GRAY, picture("a.png"), picture("b.png"), "--json", stderr=its_end) as process:
        os.close(its_end)
        with os.fdopen(terminal, "rb", buffering=0) as screen, suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
        assert [json.loads(line)["input"] for line in process.stdout] == ["a.png", "b.png"]
    assert b"2/2" in shown


def test_a_label_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (labels := tmp_path / "labels.txt").write_text("болт\nгайка\nшайба\n")
    latin = {"env": os.environ | {"PYTHONIOENCODING": "latin-1"}, "encoding": "latin-1"}
    done = process.edged("inspect", MODEL, "--labels", labels, **latin)
    assert (done.returncode, r"\u0431\u043e\u043b\u0442" in done.stdout) == (0, True), done

from tests.support import needs
from tests.support.commands import run, run_json
from tests.support.models import outline_model

MADE = needs.ROOT / "tests/data/made"


def test_it_gives_the_task_the_tensors_and_the_count_of_labels():
    (described,) = run_json("inspect", MADE / "gray_rank4_int8.tflite", "--labels", ",".join("abcdefghij"))
    assert (described["task"], described["decoder"], described["labels"]) == ("classify", "classify", 10)
    (given,) = described["inputs"]
    assert (given["shape"], given["dtype"], given["dynamic_axes"]) == ([1, 28, 28, 1], "int8", [0])
    assert given["quantization"]["zero_point"] == -128


def test_a_guess_names_the_key_that_settles_it():
    assert "`normalize`" in run("inspect", MADE / "gray_rank4.tflite").stdout.partition("Guessed:")[2]
    assert run_json("inspect", MADE / "gray_rank4.tflite", "--normalize", "0,255")[0]["guesses"] == []


def test_it_explains_the_shape_of_a_yolo_output(tmp_path):
    outline_model(path := tmp_path / "best.tflite", (1, 640, 640, 3), [(1, 25200, 7)])
    why = run("inspect", path).stdout.partition("Why:")[2]
    assert all(words in why for words in ("[1, 25200, 7]", "YOLOv5", "objectness", "2 class scores"))


def test_a_model_that_cannot_run_here_is_described_with_its_needs():
    (described,) = run_json("inspect", MADE / "flex_tabular.tflite", "--python", "/no/such/python")
    assert described["needs"] == ["flex"]
    assert sorted(tensor["name"] for tensor in described["inputs"]) == ["a", "b", "c"]


def test_a_file_that_is_no_model_is_refused_with_what_it_is(tmp_path):
    (tmp_path / "model.tflite").write_text("<!DOCTYPE html><html><body>Sign in</body></html>")
    result = run("inspect", tmp_path / "model.tflite")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "web page" in result.stderr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.model import ModelConfig
from edged.core.errors import InputError, TooLarge
from edged.decoders.labels.files import MAX_LABEL_FILE_BYTES, MAX_LABELS, parse_labels
from edged.decoders.labels.order import Classes, align
from edged.decoders.recognition import recognise
from edged.tflite.model_file import read_model
from tests.support import needs
from tests.support.models import outline_model

NAMES = ("cat", "crème brûlée", "no")
SSD = Classes((90, 91), background=False)


def recipe_for(path, count=3, files=None, **settings):
    outline_model(path, (1, 8, 8, 3), [(1, count)], "SOFTMAX", files=files)
    return recognise(read_model(path), ModelConfig(path=path, **settings))


def labels_of(path, data, count=3):
    (file := path.with_name("names.txt")).write_bytes(data)
    recipe = recipe_for(path, count, labels=file)
    assert not [guess for guess in recipe.guesses if "labels" in guess]
    return recipe.labels


def aligned(lines, classes):
    return align(parse_labels("\n".join(lines), "labels"), classes)


@pytest.mark.parametrize(
    "text",
    [
        "cat\ncrème brûlée\nno",
        "\n\ncat  \r\n\r\n\tcrème\u00a0brûlée\u200b\r\nno\r\n\r\n",
        "cat\rcre\u0300me bru\u0302le\u0301e\rno\r",
        "0 cat\n1 crème brûlée\n2 no\n",
        "2: no\n0: cat\n1: crème brûlée\n",
        "1\tcat\n2\tcrème brûlée\n3\tno\n",
        "1. cat\n2. crème brûlée\n3. no\n",
        'id;name\n"0";"cat"\n"1";"crème brûlée"\n"2";"no"\n;\n',
        "\"cat\",\n'crème brûlée',\n“no”\n",
        "cat, crème brûlée, no\n",
        "???\ncat\ncrème brûlée\nno\n",
        "__background__\ncat\ncrème brûlée\nno\n",
        "cat\n???\ncrème brûlée\nn/a\nno\n",
        "# My labels\ncat\ncrème brûlée\nno\n",
        "cat\ncrème brûlée\nno\n\nMade on Monday.\n",
        '```json\n// exported\n["cat", "crème brûlée", "no"]\n```\n',
        '["cat", "crème brûlée", "no"]',
        "[“cat”, “crème brûlée”, “no”]",
        '{"cat": 0, "no": 2, "crème brûlée": 1}',
        "{0: 'cat',\n 1: 'crème brûlée',\n 2: 'no'}",
        "path: ../data\nnames:\n  0: cat\n  1: crème brûlée\n  2: no\n",
        "nc: 3\nnames: [cat, 'crème brûlée', no]\n",
        "item {\n id: 1\n name: 'cat'\n}\n"
        "item { name: '/m/1' id: 2 display_name: \"crème brûlée\" }\nitem { id: 3 name: 'no' }",
    ],
)
def test_every_form_gives_the_same_names(path, text):
    assert labels_of(path, text.encode()) == NAMES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_every_encoding_gives_the_same_names(path, encoding):
    assert labels_of(path, "\r\n".join(NAMES).encode(encoding)) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ("1 euro", "2 euro", "5 euro"),
        ("1 cent", "2 cents", "5 euros"),
        ("30 limit", "50 zone", "80 end"),
        ("0 fingers", "1 finger", "2 fingers", "many"),
        ("2", "1", "0"),
        ("tench, Tinca tinca", "jack-o'-lantern", "#1"),
        ("background", "cat", "dog"),
    ],
)
def test_names_that_look_like_syntax_are_kept(path, names):
    assert labels_of(path, "\n".join(names).encode(), len(names)) == names


@pytest.mark.parametrize("text", ["cat\n???\ndog", "cat\n\ndog", "0 cat\n2 dog"])
def test_class_in_a_gap_is_named_by_its_number(path, text):
    assert labels_of(path, text.encode()) == ("cat", "1", "dog")


def coco(gap):
    unused = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)  # As COCO itself numbers them, from 1.
    lines = ["person", *(gap if number in unused else f"thing{number}" for number in range(2, 91))]
    return [line for line in lines if line is not None]


@pytest.mark.parametrize("first", [[], ["???"], ["background"]])
@pytest.mark.parametrize("gap", [None, "???", "n/a", ""])
def test_coco_list_names_both_ssd_and_yolo_with_or_without_gaps(first, gap):
    assert aligned(first + coco(gap), SSD).names == tuple(coco(""))
    assert aligned(first + coco(gap), Classes((80,), background=False)).names == tuple(coco(None))


@pytest.mark.parametrize("gap", [None, "???"])
def test_coco_list_names_a_detector_that_hides_its_class_count(gap):
    assert aligned(coco(gap), Classes(background=False, coco_count=90)).names == tuple(coco(""))
    assert aligned(coco(gap), Classes(background=False, coco_count=80)).names == tuple(coco(None))


def test_imagenet_list_fits_with_or_without_the_background():
    names = [f"thing{number}" for number in range(1000)]
    assert aligned(names, Classes((1001,))).names == ("background", *names)
    assert aligned(["background", *names], Classes((1000,))).names == tuple(names)


def test_count_that_does_not_fit_is_reported(path):
    recipe = recipe_for(path, labels=["cat", "dog"])
    assert recipe.labels == ("cat", "dog", "2")
    assert any("has 2 labels but the model has 3 classes" in guess for guess in recipe.guesses)


def test_config_beats_the_model_which_beats_the_file_beside_it(path):
    path.with_name("labels.txt").write_text("x\ny\nz")
    inside = {"labelmap.txt": "p\nq\nr"}
    assert recipe_for(path).labels == ("x", "y", "z")
    assert recipe_for(path, files=inside).labels == ("p", "q", "r")
    assert recipe_for(path, files=inside, labels=["a", "b", "c"]).labels == ("a", "b", "c")


@pytest.mark.parametrize("text", ["x\ny", "", "<!DOCTYPE html>"])
def test_file_beside_the_model_that_is_not_its_own_is_left_out_and_reported(path, text):
    path.with_name("labels.txt").write_text(text)
    recipe = recipe_for(path)
    assert recipe.labels == ()
    assert any("labels.txt" in guess and "not used" in guess for guess in recipe.guesses)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \n", "holds no labels"),
        (b"0 cat\n1 dog\n1 bird", "two names to class 1"),
        (b'["cat", "dog"', "not valid JSON"),
        (b'{"a": {"b": 1}}', "no list of names"),
        (b"{'names': __import__('os').getpid()}", "not valid JSON"),
        (b'names: ["\\U99999999"]', "not valid YAML"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text file"),
    ],
)
def test_unusable_file_is_refused_by_cause(path, data, message):
    with pytest.raises(InputError, match=rf"names\.txt.*{message}"):
        labels_of(path, data)


@pytest.mark.parametrize(
    "data",
    [
        b"a" * (MAX_LABEL_FILE_BYTES + 1),
        b"a\n" * (MAX_LABELS + 1),
        b"0 a\n99999999 b",
        b"a" * 300,
        b"[" + b"1," * 200_000 + b"]",
    ],
    ids=["bytes", "lines", "number", "length", "json"],
)
def test_file_past_a_limit_is_refused(path, data):
    with pytest.raises(TooLarge, match="limit"):
        labels_of(path, data)


@given(
    st.lists(st.from_regex(r"[a-zé]{3,8}( [a-z0-9]{1,5})?x", fullmatch=True), min_size=2, unique=True),
    st.sampled_from(["{1}", "{0} {1}", "{0}: '{1}',", '"{1}"', "{0},{1}", "  {1} \n"]),
    st.integers(0, 1),
)
def test_names_survive_any_way_of_writing_them(names, form, first_number):
    lines = [form.format(number, name) for number, name in enumerate(names, first_number)]
    assert aligned(lines, Classes((len(names),))).names == tuple(names)


PIECES = [*"\n\n []{}:,;'\"01#-&*", "names:", "item {", "id: ", "???", "cat", "\\", "\ud800", "²", "\\ud800"]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join), st.integers(1, 5))
def test_any_text_gives_printable_names_or_a_message(text, count):
    try:
        names = align(parse_labels(text, "labels"), Classes((count,))).names
    except InputError as error:
        assert str(error).startswith("labels ")
    else:
        assert all(name.isprintable() and name == name.strip() for name in names)


@pytest.mark.parametrize("named", [True, False], ids=["named", "beside"])
@pytest.mark.parametrize(
    ("lines", "expected", "is_told"),
    [
        (["background", "face"], "face", False),
        (["face"], "face", False),
        (["background", "face", "vest"], "face", True),
        (["Background", "face", "vest", "hat"], "face", True),
    ],
)
def test_no_objects_name_lands_on_a_fomos_background(tmp_path, named, lines, expected, is_told):
    path = tmp_path / "m.tflite"
    path.write_bytes(needs.shared("data/models/fomo_face_detection.tflite").read_bytes())
    (file := tmp_path / "labels.txt").write_text("\n".join(lines))
    recipe = recognise(read_model(path), ModelConfig(path=path, labels=file if named else None))
    assert (recipe.labels[1], bool(recipe.guesses)) == (expected, is_told)


@pytest.mark.parametrize("name", ["labelmap.txt", "label_map.pbtxt", "classes.txt", "m_labels.txt", "m.txt"])
def test_labels_are_found_beside_the_model_under_their_usual_names(tmp_path, name):
    (tmp_path / name).write_text("\n".join(NAMES))
    assert recipe_for(tmp_path / "m.tflite").labels == NAMES


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("cp1251", ("кошка", "собака", "человек")), ("gbk", ("猫咪", "小狗", "自行车", "汽车", "行人"))],
)
def test_labels_in_older_encodings_are_read(tmp_path, encoding, names):
    assert labels_of(tmp_path / "m.tflite", "\r\n".join(names).encode(encoding), len(names)) == names

import codecs
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.errors import InputError, TooLarge
from edged.core.model import TensorInfo
from edged.offline.readers import csv_arrays, json_arrays, numpy_arrays
from edged.offline.readers.arrays import read_samples

ROWS = [[0.5, -1.25, 3], [1234.5, 0.125, 2]]
ONE_INPUT = [TensorInfo("x", 0, (1, 3), "float32", dynamic_axes=(0,))]
NAMED = [TensorInfo(name, 0, (1, 1), "float32") for name in "cba"]
CLEAN = "a,b,c\n0.5,-1.25,3\n1234.5,0.125,2\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")

    def read(name, content, inputs=ONE_INPUT, takes_picture=False):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_samples(folder / name, inputs, takes_picture))

    return read


def rows(samples):
    return [np.concatenate([sample[name].ravel() for name in sorted(sample)]).tolist() for sample in samples]


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize("inputs", [ONE_INPUT, NAMED], ids=["in order", "by name"])
@pytest.mark.parametrize("ending", ["Total,1235,-1.125,5", "\nSUM:,,,5\nAverage,617.5,-0.5625,2.5"])
def test_a_row_of_totals_is_left_out_and_named(read, caplog, inputs, ending):
    table = f"id,a,b,c\nx,0.5,-1.25,3\nTotally,1234.5,0.125,2\n{ending}\n"
    assert rows(read("sums.csv", table, inputs)) == ROWS
    assert f"left out line {'4' if 'Total' in ending else '5, 6'}, which is a total" in caplog.text


def test_a_last_row_that_sums_the_rest_is_named(read, caplog):
    assert len(read("sums.csv", CLEAN)) == 2
    assert not caplog.text
    assert len(read("sums.csv", f"{CLEAN}1235,-1.125,5\n")) == 3
    assert "sums.csv:4: this row is the sum of the rest" in caplog.text


TABLES = {
    "clean": CLEAN,
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "excel unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "windows title": ("Größen – März\n\n" + CLEAN).encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'a,b,c\n"0,5","-1,25",3\n"1.234,5","0,125",2',
    "grouped": 'a,b,c\n0.5,−1.25,3\n"1,234.5",1.25E-1,+2',
    "spaced groups": "a;b;c\n0,5;-1,25;3\n1\u202f234,5;0,125;2",
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "title with a number": "Report; March,2026\n,,\n" + CLEAN,
    "title and decimal commas": "Report, March\n" + CLEAN.replace(",", ";").replace(".", ","),
    "empty rows and columns": "\na,b,c,,\n\n0.5,-1.25,3,,\n,,,,\n1234.5,0.125,2,,\n\n",
    "upper case and spaces": " A , B , C\n0.5, -1.25, 3\n1234.5, 0.125, 2",
    "curly quotes": "“a”,“b”,“c”\n“0.5”,-1.25,3\n1234.5,0.125,2",
    "units": "a,b,c\nkg,-,m\n0.5,-1.25,3\n1234.5,0.125,2",
    "pandas index": ",a,b,c\n0,0.5,-1.25,3\n1,1234.5,0.125,2",
    "other columns": "when,a,b,c,label\nnoon,0.5,-1.25,3,1\ndusk,1234.5,0.125,2,0",
    "savetxt": "# a b c\n5.0e-01 -1.25e+00 3.0e+00\n1.2345e+03  1.25e-01 2.0e+00\n",
    "pasted": "```csv\n" + CLEAN.replace("0.5", "０．５") + "```\n",
}


@pytest.mark.parametrize("inputs", [ONE_INPUT, NAMED], ids=["in order", "by name"])
@pytest.mark.parametrize("form", TABLES)
def test_a_table_reads_the_same_however_it_was_saved(read, form, inputs):
    assert rows(read("t.CSV", TABLES[form], inputs)) == ROWS


@pytest.mark.parametrize(
    ("table", "inputs"),
    [
        ("0.5,-1.25,3\n1234.5,0.125,2", ONE_INPUT),
        ("0.5,,-1.25,3\n1234.5,,0.125,2", ONE_INPUT),
        (",0,1,2\n0,0.5,-1.25,3\n1,1234.5,0.125,2", ONE_INPUT),
        ("x_2,X_0,n,x_1\n3,0.5,9,-1.25\n2,1234.5,9,0.125", ONE_INPUT),
        ("C,a,b\n3,0.5,-1.25\n2,1234.5,0.125", NAMED),
    ],
)
def test_columns_are_bound_by_name_where_they_have_the_names_and_else_in_order(read, table, inputs):
    assert rows(read("t.csv", table, inputs)) == ROWS


def test_other_numbers_in_the_file_settle_what_a_comma_before_three_digits_means(read):
    assert rows(read("t.csv", "1,234;2;3\n0,5;2;3")) == [[1.234, 2, 3], [0.5, 2, 3]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a;b;c\n1;2;3\n\n1,234;2;3", r"t.csv:4: 1,234 may have decimals or thousands; write 1,2340 or 1234"),
        ("0,5;2;3\n1.234;2;3", r"t.csv:2: 1.234 may have decimals or thousands"),
        ("sep=;\n1;2;3\n1;;3", "t.csv:3: a value is missing"),
        ("id,temp,pressure,flow\n1,20,3,\n2,21,4,", "t.csv:2: a value is missing in column flow"),
        ("id,temp,pressure\n1,20,3\n2,21,4", r"has 2 values \(no input is in column id\)"),
        ("time,a,b,c\n1,2,3,4\n2,2,,4", "t.csv:3: a value is missing in column b"),
        ("1,oops,3\n1,2,3", "t.csv:1: 'oops' is not a number"),
        ("n/a,n/a,n/a\n1,2,3", "t.csv:1: 'n/a' is not a number"),
        ("1,2,3\n#N/A,2,3", "t.csv:2: '#N/A' is not a number"),
        ("1,2,3\n1_0,2,3", "t.csv:2: '1_0' is not a number"),
        ("1,2,3\n1e999,2,3", "t.csv:2: 1e999 is too large"),
        ("1,2,3\n1,2", "t.csv:2: a value is missing"),
        ("a,b,c\n1,2,3\n0,5,2,3", "t.csv:3: this row has 4 values for 3 columns"),
        ("a,b,c\n0,5,2,3", "t.csv:2: the model takes 3 numbers, and this row has 4"),
        pytest.param("," * 10**6 + "1", "t.csv:1: this row is past the limit", id="endless row"),
        ("a,b,c\n", "no rows of numbers"),
        (b"PK\3\4\0\0\0\0\0\0xl/workbook", "not a text file"),
    ],
)
def test_an_ambiguous_or_wrong_table_is_refused_with_its_line(read, table, message):
    with pytest.raises(InputError, match=message):
        read("t.csv", table)


@pytest.mark.parametrize(
    ("name", "content"), [("t.csv", "1,2,3"), ("t.json", "[1,2,3]"), ("t.npy", npy([1]))]
)
def test_several_inputs_are_never_bound_by_position(read, name, content):
    with pytest.raises(InputError, match="a, b, c"):
        read(name, content, NAMED)


RECORDS = [dict(zip("abc", row, strict=True)) for row in ROWS]


@pytest.mark.parametrize(
    ("document", "inputs"),
    [
        (json.dumps(ROWS), ONE_INPUT),
        (json.dumps(ROWS, indent=2).replace("\n", "\r\n").encode("utf-16"), ONE_INPUT),
        (json.dumps({"instances": ROWS, "signature_name": "serving_default"}), ONE_INPUT),
        (json.dumps({"X": ROWS, "note": "it's # no comment"}).encode("utf-8-sig"), ONE_INPUT),
        (json.dumps({"data": ROWS}), ONE_INPUT),
        ("[0.5, -1.25, 3]\n\n[1234.5, 0.125, 2]\n", ONE_INPUT),
        ('[["0.5", "-1,25", 3],\n[" 1234.5", 0.125, "2"]]', ONE_INPUT),
        (json.dumps(RECORDS), NAMED),
        (json.dumps(RECORDS).upper(), NAMED),
        ("\n".join(json.dumps(record | {"id": None}) for record in RECORDS), NAMED),
        (json.dumps({"inputs": {"b": [-1.25, 0.125], "a": [[0.5], [1234.5]], "c": [3, 2]}}), NAMED),
    ],
)
def test_json_reads_the_same_in_every_usual_form(read, document, inputs):
    assert rows(read("t.json", document, inputs)) == ROWS


def test_quotes_of_another_kind_inside_a_string_do_no_harm(read):
    assert rows(read("t.json", '{"note": "Ann\'s “best” run", "x": [1, 2, 3]}')) == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("[1,2,3]\n[1,null,3]", "t.json:2: a value is missing"),
        ("[1,2,3]\n[1,NaN,3]", "t.json:2: NaN"),
        ('["1,234",2,3]', "decimals or thousands"),
        ("[\n[1,2,3]\n[1,2,3]]", "t.json:3: not JSON"),
        ("[[1,2,3],[1,2]]", "differ in length"),
        ("[[1,2],[1,2]]", r"\[1, 3\], and \[2, 2\] is neither"),
        ('{"x":[1,2,3],"x":[1,2,3]}', "repeated"),
        ('{"p":1,"q":2,"r":3}', "found 'p', 'q', 'r'"),
        ("[" * 100_000, "nested too deeply"),
        ("[" * 90 + "1" + "]" * 90, "differ in length or depth"),
        ('["' + "x" * 10**6 + '"' + ",1" * 10**5 + "]", "'xxxx.*' is not a number"),
        ("[1,2," + "9" * 30 + "]", "past 64 bits"),
        ("[1,2,3] // first", "t.json:1: not JSON at column 9: .*no comments"),
        ("{“x”: [1,2,3]}", 't.json:1: not JSON at column 2: .*only " quotes'),
        ("[]", "empty"),
        (" ", "empty"),
    ],
    ids=range(16),
)
@pytest.mark.usefixtures("no_collection")
def test_wrong_json_is_refused_by_cause(read, document, message):
    with pytest.raises(InputError, match=message):
        read("t.json", document)


@pytest.mark.parametrize(
    "content",
    [npy(ROWS), npy(np.asfortranarray(ROWS)), npy(np.array(ROWS, ">f4")[:, None]), npz(x=ROWS, y=[0, 1])],
    ids=range(4),
)
def test_numpy_files_give_a_sample_for_each_row(read, content):
    samples = read("t.npy", content)
    assert rows(samples) == ROWS
    assert samples[0]["x"].shape == (1, 3)


def test_one_sample_needs_no_batch_axis(read):
    assert rows(read("t.npy", npy([1, 2, 3]))) == [[1, 2, 3]]


def test_a_dynamic_axis_takes_any_length(read):
    series = [TensorInfo("x", 0, (1, 1, 2), "float32", dynamic_axes=(0, 1))]
    assert [s["x"].shape for s in read("t.npy", npy(np.zeros((3, 5, 2))), series)] == [(1, 5, 2)] * 3


def test_inputs_with_different_numbers_of_samples_are_refused(read):
    with pytest.raises(InputError, match="2 of b, 1 of a"):
        read("t.npz", npz(a=[1], b=[1, 2], c=[1, 2]), NAMED)


def test_only_an_array_of_the_inputs_own_type_counts_as_quantized(read):
    quantized = [TensorInfo("x", 0, (1, 3), "int8", scale=0.5, zero_point=-100)]
    assert rows(read("t.npy", npy(np.array([-100, 0, 127], np.int8)), quantized)) == [[0, 50, 113.5]]
    assert rows(read("t.json", "[-100, 0, 127]", quantized)) == [[-100, 0, 127]]


PIXELS = np.arange(2 * 8 * 10 * 3).reshape(2, 8, 10, 3).astype(np.uint8)


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ((1, 8, 10, 3), PIXELS, PIXELS),
        ((1, 8, 10, 3), PIXELS.reshape(2, -1).astype(np.int64), PIXELS),
        ((1, 3, 8, 10), PIXELS.transpose(0, 3, 1, 2), PIXELS),
        ((1, 32, 32, 3), PIXELS, PIXELS),
        ((1, 32, 32, 3), PIXELS[0], PIXELS[:1]),
        ((1, 8, 10, 1), PIXELS[..., 0], PIXELS[..., [0, 0, 0]]),
        ((1, 32, 32, 3), PIXELS[..., 0], PIXELS[..., [0, 0, 0]]),
    ],
)
def test_whole_numbers_to_255_are_pixels_for_a_picture_model(read, shape, given, expected):
    pictures = read("t.npy", npy(given), [TensorInfo("x", 0, shape, "float32")], takes_picture=True)
    assert np.array_equal([picture.planes[0] for picture in pictures], expected)


def test_a_line_of_whole_numbers_among_fractions_is_not_pixels(read):
    gray = [TensorInfo("x", 0, (1, 2, 2, 1), "float32")]
    assert rows(read("t.jsonl", "[0,1,1,0]\n[0,0.5,1,0]", gray, True)) == [[0, 1, 1, 0], [0, 0.5, 1, 0]]


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(read, tmp_path):
    trap = Touches(tmp_path / "unpickled")
    for content in (npy(np.array([trap])), npz(x=np.array([trap])), pickle.dumps(trap)):
        with pytest.raises(InputError, match=r"never unpickles|not a NumPy file"):
            read("t.npy", content)
    assert not trap.path.exists()


def test_a_header_that_promises_terabytes_is_refused(read):
    header, archive = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 3)}
    )
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("x.npy", header.getvalue())
    for content in (header, archive):
        with pytest.raises(InputError, match="damaged or cut short"):
            read("t.npy", content.getvalue())


@pytest.mark.parametrize(
    ("module", "limit", "name", "content"),
    [
        (csv_arrays, "MAX_CSV_BYTES", "t.csv", "1,2,3\n" * 1000),
        (json_arrays, "MAX_JSON_BYTES", "t.json", "[1,2,3]\n" * 1000),
        (numpy_arrays, "MAX_NPY_BYTES", "t.npy", npy(np.zeros((1000, 3)))),
        (numpy_arrays, "MAX_NPZ_BYTES", "t.npz", npz(x=np.zeros((1000, 3)))),
        (json_arrays, "MAX_JSON_RECORDS", "t.json", "[1,2,3]\n" * 1000),
    ],
    ids=range(5),
)
def test_a_file_past_its_limit_is_refused(read, monkeypatch, module, limit, name, content):
    assert len(read(name, content)) == 1000
    monkeypatch.setattr(module, limit, 999)
    with pytest.raises(TooLarge, match="limit"):
        read(name, content)


@given(
    st.lists(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=3), min_size=1, max_size=4),
    st.sampled_from([",.", ";.", "\t.", " .", ";,", "\t,"]),
)
def test_any_numbers_come_back_exactly(read, table, marks):
    table = [[0.5, 0, 0], *table]
    text = "\n".join(marks[0].join(repr(value).replace(".", marks[1]) for value in row) for row in table)
    assert rows(read("t.csv", text)) == table


PIECES = [*"0123,,;.\n\n\t \"'[[]]{}:-#xabce“/*\\²٣", "sep=", "null", "true", "1,2,3\n", '"x":', "9" * 400]


@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from(["csv", "json"]), st.booleans())
def test_any_text_gives_finite_samples_or_a_message(read, pieces, suffix, by_name):
    try:
        samples = read(f"t.{suffix}", "".join(pieces), NAMED if by_name else ONE_INPUT)
    except InputError as error:
        assert f"t.{suffix}" in str(error)
    else:
        assert np.isfinite(rows(samples)).all()
        assert np.shape(rows(samples))[1] == 3


@given(st.booleans(), st.integers(0, 400), st.integers(0, 255))
def test_a_damaged_numpy_file_gives_samples_or_a_message(read, zipped, position, value):
    content = bytearray(npz(x=ROWS) if zipped else npy(ROWS))
    content[position % len(content)] = value
    try:
        assert np.shape(rows(read("t.npy", bytes(content))))[1] == 3
    except InputError as error:
        assert "t.npy" in str(error)

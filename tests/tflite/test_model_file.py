import hashlib
import io
import os
import pickle
import tarfile
import tracemalloc
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given
from hypothesis import strategies as st

from edged.core.errors import ModelError
from edged.tflite import schema
from edged.tflite.model_file import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES, MAX_MODEL_BYTES, read_model
from tests.runtime import tiny
from tests.support import needs

PLAIN = (tiny.MADE / "flex_tabular.tflite").read_bytes()


def zipped(files, start=b"", method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO(start)
    with zipfile.ZipFile(data, "a", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return data.getvalue()


PACKED = zipped({"labels.txt": b"cat\ndog\n"}, PLAIN)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "m.tflite").write_bytes(data)
        return read_model(tmp_path / "m.tflite")

    return read


def test_names_agree_with_litert():
    assert all(getattr(litert.BuiltinOperator, name) == code for code, name in schema.BUILTIN_OPS.items())
    for code, name in schema.TENSOR_TYPES.items():
        assert getattr(litert.TensorType, {"bytes": "STRING"}.get(name, name.upper())) == code


def test_tensors_of_real_models_agree_with_litert():
    for path in sorted(needs.shared("data/models").glob("*.tflite")):
        info = read_model(path)
        if path.stem == "person_detect":  # LiteRT refuses it.
            continue
        interpreter = Interpreter(str(path))
        theirs = interpreter.get_input_details() + interpreter.get_output_details()
        assert [(t.index, t.shape, t.dtype, (t.scale, t.zero_point)) for t in info.inputs + info.outputs] == [
            (t["index"], tuple(t["shape"]), np.dtype(t["dtype"]).name, t["quantization"]) for t in theirs
        ]


def test_metadata_and_labels_of_the_coco_ssd():
    info = read_model(needs.shared(needs.SSD))
    assert (info.inputs[0].mean, info.inputs[0].std) == ((127.5,), (127.5,))
    assert info.outputs[1].files == ("labelmap.txt",)
    assert info.files["labelmap.txt"].startswith(b"person\n")
    assert (info.operators[-1].name, info.custom_ops) == ("TFLite_Detection_PostProcess", ())


def test_signature_flex_ops_and_packed_files(read):
    info = read(PACKED)
    assert [(t.name, t.dynamic_axes) for t in info.inputs] == [("c", (0,)), ("b", (0,)), ("a", (0,))]
    assert (info.signature, info.flex_ops) == ("serving_default", ("FlexErf",))
    assert (info.files, info.sha256) == ({"labels.txt": b"cat\ndog\n"}, hashlib.sha256(PACKED).hexdigest())


def test_repeated_and_missing_names_are_made_unique(tmp_path):
    made = tiny.model([tiny.tensor(name, [1]) for name in ("a", "a", "")], [], [0, 1, 2], [0, 0])
    info = read_model(tiny.save(made, tmp_path / "m"))
    assert [t.name for t in info.inputs + info.outputs] == ["a", "a_1", "tensor_2", "a", "a_1"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", "is empty"),
        (PLAIN[:6], "cut short"),
        (PLAIN[:900], "cut short"),
        (PACKED[:-5], "cut short"),
        (bytes(5000), "only zeros"),
        (b"\n\n<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00", "Git LFS"),
        (b"\x89HDF\r\n\x1a\n\0\0", "Keras"),
        (zipped({"config.json": "{}", "model.weights.h5": ""}), "Keras"),
        (zipped({"best/data.pkl": ""}), "PyTorch"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch"),
        (b"\x08\x08\x12\x07pytorch\x1a\x052.1.0", "ONNX"),
        (b"\x08\x01\x12\xb5\x9c\x02\x0a", "SavedModel"),
        (zipped({"model.tflite": PLAIN}), "zip archive"),
        (tarfile.TarInfo("model.tflite").tobuf(), "archive"),
        (b"404: Not Found", "text file"),
        (bytes(range(1, 200)), "not a TensorFlow Lite model"),
        (zipped({"a": bytes(MAX_ARCHIVE_BYTES + 1)}, PLAIN), "limit of 16 MiB"),
        (zipped(dict.fromkeys(map(str, range(MAX_ARCHIVE_FILES + 1)), ""), PLAIN), "limit of 256"),
        (zipped({"a": "a"}, PLAIN, zipfile.ZIP_BZIP2), "neither stored nor deflated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_is_no_sound_model_is_refused_as_what_it_seems(read, data, expected):
    with pytest.raises(ModelError, match=rf"m\.tflite.*{expected}"):
        read(data)


def test_weights_past_the_end_mean_cut_short(tmp_path):
    made = tiny.one_op("NEG")
    made.buffers.append(tiny.table("Buffer", offset=64, size=10**6))
    with pytest.raises(ModelError, match="cut short"):
        read_model(tiny.save(made, tmp_path / "m"))


def test_paths_that_are_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "saved_model.pb").touch()
    for name, expected in {"pipe": "is a pipe", "absent": "No such file", ".": "SavedModel"}.items():
        with pytest.raises(ModelError, match=expected):
            read_model(tmp_path / name)


def test_huge_file_is_refused_unread(tmp_path):
    (tmp_path / "m").write_bytes(PLAIN)
    os.truncate(tmp_path / "m", MAX_MODEL_BYTES + 1)
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match="limit of 512 MiB"):
            read_model(tmp_path / "m")
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_small_file_that_asks_for_endless_work_is_refused(tmp_path):
    made = tiny.one_op("NEG")
    [operator] = made.subgraphs[0].operators
    operator.inputs = [0] * 10_000
    pack, offsets = operator.Pack, []

    def pack_once(builder):
        offsets.append(offsets[0] if offsets else pack(builder))
        return offsets[0]

    operator.Pack, made.subgraphs[0].operators = pack_once, [operator] * 10_000
    with pytest.raises(ModelError, match="past the limit"):
        read_model(tiny.save(made, tmp_path / "m"))


@given(st.integers(0, len(PACKED)))
def test_cut_file_is_refused_or_has_the_same_graph(read, size):
    whole = read(PACKED)
    with suppress(ModelError):
        cut = read(PACKED[:size])
        assert (cut.inputs, cut.outputs, cut.operators) == (whole.inputs, whole.outputs, whole.operators)


@given(st.dictionaries(st.integers(0, len(PACKED) - 1), st.integers(0, 255), min_size=1, max_size=8))
def test_damaged_file_is_refused_or_is_consistent(read, changes):
    with suppress(ModelError):
        info = read(bytes(changes.get(at, byte) for at, byte in enumerate(PACKED)))
        for tensors in (info.inputs, info.outputs):
            assert len({t.name for t in tensors}) == len(tensors)
            assert all(info.tensors[t.index].shape == t.shape for t in tensors)

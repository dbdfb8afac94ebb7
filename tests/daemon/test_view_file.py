import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edged.core.errors import InputError
from edged.core.view import HEIGHT, WIDTH, ReferenceView
from edged.daemon.views import ViewFile

EDGES = np.random.default_rng(0).uniform(-1, 1, (HEIGHT, WIDTH, 2)).astype(np.float32)


@pytest.fixture
def file(tmp_path):
    made = ViewFile(tmp_path / "views/door.json", "first")
    made.save(ReferenceView(EDGES, 0.4, 0.8, 12), "moved")
    return made


def test_a_saved_view_comes_back_for_the_same_camera_only(file):
    reference, view = file.load()
    assert (view, reference.sharpness, reference.match, reference.samples) == ("moved", 0.4, 0.8, 12)
    assert (reference.edges.dtype, np.abs(reference.edges - EDGES).max() < 0.005) == (np.float32, True)
    assert ViewFile(file.path, "second").load() is None
    file.save(None, "ok")
    assert file.load() is None


@pytest.mark.parametrize(
    "change", [{"version": 3}, {"edges": "AAAA"}, {"samples": 0}, {"match": float("nan")}, {"view": "odd"}]
)
def test_a_file_that_cannot_be_used_is_named(file, change):
    file.path.write_text(json.dumps(json.loads(file.path.read_text()) | change))
    with pytest.raises(InputError, match=r"door\.json is damaged"):
        file.load()


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(cut=st.integers(0, 38000), junk=st.binary(max_size=20))
def test_a_torn_file_is_refused(file, cut, junk):
    file.save(ReferenceView(EDGES, 0.4, 0.8, 12), "ok")
    file.path.write_bytes(file.path.read_bytes()[:cut] + junk)
    with pytest.raises(InputError):
        file.load()


def test_a_file_of_the_first_format_opens(file):
    file.path.write_text(json.dumps(json.loads(file.path.read_text()) | {"version": 1}))
    assert file.load()[1] == "moved"

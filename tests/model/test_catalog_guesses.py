"""A guess is a problem in `health`, so no model of the catalog may need one."""

import pytest

from edged.config.model import ModelConfig
from edged.decoders.recognition import recognise
from edged.model import catalog
from edged.tflite.model_file import read_model
from tests.support.catalog import as_downloaded, yolox_int8

NOT_IN_THE_TEST_DATA = {"mobiledet", "mobiledet-edgetpu"}


@pytest.mark.parametrize("name", sorted(catalog.CATALOG.keys() - NOT_IN_THE_TEST_DATA))
def test_a_pulled_model_needs_no_guess(tmp_path, name):
    if catalog.CATALOG[name].is_made:
        path = yolox_int8()
    else:
        as_downloaded(name, tmp_path)
        path = catalog.pull(name, tmp_path).model
    assert recognise(read_model(path), ModelConfig(path=path)).guesses == ()

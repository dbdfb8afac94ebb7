import pytest

from tests.support.broker import Mosquitto
from tests.support.daemon import conveyor_config
from tests.web.client import MADE, serving


@pytest.fixture(scope="module")
def quiet_broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


@pytest.fixture(scope="module")
def box(tmp_path_factory, quiet_broker, clip):
    """A daemon with no token: the conveyor's camera and model, `table` and `invert`."""
    config = conveyor_config(quiet_broker, clip.path, model="parts", fps=15, motion=False)
    config["models"] |= {
        "table": {"path": str(MADE / "tabular.tflite"), "threads": 1},
        "invert": {"path": str(MADE / "image_to_image.tflite"), "threads": 1},
    }
    with serving(tmp_path_factory.mktemp("box"), config) as daemon:
        yield daemon

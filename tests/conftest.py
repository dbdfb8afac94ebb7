import gc
import os
import signal
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from edged.config.model import ModelConfig
from edged.model.model import Model
from edged.runtime.workers import Workers
from scripts.conveyor.scene import Conveyor
from tests.support.broker import Mosquitto
from tests.support.edgetpu import FakeEdgeTpu
from tests.support.rtsp import RtspServer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would every program that a test starts.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.environ.get("CI") != "true":
        config.option.markexpr = config.option.markexpr or "not slow"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Under CI=true a skip is a failure. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))
    for name in ("STATE_DIRECTORY", "NOTIFY_SOCKET", "JOURNAL_STREAM", "EDGED_CONFIG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as server:
        yield server


@pytest.fixture
def rtsp(tmp_path):
    with RtspServer(tmp_path / "mediamtx") as server:
        yield server


@pytest.fixture
def tpu(tmp_path, monkeypatch):
    made = FakeEdgeTpu(tmp_path / "tpu")
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    return made


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    scene, path = Conveyor(seconds=8), tmp_path_factory.mktemp("clip") / "conveyor.mp4"
    scene.write(path)
    return SimpleNamespace(scene=scene, path=path)


@pytest.fixture
def load():
    def loaded(path, **settings):
        model = Model("test", ModelConfig(path=path, threads=1, **settings), workers)
        model.wait_ready()
        return model

    with Workers() as workers:
        yield loaded


@pytest.fixture
def no_collection():
    """For input that reaches the recursion limit, where the finalizers of other tests' garbage would fail."""
    gc.disable()
    yield
    gc.enable()

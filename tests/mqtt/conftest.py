from contextlib import ExitStack, closing

import pytest

from edged.core.errors import EdgedError
from edged.outputs.mqtt.client import connect
from edged.outputs.mqtt.client.probe import try_broker
from tests.mqtt.device import Device, make_config


@pytest.fixture
def start(tmp_path):
    """Starts a device on a broker's port, and closes it after the test."""
    with ExitStack() as stack:
        yield lambda port, **settings: stack.enter_context(closing(Device(tmp_path, port, **settings)))


@pytest.fixture
def doctor(tmp_path):
    """What `edged doctor` says of a broker on that port, whether it passes or fails."""

    def doctor(port, **settings):
        try:
            return try_broker(make_config(tmp_path, port, **settings).mqtt, "porch")
        except EdgedError as error:
            return str(error)

    return doctor


@pytest.fixture
def quick_logins(monkeypatch):
    """For tests that need many connections."""
    monkeypatch.setattr(connect, "LOGIN_GAP_S", 0.0)

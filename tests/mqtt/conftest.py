from contextlib import ExitStack, closing

import pytest

from tests.mqtt.device import Device


@pytest.fixture
def start(tmp_path):
    """Starts a device on a broker's port, and closes it after the test."""
    with ExitStack() as stack:
        yield lambda port, **settings: stack.enter_context(closing(Device(tmp_path, port, **settings)))

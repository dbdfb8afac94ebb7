import time

import pytest


@pytest.fixture(autouse=True)
def time_zone():
    """UTC, unless the test calls this with another."""
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(name):
            patch.setenv("TZ", name)
            time.tzset()

        set_zone("UTC")
        yield set_zone
    time.tzset()

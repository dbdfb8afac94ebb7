import pytest

from edged.config.model import ModelConfig
from edged.inference.workers import Workers
from edged.pipeline.model import Model


@pytest.fixture
def load():
    def loaded(path, **settings):
        model = Model("test", ModelConfig(path=path, threads=1, **settings), workers)
        model.wait_ready()
        return model

    with Workers() as workers:
        yield loaded

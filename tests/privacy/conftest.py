import os

import pytest

from tests.privacy.scene import Neighbourhood


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    return Neighbourhood(seconds=8).write(tmp_path_factory.mktemp("neighbourhood") / "small.mp4")


@pytest.fixture(scope="session")
def large_video(tmp_path_factory):
    return Neighbourhood(seconds=8, size=(960, 540)).write(tmp_path_factory.mktemp("detail") / "large.mp4")


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    return Neighbourhood(seconds=8, size=(320, 180), fps=2).write(tmp_path_factory.mktemp("short") / "a.mp4")


@pytest.fixture(autouse=True)
def careless_umask():
    before = os.umask(0)
    yield
    os.umask(before)

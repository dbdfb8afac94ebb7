import pytest

from tests.sources.clips import make


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """Ten seconds of H.264."""
    return make(tmp_path_factory.mktemp("video") / "video.mp4", count=250)


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the waits, for tests of what happens when they run out."""
    for name in ("network", "picamera"):
        monkeypatch.setattr(f"edged.sources.{name}.TIMEOUT_S", 1.0)
    monkeypatch.setattr("edged.sources.feed.GRACE_S", 0.0)
    monkeypatch.setattr("edged.sources.feed.LOGIN_RETRY_S", 0.25)

import resource

import numpy as np
import pytest

from edged.core.errors import EdgedError
from edged.imaging.video import video_writer


@pytest.mark.parametrize("frames", [5, 100], ids=["at the end", "midway"])
def test_a_write_that_fails_is_named_and_leaves_no_file(tmp_path, frames):
    noise = np.random.default_rng(0).integers(0, 255, (frames, 240, 320, 3), np.uint8)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(EdgedError, match="File too large"), video_writer(tmp_path / "out.mp4") as write:
            for index, rgb in enumerate(noise):
                write(rgb, index / 10)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())

"""A picture comes from `detail` only when that stream shows the same moment."""

from dataclasses import replace

import pytest
from PIL import Image

from edged.outputs.media.jobs import Still
from edged.sources.reader import Reader
from edged.sources.ring import PacketRing
from tests.sources.clips import H264, camera, ffmpeg
from tests.support import needs

WALKER = (0.48, 0.04, 0.68, 0.92)  # Model-labelled.
WINDOW = (0.05, 0.1, 0.3, 0.5)


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    """The last frame of a small stream in which someone walks in, and the packets of the large one."""
    folder, rings, people = (
        tmp_path_factory.mktemp("streams"),
        [],
        "data/clips/one-by-one-person-detection.mp4",
    )
    for size in ("768x432", "384x216"):
        ffmpeg(
            "-ss", 4, "-t", 4, "-i", needs.shared(people), "-s", size, *H264.split(), folder / f"{size}.mp4"
        )
        rings.append(PacketRing())
        rings[-1].enable(True)
        frames = list(Reader(camera(folder / f"{size}.mp4"), ring=rings[-1]).frames())
    return frames[-1], rings[0].after(0)


@pytest.mark.parametrize(("lag_s", "widths"), [(0, [768, 768]), (0.1, [768, 768]), (3, [384, 768])])
def test_a_late_detail_gives_way_to_the_source_where_the_box_differs(streams, tmp_path, lag_s, widths):
    (frame, packets), ring = streams, PacketRing()
    for each in packets:
        ring.add(each.data, each.coding, each.is_keyframe, each.position_s, each.position_s + lag_s)
    frame = replace(frame, arrived=frame.position_s)
    for box, width in zip((WALKER, WINDOW), widths, strict=True):
        Still("a.jpg", frame, box, 1.0, ring).advance(tmp_path / "a.jpg", frame.arrived)
        assert Image.open(tmp_path / "a.jpg").width == width

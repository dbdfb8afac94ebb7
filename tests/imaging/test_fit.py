import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.core.frame import Picture
from edged.core.geometry import WHOLE
from edged.imaging.fit import fit, to_rgb

MODES = st.sampled_from(["stretch", "letterbox", "crop"])
SIZES = st.tuples(st.integers(1, 90), st.integers(1, 90))
TURNS = st.integers(0, 3)


@st.composite
def regions(draw):
    xs, ys = (sorted(draw(st.tuples(st.floats(0, 1), st.floats(0, 1)))) for _ in range(2))
    return xs[0], ys[0], xs[1], ys[1]


def ramps(width, height):
    """Red rises from 0 to 255 across the picture and green down it, so each pixel tells where it was."""
    y, x = np.mgrid[:height, :width] + 0.5
    return np.rint(np.dstack([x / width * 255, y / height * 255, np.zeros_like(x)])).astype(np.uint8)


def on_its_side(rgb, turns):
    return Picture((np.ascontiguousarray(np.rot90(rgb, turns)),), rotate=90 * turns)


def through_ffmpeg(rgb, pixel_format, full_range=False, bt709=False, rotate=0):
    """Planes with padded rows, as a decoder leaves them."""
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24").reformat(
        format=pixel_format,
        dst_colorspace="ITU709" if bt709 else "ITU601",
        dst_color_range="JPEG" if full_range else "MPEG",
    )
    planes = (
        np.frombuffer(each, np.uint8).reshape(each.height, -1)[:, : each.width] for each in frame.planes
    )
    return Picture(tuple(planes), rotate, full_range, bt709)


@given(st.tuples(st.integers(100, 400), st.integers(100, 400)), regions(), SIZES, MODES, TURNS)
def test_every_pixel_maps_back_to_where_it_came_from(frame_size, region, size, mode, turns):
    rgb, placement = fit(on_its_side(ramps(*frame_size), turns), region, size, mode)
    assert rgb.shape == (size[1], size[0], 3)
    rows, columns = placement.content_slices(*size)
    for row in (rows.start, (rows.start + rows.stop) // 2, rows.stop - 1):
        for column in (columns.start, (columns.start + columns.stop) // 2, columns.stop - 1):
            point = placement.point((column + 0.5) / size[0], (row + 0.5) / size[1])
            # Rounding to 8 bits, and a tenth of one of the model's pixels.
            slack = 0.012 + 0.1 / np.array([columns.stop - columns.start, rows.stop - rows.start])
            assert (np.abs(point - rgb[row, column, :2] / 255) <= slack).all()


@given(SIZES, regions(), SIZES, MODES, st.tuples(*[st.floats(-2, 3)] * 4))
def test_boxes_stay_inside_the_region(frame_size, region, size, mode, box):
    _, placement = fit(Picture((ramps(*frame_size),)), region, size, mode)
    for index, edge in enumerate(placement.box(box)):
        axis = index % 2
        pixel = 1.5 / frame_size[axis]
        assert max(0, region[axis] - pixel) <= edge <= min(1, region[axis + 2] + pixel)


def test_letterbox_pads_with_gray_and_maps_back_exactly():
    rgb, placement = fit(Picture((np.zeros((100, 200, 3), np.uint8),)), WHOLE, (40, 40), "letterbox")
    assert (rgb[:10] == 114).all() and (rgb[10:30] == 0).all() and (rgb[30:] == 114).all()
    assert placement.box((0.25, 0.25, 0.5, 0.5)) == (0.25, 0, 0.5, 0.5)


def test_crop_takes_the_middle():
    _, placement = fit(Picture((np.zeros((100, 200, 3), np.uint8),)), WHOLE, (40, 40), "crop")
    assert placement.box(WHOLE) == (0.25, 0, 0.75, 1)


@pytest.mark.parametrize("bt709", [False, True])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (230, 20, 30), (20, 220, 40), (30, 60, 240)])
def test_colours_come_back_from_ffmpegs_yuv(colour, full_range, bt709):
    picture = through_ffmpeg(np.full((16, 16, 3), colour, np.uint8), "yuv420p", full_range, bt709)
    assert np.abs(to_rgb(picture).astype(int) - colour).max() <= 2


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p", "yuv444p", "yuv411p", "yuv440p"])
@pytest.mark.parametrize("turns", range(4))
def test_yuv_of_an_odd_size_gives_what_rgb_gives(pixel_format, turns):
    rgb, region = ramps(333, 251), (0.1, 0.3, 0.75, 1)
    picture = through_ffmpeg(np.rot90(rgb, turns), pixel_format, rotate=90 * turns)
    difference = to_rgb(picture, region, (50, 40)).astype(int) - to_rgb(Picture((rgb,)), region, (50, 40))
    assert np.abs(difference).max() <= 6


@given(SIZES, regions(), SIZES, MODES, TURNS)
def test_any_region_of_any_yuv_picture_fits(frame_size, region, size, mode, turns):
    width, height = frame_size
    chroma = np.full(((height + 1) // 2, (width + 1) // 2), 128, np.uint8)
    picture = Picture((np.full((height, width), 114, np.uint8), chroma, chroma), 90 * turns, full_range=True)
    np.testing.assert_array_equal(fit(picture, region, size, mode)[0], np.full((*size[::-1], 3), 114))


@pytest.mark.parametrize("width", [1920, 1001, 640])
@pytest.mark.parametrize("period", [2, 3, 4])
def test_fine_stripes_shrink_to_an_even_gray(width, period):
    stripes = np.zeros((64, width, 3), np.uint8)
    stripes[:, ::period] = 240
    small = to_rgb(Picture((stripes,)), size=(32, 32))[:, 1:-1]
    assert np.abs(small - 240 / period).max() <= 16


def test_result_never_shares_the_pictures_memory():
    rgb = ramps(8, 8)
    assert not np.shares_memory(to_rgb(Picture((rgb,))), rgb)

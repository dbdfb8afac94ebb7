import io
import struct
import subprocess
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from edged.core.errors import InputError, TooLarge
from edged.imaging import pictures
from edged.imaging.pictures import decode_picture, decoding_cost

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:Image size")

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
WHOLE = (10_000, 10_000)  # No picture here is reduced at this size.


def quarters(width=64, height=32):
    image = Image.fromarray(np.array([[RED, GREEN], [BLUE, WHITE]], np.uint8))
    return image.resize((width, height), Image.Resampling.NEAREST)


def saved(image, kind, **options):
    file = io.BytesIO()
    faithful = {"JPEG": {"quality": 95, "subsampling": 0}, "WEBP": {"lossless": True}}.get(kind, {})
    image.save(file, kind, **faithful, **options)
    return file.getvalue()


def pixels(data, at_least=WHOLE):
    return decode_picture(data, "a picture", at_least).picture.planes[0]


def assert_looks_like(rgb, image):
    assert rgb.shape == (image.height, image.width, 3)
    assert rgb.dtype == np.uint8
    assert np.abs(rgb.astype(int) - np.asarray(image.convert("RGB"))).mean() < 6


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def png_header(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", b"")


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[(kind, "RGB") for kind in ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")],
        *[("PNG", "RGBA"), ("PNG", "P"), ("GIF", "P"), ("BMP", "P"), ("JPEG", "CMYK"), ("TIFF", "CMYK")],
    ],
)
def test_colours_survive_every_format_and_mode(kind, mode):
    assert_looks_like(pixels(saved(quarters().convert(mode), kind)), quarters())


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "L"), ("PNG", "L"), ("PNG", "LA"), ("PNG", "1")])
def test_gray_becomes_three_equal_channels(kind, mode):
    gray = quarters().convert(mode)
    assert_looks_like(pixels(saved(gray, kind)), gray)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_16_bits_are_scaled_and_not_clipped(kind):
    deep = Image.fromarray(np.array([[0, 100 * 257, 65535]], np.uint16))
    assert pixels(saved(deep, kind))[0].tolist() == [[0] * 3, [100] * 3, [255] * 3]


def test_a_float_picture_of_fractions_is_scaled():
    fractions = Image.fromarray(np.array([[0, 0.2, 1]], np.float32))
    assert pixels(saved(fractions, "TIFF"))[0, :, 0].tolist() == [0, 51, 255]


def test_transparent_pixels_are_white_whatever_they_hide():
    rgba = Image.fromarray(np.array([[[9, 200, 9, 0], [0, 0, 0, 128], [1, 2, 3, 255]]], np.uint8))
    assert pixels(saved(rgba, "PNG"))[0].tolist() == [[255] * 3, [127] * 3, [1, 2, 3]]
    palette = quarters().convert("P")
    assert tuple(pixels(saved(palette, "GIF", transparency=palette.getpixel((0, 0))))[0, 0]) == WHITE


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_is_applied(kind, orientation):
    tagged = Image.open(io.BytesIO(saved(quarters(), "PNG", exif=exif(orientation))))
    upright = ImageOps.exif_transpose(tagged)
    decoded = decode_picture(saved(quarters(), kind, exif=exif(orientation)), "a picture", WHOLE)
    assert_looks_like(decoded.picture.planes[0], upright)
    assert decoded.size == upright.size


def test_broken_exif_is_ignored():
    assert_looks_like(pixels(saved(quarters(), "PNG", exif=b"Exif\0\0nonsense")), quarters())


def test_a_large_jpeg_is_reduced_but_never_below_the_upright_size_asked_for():
    data = saved(quarters(1600, 400), "JPEG", exif=exif(6))
    decoded = decode_picture(data, "a picture", at_least=(100, 300))
    assert (decoded.size, decoded.picture.size) == ((400, 1600), (100, 400))
    assert decode_picture(data, "a picture", at_least=(300, 100)).picture.size == (400, 1600)


def test_the_cost_follows_the_reduction_except_for_a_progressive_jpeg():
    plain, progressive = (saved(quarters(1600, 800), "JPEG", progressive=flag) for flag in (False, True))
    assert decoding_cost(plain, WHOLE) >= 1600 * 800 * 7
    assert 200 * 100 * 7 <= decoding_cost(plain, (200, 100)) < 1600 * 800
    assert decoding_cost(progressive, (200, 100)) > 1600 * 800 * 3


@pytest.mark.parametrize("side", [7072, 10_000, 100_000])
def test_more_than_50_megapixels_are_refused_from_the_header(side):
    with pytest.raises(TooLarge, match=r"huge\.png.*50 megapixels"):
        decode_picture(png_header(side, side), "huge.png", WHOLE)
    with pytest.raises(TooLarge):
        decoding_cost(png_header(side, side), WHOLE)


PEAK = """
import re, sys, pathlib, PIL.Image
from edged.imaging.pictures import decode_picture
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
data, before = sys.stdin.buffer.read(), peak()
decoded = decode_picture(data, "huge.png", (720, 720))
print(peak() - before, *decoded.size, *decoded.picture.size)
"""


@pytest.mark.slow
def test_a_49_megapixel_png_is_held_in_memory_only_once():
    data = saved(Image.new("RGBA", (7000, 7000)), "PNG", compress_level=1)
    peak, *sizes = map(int, subprocess.check_output([sys.executable, "-c", PEAK], input=data).split())
    assert sizes == [7000, 7000, 778, 778]
    assert peak < decoding_cost(data, (720, 720)) < 210 * 2**20


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "RGBA"), ("GIF", "P"), ("TIFF", "RGB")])
def test_a_huge_picture_that_is_shrunk_in_strips_looks_the_same(kind, mode, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_WHOLE_PIXELS", 1000)
    monkeypatch.setattr(pictures, "_STRIP_PIXELS", 1000)
    data = saved(quarters(96, 48).convert(mode), kind, exif=exif(6))
    whole, decoded = decode_picture(data, "a picture", WHOLE), decode_picture(data, "a picture", (16, 16))
    assert decoded.size == whole.size
    assert_looks_like(decoded.picture.planes[0], Image.fromarray(whole.picture.planes[0]).reduce(3))


def test_a_huge_picture_is_refused_where_memory_is_short(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=150 * 2**20))
    with pytest.raises(TooLarge, match=r"would take 20\d MiB of memory to decode, and 150 MiB are free"):
        decode_picture(png_header(7000, 7000), "huge.png", (720, 720))


def test_the_cost_needs_no_pixel_data():
    assert decoding_cost(png_header(7000, 7000), (300, 300)) >= 7000 * 7000 * 3


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not a picture"),
        (saved(quarters(), "JPEG")[:-60], "cut short"),
        (saved(quarters(), "JPEG")[:30], "cut short"),
        (png_header(4, 4), "cut short"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_refused_by_cause(data, cause):
    with pytest.raises(InputError, match=rf"^x\.jpg .*{cause}"):
        decode_picture(data, "x.jpg", WHOLE)


@given(
    st.sampled_from(["JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM"]),
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_a_damaged_file_gives_a_picture_or_a_message(kind, damage):
    data = bytearray(saved(quarters(8, 8), kind, exif=exif(6)))
    for position, value in damage:
        data[position % len(data)] = value
    try:
        rgb = pixels(bytes(data), at_least=(4, 4))
    except InputError as error:
        assert str(error).startswith("a picture")
    else:
        assert (rgb.dtype, rgb.ndim, rgb.shape[2]) == (np.uint8, 3, 3)

"""Picture files, as cameras, phones and editors save them, to upright RGB."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edged.core.errors import InputError, TooLarge
from edged.core.frame import Picture, Pixels
from edged.core.geometry import Size
from edged.core.text import read_bytes

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 50_000_000
LEAST_DECODED_SIDE = 720  # A large JPEG is decoded at a reduced size, yet large enough to draw on.
MAX_WHOLE_PIXELS = 12_000_000  # A larger picture of another format is reduced as soon as it is decoded.
MAX_PICTURE_BYTES = 200 * 1024 * 1024  # An uncompressed picture of MAX_PIXELS fits.

# HEIC is listed so that an iPhone's pictures get a message, and are not passed over as strays.
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic", ".heif"}
)
# Pillow knows many more, among them EPS, for which it would start Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF")

_STRIP_PIXELS = 500_000
_ORIENTATION_TAG = 0x0112
# For each EXIF orientation: whether to mirror, and then how far to turn clockwise.
_TO_UPRIGHT = {
    2: (True, 0),
    3: (False, 180),
    4: (True, 180),
    5: (True, 270),
    6: (False, 90),
    7: (True, 90),
    8: (False, 270),
}


@dataclass(frozen=True)
class Decoded:
    """A decoded picture file."""

    picture: Picture  # Upright RGB. It may be smaller than `size`.
    size: Size  # Of the whole upright picture.


def size_for_model(input_size: Size = (0, 0)) -> Size:
    """The least size to decode a picture at, for a model with this input size."""
    side = max(LEAST_DECODED_SIDE, *input_size)
    return side, side


def read_picture(path: Path, at_least: Size) -> Decoded:
    """Reads and decodes a picture file."""
    return decode_picture(read_bytes(path, MAX_PICTURE_BYTES), str(path), at_least)


def decode_picture(data: bytes, origin: str, at_least: Size) -> Decoded:
    """Decodes a file. A JPEG or a huge picture is reduced, but not below the size `at_least`."""
    with _opened(data, origin) as image:
        whole = image.size
        _reduce(image, at_least)
        reduced = image.size != whole
        _check_memory(image, whole, at_least, origin)
        image.load()
        mirror, turn = _to_upright(image)
        if factor := _shrink_factor(image, at_least):
            whole, reduced, rgb = image.size, True, _shrunk_rgb(image, factor)
        else:
            rgb = _rgb(image)
    picture = Picture((np.ascontiguousarray(np.rot90(rgb[:, ::-1] if mirror else rgb, -turn // 90)),))
    return Decoded(picture, _turned(whole, turn) if reduced else picture.size)


def decoding_cost(data: bytes, at_least: Size, origin: str = "the picture") -> int:
    """The most memory that `decode_picture` will take, in bytes, from the header alone."""
    with _opened(data, origin) as image:
        whole = image.size
        _reduce(image, at_least)
        return _cost(image, whole, at_least)


def _cost(image: "Image", whole: Size, at_least: Size) -> int:
    pixels = image.width * image.height
    if factor := _shrink_factor(image, at_least):  # The decoded picture, one strip, and the result twice.
        cost = 4 * pixels + 30 * max(_STRIP_PIXELS, image.width * factor) + 6 * pixels // factor**2
    else:  # Pillow keeps 4 bytes a pixel and hands over 3 through a copy. Other modes are converted first.
        cost = pixels * (10 if image.mode == "RGB" and not image.has_transparency_data else 18)
    if image.format in ("WEBP", "AVIF"):
        cost += 12 * pixels
    if image.info.get("progressive"):  # Such a JPEG's coefficients are all kept, at any scale.
        cost += 2 * len(image.getbands()) * whole[0] * whole[1]
    return cost


def _check_memory(image: "Image", whole: Size, at_least: Size, origin: str) -> None:
    """Refuses a huge picture that would drive a small board out of memory."""
    if whole[0] * whole[1] <= MAX_WHOLE_PIXELS:
        return
    import psutil

    if (cost := _cost(image, whole, at_least)) > (free := psutil.virtual_memory().available):
        raise TooLarge(
            f"{origin} would take {cost >> 20} MiB of memory to decode, and {free >> 20} MiB are free",
            fix="save a smaller copy, or a baseline JPEG",
        )


@contextmanager
def _opened(data: bytes, origin: str) -> Iterator["Image"]:
    from PIL import Image, UnidentifiedImageError, features

    too_large = f"is past the limit of {MAX_PIXELS // 10**6} megapixels; save a smaller copy"
    formats = [name for name in _FORMATS if name != "AVIF" or "avif" in features.modules]
    try:
        with Image.open(io.BytesIO(data), formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                raise TooLarge(f"{origin}, at {image.width}×{image.height}, {too_large}")
            yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise TooLarge(f"{origin} {too_large}") from None
    except UnidentifiedImageError:
        raise InputError(f"{origin} {_what_it_is(data)}") from None
    except Exception as error:  # Pillow's readers raise a dozen kinds of error on damaged files.
        raise InputError(f"{origin} is damaged or cut short ({error}); copy or save it again") from None


def _what_it_is(data: bytes) -> str:
    if not data:
        return "is empty"
    if data[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
        return "is a HEIC picture, which edged cannot read; export it as JPEG"
    if data.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        return "is damaged or cut short; copy or save it again"
    if data[:100].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "is a web page; download the picture itself"
    return "is not a picture that edged can read; use JPEG, PNG, BMP, GIF, WebP or TIFF"


def _reduce(image: "Image", at_least: Size) -> None:
    if image.format in ("JPEG", "MPO"):
        image.draft(None, _turned(at_least, _to_upright(image)[1]))


def _shrink_factor(image: "Image", at_least: Size) -> int | None:
    """By how much a huge picture is shrunk after decoding, whichever way up it is. None for any other."""
    # A float picture's range is judged from all of it at once.
    if image.width * image.height <= MAX_WHOLE_PIXELS or image.mode == "F":
        return None
    return max(1, min(image.size) // max(at_least))


def _shrunk_rgb(image: "Image", factor: int) -> Pixels:
    """Converts and shrinks a strip at a time, so that there is never a second copy of the whole."""
    from PIL import Image

    rows = max(1, _STRIP_PIXELS // image.width // factor) * factor
    strips = (
        image.crop((0, top, image.width, min(top + rows, image.height)))
        for top in range(0, image.height, rows)
    )
    return np.concatenate([np.asarray(Image.fromarray(_rgb(strip)).reduce(factor)) for strip in strips])


def _turned(size: Size, turn: int) -> Size:
    return (size[1], size[0]) if turn % 180 else size


def _to_upright(image: "Image") -> tuple[bool, int]:
    try:
        return _TO_UPRIGHT[image.getexif()[_ORIENTATION_TAG]]
    except Exception:  # No tag, or broken EXIF: viewers show such a picture as it is stored.
        return False, 0


def _rgb(image: "Image") -> Pixels:
    from PIL import Image

    if image.mode.startswith("I"):  # Pillow's own conversion would clip 16 bits, not scale them.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F" and np.asarray(image).max() <= 1:
        image = image.point(lambda value: value * 255 + 0.5)
    if image.has_transparency_data:  # Shown over white, as a viewer does: hidden pixels hold anything.
        overlay = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(overlay, mask=overlay)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

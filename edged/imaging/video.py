"""Writes drawn pictures as an H.264 video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av

from edged.core.errors import EdgedError
from edged.core.files import PARTIAL_SUFFIX, private_opener
from edged.core.frame import Pixels

_MILLISECOND = Fraction(1, 1000)


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[Pixels, float], None]]:
    """Gives a function that appends a picture at its position. The file appears only once it is whole."""
    partial, last_ms = path.with_name(f".{path.name}{PARTIAL_SUFFIX}"), -1

    def write(rgb: Pixels, position_s: float) -> None:
        nonlocal last_ms
        if last_ms < 0:  # H.264 wants even sides.
            stream.height, stream.width = (side + side % 2 for side in rgb.shape[:2])
        frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
        last_ms = max(round(position_s * 1000), last_ms + 1)
        frame.pts, frame.time_base = last_ms, _MILLISECOND
        container.mux(stream.encode(frame))

    try:
        with open(partial, "wb", opener=private_opener) as file:
            container = av.open(file, "w", format="mp4")
            stream = container.add_stream("libx264", options={"preset": "veryfast"})
            stream.pix_fmt = "yuv420p"
            stream.time_base = stream.codec_context.time_base = _MILLISECOND
            try:
                yield write
                container.mux(stream.encode(None))
                container.close()
            finally:
                with suppress(OSError, av.FFmpegError):  # After a failure, its own would hide the cause.
                    container.close()
        partial.replace(path)
    except BrokenPipeError:  # Of standard output, and no fault of this file's.
        raise
    except OSError as error:
        raise EdgedError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()

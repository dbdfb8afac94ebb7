"""Measures what a picture shows of its scene: where its edges are, and how sharp, whatever the light."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.frame import Picture
from edged.core.view import HEIGHT, WIDTH, Edges
from edged.imaging.mask import paint
from edged.imaging.motion import thumbnail

TILES = (8, 6)
LIGHTING_CELLS = 21  # What varies more slowly than this is the fall of the light, and no contrast.
BLACK = 24  # Of 255. Below this, a camera gives mostly noise.
CAPTION_ROWS = 10  # At the top and bottom, where a burned-in clock stays put however the camera is turned.
FAINTEST_EDGE = 8.0  # As Sobel measures it: a slope of one level a cell.
ABOVE_SLOPE = 3  # An edge is this many times as steep as its surroundings, so a lamp's falloff is none.
FLAT_RANGE = 6  # Gray levels. A cell whose neighbours differ by no more shows no detail.
SHADE_RANGE = 20  # Gray levels, either way. The light falls unevenly on a cover.
TRACE, TRACE_CELLS = 0.4, 9  # Edges that correlate so well in such a square are the same, however faint.
_PATCH = np.ones((9, 9), np.uint8)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The light, sharpness and edges of one picture."""

    gray: NDArray[np.float32]  # Of 255.
    brightness: float  # Of 255: what a quarter of the cells exceed.
    sharpness: float
    edges: Edges
    shown: NDArray[np.bool_]  # The cells outside the camera's mask.

    def share(self, cells: NDArray[np.bool_]) -> float:
        """The share that these cells have of those that are shown."""
        return float(cells[self.shown].mean()) if self.shown.any() else 0.0

    @property
    def lit(self) -> NDArray[np.bool_]:
        """Which cells are brighter than black."""
        return (self.gray > BLACK) & self.shown

    @property
    def detail(self) -> float:
        """The share of the cells that lie on a clear edge."""
        return self.share(np.hypot(self.edges[..., 0], self.edges[..., 1]) > 0.5)


def landmarks(picture: Picture) -> Landmarks:
    """Measures a picture from its motion thumbnail. A mask is no light, and its rim no landmark."""
    gray = cv2.resize(thumbnail(picture).astype(np.float32), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    if picture.is_yuv and not picture.full_range:
        gray = (gray - 16) * (255 / 219)
    cells, blank = np.asarray(gray, np.float32), np.zeros((HEIGHT, WIDTH), np.uint8)
    paint(blank, picture.mask, 1)
    shown = blank == 0
    if picture.mask:
        cells[~shown] = np.median(cells[shown]) if shown.any() else 0
    inner = cv2.dilate(blank, np.ones((5, 5), np.uint8)) == 0
    brightness = _upper_quartile(cells[::4, ::4][shown[::4, ::4]])
    return Landmarks(cells, brightness, _sharpness(cells, inner), _edges(cells) * inner[..., None], shown)


def alignment(seen: Landmarks, reference: Edges, tolerance: float) -> tuple[float, float]:
    """The best correlation of the edges when shifted by up to `tolerance` of a side, and by more.

    This is orientation correlation, over the lit cells only: what the night hides is no mismatch.
    """
    ours, theirs = _centred(seen.edges, seen.lit), _centred(reference, seen.lit)
    spectrum = cv2.mulSpectrums(cv2.dft(ours), cv2.dft(theirs), 0, conjB=True)
    by_shift = cv2.idft(spectrum, flags=cv2.DFT_SCALE)[..., 0] / (cv2.norm(ours) * cv2.norm(theirs) + 1)
    rows, columns = round(tolerance * HEIGHT), round(tolerance * WIDTH)
    near = np.ix_(range(-rows, rows + 1), range(-columns, columns + 1))
    in_place = float(by_shift[near].max())
    by_shift[near] = 0
    return in_place, float(by_shift.max())


def hidden_cells(seen: Landmarks, reference: Edges) -> NDArray[np.bool_]:
    """The cells that something of one shade hides: they are flat, and keep no trace of the reference's edges.

    What is on the lens is far out of focus, while a van has details. Haze and dusk leave traces.
    """
    spread = cv2.morphologyEx(cv2.blur(seen.gray, (3, 3)), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    flat = (spread <= FLAT_RANGE) & seen.shown
    if not flat.any():
        return flat
    shared, ours, theirs = (
        cv2.blur(a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1], (TRACE_CELLS, TRACE_CELLS))
        for a, b in ((seen.edges, reference), (seen.edges, seen.edges), (reference, reference))
    )
    has_trace = shared > TRACE * np.sqrt(abs(ours * theirs)) + 1e-4
    in_shade = abs(seen.gray - np.median(seen.gray[flat])) <= SHADE_RANGE
    cores = cv2.morphologyEx((flat & in_shade & ~has_trace).view(np.uint8), cv2.MORPH_OPEN, _PATCH)
    return np.asarray((cv2.dilate(cores, _PATCH) > 0) & in_shade)  # The measures above stop short of its rim.


def _sharpness(gray: NDArray[np.float32], shown: NDArray[np.bool_]) -> float:
    """Fine detail as a share of the contrast, in the sharpest quarter of the tiles.

    A burned-in clock covers too few tiles to count.
    """
    fine = gray - cv2.GaussianBlur(gray, (5, 5), 1)
    shapes = gray - cv2.blur(gray, (LIGHTING_CELLS, LIGHTING_CELLS))
    mean, contrast, detail = (
        cv2.resize(each * shown, TILES, interpolation=cv2.INTER_AREA) for each in (gray, shapes**2, fine**2)
    )
    # In a plain tile the only contrast is noise, which is all fine detail.
    contrast = np.maximum(contrast, (0.05 * mean + 1) ** 2)
    return _upper_quartile(np.sqrt(detail / contrast)[mean > BLACK])


def _upper_quartile(values: NDArray[np.floating]) -> float:
    return float(np.sort(values, axis=None)[values.size * 3 // 4]) if values.size else 0.0


def _edges(gray: NDArray[np.float32]) -> Edges:
    """Each cell's gradient with its angle doubled, since infrared can swap an edge's light and dark sides.

    All clear edges have a length near 1, so that a lamp counts no more than a kerb.
    """
    dx, dy = cv2.spatialGradient(cv2.convertScaleAbs(np.maximum(gray, 0)))
    x, y = dx.astype(np.float32), dy.astype(np.float32)
    slope_x, slope_y = (cv2.blur(each, (LIGHTING_CELLS, LIGHTING_CELLS)) for each in (x, y))
    scale = x * x + y * y + FAINTEST_EDGE**2 + ABOVE_SLOPE**2 * (slope_x**2 + slope_y**2)
    edges = np.dstack([(x * x - y * y) / scale, 2 * x * y / scale])
    edges[:CAPTION_ROWS] = edges[-CAPTION_ROWS:] = 0
    return edges


def _centred(edges: Edges, lit: NDArray[np.bool_]) -> Edges:
    """Subtracts the mean of the lit edges, since most edges of any scene are level or upright."""
    mask = lit.view(np.uint8)
    return np.asarray(cv2.subtract(edges, np.array(cv2.mean(edges, mask)), mask=mask))

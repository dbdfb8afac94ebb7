"""The passes. Each changes a Graph in place, and leaves alone a graph that it does not apply to."""

from collections.abc import Callable
from typing import NamedTuple

from edged.optimize.graph import Graph
from edged.optimize.passes.first_layer import pair_pixels, quantize_first_weights
from edged.optimize.passes.folding import fold_constants, fold_pads, fuse_activations
from edged.optimize.passes.signed import make_signed
from edged.optimize.passes.slices import merge_slices
from edged.optimize.passes.transposes import cancel_transposes, take_channels_last


class Pass(NamedTuple):
    """A pass that needs nothing but the graph."""

    name: str
    apply: Callable[[Graph], None]
    needs: tuple[Callable[[Graph], None], ...] = ()  # Earlier passes, also where they gained nothing alone.
    is_exact: bool = True  # Whether it changes no more than the order in which numbers are added up.


PASSES = (
    Pass("fold constants", fold_constants),
    Pass("cancel transposes", cancel_transposes),
    Pass("take channels last", take_channels_last),
    Pass("fold pads", fold_pads),
    Pass("fuse activations", fuse_activations),
    Pass(
        "merge slices", merge_slices, needs=(fold_constants, take_channels_last, cancel_transposes, fold_pads)
    ),
    Pass("uint8 to int8", make_signed, is_exact=False),
)
PASSES_AFTER_QUANTIZING = (
    Pass("int8 first weights", quantize_first_weights, is_exact=False),
    Pass("pair pixels", pair_pixels),
)

"""Runs a TensorFlow Lite model on cameras and publishes what it sees over MQTT.

The names in `__all__` are the public API; see docs/python.md. Each is imported at its first use.
"""

import importlib
import os

TYPE_CHECKING = False  # Type checkers take it as true, and importing `typing` would double the time.
if TYPE_CHECKING:
    from edged.api.model import Model, Result
    from edged.api.replaying import Message, replay
    from edged.api.tracker import Tracker
    from edged.core.errors import EdgedError
    from edged.core.events import Event, Track
    from edged.core.prediction import ClassScore, Detection, Segment

__version__ = "0.2.0"
__all__ = [
    "ClassScore",
    "Detection",
    "EdgedError",
    "Event",
    "Message",
    "Model",
    "Result",
    "Segment",
    "Track",
    "Tracker",
    "replay",
]

_MODULE_OF = {
    **dict.fromkeys(["Model", "Result"], "api.model"),
    **dict.fromkeys(["Message", "replay"], "api.replaying"),
    "Tracker": "api.tracker",
    "EdgedError": "core.errors",
    **dict.fromkeys(["Event", "Track"], "core.events"),
    **dict.fromkeys(["ClassScore", "Detection", "Segment"], "core.prediction"),
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'edged' has no attribute {name!r}")
        library_path = os.environ.get("LD_LIBRARY_PATH")
        globals()[name] = getattr(importlib.import_module(f"edged.{_MODULE_OF[name]}"), name)
        if library_path is None:  # OpenCV adds to it as it loads, which would affect the host's children.
            os.environ.pop("LD_LIBRARY_PATH", None)
        else:
            os.environ["LD_LIBRARY_PATH"] = library_path
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

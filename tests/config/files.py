from pathlib import Path

import pytest

from edged.config.loader import parse_config
from edged.core.errors import ConfigError

PATH = Path("/etc/edged/edged.yaml")
HEAD = "models:\n  detector:\n    path: ssd.tflite\ncameras:\n  door:\n"
SMALLEST = HEAD + "    source: rtsp://camera.local/stream\n"  # What is added to it is on line 7.


def load(text, path=PATH):
    return parse_config(text.encode() if isinstance(text, str) else text, path).config


def door(*lines):
    return load(SMALLEST + "".join(f"    {line}\n" for line in lines)).cameras["door"]


def refusal(text, path=PATH):
    with pytest.raises(ConfigError) as caught:
        load(text, path)
    return str(caught.value).replace(f"{path}:", "")

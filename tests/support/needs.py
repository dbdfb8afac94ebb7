"""Things that a test needs from outside the project. Without one, it skips and says how to get it."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("EDGED_SHARED", ROOT.parent / "shared"))
TOOLS = Path(os.environ.get("EDGED_TEST_TOOLS", Path.home() / ".cache/edged-test"))

SSD = "data/models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs {relative} of the shared test data: put it in ../shared, or set EDGED_SHARED")
    return path


def program(name, package=None):
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(TOOLS / name / "bin")])
    return shutil.which(name, path=search) or pytest.skip(
        f"needs the program {name}: install {package or name}, or run .ci/install"
    )


def python_with(environment):
    """The interpreter of `tflite` (tflite-runtime), `flex` (TensorFlow 2.18) or `homeassistant`."""
    python = TOOLS / environment / "bin/python"
    if not python.exists():
        pytest.skip(f"needs the {environment} environment: run .ci/install")
    return python


def root():
    if os.geteuid() != 0:
        pytest.skip("needs root: run the tests with sudo, on a machine that you can spare")

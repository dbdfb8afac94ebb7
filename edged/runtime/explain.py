"""Turns a worker's failure into an error that says what to do.

A ModelUnavailable is worth another try. Any other ModelError will be the same next time.
"""

import re
import signal
import sys
import textwrap
from collections.abc import Sequence
from typing import Literal

from edged.core.errors import ModelError, ModelUnavailable
from edged.core.model import EDGETPU_OP, ModelInfo
from edged.runtime import edgetpu
from edged.runtime.plan import Plan
from edged.runtime.process import Died, FailedCheck, Refused, WorkerFailure

MAX_REASON_CHARACTERS = 300

Stage = Literal["start", "delegate", "trial", "run"]

_SEE_DOCS = "See docs/models.md."
_MISMATCH_SIGNS = re.compile(r"undefined symbol|Unsupported data type in custom op|runtime version", re.I)


def explain(
    failure: WorkerFailure, stage: Stage, info: ModelInfo, plan: Plan, runtime: str | None
) -> ModelError:
    """Makes the error for a worker's failure at this stage of loading or running."""
    name = info.path.name
    if isinstance(failure, FailedCheck):
        return failure.error
    if stage == "start":
        return _no_start(failure, info, plan)
    if isinstance(failure, Refused) and (lack := _lack(str(failure), info, runtime)):
        return lack
    if plan.on_edgetpu:
        cause = _edgetpu_cause(failure, stage, plan, runtime)
        return ModelUnavailable(f"{name} is compiled for the Edge TPU, and {cause}", fix="See docs/coral.md.")
    if stage == "delegate":
        return _no_delegate(failure, name, plan)
    if stage == "run":
        return ModelUnavailable(f"{name}: {reason(failure)}; starting another")
    return ModelError(
        f"{name} cannot be run by {runtime}: {reason(failure)}",
        fix=f"Export the model again, or run it in another runtime with `python:`. {_SEE_DOCS}",
    )


def reason(failure: WorkerFailure) -> str:
    """Gives a failure's cause as one short printable line."""
    text = str(failure)
    if isinstance(failure, Died) and failure.status != -signal.SIGKILL:
        lines = [line for line in failure.output.splitlines() if line.strip() and not line.startswith("INFO")]
        if lines:  # Less the time and thread that log lines start with, so that the wording is stable.
            text += ": " + re.sub(r"^[IWEF\d][^\]]*\d\] ", "", lines[-1])
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.shorten(printable, MAX_REASON_CHARACTERS, placeholder=" (and more)").rstrip(".")


def _no_start(failure: WorkerFailure, info: ModelInfo, plan: Plan) -> ModelError:
    python = plan.python or sys.executable
    if not isinstance(failure, Refused) or str(failure):
        return ModelError(
            f"{info.path.name}: no runtime starts in {python}: {reason(failure)}",
            fix=f"It must be Python 3.9 or later, with numpy and a runtime that suits it. {_SEE_DOCS}",
        )
    if info.flex_ops:
        return _no_flex(info, f"{python} has no TensorFlow")
    return ModelError(
        f"{info.path.name}: {python} has no runtime", fix=f"install ai-edge-litert there. {_SEE_DOCS}"
    )


def _lack(text: str, info: ModelInfo, runtime: str | None) -> ModelError | None:
    """Makes the error for an operator that the runtime does not have, if that is the cause."""
    name = info.path.name
    if info.flex_ops and re.search(r"Select TensorFlow op|unresolved custom op: Flex", text):
        return _no_flex(info, f"{runtime} does not run them")
    if "unresolved custom op" in text and EDGETPU_OP not in text:
        ops = [op for op in info.custom_ops if op != EDGETPU_OP and op not in info.flex_ops]
        return ModelError(
            f"{name} needs the custom op {_listed(ops)}, which {runtime} lacks",
            fix="Name a library that provides it with `delegate: {library: FILE.so}`, "
            f"or export the model with builtin ops only. {_SEE_DOCS}",
        )
    if newer := re.search(r"builtin opcode '(\w+)' version '(\d+)'", text):
        return ModelError(
            f"{name} needs version {newer[2]} of the op {newer[1]}, which {runtime} lacks",
            fix=f"Use a newer runtime, or export the model with an older TensorFlow. {_SEE_DOCS}",
        )
    return None


def _no_flex(info: ModelInfo, why: str) -> ModelError:
    return ModelError(
        f"{info.path.name} needs the Flex ops {_listed(info.flex_ops)}, and {why}",
        fix=f"Install TensorFlow 2.18: "
        '`pip install ".[flex]"` in a clone of edged, or `sudo scripts/install --flex` and then set '
        f"`python: /opt/edged/flex/bin/python`. {_SEE_DOCS}",
    )


def _listed(ops: Sequence[str]) -> str:
    return ", ".join(ascii(op)[1:-1] for op in ops)[:1000]


def _no_delegate(failure: WorkerFailure, name: str, plan: Plan) -> ModelError:
    if isinstance(failure, Refused) and failure.kind != "ValueError":
        return ModelError(
            f"{name}: the delegate {plan.library} cannot be loaded: {reason(failure)}",
            fix=f"Name a TFLite external delegate that is built for this machine. {_SEE_DOCS}",
        )
    return ModelUnavailable(
        f"{name}: the delegate {plan.library} does not start: {reason(failure)}",
        fix=f"Check its options and its device. {_SEE_DOCS}",
    )


def _edgetpu_cause(failure: WorkerFailure, stage: Stage, plan: Plan, runtime: str | None) -> str:
    segfault = isinstance(failure, Died) and failure.status == -signal.SIGSEGV and stage != "run"
    if segfault or _MISMATCH_SIGNS.search(str(failure)):
        return (
            f"{plan.library} does not match {runtime}: {reason(failure)}. "
            "Run `sudo scripts/install --coral`, which names the runtime for this system, "
            "and use a libedgetpu built for that runtime"
        )
    if stage == "delegate" and isinstance(failure, Refused):
        if failure.kind == "ValueError":
            return edgetpu.diagnose(plan.edgetpu_device or "")
        if str(failure).startswith(f"{plan.library}: cannot open shared object file: No such"):
            return f"{plan.library} is not installed; install the package libedgetpu1-std"
        return f"{plan.library} cannot be loaded: {reason(failure)}; install it again"
    return f"the Edge TPU failed: {reason(failure)}. If this repeats, check its cable, power and heat"

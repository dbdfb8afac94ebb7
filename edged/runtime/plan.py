"""Where and how a model is to run, from its file and its settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from edged.config.model import DelegateLibrary, ModelConfig
from edged.core.errors import ModelError
from edged.core.model import ModelInfo
from edged.runtime import edgetpu
from edged.runtime.process import RUNTIMES


@dataclass(frozen=True)
class Plan:
    """The Python, runtime, delegate and threads that a model runs with."""

    delegate: str  # As `health` names it.
    python: str | None
    threads: int | None  # None is to be measured.
    runtimes: tuple[str, ...]  # Packages, of which the first that imports is used.
    library: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    edgetpu_device: str | None = None  # As libedgetpu spells it; empty is any, and None is no Edge TPU.
    remark: str | None = None  # Why it runs elsewhere than asked.

    @property
    def on_edgetpu(self) -> bool:
        """Whether it runs on an Edge TPU."""
        return self.edgetpu_device is not None


def make_plan(info: ModelInfo, config: ModelConfig) -> Plan:
    """Chooses where a model runs. Raises ModelError if its settings rule that out."""
    asked = config.delegate
    plain = Plan("flex" if info.flex_ops else "cpu", config.python, config.threads, _runtimes(info))
    # An accelerator does the work, and trying thread counts would load the model into it again and again.
    delegated = replace(plain, threads=config.threads or 1)
    if isinstance(asked, DelegateLibrary):
        return replace(
            delegated,
            delegate=Path(asked.library).name,
            library=asked.library,
            options=asked.options,
            edgetpu_device=asked.options.get("device", "") if info.for_edgetpu else None,
        )
    if not info.for_edgetpu:
        if asked.startswith("edgetpu"):
            remark = (
                f"{info.path.name} is not compiled for the Edge TPU, so it runs on the CPU; compile it with "
                "edgetpu_compiler, or remove `delegate`. See docs/coral.md."
            )
            return replace(plain, remark=remark)
        return plain
    if asked in ("cpu", "flex"):
        raise ModelError(
            f"{info.path.name} is compiled for the Edge TPU and cannot run on the CPU",
            fix="use the model as it was before compiling, or `delegate: auto`. See docs/coral.md.",
        )
    device = asked.removeprefix("edgetpu") if asked != "auto" else ""
    device = device if device[1:].isdigit() else device.removeprefix(":")
    options = {"device": device} if device else {}
    return replace(
        delegated, delegate="edgetpu", library=edgetpu.LIBRARY, options=options, edgetpu_device=device
    )


def _runtimes(info: ModelInfo) -> tuple[str, ...]:
    if info.flex_ops:
        return ("tensorflow",)
    if info.for_edgetpu:  # The builds of libedgetpu are made for tflite-runtime.
        return ("tflite_runtime", "ai_edge_litert", "tensorflow")
    return RUNTIMES

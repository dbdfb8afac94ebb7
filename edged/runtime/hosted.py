"""One model inside a worker: loading it, trying it and running it, each within its time."""

import hashlib
import math
import os
import tempfile
import time
from collections.abc import Sequence
from itertools import chain
from typing import IO, Any

from edged.core.backoff import Backoff
from edged.core.errors import ModelError, ModelUnavailable
from edged.core.model import ModelInfo, Tensor, Tensors
from edged.runtime import edgetpu
from edged.runtime.explain import Stage, explain
from edged.runtime.inputs import trial_inputs
from edged.runtime.plan import Plan
from edged.runtime.process import FailedCheck, Hung, Refused, WorkerFailure, WorkerProcess
from edged.runtime.runner import Outputs, Runner
from edged.runtime.self_check import Probe, check_repeatable, repeats_when_rebuilt
from edged.runtime.threads import ThreadTuner
from edged.tflite.depthwise import mended
from edged.tflite.graph import assigns_variables
from edged.tflite.model_file import read_model_bytes

FIRST_TIMEOUT_S = 180.0  # Importing TensorFlow from an SD card, or a large model's first run.
LEAST_TIMEOUT_S = 4.0
EDGETPU_TIMEOUT_S = 7.0  # A fault must show within 10 s.
EDGETPU_OPEN_TIMEOUT_S = 30.0  # libedgetpu sleeps 3 s after the firmware upload, and retries for 25 s.
DEVICE_RETRY_S = 2.0
RECOVERED_AFTER_S = 5.0  # A model that has run for so long starts its back-off afresh.
SLOW_RETRY_S, SLOW_AFTER_FAILURES = 30.0, 24


class AdaptiveTimeout:
    """A timeout that follows how long the same step took before."""

    def __init__(self) -> None:
        self._usual_s: float | None = None

    def timeout_s(self, work: float = 1.0) -> float:
        """Gives the timeout for a step that is `work` times the usual size."""
        return FIRST_TIMEOUT_S if self._usual_s is None else LEAST_TIMEOUT_S + 10 * self._usual_s * work

    def record(self, seconds: float) -> None:
        """Notes how long a step took. A slow one counts at once, and is forgotten slowly."""
        self._usual_s = max(seconds, 0.95 * (self._usual_s or 0))

    def forget(self) -> None:
        """Starts afresh after a timeout, since the machine may only have become slower."""
        self._usual_s = None


class HostedModel:
    """One model inside a worker process. Only its supervisor's thread uses it."""

    def __init__(self, runner: Runner, plan: Plan, file: IO[bytes], probe: Probe | None) -> None:
        self.runner, self.plan, self.file = runner, plan, file
        self.loaded = False  # In the present worker.
        self.has_worked = False
        self.backoff, self._penalty = Backoff(0.25, 5), Backoff(5, 300, factor=4)
        self._loaded_at = math.inf  # Since its last failure.
        self.stage: Stage = "start"
        self._info, self._probe = runner.info, probe
        self._tuner = ThreadTuner(plan.threads)
        self._opening, self._building, self._running = AdaptiveTimeout(), AdaptiveTimeout(), AdaptiveTimeout()
        self._trial_size = self._size = 1
        self._built_for: object = None

    def load(self, process: WorkerProcess, shared: bool = False) -> None:
        """Loads the model and runs it once. In a `shared` worker, another model has opened the device."""
        self.stage = "delegate" if self.plan.library else "trial"
        try:
            self._open(process, shared)
            self.stage = "trial"
            answer = self._try(process)
        except Hung:
            self._opening.forget()
            self._building.forget()
            raise
        self.stage, self.loaded, self.has_worked = "run", True, True
        self._loaded_at = time.monotonic()
        self._penalty.reset()
        self.runner.threads = self._tuner.threads
        if answer["delegated"] is None and not self._info.for_edgetpu:  # Such a file runs nowhere else.
            unsure = f"this runtime does not tell whether {self.plan.delegate} takes any part of the model"
            self.runner.set_ready(self.plan.delegate, unsure)
        elif self.plan.library and answer["delegated"] is False:
            remark = f"{self.plan.delegate} takes no part of {self._info.path.name}, so it runs on the CPU"
            self.runner.set_ready("cpu", f"{remark}; remove `delegate`, or export a model that suits it")
        else:
            self.runner.set_ready(self.plan.delegate, self.plan.remark)

    def back_off(self, harmed_others: bool = False) -> None:
        """Notes a failure, and sets when the model is next loaded."""
        if time.monotonic() - self._loaded_at > RECOVERED_AFTER_S:
            self.backoff.reset()
        self._loaded_at = math.inf
        self.backoff.fail()
        if harmed_others:  # A model that brings a shared worker down must seldom get the chance.
            self.backoff.postpone(self._penalty.fail())
        elif self.backoff.failures > SLOW_AFTER_FAILURES:
            self.backoff.postpone(SLOW_RETRY_S)

    def unload(self, process: WorkerProcess) -> None:
        """Frees the model in the worker."""
        process.call({"do": "unload", "model": id(self)}, self._capped(self._building.timeout_s()))

    def send(self, process: WorkerProcess, inputs: Sequence[Tensor]) -> None:
        """Starts an inference."""
        self._size = _size(inputs)
        timeout_s = self._running.timeout_s(max(1.0, self._size / self._trial_size))
        wanted = ([tensor.shape for tensor in inputs], self._tuner.threads)
        if wanted != self._built_for or self._info.stateful:
            timeout_s += self._building.timeout_s() - LEAST_TIMEOUT_S
        self._built_for = wanted
        self._invoke(process, inputs, timeout_s)

    def receive(self, process: WorkerProcess) -> Outputs:
        """Waits for the outputs of the inference that was started."""
        built_for, self._built_for = self._built_for, None
        answer, tensors = process.receive()
        self._built_for = built_for
        self._running.record(answer["ms"] / 1000 / max(1.0, self._size / self._trial_size))
        self._tuner.record(answer["ms"], answer["cpu_s"], self._size)
        self.runner.threads = self._tuner.threads
        return Outputs(self._named(tensors), answer["ms"], answer["thread_ms"])

    def explain(self, failure: WorkerFailure, stage: Stage | None = None) -> ModelError:
        """Makes the error for a failure of this model."""
        return explain(failure, stage or self.stage, self._info, self.plan, self.runner.runtime)

    def outage(self, failure: WorkerFailure, stage: Stage | None = None) -> ModelUnavailable:
        """Makes the error for a failure that will be tried again whatever its cause."""
        error = self.explain(failure, stage)
        return (
            error if isinstance(error, ModelUnavailable) else ModelUnavailable(error.problem, fix=error.fix)
        )

    def _open(self, process: WorkerProcess, shared: bool) -> None:
        timeout_s = self._capped(self._opening.timeout_s())
        if self.plan.on_edgetpu and not shared:
            timeout_s = EDGETPU_OPEN_TIMEOUT_S
            if edgetpu.is_forbidden(self.plan.edgetpu_device or ""):
                raise Refused("", "ValueError")  # As libedgetpu would answer, after 25 s of trying.
        message = {
            "do": "load",
            "model": id(self),
            "library": self.plan.library,
            "options": dict(self.plan.options),
            "inputs": [tensor.index for tensor in self._info.inputs],
            "outputs": [tensor.index for tensor in self._info.outputs],
            "stateful": self._info.stateful,
            "assigns_variables": assigns_variables(self._info.operators),
        }
        started = time.monotonic()
        process.call(message, timeout_s, self.file.fileno())
        self._opening.record(time.monotonic() - started)

    def _try(self, process: WorkerProcess) -> dict[str, Any]:
        refusals = []
        for inputs in chain([self._probe.inputs] if self._probe else [], trial_inputs(self._info)):
            started = time.monotonic()
            self._invoke(process, inputs, self._building.timeout_s())
            try:
                answer, outputs = process.receive()
            except Refused as refusal:
                refusals.append(refusal)
                continue
            self._building.record(time.monotonic() - started)
            self._running.record(answer["ms"] / 1000)
            self._trial_size = _size(inputs)
            self._built_for = ([tensor.shape for tensor in inputs], self._tuner.threads)
            if not self.has_worked:
                self._check(process, inputs, outputs)
            return answer
        self.unload(process)
        raise refusals[0]

    def _check(self, process: WorkerProcess, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        """Runs the self-check, which costs one more inference."""
        try:
            if not self._info.random:
                on_cpu = not self.plan.library
                if on_cpu and repeats_when_rebuilt(self._info):
                    process.call({"do": "rebuild", "model": id(self)}, self._building.timeout_s())
                self._invoke(process, inputs, self._building.timeout_s())
                check_repeatable(self._info, outputs, process.receive()[1], on_cpu)
            if self._probe and inputs is self._probe.inputs:
                self._probe.check(self._named(outputs))
        except ModelError as error:
            self.unload(process)
            raise FailedCheck(error) from None
        self.runner.output_values = sum(tensor.size for tensor in outputs)
        self._probe = None  # Its picture may take megabytes.

    def _named(self, outputs: Sequence[Tensor]) -> Tensors:
        return {tensor.name: values for tensor, values in zip(self._info.outputs, outputs, strict=True)}

    def _invoke(self, process: WorkerProcess, inputs: Sequence[Tensor], timeout_s: float) -> None:
        message = {"do": "invoke", "model": id(self), "threads": self._tuner.threads}
        process.send(message, self._capped(timeout_s), inputs)

    def _capped(self, timeout_s: float) -> float:
        return EDGETPU_TIMEOUT_S if self.plan.on_edgetpu else timeout_s


def private_copy(info: ModelInfo) -> IO[bytes]:
    """Copies a model, mended if need be, to a file with no name, since people overwrite models in place."""
    data = read_model_bytes(info.path)
    if hashlib.sha256(data).hexdigest() != info.sha256:
        raise ModelError(f"{info.path} changed while it was being loaded", fix="try again once it is written")
    try:
        # Pythons that are built for old systems, such as conda's, lack memfd_create.
        in_memory = hasattr(os, "memfd_create")
        file = os.fdopen(os.memfd_create("model"), "wb") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
        file.write(mended(data, info))
        file.flush()
    except OSError as error:
        raise ModelError(f"cannot keep a copy of {info.path}: {error.strerror}") from None
    return file


def _size(inputs: Sequence[Tensor]) -> int:
    return max(1, sum(tensor.size for tensor in inputs))

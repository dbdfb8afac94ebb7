"""Running any number of samples through a model whose batch is dynamic, fixed, or absent."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from edged.core.errors import ModelError, ModelUnavailable
from edged.core.model import DETECTION_OP, ModelInfo, Tensors
from edged.runtime.runner import Outputs, Runner

MAX_BATCH_BYTES = 16 * 1024 * 1024  # Of input for one invoke. A longer batch takes several.

log = logging.getLogger(__name__)


class Batcher:
    """Runs samples through one model, in as few inferences as its batch axis allows."""

    def __init__(self, info: ModelInfo, runner: Runner, has_batch_axis: bool) -> None:
        self._info, self._runner = info, runner
        firsts = {each.shape[0] if each.shape[1:] or 0 in each.dynamic_axes else 0 for each in info.inputs}
        dynamic = all(0 in each.dynamic_axes for each in info.inputs)
        size = min(firsts, default=0)
        outputs_follow = all(each.shape[:1] in ((), (size,)) for each in info.outputs)
        self.has_batch_axis = (
            has_batch_axis and firsts == {size} and (size == 1 or (size > 1 and outputs_follow))
        )
        self._fixed_batch = size if self.has_batch_axis and not dynamic else 1
        one_only = info.stateful or info.for_edgetpu or any(op.name == DETECTION_OP for op in info.operators)
        self._resizable = self.has_batch_axis and dynamic and not one_only
        self._warned = False

    def submit(self, inputs: Tensors, caller: bool) -> Future[Outputs]:
        """Queues one inference. The inputs are repeated up to the length of a fixed batch."""
        if (length := self._fixed_batch) > 1:
            inputs = {name: np.resize(each, (length, *each.shape[1:])) for name, each in inputs.items()}
        return self._runner.submit(inputs, caller)

    def unpadded(self, outputs: Tensors) -> Tensors:
        """Keeps only the first sample's outputs of a fixed batch."""
        return outputs if self._fixed_batch == 1 else _row(outputs, 0)

    def run(self, requests: Sequence[Tensors], caller: bool) -> list[list[Outputs]]:
        """Runs the requests, and gives for each the outputs of each of its samples."""
        split = [_rows(inputs) if self.has_batch_axis else [inputs] for inputs in requests]
        results = iter(self._run([sample for samples in split for sample in samples], caller))
        return [[next(results) for _ in samples] for samples in split]

    def _run(self, samples: list[Tensors], caller: bool) -> list[Outputs]:
        if self._fixed_batch > 1:
            return self._in_groups(samples, self._fixed_batch, caller)
        alike = len({tuple(values.shape for values in sample.values()) for sample in samples}) == 1
        tried = self._resizable and alike and len(samples) > 1
        if tried:
            sample_bytes = sum(values.nbytes for values in samples[0].values())
            try:
                return self._in_groups(samples, max(1, MAX_BATCH_BYTES // sample_bytes), caller)
            except ModelUnavailable:
                raise
            except ModelError:
                pass  # Many graphs claim a dynamic batch and then reshape to a fixed one.
        results = [self._runner.submit(sample, caller).result() for sample in samples]
        if tried:  # Only now is it clear that the batch was at fault, not the samples.
            self._resizable = False
        if len(samples) > 1 and not self._resizable and not self._warned:
            self._warned = True
            log.warning("%s cannot be batched, so its samples run one by one", self._info.path.name)
        return results

    def _in_groups(self, samples: list[Tensors], length: int, caller: bool) -> list[Outputs]:
        results: list[Outputs] = []
        for start in range(0, len(samples), length):
            group = samples[start : start + length]
            outputs = self.submit(joined(group), caller).result()
            if any(
                values.shape[:1] != (max(len(group), self._fixed_batch),)
                for values in outputs.tensors.values()
            ):
                raise ModelError(
                    f"{self._info.path.name} does not give one output for each sample of a batch"
                )
            share_ms = outputs.inference_ms / len(group)
            results += [Outputs(_row(outputs.tensors, index), share_ms) for index in range(len(group))]
        return results


def joined(samples: Sequence[Tensors]) -> Tensors:
    """Joins samples along their batch axis."""
    if len(samples) == 1:
        return samples[0]
    try:
        return {name: np.concatenate([np.atleast_1d(each[name]) for each in samples]) for name in samples[0]}
    except ValueError:
        raise ModelError("the samples' outputs differ in shape; send them one at a time") from None


def _rows(tensors: Tensors) -> list[Tensors]:
    return [_row(tensors, index) for index in range(len(next(iter(tensors.values()))))]


def _row(tensors: Tensors, index: int) -> Tensors:
    return {name: values[index : index + 1] for name, values in tensors.items()}

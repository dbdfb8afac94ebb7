"""The only code that touches an interpreter. It is a process of its own, and answers messages in turn.

`python:` may start it in another environment, so it needs only numpy, a runtime and Python 3.9.
"""

from __future__ import annotations

import sys

if __name__ == "__main__":  # The files beside this one must not stand in for modules of the same name.
    sys.path = [folder for folder in sys.path if folder != __file__.rpartition("/")[0]]

import ctypes
import gc
import importlib
import marshal
import os
import resource
import signal
import socket
import struct
import time
from contextlib import suppress
from typing import Any

import numpy as np

MAX_TENSOR_BYTES = 256 * 2**20  # All the inputs, or all the outputs, of one inference.

_SIZES = struct.Struct("<II")
_ALIGNMENT = 16
_MARSHAL_VERSION = 4  # Every Python since 3.4 reads it. JSON is much slower, and a pickle can run code.
_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)


class Channel:
    """Carries messages of plain values and raw tensors. Past `deadline`, it raises BlockingIOError."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.deadline: float | None = None
        self._timeout_us = 0  # As the socket has it.

    def send(self, message: dict[str, Any], tensors: Any = ()) -> None:
        """Sends a message and its tensors, without copying them."""
        parts: list[Any] = []
        layout, size = [], 0
        for tensor in tensors:
            padding = bytes(-tensor.nbytes % _ALIGNMENT)
            layout.append((tensor.dtype.str, tensor.shape, size))
            parts += [np.ascontiguousarray(tensor), padding]
            size += tensor.nbytes + len(padding)
        text = marshal.dumps((message, layout), _MARSHAL_VERSION)
        parts = [_SIZES.pack(size, len(text)), *parts, text]
        left = _SIZES.size + size + len(text)
        while True:
            self._limit()
            sent = self.connection.sendmsg(parts[:512], (), socket.MSG_NOSIGNAL)
            left -= sent
            if not left:
                return
            parts = _without_first_bytes(parts, sent)

    def receive(self) -> tuple[dict[str, Any], list[Any]]:
        """Waits for a message and its tensors."""
        size, text_size = _SIZES.unpack(self._fill(bytearray(_SIZES.size)))
        body = self._fill(np.empty(size + text_size, np.uint8).data)
        message, layout = marshal.loads(body[size:])
        return message, [np.ndarray(shape, dtype, body, start) for dtype, shape, start in layout]

    def _fill(self, buffer: Any) -> Any:
        empty = memoryview(buffer)
        while empty:
            self._limit()
            count = self.connection.recv_into(empty, 0, socket.MSG_WAITALL)
            if not count:
                raise EOFError
            empty = empty[count:]
        return buffer

    def _limit(self) -> None:
        # The kernel's timeout moves a whole tensor in one call; Python's would take the GIL for each piece.
        if self.deadline is None:
            return
        left_us = max(1000, int((self.deadline - time.monotonic()) * 1e6))
        if not 0.95 < self._timeout_us / left_us < 1.05:  # In a steady run it is never set again.
            self._timeout_us, timeout = left_us, struct.pack("ll", *divmod(left_us, 10**6))
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, timeout)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)


def _without_first_bytes(parts: list[Any], count: int) -> list[Any]:
    rest = [np.frombuffer(part, np.uint8) for part in parts]
    while count >= rest[0].size:
        count -= rest.pop(0).size
    return [rest[0][count:], *rest[1:]]


class Model:
    """One loaded model, and the interpreter for its present input shapes."""

    def __init__(self, runtime: Any, file: Any, delegates: list[Any], settings: dict[str, Any]) -> None:
        self._interpreter: Any = None  # First, so that it is freed before its delegates and its file.
        self._runtime, self._file, self._delegates, self._settings = runtime, file, delegates, settings
        self._built_for: Any = None
        self._delegated: Any = False

    def invoke(self, inputs: list[Any], threads: int) -> tuple[dict[str, Any], list[Any]]:
        """Runs one inference, and gives its timings and its outputs."""
        wanted = ([tensor.shape for tensor in inputs], threads)
        built_for, self._built_for = self._built_for, None  # After a failure, nothing is trusted.
        # Resource variables have no reset but a new interpreter.
        if built_for != wanted or self._settings["assigns_variables"]:
            self._build(*wanted)
        elif self._settings["stateful"]:
            self._interpreter.reset_all_variables()
        for index, tensor in zip(self._settings["inputs"], inputs):
            self._interpreter.set_tensor(index, tensor)
        started, cpu_before_s = time.perf_counter(), time.thread_time()
        self._interpreter.invoke()
        elapsed_ms = (time.perf_counter() - started) * 1000
        timings = {"ms": elapsed_ms, "thread_ms": (time.thread_time() - cpu_before_s) * 1000}
        outputs = [self._output(index) for index in self._settings["outputs"]]
        if sum(tensor.nbytes for tensor in outputs) > MAX_TENSOR_BYTES:
            raise ValueError(f"its outputs are larger than the limit of {MAX_TENSOR_BYTES >> 20} MiB")
        self._built_for = wanted
        if built_for != wanted and hasattr(_LIBC, "malloc_trim"):  # Building frees megabytes.
            _LIBC.malloc_trim(0)
        return {**timings, "cpu_s": time.process_time(), "delegated": self._delegated}, outputs

    def discard_interpreter(self) -> None:
        """Has the next inference build a new one."""
        self._built_for = None

    def _build(self, shapes: list[tuple[int, ...]], threads: int) -> None:
        """Builds a new interpreter. Resizing in place would keep the largest batch's memory for ever."""
        self._interpreter = None
        interpreter = self._runtime.Interpreter(
            model_path=f"/proc/self/fd/{self._file.fileno()}",
            experimental_delegates=self._delegates,
            num_threads=threads,
        )
        if self._delegates:  # Asked now, since allocating adds the runtime's own CPU delegate.
            try:
                self._delegated = any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())
            except Exception:  # No public call tells, and a change to this one must not stop the model.
                self._delegated = None
        for details, shape in zip(interpreter.get_input_details(), shapes):
            if tuple(details["shape"]) != shape:
                interpreter.resize_tensor_input(details["index"], shape)
        interpreter.allocate_tensors()
        self._interpreter = interpreter

    def _output(self, index: int) -> Any:
        try:
            tensor = self._interpreter.get_tensor(index)
        except ValueError:  # Some runtimes refuse a tensor with no elements, such as no detections.
            details = next(each for each in self._interpreter.get_output_details() if each["index"] == index)
            if details["shape"].all():
                raise
            tensor = np.empty(details["shape"], details["dtype"])
        return tensor.astype(bytes) if tensor.dtype == object else tensor


class Worker:
    """Holds the runtime and the models. Each public method answers the message of its name."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._runtime: Any = None
        self.models: dict[int, Model] = {}

    def start(self, message: dict[str, Any], _: Any) -> Any:
        """Imports the first of the named runtimes that is installed."""
        tie_to_parent()  # A fork does not inherit the tie.
        failures = []
        for package in message["runtimes"]:
            try:
                module = importlib.import_module(package)
                inside = ".lite.python.interpreter" if package == "tensorflow" else ".interpreter"
                self._runtime = importlib.import_module(package + inside)
                return {"runtime": f"{package.replace('_', '-')} {module.__version__}"}, ()
            except ImportError as error:
                if error.name != package:  # Installed, and broken.
                    failures.append(f"{package}: {error}")
        raise ImportError("; ".join(failures))

    def fork(self, _message: dict[str, Any], _: Any) -> Any:
        """Makes a second worker, for the parent to adopt. It answers too, on the socket that is passed."""
        connection, output = socket.recv_fds(self._connection, 1, 2)[1]
        try:
            if len(os.listdir("/proc/self/task")) > 1:  # noqa: PTH208
                raise RuntimeError("the runtime has started threads, which a fork would lack")
            gc.freeze()  # A collection writes to every object, and so would end the sharing.
            if _fork_orphan():
                os.setpgid(0, 0)
                os.dup2(connection, self._connection.fileno())
                os.dup2(output, 1)
                os.dup2(output, 2)
        finally:
            os.close(connection)
            os.close(output)
        return {"pid": os.getpid()}, ()

    def load(self, message: dict[str, Any], _: Any) -> Any:
        """Takes a model's file, and loads its delegate."""
        file = os.fdopen(socket.recv_fds(self._connection, 1, 1)[1][0], "rb", buffering=0)
        library = message["library"]
        delegates = [self._runtime.load_delegate(library, message["options"])] if library else []
        self.models[message["model"]] = Model(self._runtime, file, delegates, message)
        return {}, ()

    def invoke(self, message: dict[str, Any], inputs: list[Any]) -> Any:
        """Runs one inference."""
        return self.models[message["model"]].invoke(inputs, message["threads"])

    def rebuild(self, message: dict[str, Any], _: Any) -> Any:
        """Has the model's next inference run in a new interpreter."""
        self.models[message["model"]].discard_interpreter()
        return {}, ()

    def unload(self, message: dict[str, Any], _: Any) -> Any:
        """Frees a model."""
        self.models.pop(message["model"], None)
        return {}, ()


def _fork_orphan() -> bool:
    """Forks by way of a child that ends at once. Gives True in the new process."""
    if go_between := os.fork():
        os.waitpid(go_between, 0)
        return False
    with suppress(OSError):
        if not os.fork():
            return True
    os._exit(0)


def tie_to_parent() -> None:
    """Leaves it to the parent to end this process, and dies with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    _LIBC.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    # A crash that repeats must not fill the disk, and when memory runs out this is the process to lose.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:  # noqa: PTH123
        file.write("500")


def main() -> None:
    """Answers messages until the parent hangs up."""
    tie_to_parent()
    channel = Channel(socket.socket(fileno=int(sys.argv[1])))
    worker = Worker(channel.connection)
    with suppress(EOFError, ConnectionError):
        while True:
            message, tensors = channel.receive()
            try:
                answer = getattr(worker, message["do"])(message, tensors)
            except Exception as error:
                answer = {"error": str(error), "kind": type(error).__name__}, ()
            channel.send(*answer)
            del answer, tensors
    worker.models.clear()  # Lets a delegate close its device.
    os._exit(0)


if __name__ == "__main__":
    main()

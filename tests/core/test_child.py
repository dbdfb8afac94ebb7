import os
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from edged.core.child import Child, ChildFailed
from edged.core.errors import InputError
from edged.core.text import read_bytes

either_way = pytest.mark.parametrize("fork", [False, True])


@either_way
def test_the_work_runs_in_another_process_which_then_is_gone(fork):
    pid = Child("it", os.getpid, fork=fork).result()
    assert pid != os.getpid() and not psutil.pid_exists(pid)


@either_way
def test_an_error_arrives_with_its_fields(tmp_path, fork):
    with pytest.raises(InputError, match="cannot read") as raised:
        Child("it", partial(read_bytes, tmp_path / "none", 1), fork=fork).result()
    assert raised.value.file == tmp_path / "none"


@pytest.mark.parametrize(
    ("work", "timeout_s", "words"),
    [
        (partial(time.sleep, 600), 1, "it did not end within 1 s"),
        (partial(os._exit, 1), 60, "it crashed or was killed"),
        (partial(int, "hunter2"), 60, r"it ended in ValueError at child.py:\d+; report this as a bug$"),
    ],
)
def test_a_hang_a_crash_and_a_bug_are_errors(work, timeout_s, words):
    with pytest.raises(ChildFailed, match=words):
        Child("it", work, timeout_s).result()


def test_an_untrusted_child_answers_only_with_built_in_values():
    assert Child("it", lambda: [("a", None)], fork=True).result(trusted=False) == [("a", None)]
    with pytest.raises(ChildFailed):
        Child("it", Path, fork=True).result(trusted=False)

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from edged.config.model import ModelConfig
from edged.core.errors import ModelError, ModelUnavailable
from edged.runtime import edgetpu, hosted, supervisor
from edged.runtime.workers import Workers
from edged.tflite.model_file import read_model
from tests.runtime import tiny
from tests.support import needs
from tests.support.edgetpu import COMPILED
from tests.support.waiting import wait_for

X = {"x": np.zeros((1, 4), np.uint8)}


@pytest.fixture
def compiled(tmp_path):
    return tiny.save(tiny.one_op("edgetpu-custom-op", kind="UINT8"), tmp_path / "m_edgetpu.tflite")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(hosted, "EDGETPU_TIMEOUT_S", 2.0)
    monkeypatch.setattr(hosted, "EDGETPU_OPEN_TIMEOUT_S", 2.0)


def fill(runner):
    return runner.submit(X).result().tensors["y"][0, 0]


def refusal(runner):
    with pytest.raises(ModelUnavailable) as caught:
        runner.wait_ready()
    assert runner.health()["state"] == "failed"
    return str(caught.value)


def replace_library(tpu, body):
    source = f"""
        #include <signal.h>
        #include <stdio.h>
        void *tflite_plugin_create_delegate(char **keys, char **values, int n, void (*report)(char *)) {{
            {body}; return 0;
        }}
        void tflite_plugin_destroy_delegate(void *delegate) {{}}"""
    command = [needs.program("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", tpu.library]
    subprocess.run(command, input=source, text=True, check=True)


def test_compiled_model_runs_on_the_edge_tpu_with_no_setting(load, tpu, runtime):
    tpu.set("fill 7")
    runner = load(needs.shared(COMPILED), **runtime)
    [scores] = runner.submit({"input": np.zeros((1, 128, 128, 3), np.uint8)}).result().tensors.values()
    assert scores.tolist() == [[7] * 1001]
    assert (runner.health()["delegate"], runner.problem) == ("edgetpu", None)


def test_all_names_of_a_device_share_a_worker_that_outlives_each_model(load, tpu, compiled, processes):
    tpu.set("fill 3")
    names = ["auto", "edgetpu", "edgetpu:0", "edgetpu:usb", "edgetpu:usb:0"]
    *others, last = [load(compiled, delegate=name) for name in names]
    [process] = processes()
    descriptors = process.num_fds()
    for runner in others:
        assert fill(runner) == 3
        runner.close()
    assert (fill(last), last.health()["loads"]) == (3, 1)
    assert process.num_fds() < descriptors
    last.close()
    assert not processes()


def test_another_device_has_another_worker(load, tpu, compiled, processes, monkeypatch):
    monkeypatch.delenv("FAKE_EDGETPU_CTL")  # The stand-in then has as many devices as are asked for.
    load(compiled, delegate="edgetpu:usb:0")
    load(compiled, delegate="edgetpu:usb:1")
    assert len(processes()) == 2


def test_bad_new_model_leaves_the_running_one_alone(load, tpu, compiled, tmp_path):
    old = load(compiled)
    tensors = [tiny.tensor(name, [1, 4], "UINT8") for name in "xyz"]
    bad = tiny.model(tensors, [("edgetpu-custom-op", [0], [1]), ("Sharpen", [1], [2])], [0], [2])
    with pytest.raises(ModelError, match="custom op Sharpen"):
        load(tiny.save(bad, tmp_path / "bad.tflite"))
    assert (fill(old), old.health()["loads"]) == (0, 1)


def test_batch_is_refused_without_troubling_the_device(load, tpu, compiled):
    runner = load(compiled)
    assert "shape [1, 4]" in str(runner.submit({"x": np.zeros((2, 4), np.uint8)}).exception())
    assert runner.ready


@pytest.mark.parametrize(
    ("fault", "expected"),
    [("abort", "Aborted"), ("fail", "Failed to execute"), ("hang", "stopped answering")],
)
def test_fault_shows_on_every_model_and_all_return(load, tpu, compiled, impatient, fault, expected):
    runners = [load(compiled), load(compiled)]
    tpu.set(fault)
    with pytest.raises(ModelUnavailable, match=expected):
        fill(runners[0])
    for runner in runners:
        assert expected in runner.problem
        assert runner.delegate is None
        with pytest.raises(ModelUnavailable):
            runner.submit(X)
    tpu.set("fill 9")
    wait_for(lambda: all(runner.ready for runner in runners))
    assert [(fill(runner), runner.problem) for runner in runners] == [(9, None)] * 2


def test_hung_opening_shows_on_every_model_and_all_return(load, tpu, compiled, impatient):
    tpu.set("hangload")
    runners = [load(compiled, wait=False), load(compiled, wait=False)]
    assert all("stopped answering" in refusal(runner) for runner in runners)
    tpu.plug()
    wait_for(lambda: all(runner.ready for runner in runners))


def test_first_opening_may_take_longer_than_an_inference(load, tpu, compiled, monkeypatch):
    monkeypatch.setattr(hosted, "EDGETPU_TIMEOUT_S", 2.0)
    tpu.set("slowload 3")
    assert load(compiled).health()["loads"] == 1


def test_forbidden_usb_device_is_named_without_asking_the_library(load, tpu, compiled, monkeypatch):
    monkeypatch.setattr(supervisor, "DEVICE_RETRY_S", 0.05)
    tpu.set("hangload")
    tpu.node.unlink()  # As in a container. Root may open any node that it can see.
    runner = load(compiled, wait=False)
    assert "no permission" in refusal(runner)
    assert "cable" not in runner.problem
    tpu.plug()
    wait_for(lambda: runner.ready)


def test_unplugged_device_is_awaited_in_one_worker(load, tpu, compiled, processes, runtime, monkeypatch):
    monkeypatch.setattr(supervisor, "DEVICE_RETRY_S", 0.05)
    tpu.unplug()
    runner = load(compiled, wait=False, **runtime)
    assert "no Edge TPU is found" in refusal(runner)
    waiting = processes()
    tpu.plug(fill=4)
    wait_for(lambda: runner.ready)
    assert (fill(runner), processes()) == (4, waiting)


def test_device_in_use_is_taken_once_it_is_free(load, tpu, compiled):
    with Workers() as other:
        other.open(read_model(compiled), ModelConfig(path=compiled)).wait_ready()
        runner = load(compiled, wait=False)
        assert "in use by" in refusal(runner)
    wait_for(lambda: runner.ready)


def test_missing_library_is_named_and_used_once_installed(load, tpu, compiled):
    aside = tpu.library.rename(tpu.library.with_name("aside"))
    runner = load(compiled, wait=False, delegate={"library": str(tpu.library)})
    assert "install the package libedgetpu1-std" in refusal(runner)
    assert "libedgetpu.so.1 is not installed" in runner.problem
    aside.rename(tpu.library)
    wait_for(lambda: runner.ready)


def test_library_that_segfaults_is_a_mismatch(load, tpu, compiled):
    replace_library(tpu, "raise(SIGSEGV)")
    error = refusal(load(compiled, wait=False))
    assert "does not match ai-edge-litert" in error


@pytest.mark.parametrize(
    ("delegate", "option"),
    [
        ("edgetpu:usb:1", "device=usb:1"),
        ("edgetpu:2", "device=:2"),
        ("edgetpu:pci", "device=pci"),
        ({"library": "libedgetpu.so.1", "options": {"Performance": "Low"}}, "Performance=Low"),
    ],
)
def test_options_reach_the_library_and_its_last_output_is_told(load, tpu, compiled, delegate, option):
    replace_library(tpu, 'fprintf(stderr, "F 12:00 usb.cc:9] %s=%s", keys[0], values[0]); raise(SIGABRT)')
    assert f"(Aborted): {option}." in refusal(load(compiled, wait=False, delegate=delegate))


def test_uncompiled_model_runs_on_the_cpu_and_says_why(load, tpu):
    runner = load(tiny.MADE / "tabular.tflite", delegate="edgetpu")
    assert (runner.ready, runner.delegate) == (True, "cpu")
    assert "not compiled for the Edge TPU" in runner.problem


def test_compiled_model_is_refused_on_the_cpu(load, compiled):
    with pytest.raises(ModelError, match="cannot run on the CPU"):
        load(compiled, delegate="cpu")


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_pcie_devices_are_numbered_before_usb_ones(tpu):
    write(tpu.root, {"sys/class/apex/apex_0/dev": "120:0", "dev/apex_0": ""})
    assert [edgetpu.position(name) for name in ("", "pci:0", "usb", "usb:0", ":1")] == [0, 0, 1, 1, 1]
    assert edgetpu.diagnose("usb:1") == (
        "no Edge TPU is found at usb:1; set `delegate` to edgetpu:pci:0 or edgetpu:usb:0"
    )


def test_pcie_card_without_its_driver_is_told_apart(tpu):
    tpu.unplug()
    card = "sys/bus/pci/devices/0000:01:00.0"
    write(tpu.root, {f"{card}/vendor": "0x1ac1\n", f"{card}/device": "0x089a\n"})
    assert "has no driver" in edgetpu.diagnose("")


def test_process_that_holds_the_device_is_named(tpu):
    write(tpu.root, {"proc/412/comm": "frigate\n", "proc/412/fd/0": ""})
    (tpu.root / "proc/412/fd/7").symlink_to(tpu.node)
    assert "in use by process 412 (frigate)" in edgetpu.diagnose("")


def test_forbidden_device_names_its_group(monkeypatch):
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write(root, {"sys/class/apex/apex_0/dev": "120:0", "dev/apex_0": ""})
        root.chmod(0o755)
        (root / "dev/apex_0").chmod(0)
        monkeypatch.setenv("EDGED_DEVICE_ROOT", folder)
        os.seteuid(user or 65534)  # Nothing is forbidden to root.
        try:
            advice = edgetpu.diagnose("")
        finally:
            os.seteuid(user)
    assert "no permission to open" in advice
    assert "group apex" in advice

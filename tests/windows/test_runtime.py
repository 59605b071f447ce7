"""The runtime check against the x64 wheel, which holds the HTP compiler and simulator and no GPU library."""

import ctypes.util
import json
import os
import platform
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from tests.bundle import build
from tests.helpers import GOOD, ISLAND, parse, run_cli, save
from tests.runtime_check.support import FAKE_RUNTIME, HANGS, conv, eventually, with_weights
from tests.windows.support import program

pytestmark = [
    pytest.mark.usefixtures("workdir"),
    pytest.mark.skipif(platform.machine() != "AMD64", reason="needs the x64 wheel"),
]
QUICK = ("--runtime-check", "--runs=1", "--format=json")


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The temporary folder of a user whose name the code page cannot spell. Nothing may stay in it."""
    folder = tmp_path / "张 三"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


def checked(*arguments):
    run = run_cli(*arguments, *QUICK)
    assert "error" not in run.err
    return run.results[0]


def test_a_backend_that_never_started_is_unavailable():
    run = run_cli(save(conv()), "--target=qnn-gpu", *QUICK)
    (result,) = run.results
    assert (run.code, result["runtime"]["outcome"], result["findings"]) == (2, "unavailable", [])
    assert "did not start: Unable to load backend" in run.err


def test_quoted_log_lines_are_readable():
    model = parse(ISLAND)
    model.graph.node[1].name = "岛"
    runtime = checked(save(model), "--session-option=session.disable_cpu_ep_fallback=1")["runtime"]
    assert runtime["outcome"] == "failed"
    assert runtime["log"] == ["Unsupported nodes in QNN EP: { name: 岛, type: Hardmax }"]


def test_the_saved_files_may_have_any_name():
    model = Path("模型 é/网络.onnx")
    model.parent.mkdir()
    onnx.save(conv(), model, save_as_external_data=True, location="权重.bin")
    flags = ("--save-context=上下文", "--save-dlc=上下文", "--profile=basic", "--save-profile=上下文")
    runtime = checked(model, *flags)["runtime"]
    assert (runtime["outcome"], runtime["device"]) == ("ok", "simulator")
    assert {path.suffix for path in Path("上下文").iterdir()} >= {".onnx", ".bin", ".dlc", ".csv"}
    again = checked("上下文/网络_sc8380xp_ctx.onnx", "--reference", model)
    assert (again["runtime"]["outcome"], again["findings"]) == ("ok", [])


def test_a_fix_is_verified_against_the_users_samples():
    model = Path("模型/网络.onnx")
    model.parent.mkdir()
    text = "model (float[n,512] x) => (float[n,8] y) { a = MatMul(x, w) y = Softsign(a) }"
    onnx.save(with_weights(text, w=(512, 8)), model, save_as_external_data=True, location="权重.bin")
    np.save("样本.npy", np.ones((1, 512), np.float32))
    result = checked(model, "--fix", "--dim=n=1", "--inputs", f"x={Path('样本.npy').absolute()}")
    assert (result["runtime"]["outcome"], result["findings"]) == ("ok", [])
    assert {path.name for path in model.parent.iterdir()} == {
        "网络.onnx",
        "权重.bin",
        "网络.qnn.onnx",
        "网络.qnn.onnx.data",
    }


def test_a_wrong_output_is_traced_and_its_repro_saved():
    text = "model (float[1,8] x) => (float[1,8] y) <float k = {1000}> { a = Mul(x, k) b = Mul(a, a) y = Sqrt(b) }"
    result = checked(save(text), "--save-repro=复现")
    assert "wrong-output" in {finding["rule"] for finding in result["findings"]}
    assert {path.suffix for path in Path("复现").iterdir()} == {".onnx", ".npz"}


def compile_here(model, ep_options, session_options):
    """Stands in for `tools.oracle.ask`, which forks."""
    import onnxruntime as ort
    import onnxruntime_qnn

    if not any(device.ep_name == "QNNExecutionProvider" for device in ort.get_ep_devices()):
        ort.register_execution_provider_library("QNNExecutionProvider", onnxruntime_qnn.get_library_path())
    options = ort.SessionOptions()
    for entry in session_options.items():
        options.add_session_config_entry(*entry)
    devices = [device for device in ort.get_ep_devices() if device.ep_name == "QNNExecutionProvider"]
    options.add_provider_for_devices(devices, {"backend_type": "htp", "soc_model": "60", **ep_options})
    ort.InferenceSession(model.SerializeToString(), options, enable_fallback=0)
    return SimpleNamespace(session="ok")


def test_a_compiled_bundle_is_checked(monkeypatch):
    """GenAI needs bcryptprimitives.dll, which Wine 8 lacks. That is no fault of the bundle."""
    monkeypatch.setattr(build, "ask", compile_here)
    bundle = build.build(Path("llm"), on_npu=True).rename("语言模型")
    assert run_cli(bundle).code == 0
    run = run_cli(bundle, "--select=failed-generation", *QUICK)
    config = run.results[-1]
    expected = (0, "ok") if ctypes.util.find_library("bcryptprimitives") else (2, "unavailable")
    assert (run.code, config["runtime"]["outcome"], config["findings"]) == (*expected, []), run.err


def test_the_compiler_for_windows_gives_no_estimate():
    run = run_cli(save(GOOD), "--estimate")
    assert (run.code, "gives no estimate on this machine; use x86-64 Linux" in run.err) == (2, True)


@pytest.fixture
def hanging(tmp_path, monkeypatch):
    """Makes the worker import a runtime that hangs, and returns the file that will list its processes."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(FAKE_RUNTIME), os.environ.get("PYTHONPATH", "")]))
    monkeypatch.setenv("FAKE_RUNTIME_RECORDS", str(tmp_path))
    return tmp_path / "pids.json"


def survivors(record):
    import _winapi

    alive = []
    for pid in json.loads(record.read_text()):
        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError:
            continue
        alive += [pid] if _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT else []
        _winapi.CloseHandle(handle)
    return alive


def test_a_hang_is_ended_at_the_deadline(hanging):
    for seconds in (4, 16, 64):  # a busy machine may need longer to get as far as the hang
        runtime = checked(save(HANGS), f"--timeout={seconds}")["runtime"]
        if hanging.exists():
            break
    assert (runtime["outcome"], runtime["phase"]) == ("timeout", "create")
    assert eventually(lambda: not survivors(hanging))


def test_nothing_outlives_a_check_that_is_killed(hanging, temporary):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([program(), save(HANGS), "--runtime-check"], **quiet) as process:
        assert eventually(hanging.exists, 120)
        assert len(survivors(hanging)) == 4
        process.kill()
    assert eventually(lambda: not survivors(hanging) and not list(temporary.iterdir()))

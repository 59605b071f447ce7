"""Zero-copy IO, with the provider's real allocator. Only the driver's library beneath it is a stand-in."""

import shutil
import subprocess

import pytest

from qnnlint.report.runtime_lines import runtime_lines
from tests.helpers import findings_of
from tests.runtime_check.support import STAND_INS, check

pytestmark = pytest.mark.compiler
MEMHANDLE = {"ep_options": {"enable_htp_shared_memory_allocator": "1", "soc_model": "60"}}
RELU = "net (float[2,8] x) => (float[2,8] y) { y = Relu(x) }"


@pytest.fixture
def snapdragon(tmp_path, monkeypatch):
    """Makes the check take this machine for a device."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "libcdsprpc.so", STAND_INS / "rpcmem.c"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("PROCESSOR_IDENTIFIER", "ARMv8 (64-bit) Family 8 Model 1, Qualcomm Technologies Inc")


def test_the_simulator_says_that_nothing_was_bound():
    result = check(RELU, MEMHANDLE)
    assert (result.runtime["memhandle"]["bound"], result.errors) == ([], ())
    assert "no shared memory was bound" in dict(runtime_lines(result.runtime))["memhandle"]


def test_the_provider_takes_the_bound_buffers_for_memhandles(snapdragon):
    """It registers only shared memory with the backend, which is a call that the simulator refuses."""
    result = check(RELU, MEMHANDLE)
    memhandle = result.runtime["memhandle"]
    assert (memhandle["bound"], memhandle["timings"]) == (["x", "y"], None)
    assert "memRegister" in result.errors[0].message
    assert result.runtime["outcome"] == "ok"
    assert result.runtime["outputs"][0]["cosine"] > 0.999


@pytest.mark.slow
def test_both_times_are_reported_and_the_budget_is_for_the_bound_runs(snapdragon):
    on_cpu = "net (float[2,8] x, float[0] none) => (float[2,8] y, float[0] z) { y = Hardmax(x) z = Hardmax(none) }"
    result = check(on_cpu, MEMHANDLE, runs=3, latency_budget=1e-6)
    memhandle = result.runtime["memhandle"]
    assert (memhandle["bound"], memhandle["timings"]["runs"], result.errors) == (["x", "y"], 3, ())
    assert "in ordinary memory" in dict(runtime_lines(result.runtime))["memhandle"]
    assert "in shared memory" in findings_of(result, "excessive-latency")[0].message


@pytest.mark.slow
def test_a_session_that_writes_a_context_has_no_allocator_on_a_device_either(snapdragon):
    result = check(RELU, MEMHANDLE | {"session_options": {"ep.context_enable": "1"}})
    assert (result.runtime["memhandle"]["bound"], result.errors) == ([], ())
    assert "ep.context_enable=1" in result.runtime["memhandle"]["reason"]

import json
import os
import signal
import subprocess
import sys
import time

import pytest

import qnnlint
from qnnlint import RuntimeSettings
from qnnlint.model.load import load_graph
from qnnlint.placement.predict import place
from qnnlint.runtime_check.backend_start import failure_to_start
from qnnlint.runtime_check.check import observe
from qnnlint.runtime_check.host import connect
from qnnlint.runtime_check.running import Run, Runner
from qnnlint.target import Target
from tests.helpers import GOOD, findings_of, parse, run_cli, save
from tests.runtime_check.support import HANGS, check, eventually, survivors, with_weights

QUANTISED = """
model (float[1,8] x) => (float[1,8] y) <float s = {0.1}, uint8 z = {128}> {
    q = QuantizeLinear(x, s, z)
    d = DequantizeLinear(q, s, z)
    [relu] r = Relu(d)
    rq = QuantizeLinear(r, s, z)
    y = DequantizeLinear(rq, s, z)
}"""


def test_a_child_that_ignores_sigterm_is_ended_at_the_deadline(fake_runtime, scratch):
    result = check(HANGS, timeout=3)
    since_the_hang = time.time() - (fake_runtime / "pids.json").stat().st_mtime
    assert (result.runtime["outcome"], result.runtime["phase"]) == ("timeout", "create")
    assert 2 < since_the_hang < 3 + 2
    assert survivors(fake_runtime) == []
    assert list(scratch.iterdir()) == []
    assert result.placement.session == "fails"
    assert "session creation did not finish within 3 s" in findings_of(result, "runtime-timeout")[0].message


@pytest.mark.compiler
@pytest.mark.slow
def test_a_real_compilation_is_ended_at_the_deadline(scratch):
    layers = "".join(f"t{n + 1} = Conv<pads = [1, 1, 1, 1]>(t{n}, w) " for n in range(300))
    slow = with_weights(f"slow (float[1,64,512,512] t0) => (float[1,64,512,512] t300) {{ {layers} }}", w=(64, 64, 3, 3))
    moments = []
    graph, target, settings = load_graph(slow), Target(), RuntimeSettings(timeout=4)
    result = observe(slow, graph, target, place(graph, target), settings, lambda _: moments.append(time.monotonic()))
    assert (result.stop.outcome, result.stop.phase) == ("timeout", "create")
    assert time.monotonic() - moments[-1] < 4 + 2
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_check(fake_runtime, scratch, tmp_path, ending):
    start = "import signal; signal.signal(2, signal.default_int_handler); from qnnlint.cli import run; run()"
    command = [sys.executable, "-c", start, save(HANGS, tmp_path / "model.onnx"), "--runtime-check"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)
    assert eventually((fake_runtime / "pids.json").exists)
    os.killpg(process.pid, ending)
    assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert eventually(lambda: not survivors(fake_runtime) and not list(scratch.iterdir()))


@pytest.mark.slow
def test_a_hang_is_cut_down_when_asked(fake_runtime):
    result = check(HANGS.replace("[neg] y = Neg(b)", "").replace("b = Tanh", "y = Tanh"), timeout=3, search_seconds=90)
    assert findings_of(result, "runtime-timeout")[0].nodes == ("tanh",)


@pytest.mark.slow
def test_slow_nodes_are_not_blamed_for_a_hang(fake_runtime, monkeypatch):
    monkeypatch.setenv("FAKE_RUNTIME_SECONDS", "3.5")
    result = check(GOOD.replace("Relu", "Tanh"), timeout=3, search_seconds=90)
    assert (result.runtime["outcome"], result.runtime["culprit"]) == ("timeout", None)
    assert "slow rather than hung" in result.runtime["notes"][0]


def test_a_known_hang_is_skipped_unless_forced(fake_runtime):
    skipped = check(QUANTISED, {"target": "qnn-gpu"})
    assert (skipped.runtime["outcome"], skipped.errors) == ("skipped", ())
    assert not (fake_runtime / "options.json").exists()
    forced = check(QUANTISED, {"target": "qnn-gpu"}, run_anyway=True)
    assert (forced.runtime["outcome"], forced.runtime["device"]) == ("ok", "gpu")
    assert forced.placement.session == "ok"
    assert any("did not happen" in finding.message for finding in findings_of(forced, "wrong-prediction"))


def test_a_device_is_chosen_and_given_no_simulator_options(fake_runtime, workdir, capfd):
    run = run_cli(save(GOOD), "--runtime-check", "--memhandle", "--latency-budget", "1", "--format", "json")
    asked = json.loads((fake_runtime / "options.json").read_text())
    assert run.results[0]["runtime"]["device"] == "npu"
    assert asked["devices"] == ["NPU"]
    assert asked["provider"]["enable_htp_shared_memory_allocator"] == "1"
    assert "soc_model" not in asked["provider"]
    assert "ep.context_enable" not in asked["session"]
    assert "excessive-latency" in [finding["rule"] for finding in run.results[0]["findings"]]
    assert "native noise" not in "".join(capfd.readouterr())


def test_a_missing_extra_is_unavailable(workdir, monkeypatch):
    (workdir / "sitecustomize.py").write_text("import sys; sys.modules['onnxruntime'] = None")
    monkeypatch.setenv("PYTHONPATH", str(workdir))
    run = run_cli(save(GOOD), "--runtime-check", "--format", "json")
    assert (run.code, run.results[0]["runtime"]["outcome"]) == (2, "unavailable")
    assert "qnnlint[runtime]" in run.results[0]["errors"][0]["message"]


@pytest.mark.compiler
@pytest.mark.parametrize("flags", [("--target", "qnn-gpu"), ("--ep-option", "soc_model=999")])
def test_a_backend_that_does_not_start_is_unavailable(workdir, flags):
    run = run_cli(save(GOOD), "--runtime-check", "--format", "json", *flags)
    runtime = run.results[0]["runtime"]
    assert (run.code, runtime["outcome"], runtime["device"], runtime["timings"]) == (2, "unavailable", None, None)
    assert "the QNN backend did not start" in run.results[0]["errors"][0]["message"]


@pytest.mark.compiler
@pytest.mark.parametrize("flags", [(), ("--session-option=session.disable_cpu_ep_fallback=1",)])
def test_a_backend_that_does_not_start_is_found_without_the_log(workdir, monkeypatch, flags):
    (workdir / "sitecustomize.py").write_text("import os; os.dup2(os.open(os.devnull, os.O_WRONLY), 2)")
    monkeypatch.setenv("PYTHONPATH", str(workdir))
    run = run_cli(save(GOOD), "--runtime-check", "--format=json", "--target=qnn-gpu", *flags)
    assert (run.code, run.results[0]["runtime"]["outcome"]) == (2, "unavailable")
    assert "did not start: it does not take even a lone Sigmoid" in run.err


@pytest.mark.compiler
@pytest.mark.parametrize("soc", ["x-elite", "QCS6490"])
def test_a_backend_that_takes_no_node_of_a_model_has_started(soc):
    settings, target = RuntimeSettings(), qnnlint.lint(parse(GOOD), soc=soc).target
    with connect(settings) as host:
        assert failure_to_start(Runner(host, settings), target, Run(facts={"create_seconds": 1})) is None

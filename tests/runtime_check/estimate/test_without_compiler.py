"""The parts of `--estimate` that need no compiler."""

from pathlib import Path

import pytest

import qnnlint
from qnnlint.runtime_check.estimate.schedule import Kernel, critical_path
from tests.helpers import lint_text, parse, run_cli, save

RELU = "model (float[1,8] x) => (float[1,8] y) { y = Relu(x) }"


@pytest.fixture
def no_child(monkeypatch):
    monkeypatch.setattr("qnnlint.runtime_check.estimate.estimator.local_runner", lambda _: pytest.fail("it compiled"))


def test_only_the_flag_starts_the_compiler(workdir, no_child):
    Path("qnnlint.yaml").write_text("latency-budget: 0.001\nmax-latency-growth: 2%\n")
    run = run_cli(save(RELU), "--format", "json")
    assert (run.code, run.results[0]["estimate"]) == (0, None)


@pytest.mark.parametrize(
    ("model", "arguments", "reason"),
    [
        (RELU, {"target": "qnn-gpu"}, "GPU"),
        (RELU.replace("[1,8]", "[n,8]"), {}, "no node runs on the NPU"),
        (RELU.replace("Relu", "Hardmax"), {"session_options": {"session.disable_cpu_ep_fallback": "1"}}, "fails"),
    ],
)
def test_where_there_is_no_estimate_it_says_why(model, arguments, reason):
    estimate = lint_text(model, estimate=True, **arguments).estimate
    assert (estimate["cycles"], estimate["latency_ms"], estimate["complete"]) == (None, None, False)
    assert reason in estimate["evidence"]


def test_a_stand_in_that_takes_more_than_the_chip_gives_no_figures(no_child):
    model = """model (float[1,8] x) => (float[1,8] y) <float s = {0.1}, uint8 z = {0}> {
        e = Exp(x) q = QuantizeLinear(e, s, z) d = DequantizeLinear(q, s, z)
        r = Tanh(d) q2 = QuantizeLinear(r, s, z) y = DequantizeLinear(q2, s, z) }"""
    result = qnnlint.lint(parse(model), soc="QCS6490", estimate=True)
    assert result.estimate["cycles"] is None
    assert "otherwise than QCS6490" in result.errors[0].message


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--latency-budget 2", "needs --runtime-check or --estimate"),
        ("--estimate --latency-budget 0", "above 0"),
        ("--estimate --latency-budget nan", "above 0"),
        ("--estimate --max-latency-growth 2%", "needs --estimate and --compare"),
        ("--estimate --compare model.onnx --max-latency-growth 5", "such as 5%"),
        ("--estimate --remote host", "needs --runtime-check"),
    ],
)
def test_wrong_flags_are_refused(workdir, no_child, flags, complaint):
    run = run_cli(save(RELU), *flags.split())
    assert run.code == 2
    assert complaint in run.err


@pytest.mark.parametrize("arguments", [{"latency_budget": 2}, {"estimate": True, "max_latency_growth": "2%"}])
def test_a_budget_that_nothing_would_check_is_refused(arguments):
    with pytest.raises(qnnlint.UsageError, match="needs"):
        qnnlint.lint(parse(RELU), **arguments)


def test_work_that_is_hidden_behind_other_work_costs_nothing():
    first, hidden, fetch, last = Kernel(50, 0, op=1), Kernel(30, 10, op=2), Kernel(80, 50, op=3), Kernel(100, 86, op=4)
    assert critical_path([last, hidden, first, fetch]) == {1: 50, 3: 36, 4: 14}

"""The estimate of 8-bit rounding: what it charges, and that a model which it warns of is really wrong."""

import numpy as np
import onnx
import pytest

import qnnlint
from qnnlint.qnn.examples import Examples
from tests.helpers import run_cli, save
from tools.defects import build
from tools.differential.graphs.quantiser import quantise_with

RULE = "coarse-activations"
ROOT = "s{n} = Mul({x}, {x}); v{n} = ReduceMean<axes = [-1]>(s{n}); e{n} = Add(v{n}, epsilon); r{n} = Sqrt(e{n})"
NORMS = {
    "one op": "n{n} = LayerNormalization({x}, gain)",
    "divided": ROOT + "; n{n} = Div({x}, r{n})",
    "by a reciprocal": ROOT + "; i{n} = Reciprocal(r{n}); n{n} = Mul({x}, i{n})",
    "by one over the root": ROOT + "; i{n} = Div(one, r{n}); n{n} = Mul(i{n}, {x})",
}
WIDTH = 512


def severities(model):
    return [finding.severity for finding in qnnlint.lint(model, select=[RULE]).findings]


def stack(norm, depth, *, outlier=60.0, activations="QUInt8"):
    """Norms in a row, quantised on rows of which one has a huge element."""
    nodes = "; ".join(NORMS[norm].format(n=n, x=f"n{n - 1}" if n else "x") for n in range(depth))
    declared = (f"float[{WIDTH}] gain = {{{'1, ' * (WIDTH - 1)}1}}", "float epsilon = {1e-5}", "float one = {1}")
    constants = ", ".join(each for each in declared if each.split()[1] in nodes)
    model, feeds = build(Examples(f"float[8,{WIDTH}] x", nodes, constants, opset="17"))
    feeds["x"][0, 0] = outlier
    return quantise_with(model, [feeds], activation_type=activations, weight_type="QUInt8", per_channel=False)


def separable(spread, tail=""):
    """A depthwise Conv that brings channels of unlike sizes back to one size: in float, quantised, and an input."""
    nodes = f"y = Conv<group = 16, pads = [1, 1, 1, 1]>(x, w){tail}"
    model, feeds = build(Examples("float[1,16,8,8] x", nodes, "float[16,1,3,3] w"))
    sizes = np.geomspace(1, 1 / spread, 16, dtype=np.float32)
    weights = np.random.default_rng(0).choice(np.float32([-1, 1]), (16, 1, 3, 3)) / sizes.reshape(16, 1, 1, 1)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights, "w"))
    feeds = {"x": feeds["x"] * sizes.reshape(1, 16, 1, 1)}
    return model, quantise_with(model, [feeds], activation_type="QUInt8", weight_type="QInt8", per_channel=True), feeds


def gates(step, op="Gelu"):
    lines = (f"a{n} = QDQ<uint8, {step}, 128>({f'g{n - 1}' if n else 'x'}); g{n} = {op}(a{n})" for n in range(3))
    return build(Examples("float[4,8] x", "; ".join(lines) + f"; y = QDQ<uint8, {step}, 128>(g2)"))[0]


@pytest.mark.parametrize("norm", NORMS)
def test_norms_with_outliers_add_up_however_they_are_spelt(norm):
    assert [severities(stack(norm, depth)) for depth in (1, 3, 6)] == [[], ["note"], ["warning"]]


def test_norms_without_outliers_or_in_16_bits_are_quiet():
    assert severities(stack("one op", 12, outlier=0)) == []
    assert severities(stack("one op", 12, activations="QUInt16")) == []


@pytest.mark.slow
@pytest.mark.parametrize(("spread", "is_wrong"), [(3, False), (150, True)])
def test_the_estimate_agrees_with_the_measured_loss_which_then_replaces_it(workdir, spread, is_wrong):
    original, quantised, feeds = separable(spread)
    assert severities(quantised) == ["warning"] * is_wrong
    np.savez("sample.npz", **feeds)
    flags = ("--reference", save(original, "float.onnx"), "--inputs", "sample.npz", "--format", "json")
    findings = run_cli(save(quantised), *flags).results[0]["findings"]
    assert [each["rule"] for each in findings if each["severity"] != "note"] == ["quantisation-loss"] * is_wrong


def test_a_global_pool_averages_some_of_the_error_away():
    assert severities(separable(30)[1]) == ["warning"]
    assert severities(separable(30, "; z = GlobalAveragePool(y)")[1]) == ["note"]


def test_only_coarse_steps_into_a_gate_count():
    assert [severities(gates(step)) for step in (0.4, 1.2)] == [[], ["warning"]]


@pytest.mark.slow
def test_a_fix_that_looks_the_gates_up_in_tables_does_not_hide_the_loss(workdir):
    run_cli(save(gates(1.2, "Erf")), "--fix", "--output-model", "fixed.onnx")
    fixed = onnx.load("fixed.onnx")
    assert all(node.op_type != "Erf" for node in fixed.graph.node)
    assert severities(fixed) == ["warning"]

"""Fixes and findings that depend on where a layer's weights are held, and on channels that pruning has left."""

import numpy as np
import onnx
import pytest

import qnnlint
from qnnlint.config.settings import Settings
from qnnlint.fix import fix_file
from qnnlint.model.load import load_graph
from qnnlint.qnn.examples import Examples
from qnnlint.target import make_target
from tests.helpers import findings_of, save
from tools import defects
from tools.differential.graphs.quantiser import quantise_with
from tools.fix_rate import run_forked
from tools.provider_changes.builder import Builder
from tools.sweep.comparison import relative_error

pytestmark = pytest.mark.compiler

PRUNED = np.array([1, 1, 1e-30, 1, 1, 1, 1e-12, 1]).reshape(8, 1, 1, 1)


def two_layers(form="float32", first=1.0, second=1.0):
    """Two Convs with a Relu between them. Each weight is multiplied by `first` or `second`."""
    b = Builder(form)
    x = b.input(1, 8, 6, 6)
    for number, factor in enumerate((first, second)):
        weight = b.weight(b.normal(8, 8, 3, 3) / 8 * factor, axis=0)
        x = b.layer("Conv", x, weight, b.bias(b.normal(8) / 4 * np.ravel(first if number == 0 else 1), x, weight))
        x = b.layer("Relu", x)
    b.output(x)
    return b


def as_paddle_exports(model):
    constants = [onnx.helper.make_node("Constant", [], [each.name], value=each) for each in model.graph.initializer]
    nodes = [*constants, *model.graph.node]
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "paddle", model.graph.input, model.graph.output))
    return model


def fix(workdir, model, soc=60, **options):
    fixed = workdir / "fixed.onnx"
    result = fix_file(save(model), fixed, make_target(soc=soc), Settings(), run=run_forked, **options)
    assert (result.errors, result.fixes["rolled_back"]) == ((), [])
    return result, onnx.load(fixed)


def quantised(model, b):
    return quantise_with(model, [b.feeds], activation_type="QUInt8", weight_type="QUInt8", per_channel=False)


def stored_types(model):
    graph = load_graph(model)
    return {graph.producer(x).input(0).dtype for conv in graph.nodes_of("Conv") for x in conv.inputs[1:]}


def test_constants_that_are_lifted_before_quantisation_become_integers(workdir):
    b = two_layers()
    result, lifted = fix(workdir, as_paddle_exports(b.model()))
    assert [entry["id"] for entry in result.fixes["applied"]] == ["lift-constants"]
    model = quantised(lifted, b)
    assert stored_types(model) == {"uint8", "int32"}
    assert {finding.rule for finding in qnnlint.lint(model).findings} == {"io-quantisation-on-cpu"}


def test_constants_that_were_quantised_as_activations_are_stored_exactly(workdir, simulator):
    b = two_layers()
    model = quantised(as_paddle_exports(b.model()), b)
    before = qnnlint.lint(model)
    (finding,) = findings_of(before, "constant-node-weights")
    assert "2 layers will run in float, for want of an int32 bias" in finding.details
    assert findings_of(before, "float-island") == []
    result, fixed = fix(workdir, model)
    assert {finding.rule for finding in result.findings} == {"io-quantisation-on-cpu"}
    assert stored_types(fixed) == {"uint8", "int32"}
    assert fixed.ByteSize() < 0.6 * model.ByteSize()
    (expected,) = simulator.cpu(model, b.feeds).outputs
    np.testing.assert_array_equal(simulator.cpu(fixed, b.feeds).outputs[0], expected)
    assert relative_error(expected, simulator.htp(fixed, b.feeds).outputs[0]) < 0.03


def test_quantised_scales_of_a_resize_stop_the_cpu_and_leave_htp_right(simulator):
    example = Examples("float[1,8,6,6] x", 'y = Resize<mode = "linear">(x, "", k)', "float[4] k = {1, 1, 4, 4}")
    model, feeds = defects.build(example)
    (expected,) = simulator.cpu(model, feeds).outputs
    options = {"activation_type": "QUInt8", "weight_type": "QUInt8", "per_channel": False}
    assert findings_of(qnnlint.lint(quantise_with(model, [feeds], **options)), "constant-node-weights") == []
    model = quantise_with(as_paddle_exports(model), [feeds], **options)
    result = qnnlint.lint(model)
    (finding,) = findings_of(result, "constant-node-weights")
    assert "scales of Resize" in finding.message
    assert {each.severity for each in result.findings} == {"note"}
    assert simulator.cpu(model, feeds).phase == "run"
    assert relative_error(expected, simulator.htp(model, feeds).outputs[0]) < 0.03


def test_the_quantiser_of_fix_gives_pruned_channels_scales_that_htp_can_apply(workdir, simulator):
    b = two_layers(first=PRUNED)
    result, fixed = fix(workdir, b.model(), soc=93, unsafe=True)
    assert {entry["id"] for entry in result.fixes["applied"]} == {"quantise"}
    assert {finding.rule for finding in result.findings} == {"io-quantisation-on-cpu"}
    assert stored_types(fixed) == {"int8", "int32"}
    (expected,) = simulator.cpu(b.model(), b.feeds).outputs
    assert relative_error(expected, simulator.htp(fixed, b.feeds, 93).outputs[0]) < 0.03


@pytest.mark.parametrize(("second", "severity"), [(1.0, "warning"), (PRUNED.reshape(8, 1, 1), "note")])
def test_stray_values_in_a_pruned_channel_matter_only_if_the_next_layer_reads_them(simulator, second, severity):
    b = two_layers("uint16", PRUNED.clip(1e-8), second)
    (finding,) = findings_of(qnnlint.lint(b.model()), "miscomputed-op")
    assert (finding.cause, finding.severity) == ("vanishing-weight-scale", severity)
    error = relative_error(simulator.cpu(b.model(), b.feeds).outputs[0], simulator.htp(b.model(), b.feeds).outputs[0])
    assert (error > 0.05) == (severity == "warning")

"""Provider options that move ops between the CPU and the target."""

import json

import pytest

from qnnlint.model.load import load_graph
from qnnlint.placement.predict import place
from qnnlint.target import make_target
from tests.helpers import parse
from tools.oracle import ask

QUANTISED = """g (float[4] x) => (float[4] y) <float scale = {0.1}, uint8 zero = {0}> {
    [first] a = QuantizeLinear(x, scale, zero)
    b = DequantizeLinear(a, scale, zero)
    c = Abs(b)
    d = QuantizeLinear(c, scale, zero)
    [last] y = DequantizeLinear(d, scale, zero)
}"""
SCALED_SOFTMAX = """g (float[2,4] x) => (float[2,4] y) <float factor = {0.3}> {
    [scale] a = Mul(x, factor)
    y = Softmax(a)
}"""
CUSTOM = """<ir_version: 10, opset_import: ["": 21, "mine": 1]>
g (float[4] x) => (float[4] y) { [own] y = mine.Increment(x) }"""


def on_cpu(text, **options):
    placement = place(load_graph(parse(text)), make_target(ep_options=options))
    return {node.name: why.cause for node, why in placement.cpu_nodes.items()}


@pytest.fixture
def mul_on_cpu(tmp_path):
    path = tmp_path / "affinity.json"
    path.write_text(json.dumps({"op_type": {"Mul": "cpu"}}))
    return {"op_affinity": str(path)}


def test_quantisation_at_the_edges_is_offloaded_unless_turned_off():
    assert on_cpu(QUANTISED) == {"first": "io-offload", "last": "io-offload"}
    assert on_cpu(QUANTISED, offload_graph_io_quantization="0") == {}


def test_affinity_pins_an_op_and_stops_its_fusion(mul_on_cpu):
    assert on_cpu(SCALED_SOFTMAX) == {}
    assert on_cpu(SCALED_SOFTMAX, **mul_on_cpu) == {"scale": "op-affinity"}


def test_an_op_from_the_users_package_is_not_unsupported():
    assert "own" in on_cpu(CUSTOM)
    assert on_cpu(CUSTOM, op_packages="Increment:libIncrement.so:IncrementInterfaceProvider") == {}


@pytest.mark.compiler
def test_the_provider_agrees(mul_on_cpu):
    assert dict(ask(parse(QUANTISED)).cpu).keys() == {"first", "last"}
    assert ask(parse(QUANTISED), ep_options={"offload_graph_io_quantization": "0"}).cpu == []
    assert ask(parse(SCALED_SOFTMAX), ep_options=mul_on_cpu).cpu == [("scale", "Mul")]

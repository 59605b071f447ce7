"""The Q and DQ rewrites, against the graph that ONNX Runtime itself saves after its basic optimisations."""

from collections import Counter

import numpy as np
import pytest

from qnnlint.model.load import load_graph
from qnnlint.ort.simplify.pipeline import simplify
from qnnlint.target import make_target
from tests.helpers import parse

MODEL = """g (float[2,2] x, bool[2,2] test) => (float[?,?] y)
<float scale = {0.1}, float other = {0.05}, uint8 zero = {0}, uint8 middle = {128}, int64[2] row = {1, 4},
 uint8[2,2] codes = {1, 2, 3, 4}, float[2,2] w = {-1, 2, 3, 4}, float[2] bias = {1, 2}, float fill = {-3}> {
    %s
}"""
PAIR = "q = QuantizeLinear(x, scale, zero) a = DequantizeLinear(q, scale, zero) "
CLOSE = " p = QuantizeLinear(r, other, middle) y = DequantizeLinear(p, other, middle)"

# With the number of Q and of DQ nodes that are left.
BODIES = {
    "a DQ for each reader": (PAIR + "b = Sin(a) y = Mul(a, b)", 1, 2),
    "forward past a Reshape": (PAIR + "b = Reshape(a, row) y = Sin(b)", 2, 2),
    "not forward from a weight": ("a = DequantizeLinear(codes, scale, zero) b = Reshape(a, row) y = Sin(b)", 0, 1),
    "not forward past a Flatten": (PAIR + "b = Flatten<axis = 0>(a) y = Sin(b)", 1, 1),
    "backward past a Reshape": ("a = Sin(x) r = Reshape(a, row)" + CLOSE, 2, 2),
    "a double pair": (PAIR + CLOSE.replace("(r,", "(a,"), 1, 1),
    "a float weight and bias": (PAIR + "r = Gemm(a, w, bias)" + CLOSE, 2, 4),
    "not with a float result": (PAIR + "y = Gemm(a, w, bias)", 1, 1),
    "the constant of a Where": (PAIR + "r = Where(test, a, fill)" + CLOSE, 2, 3),
}


def simplified(name):
    return simplify(load_graph(parse(MODEL % BODIES[name][0])), make_target()).graph


def encodings(graph):
    """Each Q and DQ, with its constant operands."""
    return Counter(
        (node.op_type, *(tuple(np.round(t.value().astype(float), 5).flat) for t in node.reads() if t.stored))
        for node in graph.nodes
        if node.is_qdq
    )


@pytest.mark.parametrize("name", BODIES)
def test_leaves_the_expected_nodes(name):
    graph = simplified(name)
    assert (len(graph.nodes_of("QuantizeLinear")), len(graph.nodes_of("DequantizeLinear"))) == BODIES[name][1:]


@pytest.mark.compiler
@pytest.mark.parametrize("name", BODIES)
def test_the_runtime_writes_the_same_constants(name, tmp_path):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    ort.InferenceSession(parse(MODEL % BODIES[name][0]).SerializeToString(), options, ["CPUExecutionProvider"])
    assert encodings(simplified(name)) == encodings(load_graph(tmp_path / "optimised.onnx"))

"""Shapes and constants, through computed shapes, control flow and ONNX Runtime's own ops."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from qnnlint.model.load import load_graph
from tests.helpers import parse
from tools import oracle


def result(text, **dims):
    return load_graph(parse(text), dims).outputs[0]


VIEW = """m (float[batch,4,6] x) => (float[] y) <int64 first = {0}, int64[1] front = {0}, int64[1] rest = {-1}> {
    s = Shape(x) n = Gather(s, first) u = Unsqueeze(n, front) target = Concat<axis = 0>(u, rest) y = Reshape(x, target)
}"""


def test_a_computed_shape_resolves_once_the_input_is_static():
    assert result(VIEW, batch=2).shape == (2, 24)
    assert result(VIEW).static_shape is None


def test_values_follow_through_quantisation():
    text = """m (float[1] x) => (float[2] y) <float[2] k = {1.1, -3}, float s = {0.5}, int8 z = {1}> {
        q = QuantizeLinear(k, s, z) y = DequantizeLinear(q, s, z) }"""
    assert result(text).value().tolist() == [1, -3]


def test_integer_division_rounds_towards_zero():
    assert result("m () => (int64[2] y) <int64[2] a = {7, -7}, int64 b = {2}> { y = Div(a, b) }").value().tolist() == [
        3,
        -3,
    ]


@pytest.mark.parametrize(
    "call",
    [
        "GatherElements<axis = 1>(k, picks)",
        "CumSum(k, last)",
        "CumSum<reverse = 1>(k, last)",
        "ReduceProd<keepdims = 0>(k, axes)",
        "ReduceMax(k)",
        "ReduceSum<noop_with_empty_axes = 1>(k)",
        "Tile(k, twice)",
        "Trilu<upper = 0>(k, last)",
        "Mod(k, last)",
    ],
)
def test_constants_have_the_values_that_onnx_defines(call):
    model = parse(f"""m () => (int64[] y) <int64[2,3] k = {{1, -2, 3, 4, 5, 6}}, int64[1,2] picks = {{2, -3}},
        int64 last = {{-1}}, int64[1] axes = {{1}}, int64[2] twice = {{1, 2}}> {{ y = {call} }}""")
    (expected,) = ReferenceEvaluator(model).run(None, {})
    assert load_graph(model).outputs[0].value().tolist() == expected.tolist()


def test_a_huge_constant_is_sized_but_not_computed():
    tensor = result("m () => (float[] y) <int64[2] s = {100000, 100000}> { y = ConstantOfShape(s) }")
    assert tensor.shape == (100000, 100000)
    assert tensor.value() is None


def test_a_declared_shape_fills_gaps_but_overrides_nothing():
    assert result("m (float[n,4] x) => (float[3,4] y) { y = Relu(x) }").shape == (3, 4)
    assert result("m (float[2,4] x) => (float[3,4] y) { y = Relu(x) }").shape == (2, 4)


def test_an_if_keeps_the_sizes_on_which_its_branches_agree():
    text = """m (bool c, float[2,3] a, float[2,5] b) => (float[] y) { y = If<
        then_branch = t () => (float[] r) { r = Relu(a) }, else_branch = e () => (float[] s) { s = Relu(b) }>(c) }"""
    assert result(text).shape == (2, None)


QUANTISED = "float s = {0.5}, uint8 z = {3}"
CONTRIB = {
    "FusedConv": ("float[1,2,5,5] a, float[3,2,3,3] b", 'FusedConv<activation = "Relu", strides = [2, 2]>(a, b)'),
    "FusedGemm": ("float[2,3] a, float[5,3] b", 'FusedGemm<activation = "Relu", transB = 1>(a, b)'),
    "FusedMatMul": ("float[4,2,3] a, float[2,5,3] b", "FusedMatMul<transBatchA = 1, transB = 1>(a, b)"),
    "BiasGelu": ("float[2,3] a, float[3] b", "BiasGelu(a, b)"),
    "SkipLayerNormalization": ("float[1,2,4] a, float[4] b", "SkipLayerNormalization(a, a, b)"),
    "Attention": ("float[1,3,4] a, float[4,24] b, float[24] c", "Attention<num_heads = 2>(a, b, c)"),
    "MultiHeadAttention": (
        "float[1,3,4] a, float[1,5,4] b, float[1,5,6] c",
        "MultiHeadAttention<num_heads = 2>(a, b, c)",
    ),
    "DynamicQuantizeMatMul": ("float[2,3] a, uint8[3,5] b", "DynamicQuantizeMatMul(a, b, s)"),
    "QGemm": ("uint8[2,3] a, uint8[3,5] b", "QGemm(a, s, z, b, s, z)"),
    "QLinearAdd": ("uint8[2,1] a, uint8[3] b", "QLinearAdd(a, s, z, b, s, z, s, z)"),
    "QLinearConcat": ("uint8[2,1] a, uint8[2,3] b", "QLinearConcat<axis = 1>(s, z, a, s, z, b, s, z)"),
    "QLinearGlobalAveragePool": ("uint8[1,4,4,3] a", "QLinearGlobalAveragePool<channels_last = 1>(a, s, z, s, z)"),
    "NhwcMaxPool": ("uint8[1,4,4,3] a", "NhwcMaxPool<kernel_shape = [2, 2]>(a)"),
    "GatherBlockQuantized": (
        "uint8[4,8] a, int64[3] b, float[4,1] c",
        "GatherBlockQuantized<block_size = 16>(a, b, c)",
    ),
    "GatherND": ("float[2,3] a, int64[4,1] b", "GatherND(a, b)"),
    "GridSample": ("float[1,2,4,4] a, float[1,3,5,2] b", "GridSample(a, b)"),
}


@pytest.mark.compiler
@pytest.mark.parametrize("name", CONTRIB)
def test_a_contrib_op_is_inferred_as_it_runs(name):
    inputs, call = CONTRIB[name]
    model = parse(f"m ({inputs}) => (float[] y) <{QUANTISED}> {{ y = com.microsoft.{call} }}")
    model.graph.output[0].ClearField("type")
    graph = load_graph(model)
    feeds = {tensor.name: np.zeros(tensor.shape, tensor.dtype) for tensor in graph.inputs}
    (real,) = oracle.ask(model, backend="cpu", feeds=feeds).outputs
    assert (graph.outputs[0].dtype, graph.outputs[0].shape) == (real.dtype.name, real.shape)


def test_a_malformed_contrib_op_leaves_its_result_open():
    assert result("m (float[2,3] x) => (float[] y) { y = com.microsoft.MatMulNBits(x) }").shape is None

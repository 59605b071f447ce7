"""Pieces of exported transformers, and their near misses: the lint warns exactly when the simulator is wrong."""

import pytest

from qnnlint.qnn.catalogue import DEFECTS
from qnnlint.qnn.examples import Examples
from tests.qnn.agreement import assert_fixed_model_is_right, assert_lint_agrees_with_simulator
from tests.qnn.test_everyday_forms import DECOMPOSED, embedded, used

WINDOWS, COLUMNS = "layer-before-window-merge", "linear-layer-to-rank-5"
OUTER, TANH = "outer-product-of-reshapes", "tanh-of-16-rows"
GEMM = "a = Reshape(x, rows); g = Gemm(a, w, bias)"
LINEAR = "a = Reshape(x, tokens); m = MatMul(a, w); g = Add(m, bias)"
CUBIC = "p = Pow(x, cap); q = Mul(p, k); s = Add(x, q); u = Mul(s, root); a = Tanh(u); o = Add(a, one)"


def sizes(**shapes):
    return ", ".join(f"int64[{len(shape)}] {name} = {{{str(shape)[1:-1]}}}" for name, shape in shapes.items())


def windows(heads, layer=GEMM, perm=(0, 2, 1, 3, 4), merged=(1, 16, 64)):
    nodes = f"{layer}; r = Reshape(g, split); p = Transpose<perm = {list(perm)}>(r); y = Reshape(p, merged)"
    shapes = sizes(rows=[16, 64], tokens=[1, 16, 64], split=[1, 2, 2, 4, 64], merged=merged)
    return Examples(f"float{heads} x", nodes, f"{shapes}, float[64,64] w, float[64] bias")


def values(rows, shape, tail="", quantised="uint8 per-channel"):
    nodes = f"g = Gemm(x, w); r = Reshape(g, shape); {tail}"
    return Examples(f"float[{rows},32] x", nodes, f"float[32,16] w, {sizes(shape=shape, at=[2])}", quantised=quantised)


def outer(source, left, right, dtype="int32", other=None, **options):
    nodes = "a = Reshape(x, left); b = Reshape(u, right); y = Mul(a, b)"
    return Examples(f"{dtype}{source} x, {dtype}{other or source} u", nodes, sizes(left=left, right=right), **options)


def capped(nodes, shape=(1, 16, 32), quantised="uint16"):
    scalars = {"cap": 3, "one": 1, "half": 0.5, "k": 0.044715, "root": 0.7978846}
    constants = used(nodes, "float[32,32] w", *(f"float {name} = {{{value}}}" for name, value in scalars.items()))
    return Examples(f"float{list(shape)} x", nodes, constants, quantised=quantised)


def with_tiny_epsilon(example):
    return example._replace(constants=example.constants.replace("1e-5", "1e-12"))


FORMS = [
    (windows([1, 16, 4, 16], LINEAR), WINDOWS),
    (windows([16, 2, 32], merged=(16, 64)), WINDOWS),
    (windows([1, 4, 4, 64]), None),
    (windows([1, 64, 1, 16]), None),
    (windows([1, 16, 4, 16], merged=(1, 4, 4, 64)), None),
    (windows([1, 16, 4, 16], perm=(0, 1, 3, 2, 4)), None),
    (windows([1, 16, 4, 16], GEMM.replace("Gemm", "Gemm<transB = 1>")), None),
    (values(16, [1, 16, 1, 16], "t = Transpose<perm = [0, 2, 1, 3]>(r); y = Unsqueeze(t, at)"), COLUMNS),
    (values(16, [1, 8, 2, 16], "t = Transpose<perm = [0, 2, 1, 3]>(r); y = Unsqueeze(t, at)"), None),
    (values(32, [1, 2, 1, 16, 16], quantised="uint16 per-channel"), COLUMNS),
    (values(16, [1, 1, 1, 16, 16], quantised="uint8"), None),
    (values(16, [1, 1, 16, 1, 16]), None),
    (values(64, [4, 1, 1, 16, 16], quantised="uint8"), COLUMNS),
    (values(8, [2, 2, 2, 16, 1], quantised="uint8"), None),
    (values(32, [1, 2, 1, 16, 16], quantised=""), None),
    (values(64, [2, 1, 1, 32, 16], quantised=""), None),
    (outer([4, 6], [1, 24], [24, 1]), OUTER),
    (outer([4, 8], [4, 1, 8], [4, 8, 1], other=[32]), None),
    (outer([8, 4], [8, 1, 4], [1, 8, 4]), None),
    (outer([4, 8], [4, 1, 8], [4, 8, 1], "float"), None),
    (outer([4, 8], [4, 1, 8], [4, 8, 1], "float", quantised="uint8"), OUTER),
    (capped("m = MatMul(x, w); d = Div(m, cap); a = Tanh(d); y = Mul(a, cap)"), TANH),
    (capped("m = MatMul(x, w); a = Tanh(m); y = Mul(a, cap)"), None),
    (capped("a = Tanh(x); y = Mul(a, cap)", (2, 16, 32)), None),
    (capped("a = Tanh(x); y = Mul(a, cap)", quantised="uint8"), None),
    (capped("a = Tanh(x); m = Mul(a, cap); y = Softmax(m)"), None),
    (capped(f"{CUBIC}; e = Mul(x, o); y = Mul(half, e)"), TANH),
    (capped(f"{CUBIC}; h = Mul(x, half); y = Mul(h, o)"), None),
    (with_tiny_epsilon(embedded("a = Add(x, at)", norm=DECOMPOSED, opset="14", quantised="uint16")), None),
]
MENDED = [DEFECTS[cause].examples.bad for cause in (WINDOWS, COLUMNS, OUTER, TANH)]
MENDED += [example for example, cause in FORMS if cause]
MENDED += [values(32, [2, 1, 1, 16, 16], quantised="")]  # which crashes as it is


@pytest.mark.slow
@pytest.mark.compiler
@pytest.mark.parametrize(("example", "cause"), FORMS)
def test_the_lint_agrees_with_the_simulator(example, cause, simulator):
    assert_lint_agrees_with_simulator(example, cause, simulator)


@pytest.mark.slow
@pytest.mark.compiler
@pytest.mark.parametrize("example", MENDED)
def test_the_fixed_model_is_right(example, simulator, tmp_path):
    assert_fixed_model_is_right(example, simulator, tmp_path)

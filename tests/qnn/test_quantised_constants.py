"""Arithmetic on quantised constants, and its near misses: the lint warns exactly when the simulator is wrong."""

import re

import pytest

from qnnlint.qnn.examples import Examples
from tests.qnn.agreement import assert_lint_agrees_with_simulator

LOST, SHARED = "lost-addend", "shared-integers"
SHIFTED = "a = Add(x, one); b = Mul(a, half); y = MatMul(b, w)"
CONSTANTS = {"one": "float one = {1}", "half": "float half = {0.5}", "w": "float[32,32] w"}


def quantised(nodes, shape="1,16", activations="uint8"):
    constants = ", ".join(text for name, text in CONSTANTS.items() if re.search(rf"\b{name}\b", nodes))
    return Examples(f"float[{shape},32] x", nodes, constants, quantised=activations)


def read_twice(op, scale=0.0015, zero_point="z"):
    return Examples(
        "float[4,8] x",
        f"""w = DequantizeLinear(k, s, z); v = DequantizeLinear(k, t, {zero_point}); a = QDQ<uint8, 0.03, 128>(x)
        b = {op}(a, w); y = QDQ<uint8, 0.02, 128>(b); c = {op}(a, v); u = QDQ<uint8, 0.02, 128>(c)""",
        f"uint8[8,4] k = {{{', '.join(map(str, range(0, 256, 8)))}}}, float s = {{0.003}}, float t = {{{scale}}}, "
        "uint8 z = {128}, uint8 other = {64}",
    )


FORMS = [
    (quantised("e = Sigmoid(x); a = Add(e, one); g = Mul(x, a); b = Mul(g, half); y = MatMul(b, w)"), LOST),
    (quantised("e = Tanh(x); a = Add(e, one); g = Mul(x, a); b = Mul(g, half); y = MatMul(b, w)"), None),
    (quantised("m = MatMul(x, w); a = Add(m, one); y = Mul(a, half)"), LOST),
    (quantised("a = Add(x, one); y = Mul(a, half)"), None),
    (quantised(SHIFTED, "24"), LOST),
    (quantised(SHIFTED, "1,8"), None),
    (quantised(SHIFTED, "2,16"), None),
    (quantised(SHIFTED, activations="uint16"), None),
    (quantised(SHIFTED.replace("x, one", "one, x")), None),
    (read_twice("Gemm"), SHARED),
    (read_twice("Gemm", 0.003, "other"), SHARED),
    (read_twice("Gemm", 0.003), None),
    (read_twice("MatMul"), None),
]


@pytest.mark.compiler
@pytest.mark.parametrize(("example", "cause"), FORMS)
def test_the_lint_agrees_with_the_simulator(example, cause, simulator):
    assert_lint_agrees_with_simulator(example, cause, simulator)

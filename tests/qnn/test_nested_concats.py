"""A detector's head, and its near misses: the lint warns exactly when the simulator is wrong."""

import pytest

from qnnlint.qnn.examples import Examples
from tests.qnn.agreement import assert_lint_agrees_with_simulator

NESTED = "function-in-nested-concat"
INNER, OUTER = "QDQ<uint8, 0.0065, 61>", "QDQ<uint8, 0.0116, 90>"
CONV = "k = QDQ<uint8, 0.01, 128>(w); l = Conv(a, k); j = QDQ<uint8, 0.008, 128>(l); s = {}(j)"


def head(scores, *, between="Transpose<perm = [0, 1, 3, 2]>", inner=INNER):
    moved = f"t = {between}(level); moved = {inner}(t)" if between else ""
    nodes = f"""a = QDQ<uint8, 0.0012, 128>(x); {scores}; score = {INNER}(s)
    b = QDQ<uint8, 0.003, 128>(u); n = Neg(b); box = {INNER}(n); c = Concat<axis = 1>(box, score); level = {inner}(c)
    {moved}; d = QDQ<uint8, 0.005, 128>(v); m = Neg(d); other = {OUTER}(m)
    e = Concat<axis = 2>(other, {"moved" if between else "level"}); y = {OUTER}(e)"""
    weight = "float[4,4,1,1] w" if "Conv" in scores else ""
    return Examples("float[1,4,6,6] x, float[1,4,6,6] u, float[1,8,6,6] v", nodes, weight)


FORMS = [
    (head("s = Tanh(a)"), NESTED),
    (head("s = Tanh(a)", between=""), None),
    (head("s = Tanh(a)", inner=OUTER), None),
    (head("g = Sigmoid(a); h = QDQ<uint8, 0.004, 0>(g); s = Mul(a, h)"), NESTED),
    (head("s = Mul(a, a)"), None),
    (head("s = LeakyRelu(a)"), NESTED),
    (head(CONV.format("LeakyRelu")), None),
    (head(CONV.format("Tanh")), NESTED),
]


@pytest.mark.compiler
@pytest.mark.parametrize(("example", "cause"), FORMS)
def test_the_lint_agrees_with_the_simulator(example, cause, simulator):
    assert_lint_agrees_with_simulator(example, cause, simulator)

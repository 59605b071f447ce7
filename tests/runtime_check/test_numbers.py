import json

import numpy as np
import pytest

from qnnlint.model.load import load_graph
from qnnlint.runtime_check.numbers import Judge, compare
from tests.helpers import parse

GRAPH = """net (float[4] x, int64[4] i) => (float[4] y, bool[4] sign, int64[4] twice, float[4] coarse, float[4] noisy)
    <float s = {0.5}, uint8 z = {128}> {
    y = Relu(x)
    sign = Greater(x, s)
    twice = Add(i, i)
    q = QuantizeLinear(x, s, z)
    coarse = DequantizeLinear(q, s, z)
    noise = RandomNormalLike(x)
    noisy = Add(x, noise)
}"""
JUDGE = Judge(load_graph(parse(GRAPH)), 0.99)
ONES = np.ones(100)
ONE_FLIPPED = np.arange(100) > 0


@pytest.mark.parametrize(
    ("name", "expected", "actual", "fault"),
    [
        ("y", ONES, ONES * 1.001, ""),
        ("y", ONES, ONES * 2, "cosine 1.0000, relative error 100.0%"),
        ("y", ONES, -ONES, "cosine -1.0000, relative error 200.0%"),
        ("y", ONES, ONES * 0, "cosine 0.0000, relative error 100.0%"),
        ("y", ONES * 0, ONES * 1e-4, ""),
        ("y", ONES * 0, ONES, "values up to 1 where all are 0"),
        ("y", [1.0, 2.0, 3.0], [np.nan, np.inf, 3.0], "1 NaN and 1 Inf that should not be there"),
        ("y", [np.nan, -np.inf, 1.0], [np.nan, -np.inf, 1.0], ""),
        ("y", [np.inf, 1.0], [65504.0, 1.0], "1 finite element where NaN or Inf is expected"),
        ("y", [1.0], [[1.0]], "shape [1, 1] where [1] is expected"),
        ("y", [], [], ""),
        ("y", [1e300, -1e300], [1e300, -1e300], ""),
        ("sign", ONES > 0, ONE_FLIPPED, ""),
        ("sign", ONES > 0, ONES < 0, "100% of elements differ"),
        ("twice", ONES.astype(int), ONE_FLIPPED.astype(int), "1% of elements differ"),
        ("coarse", ONES, ONES + 0.5, ""),
        ("q", np.uint8([120, 136]), np.uint8([136, 120]), "cosine -1.0000, relative error 200.0%"),
    ],
)
def test_what_counts_as_wrong(name, expected, actual, fault):
    comparison, found = JUDGE.weigh(name, np.asarray(expected), np.asarray(actual))
    assert found == fault
    json.dumps(comparison, allow_nan=False)


def test_the_figures():
    found = compare("y", np.array([3.0, 4.0]), np.array([4.0, 3.0]))
    assert found[1:5] == pytest.approx((24 / 25, 1, 1, 2**0.5 / 5))


def test_random_outputs_are_known():
    assert [name for name in ("y", "noisy") if JUDGE.is_random(name)] == ["noisy"]

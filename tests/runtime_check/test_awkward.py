import numpy as np
import pytest

from qnnlint.model.load import load_graph
from qnnlint.runtime_check.inputs import generate_inputs
from tests.runtime_check.support import with_weights


def awkward(text, ranges=None, **weights):
    return generate_inputs(load_graph(with_weights(text, **weights)), 0, ranges, awkward=True)


def test_floats_hold_what_real_signals_do():
    x = awkward("net (float[16,32] x) => (float[16,32] y) { y = Relu(x) }")["x"]
    assert (np.signbit(x) & (x == 0)).any()
    assert ((x < 0) & (x.astype(np.float16) == 0)).any()
    assert not x[-1].any()
    assert 0 < np.abs(x[-3]).max() < 0.01
    assert ((x == x.max()).sum(), (x == x.min()).sum()) > (10, 10)
    assert ((x[:, 1:] == x[:, :-1]) & (np.abs(x[:, 1:]) > 0.1) & (np.abs(x[:, 1:]) < 1)).any()


@pytest.mark.parametrize(("body", "ranges", "low"), [("y = Log(x)", None, 0.5), ("y = Neg(x)", {"": (0, 255)}, 0)])
def test_they_stay_within_the_domain_and_the_stated_range(body, ranges, low):
    assert awkward(f"net (float[200] x) => (float[200] y) {{ {body} }}", ranges)["x"].min() >= low


def test_indices_are_negative_except_into_an_embedding():
    text = """net (float[5,2] x, int64[40] i, int64[40] ids) => (float[40,2] a, float[40,2] b) {
        a = Gather(x, i)
        b = Gather(table, ids)
    }"""
    feeds = awkward(text, table=(9, 2))
    assert -5 <= feeds["i"].min() < 0 < feeds["i"].max() < 5
    assert feeds["ids"].min() >= 0


@pytest.mark.parametrize(("rows", "kept"), [(1, [3]), (2, [3, 0])])
def test_one_of_several_rows_is_wholly_masked(rows, kept):
    text = f"net (int64[{rows},4] mask) => (int64[{rows},4] y) {{ y = Identity(mask) }}"
    assert awkward(text)["mask"].sum(1).tolist() == kept


@pytest.mark.parametrize("shape", ["", "[0,3]", "[1]", "[1,2]"])
def test_tiny_inputs_keep_their_shape(shape):
    x = awkward(f"net (float{shape} x) => (float{shape} y) {{ y = Neg(x) }}")["x"]
    assert str(list(x.shape)).replace(" ", "") == (shape or "[]")

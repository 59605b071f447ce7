from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from qnnlint.errors import QnnlintError
from qnnlint.model.load import load_graph
from qnnlint.runtime_check.input_files import read_samples
from qnnlint.runtime_check.inputs import generate_inputs
from tests.helpers import parse
from tests.runtime_check.support import check, with_weights

TWO = "net (float[n,2] x, int32[n] ids) => (float[n,2] y) { y = Gather(x, ids) }"


def generated(text, seed=0, ranges=None, **weights):
    return generate_inputs(load_graph(with_weights(text, **weights)), seed, ranges)


def read(*sources):
    (sample,) = read_samples(load_graph(parse(TWO)), sources)
    return sample.feeds


def test_the_seed_decides_the_values():
    text = "net (float[64] x) => (float[64] y) { y = Relu(x) }"
    assert (generated(text)["x"] == generated(text)["x"]).all()
    assert (generated(text)["x"] != generated(text, seed=1)["x"]).all()
    assert generated(text, ranges={"": (100, 200)})["x"].min() >= 100


def test_indices_cover_the_smallest_table_through_casts_and_offsets():
    text = """net (int32[500] ids) => (float[500,2] a, float[500,2] b) <int64 two = {2}> {
        wide = Cast<to = 7>(ids)
        shifted = Add(wide, two)
        a = Gather(small, shifted)
        b = Gather(large, ids)
    }"""
    ids = generated(text, small=(7, 2), large=(90, 2))["ids"]
    assert (ids.dtype, set(ids)) == (np.int32, {0, 1, 2, 3, 4})


def test_indices_behind_unknown_arithmetic_stay_small():
    text = "net (int64[50] i) => (float[50,2] y) { j = Mul(i, i) y = Gather(table, j) }"
    assert set(generated(text, table=(3, 2))["i"]) == {0, 1}


def test_scatter_targets_are_distinct():
    text = "net (float[3,3] x, int64[8,2] i, float[8] u) => (float[3,3] y) { y = ScatterND(x, i, u) }"
    targets = generated(text)["i"]
    assert (len(np.unique(targets, axis=0)), targets.max()) == (8, 2)


@pytest.mark.parametrize("dtype", ["int64", "float", "bool"])
def test_a_mask_is_ones_then_padding(dtype):
    text = f"net ({dtype}[1,8] attention_mask) => ({dtype}[1,8] y) {{ y = Identity(attention_mask) }}"
    assert generated(text, ranges={"": (5, 6)})["attention_mask"].tolist() == [[1, 1, 1, 1, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("body", "low", "high"),
    [
        ("y = Log(x)", 0.1, 2),
        ("y = Div(s, x)", 0.1, 2),
        ("y = Pow(x, s)", 0.1, 2),
        ("y = Asin(x)", -1, 1),
        ("q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)", 0, 127.5),
    ],
)
def test_floats_stay_in_their_readers_domain(body, low, high):
    x = generated(f"net (float[500] x) => (float[500] y) <float s = {{0.5}}, uint8 z = {{0}}> {{ {body} }}")["x"]
    assert low <= x.min() < x.max() <= high
    assert x.max() - x.min() > (high - low) / 3


def test_a_shape_input_follows_the_declared_result():
    text = "net (float[6] x, int64[2] shape) => (float[2,3] y) { y = Reshape(x, shape) }"
    assert generated(text)["shape"].tolist() == [2, 3]


@pytest.mark.parametrize("declared", ["seq(float[2]) x", "bfloat16[2] x", "float[] x", "float[99999,99999] x"])
def test_what_cannot_be_generated_is_named(declared):
    with pytest.raises(QnnlintError, match="'x'"):
        generated(f"net ({declared}) => (float[2] y) {{ y = Identity(w) }}", w=(2,))


def test_every_file_format_gives_the_same_inputs(workdir):
    x, ids = np.ones((3, 2)), np.arange(3)
    np.savez("named.npz", x=x, ids=ids)
    np.savez("ordered.npz", x, ids)
    np.save("x.npy", x)
    np.save("other.npy", ids)
    Path("case/test_data_set_0").mkdir(parents=True)
    for position, array in enumerate((x, ids)):
        Path(f"case/test_data_set_0/input_{position}.pb").write_bytes(
            numpy_helper.from_array(array).SerializeToString()
        )
    for sources in (["named.npz"], ["ordered.npz"], ["x.npy", "ids=other.npy"], ["case"], ["case/test_data_set_0"]):
        feeds = read(*sources)
        assert (feeds["x"].dtype, feeds["ids"].dtype, feeds["ids"].tolist()) == (np.float32, np.int32, [0, 1, 2])


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"idz": np.arange(3)}, "did you mean 'ids'"),
        ({"x": np.ones((3, 5))}, r"shape is \[3, 5\]"),
        ({"x": np.ones((3, 2)), "ids": np.arange(4)}, r"shape is \[4\]"),
        ({"ids": np.array([0.5])}, "cannot hold these float64"),
        ({"ids": np.array([1 << 40])}, "cannot hold these int64"),
        ({"ids": np.array([{}])}, "plain arrays"),
        ({}, "no array"),
    ],
)
def test_wrong_inputs_are_named(workdir, arrays, complaint):
    np.savez("bad.npz", **arrays)
    with pytest.raises(QnnlintError, match=f"--inputs bad.npz: .*{complaint}"):
        read("bad.npz")


@pytest.mark.parametrize("setting", ["inputs", "reference"])
def test_a_missing_file_stops_the_check_before_it_starts(workdir, setting):
    result = check(TWO, **{setting: "absent"})
    assert result.runtime["outcome"] == "skipped"
    assert f"--{setting} absent" in result.errors[0].message
